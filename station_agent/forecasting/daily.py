"""Readings to daily values, by one rule for a station's store and for a table. No NumPy."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import accumulate
from math import fsum, remainder

from station_agent.errors import InputError
from station_agent.records import Aggregate
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms, to_ms

# The share of a day that readings must cover. One storm can be the whole of a day's rain, so a total needs nearly all.
_ENOUGH_FOR_A_TOTAL, _ENOUGH_FOR_A_MEAN = 0.9, 0.25
# A reading with no neighbour this near is a day's value in itself.
_ALONE_MS = 20 * HOUR_MS
# A total may be stamped when it arrives, a little after its interval ended: by a tenth of the interval, up to this.
_LATEST_STAMP_MS = 10 * MINUTE_MS
_ONE_DAY = timedelta(days=1)

Point = tuple[int, float]
# A time, a value, and the milliseconds since the reading before and until the next, which count up to a day.
_Spaced = tuple[int, float, int, int]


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
    table, which is a reading alone at midnight, is the value of the date it bears.
    """
    boundary = parse_day_starts(day_starts)
    values: dict[date, float] = {}
    days: dict[date, list[_Spaced]] = {}
    start_ms = end_ms = 0
    for reading in _spaced(readings):
        time_ms, value, before_ms, _ = reading
        if _is_alone(reading) and (local := from_ms(time_ms, zone)).time() == time():
            values[local.date()] = value
            continue
        if aggregate == "sum":
            time_ms -= 1 + min(before_ms // 10, _LATEST_STAMP_MS)
        if not start_ms <= time_ms < end_ms:
            day = _day_of(time_ms, zone, boundary)
            (start_ms, end_ms), current = _bounds(day, zone, boundary), days.setdefault(day, [])
        current.append(reading)
    for day, today in days.items():
        if _is_enough(today, days.get(day - _ONE_DAY, []), aggregate, *_bounds(day, zone, boundary)):
            values[day] = _reduce([value for _, value, _, _ in today], aggregate)
    return dict(sorted(values.items()))


def _spaced(readings: Iterable[Point]) -> Iterator[_Spaced]:
    current, before_ms = None, DAY_MS
    for following in readings:
        if current is not None:
            after_ms = min(following[0] - current[0], DAY_MS)
            yield *current, before_ms, after_ms
            before_ms = after_ms
        current = following
    if current is not None:
        yield *current, before_ms, DAY_MS


def _is_alone(reading: _Spaced) -> bool:
    return reading[2] >= _ALONE_MS and reading[3] >= _ALONE_MS


def _is_enough(
    today: list[_Spaced], yesterday: list[_Spaced], aggregate: Aggregate, start_ms: int, end_ms: int
) -> bool:
    if aggregate == "last":
        return True
    if _is_alone(today[0]):
        return len(today) == 1 or aggregate == "mean"  # two such totals are two days' rain
    if aggregate == "mean" and 0 < len(yesterday) <= 2 * len(today):
        return True  # the sensor's usual day, however short
    step_ms = _usual_step_ms([gap_ms for _, _, gap_ms, _ in yesterday + today if gap_ms < DAY_MS] or [today[0][3]])
    # An interval of nearly two steps has lost a reading, and so has a day that ends a whole step after its last.
    lost_ms = sum(
        max(0, min(gap_ms, time_ms - start_ms) - step_ms) for time_ms, _, gap_ms, _ in today if gap_ms > 1.9 * step_ms
    )
    if (tail_ms := end_ms - today[-1][0]) > 0.95 * step_ms:
        lost_ms += tail_ms if aggregate == "sum" else tail_ms - step_ms
    return 1 - lost_ms / (end_ms - start_ms) >= (_ENOUGH_FOR_A_TOTAL if aggregate == "sum" else _ENOUGH_FOR_A_MEAN)


def _usual_step_ms(gaps_ms: list[int]) -> int:
    """The interval at which a sensor spends most of its time, which a burst of reports in a storm does not change."""
    outages = min(2, (len(gaps_ms) + 1) // 3)
    gaps_ms = sorted(gaps_ms)[: len(gaps_ms) - outages]
    elapsed_ms = list(accumulate(gaps_ms))
    step_ms = gaps_ms[bisect_right(elapsed_ms, elapsed_ms[-1] / 2, hi=len(gaps_ms) - 1)]
    # A sensor on a clock that loses many of its readings leaves only multiples of its beat.
    beat_ms = gaps_ms[len(gaps_ms) // 4]
    on_a_clock = all(abs(remainder(gap_ms, beat_ms or 1)) < beat_ms / 10 for gap_ms in gaps_ms)
    return beat_ms if on_a_clock and len(gaps_ms) >= 8 and step_ms <= 4 * beat_ms else step_ms


def _reduce(values: list[float], aggregate: Aggregate) -> float:
    if aggregate == "last":
        return values[-1]
    return fsum(values) / (1 if aggregate == "sum" else len(values))


def _bounds(day: date, zone: tzinfo, boundary: time) -> tuple[int, int]:
    return to_ms(datetime.combine(day, boundary, zone)), to_ms(datetime.combine(day + _ONE_DAY, boundary, zone))


def _day_of(time_ms: int, zone: tzinfo, boundary: time) -> date:
    day = from_ms(time_ms, zone).date()
    return day if time_ms >= to_ms(datetime.combine(day, boundary, zone)) else day - _ONE_DAY
