"""When a rule fires and resolves: the hold time and the deadband, for any kind of rule."""

from collections.abc import Callable
from math import isfinite
from typing import Final, Literal

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.alerts.rules import Rule
from station_agent.times import BEGINNING_MS

# What one observation says of a rule. In the deadband it neither fires nor resolves.
CLEAR: Final = 0
DEADBAND: Final = 1
BREACH: Final = 2
Verdict = Literal[0, 1, 2]
Turn = Literal["fire", "resolve"]

# By key: since when, and for how many samples, a rule has been in breach without firing. The writer saves it.
Holds = dict[str, tuple[int, int]]


class Trigger:
    __slots__ = ("_gap_ms", "firing", "holds", "key", "last_ms", "rule", "since_ms")

    def __init__(self, key: str, rule: Rule, holds: Holds, gap_ms: Callable[[], float], firing: bool = False) -> None:
        """`gap_ms` tells how long a pause in the observations must be to restart the hold."""
        self.key = key
        self.rule = rule
        self.holds = holds
        self.firing = firing
        self.last_ms = BEGINNING_MS  # of the last observation
        self.since_ms = BEGINNING_MS  # of the first observation in the breach that last fired
        self._gap_ms = gap_ms

    def step(self, time_ms: int, verdict: Verdict, repeat: bool = False, guessed: bool = False) -> Turn | None:
        """Take the next observation, and say whether the rule fires or resolves with it.

        A `repeat` of an analyser's last result lets the hold time run, but is not another sample. If the time is
        `guessed`, the observation counts as one usual interval after the last.
        """
        last_ms, self.last_ms = self.last_ms, time_ms
        held = self.holds.pop(self.key, None)
        if self.firing:
            self.firing = verdict != CLEAR
            return None if self.firing else "resolve"
        if verdict != BREACH:
            return None
        if held is None or time_ms < last_ms or not (repeat or guessed or time_ms - last_ms <= self._gap_ms()):
            since_ms, count = time_ms, 1
        else:
            since_ms, count = held[0], min(held[1] + (0 if repeat else 1), self.rule.samples)
            if guessed:
                since_ms += time_ms - last_ms - self._usual_interval_ms()
        if time_ms - since_ms >= self.rule.hold.ms and count >= self.rule.samples:
            self.firing, self.since_ms = True, since_ms
            return "fire"
        self.holds[self.key] = (since_ms, count)
        return None

    def _usual_interval_ms(self) -> int:
        """While the pace is unknown, a second breach in a row is taken to have lasted the hold time."""
        gap_ms = self._gap_ms()
        return round(gap_ms / STALE_AFTER) if isfinite(gap_ms) else self.rule.hold.ms
