"""A station's present state as the office knows it: its messages on the broker, and where they fall short its copy.

The station's own `judged` then decides how far its grades and forecasts can be relied on. What only the office can know
is added here: that the station is not heard, or that its copy is behind.
"""

from contextlib import suppress
from datetime import tzinfo
from typing import get_args

import msgspec
from msgspec import Struct, structs

from station_agent.alerts.cadence import stale_after_ms
from station_agent.alerts.rules import Severity
from station_agent.config.schema import Config
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.jobs.standing import GradeStanding, Standing, judged
from station_agent.languages import Text, clause, zh_span
from station_agent.times import SECOND_MS, iso, rough_age
from station_agent.units import same_unit
from station_agent.uplink.status import Backlog, ChannelStatus, Disk, ModelStatus, OpenAlert, Status
from station_deploy.health import Report, instant_ms
from station_deploy.office.network import Network, StationView
from station_deploy.office.page.facts import Facts

_DATED_MS = range(-2_208_988_800_000, 7_258_118_400_000)  # the years 1900 to 2199
_LAST_KNOWN = Text("This is the last that was known.", "以下是最后已知的状态。")
_NO_BROKER = Text("The office cannot reach the broker.", "中心无法连接消息服务器。")
_NO_STATUS = Text("The station has no status that the office can read.", "中心没有该站可读的状态消息。")
_OFFLINE = Text("The station is offline.", "该站已离线。")
_UNREADABLE = Text("It sent a grade or a forecast that cannot be read.", "该站发送的水质评价或预报无法读取。")


class Present(Struct, frozen=True, kw_only=True):
    standing: Standing  # its status is dated now, and its ages are up to now
    has_status: bool  # without one, the status's disk, clock and backlog mean nothing
    unheard: Text | None  # why the station's silence is no good news
    behind: Text | None  # why its copy is not current
    garbled: Text | None
    current_to_ms: int | None  # of its copy

    @property
    def doubts(self) -> list[Text]:
        unheard = self.unheard and Text(f"{self.unheard} {_LAST_KNOWN}", self.unheard.zh + _LAST_KNOWN.zh)
        return [each for each in (unheard, self.behind, self.garbled) if each]


