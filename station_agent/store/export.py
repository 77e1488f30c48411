"""Stored readings as lines of CSV, for the command line and the station page."""

import io
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from itertools import islice

from station_agent.errors import InputError, suggestion
from station_agent.files.spreadsheet import write_csv
from station_agent.records import FLAG_BITS, QUALIFIER_BITS, QUALIFIERS, marks_of
from station_agent.store import queries
from station_agent.store.changes import Span, channel_filter
from station_agent.times import iso

HEADINGS = ("time", "channel", "value", "unit", "flag", "qualifier", "remarks", "uncorrected")
_LINES_A_PIECE = 1000


def span_of(db: sqlite3.Connection, start_ms: int, stop_ms: int, names: Iterable[str] | None) -> Span:
    channels = queries.channels(db)
    for name in names or ():
        if name not in channels:
            raise InputError(f"The database has no channel '{name}'. {suggestion(name, channels)}")
    if start_ms >= stop_ms:
        raise InputError("The period ends before it begins. Check --from and --until.")
    return Span(start_ms, stop_ms, tuple(channels[name].id for name in names) if names else None)


def readings_csv(db: sqlite3.Connection, span: Span, zone: tzinfo) -> Iterator[str]:
    """`uncorrected` is filled in only where a correction applies."""
    yield ",".join(HEADINGS) + "\n"
    yield from _lines(db, queries.in_span(db, span), zone)


def conflicts_csv(db: sqlite3.Connection, span: Span, zone: tzinfo) -> Iterator[str]:
    yield "time,channel,value,unit,flag,qualifier,remarks,kept_as\n"
    rows = db.execute(
        f"""SELECT time, channel, value, status, iif(superseded, 'superseded', 'conflict') FROM conflicts
        WHERE time >= ? AND time < ? AND {channel_filter(span.channels)} ORDER BY time, channel""",
        (span.start_ms, span.stop_ms),
    )
    yield from _lines(db, rows, zone)


def _lines(
    db: sqlite3.Connection, rows: Iterator[tuple[int, int, float | None, int, object]], zone: tzinfo
) -> Iterator[str]:
    """Many lines to a piece."""
    channels = queries.channels(db).values()
    names, units = {each.id: _cell(each.name) for each in channels}, {each.id: _cell(each.unit) for each in channels}
    while piece := list(islice(rows, _LINES_A_PIECE)):
        times = {time_ms: iso(time_ms, zone) for time_ms in {row[0] for row in piece}}
        statuses = {status: _status_cells(status) for status in {row[3] for row in piece}}
        lines = [
            f"{times[time_ms]},{names[channel]},{'' if value is None else repr(value)},{units[channel]},"
            f"{statuses[status]},{'' if last == value else last}\n"
            for time_ms, channel, value, status, last in piece
        ]
        yield "".join(lines)


def _cell(text: str) -> str:
    stream = io.StringIO()
    write_csv(stream, [(text, "")])
    return stream.getvalue()[:-2]


def _status_cells(status: int) -> str:
    return f"{status & FLAG_BITS},{QUALIFIERS[status & QUALIFIER_BITS]},{' '.join(marks_of(status & ~QUALIFIER_BITS))}"
