"""Amounts from a running total that wraps, resets and now and then reports nonsense. In doubt, the smaller amount."""

import math

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.quality.derived.kinds import Counter
from station_agent.records import GOOD, MISSING, SUSPECT
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS
from station_agent.units import conversion

# A drop is a wrap only if that makes a step within this share of the range, and a reset only if it falls this low.
_NEAR_ZERO = 0.25
# The envelope of the world's record rainfalls (Jennings): 422 mm in an hour, growing with this power of the time.
_RECORD_HOUR_MM = 422.0
_RECORD_EXPONENT = 0.475


class Count(Struct, frozen=True):
    time_ms: int
    total: float


class CounterState(Struct, frozen=True):
    counter: str
    last: Count
    before_break: Count | None = None  # kept while the counter stands where it dropped or leapt to, as it may return
    since_reset: float = 0.0  # counted between a reset and `last`, and not reported until the reset is confirmed


class Tally:
    def __init__(self, settings: Counter, counter_unit: str, unit: str, state: CounterState | None) -> None:
        self.state = state if state and state.counter == settings.counter else None
        self._settings = settings
        try:
            self._per_count = settings.per_count or conversion(counter_unit, unit)[0]
        except InputError as error:
            raise InputError(f"{error} Say how much one count is, like per_count = 0.2.") from None
        try:
            self._record_hour = _RECORD_HOUR_MM * conversion("mm", unit)[0]
        except InputError:
            self._record_hour = math.inf  # not rain

    def add(self, time_ms: int, total: float) -> tuple[float | None, int] | None:
        """The amount and its flag. None where there is no interval: the first reading, and repeated or late ones."""
        state, now = self.state, Count(time_ms, total)
        if state is None or time_ms < state.last.time_ms - DAY_MS:  # or the clock was set far back
            self.state = CounterState(self._settings.counter, now)
            return None
        if time_ms <= state.last.time_ms:
            return None
        onward = self._counts(state.last, now)
        returned = self._counts(state.before_break, now) if state.before_break else None
        if returned is not None and (onward is None or returned < onward):
            self.state = CounterState(state.counter, now)
            return returned * self._per_count, GOOD
        if onward is not None:
            self.state = CounterState(state.counter, now, None if onward else state.before_break)
            return (onward + state.since_reset) * self._per_count, GOOD
        reset = 0 <= total <= min(_NEAR_ZERO * state.last.total, self._most_counts(time_ms - state.last.time_ms))
        self.state = CounterState(state.counter, now, state.before_break or state.last, total if reset else 0.0)
        return (0.0, SUSPECT) if total < state.last.total else (None, MISSING)

    def _counts(self, earlier: Count, now: Count) -> float | None:
        """How far the counter advanced, if it believably did."""
        counts, wraps_at = now.total - earlier.total, self._settings.wraps_at
        if counts < 0 and wraps_at and counts + wraps_at <= _NEAR_ZERO * wraps_at:
            counts += wraps_at
        # Rounded, because the difference of two large decimal totals carries their binary error.
        return round(counts, 9) if 0 <= counts <= self._most_counts(now.time_ms - earlier.time_ms) else None

    def _most_counts(self, elapsed_ms: int) -> float:
        # Queued messages arrive in a burst, so less than a minute says nothing about the rate.
        hours = max(elapsed_ms, MINUTE_MS) / HOUR_MS
        rate = self._settings.max_per_hour
        most = rate * hours if rate else self._record_hour * math.pow(hours, _RECORD_EXPONENT)
        return max(1.0, most / self._per_count)
