"""One channel's readings of a month as arrays, and how much of the month they cover.

A fast channel comes a day at a time, so whatever is worked out from readings is added up part by part.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import ceil
from statistics import median_low
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from station_agent.config.schema import Config
from station_agent.forecasting.daily import usual_step_ms
from station_agent.records import FLAG_BITS, SET_ASIDE, SPIKE, SUSPECT, WHOLE_DAY, WORST_USABLE
from station_agent.store import changes, queries
from station_agent.store.channel_record import ChannelRecord, Range
from station_agent.store.daily_reader import MARGIN_DAYS, unmarked_spikes
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from station_deploy.office.report.figures import IntervalIs
from station_deploy.office.report.months import Month
from station_deploy.office.report.settings import Rules

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.void]
Interval = tuple[int | None, IntervalIs]

_ROW = np.dtype([("time", "i8"), ("channel", "i4"), ("value", "f8"), ("status", "i4")])
ROWS_AT_ONCE = 200_000
_MARGIN_MS = MARGIN_DAYS * DAY_MS + HOUR_MS
_FEW = 50  # with fewer readings than this, a month alone does not show their interval
_SAMPLE_A_DAY = 2000  # readings, from which a day's interval is judged
_LOOK_BACK_MS = 400 * DAY_MS
_COMMISSIONING_MS = 7 * DAY_MS
_EARLY = 0.75  # a reading that follows the last within this share of the interval is an extra one


class Series:
    """A channel's month, and what was due in it."""

    def __init__(self, channel: StoredChannel, edges_ms: list[int], interval: Interval) -> None:
        self.channel, self.edges_ms, self.day_count = channel, edges_ms, len(edges_ms) - 1
        self.interval_ms, self.interval_is = interval
        self.due = max(1, round((edges_ms[-1] - edges_ms[0]) / self.interval_ms)) if self.interval_ms else None

    def of_due(self, filled: Floats) -> int | None:
        """How many of the readings that were due are there, given `Readings.filled`."""
        return None if self.due is None else min(self.due, round(float(filled.sum())))

    def valid_days(self, filled: Floats, rules: Rules) -> Mask:
        """The days that have enough of the readings that were due, given `Readings.filled`."""
        if not self.interval_ms or self.interval_ms >= DAY_MS:
            return filled > 0
        return np.asarray(filled >= rules.day_percent / 100 * np.diff(self.edges_ms) / self.interval_ms - 1e-9)

    def days_needed(self, rules: Rules) -> int:
        """A channel that is read weekly has only so many days to give."""
        return ceil(rules.month_percent / 100 * min(self.day_count, self.due or self.day_count) - 1e-9)


class Readings:
    """Some whole days of a series. Values are corrected, and NaN where there is none."""

    def __init__(self, series: Series, rows: Rows, around: Rows | None = None) -> None:
        self._series = series
        self.around = around  # if this is the whole month: its rows, with those on which its daily values depend
        self.times: Ints = np.ascontiguousarray(rows["time"])
        self.values: Floats = rows["value"]
        self.status: Ints = rows["status"]
        self.valid = is_valid(self.status)
        self.day: Ints = np.searchsorted(series.edges_ms, self.times, "right") - 1  # of the month, from 0

    def marked(self, bit: int) -> Mask:
        return np.asarray(self.status & bit != 0)

    def by_day(self, chosen: Mask, weights: Floats | None = None) -> Floats:
        """How many of the chosen readings each day has, or the sum of their weights."""
        return np.bincount(self.day[chosen], weights, self._series.day_count).astype(np.float64)

    def filled(self, chosen: Mask) -> Floats:
        """Of each day's due readings. An extra reading counts for its share of the interval, and a table's row for
        its day. Counting slots of the clock instead would lose readings that waver about a slot's edge."""
        edges_ms, interval_ms = self._series.edges_ms, self._series.interval_ms
        if not interval_ms:
            return self.by_day(chosen)
        shares = np.diff(self.times[chosen], prepend=edges_ms[0] - interval_ms) / interval_ms
        shares[shares >= _EARLY] = 1
        most = np.maximum(1, np.ceil(np.diff(edges_ms) / interval_ms))
        if interval_ms <= DAY_MS:
            shares[np.diff(self.day[chosen], prepend=-1) > 0] = 1  # a day's first is never an extra one
            shares[self.marked(WHOLE_DAY)[chosen]] = most.max()
        return np.asarray(np.minimum(self.by_day(chosen, shares), most))


