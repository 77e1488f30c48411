"""Hourly summaries, written when the hour has closed and again when its readings change."""

from station_agent.store.changes import PRUNED_MS, ROLLED_UP, channel_filter, next_span
from station_agent.store.schema import USABLE_SQL
from station_agent.store.writer import Store
from station_agent.times import HOUR_MS

_SLICE_ROWS = 5000
_HOUR = f"(time - (time % {HOUR_MS} + {HOUR_MS}) % {HOUR_MS}) / {HOUR_MS}"  # rounds down before 1970 too
_FLAGS = " | ".join(f"max(status & 15 = {flag}) * {1 << flag}" for flag in (1, 2, 3, 4, 9))


def roll_up_slice(store: Store) -> bool:
    """Summarise a few thousand more readings. False when the summaries were already up to date."""
    step = next_span(store.db, ROLLED_UP.read(store.db), store.settled_ms // HOUR_MS * HOUR_MS, _SLICE_ROWS)
    if step is None:
        return False
    span, cursor = step
    if span.start_ms < span.stop_ms:
        first, end = span.start_ms // HOUR_MS, -(-span.stop_ms // HOUR_MS)
        channels = channel_filter(span.channels)
        store.write(
            f"DELETE FROM hourly WHERE channel IN (SELECT id AS channel FROM channels WHERE {channels}) "
            "AND hour >= ? AND hour < ?",
            (max(first, PRUNED_MS.read(store.db) // HOUR_MS), end),  # earlier ones cannot be made again
        )
        store.write(
            f"""INSERT OR IGNORE INTO hourly
            SELECT channel, hour, count(used), avg(used), min(used), max(used), {_FLAGS} | max(status & 256 > 0)
            FROM (SELECT channel, {_HOUR} AS hour, status, iif({USABLE_SQL}, value, NULL) AS used
                FROM corrected WHERE time >= ? AND time < ? AND {channels} LIMIT -1)
            GROUP BY channel, hour""",
            (first * HOUR_MS, end * HOUR_MS),
        )
    store.put(ROLLED_UP, cursor)
    return True
