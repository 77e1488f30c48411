"""Daily values from the roll-ups are those that the rule gives for all the rows."""

import random
from contextlib import closing
from datetime import date
from zoneinfo import ZoneInfo

import pytest

from station_agent.forecasting.daily import daily_values, day_bounds
from station_agent.records import FAIL, GOOD, WHOLE_DAY, usable
from station_agent.store import rollups
from station_agent.store.daily import read_daily
from station_agent.store.state import OWNER, Owner
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS

CHANNELS = {"level": ("m", "mean"), "rain": ("mm", "sum"), "meter": ("m3", "last"), "dip": ("m", "mean")}
FIRST, DAYS = date(2024, 3, 10), 33  # Europe's clocks change within them


def rough_record(zone, step_ms, late_ms):
    """Time, channel, value and status, with an outage, lost and failed readings, and rows of a daily table."""
    chance, start_ms = random.Random(step_ms), day_bounds(FIRST, zone)[0]
    for beat_ms in range(start_ms, start_ms + DAYS * DAY_MS, step_ms):
        for name in ("level", "rain", "meter"):
            if chance.random() > 0.004 and not 9.3 < (beat_ms - start_ms) / DAY_MS < 11.6:
                yield beat_ms + late_ms, name, round(chance.random(), 3), FAIL if chance.random() < 0.004 else GOOD
    for day in (3, 4, 10, 15):
        yield start_ms + day * DAY_MS + 9 * HOUR_MS, "dip", float(day), GOOD
        if late_ms:
            yield from ((start_ms + day * DAY_MS, name, 500.0, GOOD | WHOLE_DAY) for name in ("level", "rain"))


def write(store, rows):
    ids = store.register_channels(CHANNELS)
    for time_ms, name, value, status in sorted(rows):
        store.add(time_ms, ids[name], value, status)
    store.settle()


def roll_up(store):
    run_to_end(rollups.roll_up(store), store.commit)
    store.commit()


@pytest.mark.parametrize("day_starts", ["00:00", "08:55"])
@pytest.mark.parametrize(
    ("zone_name", "step_ms", "late_ms"),
    [
        ("Europe/Amsterdam", 15 * MINUTE_MS, 0),
        ("Europe/Amsterdam", HOUR_MS, 3000),
        ("Asia/Kolkata", 20 * MINUTE_MS, 40_000),
        ("Asia/Shanghai", 6 * HOUR_MS, 0),
    ],
)
def test_the_roll_ups_give_the_days_that_the_rows_do(tmp_path, zone_name, step_ms, late_ms, day_starts):
    zone, path = ZoneInfo(zone_name), tmp_path / "station.db"
    rows = sorted(rough_record(zone, step_ms, late_ms))

    def expected(name, aggregate, shift=0):
        points = [(time_ms, value + shift) for time_ms, its, value, status in rows if its == name and usable(status)]
        marked = {time_ms for time_ms, its, _, status in rows if its == name and status & WHOLE_DAY}
        return pytest.approx(daily_values(points, aggregate, zone, day_starts, marked), abs=1e-9)

    with closing(Store(path)) as store:
        store.put(OWNER, Owner(timezone=zone_name))
        write(store, rows)
        store.commit()
        before_roll_up = read_daily(path, None, day_starts)[0]
        roll_up(store)
        for days in (before_roll_up, read_daily(path, None, day_starts)[0]):
            assert days == {name: expected(name, aggregate) for name, (_, aggregate) in CHANNELS.items()}
            assert len(days["rain"]) > 25

        level = store.register_channels(CHANNELS)["level"]
        store.write("INSERT INTO corrections VALUES (1, ?, 0, ?, 2, 0, '', 0, NULL, NULL)", (level, rows[-1][0] + 1))
        store.note_change(0, rows[-1][0] + 1, [level])
        store.commit()
        assert read_daily(path, ["level"], day_starts)[0]["level"] == expected("level", "mean", shift=2)


def test_a_table_s_row_just_after_a_day_s_end_is_not_a_late_total(tmp_path):
    start_ms = day_bounds(FIRST, ZoneInfo("UTC"))[0]
    rows = [(start_ms + hour * HOUR_MS + 5 * MINUTE_MS, "rain", 1.0, GOOD) for hour in range(8 * 24)]
    with closing(Store(tmp_path / "station.db")) as store:
        write(store, [*rows, (start_ms + 4 * DAY_MS, "rain", 500.0, GOOD | WHOLE_DAY)])
        roll_up(store)
    assert list(read_daily(tmp_path / "station.db", ["rain"], "23:55")[0]["rain"].values())[1:7] == [24] * 6


def test_a_steady_day_is_read_from_the_roll_ups(tmp_path):
    start_ms = day_bounds(FIRST, ZoneInfo("UTC"))[0]
    with closing(Store(tmp_path / "station.db")) as store:
        write(store, [(start_ms + hour * HOUR_MS, "level", 1.0, GOOD) for hour in range(5 * 24)])
        roll_up(store)
        store.write("UPDATE hourly SET mean = 7")
        store.commit()
    assert list(read_daily(tmp_path / "station.db", ["level"], "00:00")[0]["level"].values()) == [1, 7, 7, 7, 1]
