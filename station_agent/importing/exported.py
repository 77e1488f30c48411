"""Reading back what `station-agent export` wrote, with its flags, qualifiers and remarks."""

import functools
import math
import sqlite3
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

from station_agent import units
from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.files import reader
from station_agent.files.indicators import fold
from station_agent.files.measurements import LEFT_OUT, renamings
from station_agent.files.table import ReadOptions
from station_agent.files.text import Row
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
from station_agent.times import parse_zone, to_ms

_HEADINGS_WITHIN_ROWS = 20
_BLOCK_ROWS = 20_000
_BITS = {word: bit for bit in (*QUALIFIERS, *MARKS) for word in marks_of(bit)}


def exported_rows(path: Path, options: ReadOptions) -> Iterator[Row] | None:
    """The rows under the headings, if the file is an export."""
    with reader.naming(path):
        if reader.kind_of(path) != "text":
            return None
        rows = reader.open_source(path, options).rows()
        return rows if any(_is_headings(cells) for _, cells in islice(rows, _HEADINGS_WITHIN_ROWS)) else None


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
        self._time_ms = functools.lru_cache(1)(self._read_time)

    def read(self, rows: Iterator[Row], report: FileReport) -> Iterator[ChannelSeries]:
        with reader.naming(Path(report.path)):
            yield from self._read(rows, report)

    def _read(self, rows: Iterator[Row], report: FileReport) -> Iterator[ChannelSeries]:
        targets: dict[tuple[str, str], tuple[str, float, float] | None] = {}
        for first in rows:
            found = {name: ChannelSeries(name, [], [], []) for name in self._config.channels}
            for line, cells in chain([first], islice(rows, _BLOCK_ROWS)):
                try:
                    whole = cells if len(cells) == len(HEADINGS) else [*cells, "", "", ""][: len(HEADINGS)]
                    time, called, value, unit, flag, qualifier, remarks, uncorrected = whole
                    status = _status(flag, qualifier, remarks)
                    time_ms = self._time_ms(time, status & WHOLE_DAY)
                    number, raw = _number(value), _number(uncorrected) if uncorrected else None
                except (ValueError, KeyError):
                    if any(map(str.strip, cells)) and not _is_headings(cells):
                        report.rows += 1
                        report.reject(line, "it is not a reading as `export` writes them")
                    continue
                report.rows += 1
                if (called, unit) not in targets:
                    targets[called, unit] = self._target(called, unit, report)
                if (target := targets[called, unit]) is None:
                    continue
                name, factor, offset = target
                if time_ms > self._latest_ms[name]:
                    report.reject(line, dated_ahead(self._config, name, time_ms))
                    continue
                if raw is not None:
                    number = self._uncorrected(name, time_ms, number, raw, report)
                if number is not None and (factor != 1 or offset):
                    number = float(f"{number * factor + offset:.12g}")
                if number is None and usable(status) and not status & QUALIFIER_BITS:  # the cell was emptied by hand
                    status = status & ~FLAG_BITS | MISSING
                series = found[name]
                series.times.append(time_ms)
                series.values.append(number)
                series.statuses.append(status)
            yield from found.values()

    def _read_time(self, text: str, whole_day: int) -> int:
        moment = datetime.fromisoformat(text.strip())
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


def _number(text: str) -> float | None:
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        cell = read_cell(text, "," if "," in text else ".")  # an export has no thousands marks
        if cell is None:
            raise
        number = cell.value
    return number if math.isfinite(number) else None


@functools.lru_cache(256)
def _status(flag: str, qualifier: str, remarks: str) -> int:
    if float(flag) not in FLAG_WORDS:
        raise ValueError(flag)
    return (
        FLAGGED
        + int(float(flag))
        + sum({_BITS[word] for word in (*qualifier.upper().split(), *remarks.lower().split())})
    )
