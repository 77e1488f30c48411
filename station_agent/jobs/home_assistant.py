"""Keeps Home Assistant's entities in step with the station, and removes those that are no longer wanted."""

import time
from collections.abc import Iterator

import msgspec

from station_agent.config.schema import Config
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.records import FLAG_WORDS
from station_agent.station import health
from station_agent.station.station import Station
from station_agent.store import outbox
from station_agent.uplink.home_assistant import (
    DISCOVERY,
    STATES,
    Entity,
    State,
    States,
    announcements,
    current_value,
    measured_in,
    safe_id,
)
from station_agent.uplink.status import OpenAlert, Status

_NAMES = {
    "alerts": ("Any alert", "任一告警"),
    "alert": ("Alert {}", "告警 {}"),
    "grade": ("Class {}", "水质类别 {}"),
    "forecast": ("Forecast {}", "预报 {}"),
    "disk_free": ("Free disk space", "磁盘可用空间"),
}


class HomeAssistantJob:
    """States go out as often as readings do, and at once when there is news."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._due_s = 0.0
        self._news: object = None
        self._cleared = False

    def tick(self) -> None:
        mqtt = self._station.config.mqtt
        if mqtt and mqtt.home_assistant:
            news = self._headlines()
            if news != self._news or time.monotonic() >= self._due_s:
                self._news, self._due_s = news, time.monotonic() + mqtt.readings_every.seconds
                self._publish()
        elif not self._cleared:
            self._cleared = True
            self._replace({})

    def _headlines(self) -> object:
        station = self._station
        config, db = station.config, station.store.db
        return (
            {rule: station.board.current[rule].id for rule in station.board.firing},
            station.revision,
            [track.last_ms > 0 for track in station.tracks.values()],
            [(grade.water_class, grade.complete) for grade in health.grades(config, db).values()],
            health.forecasts(config, db),
        )

    def _publish(self) -> None:
        station = self._station
        config, db = station.config, station.store.db
        station.store.flush()
        status = health.live_status(station)
        entities = [
            *_channels(config, status),
            *_alerts(station),
            *_grades(config, health.grades(config, db)),
            *_forecasts(config, health.forecasts(config, db)),
            Entity(
                key="disk_free",
                name=_name(config, "disk_free"),
                state=State(status.disk.free_mb),
                options={"unit_of_measurement": "MB", "device_class": "data_size", "entity_category": "diagnostic"},
            ),
        ]
        states = States(status.time, {entity.key: entity.state for entity in entities})
        wanted = {STATES: states, **announcements(config.station.id, config.station.name, entities)}
        self._replace({topic: msgspec.json.encode(message) for topic, message in wanted.items()})

    def _replace(self, wanted: dict[str, bytes]) -> None:
        """Removals, then the states, then announcements, so that no entity shows as unknown in passing."""
        db = self._station.store.db
        saved = outbox.retained(db, DISCOVERY) | outbox.retained(db, STATES)
        for topic, payload in ({topic: b"" for topic in saved if topic not in wanted} | wanted).items():
            if payload != saved.get(topic):
                self._station.publish(topic, payload)


def _name(config: Config, kind: str, name: str = "") -> str:
    return _NAMES[kind][config.station.language == "zh"].format(name)


def _channels(config: Config, status: Status) -> Iterator[Entity]:
    for name, channel in status.channels.items():
        attributes = {"time": channel.time, "flag": FLAG_WORDS.get(channel.flag or 0), "marks": channel.marks}
        yield Entity(
            key=f"channel_{safe_id(name)}",
            name=config.label(name),
            state=State(current_value(channel), attributes | {"stale": channel.stale}),
            options=measured_in(channel.unit) | {"state_class": "measurement"},
        )


def _alerts(station: Station) -> Iterator[Entity]:
    """From the board: an alert that was raised in this turn is not in the store yet."""
    config, board = station.config, station.board
    firing = {rule: msgspec.convert(board.current[rule], OpenAlert, from_attributes=True) for rule in board.firing}

    def problem(key: str, name: str, state: State) -> Entity:
        return Entity(key=key, name=name, state=state, component="binary_sensor", options={"device_class": "problem"})

    open_alerts = {"alerts": [firing[rule] for rule in sorted(firing)]}
    yield problem("alerts", _name(config, "alerts"), State("ON" if firing else "OFF", open_alerts))
    for rule in config.alerts:
        state = State("ON", msgspec.structs.asdict(firing[rule])) if rule in firing else State("OFF")
        yield problem(f"alert_{safe_id(rule)}", _name(config, "alert", rule), state)


def _grades(config: Config, grades: dict[str, GradeMessage]) -> Iterator[Entity]:
    for name in config.grading:
        state = State(None)
        if grade := grades.get(name):
            details = {key: getattr(grade, key) for key in ("time", "score", "decided_by", "complete", "missing")}
            state = State(grade.label, {"class": grade.water_class, **details})
        options = {"icon": "mdi:water-check"}
        yield Entity(key=f"grade_{safe_id(name)}", name=_name(config, "grade", name), state=state, options=options)


def _forecasts(config: Config, issued: dict[str, Forecast]) -> Iterator[Entity]:
    """Only once it has been issued: its unit is not known before."""
    for name, forecast in issued.items():
        steps = [{key: getattr(step, key) for key in ("target", "value", "lower", "upper")} for step in forecast.steps]
        attributes = {"issued": forecast.issued, "skill": forecast.skill and forecast.skill.value, "steps": steps}
        yield Entity(
            key=f"forecast_{safe_id(name)}",
            name=_name(config, "forecast", name),
            state=State(float(f"{forecast.steps[0].value:.6g}") if steps else None, attributes),
            options=measured_in(forecast.unit or ""),
        )
