"""Small files written for the reader's tests, and plain views of what it makes of them."""

import math

from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.records import QUALIFIERS


def read_text(folder, text, *, encoding="utf-8", need_times=True, **options):
    path = folder / "saved.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, ReadOptions(**options), need_times=need_times)


def times(table):
    return [moment and moment.isoformat() for moment in table.times]


def cells(column):
    """Numbers, "<0.01" or "ND" for qualified ones, and None for gaps."""
    numbers = [None if math.isnan(value) else value for value in column.values]
    return [
        QUALIFIERS[code] + ("" if number is None else f"{number:g}") if code else number
        for number, code in zip(numbers, column.qualifiers, strict=True)
    ]


def measured(table):
    return {(column.name, column.unit): cells(column) for column in table.columns}
