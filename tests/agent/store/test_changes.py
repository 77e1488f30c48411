"""Whatever order readings are written in, a follower ends up with what the store holds."""

import random

from hypothesis import given
from hypothesis import strategies as st

from station_agent.store import queries
from station_agent.store.changes import Cursor, changed_spans, next_span
from station_agent.store.compaction import compact
from station_agent.store.placing import place
from station_agent.store.rollups import roll_up
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import HOUR_MS, MINUTE_MS

T0 = 1_704_067_200_000
STEPS = st.lists(
    st.tuples(st.just("write"), st.integers(0, 150).map(lambda n: T0 + 25 * MINUTE_MS * n), st.integers(1, 2))
    | st.tuples(
        st.sampled_from(["commit", "settle", "follow", "roll", "place", "move"]), st.integers(0, 99), st.just(0)
    ),
    max_size=60,
)


class Follower:
    def __init__(self, store):
        self.store, self.cursor, self.copy = store, Cursor(), {}

    def step(self, most_rows=2):
        self.store.commit()
        step = next_span(self.store.db, self.cursor, self.store.settled_ms, most_rows)
        if step:
            span, self.cursor = step
            for key in [key for key in self.copy if span.start_ms <= key[0] < span.stop_ms]:
                if span.channels is None or key[1] in span.channels:
                    del self.copy[key]
            self.copy |= {row[:2]: row[2] for row in queries.in_span(self.store.db, span)}
        return step


@given(STEPS)
def test_followers_roll_ups_and_latest_agree_with_the_rows(steps):
    store, rows = Store(None), {}
    store.register_channels({"a": ("m", "mean"), "b": ("m", "mean")})
    follower, rolling = Follower(store), iter(())
    for number, (action, time_ms, channel) in enumerate(steps):
        if action == "write" and (time_ms, channel) not in rows:
            rows[time_ms, channel] = float(number)
            store.add(time_ms, channel, float(number), 1)
        elif action == "move" and rows:
            old = sorted(rows)[time_ms % len(rows)]
            if (new := (old[0] - 3 * HOUR_MS - 1, old[1])) not in rows:
                store.move(*old, new[0] - old[0], verified=True)
                rows[new] = rows.pop(old)
        elif action == "roll":
            store.commit()
            if next(rolling, None) is None:  # one slice, so that writes fall between the slices of an hour
                rolling = roll_up(store)
        elif action == "place":
            run_to_end(place(store), store.commit)
        else:
            {"settle": store.settle, "follow": follower.step}.get(action, store.commit)()
    store.commit()
    for channel in (1, 2):
        times = sorted(time_ms for time_ms, number in rows if number == channel)
        assert [each.time_ms for each in queries.latest(store.db, channel, 5)] == times[-5:]

    list(rolling)
    run_to_end(roll_up(store), store.commit)
    while follower.step():
        pass
    assert follower.copy == rows
    hours = {}
    for (time_ms, channel), value in rows.items():
        if time_ms < store.settled_ms // HOUR_MS * HOUR_MS:
            hours.setdefault((channel, time_ms // HOUR_MS), []).append(value)
    assert store.db.execute("SELECT channel, hour, used, low, high FROM hourly").fetchall() == [
        (*key, len(values), min(values), max(values)) for key, values in sorted(hours.items())
    ]


def test_devices_that_always_lag_add_one_change_each_and_not_one_for_each_message():
    store = Store(None)
    store.add(T0 + HOUR_MS, 1, 1.0, 1)
    store.settle()
    for second in range(50):
        for channel in (2, 3):
            store.add(T0 + 1000 * second, channel, 1.0, 1)
            store.commit()
    assert store.db.execute("SELECT start, stop FROM changes").fetchall() == [(T0, T0 + 49_001)] * 2


def test_the_changes_stay_few_and_followers_that_come_rarely_miss_nothing():
    store, chance = Store(None), random.Random(1)
    store.add(T0 + 9000 * HOUR_MS, 1, 1.0, 1)
    store.settle()
    followers, rows, most = [Follower(store) for _ in range(4)], {(T0 + 9000 * HOUR_MS, 1): 1.0}, 0
    for follower in followers:
        while follower.step():
            pass
    for number in range(4000):
        key = (T0 + chance.randrange(9000 * HOUR_MS), chance.randint(1, 5))
        rows[key] = float(number)
        store.add(*key, rows[key], 1)
        store.commit()
        if number % 100 == 0:
            run_to_end(compact(store), store.commit)
            most = max(most, store.db.execute("SELECT count(*) FROM changes").fetchone()[0])
        for follower, chance_of_a_step in zip(followers, (0.9, 0.3, 0.01, 0), strict=True):
            if chance.random() < chance_of_a_step:
                follower.step()
    assert most < 400
    for follower in followers:
        while follower.step(most_rows=500):
            pass
        assert follower.copy == rows


def test_a_follower_that_comes_rarely_reads_little_twice():
    store = Store(None)
    store.add(T0 + 9000 * HOUR_MS, 1, 1.0, 1)
    store.settle()
    store.note_change(T0 - 9000 * HOUR_MS, T0, [9])  # a long correction must not spread to the other channels
    for minute in range(3000):
        for channel in (2, 3):
            store.add(T0 + minute * MINUTE_MS, channel, 1.0, 1)
            store.settle()
        if minute % 100 == 0:
            run_to_end(compact(store), store.commit)
    assert store.db.execute("SELECT count(*) FROM changes").fetchone()[0] < 350
    for minute in (500, 2000, 2800):
        start_ms = min(span.start_ms for span in changed_spans(store.db, 1 + 2 * minute, 2))
        assert 0 <= minute - (start_ms - T0) / MINUTE_MS <= (3000 - minute) / 4
    assert min(span.start_ms for span in changed_spans(store.db, 0, 2, 3)) == T0
