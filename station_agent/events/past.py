"""What the detector remembers of one channel, and the daily shape and usual misses that it draws from that.

Everything here is a median over days, so one strange day teaches nothing, and nothing is remembered for more than
`SCALE_DAYS`, so the seasons are followed. Days and blocks are counted from 1970, in UTC.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import isclose
from operator import sub
from typing import Annotated

from msgspec import Meta, Struct, field, structs

from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS, MINUTE_MS

BLOCK_MS = 3 * HOUR_MS  # expectations are renewed this often
BLOCKS_A_DAY = DAY_MS // BLOCK_MS
KNOT_MS = 30 * MINUTE_MS  # between the points of a daily shape
KNOTS = DAY_MS // KNOT_MS
SHAPE_DAYS = 7
SCALE_DAYS = 14
_FEWEST_SHAPES = 3
_FEWEST_PEAKS = 5  # days; the model's cautious scale stands in for those that are missing
_QUICK_SHARE = 0.8  # of the usual peak, which lets a sudden change count for a little more than a slow one
_OWN_HOURS_SHARE = 0.3  # of a slow scale's logarithm that comes from its own time of day; the rest is the whole day's
_CALM_DAY, _MOST_OVER_CALM = 1 / 7, 3  # no scale is over 3 times the peak of a day that a seventh of days stay under
_MOST_OVER_STEP = 3  # the floor of the scales is at most this many times a usual step
_ROUNDING = 1e-6  # a relative change this small is a 32-bit register's, not the water's

Curve = Annotated[list[float], Meta(min_length=KNOTS, max_length=KNOTS)]
ByBlock = Annotated[list[float], Meta(min_length=BLOCKS_A_DAY, max_length=BLOCKS_A_DAY)]
UNSEEN = -1.0  # the peak of a block without readings


def _unseen_day() -> list[float]:
    return [UNSEEN] * BLOCKS_A_DAY


class Day(Struct, frozen=True, array_like=True, gc=False):
    number: int
    interval_ms: int  # between its readings
    curve: Curve | None  # its values less their mean and trend; None if it had long gaps, or is too old for the shape
    quick: float  # the peak of its quick misses
    slow: ByBlock  # and of the slow ones, in each block and its two neighbours


class Past(Struct, kw_only=True):
    """Its lists are replaced and never changed, so a shallow copy is a checkpoint."""

    day: int = BEGINNING_MS // DAY_MS  # the one under way
    days: list[Day] = []  # those before it
    quick_peak: float = 0.0  # of the day under way
    slow_peaks: ByBlock = field(default_factory=_unseen_day)
    intervals_ms: list[int] = []  # of its blocks
    # One reading in each half hour of the last day: its time, value, value less the shape, and quick miss's size.
    times: list[int] = []
    values: list[float] = []
    levels: list[float] = []
    roughness: list[float] = []
    # The last few readings: their times, values as read, and smoothed values less the shape.
    tail_times: list[int] = []
    tail_values: list[float] = []
    tail_levels: list[float] = []


class Usual(Struct, frozen=True):
    """What holds for one day."""

    shape: list[float]  # at each knot, and again at the next midnight
    quick: float  # the scale of a miss
    slow: list[float]  # by block
    interval_ms: int

    def shape_at(self, times: Iterable[int]) -> list[float]:
        shape = self.shape
        return [
            (before := shape[knot := time_ms % DAY_MS // KNOT_MS])
            + (shape[knot + 1] - before) * (time_ms % KNOT_MS / KNOT_MS)
            for time_ms in times
        ]


def middle(values: Iterable[float]) -> float:
    """The median; of an even count, the upper one."""
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def end_day(past: Past, next_day: int) -> None:
    """Sum up the day under way, and forget those that are too old for `next_day`."""
    days = past.days
    if past.intervals_ms:
        interval_ms = int(middle(past.intervals_ms))
        curve = _curve(past, interval_ms)
        days = [*days, Day(past.day, interval_ms, curve, past.quick_peak, _widened(past.slow_peaks))]
    past.days = [
        structs.replace(day, curve=None) if day.curve and day.number < next_day - SHAPE_DAYS else day
        for day in days
        if day.number >= next_day - SCALE_DAYS
    ]
    past.day, past.intervals_ms = next_day, []
    past.quick_peak, past.slow_peaks = 0.0, _unseen_day()


def usual(past: Past, cautious: tuple[float, float], least: float, interval_ms: int) -> Usual:
    """`cautious` are the quick and slow scales for a channel without a past, and `least` is the floor of both."""
    curves = [day.curve for day in past.days if day.curve and day.number >= past.day - SHAPE_DAYS]
    shape = _middles(curves) if len(curves) >= _FEWEST_SHAPES else [0.0] * KNOTS
    missing, least = _FEWEST_PEAKS - len(past.days), _resolution(past, least)
    return Usual(
        [*shape, shape[0]],
        max(least, _quick_scale([day.quick for day in past.days] + [cautious[0]] * missing)),
        _slow_scales([day.slow for day in past.days] + [[cautious[1]] * BLOCKS_A_DAY] * missing, least),
        past.days[-1].interval_ms if past.days else interval_ms,
    )


def reshape(past: Past, old: Usual, new: Usual) -> None:
    """Take the new day's shape, in place of the old one, from the readings that are remembered."""
    past.levels = list(map(sub, past.values, new.shape_at(past.times)))
    changes = map(sub, new.shape_at(past.tail_times), old.shape_at(past.tail_times))
    past.tail_levels = list(map(sub, past.tail_levels, changes))


