"""`station-agent export`, in each shape, and what its files read back as."""

import csv
import shutil
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest
import typer
from typer.testing import CliRunner

from station_agent.cli.export import export
from station_agent.cli.grade import grade
from station_agent.errors import InputError
from station_agent.exporting import output
from station_agent.store.daily import read_daily
from station_agent.store.hours import clock_of, read_hourly
from support.exported_stations import river, write_station
from support.importing import Desk

RELEASED = Path(__file__).parents[2] / "released"
CHANNELS = (
    '[channels.level]\nunit = "m"\n[channels.rain]\nunit = "mm"\naggregate = "sum"\n[channels.nh3n]\nunit = "mg/L"'
)

app = typer.Typer()
app.command()(export)
app.command()(grade)


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return list(csv.DictReader(done.stdout.splitlines())), done.stderr


def exported(database, *options):
    return run("export", "--db", database, *options)[0]


def pick(rows, *headings):
    return [tuple(row[heading] for heading in headings) for row in rows]


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    return river(tmp_path_factory.mktemp("office") / "north.db")


@pytest.fixture(scope="module")
def south(north):
    return river(north.with_name("south.db"), "Asia/Kolkata", "m")


def test_a_day_has_only_usable_readings_and_shows_when_it_is_thin(north):
    rows, remarks = run("export", "--db", north, "--every", "1d", "--channel", "level", "--until", "2024-04-01")
    assert pick(rows, "time", "value", "count", "max") == [
        ("2024-03-25", "100.0", "24", "100.0"),
        ("2024-03-26", "101.0", "22", "101.0"),
        ("2024-03-27", "102.0", "23", "102.0"),
        ("2024-03-28", "103.0", "24", "103.0"),
        ("2024-03-29", "", "3", "104.0"),
        ("2024-03-30", "105.0", "24", "105.0"),
        ("2024-03-31", "106.0", "23", "106.0"),
    ]
    assert "too few readings: 1" in remarks


def test_rain_is_totalled_over_whole_days_that_start_when_asked(north):
    rain = ("--every", "1d", "--channel", "rain", "--from", "2024-03-30", "--until", "2024-04-01")
    assert pick(exported(north, *rain), "time", "value") == [("2024-03-30", "24.0"), ("2024-03-31", "23.0")]
    from_eight = exported(north, *rain, "--day-starts", "08:00")
    assert pick(from_eight, "time", "value") == [("2024-03-30", "23.0"), ("2024-03-31", "24.0")]


def test_a_day_is_below_the_limit_only_if_all_its_readings_are(north):
    rows = exported(north, "--every", "1d", "--channel", "nh3n")
    assert pick([*rows[1:4], rows[8]], "value", "qualifier", "count", "non_detects", "min") == [
        ("25.0", "<", "24", "24", ""),
        ("", "ND", "24", "24", ""),
        ("220.0", "", "24", "12", "400.0"),
        ("500.0", ">", "24", "0", "400.0"),
    ]


def test_a_months_total_needs_most_of_its_days(north):
    rows = exported(north, "--every", "1mo", "--from", "2024-03-28", "--until", "2024-03-29")
    assert pick(rows[:2], "time", "channel", "value", "days") == [
        ("2024-03-01", "level", "102.833333333", "6"),
        ("2024-03-01", "rain", "", "7"),
    ]


@pytest.mark.parametrize("zone", ["Europe/Amsterdam", "Asia/Kolkata"])
def test_roll_ups_change_nothing(tmp_path, zone):
    with_them, without = river(tmp_path / "a.db", zone), river(tmp_path / "b.db", zone, rolled_up=False)
    for options in (["1d"], ["1d", "--day-starts", "08:30"], ["1mo"]):
        assert exported(with_them, "--every", *options) == exported(without, "--every", *options) != []


@pytest.mark.parametrize("name", ["schema-1.db", "schema-2.db", None])
def test_days_and_hours_are_those_that_forecasts_use(tmp_path, north, name):
    path = Path(shutil.copy(RELEASED / name, tmp_path)) if name else north
    days = {(row["channel"], row["time"]): row["value"] for row in exported(path, "--every", "1d") if row["value"]}
    stored = read_daily(path, None, "00:00")[0]
    assert days == {(name, str(day)): str(value) for name in stored for day, value in stored[name].items()} != {}
    hours = {(row["channel"], row["time"]): row["value"] for row in exported(path, "--every", "1h") if row["value"]}
    stored = read_hourly(path, None, clock := clock_of(path))[0]
    assert hours == {(name, clock.text(at)): str(value) for name in stored for at, value in stored[name].items()}


