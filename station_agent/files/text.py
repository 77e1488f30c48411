"""Text files to rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from station_agent.errors import InputError
from station_agent.files import dates, headings, values

Row = tuple[int, list[str]]  # the line it starts on, and its cells

LONGEST_LINE = 1_000_000
MOST_COLUMNS = 5000
_MOST_LINES_IN_A_ROW = 50
_SAMPLE_BYTES = 1 << 16
_SPACES = " "
_DATE_THEN_CLOCK = re.compile(r"(?<=\d) (?=\d\d?:\d\d)|(?<=:\d\d) (?=[AP]M\b)")


def detect_encoding(path: Path, start: int = 0) -> str | None:
    """None while the file is plain ASCII."""
    with path.open("rb") as stream:
        stream.seek(start)
        blocks = iter(lambda: stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or block[1:4:2] == b"\0\0"), None)
    if sample is None:
        return None
    from charset_normalizer import from_bytes

    # Cut at a line end, which is inside no character. The odd byte of a UTF-16 line end goes too.
    if (end := max(sample.rfind(b"\n"), sample.rfind(b"\r"))) > len(sample) // 2:
        sample = sample[: end - end % 2 if b"\0" in sample[:8] else end]
    match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"], threshold=1).best()
    if match is None:
        raise InputError("it is not text in UTF-8, UTF-16, GBK or Windows-1252. Save it as CSV UTF-8 or as .xlsx.")
    return {b"\xff\xfe": "utf_16_le", b"\xfe\xff": "utf_16_be"}.get(sample[:2], match.encoding)


def read_lines(stream: TextIO) -> Iterator[str]:
    for line in iter(partial(stream.readline, LONGEST_LINE + 1), ""):
        if len(line) > LONGEST_LINE:
            raise InputError(f"a line is over {LONGEST_LINE:,} characters long. Save it as CSV, a row to a line.")
        # A power cut leaves NULs in a logger's file, and joining files leaves byte-order marks.
        yield line.replace("\0", "").lstrip("\ufeff").rstrip("\n")


def detect_separator(lines: Sequence[str]) -> str:
    """The one that cuts the lines into the most numbers, dates and known headings."""
    written = [line[:2000] for line in lines if line.strip() and not line.startswith("# ")]
    sample = written[:: len(written) // 25 + 1] + written[-1:]

    def score(separator: str) -> float:
        rows = [cells[:100] for _, cells in split_rows(sample, separator) if len(cells) > 1]
        known = sum(_is_known(text) for cells in rows for cell in cells if (text := cell.strip()))
        return known / 2.5 if separator == _SPACES else known

    return max([mark for mark in ("\t", ";", "|", ",", "，", _SPACES) if mark in "".join(sample)] or [","], key=score)


def _is_known(cell: str) -> bool:
    return values.is_value(cell) or dates.is_date(cell) or headings.is_indicator(cell)


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    numbered = enumerate(lines, first_line)
    ahead: deque[tuple[int, str]] = deque()
    for upcoming in numbered:
        ahead.append(upcoming)
        while ahead:
            number, line = ahead.popleft()
            if separator == _SPACES:
                cells = [cell.replace("\0", " ") for cell in _DATE_THEN_CLOCK.sub("\0", line).split()]
            elif '"' not in line:
                cells = line.split(separator)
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
