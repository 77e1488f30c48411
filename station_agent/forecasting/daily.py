"""Readings to daily values, by one rule for a station's store and for a table. No NumPy."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import accumulate
from math import fsum, remainder
from operator import sub

from station_agent.errors import InputError
from station_agent.records import Aggregate
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms, to_ms

# The share of a day that readings must cover. One storm can be the whole of a day's rain, so a total needs nearly all.
ENOUGH_FOR_A_TOTAL, _ENOUGH_FOR_A_MEAN = 0.9, 0.25
# A reading with no neighbour this near is a day's value in itself.
ALONE_MS = 20 * HOUR_MS
# A total may be stamped when it arrives, a little after its interval ended: by a tenth of the interval, up to this.
LATEST_STAMP_MS = 10 * MINUTE_MS
_ONE_DAY = timedelta(days=1)

Point = tuple[int, float]


@cache
def parse_day_starts(text: str) -> time:
    try:
        return datetime.strptime(text.strip(), "%H:%M").time()
    except ValueError:
        raise InputError(f"'{text}' is not a time of day. Write the day's start like 00:00 or 08:00.") from None


def day_bounds(day: date, zone: tzinfo, day_starts: str = "00:00") -> tuple[int, int]:
    """The start and end of the day that starts on this date. It has 23 or 25 hours when the clocks change."""
    boundary = parse_day_starts(day_starts)
    return to_ms(datetime.combine(day, boundary, zone)), to_ms(datetime.combine(day + _ONE_DAY, boundary, zone))


def day_of(time_ms: int, zone: tzinfo, day_starts: str = "00:00") -> date:
    day = from_ms(time_ms, zone).date()
    return day if time_ms >= day_bounds(day, zone, day_starts)[0] else day - _ONE_DAY


def last_complete_day(now_ms: int, zone: tzinfo, day_starts: str = "00:00") -> date:
    return day_of(now_ms, zone, day_starts) - _ONE_DAY


def daily_values(
    readings: Iterable[Point],
    aggregate: Aggregate,
    zone: tzinfo,
    day_starts: str = "00:00",
    whole_days_ms: Container[int] = (),
) -> dict[date, float]:
    """Each day's value from usable readings in time order. A day with too few of them is left out.

    A total is stamped at the end of its interval, so one on the boundary closes the day before. A row of a daily
    table is the value of the date it bears, unless a sensor measured that day. The two are never mixed.
    `whole_days_ms` are the times of the readings that are known to be such rows.
    """
    days = days_of(list(readings), aggregate, zone, day_starts, whole_days_ms)
    return {day: value for day, (_, value) in days.items() if value is not None}


def days_of(
    points: Sequence[Point], aggregate: Aggregate, zone: tzinfo, day_starts: str, whole_days_ms: Container[int]
) -> dict[date, tuple[Sequence[int], float | None]]:
    """For each day that has readings, their positions, and the value of `daily_values` or None."""
    rows = _table_rows([time_ms for time_ms, _ in points], zone, whole_days_ms)
    days: dict[date, tuple[Sequence[int], float | None]] = {day: ((at,), points[at][1]) for at, day in rows.items()}
    places = [at for at in range(len(points)) if at not in rows] if rows else range(len(points))
    measured = [points[at] for at in places] if rows else points
    for day, own, value in _measured_days(measured, aggregate, zone, day_starts):
        if value is not None or day not in days:
            days[day] = places[own.start : own.stop], value
    return dict(sorted(days.items()))


def counted_at_ms(time_ms: int, before_ms: int) -> int:
    """A moment in the day that a total counts for. `before_ms` is the time since the reading before."""
    return time_ms - 1 - min(before_ms // 10, LATEST_STAMP_MS)


def day_value(total: float, count: int, aggregate: Aggregate) -> float:
    """A sum or a mean, without the last digits, which depend on the order of adding."""
    return float(f"{total / (1 if aggregate == 'sum' else count):.12g}")


def _table_rows(times_ms: Sequence[int], zone: tzinfo, whole_days_ms: Container[int]) -> dict[int, date]:
    """The readings, by position, that are rows of a daily table or plan: at midnight, and marked so or alone."""
    midnights, at = {}, 0
    while at < len(times_ms):
        local = from_ms(times_ms[at], zone)
        if local.time() == time():
            midnights[at] = local.date()
            at += 1
        else:
            at = bisect_left(times_ms, to_ms(datetime.combine(local.date() + _ONE_DAY, time(), zone)), at + 1)
    marked = {at for at in midnights if times_ms[at] in whole_days_ms}
    alone = {at for at in midnights.keys() - marked if min(intervals_ms(times_ms[max(0, at - 1) : at + 2])) >= ALONE_MS}

    def ends_a_table(at: int) -> bool:
        """Whether it is a table's first or last row, which may have a sensor's readings close on the other side."""
        return any(at + step in alone and (midnights[at + step] - midnights[at]).days == step for step in (-1, 1))

    return {at: day for at, day in midnights.items() if at in marked or at in alone or ends_a_table(at)}


def intervals_ms(times_ms: Sequence[int]) -> list[int]:
    """The interval before each reading, and the one after the last. None is taken as longer than a day."""
    return [DAY_MS, *[gap_ms if gap_ms < DAY_MS else DAY_MS for gap_ms in map(sub, times_ms[1:], times_ms)], DAY_MS]


def _measured_days(
    points: Sequence[Point], aggregate: Aggregate, zone: tzinfo, day_starts: str
) -> Iterator[tuple[date, range, float | None]]:
    times_ms, values = [time_ms for time_ms, _ in points], [value for _, value in points]
    gaps_ms = intervals_ms(times_ms)
    counted_ms = list(map(counted_at_ms, times_ms, gaps_ms)) if aggregate == "sum" else times_ms
    first, previous = 0, (date.min, range(0))
    while first < len(points):
        day = day_of(counted_ms[first], zone, day_starts)
        bounds = day_bounds(day, zone, day_starts)
        today = range(first, bisect_left(counted_ms, bounds[1], first + 1))
        yesterday = previous[1] if (day - previous[0]).days == 1 else range(0)
        value = None
        if _is_enough(times_ms, gaps_ms, today, yesterday, aggregate, bounds):
            own = values[today.start : today.stop]
            value = own[-1] if aggregate == "last" else day_value(fsum(own), len(own), aggregate)
        yield day, today, value
        first, previous = today.stop, (day, today)


def _is_enough(
    times_ms: list[int],
    gaps_ms: list[int],
    today: range,
    yesterday: range,
    aggregate: Aggregate,
    bounds: tuple[int, int],
) -> bool:
    """Whether the readings cover enough of the day. `today` and `yesterday` are the positions of those days' ones."""
    if aggregate == "last":
        return True
    if min(gaps_ms[today.start : today.start + 2]) >= ALONE_MS:
        return len(today) == 1 or aggregate == "mean"  # two such totals are two days' rain
    if aggregate == "mean" and 0 < len(yesterday) <= 2 * len(today):
        return True  # the sensor's usual day, however short
    start_ms, end_ms = bounds
    recent_ms = [gap_ms for gap_ms in gaps_ms[today.start - len(yesterday) : today.stop] if gap_ms < DAY_MS]
    step_ms = usual_step_ms(recent_ms or [gaps_ms[today.start + 1]])
    # An interval of nearly two steps has lost a reading, and so has a day that ends a whole step after its last.
    lost_ms = sum(
        max(0, min(gaps_ms[at], times_ms[at] - start_ms) - step_ms) for at in today if gaps_ms[at] > 1.9 * step_ms
    )
    if (tail_ms := end_ms - times_ms[today[-1]]) > 0.95 * step_ms:
        lost_ms += tail_ms if aggregate == "sum" else tail_ms - step_ms
    return 1 - lost_ms / (end_ms - start_ms) >= (ENOUGH_FOR_A_TOTAL if aggregate == "sum" else _ENOUGH_FOR_A_MEAN)


def usual_step_ms(gaps_ms: list[int]) -> int:
    """The interval at which a sensor spends most of its time, which a burst of reports in a storm does not change."""
    outages = min(2, (len(gaps_ms) + 1) // 3)
    gaps_ms = sorted(gaps_ms)[: len(gaps_ms) - outages]
    elapsed_ms = list(accumulate(gaps_ms))
    step_ms = gaps_ms[bisect_right(elapsed_ms, elapsed_ms[-1] / 2, hi=len(gaps_ms) - 1)]
    # A sensor on a clock that loses many of its readings leaves only multiples of its beat.
    beat_ms = gaps_ms[len(gaps_ms) // 4]
    on_a_clock = all(abs(remainder(gap_ms, beat_ms or 1)) < beat_ms / 10 for gap_ms in gaps_ms)
    return beat_ms if on_a_clock and len(gaps_ms) >= 8 and step_ms <= 4 * beat_ms else step_ms
