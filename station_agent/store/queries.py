"""Reading readings. The key starts with time, so the hourly roll-ups serve as the index by channel."""

import heapq
import sqlite3
from collections.abc import Iterator

from msgspec import Struct

from station_agent.records import Aggregate, Reading
from station_agent.store.changes import PRUNED_MS, ROLLED_UP, Span, changed_spans, channel_filter
from station_agent.store.schema import USABLE_SQL, offset_sql, serviced_sql
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, HOUR_MS


class StoredChannel(Struct, frozen=True):
    id: int
    name: str
    unit: str
    aggregate: Aggregate


def channels(db: sqlite3.Connection) -> dict[str, StoredChannel]:
    """Every channel that was ever configured, by name."""
    return {row[1]: StoredChannel(*row) for row in db.execute("SELECT id, name, unit, aggregate FROM channels")}


def newest_ms(db: sqlite3.Connection, not_after_ms: int | None = None) -> int | None:
    limit = END_OF_TIME_MS if not_after_ms is None else not_after_ms
    newest: int | None = db.execute("SELECT max(time) FROM raw_readings WHERE time <= ?", (limit,)).fetchone()[0]
    return newest


def oldest_ms(db: sqlite3.Connection, not_before_ms: int = BEGINNING_MS) -> int | None:
    sql = "SELECT min(time) FROM raw_readings WHERE time >= ?"
    oldest: int | None = db.execute(sql, (not_before_ms,)).fetchone()[0]
    return oldest


def has_readings(db: sqlite3.Connection, channel: int) -> bool:
    """Summaries count: they outlive readings that retention has deleted."""
    return bool(db.execute("SELECT 1 FROM hourly WHERE channel = ?", (channel,)).fetchone() or latest(db, channel, 1))


def in_span(db: sqlite3.Connection, span: Span) -> Iterator[tuple[int, int, float | None, int, float | None]]:
    """Time, channel id, corrected value, status and raw value, in time order."""
    return db.execute(
        f"""SELECT time, channel, value, status, raw_value FROM corrected
        WHERE time >= ? AND time < ? AND {channel_filter(span.channels)} ORDER BY time, channel""",
        (span.start_ms, span.stop_ms),
    )


def latest(
    db: sqlite3.Connection,
    channel: int,
    count: int,
    *,
    before_ms: int = END_OF_TIME_MS,
    since_ms: int = BEGINNING_MS,
    raw: bool = False,
    only_usable: bool = False,
) -> list[Reading]:
    """A channel's last `count` readings, oldest first, however long it has been silent. `raw`: before correction."""
    sql = f"""SELECT time, {"raw_value" if raw else "value"}, status FROM corrected
        WHERE time >= ? AND time < ? AND +channel = ? AND {USABLE_SQL if only_usable else 1}
        ORDER BY time DESC LIMIT ?"""
    found: list[Reading] = []
    for start_ms, stop_ms in _where_to_look(db, channel, since_ms, before_ms, only_usable):
        found += [Reading(*row) for row in db.execute(sql, (start_ms, stop_ms, channel, count - len(found)))]
        if len(found) == count:
            break
    return found[::-1]


def amendments(db: sqlite3.Connection, channel: int, time_ms: int) -> tuple[float, bool]:
    """What the view would add to a reading at this time, and whether it would count as maintenance."""
    sql = f"SELECT {offset_sql('?1', '?2')}, {serviced_sql('?1', '?2')}"
    offset, serviced = db.execute(sql, (channel, time_ms)).fetchone()
    return offset or 0.0, bool(serviced)


def amended_until_ms(db: sqlite3.Connection, channel: int) -> int:
    """No correction or maintenance period of this channel reaches past this time."""
    sql = """SELECT max(stop) FROM (SELECT stop FROM corrections WHERE channel = ?1 AND undone IS NULL
        UNION ALL SELECT stop FROM maintenance WHERE coalesce(channel, ?1) = ?1)"""
    return db.execute(sql, (channel,)).fetchone()[0] or BEGINNING_MS


def _where_to_look(
    db: sqlite3.Connection, channel: int, since_ms: int, before_ms: int, only_usable: bool
) -> Iterator[tuple[int, int]]:
    """Ranges that do not overlap, newest first, outside which the channel has no readings."""
    cursor = ROLLED_UP.read(db)
    not_rolled_up = [(END_OF_TIME_MS, cursor.until_ms)] + [
        (span.stop_ms, span.start_ms) for span in changed_spans(db, cursor.change, channel)
    ]
    hours = db.execute(
        f"""SELECT (hour + 1) * {HOUR_MS}, hour * {HOUR_MS} FROM hourly
        WHERE channel = ? AND hour BETWEEN ? AND ? AND used >= ? ORDER BY hour DESC""",
        (channel, PRUNED_MS.read(db) // HOUR_MS, before_ms // HOUR_MS, only_usable),
    )
    for stop_ms, start_ms in heapq.merge(sorted(not_rolled_up, reverse=True), hours, reverse=True):
        if min(stop_ms, before_ms) <= since_ms:
            return
        if start_ms < before_ms:
            yield max(start_ms, since_ms), min(stop_ms, before_ms)
            before_ms = start_ms
