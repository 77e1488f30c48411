"""One channel's readings of a month as arrays, and how much of the month they cover."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from math import ceil
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from station_agent.config.schema import Config
from station_agent.forecasting.daily import usual_step_ms
from station_agent.records import FLAG_BITS, SET_ASIDE, WHOLE_DAY, WORST_USABLE
from station_agent.store import changes, queries
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS
from station_deploy.office.report.figures import IntervalIs
from station_deploy.office.report.months import Month
from station_deploy.office.report.settings import Rules

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

_ROW = np.dtype([("time", "i8"), ("channel", "i4"), ("value", "f8"), ("status", "i4")])
_ROWS_AT_ONCE = 400_000
_FEW = 50  # with fewer readings than this, a month alone does not show their interval
_LOOK_BACK_MS = 400 * DAY_MS
_EARLY = 0.75  # a reading that follows the last within this share of the interval is an extra one


class Readings:
    """Corrected values, NaN where there is none."""

    def __init__(
        self,
        channel: StoredChannel,
        rows: NDArray[np.void],
        edges_ms: list[int],
        interval: tuple[int | None, IntervalIs],
    ) -> None:
        self.channel, self.edges_ms = channel, edges_ms
        self.interval_ms, self.interval_is = interval
        self.times: Ints = rows["time"]
        self.values: Floats = rows["value"]
        self.status: Ints = rows["status"]
        self.valid: Mask = (self.status & FLAG_BITS <= WORST_USABLE) & (self.status & SET_ASIDE == 0)
        self.day_count = len(edges_ms) - 1
        self.day: Ints = np.searchsorted(edges_ms, self.times, "right") - 1  # of the month, from 0

    def marked(self, bit: int) -> Mask:
        return np.asarray(self.status & bit != 0)

    def by_day(self, chosen: Mask, weights: Floats | None = None) -> Floats:
        """How many of the chosen readings each day has, or the sum of their weights."""
        return np.bincount(self.day[chosen], weights, self.day_count).astype(np.float64)

    def daily_extremes(self, chosen: Mask, values: Floats) -> tuple[list[float | None], list[float | None]]:
        days = np.split(values[chosen], np.searchsorted(self.day[chosen], range(1, self.day_count)))
        lows, highs = ([float(pick(day)) if len(day) else None for day in days] for pick in (np.min, np.max))
        return lows, highs

    @cached_property
    def due(self) -> int | None:
        if not self.interval_ms:
            return None
        return max(1, round((self.edges_ms[-1] - self.edges_ms[0]) / self.interval_ms))

    def of_due(self, chosen: Mask) -> int | None:
        """How many of the readings that were due these make."""
        return None if self.due is None else min(self.due, round(float(self._filled(chosen).sum())))

    def valid_days(self, chosen: Mask, rules: Rules) -> Mask:
        """The days on which these are enough of the readings that were due."""
        if not self.interval_ms or self.interval_ms >= DAY_MS:
            return self.by_day(chosen) > 0
        needed = rules.day_percent / 100 * np.diff(self.edges_ms) / self.interval_ms
        return np.asarray(self._filled(chosen) >= needed - 1e-9)

    def days_needed(self, rules: Rules) -> int:
        """A channel that is read weekly has only so many days to give."""
        return ceil(rules.month_percent / 100 * min(self.day_count, self.due or self.day_count) - 1e-9)

    def _filled(self, chosen: Mask) -> Floats:
        """Of each day's due readings. An extra reading counts for its share of the interval, and a table's row for
        its day. Counting slots of the clock instead would lose readings that waver about a slot's edge."""
        assert self.interval_ms
        shares = np.diff(self.times[chosen], prepend=self.edges_ms[0] - self.interval_ms) / self.interval_ms
        shares[shares >= _EARLY] = 1
        most = np.maximum(1, np.ceil(np.diff(self.edges_ms) / self.interval_ms))
        if self.interval_ms <= DAY_MS:
            shares[np.diff(self.day[chosen], prepend=-1) > 0] = 1  # a day's first is never an extra one
            shares[self.marked(WHOLE_DAY)[chosen]] = most.max()
        return np.asarray(np.minimum(self.by_day(chosen, shares), most))


def in_groups(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], start_ms: int, stop_ms: int
) -> list[list[StoredChannel]]:
    """The channels together, which takes one pass over the period, or one by one where that would fill the memory."""
    if changes.stop_after(db, start_ms, stop_ms, _ROWS_AT_ONCE) < stop_ms:
        return [[channel] for channel in channels]
    return [list(channels)] if channels else []


def read(db: sqlite3.Connection, config: Config, channels: Sequence[StoredChannel], month: Month) -> Iterator[Readings]:
    edges_ms = month.edges_ms(config.zone)
    period = edges_ms[0], edges_ms[-1]
    for group in in_groups(db, channels, *period):
        sql = f"""SELECT time, channel, value, status FROM {_source(db, period)}
            WHERE time >= ? AND time < ? AND {changes.channel_filter(each.id for each in group)} ORDER BY time"""
        rows = np.fromiter(db.execute(sql, period), _ROW)
        for channel in group:
            own = rows if len(group) == 1 else rows[rows["channel"] == channel.id]
            yield Readings(channel, own, edges_ms, _interval(db, config, channel, own, edges_ms))


def _source(db: sqlite3.Connection, period: tuple[int, int]) -> str:
    """The view takes twice as long as its table, and is the same where no operator has touched the period."""
    touching = "WHERE stop > ?1 AND start < ?2"
    sql = f"SELECT 1 FROM corrections {touching} UNION ALL SELECT 1 FROM maintenance {touching}"
    return "corrected" if db.execute(sql, period).fetchone() else "raw_readings"


def _interval(
    db: sqlite3.Connection, config: Config, channel: StoredChannel, rows: NDArray[np.void], edges_ms: list[int]
) -> tuple[int | None, IntervalIs]:
    if settings := config.channels.get(channel.name):
        if settings.held:
            return DAY_MS, "held"
        if stated_ms := config.expected_ms(channel.name):
            return stated_ms, "stated"
    measured = rows["time"][rows["status"] & WHOLE_DAY == 0]
    if len(measured) >= _FEW:
        # Day by day, so that neither many outages nor one storm's burst of reports decides it.
        days = np.split(np.diff(measured), np.searchsorted(measured[1:], edges_ms[1:-1]))
        steps = [(usual_step_ms(day[:2000].tolist()), len(day)) for day in days if len(day)]
        # A day's only reading tells of the outage before it, unless nearly all readings are such.
        several = [step for step, count in steps if count > 1]
        step_ms = median_low(several if 2 * len(steps) <= len(measured) else [step for step, _ in steps])
    else:
        before = queries.latest(db, channel.id, _FEW, before_ms=edges_ms[0], since_ms=edges_ms[0] - _LOOK_BACK_MS)
        times = [*(reading.time_ms for reading in before), *rows["time"].tolist()]
        if len(times) < 4:
            return None, "unknown"
        step_ms = median_low(later - earlier for earlier, later in pairwise(times))
    return _round_interval(step_ms), "inferred"


def _round_interval(step_ms: int) -> int:
    """15 minutes for 899.7 s: stamps waver, and the count of due readings should not."""
    for unit_ms in (DAY_MS, 3_600_000, 60_000, 1000):
        if (whole_ms := round(step_ms / unit_ms) * unit_ms) and abs(whole_ms - step_ms) <= 0.03 * step_ms:
            return whole_ms
    return step_ms
