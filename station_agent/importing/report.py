"""What an import is asked to do, and its account of every reading."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from station_agent.files.table import ReadOptions
from station_agent.importing.bookmarks import Bookmark
from station_agent.importing.staging_file import Progress
from station_agent.records import Sample

MOST_EXAMPLES = 10

Stamp = Literal["start", "end"]


class ImportOptions(Struct, frozen=True, kw_only=True):
    read: ReadOptions = field(default_factory=ReadOptions)
    revise: bool = False
    only_sites: tuple[str, ...] = ()
    totals: Stamp | None = None  # which end of its interval a total's time is


class FileReport(Struct):
    path: str
    rows: int = 0
    other_sites: int = 0  # rows
    rejected: int = 0  # rows without a time, and cells that could not be taken
    examples: list[str] = []
    used: dict[str, str] = {}  # heading -> channel
    unused: list[str] = []
    notes: list[str] = []

    def reject(self, line: int, reason: str) -> None:
        self.rejected += 1
        if len(self.examples) < MOST_EXAMPLES:
            self.examples.append(f"line {line}: {reason}")

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)


class Report(Struct):
    """Each of the files' readings is in exactly one of the first five counts."""

    added: int = 0
    duplicate: int = 0
    conflicting: int = 0
    revised: int = 0
    rejected: int = 0
    derived: int = 0
    derived_missing: int = 0  # of the derived ones, those that lack an input
    breaching: dict[str, int] = {}  # by rule: how many of the new readings are past its limit
    files: list[FileReport] = []

    def settle(self, progress: Progress) -> None:
        """Allow for readings that reached the store by another way while the import was under way."""
        self.added -= progress.duplicate + progress.conflicting
        self.duplicate += progress.duplicate
        self.conflicting += progress.conflicting


def describe(report: Report) -> Iterator[str]:
    for file in report.files:
        others = f", {file.other_sites:,} of them for other sites" if file.other_sites else ""
        yield f"{file.path}: {file.rows:,} row{'s' * (file.rows != 1)}{others}"
        yield from (f"  {heading} -> {channel}" for heading, channel in file.used.items())
        if file.unused:
            yield f"  Columns not used: {', '.join(file.unused)}"
        yield from (f"  {note}" for note in file.notes)
        yield from (f"  Rejected {example}" for example in file.examples)
        if file.rejected > len(file.examples):
            yield f"  Rejected {file.rejected - len(file.examples):,} more."
    revised = f", {report.revised:,} revised" if report.revised else ""
    yield (
        f"Readings: {report.added:,} added, {report.duplicate:,} duplicate, {report.conflicting:,} conflicting, "
        f"{report.rejected:,} rejected{revised}."
    )
    if report.derived:
        lacking = f", of which {report.derived_missing:,} are missing until their other inputs are imported"
        yield f"Derived readings: {report.derived:,}{lacking if report.derived_missing else ''}."
    if report.breaching:
        counts = ", ".join(f"{count:,} breach {rule}" for rule, count in sorted(report.breaching.items()))
        yield f"Of the new readings, {counts}. An import raises no alert for them."
    if report.conflicting:
        yield "In a conflict the first figure stays. `export --conflicts` lists the others, and --revise takes them."


class Harvest(Struct):
    """What one reading of a watched file brought, besides the history in its staging file."""

    bookmark: Bookmark
    live: list[Sample] = []
    report: Report = field(default_factory=Report)
    caught_up: dict[str, tuple[int, int]] = {}  # by channel: the span of the staged rows that the rules must judge
    rederive: bool = False  # the live samples have a derived channel in common with another file or source
    problem: str | None = None  # why the rest of the file is refused
