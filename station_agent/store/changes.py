"""How uplink, roll-ups, daily values and pulls learn of every write.

The store has one settled time. Each follower's cursor stays at or behind it, and any write behind it is logged in
`changes` in the same commit. So a follower has seen everything once it has read up to the settled time and has re-read
the ranges logged since it last looked.
"""

import json
import sqlite3
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from station_agent.store.state import Entry
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS


class Span(Struct, frozen=True):
    start_ms: int
    stop_ms: int
    channels: tuple[int, ...] | None = None  # None: all


class Cursor(Struct, frozen=True):
    until_ms: int = BEGINNING_MS  # everything before this has been read ...
    change: int = 0  # ... as it stood after this change
    partly: tuple[int, int] = (0, 0)  # a later change, and the time up to which it has been re-read


SETTLED_MS = Entry("settled_ms", int, BEGINNING_MS)
# Retention has deleted the readings before this time. That is no change: whoever has a copy keeps it.
PRUNED_MS = Entry("pruned_ms", int, BEGINNING_MS)
ROLLED_UP = Entry("hourly_cursor", Cursor, Cursor())
PLACED = Entry("places_cursor", Cursor, Cursor())
# The latest stretches that were derived again after a correction, each with the last change that this made.
DERIVED_AGAIN = Entry("derived_again", list[tuple[int, Span]], [])
UPLINKED = Entry("uplink_cursor", Cursor, Cursor())


def last_change(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM changes").fetchone()[0])


def changes_since(
    db: sqlite3.Connection, change: int, limit: int = -1, *, last: int = END_OF_TIME_MS
) -> list[tuple[int, Span]]:
    """The entries after that change, up to and including the `last`, each with its id."""
    sql = "SELECT id, start, stop, channels FROM changes WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
    rows = db.execute(sql, (change, last, limit))
    return [(number, Span(start, stop, _channels(channels))) for number, start, stop, channels in rows]


def changed_spans(db: sqlite3.Connection, change: int, *channels: int) -> list[Span]:
    """The ranges in which any of these channels has been written to since that change."""
    wanted = set(channels)
    rows = db.execute("SELECT start, stop, channels FROM changes WHERE id > ? ORDER BY id", (change,))
    return [Span(start, stop, ids) for start, stop, text in rows if not wanted.isdisjoint(ids := _channels(text))]


@lru_cache(64)
def _channels(text: str) -> tuple[int, ...]:
    return tuple(json.loads(text))


def next_span(db: sqlite3.Connection, cursor: Cursor, until_ms: int, most_rows: int) -> tuple[Span, Cursor] | None:
    """The next range to read, of about `most_rows` at most, and the cursor once it is read. None: up to date."""
    for number, changed in changes_since(db, cursor.change, limit=1):
        start_ms = cursor.partly[1] if cursor.partly[0] == number else changed.start_ms
        end_ms = min(changed.stop_ms, cursor.until_ms)
        span = Span(start_ms, stop_after(db, start_ms, end_ms, most_rows), changed.channels)
        if span.stop_ms == end_ms:
            return span, Cursor(cursor.until_ms, number)
        return span, Cursor(cursor.until_ms, cursor.change, (number, span.stop_ms))
    if cursor.until_ms >= until_ms:
        return None
    stop_ms = stop_after(db, cursor.until_ms, until_ms, most_rows)
    return Span(cursor.until_ms, stop_ms), Cursor(stop_ms, cursor.change)


def channel_filter(channels: Iterable[int] | None) -> str:
    """A condition on `channel`. The plus keeps SQLite on the time key."""
    return "1" if channels is None else f"+channel IN ({','.join(str(int(channel)) for channel in channels)})"


def stop_after(db: sqlite3.Connection, start_ms: int, end_ms: int, rows: int) -> int:
    """Where a slice of about this many rows ends: `end_ms`, if the range has no more than that."""
    found = db.execute(
        "SELECT time FROM raw_readings WHERE time >= ? AND time < ? ORDER BY time LIMIT 1 OFFSET ?",
        (start_ms, end_ms, rows),
    ).fetchone()
    return max(int(found[0]), start_ms + 1) if found else end_ms
