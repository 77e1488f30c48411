"""The rows of a daily table keep their dates when the station's time zone changes."""

from contextlib import closing
from datetime import date

import pytest

from station_agent.records import GOOD, WHOLE_DAY
from station_agent.store.daily import read_daily
from station_agent.store.state import OWNER, SPIKES_MARKED_FROM_MS, Owner
from station_agent.store.store import Store
from station_agent.times import HOUR_MS
from support.importing import Desk

RAIN = '[channels.rain]\nunit = "mm"\naggregate = "sum"'
TABLE = "date,rain\n" + "".join(
    f"2026-03-{day:02},{day}\n" for day in range(5, 12)
)  # Denver's clocks change on the 8th
DAYS = {date(2026, 3, day): day for day in range(5, 12)}
T0 = 1_767_225_600_000


def desk_in(folder, zone):
    return Desk(folder, RAIN, zone=zone)


def days(desk):
    return read_daily(desk.database, None, "00:00")[0]["rain"]


@pytest.mark.parametrize(
    ("old", "new"), [("UTC", "America/Denver"), ("America/Denver", "Asia/Shanghai"), ("-10:00", "+14:00")]
)
def test_rows_and_what_was_done_to_them_keep_their_dates(tmp_path, old, new):
    desk = desk_in(tmp_path, old)
    desk.load(TABLE)
    desk.run("maintenance", "--from", "2026-03-06", "--until", "2026-03-08")
    desk.run("correct", "rain", "--offset", 100, "--from", "2026-03-10")
    wanted = {day: value + (100 if day.day >= 10 else 0) for day, value in DAYS.items() if day.day not in (6, 7)}
    desk = desk_in(tmp_path, new)
    before_the_writer_runs = desk.run("export")
    assert [line[:16] for line in before_the_writer_runs.splitlines()[1:]] == [f"{day}T00:00" for day in DAYS]
    one_day = desk.run("export", "--from", "2026-03-09", "--until", "2026-03-10").splitlines()[1:]
    assert [line.split(",")[2] for line in one_day] == ["9.0"]
    assert days(desk) == wanted
    desk.load(TABLE)
    assert (desk.run("export"), days(desk)) == (before_the_writer_runs, wanted)
    assert desk.query("SELECT count(*) FROM conflicts") == [(0,)]


def test_rows_that_schema_1_left_behind_or_doubled_are_put_right(tmp_path):
    path = desk_in(tmp_path, "-06:00").database
    with closing(Store(path)) as store:
        store.forget(SPIKES_MARKED_FROM_MS)
        store.put(OWNER, Owner("s1", "-06:00"))
        for hours, value in ((0, 1), (6, 1), (24, 2)):
            store.add(T0 + hours * HOUR_MS, 1, value, GOOD | WHOLE_DAY)
        store.commit()
    with closing(Store(path)) as store:
        found = store.db.execute(f"SELECT (time - {T0}) / {HOUR_MS}, value FROM raw_readings").fetchall()
    assert found == [(6, 1), (30, 2)]


def test_a_row_never_displaces_a_sensor_s_reading():
    store = Store(None)
    store.add(T0, 1, 50.0, GOOD | WHOLE_DAY)
    store.add(T0 + 6 * HOUR_MS, 1, 0.2, GOOD)
    store.set_owner(Owner("s1", "-06:00"))
    assert store.db.execute("SELECT r.value, c.value FROM raw_readings r, conflicts c").fetchall() == [(0.2, 50)]


def test_an_export_in_another_zone_comes_back_on_the_same_dates(tmp_path):
    first, second = desk_in(tmp_path / "first", "Asia/Shanghai"), desk_in(tmp_path / "second", "America/Denver")
    first.load(TABLE)
    second.load(first.run("export", "--timezone", "UTC"))
    assert days(second) == DAYS
