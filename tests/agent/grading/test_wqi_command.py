import pytest

from station_agent.cli.wqi import wqi
from station_agent.errors import InputError
from support.grading import RIVER, SEA, column, rows_of, sheet

# The tests of the CCME manual's example: variable -> (lower, upper, how many pass, the values that fail).
WORKED_EXAMPLE = {
    "DO": (5, "", 12, []),
    "pH": (6.5, 9, 12, []),
    "TP": ("", 0.05, 10, [0.058, 0.108]),
    "TN": ("", 1, 12, []),
    "FC": ("", 400, 12, []),
    "As": ("", 0.05, 12, []),
    "Pb": ("", 0.004, 10, [0.0094, 0.0051]),
    "Hg": ("", 0.1, 11, []),
    '"2,4-D"': ("", 4, 4, []),
    "Lindane": ("", 0.01, 4, []),
}


def test_the_manuals_worked_example(tmp_path):
    lines = ["date,variable,value,lower,upper"]
    for name, (lower, upper, passing, failing) in WORKED_EXAMPLE.items():
        lines += [f"1997-01-07,{name},{value},{lower},{upper}" for value in [lower or upper] * passing + failing]
    (row,) = rows_of(wqi, sheet(tmp_path, "\n".join(lines)))
    assert list(row.values()) == ["", "88.1", "good", "20.00", "3.88", "2.78", "10", "103", "4", "TP;Pb", "true"]


def test_each_site_against_a_class_of_a_standard(tmp_path):
    path = sheet(tmp_path, "site,do,nh3n\nA,2.5,1\nA,8,<3\nB,8,0.6\nC,,\nD,0,9\n")
    rows = rows_of(wqi, path, *RIVER)
    # At A one variable of two and one test of four fail, by an excursion of 1.
    assert [rows[0][name] for name in ("f1", "f2", "f3", "wqi")] == ["50.00", "25.00", "20.00", "65.7"]
    assert column(rows, "category") == ["fair", "excellent", "", "poor"]
    assert set(column(rows, "enough_data")) == {"false"}
    assert rows_of(wqi, path, *RIVER, "--objective", "II")[1]["failing"] == "nh3n"


def test_objectives_as_people_type_them(tmp_path):
    text = (
        "Station;Variable;Value;Lower;Upper\nA;DO;2,5;5;\na;do;8;5;\nA;DO;n/a;5;\nA;FC;1.500;;1200\nA;FC;<2000;;1200\n"
    )
    (row,) = rows_of(wqi, sheet(tmp_path, text))
    assert [row[name] for name in ("site", "variables", "tests", "failed_tests")] == ["A", "2", "4", "2"]


def test_a_test_fails_exactly_when_the_rule_says_so(tmp_path):
    assert column(rows_of(wqi, sheet(tmp_path, "site,do\nA,5\nB,5.01\n"), *SEA), "failed_tests") == ["1", "0"]


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("site,do\nA,5\n", (), "Pass --standard"),
        ("site,do\nA,5\n", (*SEA, "--objective", "5"), "has no limits to meet"),
        ("variable,value,lower,upper\nDO,low,5,\n", (), "line 2: 'low' is not a number"),
        ("variable,value,lower,upper\npH,7,9,6\n", (), "line 2: lower is above upper"),
    ],
)
def test_refusals(tmp_path, text, options, complaint):
    with pytest.raises(InputError, match=complaint):
        rows_of(wqi, sheet(tmp_path, text), *options)
