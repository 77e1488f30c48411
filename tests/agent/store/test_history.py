"""Thinning gives what the readings themselves give, whichever of rows and roll-ups it reads."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.records import FAIL, GOOD, MAINTENANCE, MISSING, SUSPECT, usable
from station_agent.store import history
from station_agent.store.changes import PRUNED_MS
from station_agent.store.rollups import roll_up_slice
from station_agent.store.writer import Store
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS

SPAN_MS = 10 * DAY_MS
READINGS = st.dictionaries(
    st.integers(-1000, 1000).map(lambda count: count * 7 * MINUTE_MS),
    st.tuples(st.integers(-99, 99), st.sampled_from([GOOD, GOOD, SUSPECT, FAIL, MISSING, GOOD | MAINTENANCE])),
    max_size=60,
)


def add(store, readings, channel=1):
    for time_ms, (value, status) in readings.items():
        store.new_rows += [time_ms, channel, value, status]
    store.commit()


def roll_up(store):
    store.settle()
    while roll_up_slice(store):
        pass
    store.commit()


def new_store():
    store = Store(None)
    store.register_channels({"a": ("m", "mean"), "b": ("m", "mean")})
    return closing(store)


@given(READINGS, READINGS, st.integers(1, 400), st.sampled_from([0, 8 * HOUR_MS]), st.booleans())
def test_buckets_agree_with_the_readings(early, late, most, offset_ms, dense):
    with new_store() as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_MOST_ROWS_USED", -1 if dense else 10**6)
        add(store, early)
        add(store, dict.fromkeys(early, (1000, GOOD)), channel=2)
        roll_up(store)
        add(store, {time_ms: each for time_ms, each in late.items() if time_ms not in early})
        thinned = history.thinned(store.db, 1, -SPAN_MS // 2, SPAN_MS // 2, most, offset_ms)
        first_ms = history.first_ms(store.db, 1)

    expected = {}
    for time_ms, each in sorted((late | early).items()):
        expected.setdefault((time_ms + offset_ms) // thinned.step_ms, []).append(each)
    assert len(expected) == len(thinned.buckets) <= most + 1
    assert all(first_ms <= time_ms for time_ms in late | early)
    for bucket, readings in zip(thinned.buckets, expected.values(), strict=True):
        used = [value for value, status in readings if usable(status)]
        assert (bucket.count, bucket.low, bucket.high) == (len(used), min(used, default=None), max(used, default=None))
        assert bucket.total == pytest.approx(sum(used))
        assert bucket.flags == sum({1 << (status & 15) for _, status in readings})
        assert bool(bucket.marks & MAINTENANCE) == any(status & MAINTENANCE for _, status in readings)


@pytest.mark.parametrize(("affordable_rows", "provisional"), [(1000, False), (50, True)])
def test_a_correction_shows_before_it_is_rolled_up(monkeypatch, affordable_rows, provisional):
    monkeypatch.setattr(history, "_MOST_ROWS_USED", 10)
    monkeypatch.setattr(history, "_MOST_ROWS_PASSED", affordable_rows)
    with new_store() as store:
        add(store, dict.fromkeys(range(0, SPAN_MS, HOUR_MS), (1.0, GOOD)))
        roll_up(store)
        store.write(
            "INSERT INTO corrections (channel, start, stop, shift, drift, note, made) VALUES (1, 0, ?, 0.5, 0, '', 0)",
            (SPAN_MS,),
        )
        store.note_change(0, SPAN_MS, [1])
        store.commit()
        thinned = history.thinned(store.db, 1, 0, SPAN_MS, 10, 0)

    assert thinned.provisional == provisional
    assert [bucket.count for bucket in thinned.buckets] == [24] * 10
    assert (thinned.buckets[0].high, thinned.buckets[-1].low) == (1.0 if provisional else 1.5, 1.5)


def test_a_period_that_retention_emptied_is_charted_from_the_roll_ups():
    with new_store() as store:
        add(store, dict.fromkeys(range(0, SPAN_MS, HOUR_MS), (1.0, GOOD)))
        roll_up(store)
        store.note_change(0, SPAN_MS, [1])
        store.write("DELETE FROM raw_readings WHERE time < ?", (2 * DAY_MS,))
        store.put(PRUNED_MS, 2 * DAY_MS)
        store.commit()
        for stop_ms in (6 * HOUR_MS, SPAN_MS):
            buckets = history.thinned(store.db, 1, 0, stop_ms, 600, 0).buckets
            assert [bucket.count for bucket in buckets] == [1] * (stop_ms // HOUR_MS)
