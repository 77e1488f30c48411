"""The station in Prometheus's text format."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from station_agent.jobs.standing import Standing, running_skill
from station_agent.store.space import MB
from station_agent.uplink.home_assistant import current_value
from station_agent.uplink.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_HELP = {
    "info": "The station's id and the agent's version.",
    "needs_attention": "1 while the page shows an alert, a problem, or something that it cannot vouch for.",
    "uptime_seconds": "How long the agent has been running.",
    "clock_verified": "1 if the clock is known to be right.",
    "broker_connected": "1 while the uplink is connected.",
    "problems": "How many problems the status lists.",
    "disk_free_bytes": "Free space where the database is.",
    "disk_writable": "0 while readings wait in memory.",
    "database_bytes": "The size of the database.",
    "outbox_messages": "Messages that the broker has not confirmed.",
    "unsent_readings_age_seconds": "The age of the oldest reading not yet sent.",
    "events_total": "Events counted since the database was made.",
    "reading": "The latest value. Absent if it failed, is stale or was taken in maintenance.",
    "reading_flag": "The latest reading's QARTOD flag.",
    "reading_timestamp_seconds": "The latest reading's time.",
    "channel_stale": "1 if a reading is overdue.",
    "channel_maintenance": "1 during maintenance.",
    "alerts_open": "How many alerts are open.",
    "alert_firing": "1 while the rule's alert is open.",
    "alert_blind": "1 while the rule has nothing current to judge, so that its 0 says nothing of the water.",
    "grade_class": "The class; 1 is best.",
    "grade_class_at_worst": "The class with each < and > result at its worst.",
    "grade_meets": "1 only if the water is known to be of an acceptable class now.",
    "grade_score": "The score; higher is worse.",
    "grade_complete": "0 if the class may be worse than it says.",
    "forecast_value": "The forecast.",
    "forecast_lower": "The lower end of its 90% interval.",
    "forecast_upper": "The upper end of its 90% interval.",
    "forecast_skill": "The running skill against persistence; above 0 is better.",
    "forecast_stale": "1 if there is no current forecast, for lack of data or of its model.",
}

Sample = tuple[str, Mapping[str, object], float | None]


def exposition(standing: Standing, severities: Mapping[str, str]) -> str:
    """The text of /metrics. `severities` names the configured rules, which read 0 until they fire."""
    status = standing.status
    samples = [*_health(status), *_channels(status), *_alerts(standing, severities), *_results(standing)]
    return "".join(_lines([("needs_attention", {}, standing.needs_attention), *samples]))


def _health(status: Status) -> Iterator[Sample]:
    yield "info", {"station": status.station, "version": status.version}, 1
    yield "uptime_seconds", {}, status.uptime_s
    yield "clock_verified", {}, status.clock_verified
    yield "broker_connected", {}, status.broker_connected
    yield "problems", {}, len(status.problems)
    yield "disk_free_bytes", {}, status.disk.free_mb * MB
    yield "disk_writable", {}, status.disk.writable
    yield "database_bytes", {}, round(status.disk.database_mb * MB)
    yield "outbox_messages", {}, status.backlog.messages
    yield "unsent_readings_age_seconds", {}, status.backlog.readings_s
    for event, count in status.counters.items():
        yield "events_total", {"event": event}, count


def _channels(status: Status) -> Iterator[Sample]:
    for name, channel in status.channels.items():
        labels = {"channel": name}
        yield "reading", labels | {"unit": channel.unit}, current_value(channel)
        yield "reading_flag", labels, channel.flag
        if channel.time:
            yield "reading_timestamp_seconds", labels, datetime.fromisoformat(channel.time).timestamp()
        yield "channel_stale", labels, channel.stale
        yield "channel_maintenance", labels, channel.maintenance


def _alerts(standing: Standing, severities: Mapping[str, str]) -> Iterator[Sample]:
    firing, blind = {alert.rule: alert.severity for alert in standing.status.open_alerts}, set(standing.blind)
    yield "alerts_open", {}, len(firing)
    for rule, severity in {**severities, **firing}.items():
        yield "alert_firing", {"rule": rule, "severity": severity}, rule in firing
    for rule in severities:
        yield "alert_blind", {"rule": rule}, rule in blind


def _results(standing: Standing) -> Iterator[Sample]:
    for name, grade in standing.grades.items():
        verdict = standing.verdicts[name]
        yield "grade_class", {"grade": name}, grade.water_class
        yield "grade_class_at_worst", {"grade": name}, grade.class_at_worst
        yield "grade_meets", {"grade": name}, bool(verdict.meets)
        yield "grade_score", {"grade": name}, grade.score
        yield "grade_complete", {"grade": name}, verdict.doubt is None
    for name in standing.withdrawn.keys() - standing.forecasts.keys():
        yield "forecast_stale", {"forecast": name}, True
    for name, forecast in standing.forecasts.items():
        yield "forecast_skill", {"forecast": name}, running_skill(forecast)
        yield "forecast_stale", {"forecast": name}, forecast.stale
        for step in forecast.steps:
            for end in ("value", "lower", "upper"):
                yield f"forecast_{end}", {"forecast": name, "horizon": step.horizon}, getattr(step, end)


def _lines(samples: Iterable[Sample]) -> Iterator[str]:
    families: dict[str, list[str]] = {}
    for name, labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(str(text))}"' for key, text in labels.items())
            families.setdefault(name, []).append(f"station_{name}{f'{{{pairs}}}' if pairs else ''} {value + 0}\n")
    for name, lines in families.items():
        yield f"# HELP station_{name} {_HELP[name]}\n"
        yield f"# TYPE station_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        yield from lines


def _escaped(text: str) -> str:
    return re.sub(r'([\\"])', r"\\\1", text).replace("\n", "\\n")
