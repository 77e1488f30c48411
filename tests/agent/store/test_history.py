"""Thinning gives what the readings themselves give, whichever of rows and roll-ups it reads."""

from contextlib import closing
from datetime import UTC, date, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.forecasting.daily import daily_values, day_bounds, day_of
from station_agent.records import (
    ABOVE,
    BELOW,
    FAIL,
    GOOD,
    MAINTENANCE,
    MISSING,
    NOT_DETECTED,
    SPIKE,
    SUSPECT,
    WHOLE_DAY,
    usable,
)
from station_agent.store import history, queries
from station_agent.store.changes import PRUNED_MS
from station_agent.store.channel_record import ChannelRecord
from station_agent.store.history import Effort
from station_agent.store.rollups import roll_up
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS

SPAN_MS = 10 * DAY_MS
STATUSES = [GOOD, GOOD, SUSPECT | SPIKE, FAIL, MISSING, GOOD | MAINTENANCE, GOOD | BELOW, GOOD | ABOVE]
TIMES = st.integers(-1000, 1000).map(lambda count: count * 7 * MINUTE_MS)
READINGS = st.dictionaries(
    TIMES,
    st.tuples(st.integers(-99, 99), st.sampled_from(STATUSES)) | st.just((None, GOOD | NOT_DETECTED)),
    max_size=60,
)
ZONES = ["Asia/Shanghai", "Asia/Kolkata", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]
FROM_ROLL_UPS = Effort(used=-1)


def add(store, readings, channel=1):
    for time_ms, (value, status) in readings.items():
        store.add(time_ms, channel, value, status)
    store.commit()


def rolled_up(store):
    run_to_end(roll_up(store), store.commit)
    store.commit()


def new_store():
    store = Store(None)
    store.register_channels({"level": ("m", "mean"), "rain": ("mm", "sum")})
    return closing(store)


def thinned(store, name, period, most, zone=UTC, **options):
    return history.thinned(store.db, queries.channels(store.db)[name], period, most, zone, **options)


@given(READINGS, READINGS, TIMES, st.integers(1, 400), st.sampled_from(ZONES), st.booleans())
def test_intervals_agree_with_the_readings(early, late, start_ms, most, zone, dense):
    period = (start_ms, start_ms + 3 * DAY_MS + 1)
    with new_store() as store:
        add(store, early)
        add(store, dict.fromkeys(early, (1000, GOOD)), channel=2)
        rolled_up(store)
        add(store, {time_ms: each for time_ms, each in late.items() if time_ms not in early})
        found = thinned(store, "level", period, most, ZoneInfo(zone), effort=FROM_ROLL_UPS if dense else Effort())
        record = ChannelRecord(store.db, 1)
        first_ms, before, after = record.first_ms(), record.before(start_ms, 3), record.after(start_ms, 3)

    readings = dict(sorted((late | early).items()))
    assert all(first_ms <= time_ms for time_ms in readings)
    assert [time_ms for time_ms, _ in before] == [time_ms for time_ms in readings if time_ms < start_ms][-3:]
    assert [time_ms for time_ms, _ in after] == [time_ms for time_ms in readings if time_ms >= start_ms][:3]
    assert len(found.intervals) <= most + 2
    assert not (found.provisional or found.to_the_hour)
    left = {time_ms: each for time_ms, each in readings.items() if time_ms in range(*period)}
    for interval in found.intervals:
        own = [left.pop(time_ms) for time_ms in list(left) if interval.start_ms <= time_ms < interval.stop_ms]
        measured = [value for value, status in own if usable(status) and not status & BELOW]
        limits = [value for value, status in own if usable(status) and status & BELOW]
        bucket = interval.readings
        assert (bucket.count, bucket.total) == (len(measured), pytest.approx(sum(measured)))
        assert (bucket.low, bucket.high) == (min(measured, default=None), max(measured, default=None))
        assert bucket.undetected == len(limits)
        assert bucket.detection_limit == max((each for each in limits if each is not None), default=None)
        assert bucket.flags == sorted({status & 15 for _, status in own})
        assert bucket.marks == sum({status & ~15 for _, status in own if not status & BELOW})
    assert not left


