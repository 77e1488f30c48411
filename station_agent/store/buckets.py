"""Summing up one channel's readings between two times, from its rows or from its hourly roll-ups.

Each sum is one query. SQLite then sorts nothing, and works without the GIL.
"""

import sqlite3
from functools import reduce
from operator import or_

from msgspec import Struct, structs

from station_agent.records import (
    ABOVE,
    BELOW,
    ESTIMATED,
    FLAG_BITS,
    FLAG_WORDS,
    MAINTENANCE,
    QUALIFIER_BITS,
    REJECTED,
    SPIKE,
    WHOLE_DAY,
    usable,
)
from station_agent.store.schema import USABLE_SQL
from station_agent.times import HOUR_MS

_CHARTED_MARKS = ESTIMATED | MAINTENANCE | REJECTED | SPIKE | WHOLE_DAY

# ?4 says whether the readings are totals. A spike is charted, but as in a day's value it is no part of a total.
# The bit BELOW is set in both kinds of non-detect, "<" and "ND".
_FROM_ROWS = f"""SELECT min(time), max(time), count(charted),
        total(charted) FILTER (WHERE NOT (?4 AND status & {SPIKE})), min(charted), max(charted),
        count(*) FILTER (WHERE undetected), max(value) FILTER (WHERE undetected), group_concat(DISTINCT status)
    FROM (SELECT time, status, value, iif({USABLE_SQL} AND NOT status & {BELOW}, value, NULL) AS charted,
            status & {BELOW} AND {USABLE_SQL} AS undetected
        FROM corrected WHERE time >= ?2 AND time < ?3 AND +channel = ?1 LIMIT -1)"""
_FROM_HOURS = f"""SELECT min(hour) * {HOUR_MS}, (max(hour) + 1) * {HOUR_MS}, sum(coalesce(charted, used)),
        total(iif(charted IS NULL OR (?4 AND NOT undetected), mean * used, charted_mean * charted)),
        min(low), max(high), sum(coalesce(undetected, 0)), max(detection_limit),
        group_concat(DISTINCT flags), group_concat(DISTINCT coalesce(marks, 0))
    FROM hourly LEFT JOIN hourly_extra USING (channel, hour)
    WHERE channel = ?1 AND hour >= ?2 / {HOUR_MS} AND hour < ?3 / {HOUR_MS}"""


class Bucket(Struct, gc=False):
    """What a channel read in one interval. A non-detect is no measured value, so it is counted apart."""

    first_ms: int  # of its first and last reading; from the roll-ups, the ends of their hours
    last_ms: int
    count: int  # of the usable, measured readings, which alone give total, low and high
    total: float
    low: float | None
    high: float | None
    undetected: int
    detection_limit: float | None  # the highest
    flag_bits: int = 0  # bit n is set if flag n occurs
    marks: int = 0  # status bits that occur

    @property
    def flags(self) -> list[int]:
        return [flag for flag in FLAG_WORDS if self.flag_bits >> flag & 1]

    def followed_by(self, later: "Bucket") -> "Bucket":
        return Bucket(
            self.first_ms,
            later.last_ms,
            self.count + later.count,
            self.total + later.total,
            min(_known(self.low, later.low), default=None),
            max(_known(self.high, later.high), default=None),
            self.undetected + later.undetected,
            max(_known(self.detection_limit, later.detection_limit), default=None),
            self.flag_bits | later.flag_bits,
            self.marks | later.marks,
        )


def from_rows(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int, is_sum: bool) -> Bucket | None:
    *figures, statuses = db.execute(_FROM_ROWS, (channel, start_ms, stop_ms, is_sum)).fetchone()
    if statuses is None:
        return None
    bucket = Bucket(*figures)
    for status in map(int, statuses.split(",")):
        bucket.flag_bits |= 1 << (status & FLAG_BITS)
        bucket.marks |= status & _CHARTED_MARKS
        if usable(status) and status & QUALIFIER_BITS == ABOVE:
            bucket.marks |= ABOVE
    return bucket


def from_hours(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int, is_sum: bool) -> Bucket | None:
    """Both times are whole hours."""
    *figures, all_flags, all_marks = db.execute(_FROM_HOURS, (channel, start_ms, stop_ms, is_sum)).fetchone()
    if all_flags is None:
        return None
    flags, marks = (reduce(or_, map(int, listed.split(","))) for listed in (all_flags, all_marks))
    serviced = MAINTENANCE if flags & 1 else 0  # the one mark that a roll-up of schema 1 has
    return structs.replace(Bucket(*figures), flag_bits=flags & ~1, marks=marks | serviced)


def _known(*values: float | None) -> list[float]:
    return [value for value in values if value is not None]
