"""A forecaster's bundle in memory, and what follows from its training data."""

from datetime import datetime
from math import floor, log10
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from station_agent.forecasting import plausible
from station_agent.forecasting.archive import Archive, Expected
from station_agent.forecasting.known import Climate, Known, know
from station_agent.forecasting.periods import LONGEST_HORIZON, ordinal
from station_agent.forecasting.plausible import Limits
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Manifest, Period


class Details(Struct, frozen=True, kw_only=True):
    """The manifest's `details`."""

    horizon: Annotated[int, Meta(ge=1, le=LONGEST_HORIZON)]
    climates: list[Climate]  # per driver
    foreseen: list[str]  # the drivers that are known ahead
    warm_up_from: str  # ISO date of the first row of the arrays `history` and `hindcasts`
    usual_change: Annotated[float, Meta(gt=0)]  # the target's root mean square change in one period
    level_range: tuple[float, float]  # in training
    dries_up: bool  # the target is a flow or the like, which stops at zero
    rain: dict[str, float]  # the mean of each driver that is rain; intervals widen after it
    method: dict[str, Any]  # whatever the method needs beside its programs and arrays
    zone: str | None = None  # of a model of hours, if its training data had one; see hours.HourClock
    dip_days: int | None = None  # the usual days between levels, if they are not daily; see between_dips
    expected: Expected | None = None  # if it was trained on an archive of weather forecasts
    long_range: dict[str, Any] | None = None  # the hydrological model; see long_range.fitted
    no_long_range: str | None = None  # why training could not give it one


class Model(Struct, frozen=True):
    bundle: Bundle
    details: Details

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest

    @property
    def period(self) -> Period:
        return self.manifest.period or "day"

    @property
    def horizon(self) -> int:
        return self.details.horizon

    @property
    def trained_until(self) -> int:
        """The first period that training did not see."""
        return self.warm_up.end

    @property
    def warm_up(self) -> PeriodSeries:
        """The end of the training data, which the bundle carries and every replay starts from."""
        start = ordinal(datetime.fromisoformat(self.details.warm_up_from), self.period)
        names = tuple(each.name for each in self.manifest.inputs)
        forecasts = {name: Archive(start, self.bundle.arrays["forecasts"][at]) for at, name in enumerate(self.archived)}
        return PeriodSeries(self.period, start, names, self.bundle.arrays["history"], forecasts)

    @property
    def archived(self) -> list[str]:
        """The drivers that it takes weather forecasts of."""
        return sorted(self.details.expected.reach) if self.details.expected else []

    def widening(self, known: Known) -> Floats:
        """How many times wider each (rows, horizon) interval is for the weather forecasts that are missing."""
        expected, steps = self.details.expected, np.arange(1, self.horizon + 1)
        if not expected:
            return np.ones((len(known), self.horizon))
        shares = []
        for column, given in known.forecast.items():
            usual = steps <= expected.reach[known.names[column]]
            shares.append(np.cumsum(usual & ~given, axis=1) / np.maximum(np.cumsum(usual), 1))
        return np.asarray(1 + np.max(shares, axis=0) * (np.array(expected.widening) - 1))

    def level_limits(self) -> Limits:
        """The lowest and highest plausible level, on the training data's datum."""
        level = self.warm_up.values[:, 0]
        found = plausible.level_limits(level, plausible.doubt_of(level, self.period))
        return _holding(found, *self.details.level_range)

    def driver_limits(self) -> list[Limits]:
        """The lowest and highest plausible value of each driver."""
        limits = []
        columns = self.warm_up.values[:, 1:].T
        for driver, climate, values in zip(self.manifest.inputs[1:], self.details.climates, columns, strict=True):
            if len(np.unique(values[~np.isnan(values)])) < 2:  # it was dead or idle at the end of training
                values = np.array([climate.lowest, climate.highest])
            found = plausible.driver_limits(values, driver.name, driver.unit, self.period)
            limits.append(_holding(found, climate.lowest, climate.highest))
        return limits

    def floor(self, level: Floats) -> Floats:
        """The lowest that a forecast from each level can be: zero for a flow, and otherwise no limit."""
        return np.where(self.details.dries_up & (level >= 0), 0, -np.inf)

    def rounded(self, levels: Floats) -> Floats:
        """Levels rounded to about a ten-thousandth of a usual change. Further digits differ between machines."""
        return levels.round(4 - floor(log10(self.details.usual_change))) + 0.0  # adding zero turns -0.0 into 0.0

    def know(self, series: PeriodSeries) -> Known:
        return know(
            series,
            self.manifest.inputs,
            self.details.climates,
            self.horizon,
            self.details.foreseen,
            self.last_issue(series),
            self.archived,
        )

    def last_issue(self, series: PeriodSeries) -> int:
        """The last period to forecast from: that of the last level or, between dips, of the last measured driver."""
        last = int(series.observed()[-1])
        if not self.details.dip_days:
            return last
        if len(series.names) == 1:
            return series.end - 1
        measured = [name not in self.details.foreseen for name in series.names]
        return series.start + int(np.flatnonzero(~np.isnan(series.values[:, measured]).all(axis=1))[-1])


def _holding(limits: Limits, lowest: float, highest: float) -> Limits:
    """Limits drawn from the warm-up, widened to hold the range of the whole training period."""
    return min(limits[0], lowest), max(limits[1], highest)
