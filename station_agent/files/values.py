"""Cells to numbers: decimal marks, non-detects, and the words and codes that mean "no value"."""

import math
import re
import struct
import unicodedata
from array import array
from collections.abc import Sequence
from itertools import compress, count, filterfalse

import msgspec
from msgspec import Struct

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import gap_codes
from station_agent.files.table import Column
from station_agent.records import ABOVE, BELOW, NOT_DETECTED

_MISSING = re.compile(
    r"[-—–_/\\*?.]*|[+-]?nan|#?n[/.]?a\.?|n/?[msrt]|null|none|missing|no data|unavailable|unknown|lücke"
    r"|not (?:measured|sampled|tested|analy[sz]ed)|未测|未检|未监测|未检测|缺测|缺失|无数据"
)
_NONE_FOUND = r"n[./]?d\.?|bdl|bql|not detected|\*?non-?detect|未检出|低于检出限|불검출|정량한계미만"
_NOT_DETECTED = re.compile(rf"{_NONE_FOUND}|< ?(?:lo[dqr]|m?dl|rl|检出限)")
_NUMBER = r"[+-]?(?:\d{1,3}(?:[ ',.]\d{3})+(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,3})?"
_VALUE = re.compile(
    rf"(?:(?P<below>(?:{_NONE_FOUND}) ?(?:\(? ?<|\()|<=?|≤|小于)|(?P<above>>=?|≥|大于))? ?(?P<number>{_NUMBER})"
    r"(?(below)\)?) ?(?:(?P<limit>\(?l\)?|u)|(?P<unit>[^\d\s.,:/+-].{0,15}))?"
)
_BARE_NUMBER = {mark: re.compile(rf" *[+-]?(?:\d{{1,20}}|\d{{0,20}}[{mark}]\d{{1,20}}) *") for mark in ".,"}
# A superscript that was pasted as plain text leaves 2.4×104.
_POWER_OF_TEN = re.compile(r"(?<=\d) ?[×x*] ?10 ?\^? ?([+-]?[1-9]\d?)(?![\d.,])")
# Laboratories mark a result that is over its limit or is an estimate (J or E), and give pH with its temperature.
_ANNOTATION = re.compile(r"(?<=\d) ?(?:\*+|[↑↓▲△]|j|\(?超标\)?|\((?:水温:?)? ?[\d.]+ ?°c\))$")
# Odour and visible matter are reported in words, and graded as 0 or 1.
_ABSENT = re.compile(r"[无無](?!数据|法).*|未见.*|none|nil|absent|no")
_PRESENT = re.compile(
    r"(?:有|[少微大]量|微?弱|明显|很?强).*|[^无未]*(?:沉淀|悬浮|泥沙|颗粒|[臭腥异]味?)物?|present|yes"
)
_LONGEST_VALUE = 60

# These search a whole column, joined by NUL. 1,234 and 1.234 are the only forms that do not show their own mark.
_SHOWS = {
    mark: re.compile(
        rf"\d[{mark}](?:\d\d?|\d{{4,}})(?![\d.,])"  # not three decimals
        rf"|(?:(?<![\d.,])0|\d{{4}}|\d[ '{other}]\d{{3}})[{mark}]\d"  # not a first group of thousands
        rf"|[{other}]\d{{3}}[{other}]\d"  # the other mark twice
    )
    for mark, other in ((".", ","), (",", "."))
}
_SHAPE = str.maketrans("23456789", "1" * 8)  # numbers of one shape show the same, and shapes are few
_EITHER_WAY = {mark: re.compile(rf"(?<![\d.,])(?<!\d[ '])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\d.,eE])") for mark in ".,"}
_THREE_AFTER_COMMA = re.compile(r",\d{3}(?!\d)")  # a quicker test, to spare most columns that search
_THOUSANDS_POINTS = re.compile(r"\d\.\d{3}[.,]\d")


class Cell(Struct, frozen=True):
    value: float = math.nan
    qualifier: int = 0
    unit: str | None = None  # typed beside the number


_BLANK = Cell()
_UNDETECTED = Cell(qualifier=NOT_DETECTED)


def read_cell(text: str, mark: str = ".") -> Cell | None:
    """A cell's value or gap, or None if it is neither. `mark`, the decimal mark, settles 1,234 and 1.234."""
    plain = " ".join(unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("’", "'").split())
    if len(plain) > _LONGEST_VALUE:
        return None
    if found := _VALUE.fullmatch(
        _ANNOTATION.sub("", _POWER_OF_TEN.sub(r"e\1", plain.removeprefix("'").removeprefix("e ")))
    ):
        number = _read_number(found["number"], mark)
        if number is None or (found["unit"] and not units.is_known(found["unit"])):
            return None
        qualifier = BELOW if found["below"] or found["limit"] else ABOVE if found["above"] else 0
        return Cell(number, qualifier, found["unit"])
    if _NOT_DETECTED.fullmatch(plain):
        return _UNDETECTED
    return _BLANK if _MISSING.fullmatch(plain) else None


def _read_presence(text: str, mark: str) -> Cell | None:
    word = text.strip().lower()
    return Cell(0.0) if _ABSENT.fullmatch(word) else Cell(1.0) if _PRESENT.fullmatch(word) else read_cell(text, mark)


