"""What an upload says of each factor for one period, worked out from the readings."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import groupby, pairwise
from statistics import fmean, median_low

from msgspec import Struct

from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.records import (
    ABOVE,
    BELOW,
    ESTIMATED,
    MAINTENANCE,
    NOT_DETECTED,
    QUALIFIER_BITS,
    SPIKE,
    WHOLE_DAY,
    Reading,
    usable,
)
from station_agent.store import queries
from station_agent.store.changes import Span
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms
from station_deploy.office.feeds.follow import channel_named, converter
from station_deploy.office.feeds.hj212.settings import Hj212, Site, Upload

COMMANDS: dict[Upload, str] = {"live": "2011", "minutes": "2051", "hour": "2061", "day": "2031"}
_WASTEWATER_ST = 32
_ENOUGH = 0.6


class Letters(Struct, frozen=True):
    """The data flags that differ between platforms."""

    no_data: str
    under_range: str


_LETTERS = {"2017": Letters(no_data="B", under_range="N"), "surface-water": Letters(no_data="F", under_range="L")}


class Period(Struct):
    start_ms: int
    data_time: str
    groups: dict[str, str]  # by factor: its fields, as they are sent


class Periods:
    """One kind of upload of one station."""

    def __init__(self, settings: Hj212, site: Site, upload: Upload) -> None:
        self.command, self.is_live = COMMANDS[upload], upload == "live"
        lengths_ms = {"live": settings.live_every.ms, "minutes": settings.minutes * MINUTE_MS, "hour": HOUR_MS}
        self.length_ms = lengths_ms.get(upload, DAY_MS)
        self._site, self._offset_ms = site, settings.offset_ms
        self._letters = _LETTERS[settings.variant]
        self._every_ms: dict[str, int | None] = {}
        self._means_only = settings.variant == "surface-water"
        self._enough = settings.enough or (1.0 if settings.st == _WASTEWATER_ST else _ENOUGH)

    def expect(self, config: Config) -> None:
        """Note how often each factor should have a reading."""
        factors = self._site.factors.items()
        self._every_ms = {
            factor.code: config.stored_every_ms(name) for name, factor in factors if name in config.channels
        }

    def start_of(self, time_ms: int) -> int:
        return time_ms - (time_ms + self._offset_ms) % self.length_ms

    def stamp(self, time_ms: int) -> str:
        return f"{from_ms(time_ms + self._offset_ms):%Y%m%d%H%M%S}"

    def withdrawn(self, code: str) -> str:
        return f"{code}-Flag={self._letters.no_data}"

    def factors(self, db: sqlite3.Connection) -> dict[int, tuple[str, Callable[[float], float]]]:
        """By channel id, its code and the conversion to its unit."""
        found = {}
        for name, factor in self._site.factors.items():
            channel = channel_named(db, name)
            if channel.aggregate == "sum":
                raise InputError(Text(f"{name} is a total, which cannot be sent.", f"{name} 是累计量，不支持上传。"))
            found[channel.id] = factor.code, converter(name, channel.unit, factor.unit)
        return found

    def read(self, db: sqlite3.Connection, start_ms: int, stop_ms: int) -> Iterator[Period]:
        """The periods between these two starts of periods that have any reading."""
        factors = self.factors(db)
        rows = (row for row in queries.in_span(db, Span(start_ms, stop_ms, tuple(factors))) if not row[3] & WHOLE_DAY)
        for period_ms, own in groupby(rows, key=lambda row: self.start_of(row[0])):
            readings: dict[str, list[Reading]] = defaultdict(list)
            for time_ms, channel, value, status, _ in own:
                code, convert = factors[channel]
                readings[code].append(Reading(time_ms, _counted(value, status, convert), status))
            data_ms = max(each[-1].time_ms for each in readings.values()) if self.is_live else period_ms
            groups = {
                code: ",".join(
                    f"{code}-{name}={value}" for name, value in self._fields(code, readings[code], data_ms).items()
                )
                for code, _ in factors.values()
                if code in readings
            }
            yield Period(period_ms, self.stamp(data_ms), groups)

    def _fields(self, code: str, readings: list[Reading], data_ms: int) -> dict[str, str]:
        """The values are of the usable readings. Where there is none, they are of the others, and the flag says so."""
        readings = readings[-1:] if self.is_live else readings
        valued = [each for each in readings if each.value is not None]
        good = [each for each in valued if usable(each.status)]
        flag = {"Flag": self._flag(readings, good, self._every_ms.get(code))}
        if not (shown := good or valued):
            return flag
        values = [each.value or 0.0 for each in shown]
        if self.is_live:
            taken = self.stamp(shown[0].time_ms)
            return ({} if taken == self.stamp(data_ms) else {"SampleTime": taken}) | {"Rtd": _number(values[0])} | flag
        hours: dict[int, list[float]] = defaultdict(list)
        for each in [each for each in shown if not each.status & SPIKE] or shown:
            hours[(each.time_ms - data_ms) // HOUR_MS].append(each.value or 0.0)
        mean = _number(fmean(map(fmean, hours.values())))  # a day is the mean of its hours
        if self._means_only:
            return {"Avg": mean} | flag
        return {"Min": _number(min(values)), "Avg": mean, "Max": _number(max(values))} | flag

    def _flag(self, readings: list[Reading], good: list[Reading], every_ms: int | None) -> str:
        if len(good) < self._enough * len(readings):
            if any(each.status & MAINTENANCE for each in readings):
                return "M"
            failed = any(each.value is not None and not usable(each.status) for each in readings)
            return "D" if failed else self._letters.no_data
        if self.length_ms == DAY_MS and not _cover_a_day(good, every_ms):
            return self._letters.no_data
        if any(each.status & ESTIMATED for each in good):
            return "S"
        qualifiers = {each.status & QUALIFIER_BITS for each in good}
        if ABOVE in qualifiers:
            return "T"
        return self._letters.under_range if qualifiers <= {BELOW, NOT_DETECTED} else "N"


def _cover_a_day(readings: list[Reading], every_ms: int | None) -> bool:
    """Whether enough of those due are there. Where the station does not say how many that is, their spacing does."""
    gaps_ms = [later.time_ms - earlier.time_ms for earlier, later in pairwise(readings)]
    return len(readings) * (every_ms or median_low(gaps_ms or [0])) >= _ENOUGH * DAY_MS


def _counted(value: float | None, status: int, convert: Callable[[float], float]) -> float | None:
    """In the factor's unit. A non-detect counts as half its limit, or as zero where no limit was given."""
    if status & QUALIFIER_BITS in (BELOW, NOT_DETECTED):
        value = (value or 0.0) / 2
    return convert(value) if value is not None and abs(value) < 1e15 else None


def _number(value: float) -> str:
    """Seven significant digits at most, and never an exponent."""
    return f"{Decimal(f'{round(value, 12) + 0.0:.7g}'):f}"
