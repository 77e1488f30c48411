"""A rule on one channel's present readings: condition, trigger, and the messages that they lead to."""

from collections import deque
from collections.abc import Container, Sequence
from typing import NamedTuple, Protocol

from station_agent.alerts.conditions import Condition, Rate
from station_agent.alerts.state import AlertState, Finding
from station_agent.alerts.trigger import BREACH, CLEAR, Trigger, Verdict
from station_agent.records import TIME_GUESSED
from station_agent.times import BEGINNING_MS, MINUTE_MS

_RESTATE_EVERY_MS = MINUTE_MS  # wording a reminder for every reading would slow a backlog


class Told(NamedTuple):
    """A breach that the operator has been told of. Times are those of readings."""

    channel: str
    at_ms: int  # the breaching reading that the message named; it identifies the breach
    first_ms: int
    last_ms: int


class Ledger(Protocol):
    """The breaches of the last days that have been told, so that late readings do not tell one again."""

    def around(self, rule: str, channel: str, first_ms: int, last_ms: int) -> list[Told]:
        """Those whose `at_ms` lies in this stretch, and their neighbours on both sides, in order of `at_ms`."""

    def put(self, rule: str, *breaches: Told) -> None:
        """Add breaches of one channel, or replace those with the same `at_ms`."""

    def newest(self, rule: str, channel: str) -> Told | None: ...


class Watch:
    def __init__(
        self, name: str, channel: str, condition: Condition, trigger: Trigger, alerts: AlertState, ledger: Ledger
    ) -> None:
        self.name = name
        self.channel = channel
        self.condition = condition
        self.trigger = trigger
        self.alerts = alerts
        self.ledger = ledger
        self._restated_ms = BEGINNING_MS

    def see(self, time_ms: int, value: float, status: int, repeat: bool = False) -> None:
        """Take the channel's next usable reading, corrected. A bare non-detect comes as 0."""
        verdict, trigger = self.condition.judge(time_ms, value, status), self.trigger
        if verdict == CLEAR and not trigger.firing and trigger.key not in trigger.holds:  # nearly every reading
            trigger.last_ms = time_ms
            return
        if verdict is None:
            return
        last_ms = trigger.last_ms
        turn = trigger.step(time_ms, verdict, repeat, bool(status & TIME_GUESSED))
        if turn == "fire":
            self.ledger.put(self.name, Told(self.channel, time_ms, trigger.since_ms, time_ms))
        elif turn == "resolve":
            self._note_end(last_ms)
        goes_on = trigger.firing and verdict == BREACH
        if turn or (goes_on and self._has_news()):
            self._restated_ms = time_ms
            self._tell(time_ms, value, status, verdict)
        elif goes_on and abs(time_ms - self._restated_ms) >= _RESTATE_EVERY_MS:
            self._restated_ms = time_ms
            self._restate(time_ms, value, status)

    def open(self, time_ms: int, finding: Finding, *, late: bool) -> None:
        """Fire for a breach that was found in the stored readings, and is not over."""
        self.trigger.firing = True
        self.trigger.holds.pop(self.trigger.key, None)
        self.alerts.fire_for(self.name, finding, time_ms, late=late)

    def close(self, time_ms: int, finding: Finding) -> None:
        """Resolve, because the stored readings show that the breach is over."""
        self.trigger.firing = False
        self._note_end(self.trigger.last_ms)
        self._tell_end(time_ms, finding)

    @property
    def newest_ms(self) -> int:
        """The time as of which it took its last reading."""
        condition = self.condition
        return condition.lows[-1][0] if isinstance(condition, Rate) and condition.lows else self.trigger.last_ms

    def clock_set(self, by_ms: int) -> None:
        """Move the hold and the rate window with the clock that stamps the channel's readings."""
        trigger, condition = self.trigger, self.condition
        if held := trigger.holds.get(trigger.key):
            trigger.holds[trigger.key] = held[0] + by_ms, held[1]
            trigger.last_ms += by_ms
        if isinstance(condition, Rate):
            condition.lows = deque((time_ms + by_ms, low) for time_ms, low in condition.lows)
            condition.whole_from_ms += by_ms

    def has_told(self, time_ms: int, among_ms: Container[int]) -> bool:
        """Whether the stored reading of this time is part of a breach that was told by one of those readings."""
        ledger = self.ledger.around(self.name, self.channel, time_ms, time_ms)
        return any(told.first_ms <= time_ms <= told.last_ms and told.at_ms in among_ms for told in ledger)

    def siblings(self) -> Sequence["Watch"]:
        """All the watches of this one's rule, itself included."""
        return [self]

    def _note_end(self, last_ms: int) -> None:
        if told := self.ledger.newest(self.name, self.channel):
            self.ledger.put(self.name, told._replace(last_ms=max(told.last_ms, last_ms)))

    def _has_news(self) -> bool:
        """Whether the breach just judged may change the alert that is open already."""
        return False

    def _restate(self, time_ms: int, value: float, status: int) -> None:
        """Bring the words of the open alert's next reminder up to date."""
        self._tell(time_ms, value, status, BREACH)

    def _tell(self, time_ms: int, value: float, status: int, verdict: Verdict) -> None:
        finding = self.condition.describe(value, status, verdict)
        if self.trigger.firing:
            self.alerts.fire_for(self.name, finding, time_ms)
        else:
            self._tell_end(time_ms, finding)

    def _tell_end(self, time_ms: int, finding: Finding) -> None:
        self.alerts.resolve(self.name, finding.message, time_ms=time_ms, value=finding.value)