def is_value(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal() or ((cell := read_cell(text)) is not None and cell is not _BLANK)


def why_unreadable(text: str, heading: str) -> str:
    """What to say of a cell that is neither a value nor a gap."""
    cell = f"'{text[:60]}' in column '{heading}'"
    if gap_codes.suspected(text):
        return (
            f"{cell} looks like a code for a gap. If it is, list it in the channel's `missing` or empty the cell; "
            f"if it is true, give the channel a `valid` span or write it as {text}*"
        )
    if found := re.fullmatch(r"\( ?([\d.,]+) ?\)|([\d.,]+) ?-", text):
        return f"{cell} may be negative, or only marked. Write it as -{found[1] or found[2]} or without the mark"
    return f"{cell} is not a number"


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or is one of the ways of writing that there is nothing."""
    return read_cell(text) is _BLANK


def _read_number(text: str, mark: str) -> float | None:
    if _EITHER_WAY["."].search(text) is None and _EITHER_WAY[","].search(text) is None:
        last = max(".,", key=text.rfind)
        mark = last if text.count(last) == 1 else ".,".replace(last, "")
    try:
        number = float(re.sub(rf"(?!{re.escape(mark)})[ ',.]", "", text).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def holds_values(cells: Sequence[str]) -> bool:
    """Whether at least half of the different things written in a column are values. True of an empty column."""
    for sample in (cells[:: len(cells) // 40 + 1], cells):
        written = [cell for text in set(sample) if (cell := read_cell(text)) is not _BLANK]
        if written:
            return 2 * written.count(None) <= len(written)
    return True


def marks_shown(joined: str, besides: str = "") -> str:
    """The decimal marks that a column's numbers prove. `joined` is its cells, joined by NUL."""
    if not (marks := [mark for mark in _SHOWS if mark not in besides and mark in joined]):
        return ""
    shapes = "\0".join(set(joined.translate(_SHAPE).split("\0")))
    return "".join(mark for mark in marks if _SHOWS[mark].search(shapes))


def decimal_mark(joined: str, in_column: str, in_file: str, *, semicolons: bool) -> str | int:
    """The mark to read a column with, given those shown so far, or else the index of a cell that reads two ways."""
    if "," in joined and _THREE_AFTER_COMMA.search(joined) and (unclear := _EITHER_WAY[","].search(joined)):
        shown = in_column or in_file or ("," if semicolons else "")
        return shown if len(shown) == 1 else joined.count("\0", 0, unclear.start())
    if "," not in in_file or "." in (in_column or in_file):
        return "."
    if "." not in joined or _THOUSANDS_POINTS.search(joined) or not (unclear := _EITHER_WAY["."].search(joined)):
        return ","
    return joined.count("\0", 0, unclear.start())


def fill(column: Column, cells: Sequence[str], mark: str, *, presence: bool) -> None:
    """Read cells into an empty column. With `presence`, words for "none" and "some" are 0 and 1."""
    column.qualifiers = bytearray(len(cells))
    plain = _plain_numbers(cells, mark)
    column.values = _mixed_cells(column, cells, mark, presence) if plain is None else plain


def with_limit(text: str, limit: str) -> str:
    """A bare ND becomes <limit, where the sheet has a column of detection limits."""
    if not limit or read_cell(text) is not _UNDETECTED:
        return text
    cell = read_cell(limit)
    return f"<{limit.lstrip('<＜ ')}" if cell and cell.value > 0 and cell.qualifier in (0, BELOW) else text


def _plain_numbers(cells: Sequence[str], mark: str) -> "array[float] | None":
    """Read a column the quick way. None unless it has only bare numbers and empty cells."""
    if mark == ",":
        if "." in (joined := "\0".join(cells)):
            return None
        cells = joined.replace(",", ".").split("\0")
    try:  # four times quicker than float()
        numbers = msgspec.convert(cells if all(cells) else [cell or "nan" for cell in cells], list[float], strict=False)
    except msgspec.ValidationError:
        return None
    return _packed(numbers) if math.isfinite(sum(numbers)) or not any(map(math.isinf, numbers)) else None


def _packed(numbers: Sequence[float]) -> "array[float]":
    return array("d", struct.pack(f"{len(numbers)}d", *numbers))  # three times quicker than array("d", numbers)


def _mixed_cells(column: Column, cells: Sequence[str], mark: str, presence: bool) -> "array[float]":
    texts = dict.fromkeys(cells)
    read = _read_presence if presence else read_cell
    others = {text: read(text, mark) for text in filterfalse(_BARE_NUMBER[mark].fullmatch, texts)}
    numbers = {text: float(text.replace(",", ".")) for text in filterfalse(others.__contains__, texts)}
    if column.unit is None and not numbers:
        typed = [cell.unit for cell in others.values() if cell and not math.isnan(cell.value)]
        column.unit = units.canonical(typed[0]) if typed and typed[0] and all(typed) else None
    others = {text: cell and _in_unit(cell, column.unit) for text, cell in others.items()}
    numbers |= {text: cell.value if cell else math.nan for text, cell in others.items()}
    special = {text: cell for text, cell in others.items() if cell is None or cell.qualifier}
    for row in compress(count(), map(special.__contains__, cells)):
        if cell := special[cells[row]]:
            column.qualifiers[row] = cell.qualifier
        else:
            column.unreadable[row] = cells[row].strip()
    return _packed(list(map(numbers.__getitem__, cells)))


def _in_unit(cell: Cell, unit: str | None) -> Cell | None:
    if cell.unit is None:
        return cell
    try:
        factor, offset = units.conversion(cell.unit, unit or "")
    except InputError:
        return None
    return Cell(cell.value * factor + offset, cell.qualifier)


def read_limit(text: str) -> tuple[float | None, int] | None:
    """The value and qualifier of a sensor's "<0.01", ">50" or "ND". None for any other text."""
    cell = read_cell(text)
    if not cell or not cell.qualifier or cell.unit:
        return None
    return None if cell.qualifier == NOT_DETECTED else cell.value, cell.qualifier
