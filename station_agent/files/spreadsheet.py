"""CSV and workbook output in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import TextIO

from station_agent.errors import InputError

MOST_SHEET_ROWS = 1_048_576  # Excel's limit

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_NUMBER = re.compile(r"[+-](?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?")


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that would be run as a formula. Numbers stay numbers."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def csv_cells(texts: Sequence[str]) -> list[str]:
    """Texts ready to be joined with commas. Most are repeats, so this is many times quicker than a csv writer."""
    escaped = {}
    for text in set(texts):
        safe = safe_cell(text)
        escaped[text] = '"' + safe.replace('"', '""') + '"' if _NEEDS_QUOTES.search(safe) else safe
    return list(texts) if list(escaped) == list(escaped.values()) else list(map(escaped.__getitem__, texts))


def write_csv(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """None becomes an empty cell."""
    safe_rows = ([safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(stream, lineterminator="\n").writerows(safe_rows)


def too_many_rows(path: Path) -> InputError:
    return InputError(f"{path}: a sheet holds {MOST_SHEET_ROWS:,} rows. Write less, or write a .csv file.")


def write_workbook(path: Path, title: str, rows: Iterable[Sequence[str | float | date | None]]) -> None:
    """An .xlsx file of one sheet, whose first row is its headings. Nothing is written if there are too many rows."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes, sheet.column_dimensions["A"].width = "A2", 21

    def as_cell(text: str) -> object:
        if not text.startswith(("=", "#")):
            return ILLEGAL_CHARACTERS_RE.sub(" ", text) or None
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", text))
        cell.data_type = "s"  # the library takes "=..." for a formula, and "#N/A" for an error
        return cell

    try:
        for count, row in enumerate(rows, 1):
            if count > MOST_SHEET_ROWS:
                raise too_many_rows(path)
            sheet.append([as_cell(cell) if isinstance(cell, str) else cell for cell in row])
        book.save(path)
    finally:
        if not sheet.closed:
            sheet.close()