@given(
    st.sampled_from(ZONES),
    st.sampled_from([date(2025, 3, 27), date(2025, 4, 3), date(2025, 9, 4), date(2025, 10, 23)]),  # clocks change
    st.sampled_from(["00:00", "08:00"]),
    st.sampled_from([10 * MINUTE_MS, 30 * MINUTE_MS]),
    st.sampled_from([0, 20_000]),
    st.booleans(),
)
def test_daily_totals_are_the_stations_own(zone, first, day_starts, every_ms, late_ms, dense):
    zone, days = ZoneInfo(zone), [first + timedelta(count) for count in range(6)]
    period = day_bounds(days[0], zone, day_starts)[0], day_bounds(days[-1], zone, day_starts)[1]
    times_ms = range(period[0] - DAY_MS + late_ms, period[1] + DAY_MS, every_ms)
    rain = {time_ms: (time_ms // every_ms % 7) * (time_ms // DAY_MS % 3) * 0.5 for time_ms in times_ms}
    with new_store() as store:
        add(store, {time_ms: (value, GOOD) for time_ms, value in rain.items()}, channel=2)
        rolled_up(store)
        effort = FROM_ROLL_UPS if dense else Effort()
        found = thinned(store, "rain", period, len(days), zone, day_starts=day_starts, effort=effort)

    own = daily_values(rain.items(), "sum", zone, day_starts)
    assert [(each.start_ms, each.stop_ms) for each in found.intervals] == [
        day_bounds(d, zone, day_starts) for d in days
    ]
    assert [each.readings.total for each in found.intervals] == [own[day] for day in days]


@pytest.mark.parametrize("status", [GOOD | WHOLE_DAY, GOOD])
def test_a_daily_tables_row_counts_for_the_date_it_bears(status):
    with new_store() as store:
        add(store, {day * DAY_MS: (day, status) for day in range(10)}, channel=2)
        found = thinned(store, "rain", (3 * DAY_MS, 6 * DAY_MS), 3)
    assert [(day_of(each.start_ms, UTC).day - 1, each.readings.total) for each in found.intervals] == [
        (day, day) for day in (3, 4, 5)
    ]


@pytest.mark.parametrize("most", [3, 72])
def test_a_day_that_a_table_and_a_sensor_both_give_counts_once(most):
    """The gauge is put up at noon of the second day."""
    table = {day * DAY_MS: (30.0, GOOD | WHOLE_DAY) for day in range(3)}
    gauge = dict.fromkeys(range(36 * HOUR_MS + 30 * MINUTE_MS, 3 * DAY_MS, HOUR_MS), (1.0, GOOD))
    with new_store() as store:
        add(store, table | gauge, channel=2)
        found = thinned(store, "rain", (0, 3 * DAY_MS), most)
    totals = [
        sum(each.readings.total for each in found.intervals if each.start_ms // DAY_MS == day) for day in range(3)
    ]
    assert totals == [30, 30, 24]


def test_split_hours_that_are_too_many_to_read_are_owned_up_to():
    with new_store() as store:
        add(store, dict.fromkeys(range(0, SPAN_MS + 1, 10 * MINUTE_MS), (1.0, GOOD)), channel=2)
        rolled_up(store)
        found = thinned(store, "rain", (0, SPAN_MS), 10, effort=Effort(used=-1, for_detail=20))
    assert found.to_the_hour
    assert sum(each.readings.total for each in found.intervals) == 1440


@pytest.mark.parametrize(("affordable_rows", "provisional"), [(1000, False), (50, True)])
def test_a_correction_shows_before_it_is_rolled_up(affordable_rows, provisional):
    with new_store() as store:
        add(store, dict.fromkeys(range(0, SPAN_MS, HOUR_MS), (1.0, GOOD)))
        rolled_up(store)
        store.write(
            "INSERT INTO corrections (channel, start, stop, shift, drift, note, made) VALUES (1, 0, ?, 0.5, 0, '', 0)",
            (SPAN_MS,),
        )
        store.note_change(0, SPAN_MS, [1])
        store.commit()
        found = thinned(store, "level", (0, SPAN_MS), 10, effort=Effort(passed=affordable_rows, used=10))

    buckets = [each.readings for each in found.intervals]
    assert found.provisional == provisional
    assert [bucket.count for bucket in buckets] == [24] * 10
    assert (buckets[0].high, buckets[-1].low) == (1.0 if provisional else 1.5, 1.5)


def test_a_period_that_retention_emptied_is_charted_from_the_roll_ups():
    with new_store() as store:
        add(store, dict.fromkeys(range(0, SPAN_MS, HOUR_MS), (1.0, GOOD)))
        rolled_up(store)
        store.note_change(0, SPAN_MS, [1])
        store.write("DELETE FROM raw_readings WHERE time < ?", (2 * DAY_MS,))
        store.put(PRUNED_MS, 2 * DAY_MS)
        store.commit()
        for stop_ms in (10 * MINUTE_MS, 6 * HOUR_MS, SPAN_MS):
            found = thinned(store, "level", (0, stop_ms), 600)
            assert [each.readings.count for each in found.intervals] == [1] * -(-stop_ms // HOUR_MS)
            assert found.to_the_hour == bool(stop_ms % HOUR_MS)
