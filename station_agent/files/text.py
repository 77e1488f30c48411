"""Text files to rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count, dropwhile, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files import dates, headings, values

if TYPE_CHECKING:
    from station_agent.files.packed import Packed

Row = tuple[int, list[str]]  # the line it starts on, and its cells

COMMENT = re.compile(r"#(?:[ #]|$|\w.*\|\*\|)")  # "#1" is a well, and "#,Date" a row of headings. |*| is ZRXP's
LONGEST_LINE = 100_000
MOST_COLUMNS = 5000
BATCH_ROWS = 128  # handled together, which is quicker than one by one
_MOST_LINES_IN_A_ROW = 50
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_PLAIN = re.compile(rb"[ -~\s]*")
_POWER_CUT = re.compile(rb"(?:\0\0){2,}")  # chardet would take the file for binary. In pairs, to keep UTF-16 in step
_SAMPLE_BLOCK_BYTES = 4096
_SAMPLE_BLOCKS = 16
_PIECE_CHARACTERS = 1 << 16
_PIECES_IN_A_RUN = 8
_LEAST_PACKED = 1 << 18  # characters
_SPACES = " "
# Between spaces, a cell keeps the AM or PM, or the unit in brackets, that follows it.
_SPACED_CELL = re.compile(r"(?:[^\W\d]\S* )?[(\[][^()\[\]]{1,30}[)\]](?!\S)|\S+(?: [AP]M\b(?<=:\d\d ..))?")


def encoding_of(path: Path, ascii_bytes: int = 0) -> str:
    """A file's encoding, judged by its start and its first stretch beyond ASCII after `ascii_bytes`."""
    with path.open("rb") as stream:
        start = stream.read(_SAMPLE_BLOCK_BYTES)
        stream.seek(max(len(start), ascii_bytes))
        blocks: Iterator[bytes] = iter(partial(stream.read, _SAMPLE_BLOCK_BYTES), b"")
        later = dropwhile(bytes.isascii, blocks) if start.isascii() else blocks
        sample = _POWER_CUT.sub(b"", start + b"".join(islice(later, _SAMPLE_BLOCKS)))
    if _PLAIN.fullmatch(sample):  # chardet takes 35 MB and a tenth of a second, and here it has nothing to decide
        return "utf-8"
    import chardet

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def read_pieces(stream: TextIO) -> Iterator[str]:
    """The text in pieces of whole lines, each without its last line end."""
    while piece := stream.read(_PIECE_CHARACTERS):
        piece += stream.readline(LONGEST_LINE + 1)
        # A power cut leaves NULs in a logger's file, and joining files leaves byte-order marks.
        piece = piece.replace("\0", "").replace("\ufeff", "").removesuffix("\n")
        if len(piece) - piece.rfind("\n") - 1 > LONGEST_LINE:
            raise InputError(f"a line is over {LONGEST_LINE:,} characters long. Save it as CSV, a row to a line.")
        yield piece


def lines_of(pieces: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(piece.split("\n") for piece in pieces)


class Run(Struct):
    """Rows that follow each other."""

    rows: Iterator[Row]
    first_line: int = 0
    characters: int = 0
    columns: "list[Packed] | None" = None  # the same cells, if the run is long and has a row on each line


def split_runs(pieces: Iterator[str], separator: str, first_line: int) -> Iterator[Run]:
    """The rows from this line on."""
    line = 1
    while joined := list(islice(pieces, _PIECES_IN_A_RUN)):
        text = "\n".join(joined)
        if line < first_line:
            *passed, text = text.split("\n", first_line - line)
            line += len(passed)
            if line < first_line:
                line += 1
                continue
        columns = None
        if len(text) >= _LEAST_PACKED and separator in "\t;|,":
            from station_agent.files.packed import cut  # a small file is read in less time than NumPy loads

            columns = cut(text, separator)
        if not columns and '"' in text:  # a quoted cell may run on into the next piece
            yield Run(split_rows(lines_of(chain([text], pieces)), separator, line))
            return
        yield Run(split_rows(lines_of([text]), separator, line), line, len(text), columns)
        line += len(columns[0]) if columns else text.count("\n") + 1


def detect_separator(lines: Sequence[str]) -> str:
    """The separator that cuts the lines into the most numbers, dates and known headings."""
    written = [line[:2000] for line in lines if line.strip() and not COMMENT.match(line)]
    sample = written[:: len(written) // 25 + 1] + written[-1:]

    def score(separator: str) -> float:
        rows = [cells[:100] for _, cells in split_rows(sample, separator) if len(cells) > 1]
        known = sum(_is_known(text) for cells in rows for cell in cells if (text := cell.strip()))
        return known / 1.5 if separator == _SPACES else known

    marks = [mark for mark in "\t;|,，" if any(mark in line for line in sample)]
    # A long preamble in prose must not outvote a short table.
    ends_as_table = any(
        len(cells) > 2 and all(_is_known(text) for cell in cells if (text := cell.strip()))
        for mark in marks
        for _, cells in split_rows(sample[-1:], mark)
    )
    if not (ends_as_table or any(all(mark in line for line in sample) for mark in marks)):
        marks += [",", _SPACES]
    return max(dict.fromkeys(marks or ","), key=score)


def _is_known(cell: str) -> bool:
    return values.is_value(cell) or dates.is_date(cell) or headings.is_indicator(cell)


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    return chain.from_iterable(_split_batches(iter(lines), separator, first_line))


def _split_batches(lines: Iterator[str], separator: str, number: int) -> Iterator[Iterable[Row]]:
    ahead: deque[str] = deque()  # read in search of a closing quote
    while batch := [*ahead, *islice(lines, BATCH_ROWS)]:
        ahead.clear()
        if rows := _split_whole_lines(batch, separator):
            yield zip(count(number), rows)
            number += len(batch)
            continue
        ahead += batch
        end = number + len(batch)
        while number < end:
            cells, taken = _split_next(ahead, lines, separator)
            yield [(number, within_columns(number, cells))]
            number += taken


def _split_whole_lines(lines: Sequence[str], separator: str) -> list[list[str]] | None:
    """Split lines the quick way. None unless each is one row of ordinary length."""
    if separator == _SPACES or max(map(len, lines)) >= MOST_COLUMNS:
        return None
    if '"' not in "".join(lines):
        return list(map(str.split, lines, repeat(separator)))
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    return rows if len(rows) == len(lines) and all(rows) else None


def _split_next(ahead: deque[str], later: Iterator[str], separator: str) -> tuple[list[str], int]:
    """Take a row out of `ahead`. Returns its cells and the number of its lines."""
    line = ahead.popleft()
    if separator == _SPACES:
        return _SPACED_CELL.findall(line), 1
    if '"' not in line:
        return line.split(separator), 1
    if line.count('"') % 2 == 0:
        return next(csv.reader((line,), delimiter=separator, skipinitialspace=True)), 1
    # A quoted cell may hold line breaks, but a quote that never closes must not swallow the rows after it.
    ahead += islice(later, max(0, _MOST_LINES_IN_A_ROW - len(ahead)))
    lines = (f"{text}\n" for text in (line, *islice(ahead, _MOST_LINES_IN_A_ROW - 1)))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return line.split(separator), 1
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells, reader.line_num


def within_columns(line: int, cells: list[str]) -> list[str]:
    if any(cells[MOST_COLUMNS:]):
        raise InputError(f"line {line} has over {MOST_COLUMNS:,} columns. Save only those you need.")
    return cells[:MOST_COLUMNS]
