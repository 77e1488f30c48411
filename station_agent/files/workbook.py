"""The sheets of an Excel workbook as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from functools import reduce
from pathlib import Path
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from station_agent.errors import InputError, suggestion
from station_agent.files.text import MOST_COLUMNS, Row

LARGEST_UNPACKED_MB = 300
MOST_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]{0,80}>')
_SAVE_AS_CSV = "Save the sheet as CSV, which may be any size."


def read_sheets(path: Path, wanted: str | None) -> list[CalamineSheet]:
    """The sheet that is named, or else every visible one."""
    try:
        _check_size(path)
        # Opened by content: instruments often give a workbook the wrong extension.
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            return [book.get_sheet_by_name(name, load_merged_cells=True) for name in _sheet_names(book, wanted)]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"it cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV.") from None


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    if wanted is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        return [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    if names := [name for name in book.sheet_names if name.strip().lower() == wanted.strip().lower()]:
        return names[:1]
    raise InputError(f"--sheet names '{wanted}', but there is no such sheet. {suggestion(wanted, book.sheet_names)}")


def _check_size(path: Path) -> None:
    """A sheet is held in memory as a full rectangle, so a tiny file with one far cell could exhaust it."""
    too_large = InputError(f"it is over {LARGEST_UNPACKED_MB} MB when unpacked. {_SAVE_AS_CSV}")
    if path.stat().st_size > LARGEST_UNPACKED_MB << 20:
        raise too_large
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED_MB << 20:
            raise too_large
        cells = 0
        for member in archive.infolist():
            with archive.open(member) as stream:
                width, height = _extent(stream)
            cells += width * height
            if width > MOST_COLUMNS or cells > MOST_CELLS:
                raise InputError(f"it spans over {MOST_CELLS:,} cells or {MOST_COLUMNS:,} columns. {_SAVE_AS_CSV}")


def _extent(stream: IO[bytes]) -> tuple[int, int]:
    width = height = 0
    block = b""
    while more := stream.read(1 << 20):
        block = block[-100:] + more
        if found := _FILLED_CELL.findall(block):
            columns, rows = map(set, zip(*found, strict=True))
            width = max(width, *(reduce(lambda total, letter: total * 26 + letter - 64, name, 0) for name in columns))
            height = max(height, *map(int, rows))
    return width, height


def read_rows(sheet: CalamineSheet) -> Iterator[Row]:
    """A cell merged down several rows, such as a site beside its samples, is repeated in each."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        merged.setdefault(top, []).append((column - left, bottom))
    running: dict[int, tuple[int, str]] = {}
    rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        cells = list(map(_text, row))
        running = {column: (bottom, text) for column, (bottom, text) in running.items() if bottom >= index}
        running |= {at: (bottom, cells[at]) for at, bottom in merged.get(index, ()) if 0 <= at < len(cells)}
        for column, (_, text) in running.items():
            cells[column] = text
        yield index + 1, cells


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, timedelta):  # a time formatted [h]:mm, which is how 24:00 is typed
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime | time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has its text in `value`
