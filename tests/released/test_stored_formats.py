"""What a release stored opens whole in every later one.

The files here hold made-up data and were written by the release that introduced their format, with the CSV that it
printed for them. They never change; a new format version adds its own.
"""

import csv
import json
import shutil
from datetime import UTC, date
from pathlib import Path

import pytest

from station_agent.errors import InputError
from station_agent.models.bundle import self_test
from station_agent.models.manifest import FORMAT
from station_agent.models.registry import Registry
from station_agent.remote.ledger import Ledger
from station_agent.remote.protocol import Command, Configure
from station_agent.store.schema import VERSION
from station_agent.weather import bulletin
from support.programs import run
from support.station import Agent

HERE = Path(__file__).parent


def assert_prints(printed, expected_file):
    """Later releases may add columns, and the last digits of a float may differ."""
    rows, expected = (list(csv.DictReader(text.splitlines())) for text in (printed, (HERE / expected_file).read_text()))
    for row, wanted in zip(rows, expected, strict=True):
        if "maintenance" in wanted.get("remarks", ""):
            wanted["flag"] = "4"  # schema 1 printed the flag of the checks alone
        for column, cell in wanted.items():
            assert row[column] == cell or float(row[column]) == pytest.approx(float(cell), abs=1e-3), column


def test_the_current_formats_have_their_files():
    assert {f"schema-{VERSION}.db", f"forecaster-{FORMAT}.bundle"} <= {path.name for path in HERE.iterdir()}


def test_a_database_of_schema_1(tmp_path):
    agent = Agent(Path(shutil.copy(HERE / "station.toml", tmp_path)))
    agent.database.parent.mkdir()
    shutil.copyfile(HERE / "schema-1.db", agent.database)
    agent.start().stop()
    assert_prints(agent.command("export").stdout, "export.csv")
    history = json.loads(agent.command("alerts", "--history", 9, "--json").stdout)
    assert [alert["state"] for alert in history if alert["rule"] == "system.test"] == ["resolved", "firing"]
    assert agent.query("SELECT value FROM dips") == [(3,)]
    assert agent.query("SELECT count(*) FROM outbox WHERE topic = 'alerts/system.test'") == [(2,)]


def test_bundles_of_format_1():
    assert [self_test(HERE / f"{kind}-1.bundle").kind for kind in ("forecaster", "grader")] == ["forecaster", "grader"]
    forecast = run("station-agent", "forecast", "days.csv", "--model", "forecaster-1.bundle", cwd=HERE)
    assert_prints(forecast.stdout, "forecast.csv")
    standard = ("--standard", "gb3838", "--water-body", "river")
    assert_prints(
        run("station-agent", "grade", "lab.csv", *standard, "--model", "grader-1.bundle", cwd=HERE).stdout, "grades.csv"
    )


@pytest.mark.parametrize(
    ("bundle", "command", "table", "printed"),
    [
        ("detector", ("events", "--from", "2026-01-24"), "sonde.csv", "detector.csv"),
        ("hourly", ("forecast",), "hours.csv", "hourly-forecast.csv"),
        ("dips", ("forecast",), "dips.csv", "dips-forecast.csv"),
        ("long-range", ("outlook",), "spring.csv", "outlook.csv"),
    ],
)
def test_the_later_kinds_of_bundle_of_format_1(bundle, command, table, printed):
    self_test(path := HERE / f"{bundle}-1.bundle")
    assert_prints(run("station-agent", *command, table, "--model", path, cwd=HERE).stdout, printed)


def test_a_models_folder_of_format_1(tmp_path):
    (model := tmp_path / "grader-1").mkdir()
    shutil.copyfile(HERE / "model-history-1.json", model / "history.json")
    shutil.copyfile(HERE / "grader-1.bundle", model / "83e2a0d6b60c.bundle")
    assert [Registry(tmp_path).active(name).kind for name in Registry(tmp_path).names()] == ["grader"]


def test_a_ledger_of_format_1_lets_nothing_run_twice_or_out_of_order():
    ledger = Ledger(HERE / "ledger-1.json", [])
    issued_ms = ledger.outcome("a" * 32).issued_ms - 1
    older = Command(station="s", nonce="", issued_ms=issued_ms, expires_ms=2**47, action=Configure(change="reset"))
    with pytest.raises(InputError, match="has already changed the configuration"):
        ledger.check(older, None)


def test_a_weather_folder_of_format_1():
    [issued] = bulletin.read(HERE / "weather-1", bulletin.issue_times_ms(HERE / "weather-1"))
    days = [issued.days(name, UTC, "00:00") for name in ("rain", "temp")]
    assert days == [{date(2026, 5, 1): 12}, {date(2026, 5, 1): 14}]
