"""Work grows no faster than the job. It is counted in SQLite's steps, which the machine's load does not change."""

import random

import pytest

from station_agent.records import FAIL, GOOD
from station_agent.store import queries
from station_agent.store.placing import place
from station_agent.store.rollups import roll_up
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import HOUR_MS, MINUTE_MS

T0 = 1_767_225_600_000
SLOW = 99


def busy_store(channels, seconds, *, apart_ms=0):
    """Channels that report each second, at one time or `apart_ms` from each other."""
    store = Store(None)
    store.register_channels({f"c{number}": ("m", "mean") for number in range(SLOW)})
    store.write(f"""WITH RECURSIVE s (k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM s WHERE k < {seconds - 1})
        INSERT INTO raw_readings SELECT {T0} + k * 1000 + id * {apart_ms}, id, k, 1
        FROM s CROSS JOIN channels WHERE id <= {channels}""")
    return store


def steps(store, work):
    counted = []
    store.db.set_progress_handler(lambda: counted.append(1), 100)
    work()
    store.db.set_progress_handler(None, 0)
    return 100 * len(counted)


def test_the_roll_up_reads_an_hour_once_and_in_short_slices():
    def slices(channels):
        store = busy_store(channels, 3601)
        task, found = roll_up(store), []
        while not found or found[-1]:
            found.append(steps(store, lambda: next(task, None)))
        assert store.db.execute("SELECT DISTINCT used, mean, low, high FROM hourly").fetchall() == [
            (3600, 1799.5, 0, 3599)
        ]
        return found

    few, many = slices(3), slices(12)
    assert sum(many) < 4.2 * sum(few) and max(many) < 1.2 * max(few)


def test_an_hour_that_changed_many_times_is_summarised_once():
    def cost(times):
        store = busy_store(3, 3601)
        run_to_end(roll_up(store), store.commit)
        for at in range(times):
            store.add(T0 + at, SLOW, 1.0, GOOD)
            store.settle()
        return steps(store, lambda: run_to_end(roll_up(store), store.commit))

    assert cost(50) < 1.5 * cost(1)


@pytest.mark.parametrize(("apart_ms", "placed"), [(0, False), (1, True)])
def test_a_slow_channel_is_found_without_reading_the_fast_ones(apart_ms, placed):
    store = busy_store(80, 1000, apart_ms=apart_ms)
    times = [T0 + 500 + 5 * MINUTE_MS * at for at in range(3)]
    for time_ms in times:
        store.add(time_ms, SLOW, 1.0, GOOD)
    if placed:
        run_to_end(place(store), store.commit)
    assert [each.time_ms for each in queries.latest(store.db, SLOW, 17)] == times
    every_row = steps(store, lambda: queries.count(store.db, SLOW, T0, T0 + HOUR_MS))
    assert steps(store, lambda: queries.latest(store.db, SLOW, 17)) < every_row / (50 if placed else 5)


@pytest.mark.parametrize("apart_ms", [0, 1])
def test_the_latest_readings_are_the_same_however_they_are_found(apart_ms):
    store, chance = busy_store(50, 1200, apart_ms=apart_ms), random.Random(apart_ms)
    for minute in range(0, 20, 2):
        for channel in (SLOW, SLOW - 1, SLOW - 2):
            store.add(T0 + minute * MINUTE_MS, channel, 1.0, GOOD)
    run_to_end(place(store), store.commit)
    for turn in range(40):
        burst, time_ms = chance.choice([1, 1, 60]), T0 + chance.randrange(-1000, 4000) * 1000 + 900 + turn
        for at in range(burst):
            store.add(time_ms + at * 1000, SLOW - turn % 2, 1.0, chance.choice([GOOD, FAIL]))
        if turn % 13 == 0:
            store.note_change(T0, T0 + HOUR_MS, [SLOW])
        if chance.random() < 0.4:
            run_to_end(chance.choice([place, place, roll_up])(store), store.commit)
        for channel in (SLOW, SLOW - 1, 7):
            since_ms, before_ms = sorted(T0 + chance.randrange(-1500, 4500) * 1000 for _ in range(2))
            count, only_usable = chance.choice([1, 5, 200]), chance.random() < 0.5
            sql = """SELECT time FROM raw_readings WHERE time >= ? AND time < ? AND +channel = ? AND status <= ?
                ORDER BY time DESC LIMIT ?"""
            wanted = store.db.execute(sql, (since_ms, before_ms, channel, GOOD if only_usable else FAIL, count))
            found = queries.latest(
                store.db, channel, count, since_ms=since_ms, before_ms=before_ms, only_usable=only_usable
            )
            assert [(each.time_ms,) for each in reversed(found)] == wanted.fetchall()
    assert {kind for (kind,) in store.db.execute("SELECT kind FROM places")} == {"one", "run"}
