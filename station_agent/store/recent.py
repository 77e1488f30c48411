"""The stored readings from which a channel's checks carry on."""

import sqlite3

from station_agent.records import GOOD, Reading
from station_agent.store import queries
from station_agent.times import HOUR_MS

_MOST_READINGS = 5000


def for_checks(db: sqlite3.Connection, channel: int, count: int, span_ms: int, before_ms: int) -> list[Reading]:
    """At least the last `count` raw readings, reaching `span_ms` back from the last.

    Where that would be thousands, the older hours come as two readings each: their lowest and highest value.
    """
    recent = queries.latest(db, channel, count, before_ms=before_ms, raw=True)
    if len(recent) < count or recent[-1].time_ms - recent[0].time_ms >= span_ms:
        return recent
    since_ms = recent[-1].time_ms - span_ms
    recent = queries.latest(db, channel, _MOST_READINGS, before_ms=before_ms, since_ms=since_ms, raw=True)
    if len(recent) < _MOST_READINGS:
        return recent
    first_ms, earlier = recent[0].time_ms, []
    sql = "SELECT hour, low, high FROM hourly WHERE channel = ? AND hour BETWEEN ? AND ? AND used ORDER BY hour"
    for hour, low, high in db.execute(sql, (channel, since_ms // HOUR_MS, first_ms // HOUR_MS)).fetchall():
        end_ms = min((hour + 1) * HOUR_MS, first_ms)
        offset = queries.amendments(db, channel, end_ms - 1)[0]  # the summaries are of corrected values
        earlier += [
            Reading(end_ms - 2, round(low - offset, 9), GOOD),
            Reading(end_ms - 1, round(high - offset, 9), GOOD),
        ]
    return earlier + recent
