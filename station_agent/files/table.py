"""What the reader makes of any file: rows of samples, a column per measured quantity."""

from array import array
from collections.abc import Container, Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from station_agent.errors import InputError
from station_agent.files import gap_codes

# Of a file that is read whole.
MOST_ROWS = 3_000_000
MOST_CELLS = 20_000_000

_SIGNS_OF_UNITS = str.maketrans("", "", "°℃µμ²³")


class ReadOptions(Struct, frozen=True, kw_only=True):
    """The options that every command which reads files takes."""

    timezone: str | None = None
    dayfirst: bool | None = None  # None: the file itself must prove the order
    encoding: str | None = None  # of a text file
    sheet: str | None = None
    time: str | None = None
    site: str | None = None
    parameter: str | None = None  # the column of a long table that says what each row measures
    columns: tuple[str, ...] = ()  # each as typed after --column: HEADING=NAME[:UNIT]
    decimal: Literal["point", "comma"] | None = None  # None: the file itself must show which
    default_zone: str | None = None  # for times whose zone neither the file nor `timezone` gives


class Column(Struct, kw_only=True):
    """A column of measurements."""

    heading: str  # as the file writes it
    name: str  # what --column calls it, else the heading without its unit
    unit: str | None  # with its basis, as in "mg/L as N"; None when nothing states one
    values: "array[float]"  # NaN where there is no number
    qualifiers: bytearray  # per row: 0, or records.BELOW, ABOVE or NOT_DETECTED
    mapped: bool = False  # named by --column
    unreadable: dict[int, str] = field(default_factory=dict)  # row -> text that is neither a value nor a blank

    @classmethod
    def empty(cls, heading: str, name: str, unit: str | None) -> "Column":
        return cls(heading=heading, name=name, unit=unit, values=array("d"), qualifiers=bytearray())

    def is_empty(self) -> bool:
        return not any(value == value for value in self.values) and not any(self.qualifiers)


class Table(Struct, kw_only=True):
    """Rows in file order. Long and transposed files are turned into this shape."""

    path: str
    lines: list[int]  # per row, where it starts in the file
    times: list[datetime | None]  # per row; zoneless when no zone is known, None when the row has no time
    columns: list[Column]
    labels: dict[str, list[str]]  # the other columns (site, time, remarks) as written, by heading, in file order
    time_heading: str | None = None  # a key of `labels`
    site_heading: str | None = None  # a key of `labels`
    rejected: list[tuple[int, str]] = field(default_factory=list)  # the line of each row left out, and why
    file_format: str = "table"  # or the vendor's name for it
    notes: list[str] = field(default_factory=list)  # what the user should know about how the file was read
    time_headings: tuple[str, ...] = ()  # every label that the time was put together from
    clock_heading: str | None = None  # the one of those that holds the time of day, if it has a column to itself
    encoding: str | None = None  # that a text file was read in

    def unused(self, used_headings: Container[str]) -> list[str]:
        """The remark that lists the other measurements, if there are any."""
        others = [" ".join(column.heading.split()) for column in self.columns if column.heading not in used_headings]
        return [f"Columns not used: {', '.join(others)}.", *encoding_hint(self.encoding, others)] if others else []

    def unreadable(self, column: Column) -> list[str]:
        """The remark on a column's cells that are not numbers, if there are any."""
        if not column.unreadable:
            return []
        row = min(column.unreadable)
        first = f"first on line {self.lines[row]}: '{column.unreadable[row][:40]}'"
        if gap_codes.suspected(text := column.unreadable[row]):
            first += f", which looks like a code for a gap; if it is true, write it as {text}*"
        return [f"Column '{column.heading}': {len(column.unreadable)} unreadable, counted as missing ({first})."]


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise InputError(f"'{name}' is not an encoding. Common ones are utf-8, gbk, cp1252 and utf-16.") from None


def column_option(heading: str, target: str) -> str:
    """The --column that a message suggests, quoted so that it can be pasted into a shell."""
    typed = f"{heading}={target}".replace("\n", " ")
    return "--column '" + typed.replace("'", "'\\''") + "'"


def encoding_hint(encoding: str | None, unmatched: Iterable[str]) -> list[str]:
    """The remark for when a heading beyond ASCII matched nothing, since a wrong encoding may be why."""
    if encoding is None or all(heading.translate(_SIGNS_OF_UNITS).isascii() for heading in unmatched):
        return []
    return [f"The file was read as {encoding}. If a heading looks garbled, give the right one, as in --encoding gbk."]
