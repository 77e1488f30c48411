"""A station's status as the office reads it, and what it calls for."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

from station_agent.alerts.builtin import DAMAGED, FAILED, SILENT
from station_agent.records import FAIL, FLAG_WORDS, SUSPECT
from station_agent.times import SECOND_MS, rough_age, to_ms
from station_agent.uplink.status import LOW_DAYS, LOW_MB
from station_deploy.connection import parsed

Need = Literal["visit", "look", "ok"]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
_BOUNDED = Meta(max_length=2000)  # an entry of two bytes in a message takes a hundred in memory

_MISSED_STATUSES = 2.5
_LEAST_SILENCE_S = 5
_LONG_BACKLOG_S = 6 * 3600
_CLOCK_LEAD_MS = 600 * SECOND_MS
_NEED_HANDS = {SILENT: "no data: ", FAILED: "sensor fault: ", DAMAGED: "database damaged"}


# Every field has a default, so that a fleet of older and newer agents can be read.
class Channel(Struct):
    flag: int | None = None
    stale: bool = False
    maintenance: bool = False


class Model(Struct):
    version: str = "?"
    skill: float | None = None


class OpenAlert(Struct):
    rule: str = "?"
    episode: str = ""
    severity: str = "warning"
    time: str = ""
    message: str = ""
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
        """How long ago the status was made. It is negative where the station's clock is ahead."""
        made_ms = instant_ms(self.time)
        return None if made_ms is None else now_ms - made_ms

    def is_overdue(self, now_ms: int) -> bool:
        age_ms, limit_s = self.age_ms(now_ms), self.silent_after_s
        return age_ms is not None and limit_s is not None and age_ms > limit_s * SECOND_MS


class _Presence(Struct):
    online: bool = False


def read_report(status: bytes) -> Report:
    if report := parsed(status, Report):
        return report
    presence = parsed(status, _Presence) or _Presence()
    return Report(online=presence.online, problems=["Its status cannot be read."])


def instant_ms(text: str) -> int | None:
    """A time that a station wrote, or None if it is none."""
    try:
        return to_ms(datetime.fromisoformat(text))
    except (ValueError, TypeError):
        return None


def assess(report: Report, now_ms: int) -> tuple[Need, list[str]]:
    """What the station needs, and why: a visit for what only hands can mend, a look for all else that is amiss."""
    visit, look = _for_a_visit(report, now_ms), _for_a_look(report, now_ms)
    return "visit" if visit else "look" if look else "ok", visit + look


def urgency(need: Need) -> int:
    """The most urgent is lowest."""
    return get_args(Need).index(need)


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
        f"{alert.severity} {alert.rule}" + (" (acknowledged)" if alert.acknowledged else "")
        for alert in report.open_alerts
        if not alert.rule.startswith(tuple(_NEED_HANDS))
    ]
    reasons += _about_channels(report)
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
    return reasons + [problem.rstrip(".。") for problem in report.problems]


def _about_channels(report: Report) -> list[str]:
    """The channels whose last reading is old, suspect or of no use, except where an open alert already says so."""
    rules = {alert.rule for alert in report.open_alerts}
    silence_is_told = any(rule.startswith(SILENT) for rule in rules)
    names: dict[str, list[str]] = {}
    for name, channel in report.channels.items():
        doubtful = channel.flag is not None and channel.flag >= SUSPECT
        if channel.maintenance and (channel.stale or doubtful):
            names.setdefault("in maintenance", []).append(name)
        elif channel.stale and not silence_is_told:
            names.setdefault("overdue", []).append(name)
        elif doubtful and FAILED + name not in rules:
            names.setdefault(f"last reading {FLAG_WORDS.get(channel.flag or FAIL, 'unusable')}", []).append(name)
    return [f"{what}: {', '.join(channels)}" for what, channels in names.items()]


def _below(number: float | None, limit: float) -> bool:
    return number is not None and number < limit
