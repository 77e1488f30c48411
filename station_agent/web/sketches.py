"""What /api/sketches answers: every channel's last day, from the hourly roll-ups alone, which makes it cheap."""

import sqlite3

from msgspec import Struct

from station_agent.config.schema import Config
from station_agent.store import queries
from station_agent.times import HOUR_MS, SECOND_MS, now_ms
from station_agent.web.precision import decimals

_HOURS = 24


class Sketch(Struct):
    decimals: int | None
    hours: list[tuple[int, float]]  # the middle of the hour in seconds since 1970, and its mean or total


def sketches(db: sqlite3.Connection, config: Config) -> dict[str, Sketch]:
    this_hour = now_ms() // HOUR_MS
    stored = queries.channels(db)
    return {name: _sketch(db, stored[name], this_hour) for name in config.channels if name in stored}


def _sketch(db: sqlite3.Connection, channel: queries.StoredChannel, this_hour: int) -> Sketch:
    sql = """SELECT hour, coalesce(charted, used), coalesce(charted_mean, mean), low, high
        FROM hourly LEFT JOIN hourly_extra USING (channel, hour)
        WHERE channel = ? AND hour <= ? AND low IS NOT NULL ORDER BY hour DESC LIMIT ?"""
    rows = db.execute(sql, (channel.id, this_hour, _HOURS)).fetchall()
    hours = [
        ((hour * HOUR_MS + HOUR_MS // 2) // SECOND_MS, mean * count if channel.aggregate == "sum" else mean)
        for hour, count, mean, _, _ in reversed(rows)
        if hour >= this_hour - _HOURS
    ]
    return Sketch(decimals(value for row in rows for value in row[3:]), hours)
