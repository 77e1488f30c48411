"""A forecaster's bundle, opened."""

from datetime import date
from math import floor, log10
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from station_agent.forecasting.known import Climate, Known, know
from station_agent.forecasting.periods import LONGEST_HORIZON, PER_YEAR, ordinal
from station_agent.forecasting.series import Floats, Series
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Manifest, Period

# A station's first day or month is only part of one, so it alone cannot show another datum.
_FEWEST_SHARED = 3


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
    def warm_up(self) -> Series:
        """The end of the training data."""
        start = ordinal(date.fromisoformat(self.details.warm_up_from), self.period)
        names = tuple(each.name for each in self.manifest.inputs)
        return Series(self.period, start, names, self.bundle.arrays["history"])

    def datum_offset(self, series: Series) -> float:
        """How far a series' datum lies from that of the training data, as when a sensor was hung anew. Usually 0.

        The days that both have decide. Failing those, only a first level far from any in training shows an offset.
        """
        if self.details.dries_up:
            return 0.0
        trained, level = self.warm_up.values[:, 0], series.between(self.warm_up.start, series.end).values[:, 0]
        differences = level[: len(trained)] - trained[: len(level)]
        if (~np.isnan(differences)).sum() >= _FEWEST_SHARED:
            offset = float(np.nanmedian(differences))
            return offset if abs(offset) > self.details.usual_change else 0.0
        first = next((float(value) for value in level if not np.isnan(value)), trained[-1])
        lowest, highest = self.details.level_range
        # A few months may not have shown what the level can do.
        reach = (highest - lowest) * (1 if len(trained) >= PER_YEAR[self.period] else 10)
        return 0.0 if lowest - reach < first < highest + reach else float(first - trained[-1])

    def over_warm_up(self, series: Series) -> Series:
        """The series, with the end of the training data on its datum for the days that it lacks."""
        return series.over(self.warm_up.raised(self.datum_offset(series)))

    def floor(self, level: Floats) -> Floats:
        """The lowest that a forecast from each level can be."""
        return np.where(self.details.dries_up & (level >= 0), 0, -np.inf)

    def rounded(self, levels: Floats) -> Floats:
        """Without the digits that differ between runtimes and machines, and mean nothing."""
        return levels.round(4 - floor(log10(self.details.usual_change))) + 0.0

    def know(self, series: Series) -> Known:
        return know(series, self.manifest.inputs, self.details.climates, self.horizon, self.details.foreseen)
