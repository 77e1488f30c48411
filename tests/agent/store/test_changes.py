"""Whatever order readings are written in, a follower ends up with what the store holds."""

from hypothesis import given
from hypothesis import strategies as st

from station_agent.store import queries
from station_agent.store.changes import Cursor, next_span
from station_agent.store.rollups import roll_up_slice
from station_agent.store.writer import Store
from station_agent.times import HOUR_MS, MINUTE_MS

T0 = 1_767_225_600_000
STEPS = st.lists(
    st.tuples(st.just("write"), st.integers(0, 150).map(lambda n: T0 + 25 * MINUTE_MS * n), st.integers(1, 2))
    | st.tuples(st.sampled_from(["commit", "settle", "follow", "roll", "move"]), st.integers(0, 99), st.just(0)),
    max_size=60,
)


class Follower:
    def __init__(self, store):
        self.store, self.cursor, self.copy = store, Cursor(), {}

    def step(self):
        self.store.commit()
        step = next_span(self.store.db, self.cursor, self.store.settled_ms, most_rows=2)
        if step:
            span, self.cursor = step
            inside = [key for key in self.copy if span.start_ms <= key[0] < span.stop_ms]
            for key in inside:
                if span.channels is None or key[1] in span.channels:
                    del self.copy[key]
            self.copy |= {row[:2]: row[2] for row in queries.in_span(self.store.db, span)}
        return step


@given(STEPS)
def test_followers_roll_ups_and_latest_agree_with_the_rows(steps):
    store, rows = Store(None), {}
    store.register_channels({"a": ("m", "mean"), "b": ("m", "mean")})
    follower = Follower(store)
    for number, (action, time_ms, channel) in enumerate(steps):
        if action == "write" and (time_ms, channel) not in rows:
            rows[time_ms, channel] = float(number)
            store.new_rows += (time_ms, channel, float(number), 1)
        elif action == "move" and rows:
            old = sorted(rows)[time_ms % len(rows)]
            if (new := (old[0] - 3 * HOUR_MS - 1, old[1])) not in rows:
                store.move(*old, new[0] - old[0], verified=True)
                rows[new] = rows.pop(old)
        elif action == "roll":
            store.commit()
            roll_up_slice(store)
        else:
            {"settle": store.settle, "follow": follower.step}.get(action, store.commit)()
    store.commit()
    for channel in (1, 2):
        times = sorted(time_ms for time_ms, number in rows if number == channel)
        assert [each.time_ms for each in queries.latest(store.db, channel, 5)] == times[-5:]

    store.settle()
    while follower.step() or roll_up_slice(store):
        pass
    assert follower.copy == rows
    hours = {}
    for (time_ms, channel), value in rows.items():
        if time_ms < store.settled_ms // HOUR_MS * HOUR_MS:
            hours.setdefault((channel, time_ms // HOUR_MS), []).append(value)
    assert store.db.execute("SELECT channel, hour, used, low, high FROM hourly").fetchall() == [
        (*key, len(values), min(values), max(values)) for key, values in sorted(hours.items())
    ]


def test_a_device_that_always_lags_adds_one_change_and_not_one_for_each_message():
    store = Store(None)
    store.new_rows += (T0 + HOUR_MS, 1, 1.0, 1)
    store.settle()
    for second in range(50):
        store.new_rows += (T0 + 1000 * second, 2, 1.0, 1)
        store.commit()
    assert store.db.execute("SELECT start, stop FROM changes").fetchall() == [(T0, T0 + 49_001)]
