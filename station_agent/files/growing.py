"""A logger's file, read from where the last reading left off."""

import io
import os
import zlib
from collections.abc import Generator, Iterator
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from station_agent.files import blocks, reader, text
from station_agent.files.measurements import Numbers
from station_agent.files.sections import Chunk, Sorter
from station_agent.files.start import HEAD_ROWS, check_spacing, find_start, read_head
from station_agent.files.table import ReadOptions, Table

PIECE_CHARACTERS = 1 << 18
_CHECKED_BYTES = 4096
_LONGEST_PREAMBLE = 200  # lines; a shorter file with no table is one whose logger has yet to write a reading


class Layout(Struct):
    separator: str
    sorter: Sorter
    conventions: blocks.Conventions


class Position(Struct):
    """How far a file has been read. It survives msgspec's JSON, and `Position()` is the start."""

    seen: tuple[int, int, bool] | None = None  # size, modification time and `finished`, once read to the end
    place: int = 0  # as a text stream tells it, which includes the state of its decoder
    offset: int = 0  # the same in bytes
    line: int = 1
    checksum: int = 0  # of the first and last bytes read, to notice that the file is another one
    encoding: str | None = None  # None until a line that is not ASCII has been read
    layout: Layout | None = None
    told: tuple[str | None, str | None] = (None, None)  # the encoding and parameter options that `layout` rests on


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
        if position.told != (options.encoding, options.parameter):
            position = Position(told=(options.encoding, options.parameter))
        if seen == position.seen:
            return
        if reader.kind_of(file) == "text" and (yield from _read_text(file, options, deepcopy(position), seen)):
            return
    for table in reader.read_blocks(file, options):
        yield table, Position(told=position.told)
    yield _no_rows(file, []), Position(seen, told=position.told)


def _no_rows(path: Path, notes: list[str]) -> Table:
    return Table(path=str(path), lines=[], times=[], columns=[], labels={}, notes=notes)


def _read_text(
    path: Path, options: ReadOptions, position: Position, seen: tuple[int, int, bool]
) -> Generator[tuple[Table, Position], None, bool]:
    """Yield a text file's new rows. Returns False if the file can only be read whole."""
    size, _, finished = seen
    if _checksum(path, position.offset) != position.checksum:
        position = Position(told=position.told)
    position.seen = None
    encoding = options.encoding or position.encoding or text.encoding_of(path, position.offset)
    with path.open("rb") as binary, io.TextIOWrapper(binary, encoding, errors="replace", newline="\n") as stream:
        stream.seek(position.place)
        while piece := _whole_lines(stream, finished=finished):
            lines = list(text.lines_of(text.read_pieces(io.StringIO(piece, newline=None))))
            if position.layout:
                rows = text.split_rows(lines, position.layout.separator, position.line)
            elif begun := _begin(lines, options):
                position.layout, rows = begun
            elif finished or len(lines) > _LONGEST_PREAMBLE or _is_transposed(path, options):
                return False
            else:
                break
            position.place = stream.seek(stream.tell())  # seeking drops what was read ahead
            position.offset = binary.tell()
            position.line += len(lines)
            position.checksum = _checksum(path, position.offset)
            position.encoding = position.encoding if piece.isascii() else encoding
            position.layout.conventions.encoding = encoding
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
    head = read_head(rows)
    start = find_start(head, options)
    if start is None or not start.certain:
        return None
    check_spacing(head, start, separator)
    conventions = blocks.Conventions(Numbers(semicolons=separator == ";"))
    return Layout(separator, Sorter(start.header, start.titles), conventions), chain(head[start.first_row :], rows)


def _is_transposed(path: Path, options: ReadOptions) -> bool:
    return reader.on_its_side(read_head(reader.open_source(path, options).rows()), None) is not None


def _to_table(
    path: Path, rows: Iterator[text.Row], options: ReadOptions, layout: Layout, *, ends: bool
) -> Table | None:
    def whole_file() -> Iterator[Chunk]:
        return reader.read_chunks(reader.open_source(path, options), options)

    tables = [
        blocks.to_table(str(path), chunk, options, layout.conventions, whole_file, need_times=True)
        for chunk in layout.sorter.sort([text.Run(rows)], options, ends=ends)
        if chunk.lines or chunk.rejected
    ]
    if not tables:
        return None
    table = blocks.join(tables)
    # A logger that renames one column must not lose the others, so this is a note and not an error.
    missing = reader.missing_columns(table, options) if table.lines else []
    table.notes += [f"There is no column '{heading}'." for heading in missing]
    return table


def _checksum(path: Path, offset: int) -> int:
    length = min(offset, _CHECKED_BYTES)
    with path.open("rb") as stream:
        return zlib.crc32(stream.read(length) + os.pread(stream.fileno(), length, offset - length))


def _whole_lines(stream: TextIO, *, finished: bool) -> str:
    """The next piece of the file, up to a line end. One that is too long is left for `read_pieces` to refuse."""
    start = stream.tell()
    piece = stream.read(PIECE_CHARACTERS)
    rest = stream.readline(text.LONGEST_LINE + 1)
    piece += rest
    length = max(piece.rfind("\n"), piece.rfind("\r", 0, -1 if "\n" in piece else None)) + 1
    if (finished and len(rest) <= text.LONGEST_LINE) or len(piece) - length > text.LONGEST_LINE:
        length = len(piece)
    stream.seek(start)  # even for the whole piece: a stream that has met the end no longer tells its byte order
    return stream.read(length)
