"""Stored readings as lines of CSV, for the command line and the station page."""

import functools
import io
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import tzinfo

from station_agent.errors import InputError, suggestion
from station_agent.files.spreadsheet import write_csv
from station_agent.records import FLAG_BITS, QUALIFIER_BITS, QUALIFIERS, marks_of
from station_agent.store import queries
from station_agent.store.changes import Span, channel_filter
from station_agent.times import iso

HEADINGS = ("time", "channel", "value", "unit", "flag", "qualifier", "remarks", "uncorrected")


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
    db: sqlite3.Connection, rows: Iterable[tuple[int, int, float | None, int, object]], zone: tzinfo
) -> Iterator[str]:
    names = {channel.id: (_cell(channel.name), _cell(channel.unit)) for channel in queries.channels(db).values()}
    time, last_ms = "", None
    for time_ms, number, value, status, extra in rows:
        if time_ms != last_ms:
            time, last_ms = iso(time_ms, zone), time_ms
        name, unit = names[number]
        shown, last = "" if value is None else value, "" if extra == value else extra
        yield f"{time},{name},{shown},{unit},{_status_cells(status)},{last}\n"


def _cell(text: str) -> str:
    stream = io.StringIO()
    write_csv(stream, [(text, "")])
    return stream.getvalue()[:-2]


@functools.cache
def _status_cells(status: int) -> str:
    return f"{status & FLAG_BITS},{QUALIFIERS[status & QUALIFIER_BITS]},{' '.join(marks_of(status & ~QUALIFIER_BITS))}"
