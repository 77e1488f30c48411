"""Readings to daily values, by one rule for a station's store and for a table. No NumPy."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from math import fsum
from statistics import median_low

from station_agent.errors import InputError
from station_agent.records import Aggregate
from station_agent.times import DAY_MS, HOUR_MS, from_ms, to_ms

# The share of a day that readings must cover. One storm can be the whole of a day's rain, so a total needs nearly all.
_ENOUGH: dict[Aggregate, float] = {"sum": 0.9, "mean": 0.25, "last": 0.0}
# A reading with no neighbour this near is a day's value in itself.
_ALONE_MS = 20 * HOUR_MS
_ONE_DAY = timedelta(days=1)

Point = tuple[int, float]


def parse_day_starts(text: str) -> time:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time()
    except ValueError:
        raise InputError(f"'{text}' is not a time of day. Write the day's start like 00:00 or 08:00.") from None


def day_bounds(day: date, zone: tzinfo, day_starts: str = "00:00") -> tuple[int, int]:
    """A day is named for the date on which it starts. It has 23 or 25 hours when the clocks change."""
    return _bounds(day, zone, parse_day_starts(day_starts))


def day_of(time_ms: int, zone: tzinfo, day_starts: str = "00:00") -> date:
    return _day_of(time_ms, zone, parse_day_starts(day_starts))


def last_complete_day(now_ms: int, zone: tzinfo, day_starts: str = "00:00") -> date:
    return day_of(now_ms, zone, day_starts) - _ONE_DAY


def daily_values(
    readings: Iterable[Point], aggregate: Aggregate, zone: tzinfo, day_starts: str = "00:00"
) -> dict[date, float]:
    """Each day's value from usable readings in time order. A day with too few of them is left out.

    A total is stamped at the end of its interval, so one on the boundary closes the day before. A row of a daily
    table, which is a reading alone at midnight or on the boundary, is the value of the date it bears.
    """
    boundary = parse_day_starts(day_starts)
    values: dict[date, float] = {}
    table_rows: dict[date, float] = {}
    points: list[Point] = []
    day, start_ms, end_ms, nearest_ms = date.min, 0, 0, 0

    def close_day() -> None:
        if points and _covered_ms(points, nearest_ms) >= _ENOUGH[aggregate] * min(end_ms - start_ms, DAY_MS):
            values[day] = _reduce([value for _, value in points], aggregate)

    for (time_ms, value), gap_before_ms, gap_after_ms in _with_gaps(readings):
        gap_ms = min(gap_before_ms, gap_after_ms)
        if gap_ms >= _ALONE_MS and (local := from_ms(time_ms, zone)).time() in (time(), boundary):
            table_rows[local.date()] = value
            continue
        inside_ms = time_ms - 1 if aggregate == "sum" else time_ms
        if not start_ms <= inside_ms < end_ms:
            close_day()
            day, points, nearest_ms = _day_of(inside_ms, zone, boundary), [], gap_ms
            start_ms, end_ms = _bounds(day, zone, boundary)
        points.append((time_ms, value))
    close_day()
    return dict(sorted((table_rows | values).items()))


def _with_gaps(readings: Iterable[Point]) -> Iterator[tuple[Point, int, int]]:
    """Each reading with the time since the one before and until the next."""
    current, gap_before_ms = None, _ALONE_MS
    for following in readings:
        if current is not None:
            gap_after_ms = following[0] - current[0]
            yield current, gap_before_ms, gap_after_ms
            gap_before_ms = gap_after_ms
        current = following
    if current is not None:
        yield current, gap_before_ms, _ALONE_MS


def _covered_ms(points: list[Point], nearest_ms: int) -> int:
    """Each reading stands for one sampling step. A day's only reading takes that from its nearest neighbour."""
    if len(points) == 1:
        return DAY_MS if nearest_ms >= _ALONE_MS else nearest_ms
    gaps_ms = [later[0] - earlier[0] for earlier, later in pairwise(points)]
    step_ms = median_low(gaps_ms)
    return step_ms + sum(gap_ms if gap_ms < 1.5 * step_ms else step_ms for gap_ms in gaps_ms)


def _reduce(values: list[float], aggregate: Aggregate) -> float:
    if aggregate == "last":
        return values[-1]
    return fsum(values) / (1 if aggregate == "sum" else len(values))


def _bounds(day: date, zone: tzinfo, boundary: time) -> tuple[int, int]:
    return to_ms(datetime.combine(day, boundary, zone)), to_ms(datetime.combine(day + _ONE_DAY, boundary, zone))


def _day_of(time_ms: int, zone: tzinfo, boundary: time) -> date:
    day = from_ms(time_ms, zone).date()
    return day if time_ms >= to_ms(datetime.combine(day, boundary, zone)) else day - _ONE_DAY