def _resolution(past: Past, trained: float) -> float:
    """The model's floor for the scales, unless the last day's readings have moved in far finer steps.

    A model that was trained on µS/cm, from a table without units, would otherwise see nothing in mS/cm.
    """
    steps = [abs(new - old) for old, new in pairwise(past.values) if not isclose(old, new, rel_tol=_ROUNDING)]
    return min(trained, _MOST_OVER_STEP * middle(steps)) if steps else trained


def _middles(rows: Sequence[Sequence[float]]) -> list[float]:
    at = len(rows) // 2
    return [column[at] for column in map(sorted, zip(*rows, strict=True))]


def _widened(peaks: list[float]) -> list[float]:
    """A block counts its neighbours' peaks too, since what happens daily does not happen punctually."""
    wide, whole = map(max, [peaks[-1], *peaks], peaks, [*peaks[1:], peaks[0]]), max(peaks)
    return [whole if peak == UNSEEN else peak for peak in wide]


def _ceiling(peaks: list[float]) -> float:
    """Trouble on most days, such as ice on a probe, would move the median. It must not become the usual."""
    return _MOST_OVER_CALM * sorted(peaks)[max(1, int(_CALM_DAY * len(peaks)))]


def _quick_scale(peaks: list[float]) -> float:
    return min(_QUICK_SHARE * middle(peaks), _ceiling(peaks))


def _slow_scales(days: list[list[float]], least: float) -> list[float]:
    peaks = list(map(max, days))
    whole_day, ceiling = middle(peaks) ** (1 - _OWN_HOURS_SHARE), _ceiling(peaks)
    return [max(least, min(ceiling, peak**_OWN_HOURS_SHARE * whole_day)) for peak in _middles(days)]


def _curve(past: Past, interval_ms: int) -> list[float] | None:
    start_ms, longest_ms = past.day * DAY_MS, max(BLOCK_MS, 1.5 * interval_ms)
    first = max(0, bisect_left(past.times, start_ms) - 1)
    times, values = past.times[first:], past.values[first:]
    if len(times) < 3 or max(map(sub, [*times, start_ms + DAY_MS], [start_ms, *times])) > longest_ms:
        return None
    trend = (values[-1] - values[0]) / (times[-1] - times[0])
    curve, at, last = [], 0, len(times) - 2
    for knot_ms in range(start_ms, start_ms + DAY_MS, KNOT_MS):
        while at < last and times[at + 1] <= knot_ms:
            at += 1
        share = (knot_ms - times[at]) / (times[at + 1] - times[at])
        curve.append(values[at] + (values[at + 1] - values[at]) * share - trend * (knot_ms - start_ms))
    mean = sum(curve) / KNOTS
    return [value - mean for value in curve]
