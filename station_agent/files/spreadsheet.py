"""CSV output in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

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
    return list(map(escaped.__getitem__, texts))


def write_csv(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """None becomes an empty cell."""
    safe_rows = ([safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(stream, lineterminator="\n").writerows(safe_rows)
