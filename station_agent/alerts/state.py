"""Every alert's current state, and the messages that change it. The last message of a rule is its state."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from station_agent.alerts.rules import Rule, Severity
from station_agent.alerts.sentences import sentence
from station_agent.errors import InputError, suggestion
from station_agent.languages import Language
from station_agent.times import DAY_MS, from_ms, iso, rough_age, to_ms


class Alert(Struct, frozen=True, kw_only=True):
    """The message on alerts/<rule>."""

    id: str  # this message's own; the same on a redelivery
    episode: str  # shared by a firing, its reminders, its acknowledgement and its resolution
    station: str
    rule: str
    state: Literal["firing", "resolved"]
    severity: Severity
    time: str  # of the reading, grade or event behind this state
    sent: str  # when this message was made
    value: float | None = None  # the reading, change, class or forecast; in a reminder, the newest in breach
    threshold: float | None = None  # its limit
    unit: str | None = None
    message: str
    acknowledged: bool = False
    reminder: int = 0  # 0, then 1, 2 and so on. A reminder keeps the `time` of the firing
    unsaved: bool = False  # sent from memory, because the disk could not be written
    late: bool = False  # found in readings that came after newer ones


class Finding(NamedTuple):
    """What a message says."""

    message: str
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None


class Outgoing(NamedTuple):
    alert: Alert
    is_state: bool = True  # False for a late episode beside an open one: it is not retained
    is_new: bool = True  # False for the present state, sent again after that


class AlertState:
    def __init__(
        self,
        station: str,
        zone: tzinfo,
        language: Language,
        rules: Mapping[str, Rule],
        saved: Iterable[Alert],
        now_ms: Callable[[], int],
    ) -> None:
        self.language = language
        self.current = {alert.rule: alert for alert in saved}
        self.firing = {alert.rule for alert in self.current.values() if alert.state == "firing"}
        self.outgoing: list[Outgoing] = []  # for the writer to store and send
        self._newest: dict[str, Finding] = {}
        self._station = station
        self._zone = zone
        self._rules = rules
        self._now_ms = now_ms

    def say(self, key: str, **words: object) -> str:
        return sentence(self.language, key, **words)

    def when(self, time_ms: int) -> str:
        """A time as a sentence gives it."""
        return f"{from_ms(time_ms, self._zone):%Y-%m-%d %H:%M}"

    def open_alert(self, rule: str) -> Alert | None:
        return self.current[rule] if rule in self.firing else None

    def fire(
        self,
        rule: str,
        message: str,
        *,
        severity: Severity | None = None,
        time_ms: int | None = None,
        value: float | None = None,
        threshold: float | None = None,
        unit: str | None = None,
        again: bool = False,
        late: bool = False,
    ) -> None:
        """Open an episode. If one is open, this is what its next reminder will say.

        `severity` is by default the rule's, and for a built-in alert `warning`.
        `again`: things have got worse, so an open episode is sent again now, and is no longer acknowledged.
        """
        finding = self._newest[rule] = self._with_advice(rule, Finding(message, value, threshold, unit))
        if rule in self.firing and not again:
            return
        alert = self._begin(rule, finding, time_ms, severity, late=late)
        if rule in self.firing:
            alert = structs.replace(alert, episode=self.current[rule].episode)
        self.firing.add(rule)
        self._post(alert)

    def fire_for(self, rule: str, finding: Finding, time_ms: int, *, again: bool = False, late: bool = False) -> None:
        message, value, threshold, unit = finding
        self.fire(rule, message, time_ms=time_ms, value=value, threshold=threshold, unit=unit, again=again, late=late)

    def tell_past(
        self, rule: str, first_ms: int, breach: Finding, over_ms: int, ending: Finding, severity: Severity | None = None
    ) -> None:
        """Send a late episode that is already over. An open episode is left as it is, and has the last word."""
        fired = self._begin(rule, self._with_advice(rule, breach), first_ms, severity, late=True)
        ended = structs.replace(
            fired, id=_new_id(), state="resolved", time=self._time(over_ms), value=ending.value, message=ending.message
        )
        self.outgoing.append(Outgoing(fired, is_state=False))
        if rule in self.firing:
            self.outgoing += Outgoing(ended, is_state=False), Outgoing(self.current[rule], is_new=False)
        else:
            self._post(ended)

    def resolve(self, rule: str, message: str, *, time_ms: int | None = None, value: float | None = None) -> None:
        if rule in self.firing:
            self.firing.remove(rule)
            self._follow(rule, state="resolved", time=self._time(time_ms), value=value, message=message, reminder=0)

    def acknowledge(self, rule: str, episode: str | None = None) -> Alert:
        """Stop the reminders. Naming the episode keeps a late request from silencing a newer one."""
        if rule not in self.firing:
            raise InputError(f"No alert '{rule}' is open. {suggestion(rule, self.firing)}")
        if episode not in (None, self.current[rule].episode):
            raise InputError(f"That episode of '{rule}' is over, and a new one is open. Acknowledge that one.")
        if not self.current[rule].acknowledged:
            self._follow(rule, acknowledged=True)
        return self.current[rule]

    def due_reminders(self) -> list[str]:
        now_ms = self._now_ms()
        due = []
        for rule in sorted(self.firing):
            alert = self.current[rule]
            every_ms = self._rules[rule].remind.ms if rule in self._rules else DAY_MS
            # abs: a clock that was set back must not put reminders off.
            if every_ms and not alert.acknowledged and abs(now_ms - ms_of(alert.sent)) >= every_ms:
                due.append(rule)
        return due

    def remind(self, rule: str) -> None:
        alert = self.current[rule]
        first = alert.message.rpartition("\n")[0] if alert.reminder else alert.message
        message, value, threshold, _ = self._newest.get(rule) or Finding(first, alert.value, alert.threshold)
        still = self.say("reminder", age=rough_age(self._now_ms() - ms_of(alert.time)))
        self._follow(rule, reminder=alert.reminder + 1, message=f"{message}\n{still}", value=value, threshold=threshold)

    def _follow(self, rule: str, **changes: object) -> None:
        self._post(structs.replace(self.current[rule], id=_new_id(), sent=self._time(), unsaved=False, **changes))

    def _with_advice(self, rule: str, finding: Finding) -> Finding:
        advice = self._rules[rule].advice if rule in self._rules else None
        return finding._replace(message=f"{finding.message} {advice}") if advice else finding

    def _begin(
        self, rule: str, finding: Finding, time_ms: int | None, severity: Severity | None, *, late: bool
    ) -> Alert:
        now = self._time()
        return Alert(
            id=_new_id(),
            episode=_new_id(),
            station=self._station,
            rule=rule,
            state="firing",
            severity=severity or (self._rules[rule].severity if rule in self._rules else "warning"),
            time=now if time_ms is None else self._time(time_ms),
            sent=now,
            late=late,
            **finding._asdict(),
        )

    def _post(self, alert: Alert) -> None:
        self.current[alert.rule] = alert
        self.outgoing.append(Outgoing(alert))

    def _time(self, time_ms: int | None = None) -> str:
        return iso(self._now_ms() if time_ms is None else time_ms, self._zone)


def _new_id() -> str:
    return secrets.token_hex(8)


def ms_of(text: str) -> int:
    return to_ms(datetime.fromisoformat(text))
