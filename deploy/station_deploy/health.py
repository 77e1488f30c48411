"""A station's status as the office reads it, and what it calls for."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from station_agent.alerts.board import Alert
from station_agent.alerts.own import DAMAGED, FAILED, SILENT
from station_agent.mqtt.client import Message
from station_agent.times import SECOND_MS, rough_age, to_ms
from station_agent.uplink import topics
from station_agent.uplink.status import LOW_DAYS, LOW_MB
from station_deploy.office import Office, decoded, station_and_topic, station_filters

Need = Literal["visit", "look", "ok"]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
_BOUNDED = Meta(max_length=2000)  # decoded, an entry of two bytes takes a hundred

_MISSED_STATUSES = 2.5
_LEAST_SILENCE_S = 5
_LONG_BACKLOG_S = 6 * 3600
_CLOCK_LEAD_MS = 600 * SECOND_MS
_NEED_HANDS = {SILENT: "no data: ", FAILED: "sensor fault: ", DAMAGED: "database damaged"}


# Every field has a default, so that a fleet of older and newer agents can be read.
class Channel(Struct):
    stale: bool = False
    maintenance: bool = False


class Model(Struct):
    version: str = "?"
    skill: float | None = None


class OpenAlert(Struct):
    rule: str = "?"
    severity: str = "warning"
    acknowledged: bool = False


class Disk(Struct):
    free_mb: float | None = None
    days_left: float | None = None
    writable: bool = True


class Backlog(Struct):
    messages: int = 0
    readings_s: Seconds = 0


class Report(Struct):
    online: bool = False
    name: str | None = None
    time: str = ""
    timezone: str | None = None
    version: str | None = None
    next_s: Seconds | None = None
    clock_verified: bool | None = None
    data_age_s: Seconds | None = None
    battery: float | None = None
    disk: Disk = field(default_factory=Disk)
    backlog: Backlog = field(default_factory=Backlog)
    open_alerts: Annotated[list[OpenAlert], _BOUNDED] = []
    models: Annotated[dict[str, Model], _BOUNDED] = {}
    channels: Annotated[dict[str, Channel], _BOUNDED] = {}
    problems: Annotated[list[str], _BOUNDED] = []
    from_office: Annotated[list[str], _BOUNDED] = []

    @property
    def silent_after_s(self) -> float | None:
        return max(_LEAST_SILENCE_S, _MISSED_STATUSES * self.next_s) if self.next_s else None

    def age_ms(self, now_ms: int) -> int | None:
        """By the station's clock, so negative where that is ahead."""
        try:
            return now_ms - to_ms(datetime.fromisoformat(self.time))
        except (ValueError, TypeError):
            return None

    def is_overdue(self, now_ms: int) -> bool:
        age_ms, limit_s = self.age_ms(now_ms), self.silent_after_s
        return age_ms is not None and limit_s is not None and age_ms > limit_s * SECOND_MS


class _Presence(Struct):
    online: bool = False


def read_report(message: Message) -> Report:
    if report := decoded(message, Report):
        return report
    presence = decoded(message, _Presence) or _Presence()
    return Report(online=presence.online, problems=["Its status cannot be read."])


def read_reports(messages: Iterable[Message]) -> dict[str, Report]:
    latest = {station: m for m in messages for station, topic in [station_and_topic(m)] if topic == topics.STATUS}
    return {station: read_report(message) for station, message in latest.items() if message.payload}


def open_alerts(office: Office, stations: list[str] | None) -> list[Alert]:
    latest = {message.topic: message for message in office.look_up(station_filters(stations, topics.ALERTS + "+"))}
    return [
        structs.replace(alert, station=station)
        for message in latest.values()
        if (alert := decoded(message, Alert)) and alert.state == "firing" and (station := station_and_topic(message)[0])
    ]


def assess(report: Report, now_ms: int) -> tuple[Need, list[str]]:
    """A visit is for what only hands can mend. A look is for what the office can judge, or do, from its desk."""
    visit, look = _for_a_visit(report, now_ms), _for_a_look(report, now_ms)
    return "visit" if visit else "look" if look else "ok", visit + look


def _for_a_visit(report: Report, now_ms: int) -> list[str]:
    reasons, disk = [], report.disk
    if not report.online:
        reasons.append("offline")
    elif report.is_overdue(now_ms) and report.clock_verified is not False:
        reasons.append(f"silent for {rough_age(report.age_ms(now_ms) or 0)}")
    if not disk.writable:
        reasons.append("disk not writable")
    elif _below(disk.free_mb, LOW_MB) or _below(disk.days_left, LOW_DAYS):
        reasons.append("disk nearly full")
    for start, words in _NEED_HANDS.items():
        if names := [alert.rule.removeprefix(start) for alert in report.open_alerts if alert.rule.startswith(start)]:
            reasons.append(words + ", ".join(names))
    return reasons


def _for_a_look(report: Report, now_ms: int) -> list[str]:
    reasons = [
        f"{alert.severity} {alert.rule}" + " (acknowledged)" * alert.acknowledged
        for alert in report.open_alerts
        if not alert.rule.startswith(tuple(_NEED_HANDS))
    ]
    # A sensor that falls silent raises an alert. What is overdue without one comes from a file or from the office.
    stale = [name for name, channel in report.channels.items() if channel.stale and not channel.maintenance]
    if stale and not any(alert.rule.startswith(SILENT) for alert in report.open_alerts):
        reasons.append(f"overdue: {', '.join(stale)}")
    age_ms = report.age_ms(now_ms) or 0
    if age_ms < -_CLOCK_LEAD_MS:
        reasons.append(f"clock {rough_age(-age_ms)} ahead")
    elif report.online and report.is_overdue(now_ms) and report.clock_verified is False:
        reasons.append(f"silent, or its clock is {rough_age(age_ms)} behind")
    elif report.clock_verified is False:
        reasons.append("clock not synchronised")
    if report.backlog.readings_s > _LONG_BACKLOG_S:
        reasons.append(f"{rough_age(report.backlog.readings_s * SECOND_MS)} of readings unsent")
    reasons += [f"{name} is worse than persistence" for name, model in report.models.items() if _below(model.skill, 0)]
    return reasons + [problem.rstrip(".") for problem in report.problems]


def _below(number: float | None, limit: float) -> bool:
    return number is not None and number < limit
