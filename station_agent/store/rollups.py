"""Hourly summaries, written when the hour has closed and again when its readings change.

An hour is read once, in slices that are added up in memory, and written when it is whole.
"""

from collections import defaultdict
from math import inf

from msgspec import Struct

from station_agent.records import (
    ABOVE,
    BELOW,
    ESTIMATED,
    FLAG_BITS,
    MAINTENANCE,
    NOT_DETECTED,
    QUALIFIER_BITS,
    REJECTED,
    SPIKE,
    WHOLE_DAY,
    usable,
)
from station_agent.store.changes import (
    PRUNED_MS,
    ROLLED_UP,
    Cursor,
    Span,
    changes_since,
    channel_filter,
    next_span,
    stop_after,
)
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.tasks import COMMIT, Task
from station_agent.times import HOUR_MS

_SLICE_ROWS = 4000
_CHANGES_AT_ONCE = 500
_HOUR = f"(time - (time % {HOUR_MS} + {HOUR_MS}) % {HOUR_MS}) / {HOUR_MS}"  # rounds down before 1970 too
_MARKS_KEPT = ESTIMATED | MAINTENANCE | WHOLE_DAY | SPIKE | REJECTED

# The range that schema 1 summarised, and that still lacks its rows in `hourly_extra`. The migration writes it.
TO_REMAKE = Entry("hourly_to_remake", tuple[int, int], (0, 0))


class _Summary(Struct, gc=False):
    """One channel's hour. schema.py says what the columns mean."""

    used: int = 0
    total: float = 0.0
    low: float = inf
    high: float = -inf
    flags: int = 0
    marks: int = 0
    spikes: int = 0
    undetected: int = 0
    detection_limit: float = -inf
    charted: int = 0
    charted_total: float = 0.0

    def add(self, status: int, rows: int, values: int, total: float, low: float, high: float) -> None:
        """Take in `rows` readings of one status, of which `values` have a value."""
        self.flags |= 1 << (status & FLAG_BITS) | (1 if status & MAINTENANCE else 0)
        self.marks |= status & _MARKS_KEPT
        if not usable(status):
            return
        if status & SPIKE:
            self.spikes += values
        else:
            self.used += values
            self.total += total
        if status & QUALIFIER_BITS in (BELOW, NOT_DETECTED):
            self.undetected += rows
            self.detection_limit = max(self.detection_limit, high if values else -inf)
        elif values:
            self.marks |= status & ABOVE
            self.charted += values
            self.charted_total += total
            self.low, self.high = min(self.low, low), max(self.high, high)

    def hourly(self) -> tuple[float | None, ...]:
        extremes = (self.low, self.high) if self.charted else (None, None)
        return self.used, self.total / self.used if self.used else None, *extremes, self.flags

    def extra(self) -> tuple[float | None, ...]:
        limit = None if self.detection_limit == -inf else self.detection_limit
        charted = (self.charted, self.charted_total / self.charted if self.charted else None)
        return (
            self.marks,
            self.spikes,
            self.undetected,
            limit,
            *(charted if self.spikes or self.undetected else (None, None)),
        )


def roll_up(store: Store) -> Task[None]:
    """Bring the summaries of all closed hours up to date."""
    store.settle()
    while step := _next_step(store):
        for span in step[0]:
            yield from _summarise(store, span)
        store.put(ROLLED_UP, step[1])
        yield COMMIT


def remake_old(store: Store) -> Task[None]:
    """Summarise again the hours that schema 1 summarised, where their readings are still there."""
    start_ms, stop_ms = TO_REMAKE.read(store.db)
    start_ms = max(start_ms, PRUNED_MS.read(store.db))
    while start_ms < stop_ms:
        span = _whole_hours(Span(start_ms, stop_after(store.db, start_ms, stop_ms, _SLICE_ROWS)))
        yield from _summarise(store, span)
        start_ms = span.stop_ms
        store.put(TO_REMAKE, (start_ms, stop_ms))
        yield COMMIT


def _next_step(store: Store) -> tuple[list[Span], Cursor] | None:
    """The whole hours to summarise next, and the cursor after them. None: up to date."""
    cursor = ROLLED_UP.read(store.db)
    # A device whose clock lags changes one hour many times. Such short changes are taken together, each hour once.
    late: dict[int, set[int]] = defaultdict(set)
    last = None
    for number, changed in changes_since(store.db, cursor.change, _CHANGES_AT_ONCE):
        if changed.stop_ms - changed.start_ms > 2 * HOUR_MS:
            break
        last = number
        if changed.start_ms < (stop_ms := min(changed.stop_ms, cursor.until_ms)):
            for hour in range(changed.start_ms // HOUR_MS, -(-stop_ms // HOUR_MS)):
                late[hour].update(changed.channels or ())
    if last is not None:
        spans = [Span(hour * HOUR_MS, (hour + 1) * HOUR_MS, tuple(channels)) for hour, channels in late.items()]
        return spans, Cursor(cursor.until_ms, last)

    step = next_span(store.db, cursor, store.settled_ms // HOUR_MS * HOUR_MS, _SLICE_ROWS)
    if step is None:
        return None
    span, after = _whole_hours(step[0]), step[1]
    if span.channels is None:
        after = Cursor(span.stop_ms, after.change)
    elif after.change == cursor.change:
        after = Cursor(after.until_ms, after.change, (after.partly[0], span.stop_ms))
    return [span] if step[0].start_ms < step[0].stop_ms else [], after


def _whole_hours(span: Span) -> Span:
    return Span(span.start_ms // HOUR_MS * HOUR_MS, -(-span.stop_ms // HOUR_MS) * HOUR_MS, span.channels)


def _summarise(store: Store, span: Span) -> Task[None]:
    """Make the summaries of these whole hours. What is written to them meanwhile is a change, and is read again."""
    summaries: dict[tuple[int, int], _Summary] = defaultdict(_Summary)
    channels, start_ms = channel_filter(span.channels), span.start_ms
    # LIMIT -1 keeps SQLite from working out the corrections anew for each aggregate.
    sql = f"""SELECT channel, hour, status, count(*), count(value), total(value), min(value), max(value)
        FROM (SELECT channel, {_HOUR} AS hour, status, value FROM corrected
            WHERE time >= ? AND time < ? AND {channels} LIMIT -1)
        GROUP BY channel, hour, status"""
    while start_ms < span.stop_ms:
        stop_ms = stop_after(store.db, start_ms, span.stop_ms, _SLICE_ROWS)
        for channel, hour, *group in store.db.execute(sql, (start_ms, stop_ms)):
            summaries[channel, hour].add(*group)
        start_ms = stop_ms
        yield COMMIT

    first = max(span.start_ms, PRUNED_MS.read(store.db)) // HOUR_MS  # earlier ones cannot be made again
    for table in ("hourly", "hourly_extra"):
        store.write(
            f"DELETE FROM {table} WHERE channel IN (SELECT id AS channel FROM channels WHERE {channels}) "
            "AND hour >= ? AND hour < ?",
            (first, span.stop_ms // HOUR_MS),
        )
    store.write_many(
        "INSERT OR IGNORE INTO hourly_extra SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 "
        "WHERE NOT EXISTS (SELECT 1 FROM hourly WHERE channel = ?1 AND hour = ?2)",
        ((*key, *each.extra()) for key, each in summaries.items() if each.marks or each.undetected),
    )
    store.write_many(
        "INSERT OR IGNORE INTO hourly VALUES (?, ?, ?, ?, ?, ?, ?)",
        ((*key, *each.hourly()) for key, each in summaries.items()),
    )
