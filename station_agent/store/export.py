"""Stored readings as lines of CSV, for the command line and the station page."""

import heapq
import io
import sqlite3
from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice
from operator import itemgetter

from station_agent.files.spreadsheet import write_csv
from station_agent.forecasting.daily import day_bounds
from station_agent.records import QUALIFIER_BITS, QUALIFIERS, WHOLE_DAY, marks_of, shown_flag
from station_agent.store import queries, whole_days
from station_agent.store.changes import Span, channel_filter
from station_agent.store.state import OWNER
from station_agent.times import DAY_MS, iso, parse_zone

HEADINGS = ("time", "channel", "value", "unit", "flag", "qualifier", "remarks", "uncorrected")
CONFLICT_HEADINGS = (*HEADINGS[:-1], "kept_as")
_LINES_A_PIECE = 1000

_Row = tuple[int, int, float | None, int, float | None]


def readings_csv(db: sqlite3.Connection, span: Span, zone: tzinfo) -> Iterator[str]:
    """The heading, then the readings. `uncorrected` is filled in only where a correction applies."""
    yield ",".join(HEADINGS) + "\n"
    yield from _lines(db, in_zone(db, span, zone), zone)


def in_zone(db: sqlite3.Connection, span: Span, zone: tzinfo) -> Iterator[_Row]:
    """As `queries.in_span`, but the rows of daily tables are at the midnights of their dates in this zone."""
    own = parse_zone(OWNER.read(db).timezone)
    near = (span.start_ms - 2 * DAY_MS, span.stop_ms + 2 * DAY_MS)
    days = [] if own == zone else list(whole_days.midnights(db, own, *near))
    if not days:
        return queries.in_span(db, span)
    stored_ms = {midnight_ms for _, midnight_ms in days}
    dated = (
        (shown_ms, *row[1:])
        for day, midnight_ms in days
        if span.start_ms <= (shown_ms := day_bounds(day, zone)[0]) < span.stop_ms
        for row in queries.in_span(db, Span(midnight_ms, midnight_ms + 1, span.channels))
        if row[3] & WHOLE_DAY
    )
    others = (row for row in queries.in_span(db, span) if not (row[3] & WHOLE_DAY and row[0] in stored_ms))
    return heapq.merge(others, dated, key=itemgetter(0, 1))


def conflicts(db: sqlite3.Connection, span: Span) -> Iterator[tuple[int, int, float | None, int, str]]:
    return db.execute(
        f"""SELECT time, channel, value, status, iif(superseded, 'superseded', 'conflict') FROM conflicts
        WHERE time >= ? AND time < ? AND {channel_filter(span.channels)} ORDER BY time, channel""",
        (span.start_ms, span.stop_ms),
    )


def status_cells(status: int) -> tuple[int, str, str]:
    """The flag, the qualifier and the remarks."""
    return shown_flag(status), QUALIFIERS[status & QUALIFIER_BITS], " ".join(marks_of(status & ~QUALIFIER_BITS))


def _lines(db: sqlite3.Connection, rows: Iterator[_Row], zone: tzinfo) -> Iterator[str]:
    """The rows as CSV, many lines in each piece of text."""
    channels = queries.channels(db).values()
    names, units = {each.id: _cell(each.name) for each in channels}, {each.id: _cell(each.unit) for each in channels}
    while piece := list(islice(rows, _LINES_A_PIECE)):
        times = {time_ms: iso(time_ms, zone) for time_ms in {row[0] for row in piece}}
        statuses = {status: ",".join(map(str, status_cells(status))) for status in {row[3] for row in piece}}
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
