"""What `preview` prints: a line for each reading, and a summary of what was left out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TextIO

from msgspec import Struct, field

from station_agent.files.indicators import indicator_key
from station_agent.files.spreadsheet import csv_cells
from station_agent.files.table import Column, Table, encoding_hint
from station_agent.files.values import why_unreadable
from station_agent.records import QUALIFIERS

_MOST_LISTED = 10


def write_readings(stream: TextIO, table: Table, *, with_headings: bool, as_written: bool) -> None:
    if as_written:
        labels = table.labels[table.time_heading] if table.time_heading else [""] * len(table.lines)
        times = csv_cells(labels)
    else:
        times = [
            moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds") if moment else ""
            for moment in table.times
        ]
    rows = zip(*(_lines(times, column) for column in table.columns), strict=True)
    stream.write(("time,column,value,unit,qualifier\n" if with_headings else "") + "".join(map("".join, rows)))


def _lines(times: list[str], column: Column) -> list[str]:
    """Built by hand, because a csv writer would take most of the command's time."""
    heading, unit = csv_cells([column.heading, column.unit or ""])
    ends = {code: f",{unit},{sign}\n" for code, sign in QUALIFIERS.items()}
    return [
        f"{time},{heading},{value}{ends[code]}" if value == value else f"{time},{heading},{ends[code]}" if code else ""
        for time, value, code in zip(times, column.values, column.qualifiers, strict=True)
    ]


class Summary(Struct):
    blocks: int = 0
    rows: int = 0
    file_format: str = ""
    encoding: str | None = None
    zoneless: bool = False
    unknown: set[str] = field(default_factory=set)  # the names that are no indicator's
    measured: set[str] = field(default_factory=set)
    labels: dict[str, None] = field(default_factory=dict)
    sites: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)

    def add(self, table: Table) -> None:
        self.blocks += 1
        self.rows += len(table.lines)
        self.file_format, self.encoding = table.file_format, table.encoding
        self.unknown |= {
            column.heading for column in table.columns if not (column.mapped or indicator_key(column.name))
        }
        self.zoneless = self.zoneless or any(moment and not moment.tzinfo for moment in table.times[:1])
        self.measured |= {column.heading for column in table.columns}
        self.labels |= dict.fromkeys(heading for heading in table.labels if heading not in table.time_headings)
        self.notes |= dict.fromkeys(table.notes)
        if table.site_heading and len(self.sites) <= _MOST_LISTED:
            self.sites |= dict.fromkeys(table.labels[table.site_heading])
        for line, reason in table.rejected:
            self._leave_out("row", line, reason)
        for column in table.columns:
            for row, text in column.unreadable.items():
                self._leave_out("cell", table.lines[row], why_unreadable(text, column.heading))

    def _leave_out(self, what: str, line: int, reason: str) -> None:
        self.left_out[what] += 1
        if self.left_out[what] <= _MOST_LISTED:
            self.examples.append(f"  line {line}: {reason}")

    def describe(self) -> Iterator[str]:
        yield f"Read {_count(self.rows, 'row')} and {_count(len(self.measured), 'column')} ({self.file_format})."
        if self.labels:
            yield f"Not read as measurements: {_listed(self.labels)}."
        if len(self.sites) > 1:
            more = " and others" if len(self.sites) > _MOST_LISTED else ""
            yield f"There are several sites: {_listed(list(self.sites)[:_MOST_LISTED])}{more}."
        yield from self.notes
        yield from encoding_hint(self.encoding, self.unknown)
        if self.zoneless and not any("--timezone" in note for note in self.notes):
            yield "The file states no time zone. Pass --timezone to give one."
        if self.left_out:
            yield f"Left out {' and '.join(_count(count, what) for what, count in self.left_out.items())}:"
            yield from self.examples


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(" ".join(text.split()) for text in texts)
