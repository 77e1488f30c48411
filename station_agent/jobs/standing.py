"""How far the station's last grades, forecasts and rules can be relied on now.

The page, /metrics, /healthz and Home Assistant all show what is decided here, so they cannot disagree.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct, structs

from station_agent.alerts.builtin import BLIND
from station_agent.config.lineage import channels_of_alert
from station_agent.config.schema import Config
from station_agent.forecasting.message import Forecast
from station_agent.forecasting.periods import ordinal
from station_agent.grading.message import GradeMessage
from station_agent.uplink.home_assistant import is_current
from station_agent.uplink.status import Status
from station_agent.writer import health
from station_agent.writer.station import Station

_GRADES_MISSED = 2.5  # times `every`, and a minute, after which a grade is out of date
# A model's day may start late in the evening and be forecast late in the next, so its last day can be 3 dates back.
_MOST_PERIODS_BEHIND = {"hour": 3, "day": 3, "month": 2, "year": 2}

Withdrawal = Literal["no_model", "replaced", "overdue"]


class GradeStanding(Struct):
    doubt: Literal["unsaved", "outdated", "incomplete", "bounded"] | None  # why the class may be worse than it says
    meets: bool | None  # whether the water is of an acceptable class; None: that cannot be said


class Standing(Struct, kw_only=True):
    status: Status
    grades: dict[str, GradeMessage]
    forecasts: dict[str, Forecast]  # one that is withdrawn is stale, and has no steps
    verdicts: dict[str, GradeStanding]
    withdrawn: dict[str, Withdrawal]  # by forecast
    blind: list[str]  # the rules whose silence says nothing of the water
    alerts_by_channel: dict[str, list[str]]  # the open ones
    needs_attention: bool = False  # False says that the water is being watched, and is fine


def standing(station: Station) -> Standing:
    """From the writer's own store, which is up to date even while the disk cannot be written."""
    config, db = station.config, station.store.db
    return judged(config, health.live_status(station), health.grades(config, db), health.forecasts(config, db))


def judged(config: Config, status: Status, grades: dict[str, GradeMessage], issued: dict[str, Forecast]) -> Standing:
    verdicts = {name: _verdict(config, name, grade, status) for name, grade in grades.items()}
    withdrawn = {name: why for name in config.forecasts if (why := _withdrawal(config, name, issued.get(name), status))}
    forecasts = {
        name: structs.replace(forecast, stale=True, steps=[], thresholds={}) if name in withdrawn else forecast
        for name, forecast in issued.items()
    }
    present = Standing(
        status=status,
        grades=grades,
        forecasts=forecasts,
        verdicts=verdicts,
        withdrawn=withdrawn,
        blind=_blind(config, status, verdicts, forecasts),
        alerts_by_channel=_alerts_by_channel(config, status, grades),
    )
    return structs.replace(present, needs_attention=_needs_attention(config, present))


def running_skill(forecast: Forecast) -> float | None:
    """The skill of a current forecast's model, once it rests on enough forecasts."""
    return forecast.skill.value if forecast.skill and forecast.skill.enough and not forecast.stale else None


def _needs_attention(config: Config, present: Standing) -> bool:
    status = present.status
    return bool(
        status.open_alerts
        or status.problems
        or status.broker_connected is False
        or present.blind
        or present.withdrawn
        or any(channel.stale for channel in status.channels.values())
        or any(forecast.stale for forecast in present.forecasts.values())
        or not all(name in present.verdicts and present.verdicts[name].meets for name in config.grading)
    )


def _verdict(config: Config, name: str, grade: GradeMessage, status: Status) -> GradeStanding:
    acceptable = config.bindings[name].standard.acceptable
    age = datetime.fromisoformat(status.time) - datetime.fromisoformat(grade.time)
    too_old = abs(age) > timedelta(minutes=1, seconds=_GRADES_MISSED * config.grading[name].every.seconds)
    channels = [status.channels.get(each.channel) for each in grade.indicators.values() if each.counted]
    verdict = GradeStanding(None, None)
    if not status.disk.writable:
        verdict.doubt = "unsaved"
    elif grade.water_class is None or not grade.complete:
        verdict.doubt = "incomplete"
    elif too_old or any(channel is None or channel.stale for channel in channels):
        verdict.doubt = "outdated"
    elif (grade.class_at_worst or 0) > max(grade.water_class, acceptable):
        verdict.doubt = "bounded"
    if (grade.water_class or 0) > acceptable:
        verdict.meets = False
    elif not verdict.doubt:
        verdict.meets = True
    return verdict


def _withdrawal(config: Config, name: str, forecast: Forecast | None, status: Status) -> Withdrawal | None:
    wanted = config.forecasts[name].model
    if wanted not in status.models:
        return "no_model"
    if forecast is None:
        return None
    if (forecast.model, forecast.version) != (wanted, status.models[wanted].version):
        return "replaced"
    # Both are in station time. A change of the clocks moves the limit by an hour, which does no harm.
    today, issued = (ordinal(datetime.fromisoformat(each), forecast.period) for each in (status.time, forecast.issued))
    return "overdue" if not forecast.stale and today - issued > _MOST_PERIODS_BEHIND[forecast.period] else None


def _blind(
    config: Config, status: Status, verdicts: Mapping[str, GradeStanding], forecasts: Mapping[str, Forecast]
) -> list[str]:
    told = {alert.rule for alert in status.open_alerts}

    def sees(name: str) -> bool:
        rule = config.alerts[name]
        if rule.channel is not None:
            return is_current(status.channels[rule.channel])
        if rule.events is not None:  # its job opens blind.<rule> for every reason
            return True
        if rule.grade is not None:
            return rule.grade in verdicts and verdicts[rule.grade].doubt in (None, "unsaved")
        return rule.forecast is not None and rule.forecast in forecasts and not forecasts[rule.forecast].stale

    return [name for name in config.alerts if name not in told and (BLIND + name in told or not sees(name))]


def _alerts_by_channel(config: Config, status: Status, grades: Mapping[str, GradeMessage]) -> dict[str, list[str]]:
    """An alert on the class is put on the indicators that are past its limit, not on all that the grade reads."""
    found: dict[str, list[str]] = {}
    for alert in status.open_alerts:
        rule, channels = config.alerts.get(alert.rule), channels_of_alert(config, alert.rule)
        if rule and rule.grade and rule.worse_than is not None and rule.grade in grades:
            limit = config.bindings[rule.grade].standard.class_of(rule.worse_than)
            counted = [each for each in grades[rule.grade].indicators.values() if each.counted]
            channels = [each.channel for each in counted if (each.class_at_worst or 0) > limit] or channels
        for channel in channels:
            found.setdefault(channel, []).append(alert.rule)
    return found
