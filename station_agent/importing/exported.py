"""Reading back what `station-agent export` wrote, with its flags, qualifiers and remarks."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import reduce
from itertools import islice
from operator import or_
from pathlib import Path
from typing import TypeVar

from station_agent import units
from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.files import reader
from station_agent.files.cells import read_each
from station_agent.files.indicators import fold
from station_agent.files.measurements import LEFT_OUT, renamings
from station_agent.files.table import ReadOptions
from station_agent.files.text import Run
from station_agent.files.values import read_cell
from station_agent.importing.merge import FLAGGED
from station_agent.importing.report import FileReport
from station_agent.importing.series import ChannelSeries, dated_ahead, latest_allowed_ms
from station_agent.records import (
    FLAG_BITS,
    FLAG_WORDS,
    MARKS,
    MISSING,
    QUALIFIER_BITS,
    QUALIFIERS,
    WHOLE_DAY,
    marks_of,
    usable,
)
from station_agent.store import queries
from station_agent.store.export import HEADINGS
from station_agent.times import BEGINNING_MS, parse_zone, to_ms

T = TypeVar("T")
Block = tuple[Sequence[int], Sequence[Sequence[str]]]  # the rows' lines, and a column for each heading

_UNREADABLE = -1  # as a status: it has every bit, so it stays when others are added
_NO_TIME = BEGINNING_MS
_NO_NUMBER = float("nan")
_HEADINGS_WITHIN_ROWS = 20
_BLOCK_ROWS = 20_000
_BITS = {word: bit for bit in (*QUALIFIERS, *MARKS) for word in marks_of(bit)}


def exported_blocks(path: Path, options: ReadOptions) -> Iterator[Block] | None:
    """The rows from the headings on, if the file is an export."""
    with reader.naming(path):
        if reader.kind_of(path) != "text":
            return None
        source = reader.open_source(path, options)
        top = next((line for line, cells in islice(source.rows(), _HEADINGS_WITHIN_ROWS) if _is_headings(cells)), None)
        return _blocks(source.runs(top)) if top and source.runs else None


def _blocks(runs: Iterable[Run]) -> Iterator[Block]:
    width = len(HEADINGS)
    for run in runs:
        if run.columns and len(run.columns) == width:
            yield range(run.first_line, run.first_line + len(run.columns[0])), run.columns
            continue
        while rows := list(islice(run.rows, _BLOCK_ROWS)):
            whole = (cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows)
            yield [line for line, _ in rows], list(zip(*whole, strict=True))


def _is_headings(cells: list[str]) -> bool:
    return tuple(filter(None, (cell.strip().lower() for cell in cells))) == HEADINGS and bool(cells[0].strip())


class ExportReader:
    def __init__(
        self, config: Config, db: sqlite3.Connection, ids: Mapping[str, int], options: ReadOptions, present_ends_ms: int
    ) -> None:
        self._config = config
        self._db = db
        self._ids = ids
        self._zone = parse_zone(options.timezone) if options.timezone else config.zone
        self._renamed = {renaming.heading: renaming.name for renaming in renamings(options)}
        self._latest_ms = {name: latest_allowed_ms(config, name, present_ends_ms) for name in config.channels}

    def read(self, blocks: Iterator[Block], report: FileReport) -> Iterator[ChannelSeries]:
        with reader.naming(Path(report.path)):
            for block in blocks:
                yield from self._read(block, report)

    def _read(self, block: Block, report: FileReport) -> Iterator[ChannelSeries]:
        lines, columns = block
        time, called, value, unit, flag, qualifier, remarks, uncorrected = columns
        marks = map(or_, read_each(_qualifier, qualifier), read_each(_remarks, remarks))
        statuses = list(map(or_, read_each(_flag, flag), marks))
        times, numbers, raws = (
            read_each(self._time_ms, time),
            read_each(_number, value),
            read_each(_number, uncorrected),
        )
        rows, bad = range(len(lines)), set[int]()
        rejected: dict[int, str] = {}
        report.rows += len(lines)
        if min(statuses) == _UNREADABLE or _NO_TIME in times or _NO_NUMBER in numbers or _NO_NUMBER in raws:
            bad = {row for row in rows if statuses[row] == _UNREADABLE or times[row] == _NO_TIME}
            bad |= {row for row in rows if numbers[row] is _NO_NUMBER or raws[row] is _NO_NUMBER}
            written = (row for row in bad if _is_meant_as_a_reading([column[row] for column in columns]))
            rejected = dict.fromkeys(written, "it is not a reading as `export` writes them")
            report.rows -= len(bad) - len(rejected)
        by_kind: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row, kind in enumerate(zip(called, unit, strict=True)):
            if row not in bad:
                by_kind[kind].append(row)
        has_corrections = raws.count(None) < len(raws)
        for kind, own in by_kind.items():
            if (target := self._target(*kind, report)) is None:
                continue
            name, factor, offset = target
            if any(status & WHOLE_DAY for status in set(map(statuses.__getitem__, own))):
                for row in own:
                    times[row] = self._time_ms(time[row], statuses[row] & WHOLE_DAY)
            if max(map(times.__getitem__, own)) > (latest_ms := self._latest_ms[name]):
                rejected |= {row: dated_ahead(self._config, name, times[row]) for row in own if times[row] > latest_ms}
                own = [row for row in own if row not in rejected]
            for row in own if has_corrections else ():
                if (raw := raws[row]) is not None:
                    numbers[row] = self._uncorrected(name, times[row], numbers[row], raw, report)
            series = ChannelSeries(name, _at(times, own), _at(numbers, own), _at(statuses, own))
            yield _converted(series, factor, offset)
        for row in sorted(rejected):
            report.reject(lines[row], rejected[row])

    def _time_ms(self, text: str, whole_day: int = 0) -> int:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            return _NO_TIME
        if whole_day and moment.time() == datetime.min.time():  # a daily table's row keeps its date in any zone
            return to_ms(moment.replace(tzinfo=self._config.zone))
        return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=self._zone))

    def _target(self, called: str, unit: str, report: FileReport) -> tuple[str, float, float] | None:
        called, unit = called.strip().removeprefix("'"), unit.strip().removeprefix("'")
        name, channels = self._renamed.get(called, called), self._config.channels
        name = name if name in channels else next((each for each in channels if fold(each) == fold(name) != ""), name)
        if name not in channels:
            if called in self._renamed and name != LEFT_OUT:
                raise InputError(f"--column: there is no channel '{name}'. {suggestion(name, channels)}")
            report.unused += [] if called in report.unused else [called]
            return None
        report.used[called] = name
        try:
            return name, *units.conversion(unit or channels[name].unit, channels[name].unit or unit)
        except InputError as error:
            raise InputError(
                f"'{called}' does not fit channel {name}: {error} Use --column '{called}=CHANNEL'."
            ) from None

    def _uncorrected(
        self, name: str, time_ms: int, value: float | None, raw: float, report: FileReport
    ) -> float | None:
        """The value to store: the raw one if this station has a correction for that time, so that it counts once."""
        if queries.amendments(self._db, self._ids[name], time_ms)[0]:
            return raw
        report.note(f"This station lacks the corrections made to {name}, so the corrected values are imported.")
        return value


def _is_meant_as_a_reading(cells: list[str]) -> bool:
    return any(map(str.strip, cells)) and not _is_headings(cells)


def _at(cells: list[T], rows: list[int]) -> list[T]:
    return list(map(cells.__getitem__, rows))


def _converted(series: ChannelSeries, factor: float, offset: float) -> ChannelSeries:
    series.convert(factor, offset)
    for at, status in enumerate(series.statuses) if None in series.values else ():
        if series.values[at] is None and usable(status) and not status & QUALIFIER_BITS:  # it was emptied by hand
            series.statuses[at] = status & ~FLAG_BITS | MISSING
    return series


def _number(text: str) -> float | None:
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        cell = read_cell(text, "," if "," in text else ".")  # an export has no thousands marks
        if cell is None:
            return _NO_NUMBER
        number = cell.value
    return number if math.isfinite(number) else None


def _flag(text: str) -> int:
    flag = _number(text)
    return FLAGGED + int(flag) if flag is not None and flag in FLAG_WORDS else _UNREADABLE


def _qualifier(text: str) -> int:
    return _bits(text.upper())


def _remarks(text: str) -> int:
    return _bits(text.lower())


def _bits(words: str) -> int:
    return reduce(or_, (_BITS.get(word, _UNREADABLE) for word in words.split()), 0)