class Adding(Protocol):
    def add(self, readings: Readings) -> None: ...


class DailyExtremes:
    def __init__(self, series: Series) -> None:
        self.lows: list[float | None] = [None] * series.day_count
        self.highs: list[float | None] = [None] * series.day_count

    def add(self, days: Ints, values: Floats) -> None:
        firsts = np.flatnonzero(np.diff(days, prepend=-1))
        lows, highs = (pick.reduceat(values, firsts).tolist() for pick in (np.minimum, np.maximum))
        for day, low, high in zip(days[firsts].tolist(), lows, highs, strict=True):
            self.lows[day], self.highs[day] = low, high


def read(
    db: sqlite3.Connection, config: Config, channels: Sequence[StoredChannel], month: Month, *, for_days: bool = True
) -> Iterator[tuple[Series, Iterable[Readings]]]:
    """Each channel's month, and its parts in time order. `for_days`: with `Readings.around`, where that fits.

    The channels are read together, in one pass, or one by one where that would fill the memory.
    """
    edges_ms = month.edges_ms(config.zone)
    period = edges_ms[0], edges_ms[-1]
    wanted = around(period) if for_days else period

    def day_by_day(channel: StoredChannel, most: int = -1) -> Iterator[Rows]:
        return (rows_of(db, [channel], day, most)[0] for day in pairwise(edges_ms))

    large = is_large(db, wanted)
    for group in [[each] for each in channels] if large else [list(channels)]:
        for channel, rows in zip(group, rows_of(db, group, wanted, ROWS_AT_ONCE if large else -1), strict=True):
            if large and len(rows) == ROWS_AT_ONCE:
                samples = day_by_day(channel, _SAMPLE_A_DAY)
                interval = _stated(config, channel) or _inferred(db, channel, np.concatenate(list(samples)), edges_ms)
                series = Series(channel, edges_ms, interval)
                yield series, map(partial(Readings, series), day_by_day(channel))
            else:
                own = rows[slice(*np.searchsorted(rows["time"], period))]
                if not len(own) and _is_absent(db, config, channel, period[1]):
                    interval = None, "absent"
                else:
                    interval = _stated(config, channel) or _inferred(db, channel, own, edges_ms)
                series = Series(channel, edges_ms, interval)
                yield series, [Readings(series, own, rows if for_days else None)]


def add_up(parts: Iterable[Readings], *tallies: Adding) -> None:
    for part in parts:
        for tally in tallies:
            tally.add(part)


def around(period: Range) -> Range:
    return period[0] - _MARGIN_MS, period[1] + _MARGIN_MS


def rows_of(db: sqlite3.Connection, channels: Sequence[StoredChannel], period: Range, most: int = -1) -> list[Rows]:
    """Of each channel, among the `most` first of them all."""
    if not (ids := [each.id for each in channels]):
        return []
    sql = f"""SELECT time, channel, value, status FROM {_source(db, period)}
        WHERE time >= ? AND time < ? AND {changes.channel_filter(ids)} ORDER BY time LIMIT ?"""
    rows = np.fromiter(db.execute(sql, (*period, most)), _ROW)
    suspect_ms = rows["time"][rows["status"] & (FLAG_BITS | SPIKE) == SUSPECT]
    spikes = unmarked_spikes(db, ids, int(suspect_ms[0]), int(suspect_ms[-1]) + 1) if len(suspect_ms) else []
    found = [rows] if len(ids) == 1 else [rows.compress(rows["channel"] == number) for number in ids]
    for number, own in zip(ids, found, strict=True):
        own["status"][np.searchsorted(own["time"], [time_ms for time_ms, of in spikes if of == number])] |= SPIKE
    return found


