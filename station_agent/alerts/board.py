"""Every alert's current state, and the messages that change it. The last message of a rule is its state."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from station_agent.alerts.rules import Rule, Severity
from station_agent.alerts.sentences import Language, sentence
from station_agent.errors import InputError, suggestion
from station_agent.times import DAY_MS, iso, rough_age, to_ms


class Alert(Struct, frozen=True, kw_only=True):
    """The message on alerts/<rule>."""

    id: str
    episode: str
    station: str
    rule: str
    state: Literal["firing", "resolved"]
    severity: Severity
    time: str  # of the reading, grade or event behind this state
    sent: str  # when this message was made
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None
    message: str
    acknowledged: bool = False
    reminder: int = 0
    unsaved: bool = False


class _Breach(NamedTuple):
    message: str
    value: float | None
    threshold: float | None


class Board:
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
        self.outgoing: list[Alert] = []  # for the owner to store and send
        self._newest: dict[str, _Breach] = {}
        self._station = station
        self._zone = zone
        self._rules = rules
        self._now_ms = now_ms

    def say(self, key: str, **words: object) -> str:
        return sentence(self.language, key, **words)

    def fire(
        self,
        rule: str,
        message: str,
        *,
        severity: Severity = "warning",
        time_ms: int | None = None,
        value: float | None = None,
        threshold: float | None = None,
        unit: str | None = None,
    ) -> None:
        """Open an episode. If one is open, this is what its next reminder will say."""
        if configured := self._rules.get(rule):
            severity, message = configured.severity, f"{message} {configured.advice or ''}".rstrip()
        self._newest[rule] = _Breach(message, value, threshold)
        if rule in self.firing:
            return
        now = self._time()
        alert = Alert(
            id=_new_id(),
            episode=_new_id(),
            station=self._station,
            rule=rule,
            state="firing",
            severity=severity,
            time=now if time_ms is None else self._time(time_ms),
            sent=now,
            value=value,
            threshold=threshold,
            unit=unit,
            message=message,
        )
        self.firing.add(rule)
        self._post(alert)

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
            if every_ms and not alert.acknowledged and abs(now_ms - _ms(alert.sent)) >= every_ms:
                due.append(rule)
        return due

    def remind(self, rule: str) -> None:
        alert = self.current[rule]
        first = alert.message.rpartition("\n")[0] if alert.reminder else alert.message
        message, value, threshold = self._newest.get(rule) or (first, alert.value, alert.threshold)
        still = self.say("reminder", age=rough_age(self._now_ms() - _ms(alert.time)))
        self._follow(rule, reminder=alert.reminder + 1, message=f"{message}\n{still}", value=value, threshold=threshold)

    def _follow(self, rule: str, **changes: object) -> None:
        self._post(structs.replace(self.current[rule], id=_new_id(), sent=self._time(), unsaved=False, **changes))

    def _post(self, alert: Alert) -> None:
        self.current[alert.rule] = alert
        self.outgoing.append(alert)

    def _time(self, time_ms: int | None = None) -> str:
        return iso(self._now_ms() if time_ms is None else time_ms, self._zone)


def _new_id() -> str:
    return secrets.token_hex(8)


def _ms(text: str) -> int:
    return to_ms(datetime.fromisoformat(text))
