"""`station_agent.readings`, `.grade` and `.forecast` give what the commands give."""

import io
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import station_agent
from station_agent.cli.export import export
from station_agent.cli.forecast import forecast
from station_agent.cli.grade import grade
from station_training.cli.forecast import forecast as train
from support.exported_stations import river, spring

pytestmark = pytest.mark.filterwarnings("ignore::station_agent.errors.Remark")

RIVER = {"standard": "gb3838", "water_body": "river"}
NUMBERS = ["value", "lower", "upper"]

app = typer.Typer()
for command in (export, grade, forecast):
    app.command()(command)
app.command("train")(train)


def printed(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def table(*arguments):
    return pd.read_csv(io.StringIO(printed(*arguments)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "office").mkdir()
    spring(folder / "office/spring-01.db")
    spring(folder / "centimetres.db", level_unit="cm")
    river(folder / "office/river-02.db")
    options = ("--target", "level", "--drivers", "rain", "--method", "mlr", "--until", "2026-01-01")
    printed("train", folder / "office/spring-01.db", *options, "--out", folder / "level.bundle")
    return folder


@pytest.fixture(autouse=True)
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)


def test_the_guide_runs(capsys):
    guide, names = (Path(__file__).parents[3] / "docs/guides/python.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(block, names)
    assert re.match(r"\d+\.\d+ mm\n", capsys.readouterr().out)
    assert names["grades"]["class"].tolist() == [1, 4] and names["ahead"]["value"].between(1.5, 3).all()
    assert list(names["months"]) == ["level (m)", "level (cm)", "count of level in m", "count of level in cm"]


def test_readings_are_the_wide_export():
    with pytest.warns(station_agent.Remark, match="left empty as failed") as caught:
        frame = station_agent.readings("office/river-02.db")
    assert caught[0].filename == __file__
    exported = table("export", "--db", "office/river-02.db", "--wide")
    assert [moment.isoformat() for moment in frame.index] == exported["time"].tolist()
    assert frame["level"].fillna(-1).tolist() == exported["level (cm)"].fillna(-1).tolist()
    assert frame["nh3n"].iloc[[0, 24, 48]].tolist() == [400.0, "<25.0", "ND"]
    assert frame.attrs["units"] == {"level": "cm", "rain": "mm", "nh3n": "ug/L"}
    days = station_agent.readings(
        "office/river-02.db", "level", pd.Timestamp("2024-03-28"), "2024-03-30", "1d", counts=True
    )
    assert days.fillna(-1).to_dict("list") == {"level": [103.0, -1], "count of level": [24, 3]}
    assert station_agent.readings("office/river-02.db", start="2030-01-01").empty


def test_stations_in_different_zones_need_one_for_the_index(tmp_path):
    both = ["office/river-02.db", river(tmp_path / "east.db", "Asia/Shanghai")]
    with pytest.raises(station_agent.InputError, match="different zones"):
        station_agent.readings(both)
    assert station_agent.readings(both, timezone="UTC").loc["east"].index[0] == pd.Timestamp("2024-03-24 16:00Z")


def test_grades_keep_the_units_and_the_index_of_readings():
    frame = station_agent.readings("office/river-02.db")
    grades = station_agent.grade(frame, **RIVER)
    expected = table("grade", "office/river-02.db", "--standard", "gb3838", "--water-body", "river")
    assert grades.index.equals(frame.index) and grades["class"].iloc[0] == 2
    for heading in ("class", "class_at_worst", "score"):
        assert grades[heading].fillna(-1).tolist() == expected[heading].fillna(-1).tolist()
    assert station_agent.grade("office/river-02.db", **RIVER)["class"].tolist() == grades["class"].tolist()


@pytest.mark.parametrize(
    "lose",
    [
        lambda frame: frame.join(pd.Series("Weir", frame.index, name="site")),
        lambda frame: pd.concat([frame, pd.DataFrame({"nh3n": [0.4]}, frame.index[:1])]),
        lambda frame: pd.DataFrame({"nh3n": frame["nh3n"].to_list()}, frame.index),
        lambda frame: frame.rename(columns={"nh3n": "NH3N"}),
        lambda frame: frame[["nh3n"]].melt(var_name="parameter", ignore_index=False),
    ],
)
def test_micrograms_that_lost_their_unit_are_not_graded_as_milligrams(lose):
    frame = lose(station_agent.readings("office/river-02.db"))
    with pytest.raises(station_agent.InputError, match="states no unit, and it may be 'nh3n', which was in ug/L"):
        station_agent.grade(frame, **RIVER)


def test_a_bare_key_is_in_the_unit_of_the_standard_unless_another_is_known():
    frame = station_agent.readings("office/river-02.db").iloc[:3].assign(do=4.0)
    with pytest.warns(station_agent.Remark, match="standard's own: do in mg/L"):
        assert station_agent.grade(frame, **RIVER)["class"].tolist() == [4, 4, 4]
    for name, unit in (("probe2", "ug/L"), ("dissolved oxygen", "%")):  # since renamed to do
        frame.attrs["units"] = {"nh3n": "ug/L", name: unit}
        with pytest.raises(station_agent.InputError, match=f"'do' states no unit, and it may be '{name}'"):
            station_agent.grade(frame, **RIVER)


def test_each_grade_stays_with_its_row():
    frame = pd.DataFrame(
        {"site": ["a\nb", None, "c", "d"], "class": [9, None, 9, 9], "tp": ["<0.01", None, 0.35, "broken"]},
        index=[7, 5, 5, 1],
    )
    with pytest.warns(station_agent.Remark) as caught:
        grades = station_agent.grade(frame, **RIVER, index="fuzzy")
    assert any("line 5: 'broken'" in str(each.message) for each in caught)
    assert grades["class"].fillna(0).to_dict() == {7: 1, 5: 5, 1: 0} and grades["site"].tolist() == ["a\nb", "c", "d"]
    assert {"input_class", "fuzzy_class"} <= set(grades)
    long = pd.DataFrame(
        {"site": list("aab"), "parameter": ["tp", "do", "tp"], "value": [0.01, 4, 0.15], "unit": "mg/L"}
    )
    assert station_agent.grade(long, **RIVER).set_index("site")["class"].to_dict() == {"a": 4, "b": 3}
    with pytest.raises(station_agent.InputError, match=r"^the frame: column 'TP \(m\)'"):
        station_agent.grade(pd.DataFrame({"site": "a", "TP (m)": [1, 2]}), **RIVER)


@pytest.mark.parametrize("every", [None, "1d"])
def test_centimetres_are_not_taken_as_metres(every):
    expected = table("forecast", "office/spring-01.db", "--model", "level.bundle", "--from", "2026-03-20")
    frame = station_agent.readings("centimetres.db", every=every)
    named = frame.rename(columns={"level": "Level [cm]", "rain": "rain_mm"})
    named.attrs = {}
    for each in (frame, frame.reset_index(), frame.rename_axis(None), frame.tz_localize(None), named):
        result = station_agent.forecast(each, model="level.bundle", start="2026-03-20")
        assert result["target"].dt.strftime("%F").tolist() == expected["target"].tolist()
        assert result[NUMBERS].to_numpy() == pytest.approx(expected[NUMBERS].to_numpy(), abs=1e-9)
    frame.attrs = {}
    with pytest.raises(station_agent.InputError, match="'level' states no unit"):
        station_agent.forecast(frame, model="level.bundle")


@pytest.mark.parametrize("shape", [["--wide"], ["--wide", "--every", "1d"], ["--every", "1d"], []])
def test_an_export_forecasts_as_its_database_does_through_summer_time(tmp_path, shape):
    printed("export", "--db", "office/spring-01.db", *shape, "--out", tmp_path / "spring.csv")
    options = ("--model", "level.bundle", "--from", "2026-03-20")
    assert printed("forecast", tmp_path / "spring.csv", *options) == printed(
        "forecast", "office/spring-01.db", *options
    )


def test_a_plan_may_be_a_frame(tmp_path):
    plan = pd.DataFrame({"rain (mm)": 0.0}, index=pd.date_range("2026-06-01", periods=60))
    with pytest.raises(station_agent.errors.InputError, match="'rain' moves the water the wrong way"):
        station_agent.forecast("office/spring-01.db", "level.bundle", scenario=plan)
    printed("train", "office/spring-01.db", "--target", "level", "--out", model := tmp_path / "auto.bundle")
    result = station_agent.forecast("office/spring-01.db", model, scenario=plan)
    assert result["difference"].iloc[-1] < 0
    plan.to_csv(tmp_path / "plan.csv", index_label="date")
    expected = table("forecast", "office/spring-01.db", "--model", model, "--scenario", tmp_path / "plan.csv")
    assert result["difference"].tolist() == expected["difference"].tolist()
    assert result["target"].tolist() == plan.index.tolist()


def test_the_package_is_light_and_says_when_pandas_is_missing():
    program = """
import sys
before = set(sys.modules)
import station_agent
print(set(sys.modules) - before)
sys.modules["pandas"] = None
station_agent.readings("office/spring-01.db")"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "{'station_agent'}\n" and "pip install '.[pandas]'" in done.stderr.splitlines()[-1]
