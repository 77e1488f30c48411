"""The band in which a channel's readings were expected, for drawing. A usual day just stays inside it."""

from collections.abc import Callable, Iterator
from math import isfinite, nan

from station_agent.events.detector import MEMORY_MS, Readings, thinned
from station_agent.events.misses import Band, Tracker
from station_agent.events.model import Watched
from station_agent.events.past import Past
from station_agent.times import DAY_MS

Read = Callable[[int, int], Readings]  # it is asked for a day at a time


def past_at(channel: Watched, read: Read, day_ms: int) -> Past:
    """What the detector remembered of a channel when this day began, in UTC."""
    tracker = Tracker(channel, Past())
    for start_ms in range(day_ms - MEMORY_MS, day_ms, DAY_MS):
        tracker.feed(*thinned(read(start_ms, start_ms + DAY_MS)))
    return tracker.past


def expected_band(
    channel: Watched, read: Read, start_ms: int, stop_ms: int, past: Past | None = None
) -> Iterator[tuple[int, float, float]]:
    """Each reading's time, low and high; NaN where nothing was expected. `past` saves finding the first day's."""
    first_ms = start_ms // DAY_MS * DAY_MS
    tracker = Tracker(channel, past or past_at(channel, read, first_ms))
    for day_ms in range(first_ms, stop_ms, DAY_MS):
        readings, band = thinned(read(day_ms, min(day_ms + DAY_MS, stop_ms))), Band()
        tracker.feed(*readings, band)
        for time_ms, low, high in zip(readings.times, band.lows, band.highs, strict=True):
            if time_ms >= start_ms:
                yield (time_ms, low, high) if isfinite(low) else (time_ms, nan, nan)
