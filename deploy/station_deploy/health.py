"""A station's status as the office reads it, and what it calls for."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

from station_agent.alerts.builtin import DAMAGED, FAILED, SILENT
from station_agent.languages import Text, zh, zh_span
from station_agent.records import FAIL, FLAG_WORDS, MISSING, SUSPECT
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
_NEED_HANDS = {
    SILENT: Text("no data: ", "数据中断："),
    FAILED: Text("sensor fault: ", "传感器故障："),
    DAMAGED: Text("database damaged", "数据库损坏"),
}
_SEVERITIES = {"info": "提示", "warning": "警告", "critical": "严重"}
_FLAGS = {SUSPECT: "可疑", FAIL: "故障", MISSING: "缺测"}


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
    uptime_s: Seconds | None = None
    abridged: bool = False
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

    def started_after(self, time: str) -> bool:
        """Whether the agent has been started since this time on the station's clock."""
        time_ms = instant_ms(time)
        age_ms = None if time_ms is None else self.age_ms(time_ms)
        return age_ms is not None and self.uptime_s is not None and -age_ms > self.uptime_s * SECOND_MS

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
    reasons: list[str] = []
    disk = report.disk
    if not report.online:
        reasons.append(Text("offline", "离线"))
    elif report.is_overdue(now_ms) and report.clock_verified is not False:
        reasons.append(_aged("silent for {}", "已有 {}没有消息", report.age_ms(now_ms) or 0))
    if not disk.writable:
        reasons.append(Text("disk not writable", "磁盘无法写入"))
    elif _below(disk.free_mb, LOW_MB) or _below(disk.days_left, LOW_DAYS):
        reasons.append(Text("disk nearly full", "磁盘将满"))
    for start, words in _NEED_HANDS.items():
        if names := [alert.rule.removeprefix(start) for alert in report.open_alerts if alert.rule.startswith(start)]:
            reasons.append(Text(words + ", ".join(names), words.zh + "、".join(names)))
    return reasons


def _for_a_look(report: Report, now_ms: int) -> list[str]:
    reasons: list[str] = [_alert(each) for each in report.open_alerts if not each.rule.startswith(tuple(_NEED_HANDS))]
    reasons += _about_channels(report)
    age_ms = report.age_ms(now_ms) or 0
    if age_ms < -_CLOCK_LEAD_MS:
        reasons.append(_aged("clock {} ahead", "时钟快了 {}", -age_ms))
    elif report.online and report.is_overdue(now_ms) and report.clock_verified is False:
        reasons.append(_aged("silent, or its clock is {} behind", "没有消息，或时钟慢了 {}", age_ms))
    elif report.clock_verified is False:
        reasons.append(Text("clock not synchronised", "时钟未校时"))
    if report.backlog.readings_s > _LONG_BACKLOG_S:
        reasons.append(_aged("{} of readings unsent", "{}的读数尚未发送", report.backlog.readings_s * SECOND_MS))
    reasons += [
        Text(f"{name} is worse than persistence", f"模型 {name} 不如“明天等于今天”")
        for name, model in report.models.items()
        if _below(model.skill, 0)
    ]
    return reasons + [Text(problem.rstrip(".。"), zh(problem).rstrip(".。")) for problem in report.problems]


def _alert(alert: OpenAlert) -> Text:
    english, chinese = (" (acknowledged)", "（已确认）") if alert.acknowledged else ("", "")
    severity = _SEVERITIES.get(alert.severity, alert.severity)
    return Text(f"{alert.severity} {alert.rule}{english}", f"{severity}：{alert.rule}{chinese}")


def _aged(english: str, chinese: str, age_ms: float) -> Text:
    return Text(english.format(rough_age(age_ms)), chinese.format(zh_span(rough_age(age_ms))))


def _about_channels(report: Report) -> list[Text]:
    """The channels whose last reading is old, suspect or of no use, except where an open alert already says so."""
    rules = {alert.rule for alert in report.open_alerts}
    silence_is_told = any(rule.startswith(SILENT) for rule in rules)
    names: dict[Text, list[str]] = {}
    for name, channel in report.channels.items():
        doubtful = channel.flag is not None and channel.flag >= SUSPECT
        if channel.maintenance and (channel.stale or doubtful):
            names.setdefault(Text("in maintenance", "维护中"), []).append(name)
        elif channel.stale and not silence_is_told:
            names.setdefault(Text("overdue", "超时未更新"), []).append(name)
        elif doubtful and FAILED + name not in rules:
            flag = channel.flag or FAIL
            what = Text(f"last reading {FLAG_WORDS.get(flag, 'unusable')}", f"最新读数{_FLAGS.get(flag, '不可用')}")
            names.setdefault(what, []).append(name)
    return [Text(f"{what}: {', '.join(each)}", f"{what.zh}：{'、'.join(each)}") for what, each in names.items()]


def _below(number: float | None, limit: float) -> bool:
    return number is not None and number < limit
