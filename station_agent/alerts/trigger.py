"""When a rule fires and resolves: the hold time and the deadband, for any kind of rule."""

from collections.abc import Callable
from typing import Literal

from station_agent.alerts.board import Board
from station_agent.alerts.rules import Rule
from station_agent.times import BEGINNING_MS, MINUTE_MS

# By rule: since when, and for how many samples, it has been in breach without firing. The owner saves it.
Holds = dict[str, tuple[int, int]]

_RESTATE_EVERY_MS = MINUTE_MS  # wording a message for every reading would slow a backlog


class Trigger:
    def __init__(self, name: str, rule: Rule, board: Board, holds: Holds, gap_ms: Callable[[], float]) -> None:
        """`gap_ms` tells how long a pause in the input must be to restart the hold."""
        self.name = name
        self.rule = rule
        self.board = board
        self.last_ms: int | None = None
        self._restated_ms = BEGINNING_MS
        self._holds = holds
        self._gap_ms = gap_ms

    def step(
        self, time_ms: int, *, breached: bool, cleared: bool, repeat: bool = False
    ) -> Literal["fire", "resolve"] | None:
        """Take the next observation. Inside the deadband it is neither `breached` nor `cleared`.

        A `repeat` of an analyser's last result lets the hold time run, but is not another sample. While the rule
        is firing, "fire" comes again now and then, which keeps the words of its reminders current.
        """
        last_ms, self.last_ms = self.last_ms, time_ms
        held = self._holds.pop(self.name, None)
        if self.name in self.board.firing:
            if breached and abs(time_ms - self._restated_ms) >= _RESTATE_EVERY_MS:
                self._restated_ms = time_ms
                return "fire"
            return "resolve" if cleared else None
        if not breached:
            return None
        if held is None or last_ms is None or time_ms < last_ms or time_ms - last_ms > self._gap_ms():
            since_ms, count = time_ms, 1
        else:
            since_ms, count = held[0], min(held[1] + (not repeat), self.rule.samples)
        if time_ms - since_ms >= self.rule.hold.ms and count >= self.rule.samples:
            return "fire"
        self._holds[self.name] = (since_ms, count)
        return None