def present_of(network: Network, view: StationView, config: Config, facts: Facts | None, now: int) -> Present:
    sent = None
    with suppress(ValueError, RecursionError):
        sent = msgspec.json.decode(view.status, type=Status)
    unheard = _unheard(network, view, sent is not None, now)
    grades = _newer_grades(view.grades(), facts.grades if facts else {})
    forecasts = (facts.forecasts if facts else {}) | view.forecasts()
    status = sent or _blank_status(view, forecasts)
    copied = facts.channels if facts else {}
    channels = {
        name: _channel(config, name, status.channels.get(name), copied.get(name), bool(unheard), now)
        for name in config.channels or status.channels
    }
    status = structs.replace(
        status,
        time=iso(now // SECOND_MS * SECOND_MS, config.zone),
        broker_connected=status.online,  # a last will says nothing of it
        channels=channels,
        data_age_s=min((each.age_s for each in channels.values() if each.age_s is not None), default=None),
        open_alerts=_alerts(view.report, config.zone, now),
    )
    try:
        graded = {name: grade for name, grade in grades.items() if name in config.bindings}
        standing, garbled = judged(config, status, graded, forecasts), None
    except (ValueError, TypeError, OverflowError):  # a time in one of them is none
        standing, garbled = judged(config, status, {}, {}), _UNREADABLE
    if unheard:
        standing.verdicts = {
            name: GradeStanding("outdated", False if verdict.meets is False else None)
            for name, verdict in standing.verdicts.items()
        }
    current_to_ms = view.copy.current_to_ms or (facts.copy.current_to_ms if facts else None)
    behind = view.copy.problem or network.lag(structs.replace(view.copy, current_to_ms=current_to_ms))
    standing.needs_attention |= bool(unheard or behind or garbled)
    return Present(
        standing=standing,
        has_status=sent is not None,
        unheard=unheard,
        behind=behind and _sentence(behind),
        garbled=garbled,
        current_to_ms=current_to_ms,
    )


def _unheard(network: Network, view: StationView, has_status: bool, now: int) -> Text | None:
    report = view.report
    if not network.broker_connected:
        return _NO_BROKER
    if not has_status:
        return _NO_STATUS
    if not report.online:
        return _OFFLINE
    # A station whose clock is wrong is heard all the same, and one whose clock is ahead may still fall silent.
    silent_ms = report.age_ms(now) if view.heard_ms is None else now - view.heard_ms
    if silent_ms is not None and report.silent_after_s and silent_ms > report.silent_after_s * SECOND_MS:
        age = rough_age(silent_ms)
        return Text(f"The station has been silent for {age}.", f"该站已有 {zh_span(age)}没有消息。")
    return None


def _sentence(text: Text) -> Text:
    bare = clause(text)
    return Text(f"{bare[:1].upper()}{bare[1:]}.", f"{bare.zh}。")


def _newer_grades(heard: dict[str, GradeMessage], copied: dict[str, GradeMessage]) -> dict[str, GradeMessage]:
    """The broker's are the newer, unless it has lost or refused some."""
    return copied | {
        name: grade
        for name, grade in heard.items()
        if name not in copied or (instant_ms(grade.time) or 0) >= (instant_ms(copied[name].time) or 0)
    }


def _channel(
    config: Config, name: str, told: ChannelStatus | None, copied: ChannelStatus | None, unheard: bool, now: int
) -> ChannelStatus:
    """The newer of the two readings. Only the station knows whether a held value is overdue, so it says while heard."""
    channel = config.channels.get(name)
    if told and channel and told.unit != channel.unit and not same_unit(told.unit, channel.unit):
        told = None  # its unit has changed since the last pull, and the page would write the copy's
    dated = [(time_ms, each) for each in (told, copied) if each and (time_ms := _instant(each.time)) is not None]
    if not dated:
        return ChannelStatus(unit=channel.unit if channel else "")
    time_ms, newest = max(dated, key=lambda each: each[0])
    stale = newest.stale
    if unheard or told is None:
        stale |= now - time_ms > stale_after_ms(config.expected_ms(name) if channel else None, ())
    elif stale and channel and config.held_by(name):
        stale = told.stale
    return structs.replace(newest, age_s=max(0, now - time_ms) // SECOND_MS, stale=stale)


def _alerts(report: Report, zone: tzinfo, now: int) -> list[OpenAlert]:
    """Each is shown, even one with a severity or a time that makes no sense."""
    return [
        OpenAlert(
            rule=alert.rule,
            episode=alert.episode,
            severity=next((each for each in get_args(Severity) if each == alert.severity), "warning"),
            time=iso(_instant(alert.time) or now, zone),
            message=alert.message,
            acknowledged=alert.acknowledged,
        )
        for alert in report.open_alerts
    ]


def _instant(time: str | None) -> int | None:
    time_ms = instant_ms(time or "")
    return time_ms if time_ms is not None and time_ms in _DATED_MS else None


def _blank_status(view: StationView, forecasts: dict[str, Forecast]) -> Status:
    """Each forecast's model is taken to be installed, so that only its age can withdraw it."""
    return Status(
        station=view.id,
        name=view.report.name,
        online=False,
        time="",
        version=view.report.version or "?",
        clock_verified=False,
        data_age_s=None,
        battery=None,
        disk=Disk(free_mb=0, database_mb=0, days_left=None),
        backlog=Backlog(),
        open_alerts=[],
        models={
            each.model: ModelStatus(version=each.version, kind="", method="", trained_until=None)
            for each in forecasts.values()
        },
        grades={},
        channels={},
        problems=[],
        counters={},
    )
