"""What one usable reading says of a rule on its channel, and how that is put into words."""

from collections import deque
from collections.abc import Iterable
from copy import copy
from math import inf
from typing import NamedTuple, Protocol, Self

from station_agent.alerts.rules import Rule
from station_agent.alerts.sentences import amount, sentence
from station_agent.alerts.state import Finding
from station_agent.alerts.trigger import BREACH, CLEAR, DEADBAND, Verdict
from station_agent.languages import Language
from station_agent.records import ABOVE, BELOW, GOOD, QUALIFIER_BITS, TIME_GUESSED
from station_agent.times import BEGINNING_MS


class Subject(NamedTuple):
    """A channel as an alert speaks of it."""

    label: str
    unit: str
    is_depth: bool
    language: Language


class Condition(Protocol):
    def judge(self, time_ms: int, value: float, status: int) -> Verdict | None:
        """Take the next reading in time order. None: it does not settle the matter. A bare non-detect comes as 0."""

    def excess(self, value: float) -> float:
        """How bad the breach just judged is, for comparing it with others."""

    def describe(self, value: float, status: int, verdict: Verdict) -> Finding:
        """Words for the reading just judged."""

    def fresh_copy(self) -> Self:
        """The same condition, without memory of any reading."""


class Limit:
    """`below`, `above`, or outside the band between the two."""

    def __init__(self, rule: Rule, subject: Subject) -> None:
        self._subject = subject
        self._low = -inf if rule.below is None else rule.below
        self._high = inf if rule.above is None else rule.above
        self._safe_low = self._low if rule.below is None or rule.clear is None else rule.clear
        self._safe_high = self._high if rule.above is None or rule.clear is None else rule.clear

    def judge(self, time_ms: int, value: float, status: int) -> Verdict | None:
        if status & QUALIFIER_BITS:
            return self._judge_limit(value, status & QUALIFIER_BITS)
        if self._safe_low <= value <= self._safe_high:
            return CLEAR
        return DEADBAND if self._low <= value <= self._high else BREACH

    def _judge_limit(self, limit: float, qualifier: int) -> Verdict | None:
        """A detection or range limit counts only where every value that it allows gives the same answer."""
        if qualifier == BELOW:
            return BREACH if limit <= self._low else CLEAR if self._low == -inf and limit <= self._safe_high else None
        if qualifier == ABOVE:
            return BREACH if limit >= self._high else CLEAR if self._high == inf and limit >= self._safe_low else None
        return self.judge(0, limit, 0)

    def excess(self, value: float) -> float:
        return max(self._low - value, value - self._high)

    def describe(self, value: float, status: int, verdict: Verdict) -> Finding:
        label, unit, is_depth, language = self._subject
        is_low = self._low - value > value - self._high
        side, limit, water = ("below", self._low, "water_high") if is_low else ("above", self._high, "water_low")
        shown = amount(value, unit, status & QUALIFIER_BITS, beside=limit)
        if verdict != BREACH:
            return Finding(sentence(language, "back", name=label, value=shown), value)
        message = sentence(language, side, name=label, value=shown, limit=amount(limit, unit, exact=True))
        return Finding(f"{message} {sentence(language, water)}" if is_depth else message, value, limit, unit)

    def fresh_copy(self) -> Self:
        return self


class Rate:
    """`rises` or `falls` by more than a limit within a time. A detection or range limit stands in for its value."""

    def __init__(self, rule: Rule, subject: Subject) -> None:
        assert rule.within and rule.change
        self.lows: deque[tuple[int, float]] = deque()  # the window's readings that no later one undercuts
        self.whole_from_ms = BEGINNING_MS  # before this, the window may lack readings, so it cannot clear the rule
        self._subject = subject
        self.within, self._limit = rule.within, rule.change
        self._safe = rule.change if rule.clear is None else rule.clear
        self.sign = 1 if rule.rises else -1
        self._change = 0.0  # the largest move in the rule's direction that ends at the last reading

    def judge(self, time_ms: int, value: float, status: int) -> Verdict | None:
        if status & TIME_GUESSED:
            return None
        lows, value, within_ms = self.lows, self.sign * value, self.within.ms
        while lows and time_ms <= lows[-1][0]:  # a clock was set back
            lows.pop()
        while len(lows) > 1 and lows[0][0] < time_ms - within_ms:
            lows.popleft()
        verdict: Verdict | None = None
        if lows:
            low_ms, low = lows[0]
            # Readings further apart than the window count in proportion.
            share = within_ms / (time_ms - low_ms) if time_ms - low_ms > within_ms else 1
            self._change = change = round((value - low) * share, 9) if value > low else 0.0
            if change > self._limit:
                verdict = BREACH
            elif time_ms >= self.whole_from_ms:
                verdict = CLEAR if change <= self._safe else DEADBAND
        while lows and lows[-1][1] >= value:
            lows.pop()
        lows.append((time_ms, value))
        return verdict

    def recall(self, readings: Iterable[tuple[int, float]]) -> None:
        """Put the next readings in the window, without a verdict: they have had theirs."""
        for time_ms, value in readings:
            self.judge(time_ms, value, GOOD)

    def excess(self, value: float) -> float:
        return self._change

    def describe(self, value: float, status: int, verdict: Verdict) -> Finding:
        label, unit, is_depth, language = self._subject
        words = {"name": label, "value": amount(self._change, unit, beside=self._limit), "within": self.within}
        if verdict != BREACH:
            return Finding(sentence(language, "steady", **words), self._change)
        verb, water = ("rises", "water_falling") if self.sign > 0 else ("falls", "water_rising")
        message = sentence(language, verb, limit=amount(self._limit, unit, exact=True), **words)
        message = f"{message} {sentence(language, water)}" if is_depth else message
        return Finding(message, self._change, self._limit, unit)

    def fresh_copy(self) -> Self:
        twin = copy(self)
        twin.lows, twin.whole_from_ms = deque(), BEGINNING_MS
        return twin
