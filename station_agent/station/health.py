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
from station_agent.alerts.board import Alert
from station_agent.clock import Clock, present_ends_ms
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.models.archive import read_manifest
from station_agent.models.registry import Registry
from station_agent.records import FLAG_BITS, marks_of
from station_agent.station.station import Station
from station_agent.store import outbox, queries, space
from station_agent.store.changes import UPLINKED
from station_agent.store.state import COUNTERS
from station_agent.times import SECOND_MS, iso, monotonic_ms, now_ms
from station_agent.uplink import topics
from station_agent.uplink.status import Backlog, ChannelStatus, Disk, ModelStatus, OpenAlert, Status

T = TypeVar("T")


_manifest_at = functools.lru_cache(32)(read_manifest)  # a bundle's file name holds its digest


def stored_status(config: Config, db: sqlite3.Connection) -> Status:
    """What can be said without the daemon."""
    now = now_ms()
    ids = {name: channel.id for name, channel in queries.channels(db).items()}
    channels = {name: _channel(config, db, name, ids.get(name, 0), now) for name in config.channels}
    problems = list(config.set_aside)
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
        grades={name: grade.summary for name, grade in grades(config, db).items()},
        channels=channels,
        from_office=list(config.from_office),
        problems=problems,
        counters=COUNTERS.read(db),
    )


def live_status(station: Station) -> Status:
    status = stored_status(station.config, station.store.db)
    if station.links.started_s is None:
        return status
    status.online = True
    status.uptime_s = round(time.monotonic() - station.links.started_s)
    status.next_s = round(station.config.mqtt.status_every.seconds) if station.config.mqtt else None
    status.broker_connected = station.links.broker_connected
    status.disk.writable = station.store.path is not None
    status.counters = dict(sorted(station.counters.items()))
    status.problems += station.links.problems
    status.problems += [f"Source {name}: {problem.rstrip('.')}." for name, problem in station.sensors.problems.items()]
    for name, channel in station.config.channels.items():
        if channel.held and status.channels[name].time:
            status.channels[name].stale = not station.sensors.is_heard(name, monotonic_ms())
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


def not_installed(place: str, model: str) -> str:
    return f"{place} needs the model '{model}', which is not installed. Run `station-agent models install BUNDLE`."


def _published(db: sqlite3.Connection, kind: str, names: Iterable[str], message: type[T]) -> dict[str, T]:
    found = outbox.retained(db, kind)
    payloads = {name: found.get(topics.named(kind, name)) for name in names}
    return {name: msgspec.json.decode(payload, type=message) for name, payload in payloads.items() if payload}


def _channel(config: Config, db: sqlite3.Connection, name: str, number: int, now: int) -> ChannelStatus:
    status = ChannelStatus(unit=config.channels[name].unit, maintenance=queries.amendments(db, number, now)[1])
    if recent := queries.latest(db, number, cadence.TIMES_KEPT, before_ms=present_ends_ms()):
        last = recent[-1]
        status.time, status.value, status.flag = iso(last.time_ms, config.zone), last.value, last.status & FLAG_BITS
        status.marks = marks_of(last.status)
        status.age_s = max(0, (now - last.time_ms) // SECOND_MS)
        status.stale = now - last.time_ms > cadence.stale_after_ms(
            config.expected_ms(name), [each.time_ms for each in recent]
        )
    return status


def _models(config: Config, db: sqlite3.Connection, problems: list[str]) -> dict[str, ModelStatus]:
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
            problems.append(str(error))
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
