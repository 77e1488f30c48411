"""An export's headings and rows. A long one has a row for each reading or summary, and a wide one for each time."""

import sqlite3
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache, lru_cache, partial
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.exporting.periods import periods
from station_agent.exporting.selection import Selection, Station
from station_agent.files.headings import COUNT_OF, with_unit
from station_agent.records import FLAG_BITS, MISSING, QUALIFIER_BITS, QUALIFIERS, usable
from station_agent.store import export
from station_agent.store.database import snapshot
from station_agent.times import from_ms

Cell = str | float | date | None
Row = list[Cell]  # it begins with a date, or a time in its zone

_SUMMARY_HEADINGS = ("time", "channel", "value", "unit", "qualifier", "count", "min", "max", "non_detects")


class Sheet(Struct, frozen=True):
    headings: list[str]
    rows: Callable[[], Iterator[Row]]  # from the top, each time it is called
    channels: dict[str, tuple[str, str]] = {}  # of a wide sheet: the name and unit under each heading of values


def long(selection: Selection, *, conflicts: bool = False) -> Sheet:
    """The station comes last, so that the other columns stay where they are for one station."""
    is_monthly = selection.every == "month"

    def readings(db: sqlite3.Connection, station: Station) -> Iterator[Row]:
        channels, words = {each.id: each for each in station.channels}, cache(export.status_cells)
        moment = lru_cache(1)(partial(from_ms, zone=station.zone))
        rows = export.conflicts(db, station.span) if conflicts else export.in_zone(db, station.span, station.zone)
        for time_ms, number, value, status, last in rows:
            if channel := channels.get(number):
                yield [
                    moment(time_ms),
                    channel.name,
                    value,
                    channel.unit,
                    *words(status),
                    None if last == value else last,
                ]

    def summaries(db: sqlite3.Connection, station: Station) -> Iterator[Row]:
        for moment, found in periods(db, station, selection):
            for channel, each in found:
                row: Row = [moment, channel.name, each.value, channel.unit, QUALIFIERS[each.qualifier]]
                row += (each.count, each.low, each.high, each.non_detects)
                yield [*row, each.days] if is_monthly else row

    def rows() -> Iterator[Row]:
        for station in selection.stations:
            with snapshot(station.path) as db:
                own = (summaries if selection.every else readings)(db, station)
                yield from ([*row, station.name] for row in own) if selection.named else own

    headings = list(
        _SUMMARY_HEADINGS if selection.every else export.CONFLICT_HEADINGS if conflicts else export.HEADINGS
    )
    return Sheet(headings + (["days"] if is_monthly else []) + (["station"] if selection.named else []), rows)


def wide(selection: Selection) -> Sheet:
    """A column for each channel and unit, which holds only usable values. One such as <0.01 is text."""
    leading = ["time", "station"] if selection.named else ["time"]
    channels = _wide_columns(selection, leading)
    places = {kind: at for at, kind in enumerate(channels.values(), len(leading))}
    counts = [COUNT_OF + heading for heading in _without_units(channels)] if selection.every else []

    def blank(moment: date, station: Station) -> Row:
        row: Row = [moment, station.name] if selection.named else [moment]
        row += [None] * len(channels)
        return row

    def readings(db: sqlite3.Connection, station: Station) -> Iterator[Row]:
        columns, left_out = {each.id: places[each.name, each.unit] for each in station.channels}, 0
        for time_ms, alike in groupby(export.in_zone(db, station.span, station.zone), itemgetter(0)):
            row = blank(from_ms(time_ms, station.zone), station)
            for _, number, value, status, _ in alike:
                if not usable(status):
                    left_out += status & FLAG_BITS != MISSING
                elif number in columns:
                    row[columns[number]] = _cell(value, status & QUALIFIER_BITS) if status & QUALIFIER_BITS else value
            yield row
        if left_out:
            selection.remark(
                f"{station.path}: readings left empty as failed, rejected or taken in maintenance: {left_out:,}."
            )

    def summaries(db: sqlite3.Connection, station: Station) -> Iterator[Row]:
        for moment, found in periods(db, station, selection):
            row = blank(moment, station)
            row += [0] * len(channels)
            for channel, each in found:
                at = places[channel.name, channel.unit]
                row[at], row[at + len(channels)] = _cell(each.value, each.qualifier), each.count
            yield row

    def rows() -> Iterator[Row]:
        for station in selection.stations:
            with snapshot(station.path) as db:
                yield from (summaries if selection.every else readings)(db, station)

    return Sheet([*leading, *channels, *counts], rows, channels)


def _wide_columns(selection: Selection, leading: list[str]) -> dict[str, tuple[str, str]]:
    columns: dict[str, tuple[str, str]] = {}
    aggregates: dict[str, str] = {}
    for station in selection.stations:
        for channel in station.channels:
            heading = with_unit(channel.name, channel.unit)
            if channel.name in leading:
                raise InputError(
                    f"{station.path}: a wide table has its own column '{channel.name}', so it cannot hold that "
                    "channel. Choose the others with --channel, or leave out --wide."
                )
            if selection.every and aggregates.setdefault(heading, channel.aggregate) != channel.aggregate:
                raise InputError(
                    f"{station.path}: '{channel.name}' is a {channel.aggregate} here and a {aggregates[heading]} at "
                    "another station, so they cannot share a column. Export those stations apart."
                )
            columns[heading] = channel.name, channel.unit
    return columns


def _without_units(channels: dict[str, tuple[str, str]]) -> list[str]:
    """Each column's channel, with its unit only where that tells two columns apart."""
    names = [name for name, _ in channels.values()]
    return [f"{name} in {unit or 'no unit'}" if names.count(name) > 1 else name for name, unit in channels.values()]


def _cell(value: float | None, qualifier: int) -> Cell:
    if not qualifier:
        return value
    sign = QUALIFIERS[qualifier]
    return sign if value is None or sign == "ND" else f"{sign}{value!r}"
