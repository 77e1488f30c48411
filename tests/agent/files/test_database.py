"""A station's database, and its export, wherever a table is accepted."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from station_agent.cli.export import export
from station_agent.cli.forecast import forecast
from station_agent.cli.grade import grade
from station_agent.cli.preview import preview
from station_agent.cli.wqi import wqi
from station_agent.errors import InputError
from station_agent.models.bundle import self_test
from support.grading import RIVER, column, output_of, rows_of
from support.importing import Desk

RELEASED = Path(__file__).parents[2] / "released"
MEAN = "mean"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Day 2 is a calibration standard, and day 3 is outside the sensor's span."""
    channels = '[channels.nh3n]\nunit = "ug/L"\nvalid = [0, 30000]\n[channels.note]\nunit = "=1+1"'
    desk = Desk(tmp_path_factory.mktemp("station"), channels)
    rows = "".join(f"2024-06-0{day} 12:00,{value},1\n" for day, value in enumerate([400, 25000, 99000, "<20"], 1))
    desk.load("time,nh3n,note\n" + rows)
    desk.run("maintenance", "nh3n", "--from", "2024-06-02T11:00", "--until", "2024-06-02T13:00")
    return desk


def test_only_usable_readings_are_graded(desk, tmp_path):
    for name in ("out.csv", "out.xlsx"):
        output_of(export, "--db", desk.database, "--out", tmp_path / name)
    for path in (desk.database, tmp_path / "out.csv", tmp_path / "out.xlsx"):
        assert column(rows_of(grade, path, *RIVER), "label") == ["II", "", "", "I"], path
        assert column(rows_of(wqi, path, *RIVER), "failed_tests") == ["0"]
    printed, noted = output_of(preview, desk.database)
    assert [line.split(",", 2)[2] for line in printed.splitlines() if "nh3n" in line] == ["400.0,ug/L,", "20.0,ug/L,<"]
    assert "maintenance: 2." in noted


def test_a_database_of_the_first_schema_is_read_as_it_is():
    before = (RELEASED / "schema-1.db").read_bytes()
    exported = rows_of(export, "--db", RELEASED / "schema-1.db")
    usable = [(row["time"], row["channel"], row["value"]) for row in exported if int(row["flag"]) < 4]
    assert [(row["time"], row["column"], row["value"]) for row in rows_of(preview, RELEASED / "schema-1.db")] == usable
    assert usable
    assert (RELEASED / "schema-1.db").read_bytes() == before


def test_a_forecast_from_a_database_is_that_from_its_table(tmp_path):
    bundle = RELEASED / "forecaster-1.bundle"
    inputs = self_test(bundle).inputs
    desk = Desk(
        tmp_path,
        *(f'[channels.{each.name}]\nunit = "{each.unit}"\naggregate = "{each.aggregate or MEAN}"' for each in inputs),
    )
    desk.run("import", RELEASED / "days.csv")
    stored, table = (rows_of(forecast, path, "--model", bundle) for path in (desk.database, RELEASED / "days.csv"))
    assert column(stored, "target") == column(table, "target")
    assert all(map(math.isclose, map(float, column(stored, "value")), map(float, column(table, "value"))))


def test_a_damaged_database_and_another_programs_are_refused(tmp_path):
    (tmp_path / "cut.db").write_bytes((RELEASED / "schema-1.db").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged or cut short"):
        output_of(grade, tmp_path / "cut.db", *RIVER)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE t (nh3n)")
    with pytest.raises(InputError, match="not a station's"):
        output_of(grade, tmp_path / "other.db", *RIVER)


def test_the_suffix_decides_the_format(desk, tmp_path):
    output_of(export, "--db", desk.database, "--channel", "note", "--out", tmp_path / "x.XLSX")
    _, _, value, unit, *_ = openpyxl.load_workbook(tmp_path / "x.XLSX").active[2]
    assert [(cell.value, cell.data_type) for cell in (value, unit)] == [(1, "n"), ("=1+1", "s")]
    for out, cause in [(tmp_path / "x.pdf", r"\.csv or \.xlsx"), (desk.database, "station's own files")]:
        with pytest.raises(InputError, match=cause):
            output_of(export, "--db", desk.database, "--out", out)
    assert not (tmp_path / "x.pdf").exists()
