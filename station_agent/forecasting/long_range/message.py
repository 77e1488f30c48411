"""The published outlook. No NumPy: the resident process imports this."""

from typing import Literal

from msgspec import Struct

from station_agent.forecasting.long_range.way_up import TargetIs

MOST_MONTHS = 6

Class = Literal["record_low", "much_below", "below", "normal", "above", "much_above", "record_high"]


class Month(Struct, frozen=True, kw_only=True):
    """A month's mean level, among those of the same calendar month in the other years of the record.

    The percentile, the SGI and the class speak of the water, so low is dry in a depth too. They and the normal band
    are None where the record has too few years.
    """

    month: str  # as 2026-05
    value: float  # measured so far in the present month, and expected in a coming one
    lower: float | None = None  # of the 90% interval of a coming month
    upper: float | None = None
    percentile: float | None = None
    sgi: float | None = None
    standing: Class | None = None
    years: int  # in the ranking, this one included
    normal_lower: float | None = None  # the middle half of the other years lies between these two numbers
    normal_upper: float | None = None


class Outlook(Struct, frozen=True, kw_only=True):
    as_of: str  # the ISO date of the last level
    target_is: TargetIs
    now: Month
    coming: list[Month]
    explained: bool  # whether the drivers explain the site; if not, do not rely on the coming months
    notes: list[str] = []
