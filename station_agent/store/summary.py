"""What a channel's usable readings come to in an hour, a day or a month. Spikes are no part of it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from math import fsum

from msgspec import Struct

from station_agent.forecasting.daily import ENOUGH_FOR_A_TOTAL, Point, day_value
from station_agent.forecasting.periods import days_in, ordinal
from station_agent.records import ABOVE, BELOW, NOT_DETECTED, QUALIFIER_BITS, Aggregate

QUALIFIED_SQL = f"channel, time, value, status & {QUALIFIER_BITS}"  # a channel, and what `ChannelRows.add` takes


class Summary(Struct, gc=False):
    value: float | None  # the mean, total or last value, with "<" readings at their limit; None if they are too few
    count: int  # of readings
    low: float | None = None  # these two leave out the non-detects
    high: float | None = None
    non_detects: int = 0
    qualifier: int = 0  # of the value
    days: int = 0  # of a month: those that have a value


class ChannelRows(Struct):
    """One channel's usable readings, in time order."""

    points: list[Point] = []  # those with a figure
    qualifiers: list[int] = []  # of the points
    undetected_ms: list[int] = []  # the times of the bare NDs

    def add(self, time_ms: int, value: float | None, qualifier: int) -> None:
        if value is not None:
            self.points.append((time_ms, value))
            self.qualifiers.append(qualifier)
        elif qualifier == NOT_DETECTED:
            self.undetected_ms.append(time_ms)

    def summary(self, places: Sequence[int], value: float | None, undetected: int, aggregate: Aggregate) -> Summary:
        """Of the points at these positions, whose value is known, and of `undetected` bare NDs beside them."""
        values, qualifiers = [self.points[at][1] for at in places], [self.qualifiers[at] for at in places]
        if not (undetected or any(qualifiers)):
            return Summary(value, len(values), min(values), max(values))
        detected = [each for each, qualifier in zip(values, qualifiers, strict=True) if not qualifier & BELOW]
        count = len(values) + undetected
        qualifier = _qualifier_of(qualifiers or [NOT_DETECTED], aggregate) if value is not None or not values else 0
        low, high = min(detected, default=None), max(detected, default=None)
        return Summary(value, count, low, high, count - len(detected), qualifier)


def month_of(days: Mapping[date, Summary], aggregate: Aggregate) -> Summary:
    """The mean, total or last of one month's daily values. A total needs 90% of the days, and is not scaled up."""
    ordered = [days[day] for day in sorted(days)]
    known = [day for day in ordered if day.value is not None or day.qualifier]
    values = _present(day.value for day in known)
    month = Summary(
        None,
        sum(day.count for day in ordered),
        min(_present(day.low for day in ordered), default=None),
        max(_present(day.high for day in ordered), default=None),
        sum(day.non_detects for day in ordered),
        days=len(known),
    )
    if known and (aggregate != "sum" or len(known) >= _days_for_a_total(min(days))):
        month.qualifier = _qualifier_of([day.qualifier for day in known], aggregate)
        if aggregate == "last":
            month.value = known[-1].value
        elif values:
            month.value = day_value(fsum(values), len(values), aggregate)
    return month


def _days_for_a_total(day: date) -> float:
    return ENOUGH_FOR_A_TOTAL * days_in(ordinal(day, "month"), "month")


def _qualifier_of(qualifiers: Sequence[int], aggregate: Aggregate) -> int:
    """A value is "<" only if all its parts are, since a grade counts "<3" as nothing. With one ">" it is ">"."""
    if aggregate == "last":
        return qualifiers[-1]
    kinds = set(qualifiers)
    return ABOVE if ABOVE in kinds else 0 if 0 in kinds else BELOW if BELOW in kinds else NOT_DETECTED


def _present(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
