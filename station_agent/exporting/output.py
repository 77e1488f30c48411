"""An export's sheet as CSV or as a workbook."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from station_agent.exporting.layouts import Row, Sheet
from station_agent.files.spreadsheet import MOST_SHEET_ROWS, too_many_rows, write_csv, write_workbook


def as_csv(stream: TextIO, sheet: Sheet) -> None:
    def rows() -> Iterator[Row]:
        last, text = None, ""
        for row in sheet.rows():
            if row[0] is not last:
                last, text = row[0], _written(row[0])
            row[0] = text
            yield row

    write_csv(stream, chain([sheet.headings], rows()))


def as_workbook(path: Path, title: str, sheet: Sheet) -> None:
    """A spreadsheet's times have no zone, so the column `utc_offset` keeps it."""
    # Counted first: writing a full sheet takes minutes, and a refusal should not.
    if next(islice(sheet.rows(), MOST_SHEET_ROWS - 1, None), None):
        raise too_many_rows(path)
    has_times = isinstance(next(sheet.rows(), [None])[0], datetime)

    def rows() -> Iterator[Row]:
        for moment, *cells in sheet.rows():
            if isinstance(moment, datetime):
                yield [moment.replace(tzinfo=None), *cells, moment.isoformat(timespec="seconds")[19:]]
            else:
                yield [moment, *cells]

    write_workbook(path, title, chain([sheet.headings + (["utc_offset"] if has_times else [])], rows()))


def _written(moment: object) -> str:
    assert isinstance(moment, date)
    if isinstance(moment, datetime):
        return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")
    return moment.isoformat()
