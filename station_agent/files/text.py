"""Text files to rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from station_agent.errors import InputError
from station_agent.files import dates, headings, values

Row = tuple[int, list[str]]  # the line it starts on, and its cells

COMMENT = re.compile(r"#(?:[ #]|$)")  # "#1" is a well, and "#,Date" a row of headings
LONGEST_LINE = 1_000_000
MOST_COLUMNS = 5000
_MOST_LINES_IN_A_ROW = 50
_SAMPLE_BYTES = 1 << 16
_SPACES = " "
# A table of numbers has too few words to tell °C from the GBK character with the same bytes, but ours are these.
_FAMILIAR = re.compile(r"°[CF]|[µμ][gS]|m³|[A-Za-z][äöüéè][a-z]|[日期时间水位温点站井氮氧检（]")
_DATE_THEN_CLOCK = re.compile(r"(?<=\d) (?=\d\d?:\d\d)|(?<=:\d\d) (?=[AP]M\b)")


def detect_encoding(path: Path) -> str:
    with path.open("rb") as stream:
        if encoding := wide_encoding(stream.read(4)):
            return encoding
        stream.seek(0)
        blocks = iter(lambda: stream.read(_SAMPLE_BYTES) + stream.readline(LONGEST_LINE), b"")
        return next(filter(None, map(byte_encoding, blocks)), "utf_8")


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 with its byte order, because a growing file is also decoded from the middle."""
    if start[:2] == b"\xfe\xff":
        return "utf_16_be"
    return "utf_16_le" if start[:2] == b"\xff\xfe" or (start[1:4:2] == b"\0\0" and start[0]) else None


def byte_encoding(lines: bytes) -> str | None:
    """None for plain ASCII, and for bytes that are no text."""
    if lines.isascii():
        return None
    from charset_normalizer import from_bytes

    matches = from_bytes(lines, cp_isolation=["utf_8", "gb18030", "cp1252"], threshold=1)
    best = max(matches, key=lambda match: (bool(_FAMILIAR.search(str(match))), match.encoding == "utf_8"), default=None)
    return best.encoding if best else None


def read_lines(stream: TextIO) -> Iterator[str]:
    return chain.from_iterable(_read_line_batches(stream))


def _read_line_batches(stream: TextIO) -> Iterator[list[str]]:
    while batch := stream.read(_SAMPLE_BYTES):
        batch += stream.readline(LONGEST_LINE + 1)
        if len(batch) - batch.rfind("\n", 0, -1) > LONGEST_LINE + 1:
            raise InputError(f"a line is over {LONGEST_LINE:,} characters long. Save it as CSV, a row to a line.")
        # A power cut leaves NULs in a logger's file, and joining files leaves byte-order marks.
        yield batch.replace("\0", "").replace("\ufeff", "").removesuffix("\n").split("\n")


def detect_separator(lines: Sequence[str]) -> str:
    """The one that cuts the lines into the most numbers, dates and known headings."""
    written = [line[:2000] for line in lines if line.strip() and not COMMENT.match(line)]
    sample = written[:: len(written) // 25 + 1] + written[-1:]

    def score(separator: str) -> float:
        rows = [cells[:100] for _, cells in split_rows(sample, separator) if len(cells) > 1]
        known = sum(_is_known(text) for cells in rows for cell in cells if (text := cell.strip()))
        return known / 1.5 if separator == _SPACES else known

    marks = [mark for mark in "\t;|,，" if any(mark in line for line in sample)]
    if not any(all(mark in line for line in sample) for mark in marks):
        marks += [",", _SPACES]
    return max(dict.fromkeys(marks or ","), key=score)


def _is_known(cell: str) -> bool:
    return values.is_value(cell) or dates.is_date(cell) or headings.is_indicator(cell)


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    numbered = enumerate(lines, first_line)
    ahead: deque[tuple[int, str]] = deque()
    delimited = separator != _SPACES
    for number, line in numbered:
        if delimited and '"' not in line and len(line) < MOST_COLUMNS:
            yield number, line.split(separator)
            continue
        ahead.append((number, line))
        while ahead:
            number, line = ahead.popleft()
            if not delimited:
                cells = [cell.replace("\0", " ") for cell in _DATE_THEN_CLOCK.sub("\0", line).split()]
            elif line.count('"') % 2 == 0:
                cells = _split_quoted(line, separator)
            else:
                ahead.extend(islice(numbered, _MOST_LINES_IN_A_ROW - len(ahead)))
                cells = _split_across_lines(line, ahead, separator)
            if len(cells) > MOST_COLUMNS and any(cells[MOST_COLUMNS:]):
                raise InputError(f"line {number} has over {MOST_COLUMNS:,} columns. Save only those you need.")
            yield number, cells


def _split_quoted(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader((line,), delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long for the csv module
        return line.split(separator)


def _split_across_lines(line: str, ahead: deque[tuple[int, str]], separator: str) -> list[str]:
    """A quoted cell may hold line breaks, but a quote that never closes must not swallow the rows after it."""
    lines = [f"{line}\n", *(f"{text}\n" for _, text in ahead)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return line.split(separator)
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells
