"""How far each reading of one channel is from what was expected of it.

    value  = the median of the last 5 readings, where 3 or more came within 5 minutes; else the reading
    level  = value - the channel's usual shape at that time of day
    quick  = level - the level 10 minutes ago, or one reading ago
    slow   = the distance of the level from the nearest of three forecasts, and 0 between them:
             the level 3 hours ago; the last day's median level; the last 12 hours' median value

Each miss is divided by its scale, about the largest of a usual day, so 1 is what an ordinary day brings.
With three forecasts, neither a cloudy day nor the end of an event is news.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import inf, isnan, nan, sqrt
from operator import sub

from msgspec import Struct, structs

from station_agent.events.model import Watched
from station_agent.events.past import BLOCK_MS, BLOCKS_A_DAY, KNOT_MS, Past, Usual, end_day, middle, reshape, usual
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS

SERVICED = nan  # in place of a reading taken in maintenance: what follows is not compared with what went before

_SMOOTHED, _SMOOTHED_MS = 5, 5 * MINUTE_MS
_QUICK_MS = 9 * MINUTE_MS + 30_000  # ten minutes, less a clock's jitter
_EVENT_SCALES = 4
_FLAT_MS = 12 * HOUR_MS
_LONGEST_GAP_MS = 7 * DAY_MS  # across which a level is still compared
# A sensor that has been jumpy for a fifth of the last day has its scales raised to this many times its jumps.
_ROUGH_SHARE, _ROUGH_FACTOR = 0.2, 4


class Misses(Struct):
    """A list for each quantity, with an item for each reading."""

    times: list[int] = []
    values: list[float] = []  # smoothed; NaN in maintenance
    levels: list[float] = []
    quick: list[float] = []  # in scales
    slow: list[float] = []
    quick_scales: list[float] = []
    slow_scales: list[float] = []


class Band(Struct):
    """The lowest and highest of the three forecasts of each value, widened by the scale. For drawing."""

    lows: list[float] = []
    highs: list[float] = []


class Tracker:
    def __init__(self, channel: Watched, past: Past) -> None:
        self.channel, self.past = channel, structs.replace(past)
        self.usual = self._usual()

    def copy(self) -> "Tracker":
        twin = object.__new__(Tracker)
        twin.channel, twin.past, twin.usual = self.channel, structs.replace(self.past), self.usual
        return twin

    def feed(self, times: Sequence[int], values: Sequence[float], band: Band | None = None) -> Misses:
        """Judge the next readings. The answers are the same however they are split, if it is between blocks."""
        found, start = Misses(), 0
        while start < len(times):
            block = times[start] // BLOCK_MS
            stop = bisect_left(times, (block + 1) * BLOCK_MS, start)
            if block // BLOCKS_A_DAY != self.past.day:
                self._begin_day(block // BLOCKS_A_DAY)
            if isnan(sum(values[start:stop])):
                stop = next(at for at in range(start, stop) if isnan(values[at]))
            if stop > start:
                self._judge(block, times[start:stop], values[start:stop], found, band)
            else:
                self._service(times[start], found, band)
            start = max(stop, start + 1)
        return found

    def _usual(self) -> Usual:
        channel = self.channel
        return usual(self.past, channel.cautious, channel.least, channel.interval_ms)

    def _begin_day(self, day: int) -> None:
        end_day(self.past, day)
        old, self.usual = self.usual, self._usual()
        reshape(self.past, old, self.usual)

    def _service(self, time_ms: int, found: Misses, band: Band | None) -> None:
        past = self.past
        past.times, past.values, past.levels, past.roughness = [], [], [], []
        past.tail_times, past.tail_values, past.tail_levels = [], [], []
        for column, item in zip(structs.astuple(found), (time_ms, nan, nan, 0.0, 0.0, inf, inf), strict=True):
            column.append(item)
        for column in structs.astuple(band) if band else ():
            column.append(nan)

    def _judge(self, block: int, times: Sequence[int], read: Sequence[float], found: Misses, band: Band | None) -> None:
        past, old = self.past, len(self.past.tail_times)
        all_times, all_read = [*past.tail_times, *times], [*past.tail_values, *read]
        gaps = sorted(map(sub, all_times[1:], all_times))
        values = _smoothed(all_times, all_read, old) if gaps and 2 * gaps[0] < _SMOOTHED_MS else read
        shape = self.usual.shape_at(times)
        levels = list(map(sub, values, shape))
        all_levels = past.tail_levels + levels
        quick = self._quick(all_times, all_levels, old)
        lows, highs = self._forecasts(block, times, shape, self.past.levels)
        slow = [
            level - low if level < low else level - high if level > high else 0.0
            for level, low, high in zip(levels, lows, highs, strict=True)
        ]
        quick_scale, slow_scale = self._scales(block, times[0])
        found.times += times
        found.values += values
        found.levels += levels
        found.quick += [miss / quick_scale for miss in quick]
        found.slow += [miss / slow_scale for miss in slow]
        found.quick_scales += [quick_scale] * len(times)
        found.slow_scales += [slow_scale] * len(times)
        if band:
            self._draw(band, block, times, shape, slow_scale)

        past.quick_peak, past.slow_peaks = max(past.quick_peak, _peak(quick)), past.slow_peaks.copy()
        past.slow_peaks[block % BLOCKS_A_DAY] = _peak(slow)
        past.intervals_ms = past.intervals_ms + gaps[len(gaps) // 2 :][:1]
        self._remember(times, values, levels, quick)
        keep = max(0, bisect_right(all_times, times[-1] - _QUICK_MS) - 1)
        past.tail_times, past.tail_values, past.tail_levels = all_times[keep:], all_read[keep:], all_levels[keep:]

    def _quick(self, times: list[int], levels: list[float], first: int) -> list[float]:
        """After a gap, a level is compared with the first since the gap until one is old enough."""
        oldest_ms = 2.5 * max(_QUICK_MS, self.usual.interval_ms)
        misses, then = [], 0
        for at in range(first, len(times)):
            time_ms = times[at]
            while then < at and (times[then + 1] <= time_ms - _QUICK_MS or time_ms - times[then] > oldest_ms):
                then += 1
            misses.append(levels[at] - levels[then])
        return misses

    def _forecasts(
        self, block: int, times: Sequence[int], shape: list[float], levels: list[float]
    ) -> tuple[list[float], list[float]]:
        """The lowest and the highest forecast of each reading's level. `levels` are the remembered ones."""
        past = self.past
        if not past.times or block * BLOCK_MS - past.times[-1] > _LONGEST_GAP_MS:
            return [-inf] * len(times), [inf] * len(times)
        known_ms, day = past.times, middle(past.levels)
        flat = middle(past.values[bisect_right(known_ms, known_ms[-1] - _FLAT_MS) :])
        lows, highs = [], []
        for time_ms, usual_now in zip(times, shape, strict=True):
            low = high = levels[bisect_right(known_ms, time_ms - BLOCK_MS, 1) - 1]
            if day < low:
                low = day
            else:
                high = day
            unshaped = flat - usual_now
            lows.append(unshaped if unshaped < low else low)
            highs.append(unshaped if unshaped > high else high)
        return lows, highs

    def _draw(self, band: Band, block: int, times: Sequence[int], shape: list[float], scale: float) -> None:
        """An event's levels are kept out of the drawing, where they would show as a bulge three hours later."""
        day = middle(self.past.levels or [0.0])
        levels = [level if abs(level - day) < _EVENT_SCALES * scale else day for level in self.past.levels]
        lows, highs = self._forecasts(block, times, shape, levels)
        band.lows += [low + usual - scale for low, usual in zip(lows, shape, strict=True)]
        band.highs += [high + usual + scale for high, usual in zip(highs, shape, strict=True)]

    def _scales(self, block: int, first_ms: int) -> tuple[float, float]:
        past, usual = self.past, self.usual
        quick, slow = usual.quick, usual.slow[block % BLOCKS_A_DAY]
        if not past.times:
            return quick, slow
        rough = _ROUGH_FACTOR * sorted(past.roughness)[int((1 - _ROUGH_SHARE) * (len(past.roughness) - 1))]
        if past.times[-1] - past.times[0] < _FLAT_MS:  # forecasts from so short a past agree, and are all wrong
            slow = max(slow, self.channel.cautious[1] / 2)
        # Water wanders like a random walk, so after a gap it may be further off by the root of the time.
        wandered = sqrt(max(1, (first_ms - past.times[-1]) / max(BLOCK_MS, usual.interval_ms)))
        return max(quick, rough), max(slow * wandered, rough, quick / 2)

    def _remember(self, times: Sequence[int], values: Sequence[float], levels: list[float], quick: list[float]) -> None:
        past, last = self.past, len(times)
        knots = range(times[0] // KNOT_MS * KNOT_MS, times[-1] + 1, KNOT_MS)
        chosen = sorted({bisect_left(times, knot_ms, 0, last) for knot_ms in knots})
        keep = bisect_left(past.times, times[-1] - DAY_MS - KNOT_MS)
        past.times = past.times[keep:] + [times[at] for at in chosen]
        past.values = past.values[keep:] + [values[at] for at in chosen]
        past.levels = past.levels[keep:] + [levels[at] for at in chosen]
        past.roughness = past.roughness[keep:] + [abs(quick[at]) for at in chosen]


def _smoothed(times: list[int], values: list[float], first: int) -> list[float]:
    smooth = []
    for at in range(first, len(times)):
        start = at - _SMOOTHED + 1
        if start >= 0 and times[at] - times[start] < _SMOOTHED_MS:
            smooth.append(sorted(values[start : at + 1])[_SMOOTHED // 2])
        elif at >= 2 and times[at] - times[at - 2] < _SMOOTHED_MS:
            smooth.append(sorted(values[at - 2 : at + 1])[1])
        else:
            smooth.append(values[at])
    return smooth


def _peak(misses: list[float]) -> float:
    """A block's peak is the miss that a twelfth of its readings, a quarter of an hour's worth, reach."""
    return sorted(map(abs, misses))[-1 - (len(misses) - 1) // 12]
