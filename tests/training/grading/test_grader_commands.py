import csv
import shlex
import sys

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
    assert page.count("<svg") == 4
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
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(train, tmp_path, line, message):
    assert message in train(line, expect=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["lab.csv"]


def test_regress_writes_a_bundle_that_runs_from_its_manifest_and_a_plot(train, tmp_path):
    assert "R²: 1.0000" in train("regress lab.csv --target codmn --inputs nh3n --out cod.bundle --report cod.html").out
    assert soft_sensor(read_manifest(tmp_path / "cod.bundle")).estimate([1.5]) == pytest.approx(4)
    assert "Measured codmn" in (tmp_path / "cod.html").read_text()