def test_a_wide_table_shows_no_bad_value_as_a_good_one(north):
    rows, remarks = run("export", "--db", north, "--wide")
    assert list(rows[0]) == ["time", "level (cm)", "rain (mm)", "nh3n (ug/L)"]
    assert pick([rows[29], rows[30], rows[48], rows[200]], "level (cm)", "nh3n (ug/L)") == [
        ("", "<25.0"),
        ("", "<25.0"),
        ("102.0", "ND"),
        ("108.0", ">2800.0"),
    ]
    assert "left empty as failed, rejected or taken in maintenance: 2." in remarks


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("shape", [["--wide"], ["--wide", "--every", "1d"], ["--every", "1d"], []])
def test_an_export_reads_back_through_import_and_grade(tmp_path, north, shape, suffix):
    exported(north, *shape, "--out", file := tmp_path / f"north{suffix}")
    desk = Desk(tmp_path, CHANNELS, zone="Europe/Amsterdam")
    desk.run("import", file)
    days = {row["time"]: row for row in exported(desk.database, "--wide", "--every", "1d")}
    assert pick(
        [days["2024-03-26"], days["2024-03-31"], days["2024-04-03"]], "level (m)", "rain (mm)", "nh3n (mg/L)"
    ) == [
        ("1.01", "24.0", "<0.025"),
        ("1.06", "23.0", "0.4"),
        ("1.09", "24.0", "0.4"),
    ]
    grades = run("grade", file, "--standard", "gb3838", "--water-body", "river")[0]
    classes = {row["time"][:10]: row["class"] for row in grades}
    assert [classes[day] for day in ("2024-03-25", "2024-03-26", "2024-03-27")] == ["2", "1", "1"]


def test_stations_in_other_zones_and_units_stay_apart(tmp_path, north, south):
    rows, remarks = run("export", "--db", north, "--db", south, "--wide", "--channel", "level")
    assert pick([rows[0], rows[-1]], "time", "station", "level (cm)", "level (m)") == [
        ("2024-03-25T00:00:00+01:00", "north", "100.0", ""),
        ("2024-04-05T23:00:00+05:30", "south", "", "111.0"),
    ]
    assert "north in Europe/Amsterdam, south in Asia/Kolkata" in remarks and "cm at north, m at south" in remarks
    both = exported(north, "--db", south)
    assert [row for row in both if row.pop("station") == "south"] == exported(south)


@pytest.mark.parametrize("shape", [["--wide", "--every", "1d"], []])
def test_one_station_of_several_can_be_imported(tmp_path, north, south, shape):
    exported(north, "--db", south, *shape, "--out", file := tmp_path / "both.csv")
    desk = Desk(tmp_path, CHANNELS)
    assert "several sites" in desk.refusal("import", file)
    desk.run("import", file, "--only-site", "north", *(["--column", "level (cm)=level"] if shape else []))
    assert desk.column("level")[0] == 1.0


def test_a_workbook_has_real_dates_and_numbers_and_keeps_text_as_text(tmp_path):
    rows = [(1711846800000 + hour * 3_600_000, "=A1", 1.5, 1) for hour in (-1, 0)]
    path = write_station(tmp_path / "s.db", "Europe/Amsterdam", {"=A1": ("#N/A", "mean")}, rows)
    exported(path, "--out", tmp_path / "s.xlsx")
    cells = list(openpyxl.load_workbook(tmp_path / "s.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in (*row[:5], row[-1])] for row in cells] == [
        [datetime(2024, 3, 31, 1), "=A1", 1.5, "#N/A", 1, "+01:00"],
        [datetime(2024, 3, 31, 3), "=A1", 1.5, "#N/A", 1, "+02:00"],
    ]
    assert cells[0][1].data_type == cells[0][3].data_type == "s"
    exported(path, "--every", "1d", "--out", tmp_path / "s.xlsx")
    assert openpyxl.load_workbook(tmp_path / "s.xlsx").active["A2"].value.date() == date(2024, 3, 31)


def test_too_many_rows_for_a_sheet_are_refused(tmp_path, north, monkeypatch):
    monkeypatch.setattr(output, "MOST_SHEET_ROWS", 13)
    exported(north, "--wide", "--every", "1d", "--out", tmp_path / "fits.xlsx")
    monkeypatch.setattr(output, "MOST_SHEET_ROWS", 12)
    with pytest.raises(InputError, match="a sheet holds"):
        exported(north, "--wide", "--every", "1d", "--out", tmp_path / "long.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["fits.xlsx"]


def test_what_cannot_be_exported_is_refused(tmp_path, north):
    rates = write_station(tmp_path / "rates.db", "UTC", {"rain": ("mm", "mean"), "time": ("s", "mean")}, [])
    for options, message in [
        (["--every", "1m"], "1h, 1d or 1mo"),
        (["--every", "1d", "--timezone", "UTC"], "its own zone"),
        (["--day-starts", "08:00"], "goes with --every"),
        (["--conflicts", "--wide"], "single figures"),
        (["--db", north], "both of station 'north'"),
        (["--db", rates, "--channel", "levle"], "Did you mean 'level'"),
        (["--db", rates, "--wide", "--every", "1d"], "cannot share a column"),
        (["--db", rates, "--wide"], "its own column 'time'"),
    ]:
        with pytest.raises(InputError, match=message):
            exported(north, *options)
    assert exported(rates, "--every", "1d") == exported(rates, "--every", "1h") == []
