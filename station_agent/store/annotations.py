"""What operators have recorded about a channel in a period: maintenance, rejections, corrections and dips."""

import sqlite3

from station_agent.store.channel_record import Range


def set_aside(db: sqlite3.Connection, channel: int, period: Range, *, rejected: bool) -> list[tuple[int, int, str]]:
    """Start, stop and note of each maintenance period, or each rejection, that touches the period."""
    sql = """SELECT start, stop, note FROM maintenance
        WHERE stop > ?2 AND start < ?3 AND coalesce(channel, ?1) = ?1 AND (rejected IS NOT NULL) = ?4 ORDER BY start"""
    return db.execute(sql, (channel, *period, rejected)).fetchall()


def corrections(db: sqlite3.Connection, channel: int, period: Range) -> list[tuple[int, int, str, float, float]]:
    """Start, stop, note, offset and drift of each correction in force that touches the period."""
    sql = """SELECT start, stop, note, shift, drift FROM corrections
        WHERE channel = ? AND stop > ? AND start < ? AND undone IS NULL ORDER BY start"""
    return db.execute(sql, (channel, *period)).fetchall()


def dips(db: sqlite3.Connection, channel: int, period: Range) -> list[tuple[int, float, float | None, str]]:
    """Time, measured value, the sensor's value and note."""
    sql = "SELECT time, value, sensor_value, note FROM dips WHERE channel = ? AND time >= ? AND time < ? ORDER BY time"
    return db.execute(sql, (channel, *period)).fetchall()
