"""A logger's file, read from where the last reading left off."""

import io
import zlib
from collections.abc import Generator, Iterator
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files import blocks, reader, text
from station_agent.files.measurements import Numbers
from station_agent.files.sections import HEAD_ROWS, Chunk, Sorter, find_start
from station_agent.files.table import ReadOptions, Table

_PIECE_BYTES = 1 << 18
_CHECKED_BYTES = 4096
_LONGEST_PREAMBLE = 200  # lines; a shorter file with no table is one whose logger has yet to write a reading


class Layout(Struct):
    separator: str
    sorter: Sorter
    conventions: blocks.Conventions


class Position(Struct):
    """How far a file has been read. It survives msgspec's JSON, and `Position()` is the start."""

    seen: tuple[int, int, bool] | None = None  # size, modification time and `finished`, once read to the end
    offset: int = 0
    line: int = 1
    checksum: int = 0  # of the first and last bytes read, to notice that the file is another one
    encoding: str | None = None
    layout: Layout | None = None


def read_new(
    path: str | Path, options: ReadOptions, position: Position, *, finished: bool = False
) -> Iterator[tuple[Table, Position]]:
    """The rows after `position`, each block with the position to store along with it. A block may be empty.

    A last line without a line end is left for later, unless the caller knows that the file is `finished`. A file that
    was replaced is read from the top, as is any workbook, .xle or transposed table that has changed.
    """
    file = Path(path)
    with reader.naming(file):
        status = file.stat()
        seen = (status.st_size, status.st_mtime_ns, finished)
        if seen == position.seen:
            return
        if reader.kind_of(file) == "text" and (yield from _read_text(file, options, deepcopy(position), seen)):
            return
    for table in reader.read_blocks(file, options):
        yield table, Position()
    yield _no_rows(file, []), Position(seen)


def _no_rows(path: Path, notes: list[str]) -> Table:
    return Table(path=str(path), lines=[], times=[], columns=[], labels={}, notes=notes)


def _read_text(
    path: Path, options: ReadOptions, position: Position, seen: tuple[int, int, bool]
) -> Generator[tuple[Table, Position], None, bool]:
    """Returns False if the file can only be read whole."""
    size, _, finished = seen
    with path.open("rb") as stream:
        if _checksum(stream, position.offset) != position.checksum:
            position = Position()
        stream.seek(0)
        position.seen, position.encoding = None, text.wide_encoding(stream.read(4)) or position.encoding
        while piece := _whole_lines(stream, position, finished=finished):
            position.encoding = position.encoding or text.byte_encoding(piece)
            decoded = piece.decode(position.encoding or "utf_8", errors="replace")
            lines = list(text.read_lines(io.StringIO(decoded, newline=None)))
            if position.layout:
                rows = text.split_rows(lines, position.layout.separator, position.line)
            elif begun := _begin(lines, options):
                position.layout, rows = begun
            elif finished or len(lines) > _LONGEST_PREAMBLE or _is_transposed(path, options):
                return False
            else:
                break
            position.offset += len(piece)
            position.line += len(lines)
            position.checksum = _checksum(stream, position.offset)
            ends = finished and position.offset >= size
            if table := _to_table(path, rows, options, position.layout, ends=ends):
                yield table, deepcopy(position)
    position.seen = seen
    yield _no_rows(path, [] if position.layout else ["It holds no rows of times and values yet."]), position
    return True


def _begin(lines: list[str], options: ReadOptions) -> tuple[Layout, Iterator[text.Row]] | None:
    """The layout and the rows under the header, once there are enough to be sure of it."""
    separator = text.detect_separator(lines[:HEAD_ROWS])
    rows = text.split_rows(lines, separator)
    head = reader.read_head(rows)
    start = find_start(head, options)
    if start is None or not start.certain:
        return None
    conventions = blocks.Conventions(Numbers(semicolons=separator == ";"))
    return Layout(separator, Sorter(start.header), conventions), chain(head[start.first_row :], rows)


def _is_transposed(path: Path, options: ReadOptions) -> bool:
    return reader.on_its_side(reader.read_head(reader.open_source(path, options).rows()), None) is not None


def _to_table(
    path: Path, rows: Iterator[text.Row], options: ReadOptions, layout: Layout, *, ends: bool
) -> Table | None:
    def whole_file() -> Iterator[Chunk]:
        return reader.read_chunks(reader.open_source(path, options), options)

    tables = [
        blocks.to_table(str(path), chunk, options, layout.conventions, whole_file, need_times=True)
        for chunk in layout.sorter.sort(rows, options, ends=ends)
        if chunk.rows or chunk.rejected
    ]
    if not tables:
        return None
    table = blocks.join(tables)
    # A logger that renames one column must not lose the others, so this is a note and not an error.
    missing = reader.missing_columns(table, options) if table.lines else []
    table.notes += [f"There is no column '{heading}'." for heading in missing]
    return table


def _checksum(stream: BinaryIO, offset: int) -> int:
    length = min(offset, _CHECKED_BYTES)
    stream.seek(0)
    first = stream.read(length)
    stream.seek(offset - length)
    return zlib.crc32(first + stream.read(length))


def _whole_lines(stream: BinaryIO, position: Position, *, finished: bool) -> bytes:
    """The next piece of the file, up to a line end."""
    for size in (_PIECE_BYTES, text.LONGEST_LINE):
        stream.seek(position.offset)
        piece = stream.read(size)
        if finished and len(piece) < size:
            return piece
        for mark in "\n\r":
            line_end = mark.encode(position.encoding or "utf_8")
            at = piece.rfind(line_end)
            while at > 0 and at % len(line_end):  # in UTF-16, the halves of two other characters
                at = piece.rfind(line_end, 0, at + 1)
            if at >= 0:
                return piece[: at + len(line_end)]
        if len(piece) < size:
            return b""
    raise InputError(f"line {position.line} is over {text.LONGEST_LINE:,} bytes long. Save it as CSV, a row to a line.")
