"""QARTOD flags for one channel, a reading at a time: range, spike, rate of change and flat line.

Only the sensor's span fails a reading. The other tests make it suspect at most, because a spill looks like a spike.
"""

import sys
from collections import deque
from copy import copy
from math import inf, isnan, nan
from typing import Literal, NamedTuple

from msgspec import Struct

from station_agent.records import FAIL, GOOD, MISSING, NOT_EVALUATED, SUSPECT
from station_agent.times import BEGINNING_MS, HOUR_MS, MINUTE_MS, Duration

# The automatic spike limit is this many usual steps, learnt from the steps that are not zero.
_USUAL_STEPS = 20.0
_STEPS_TO_LEARN = 20
_MEMORY_STEPS = 64
# An automatic spike must come back to within this share of its height. A flood falls more slowly than it rose.
_RETURN_SHARE = 0.1
# An interval this many times a neighbouring one is a gap, unless it is as short as a burst of messages.
_GAP_RATIO = 3
_NEVER_A_GAP_MS = MINUTE_MS
# This many readings in order, all before the newest time seen, mean that the clock was set back.
_STRAYS_TO_RESTART = 3

_PASSED = (GOOD, None)


class Checks(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A channel's `checks` key. Sizes are in the channel's unit."""

    suspect: tuple[float, float] | None = None  # the span that is usual at this site
    spike: float | Literal["auto", "off"] = "auto"
    rate: float | None = None  # the largest believable change per `rate_per`
    rate_per: Duration = Duration(HOUR_MS)
    flat_for: Duration | None = None
    flat_within: float = 0.0  # a range below this is flat; 0 means identical values

    def __post_init__(self) -> None:
        if self.suspect and not self.suspect[0] < self.suspect[1]:
            raise ValueError("suspect must be [low, high], with low below high")
        if not isinstance(self.spike, str) and not self.spike > 0:
            raise ValueError('spike must be a size above zero, "auto" or "off"')
        if self.rate is not None and not self.rate > 0:
            raise ValueError("rate must be above zero; it limits both rises and falls")
        if self.rate_per.ms <= 0 or (self.flat_for and self.flat_for.ms <= 0):
            raise ValueError("rate_per and flat_for must be longer than zero")
        if not self.flat_within >= 0 or (self.flat_within and not self.flat_for):
            raise ValueError('flat_within must be zero or more, and needs a time, like flat_for = "6h"')


class _Jump(NamedTuple):
    """A step over the spike limit, waiting for the next reading to show whether it stays."""

    time_ms: int
    base: float
    step: float
    limit: float
    intervals_ms: tuple[int, int]


class _FlatLine:
    """Whether all readings of the last `window_ms` lie within `tolerance` of each other."""

    def __init__(self, window_ms: int, tolerance: float) -> None:
        self._window_ms = window_ms
        self._tolerance = tolerance or sys.float_info.min
        # The readings that are, or may yet become, the window's highest and (negated) lowest.
        self._extremes: tuple[deque[tuple[int, float]], ...] = (deque(), deque())
        self._moved_ms = BEGINNING_MS  # the newest reading that is out of tolerance with a later one
        self._first_ms: int | None = None
        self._last_ms = self._resumed_ms = BEGINNING_MS
        self.verdict: bool | None = None  # flat, seen to move, or neither so far

    def extend(self, time_ms: int, value: float) -> None:
        """The last value is known to have stood until this time, so the time between is no gap."""
        if time_ms > self._last_ms:
            self._last_ms = time_ms
            self.flag(time_ms, value)

    def flag(self, time_ms: int, value: float) -> int:
        if self._first_ms is None:
            self._first_ms = time_ms
        elif 2 * (time_ms - self._last_ms) > self._window_ms:
            self._resumed_ms = time_ms  # so a flat window always holds three readings, spread over it
        self._last_ms = time_ms
        start_ms = time_ms - self._window_ms
        for extremes, signed in zip(self._extremes, (value, -value), strict=True):
            while extremes and (extremes[0][0] < start_ms or extremes[0][1] - signed >= self._tolerance):
                self._moved_ms = max(self._moved_ms, extremes.popleft()[0])
            while extremes and extremes[-1][1] <= signed:
                extremes.pop()
            extremes.append((time_ms, signed))
        if self._moved_ms >= start_ms:
            self.verdict = False
            return GOOD
        if self._first_ms > start_ms:
            return GOOD
        if self._resumed_ms > start_ms:
            return NOT_EVALUATED
        self.verdict = True
        return SUSPECT


class Checker:
    """The tests of one channel, which take its readings in time order."""

    __slots__ = (
        "_automatic",
        "_checks",
        "_configured",
        "_first_steps",
        "_flat_line",
        "_gain",
        "_high",
        "_interval_ms",
        "_jump",
        "_keep",
        "_limit",
        "_low",
        "_stray_ms",
        "_strays",
        "_time_ms",
        "_unjudged",
        "_value",
    )

    def __init__(self, checks: Checks, valid: tuple[float, float] | None = None, totals: bool = False) -> None:
        """`valid` is the sensor's span. `totals` are amounts per interval, such as rain, which peak by nature."""
        self._checks = checks
        low, high = valid or (-inf, inf)
        self._low, self._high = max(float(low), -sys.float_info.max), min(float(high), sys.float_info.max)
        self._configured = bool(checks.suspect or checks.rate or checks.flat_for)
        # In QARTOD a test that passes outranks one that could not be made.
        self._unjudged = GOOD if valid or checks.suspect or checks.rate else NOT_EVALUATED
        self._automatic = checks.spike == "auto" and not totals
        self._limit = inf if isinstance(checks.spike, str) else float(checks.spike)
        self._keep, self._gain = 1.0, 0.0
        self._first_steps: list[float] | None = None
        if self._automatic:
            self._keep, self._gain = 1 - 1 / _MEMORY_STEPS, _USUAL_STEPS / _MEMORY_STEPS
            self._limit, self._first_steps = 0.0, []
        self._restart()

    def _restart(self) -> None:
        self._time_ms = self._stray_ms = BEGINNING_MS
        self._interval_ms = self._strays = 0
        self._value = nan  # NaN where there is no usable neighbour: every comparison with it is false
        self._jump: _Jump | None = None
        flat_for = self._checks.flat_for
        self._flat_line = _FlatLine(flat_for.ms, self._checks.flat_within) if flat_for else None

    def fresh_copy(self) -> "Checker":
        """A checker that has learnt the same spike limit, and has no neighbours yet."""
        twin = copy(self)
        twin._first_steps = copy(self._first_steps)
        twin._restart()
        return twin

    @property
    def flat(self) -> bool | None:
        """True while the readings are flat for `flat_for`, False once they have moved, None until either is seen."""
        return self._flat_line.verdict if self._flat_line else None

    def stood_until(self, time_ms: int) -> None:
        """Tell the flat-line test that an analyser has held its last result until this time."""
        if self._flat_line and not isnan(self._value):
            self._flat_line.extend(time_ms, self._value)

    def forget_flatness(self) -> None:
        """Make `flat` None until the next reading."""
        if self._flat_line:
            self._flat_line.verdict = None

    @property
    def history(self) -> tuple[int, int]:
        """How many readings, reaching at least how many milliseconds back, restore the state."""
        flat_for = self._checks.flat_for
        return (3 * _MEMORY_STEPS if self._automatic else 3), (2 * flat_for.ms if flat_for else 0)

    def check(self, time_ms: int, value: float | None) -> tuple[int, int | None]:
        """This reading's flag, and the time of the previous reading if that has now turned out a spike (suspect)."""
        # Every reading passes here, so the usual case makes no calls and builds no objects.
        if value is None or not self._low <= value <= self._high:
            return self._unusable(time_ms, value), None
        interval_ms = time_ms - self._time_ms
        if interval_ms <= 0:
            return self._stray(time_ms, value), None
        step = value - self._value
        size = step if step > 0.0 else -step
        result: tuple[int, int | None] = _PASSED
        if self._configured:
            result = self._configured_flag(time_ms, value, size / interval_ms), None
        if self._jump is not None:
            result = result[0], self._spike_ms(self._jump, step, interval_ms)
        if size > self._limit:
            self._jumped(time_ms, step, interval_ms)
        elif size > 0.0:
            self._limit = self._limit * self._keep + size * self._gain
        self._time_ms = time_ms
        self._interval_ms = interval_ms
        self._value = value
        return result

    def _unusable(self, time_ms: int, value: float | None) -> int:
        if time_ms > self._time_ms:
            # A failed reading is no neighbour: the good ones beside it are not blamed for it.
            self._interval_ms = time_ms - self._time_ms
            self._time_ms, self._value, self._jump = time_ms, nan, None
        return MISSING if value is None or not -inf < value < inf else FAIL

    def _stray(self, time_ms: int, value: float) -> int:
        """A repeated or late reading has no place among its neighbours, so only the spans judge it."""
        if time_ms < self._time_ms:
            follows_on = self._stray_ms < time_ms and self._interval_ms == 0
            self._strays = self._strays + 1 if follows_on else 1
            self._stray_ms, self._interval_ms = time_ms, 0  # the next reading in order sets the interval again
            if self._strays == _STRAYS_TO_RESTART:
                self._restart()
                return self.check(time_ms, value)[0]
        return GOOD if self.is_usual(value) else SUSPECT

    def is_usual(self, value: float) -> bool:
        """Whether the value is inside the `suspect` span."""
        span = self._checks.suspect
        return span is None or span[0] <= value <= span[1]

    def _configured_flag(self, time_ms: int, value: float, change_per_ms: float) -> int:
        flag = self._flat_line.flag(time_ms, value) if self._flat_line else GOOD
        checks = self._checks
        if not self.is_usual(value) or (checks.rate and change_per_ms > checks.rate / checks.rate_per.ms):
            return SUSPECT
        return self._unjudged if flag == NOT_EVALUATED else flag

    def _jumped(self, time_ms: int, step: float, interval_ms: int) -> None:
        if self._first_steps is not None:
            self._first_steps.append(abs(step))
            if len(self._first_steps) == _STEPS_TO_LEARN:
                self._limit = _USUAL_STEPS * sum(self._first_steps) / _STEPS_TO_LEARN
                self._first_steps = None
            return
        intervals_ms = (self._interval_ms or interval_ms, interval_ms)
        self._jump = _Jump(time_ms, self._value, step, self._limit, intervals_ms)
        # The step counts only up to the limit, so one wild value does not blind the test.
        self._limit *= self._keep + self._gain

    def _spike_ms(self, jump: _Jump, step: float, interval_ms: int) -> int | None:
        """QARTOD's differential spike test: both steps exceed the limit, in opposite directions."""
        self._jump = None
        if (step > 0) == (jump.step > 0) or not abs(step) > jump.limit:
            return None
        earlier_ms, before_ms = jump.intervals_ms
        if max(before_ms, interval_ms) > max(_GAP_RATIO * min(earlier_ms, before_ms, interval_ms), _NEVER_A_GAP_MS):
            return None
        # A peak next to a zero is a shower, a pump or a dry stream running.
        beside_zero = jump.base == 0 or self._value + step == 0
        if self._automatic and (beside_zero or abs(jump.step + step) > _RETURN_SHARE * abs(jump.step)):
            return None
        return jump.time_ms
