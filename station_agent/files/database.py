"""A station's database as a table: a row for each time, a column for each channel, and only usable readings."""

import math
from array import array
from collections.abc import Iterator, Mapping
from datetime import datetime, tzinfo
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

from station_agent.errors import InputError, StationError
from station_agent.files import measurements
from station_agent.files.table import Column, ReadOptions, Table
from station_agent.records import FLAG_BITS, MISSING, QUALIFIER_BITS, usable
from station_agent.store import queries
from station_agent.store.changes import PRUNED_MS, Span
from station_agent.store.database import Outdated, is_damage, snapshot
from station_agent.store.state import OWNER
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, iso, parse_zone

FORMAT = "station database"
_BLOCK_CELLS = 50_000

_Reading = tuple[int, int, float | None, int, float | None]  # as queries.in_span gives them


def read_blocks(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Corrected values, in the station's zone unless `options` gives another."""
    try:
        with snapshot(path) as db:
            owner, channels = OWNER.read(db), {each.id: each for each in queries.channels(db).values()}
            zone, pruned_ms = parse_zone(options.timezone or owner.timezone), PRUNED_MS.read(db)
            readings = queries.in_span(db, Span(BEGINNING_MS, END_OF_TIME_MS, None))
            moments = ((time_ms, list(alike)) for time_ms, alike in groupby(readings, itemgetter(0)))
            rows, unusable = 0, 0
            block = list(islice(moments, size := 1 + _BLOCK_CELLS // max(1, len(channels))))
            if not block:
                raise InputError("this station database holds no readings.")
            while block:
                table, left_out = _to_table(path, block, channels, zone, first_row=rows + 1)
                measurements.rename(table.columns, options, keep_units=True)
                if owner.id:
                    table.labels, table.site_heading = {"station": [owner.id] * len(block)} | table.labels, "station"
                rows, unusable, block = rows + len(block), unusable + left_out, list(islice(moments, size))
                if unusable and not block:
                    table.notes.append(f"Readings left out as failed, rejected or taken in maintenance: {unusable:,}.")
                if pruned_ms > BEGINNING_MS and not block:
                    table.notes.append(
                        f"Before {iso(pruned_ms, zone)} only hourly summaries are kept, which are not read."
                    )
                yield table
    except Outdated:
        raise InputError("it is a database, but not a station's. Export its table as CSV.") from None
    except StationError as error:
        if error.__cause__ and is_damage(error.__cause__):
            raise InputError("it is damaged or cut short. Copy it again with `station-agent backup`.") from None
        raise


def _to_table(
    path: Path,
    block: list[tuple[int, list[_Reading]]],
    channels: Mapping[int, queries.StoredChannel],
    zone: tzinfo,
    first_row: int,
) -> tuple[Table, int]:
    """The table, and how many readings were not usable."""
    columns = {number: Column.empty(each.name, each.name, each.unit or None) for number, each in channels.items()}
    for column in columns.values():
        column.values, column.qualifiers = array("d", [math.nan]) * len(block), bytearray(len(block))
    left_out = 0
    for row, (_, readings) in enumerate(block):
        for _, channel, value, status, _ in readings:
            if usable(status):
                columns[channel].values[row] = math.nan if value is None else value
                columns[channel].qualifiers[row] = status & QUALIFIER_BITS
            elif status & FLAG_BITS != MISSING:
                left_out += 1
    return Table(
        path=str(path),
        lines=list(range(first_row, first_row + len(block))),
        times=[datetime.fromtimestamp(time_ms / 1000, zone) for time_ms, _ in block],
        columns=list(columns.values()),
        labels={"time": [iso(time_ms, zone) for time_ms, _ in block]},
        time_heading="time",
        time_headings=("time",),
        file_format=FORMAT,
    ), left_out
