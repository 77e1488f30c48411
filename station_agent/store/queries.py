"""Reading readings. The key starts with time; places.py serves as the index by channel."""

import sqlite3
from collections.abc import Iterator
from itertools import starmap

from msgspec import Struct

from station_agent.records import Aggregate, Reading
from station_agent.store.changes import Span, channel_filter
from station_agent.store.places import where_to_look
from station_agent.store.schema import USABLE_SQL, offset_sql, set_aside_sql
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS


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
    """Whether the channel ever had a reading. Summaries count: they outlive what retention has deleted."""
    return bool(db.execute("SELECT 1 FROM hourly WHERE channel = ?", (channel,)).fetchone() or latest(db, channel, 1))


def count(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int) -> int:
    sql = "SELECT count(*) FROM raw_readings WHERE time >= ? AND time < ? AND +channel = ?"
    return int(db.execute(sql, (start_ms, stop_ms, channel)).fetchone()[0])


def next_ms(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int) -> int | None:
    """The time of the channel's first reading in this range."""
    sql = "SELECT time FROM raw_readings WHERE time >= ? AND time < ? AND +channel = ? ORDER BY time LIMIT 1"
    found = db.execute(sql, (start_ms, stop_ms, channel)).fetchone()
    return int(found[0]) if found else None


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
    columns, wanted = f"time, {'raw_value' if raw else 'value'}, status", USABLE_SQL if only_usable else 1
    scanning = f"""SELECT {columns} FROM corrected WHERE time >= ?1 AND time < ?2 AND +channel = ?3 AND {wanted}
        ORDER BY time DESC LIMIT ?4"""
    stepping = f"""WITH RECURSIVE times (at) AS (SELECT ?2 UNION ALL
            SELECT (SELECT max(time) FROM raw_readings WHERE time < at) FROM times WHERE at > ?1)
        SELECT {columns} FROM times CROSS JOIN corrected
        WHERE time = at AND at >= ?1 AND at < ?2 AND channel = ?3 AND {wanted} LIMIT ?4"""
    found: list[Reading] = []
    sql = ""
    for stop_ms, start_ms in where_to_look(db, channel, since_ms, before_ms, only_usable=only_usable):
        sql = sql or (stepping if _times_are_shared(db, stop_ms) else scanning)
        found += starmap(Reading, db.execute(sql, (start_ms, stop_ms, channel, count - len(found))))
        if len(found) == count:
            break
    return found[::-1]


def amendments(db: sqlite3.Connection, channel: int, time_ms: int) -> tuple[float, bool]:
    """What the view would add to a reading at this time, and whether it is in maintenance or rejected."""
    sql = f"SELECT {offset_sql('?1', '?2')}, {set_aside_sql('?1', '?2')}"
    offset, marks = db.execute(sql, (channel, time_ms)).fetchone()
    return offset or 0.0, bool(marks)


def amended_until_ms(db: sqlite3.Connection, channel: int) -> int:
    """No correction, maintenance or rejection of this channel reaches past this time."""
    sql = """SELECT max(stop) FROM (SELECT stop FROM corrections WHERE channel = ?1 AND undone IS NULL
        UNION ALL SELECT stop FROM maintenance WHERE coalesce(channel, ?1) = ?1)"""
    return db.execute(sql, (channel,)).fetchone()[0] or BEGINNING_MS


def _times_are_shared(db: sqlite3.Connection, before_ms: int) -> bool:
    """Whether many channels report at each time, so that stepping from time to time beats reading every row."""
    sql = "SELECT time FROM raw_readings WHERE time < ? ORDER BY time DESC LIMIT 400"
    return bool(db.execute(f"SELECT count(*) >= 40 * count(DISTINCT time) FROM ({sql})", (before_ms,)).fetchone()[0])
