"""Rules on a channel's readings. They are given usable readings only, in time order."""

from collections import deque
from collections.abc import Iterable
from math import inf

from station_agent.alerts.sentences import amount
from station_agent.alerts.trigger import Trigger
from station_agent.records import ABOVE, BELOW


class LimitWatch:
    """`below`, `above`, or outside the band between the two."""

    def __init__(self, trigger: Trigger, label: str, unit: str, is_depth: bool) -> None:
        self.trigger = trigger
        self._label, self._unit, self._is_depth = label, unit, is_depth
        rule = trigger.rule
        self._low = -inf if rule.below is None else rule.below
        self._high = inf if rule.above is None else rule.above
        self._safe_low = self._low if rule.below is None or rule.clear is None else rule.clear
        self._safe_high = self._high if rule.above is None or rule.clear is None else rule.clear

    def prime(self, readings: Iterable[tuple[int, float]]) -> None:
        """Carry on from stored readings, without judging them again."""
        self.trigger.last_ms = max((time_ms for time_ms, _ in readings), default=None)

    def see(self, time_ms: int, value: float, qualifier: int = 0, *, repeat: bool = False) -> None:
        """A detection or range limit counts only where it settles the matter. A bare non-detect comes as 0."""
        if qualifier and not self._settles(value, qualifier):
            return
        trigger = self.trigger
        breached, cleared = not self._low <= value <= self._high, self._safe_low <= value <= self._safe_high
        turn = trigger.step(time_ms, breached=breached, cleared=cleared, repeat=repeat)
        if turn is None:
            return
        board, words = trigger.board, {"name": self._label, "value": amount(value, self._unit, qualifier)}
        if turn == "resolve":
            board.resolve(trigger.name, board.say("back", **words), time_ms=time_ms, value=value)
            return
        side, limit, water = (
            ("below", self._low, "water_high") if value < self._low else ("above", self._high, "water_low")
        )
        message = board.say(side, limit=amount(limit, self._unit), **words)
        if self._is_depth:
            message += " " + board.say(water)
        board.fire(trigger.name, message, time_ms=time_ms, value=value, threshold=limit, unit=self._unit)

    def _settles(self, limit: float, qualifier: int) -> bool:
        if qualifier == BELOW:
            return limit < self._low or (self._low == -inf and limit <= self._safe_high)
        if qualifier == ABOVE:
            return limit > self._high or (self._high == inf and limit >= self._safe_low)
        return True


class RateWatch:
    """`rises` or `falls` by more than a limit within a time."""

    def __init__(self, trigger: Trigger, label: str, unit: str, is_depth: bool) -> None:
        assert trigger.rule.within and trigger.rule.change
        self.trigger = trigger
        self._label, self._unit, self._is_depth = label, unit, is_depth
        self._within, self._limit = trigger.rule.within, trigger.rule.change
        self._sign = 1 if trigger.rule.rises else -1
        self._lows: deque[tuple[int, float]] = deque()  # the window's readings that no later one undercuts

    def prime(self, readings: Iterable[tuple[int, float]]) -> None:
        for time_ms, value in readings:
            self._change(time_ms, value)
            self.trigger.last_ms = time_ms

    def see(self, time_ms: int, value: float, qualifier: int = 0, *, repeat: bool = False) -> None:
        change = self._change(time_ms, value)  # a limit stands in for the value
        if change is None:
            return
        trigger, board = self.trigger, self.trigger.board
        safe = self._limit if trigger.rule.clear is None else trigger.rule.clear
        turn = trigger.step(time_ms, breached=change > self._limit, cleared=change <= safe, repeat=repeat)
        if turn is None:
            return
        words = {"name": self._label, "value": amount(change, self._unit), "within": self._within}
        if turn == "resolve":
            board.resolve(trigger.name, board.say("steady", **words), time_ms=time_ms, value=change)
            return
        verb, water = ("rises", "water_falling") if self._sign > 0 else ("falls", "water_rising")
        message = board.say(verb, limit=amount(self._limit, self._unit), **words)
        if self._is_depth:
            message += " " + board.say(water)
        board.fire(trigger.name, message, time_ms=time_ms, value=change, threshold=self._limit, unit=self._unit)

    def _change(self, time_ms: int, value: float) -> float | None:
        """The largest move in the rule's direction that ends at this reading."""
        lows, value = self._lows, self._sign * value
        if lows and time_ms <= lows[-1][0]:
            lows.clear()
        while len(lows) > 1 and lows[0][0] < time_ms - self._within.ms:
            lows.popleft()
        change = None
        if lows:
            # Readings further apart than the window count in proportion.
            share = min(1, self._within.ms / (time_ms - lows[0][0]))
            change = round(max(0.0, value - lows[0][1]) * share, 9)
        while lows and lows[-1][1] >= value:
            lows.pop()
        lows.append((time_ms, value))
        return change


ChannelWatch = LimitWatch | RateWatch


def watch_channel(trigger: Trigger, label: str, unit: str, *, is_depth: bool) -> ChannelWatch:
    return (LimitWatch if trigger.rule.change is None else RateWatch)(trigger, label, unit, is_depth)
