"""The rows of daily tables. Each belongs to a date, and is stored at that date's midnight in the store's time zone."""

import sqlite3
from collections.abc import Iterator
from datetime import date, timedelta, tzinfo

from station_agent.forecasting.daily import day_bounds, day_of
from station_agent.records import WHOLE_DAY
from station_agent.store.queries import oldest_ms
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, now_ms

_FARTHEST_MS = 2**45  # 1,100 years from 1970, well inside what a date can hold


def midnights(
    db: sqlite3.Connection, zone: tzinfo, start_ms: int = BEGINNING_MS, stop_ms: int = END_OF_TIME_MS
) -> Iterator[tuple[date, int]]:
    """The dates whose midnight in this zone holds such rows, and the times of those midnights."""
    start_ms, stop_ms = max(start_ms, -_FARTHEST_MS), min(stop_ms, _FARTHEST_MS)
    while (next_ms := oldest_ms(db, start_ms)) is not None and next_ms < stop_ms:
        day = day_of(next_ms - 1, zone) + timedelta(days=1)
        midnight_ms = day_bounds(day, zone)[0]
        if db.execute(f"SELECT 1 FROM raw_readings WHERE time = ? AND status & {WHOLE_DAY}", (midnight_ms,)).fetchone():
            yield day, midnight_ms
        start_ms = max(midnight_ms, next_ms) + 1


def keep_dates(db: sqlite3.Connection, old: tzinfo, new: tzinfo) -> list[tuple[int, int]]:
    """Move the rows from their midnights in one zone to those in another. Returns each time and channel touched.

    A row whose new time already has another value becomes a conflict, as it would in an import.
    """
    if old == new:
        return []
    touched, moves = [], []
    for day, from_ms in list(midnights(db, old)):
        if (to_ms := day_bounds(day, new)[0]) != from_ms:
            sql = f"DELETE FROM raw_readings WHERE time = ? AND status & {WHOLE_DAY} RETURNING channel, value, status"
            moves += [(from_ms, (to_ms, *row)) for row in db.execute(sql, (from_ms,)).fetchall()]
    for from_ms, row in moves:
        _keep_periods(db, row[1], from_ms, row[0])
    for from_ms, row in moves:
        db.execute(
            "INSERT INTO conflicts SELECT ?1, ?2, ?3, ?4, ?5, 0 FROM raw_readings "
            "WHERE time = ?1 AND channel = ?2 AND value IS NOT ?3",
            (*row, now_ms()),
        )
        db.execute("INSERT OR IGNORE INTO raw_readings VALUES (?, ?, ?, ?)", row)
        touched += [(from_ms, row[1]), (row[0], row[1])]
    return touched


def _keep_periods(db: sqlite3.Connection, channel: int, from_ms: int, to_ms: int) -> None:
    """Move the ends of corrections, maintenance and rejections that a row would cross, so that it stays on its side.

    An end stays where it is if it would then cross a sensor's reading.
    """
    low_ms, high_ms = sorted((from_ms, to_ms))
    new_ms = to_ms if to_ms < from_ms else to_ms + 1
    for table in ("corrections", "maintenance"):
        for end, other in (("start", "stop"), ("stop", "start")):
            db.execute(
                f"""UPDATE {table} SET {end} = ?4 WHERE coalesce(channel, ?1) = ?1 AND {end} > ?2 AND {end} <= ?3
                AND NOT ({other} > ?2 AND {other} <= ?3) AND {other} != ?4 AND NOT EXISTS (
                    SELECT 1 FROM raw_readings r WHERE time >= min({end}, ?4) AND time < max({end}, ?4)
                    AND r.channel = coalesce({table}.channel, r.channel))""",
                (channel, low_ms, high_ms, new_ms),
            )
