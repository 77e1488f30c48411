"""Where a channel's readings can be. The readings' key starts with time, so it does not say.

Two things do. The hourly summaries say which hours hold a channel. The `places` table is finer, for a slow channel
among fast ones: it has a row for each of its readings, and one long run for a channel that is never far away.
Both follow the store (see changes.py), so what they have yet to read may hold any channel.
"""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator

from station_agent.store.changes import PLACED, PRUNED_MS, ROLLED_UP, Cursor, changed_spans
from station_agent.times import END_OF_TIME_MS, HOUR_MS

Range = tuple[int, int]  # stop, start: in the order in which they are sorted and searched


def where_to_look(
    db: sqlite3.Connection, channel: int, since_ms: int, before_ms: int, *, only_usable: bool
) -> Iterator[Range]:
    """Ranges that do not overlap, newest first, outside which the channel has no readings."""
    rolled_up, placed = ROLLED_UP.read(db), PLACED.read(db)
    unread_ms = max(rolled_up.until_ms, placed.until_ms, since_ms)
    if unread_ms < before_ms:
        yield before_ms, unread_ms  # often all that is needed
        before_ms = unread_ms
    hours = db.execute(
        f"""SELECT (hour + 1) * {HOUR_MS}, hour * {HOUR_MS} FROM hourly h
        WHERE channel = ?1 AND hour BETWEEN ? AND ? AND (used >= ? OR EXISTS (
            SELECT 1 FROM hourly_extra WHERE channel = ?1 AND hour = h.hour AND spikes + undetected))
        ORDER BY hour DESC""",
        (channel, PRUNED_MS.read(db) // HOUR_MS, before_ms // HOUR_MS, only_usable),
    )
    places = db.execute(
        """SELECT stop, start FROM places WHERE channel = ?1 AND stop <= coalesce(
            (SELECT min(stop) FROM places WHERE channel = ?1 AND stop >= ?2), ?2) ORDER BY stop DESC""",
        (channel, before_ms),
    )
    yield from _in_both(
        _apart(_with_unread(db, channel, rolled_up, hours), since_ms, before_ms),
        _apart(_with_unread(db, channel, placed, places), since_ms, before_ms),
    )


def _with_unread(db: sqlite3.Connection, channel: int, cursor: Cursor, known: Iterable[Range]) -> Iterator[Range]:
    changed = [(span.stop_ms, span.start_ms) for span in changed_spans(db, cursor.change, channel)]
    return heapq.merge(sorted([(END_OF_TIME_MS, cursor.until_ms), *changed], reverse=True), known, reverse=True)


def _apart(ranges: Iterable[Range], since_ms: int, before_ms: int) -> Iterator[Range]:
    """Cut each range back to what no later one covers."""
    for stop_ms, start_ms in ranges:
        if min(stop_ms, before_ms) <= since_ms:
            return
        if start_ms < before_ms:
            yield min(stop_ms, before_ms), max(start_ms, since_ms)
            before_ms = start_ms


def _in_both(some: Iterator[Range], others: Iterator[Range]) -> Iterator[Range]:
    one, other = next(some, None), next(others, None)
    while one and other:
        if (start_ms := max(one[1], other[1])) < (stop_ms := min(one[0], other[0])):
            yield stop_ms, start_ms
        if one[1] == start_ms:
            one = next(some, None)
        else:
            other = next(others, None)
