"""The sheets of a workbook as rows of text.

The library holds a sheet as a full rectangle, with a copy of a shared text in each cell that uses it, and aborts when
memory runs out. So a tiny file can need gigabytes, and it is opened in a process of its own with a limit on memory.
"""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from station_agent.child import Child, ChildFailed, ChildStopped
from station_agent.errors import InputError, suggestion
from station_agent.files.text import BATCH_ROWS, LONGEST_LINE, Row, within_columns

LARGEST_UNPACKED_MB = 300
MOST_MEMORY_MB = 700
_LIMIT_S = 900

_Place = tuple[int, int]  # row and column


class Sheet(Struct):
    name: str
    batches: list[bytes]  # of rows, compressed: as strings they would take twenty times the memory

    def rows(self) -> Iterator[Row]:
        for batch in self.batches:
            yield from msgspec.msgpack.decode(zlib.decompress(batch), type=list[Row])


def read_sheets(path: Path, wanted: str | None) -> list[Sheet]:
    """The sheet that is named, or else every visible one."""
    try:
        if _unpacked_bytes(path) > LARGEST_UNPACKED_MB << 20:
            raise InputError(f"it is over {LARGEST_UNPACKED_MB} MB when unpacked. Save the sheet as CSV.")
        return Child(_LIMIT_S, MOST_MEMORY_MB).run(unpack, os.fsencode(path), wanted)
    except ChildStopped:
        raise _too_large() from None
    except (ChildFailed, zipfile.BadZipFile):
        raise _damaged() from None


def unpack(path: bytes, wanted: str | None) -> list[Sheet]:
    """Read the sheets. This runs in the child process."""
    try:
        # Opened by content: instruments often give a workbook the wrong extension.
        with Path(os.fsdecode(path)).open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            return [_read_sheet(book, name) for name in _sheet_names(book, wanted)]
    except MemoryError:
        raise _too_large() from None
    except CalamineError as error:
        raise _too_large() if "limit exceeded" in str(error) else _damaged() from None


def _too_large() -> InputError:
    return InputError(
        f"it is too large to open in {MOST_MEMORY_MB} MB of memory. Save the sheet as CSV, or delete any stray cell "
        "far from the table (Ctrl+End finds it)."
    )


def _damaged() -> InputError:
    return InputError(
        "it cannot be opened as a workbook: it is damaged, has a password, or is some other archive. "
        "Save it again as .xlsx or CSV."
    )


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    if wanted is None:
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        return [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    if names := [name for name in book.sheet_names if name.strip().lower() == wanted.strip().lower()]:
        return names[:1]
    raise InputError(f"--sheet names '{wanted}', but there is no such sheet. {suggestion(wanted, book.sheet_names)}")


def _read_sheet(book: CalamineWorkbook, name: str) -> Sheet:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        rows = _rows(sheet, sheet.merged_cell_ranges or ())
    except MergedCellsNotSupported:  # OpenDocument
        rows = _rows(book.get_sheet_by_name(name, load_merged_cells=False), ())
    batches = iter(lambda: list(islice(rows, BATCH_ROWS)), [])
    return Sheet(name, [zlib.compress(msgspec.msgpack.encode(batch), 1) for batch in batches])


def _rows(sheet: CalamineSheet, merged_ranges: Iterable[tuple[_Place, _Place]]) -> Iterator[Row]:
    """A sheet's rows as text. A cell merged down several rows, such as a site's name, is repeated in each."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in merged_ranges:
        merged.setdefault(top, []).append((column - left, bottom))
    running: dict[int, tuple[int, str]] = {}
    rows: Iterable[Iterable[object]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        cells = list(map(_text, row))
        running = {column: (bottom, text) for column, (bottom, text) in running.items() if bottom >= index}
        running |= {at: (bottom, cells[at]) for at, bottom in merged.get(index, ()) if 0 <= at < len(cells)}
        for column, (_, text) in running.items():
            cells[column] = text
        if (length := sum(map(len, cells))) > LONGEST_LINE:
            raise InputError(
                f"line {index + 1} is over {LONGEST_LINE:,} characters long. Save only the columns you need."
            )
        if length:
            yield index + 1, within_columns(index + 1, cells)


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\0", "")
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, timedelta):  # a time formatted [h]:mm, which is how 24:00 is typed
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, datetime | time):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has its text in `value`
