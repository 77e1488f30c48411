"""The station's health, from its store and, where the daemon is running, from what only the daemon knows."""

import functools
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from station_agent import __version__
from station_agent.alerts import cadence
from station_agent.alerts.state import Alert
from station_agent.clock import Clock, present_ends_ms
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage, summarise
from station_agent.languages import Language, Text, clause, text_of, worded
from station_agent.models.archive import read_manifest
from station_agent.models.registry import Registry
from station_agent.records import marks_of, shown_flag
from station_agent.store import outbox, queries, space
from station_agent.store.changes import UPLINKED
from station_agent.store.state import COUNTERS
from station_agent.times import SECOND_MS, iso, now_ms
from station_agent.uplink import topics
from station_agent.uplink.shortcomings import SHORTCOMINGS
from station_agent.uplink.status import Backlog, ChannelStatus, Disk, ModelStatus, OpenAlert, Status
from station_agent.writer.station import Station

T = TypeVar("T")


_manifest_at = functools.lru_cache(32)(read_manifest)  # a bundle's file name holds its digest


def stored_status(config: Config, db: sqlite3.Connection, language: Language = "en") -> Status:
    """What can be said without the daemon. Its problems and grades are worded in `language`."""
    now = now_ms()
    ids = {name: channel.id for name, channel in queries.channels(db).items()}
    channels = {name: channel_status(config, db, name, ids.get(name, 0), now) for name in config.channels}
    problems = [*config.set_aside, *(each.text for each in SHORTCOMINGS.read(db))]
    models = _models(config, db, problems)
    battery = channels.get(config.station.battery)
    return Status(
        station=config.station.id,
        name=config.station.name,
        online=False,
        time=iso(now, config.zone),
        timezone=config.station.timezone,
        version=__version__,
        clock_verified=Clock(config.station.trust_clock).verified,
        data_age_s=min((each.age_s for each in channels.values() if each.age_s is not None), default=None),
        battery=battery.value if battery else None,
        disk=disk(config.database, db),
        backlog=_backlog(config, db, now),
        open_alerts=[
            msgspec.convert(alert, OpenAlert, from_attributes=True) for alert in alerts(db) if alert.state == "firing"
        ],
        models=models,
        grades={name: _summary(config, name, grade, language) for name, grade in grades(config, db).items()},
        channels=channels,
        from_office=list(config.from_office),
        problems=[worded(problem, language) for problem in problems],
        counters=COUNTERS.read(db),
    )


def live_status(station: Station, language: Language | None = None) -> Status:
    """The daemon's status, in the station's language unless another is asked for."""
    language = language or station.config.station.language
    status = stored_status(station.config, station.store.db, language)
    if station.links.started_s is None:
        return status
    status.online = True
    status.uptime_s = round(time.monotonic() - station.links.started_s)
    status.next_s = round(station.config.mqtt.status_every.seconds) if station.config.mqtt else None
    status.broker_connected = station.links.broker_connected
    status.disk.writable = not station.store.in_memory
    status.counters = dict(sorted(station.counters.items()))
    of_sources = [_of_source(name, clause(problem)) for name, problem in station.sensors.problems.items()]
    status.problems += [worded(problem, language) for problem in (*station.links.problems, *of_sources)]
    for name in station.config.channels:
        # The daemon also knows a held channel's repeats, and how far a good clock is behind ours.
        if (
            status.channels[name].time
            and station.sensors.is_measured(name)
            and name not in station.sensors.wrong_clocks
        ):
            status.channels[name].stale = not station.sensors.is_fresh(name)
    return status


def alerts(db: sqlite3.Connection) -> list[Alert]:
    """The current state of every alert that has ever fired, newest first."""
    current = [msgspec.json.decode(payload, type=Alert) for payload in outbox.retained(db, topics.ALERTS).values()]
    return sorted(current, key=lambda alert: alert.sent, reverse=True)


def grades(config: Config, db: sqlite3.Connection) -> dict[str, GradeMessage]:
    return _published(db, topics.GRADES, config.grading, GradeMessage)


def forecasts(config: Config, db: sqlite3.Connection) -> dict[str, Forecast]:
    return _published(db, topics.FORECASTS, config.forecasts, Forecast)


def disk(database: Path, db: sqlite3.Connection) -> Disk:
    free, daily = space.free_bytes(database), space.bytes_a_day(db)
    return Disk(
        free_mb=free // space.MB,
        database_mb=round(space.database_bytes(db) / space.MB, 1),
        days_left=int(free / daily) if daily > 0 else None,
    )


def not_installed(place: str, model: str) -> Text:
    return Text(
        f"{place} needs the model '{model}', which is not installed. Run `station-agent models install BUNDLE`.",
        f"{place} 所需的模型“{model}”尚未安装。请运行 `station-agent models install BUNDLE`。",
    )


def _of_source(name: str, problem: Text) -> Text:
    return Text(f"Source {name}: {problem}.", f"数据源 {name}：{problem.zh}。")


def _summary(config: Config, name: str, grade: GradeMessage, language: Language) -> str:
    if language == config.station.language:
        return grade.summary
    return worded(summarise(grade, config.bindings[name].standard), language)


def _published(db: sqlite3.Connection, kind: str, names: Iterable[str], message: type[T]) -> dict[str, T]:
    found = outbox.retained(db, kind)
    payloads = {name: found.get(topics.named(kind, name)) for name in names}
    return {name: msgspec.json.decode(payload, type=message) for name, payload in payloads.items() if payload}


def channel_status(config: Config, db: sqlite3.Connection, name: str, number: int, now: int) -> ChannelStatus:
    status = ChannelStatus(unit=config.channels[name].unit, maintenance=queries.amendments(db, number, now)[1])
    if recent := queries.latest(db, number, cadence.TIMES_KEPT, before_ms=present_ends_ms()):
        last = recent[-1]
        status.time, status.value, status.flag = iso(last.time_ms, config.zone), last.value, shown_flag(last.status)
        status.marks = marks_of(last.status)
        status.age_s = max(0, (now - last.time_ms) // SECOND_MS)
        status.stale = now - last.time_ms > cadence.stale_after_ms(
            config.expected_ms(name), [each.time_ms for each in recent]
        )
    return status


def _models(config: Config, db: sqlite3.Connection, problems: list[Text]) -> dict[str, ModelStatus]:
    registry = Registry(config.models_folder)
    skills = {(each.model, each.version): each.skill.value for each in forecasts(config, db).values() if each.skill}
    models = {}
    for name in registry.names():
        try:
            if path := registry.active_path(name):
                manifest = _manifest_at(path)
                models[name] = msgspec.convert(manifest, ModelStatus, from_attributes=True)
                models[name].skill = skills.get((name, manifest.version))
        except StationError as error:
            problems.append(text_of(error))
    problems += [not_installed(place, model) for place, model in config.models_in_use() if model not in models]
    return models


def _backlog(config: Config, db: sqlite3.Connection, now: int) -> Backlog:
    if not config.mqtt:
        return Backlog()
    waiting = outbox.waiting_topics(db)
    waiting.pop(topics.STATUS, None)
    sent_until_ms = UPLINKED.read(db).until_ms
    oldest_ms = queries.oldest_ms(db, sent_until_ms) if config.mqtt.send_readings else None
    return Backlog(
        alerts=sum(count for topic, count in waiting.items() if topics.is_alert(topic)),
        messages=sum(waiting.values()),
        readings_s=0 if oldest_ms is None else max(0, (now - oldest_ms) // SECOND_MS),
    )
