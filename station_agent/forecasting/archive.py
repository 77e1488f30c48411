"""Weather forecasts as they were issued, so that each period sees only those that existed by its end."""

from collections.abc import Mapping
from datetime import date

import numpy as np
from msgspec import Struct

from station_agent.forecasting.periods import ordinal
from station_agent.models.manifest import Period
from station_agent.models.program import Floats

# One driver's forecasts, oldest first: the period in which each was issued, and its values.
Issues = list[tuple[date, Mapping[date, float]]]

# In periods since it was issued, how old a forecast may be before it is called old, and before it is not used.
FRESH_FOR: dict[Period, int] = {"hour": 24, "day": 0}
_USED_FOR: dict[Period, int] = {"hour": 48, "day": 2}


class Archive(Struct, frozen=True):
    """What was expected of one driver. Row t, column h - 1 is the newest value for t + h that was issued by t."""

    start: int  # the first row's period
    values: Floats  # (rows, horizon); NaN where there was none
    issued: tuple[int, ...] = ()  # the periods in which forecasts were issued, in order, where they are known

    @classmethod
    def of(cls, issues: Issues, period: Period, horizon: int) -> "Archive":
        numbers, rows = [ordinal(issued, period) for issued, _ in issues], _USED_FOR[period] + 1
        start = min(numbers, default=1)
        values = np.full((max(numbers, default=1) - start + rows, horizon), np.nan)
        for number, (_, coming) in zip(numbers, issues, strict=True):
            by_lead = np.full(rows - 1 + horizon, np.nan)
            for target, value in coming.items():
                if 0 <= (place := ordinal(target, period) - number - 1) < len(by_lead):
                    by_lead[place] = value
            newer = np.lib.stride_tricks.sliding_window_view(by_lead, horizon)
            np.copyto(values[number - start : number - start + rows], newer, where=~np.isnan(newer))
        return cls(start, values, tuple(numbers))

    def between(self, start: int, end: int) -> Floats:
        """Exactly these rows."""
        values = np.full((end - start, self.values.shape[1]), np.nan)
        first, last = max(start, self.start), min(end, self.start + len(self.values))
        if first < last:
            values[first - start : last - start] = self.values[first - self.start : last - self.start]
        return values

    def over(self, other: "Archive") -> "Archive":
        """This archive, with what it lacks taken from `other`."""
        if not self.issued:
            return other
        start = min(self.start, other.start)
        end = max(each.start + len(each.values) for each in (self, other))
        upper, lower = self.between(start, end), other.between(start, end)
        return Archive(start, np.where(np.isnan(upper), lower, upper), self.issued)


class Expected(Struct, frozen=True, kw_only=True):
    """What a model that was trained on an archive knows of its forecasts."""

    reach: dict[str, int]  # per driver: how many steps ahead its forecasts usually went
    roles: dict[str, str]  # per driver
    widening: list[float]  # per horizon: how many times larger the errors are without any forecast