def is_large(db: sqlite3.Connection, period: Range) -> bool:
    return changes.stop_after(db, *period, ROWS_AT_ONCE) < period[1]


def is_valid(status: Ints) -> Mask:
    """`records.usable`, for many."""
    return np.asarray((status & FLAG_BITS <= WORST_USABLE) & (status & SET_ASIDE == 0))


def _source(db: sqlite3.Connection, period: Range) -> str:
    """The view takes twice as long as its table, and is the same where no operator has touched the period."""
    touching = "WHERE stop > ?1 AND start < ?2"
    sql = f"SELECT 1 FROM corrections {touching} UNION ALL SELECT 1 FROM maintenance {touching}"
    return "corrected" if db.execute(sql, period).fetchone() else "raw_readings"


def _stated(config: Config, channel: StoredChannel) -> Interval | None:
    if channel.name in config.channels:
        if config.held_by(channel.name):
            return DAY_MS, "held"
        if stated_ms := config.expected_ms(channel.name):
            return stated_ms, "stated"
    return None


def _inferred(db: sqlite3.Connection, channel: StoredChannel, rows: Rows, edges_ms: list[int]) -> Interval:
    measured = rows["time"][rows["status"] & WHOLE_DAY == 0]
    if len(measured) >= _FEW:
        step_ms = _usual_interval(measured, edges_ms)
    else:
        before = queries.latest(db, channel.id, _FEW, before_ms=edges_ms[0], since_ms=edges_ms[0] - _LOOK_BACK_MS)
        times = [*(reading.time_ms for reading in before), *rows["time"].tolist()]
        if len(times) < 4:
            return None, "unknown"
        step_ms = median_low(later - earlier for earlier, later in pairwise(times))
    return _round_interval(step_ms), "inferred"


def _is_absent(db: sqlite3.Connection, config: Config, channel: StoredChannel, stop_ms: int) -> bool:
    """Whether a channel with no reading in the month was out of service, and not dead.

    It was if the station has dropped it and it never read again, or if its first reading ever came well after.
    """
    record = ChannelRecord(db, channel.id)
    later = record.after(stop_ms, 1)
    if channel.name not in config.channels and not later:
        return True
    return bool(later) and later[0][0] > stop_ms + _COMMISSIONING_MS and not record.before(stop_ms, 1)


def _usual_interval(times_ms: Ints, edges_ms: list[int]) -> int:
    """Judged day by day, so that neither many outages nor one storm's burst of reports decides it."""
    gaps_ms = np.diff(times_ms)
    middle_ms = int(np.median(gaps_ms))
    if gaps_ms[np.abs(gaps_ms - middle_ms) <= 0.1 * middle_ms].sum() > (edges_ms[-1] - edges_ms[0]) / 2:
        return middle_ms  # it kept this pace for most of the month
    days = [day for day in np.split(gaps_ms, np.searchsorted(times_ms[1:], edges_ms[1:-1])) if len(day)]
    # A day's only reading tells of the outage before it, and not of the pace.
    return median_low(usual_step_ms(day[:_SAMPLE_A_DAY].tolist()) for day in days if len(day) > 1)


def _round_interval(step_ms: int) -> int:
    """15 minutes for 899.7 s: stamps waver, and the count of due readings should not."""
    for unit_ms in (DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS):
        if (whole_ms := round(step_ms / unit_ms) * unit_ms) and abs(whole_ms - step_ms) <= 0.03 * step_ms:
            return whole_ms
    return step_ms
