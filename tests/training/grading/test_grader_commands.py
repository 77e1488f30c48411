import csv
import re
import shlex
import sys
from contextlib import redirect_stdout
from html import unescape

import pytest

from station_agent.grading.soft_sensor import soft_sensor
from station_agent.models.archive import read_manifest
from station_agent.models.bundle import self_test
from station_training.cli import main
from support.graders import write_rows
from support.programs import run

RIVER = "--standard gb3838 --water-body river --indicators do,nh3n"


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    """Run station-train in this process, in a folder that holds lab.csv."""
    rows = [(f"S{row % 5}", 8, row / 20, 1 + row / 10, 2 + row // 10) for row in range(40)]
    write_rows(tmp_path / "lab.csv", "site,do,nh3n,codmn,lab", rows)
    monkeypatch.chdir(tmp_path)

    def command(line, expect=0):
        monkeypatch.setattr(sys, "argv", ["station-train", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == expect, printed.err
        return printed

    return command


def test_train_then_grade_through_the_installed_commands(tmp_path):
    done = run("station-train", "grader", *RIVER.split(), "--out", tmp_path / "quality.bundle")
    assert "krill herd" in done.stderr
    assert "Class intervals" in done.stdout
    assert "Check of the fit" in done.stdout
    assert "Agreement" not in done.stdout
    assert self_test(tmp_path / "quality.bundle").name == "quality"
    sheet = write_rows(tmp_path / "s.csv", "site,do,nh3n", [("A", 9, "<0.5"), ("B", "", 1.0), ("C", 4, "ND")])
    graded = run("station-agent", "grade", sheet, *RIVER.split(), "--model", tmp_path / "quality.bundle")
    assert [row["model_class"] for row in csv.DictReader(graded.stdout.splitlines())] == ["1", "3", "4"]


def test_a_seed_repeats_a_bundle_byte_for_byte(train, tmp_path):
    for out, seed in ("a1", "b1", "c2"):
        train(f"grader {RIVER} --method PSO-BP --name 水质 --out {out} --seed {seed}")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert read_manifest(tmp_path / "a").details != read_manifest(tmp_path / "c").details


def test_the_paper_recipes_report_shows_its_failure_and_keeps_names_as_text(train, tmp_path):
    train(f"grader {RIVER} --method ga-bp --recipe paper --out p.bundle --name '<i>' --report p.html")
    page = (tmp_path / "p.html").read_text()
    assert "Do not rely" in page
    assert page.count("<figure") == 4
    assert "<i>" not in page


def test_own_samples_then_an_update_in_place(train, tmp_path):
    printed = train(f"grader {RIVER} --method hypersphere --samples lab.csv --label lab --out h.bundle")
    assert "majority class" in printed.out
    assert "rule on the same indicators" in printed.out
    assert "before the update" in train("grader --update h.bundle --samples lab.csv --out h.bundle").out
    assert "the column 'lab'" in str(self_test(tmp_path / "h.bundle").backtest)
    for option, message in [("--water-body lake", "made for"), ("--indicators do", "cannot change")]:
        assert message in train(f"grader --update h.bundle --samples lab.csv --out x {option}", expect=2).err


def test_indicators_are_listed_on_any_keyboard_and_a_key_may_hold_a_space(train, tmp_path):
    write_rows(
        tmp_path / "pond.csv", "key,unit,direction,I,II", [(key, "ug/L", "le", 2, 9) for key in ("chl a", "x", "y")]
    )
    train("grader --standard pond.csv --indicators 'Chl a， y' --method bp --out pond.bundle")
    assert [each.name for each in read_manifest(tmp_path / "pond.bundle").inputs] == ["chl a", "y"]


def test_only_spheres_can_be_updated(train):
    train(f"grader {RIVER} --method bp --out n.bundle")
    assert "bp is not one" in train("grader --update n.bundle --samples lab.csv --out x", expect=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grader --out x", "--standard"),
        (f"grader {RIVER} --method kha --out x", "Did you mean 'kha-bp'"),
        ("grader --standard gb3097 --indicators nh4 --out x", "no indicator 'nh4'"),
        (f"grader {RIVER} --samples lab.csv --out x", "--label"),
        (f"grader {RIVER} --label lab --out x", "--samples"),
        (f"grader {RIVER} --samples lab.csv --label lab --recipe paper --out x", "draws its own samples"),
        (f"grader {RIVER} --samples lab.csv --label lab --out ./lab.csv", "would overwrite"),
        ("regress lab.csv --target codmn --inputs nh3n --out x --report lab.csv", "would overwrite"),
        (f"grader {RIVER} --out p.bundle --report ./p.bundle", "would overwrite the bundle"),
        ("forecast lab.csv --target do --out p.html --report sub/../p.html", "would overwrite the bundle"),
        (f"grader {RIVER} --out x.xlsx", "such as x.bundle"),
        ("forecast lab.csv --target do --out x.onnx", "such as x.bundle"),
        ("regress lab.csv --target codmn --inputs nh3n --out x.csv", "such as x.bundle"),
        ("fleet . --out winners.xlsx", "Name a folder"),
        ("survey lab.csv --standard gbt14848 --report x.pdf", "print that page"),
        ("compare grader lab.csv --standard gbt14848 --report x.xlsx", "such as x.html"),
        ("compare forecast lab.csv --target do --report x", "such as x.html"),
        (f"grader {RIVER} --out x --report lab.csv/x.html", "is not a folder"),
        (f"grader {RIVER} --out . --name x", "is a folder"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(train, tmp_path, line, message):
    assert message in train(line, expect=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["lab.csv"]


def test_an_input_is_not_overwritten_whatever_it_is_called(train, tmp_path):
    (tmp_path / "lab.html").hardlink_to(tmp_path / "lab.csv")
    assert "this command reads" in train("survey lab.csv --standard gbt14848 --report lab.html", expect=2).err
    (tmp_path / "notes").write_text("mine")
    assert "not a bundle" in train(f"grader {RIVER} --out notes", expect=2).err


def test_a_report_is_not_written_where_the_results_are_printed(train, tmp_path):
    with (tmp_path / "a.html").open("w") as results, redirect_stdout(results):
        assert "printed results" in train("survey lab.csv --standard gbt14848 --report a.html", expect=2).err


@pytest.mark.parametrize(
    "line",
    [
        f"grader {RIVER} --method bp --samples lab.csv --label lab --out x",
        "regress lab.csv --target do --inputs nh3n --out x",
        "survey lab.csv --standard gb3838 --water-body river",
        "compare grader lab.csv --standard gb3838 --water-body river --method fuzzy --every-sample",
    ],
)
def test_a_report_names_its_data_site_and_options_and_repeats_what_was_said(train, tmp_path, line):
    rows = [(f"井{row % 5}", f"2026-05-{1 + row // 2:02}", 7 + row % 2, row / 20, 9, 2 + row % 3) for row in range(40)]
    write_rows(tmp_path / "lab.csv", "site,date,do,nh3n,depth,lab", [*rows, ("dry", "2026-05-01", "", "", 9, "")])
    said = train(f"{line} --report r.html --dayfirst").err.splitlines()
    page = unescape(re.sub("</?span>", "", (tmp_path / "r.html").read_text()))
    assert re.search(r"<dd>lab\.csv: \d+ samples.*2026-05-20</dd>", page)
    assert "<dd>井0, 井1, 井2, 井3, 井4</dd>" in page
    assert set(f"{line} --dayfirst".split()) <= set(re.search("<code>station-train (.*)</code>", page)[1].split())
    progress = re.compile(r"Wrote|Validating|Training|\d+ gradient steps")
    remarks = [each.removeprefix("Warning: ") for each in said if not progress.match(each)]
    assert len(remarks) > 1
    assert [each for each in remarks if each not in page] == []


def test_regress_writes_a_bundle_that_runs_from_its_manifest_and_a_plot(train, tmp_path):
    assert "R²: 1.0000" in train("regress lab.csv --target codmn --inputs nh3n --out cod.bundle --report cod.html").out
    assert soft_sensor(read_manifest(tmp_path / "cod.bundle")).estimate([1.5]) == pytest.approx(4)
    assert "Measured codmn" in (tmp_path / "cod.html").read_text()
