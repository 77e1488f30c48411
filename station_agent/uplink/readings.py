"""The message on `readings`: a stretch of the store, a row for each time."""

import sqlite3
from datetime import tzinfo
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from station_agent.records import FLAG_BITS, GOOD, marks_of, shown_flag
from station_agent.store import queries
from station_agent.store.changes import Span
from station_agent.times import iso


class Row(Struct, omit_defaults=True):
    time: str
    values: dict[str, float | None]  # corrected; None if missing
    flags: dict[str, int] = {}  # only those that are not 1
    marks: dict[str, list[str]] = {}  # qualifiers and the other remarks, by mark, with the channels they apply to


class Batch(Struct):
    """A later row for the same time and channel replaces the earlier one."""

    station: str
    units: dict[str, str]
    readings: list[Row]


def batch(db: sqlite3.Connection, span: Span, station: str, zone: tzinfo) -> Batch:
    channels = {channel.id: channel for channel in queries.channels(db).values()}
    message = Batch(station, {}, [])
    for time_ms, readings in groupby(queries.in_span(db, span), key=itemgetter(0)):
        row = Row(iso(time_ms, zone), {})
        for _, number, value, status, _ in readings:
            name = channels[number].name
            message.units[name] = channels[number].unit
            row.values[name] = value
            if status != GOOD and (flag := shown_flag(status)) != GOOD:
                row.flags[name] = flag
            for mark in marks_of(status) if status > FLAG_BITS else ():
                row.marks.setdefault(mark, []).append(name)
        message.readings.append(row)
    return message
