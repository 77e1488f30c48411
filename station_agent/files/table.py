"""What the reader makes of any file: rows of samples, a column per measured quantity."""

from array import array
from collections.abc import Container
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

# Of a file that is read whole.
MOST_ROWS = 3_000_000
MOST_CELLS = 20_000_000


class ReadOptions(Struct, frozen=True, kw_only=True):
    """The options that every command which reads files takes."""

    timezone: str | None = None
    dayfirst: bool | None = None  # None: the file itself must prove the order
    sheet: str | None = None
    time: str | None = None
    site: str | None = None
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

    def unused(self, used_headings: Container[str]) -> list[str]:
        """The remark that lists the other measurements, if there are any."""
        others = [" ".join(column.heading.split()) for column in self.columns if column.heading not in used_headings]
        return [f"Columns not used: {', '.join(others)}."] if others else []

    def unreadable(self, column: Column) -> list[str]:
        """The remark on a column's cells that are not numbers, if there are any."""
        if not column.unreadable:
            return []
        row = min(column.unreadable)
        first = f"first on line {self.lines[row]}: '{column.unreadable[row][:40]}'"
        return [f"Column '{column.heading}': {len(column.unreadable)} unreadable, counted as missing ({first})."]
