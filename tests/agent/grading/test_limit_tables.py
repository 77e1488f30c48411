import contextlib
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.grading import limit_tables, rule
from station_agent.grading.limit_tables import load_standard
from support.grading import sheet

HEADER = "key,unit,direction,I,II,III\n"
OWN = "key,name_zh,unit,basis,direction,I,II\nno3n,硝酸盐,mg/L,as N,le,2.5,10\nph,酸碱度,,,range,6.5..8.5,6..9\n"


def test_a_copy_of_a_built_in_table_is_the_same_standard(tmp_path):
    text = (Path(limit_tables.__file__).with_name("tables") / "gb3838.csv").read_text(encoding="utf-8")
    copy, original = load_standard(str(sheet(tmp_path, text)), "lake"), load_standard("GB 3838-2002", "Lake")
    assert (copy.indicators, copy.labels) == (original.indicators, original.labels)
    assert len(copy.official()) == 21


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (OWN, "utf-8-sig"),
        (OWN, "gb18030"),
        (OWN.replace(",", "\t"), "utf-16"),
        (OWN.replace(",", ";").replace("2.5", "2,5").replace(".5", ",5"), "utf-8"),
        ("Limits of our district\n\n" + OWN.replace("\n", "\n,,,\n"), "utf-8"),
        (OWN.replace(",le,", ",ＬＥ,").replace("range", "Range.").replace("no3n", "ＮＯ３Ｎ"), "utf-8"),
        (OWN.replace("key", " Key ").replace(",le,", ",≤,").replace("..", "～").replace(",I,II", ",Ⅰ类,Ⅱ类"), "utf-8"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    clean = load_standard("own.csv", folder=sheet(tmp_path, OWN, "own.csv").parent)
    assert clean.labels == ("I", "II", "worse than II")
    assert clean.indicators["no3n"].unit == "mg/L as N"
    assert load_standard(str(sheet(tmp_path, text, encoding=encoding))).indicators == clean.indicators


def test_a_table_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["key", "unit", "direction", "I", "II"])
    book.active.append(["hg", "mg/L", "le", 0.00005, 1])
    book.save(tmp_path / "own.xlsx")
    assert load_standard(str(tmp_path / "own.xlsx")).indicators["hg"].sides[0].values == (0.00005, 1)


@pytest.mark.parametrize(
    ("row", "value", "possible"),
    [("do,mg/L,ge,7,5,3", 105, False), ("do,%,ge,90,70,50", 105, True), ("temp,℃,le,20,25,30", -0.5, True)],
)
def test_what_water_can_hold_depends_on_the_unit(tmp_path, row, value, possible):
    (indicator,) = load_standard(str(sheet(tmp_path, HEADER + row))).indicators.values()
    assert rule.possible(indicator, value) == possible


def test_limits_below_zero(tmp_path):
    orp = load_standard(str(sheet(tmp_path, HEADER + "orp,mV,ge,100,0,-100\n"))).indicators["orp"]
    assert rule.possible(orp, -150.0)
    assert [rule.class_at(rule.position(orp, value)) for value in (100.0, 0.0, -100.0, -150.0)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a,b\n1,2\n", "no header row"),
        ("key,unit,I\nfe,mg/L,1\n", "column 'direction'"),
        ("key,unit,direction,I,III\nfe,mg/L,le,1,2\n", "column 'II'"),
        (HEADER, "rows below its header"),
        (HEADER + "fe,mg/L,le,3,2,1\n", "line 2: a worse class has a stricter limit"),
        (HEADER + "fe,mg/L,le,1,,3\n", "line 2: a limit is empty"),
        (HEADER + "fe,mg/L,le,1,two,3\n", "'two' is not a number"),
        (HEADER + "fe,mg/L,le,1,2,nan\n", "'nan' is not a number"),
        (HEADER + 'fe,mg/L,le,1,2,"3,000"\n', "thousands or decimals"),
        (HEADER + "fe,mg/L,le,0,1,0,2,0,3\n", "more cells than the header"),
        (HEADER + "fe,mg/L,under,1,2,3\n", "not a direction"),
        (HEADER + "ph,,range,9..6,6..9,6..9\n", "not a range"),
        (HEADER + "fe,mg/L,le,1,2,3\nFe,mg/L,le,1,2,3\n", "line 3: 'fe' is listed twice"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        load_standard(str(sheet(tmp_path, text, "own.csv")))
    assert "own.csv" in str(refusal.value)


CELLS = st.sampled_from(["", "0", "1", "-1", "2.5", "ND", "1..2", "0..9", "x", "1e99"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["le", "lt", "ge", "gt", "range"]), st.lists(CELLS, max_size=4), st.floats(-10, 10))
def test_any_row_is_refused_or_can_be_graded_by(tmp_path, direction, cells, value):
    with contextlib.suppress(InputError):
        standard = load_standard(str(sheet(tmp_path, HEADER + ",".join(["x", "mV", direction, *cells]))))
        assert 1 <= rule.class_at(rule.position(standard.indicators["x"], value)) <= standard.worst_class


@pytest.mark.parametrize(
    ("name", "water_body", "complaint"),
    [
        ("gb3838", None, "river or lake"),
        ("gb3838", "pond", "river or lake"),
        ("gb3097", "lake", "Leave the water body out"),
        ("gb14848", None, "Did you mean 'gbt14848'"),
    ],
)
def test_a_standard_is_never_guessed(name, water_body, complaint):
    with pytest.raises(InputError, match=complaint):
        load_standard(name, water_body)


def test_classes_as_people_write_them():
    river = load_standard("gb3838", "river")
    assert {river.class_of(text) for text in ("III", "iii", "Ⅲ类", "第三类", 3, "3.0", "class III", "III.")} == {3}
    assert {river.class_of(text) for text in ("劣Ⅴ类", "劣五类", "worse than V", 6)} == {6}
    with pytest.raises(InputError, match="Choose from: I, II, III, IV, V"):
        load_standard("gbt14848").class_of("VI")
