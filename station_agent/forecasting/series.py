"""A target and its drivers, one row per hour, day, month or year."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import pairwise
from statistics import fmean, median_low

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.forecasting.archive import Archive
from station_agent.forecasting.periods import days_in, first_day, ordinal
from station_agent.models.manifest import Input, Period
from station_agent.records import Aggregate

Floats = NDArray[np.float64]
Days = Mapping[date, float]  # for a model of hours, the hours

# The share of a month's or year's days that a total needs. The rest are taken to be like them.
_ENOUGH_FOR_A_TOTAL = 0.9


class PeriodSeries(Struct, frozen=True):
    """A target and its drivers on a regular calendar. Every period from `start` on has a row, even in a gap."""

    period: Period
    start: int  # the first row's period, as periods.ordinal counts
    names: tuple[str, ...]  # the target first
    values: Floats  # (rows, names); NaN is a gap
    forecasts: dict[str, Archive] = {}  # of the drivers that have an archive

    def __len__(self) -> int:
        return len(self.values)

    @property
    def end(self) -> int:
        """The period after the last row."""
        return self.start + len(self)

    def dates(self) -> list[date]:
        return [first_day(number, self.period) for number in range(self.start, self.end)]

    def between(self, start: int, end: int) -> "PeriodSeries":
        """Exactly these periods, with gaps where the series has no row."""
        values = np.full((max(0, end - start), len(self.names)), np.nan)
        first, last = max(start, self.start), min(end, self.end)
        if first < last:
            values[first - start : last - start] = self.values[first - self.start : last - self.start]
        return PeriodSeries(self.period, start, self.names, values, self.forecasts)

    def until(self, day: date) -> "PeriodSeries":
        """The series without the rows dated `day` or later. A month or year is dated by its first day."""
        end = ordinal(day, self.period)
        if day != first_day(end, self.period) and (self.period != "hour" or isinstance(day, datetime)):
            end += 1
        return self.between(self.start, min(end, self.end))

    def over(self, other: "PeriodSeries") -> "PeriodSeries":
        """This series, with its gaps and the periods it lacks taken from `other`."""
        start, end = min(self.start, other.start), max(self.end, other.end)
        upper, lower = self.between(start, end).values, other.between(start, end).values
        forecasts = other.forecasts | {
            name: own.over(other.forecasts.get(name, own)) for name, own in self.forecasts.items()
        }
        return PeriodSeries(self.period, start, self.names, np.where(np.isnan(upper), lower, upper), forecasts)

    def raised(self, height: float) -> "PeriodSeries":
        """The series with `height` added to the target, as on another datum."""
        values = self.values.copy()
        values[:, 0] += height
        return PeriodSeries(self.period, self.start, self.names, values, self.forecasts)

    def observed(self) -> NDArray[np.intp]:
        """The periods in which the target has a value."""
        return self.start + np.flatnonzero(~np.isnan(self.values[:, 0]))


def from_days(daily: Mapping[str, Days], inputs: Sequence[Input], period: Period) -> PeriodSeries:
    """The inputs' daily values as one series. An input that `daily` lacks is all gaps."""
    columns = [_as_arrays(_by_period(daily.get(each.name, {}), each.aggregate or "mean", period)) for each in inputs]
    start = min((int(numbers.min()) for numbers, _ in columns if len(numbers)), default=1)
    end = max((int(numbers.max()) + 1 for numbers, _ in columns if len(numbers)), default=1)
    values = np.full((end - start, len(inputs)), np.nan)
    for position, (numbers, column) in enumerate(columns):
        values[numbers - start, position] = column
    values[np.isinf(values)] = np.nan
    return PeriodSeries(period, start, tuple(each.name for each in inputs), values)


def step_days(days: Days) -> int:
    """The usual number of days between values."""
    return median_low([(later - earlier).days for earlier, later in pairwise(sorted(days))] or [1])


def _as_arrays(column: dict[int, float]) -> tuple[NDArray[np.intp], Floats]:
    """The periods and the values as two arrays, which take a tenth of the memory of the dictionary."""
    return np.fromiter(column, np.intp), np.fromiter(column.values(), np.float64)


def _by_period(days: Days, aggregate: Aggregate, period: Period) -> dict[int, float]:
    """Daily values as one value a period. A total that lacks a few of its days is scaled up for them."""
    if period in ("hour", "day"):
        return {ordinal(day, period): value for day, value in days.items()}
    groups: dict[int, list[float]] = defaultdict(list)
    for day in sorted(days):
        groups[ordinal(day, period)].append(days[day])
    if aggregate != "sum":
        return {number: fmean(group) if aggregate == "mean" else group[-1] for number, group in groups.items()}
    totals, step = {}, step_days(days)
    for number, group in groups.items():
        whole = max(1, round(days_in(number, period) / step)) if len(days) > 1 else 1
        if len(group) >= _ENOUGH_FOR_A_TOTAL * whole:
            totals[number] = fmean(group) * max(whole, len(group))
    return totals
