"""The one reader of users' files."""

import csv
import math
from array import array
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from station_agent.files.table import Column, ReadOptions, Table
from station_agent.records import BELOW, NOT_DETECTED


def read_table(path: str | Path, options: ReadOptions, *, need_times: bool = True) -> Table:
    with Path(path).open(encoding="utf-8-sig", newline="") as stream:
        header, *rows = csv.reader(stream)
    table = Table(path=str(path), lines=list(range(2, len(rows) + 2)), times=[None] * len(rows), columns=[], labels={})
    for heading, cells in zip(header, zip(*rows, strict=True), strict=True):
        try:
            values = array("d", [math.nan if cell in ("", "ND") else float(cell.lstrip("<")) for cell in cells])
        except ValueError:
            values = None
        if values is None or heading in ("time", "date", "site", "official_class"):
            table.labels[heading] = list(cells)
            continue
        qualifiers = bytearray(NOT_DETECTED if cell == "ND" else BELOW * cell.startswith("<") for cell in cells)
        table.columns.append(Column(heading=heading, name=heading, unit=None, values=values, qualifiers=qualifiers))
    table.site_heading = "site" if "site" in header else None
    table.time_heading = next((heading for heading in header if heading in ("time", "date")), None)
    if table.time_heading:
        table.times = [datetime.fromisoformat(t + "-01-01"[len(t) - 4 :]) for t in table.labels[table.time_heading]]
    return table


def read_blocks(path: str | Path, options: ReadOptions, *, need_times: bool = True) -> Iterator[Table]:
    yield read_table(path, options, need_times=need_times)
