"""Keeps Home Assistant's entities in step with the station, and removes those that are no longer wanted."""

import time
from collections.abc import Iterator

import msgspec

from station_agent.config.schema import Config
from station_agent.jobs.standing import Standing, running_skill, standing
from station_agent.records import FLAG_WORDS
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
from station_agent.writer import health
from station_agent.writer.station import Station

_NAMES = {
    "alerts": ("Any alert", "任一告警"),
    "attention": ("Needs attention", "需要处理"),
    "or_worse": ("{} or worse", "{} 或更差"),
    "alert": ("Alert {}", "告警 {}"),
    "grade": ("Class {}", "水质类别 {}"),
    "forecast": ("Forecast {}", "预报 {}"),
    "disk_free": ("Free disk space", "磁盘可用空间"),
}


class HomeAssistantJob:
    """Sends the states as often as readings are sent, and at once when an alert, a grade or a forecast changes."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._due_s = 0.0
        self._news: object = None
        self._announced: object = None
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
        """What must not wait for the next routine message. It is cheap, because it is looked at every second."""
        station = self._station
        config, db = station.config, station.store.db
        return (
            {rule: station.alerts.current[rule].id for rule in station.alerts.firing},
            station.revision,
            station.store.in_memory,
            [state.last_ms > 0 for state in station.channels.values()],
            [(grade.water_class, grade.class_at_worst, grade.complete) for grade in health.grades(config, db).values()],
            health.forecasts(config, db),
        )

    def _publish(self) -> None:
        station = self._station
        config, present = station.config, standing(station)
        status = present.status
        entities = [
            *_channels(config, status),
            *_alerts(station, present),
            *_grades(config, present),
            *_forecasts(config, present),
            Entity(
                key="disk_free",
                name=_name(config, "disk_free"),
                state=State(status.disk.free_mb),
                options={"unit_of_measurement": "MB", "device_class": "data_size", "entity_category": "diagnostic"},
            ),
        ]
        states = msgspec.json.encode(States(status.time, {entity.key: entity.state for entity in entities}))
        announced = station.revision, [(entity.key, entity.options) for entity in entities]
        if announced == self._announced:
            station.publish(STATES, states)
            return
        self._announced = announced
        discovery = announcements(config.station.id, config.station.name, entities)
        self._replace({STATES: states} | {topic: msgspec.json.encode(each) for topic, each in discovery.items()})

    def _replace(self, wanted: dict[str, bytes]) -> None:
        """Retain just these. Removals go first and announcements last, so that no entity is briefly unknown."""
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


def _alerts(station: Station, present: Standing) -> Iterator[Entity]:
    """Read from the writer's memory, because an alert that was raised in this turn is not in the store yet."""
    config, alerts = station.config, station.alerts
    firing = {rule: msgspec.convert(alerts.current[rule], OpenAlert, from_attributes=True) for rule in alerts.firing}

    def problem(key: str, name: str, state: State) -> Entity:
        return Entity(key=key, name=name, state=state, component="binary_sensor", options={"device_class": "problem"})

    open_alerts = {"alerts": [firing[rule] for rule in sorted(firing)]}
    yield problem("alerts", _name(config, "alerts"), State("ON" if firing else "OFF", open_alerts))
    reasons = {"problems": present.status.problems, "blind": present.blind}
    yield problem(
        "attention", _name(config, "attention"), State("ON" if firing or present.needs_attention else "OFF", reasons)
    )
    blind = set(present.blind)
    for rule in config.alerts:
        state = State(None if rule in blind else "OFF")
        if rule in firing:
            state = State("ON", msgspec.structs.asdict(firing[rule]))
        yield problem(f"alert_{safe_id(rule)}", _name(config, "alert", rule), state)


def _grades(config: Config, present: Standing) -> Iterator[Entity]:
    for name in config.grading:
        state = State(None)
        if grade := present.grades.get(name):
            verdict = present.verdicts[name]
            keys = ("time", "class_at_worst", "score", "decided_by", "complete", "missing")
            details = {key: getattr(grade, key) for key in keys} | msgspec.structs.asdict(verdict)
            may_be_worse = verdict.doubt and grade.water_class != config.bindings[name].standard.worst_class
            label = _name(config, "or_worse", grade.label) if grade.label and may_be_worse else grade.label
            state = State(label, {"class": grade.water_class, **details})
        options = {"icon": "mdi:water-check"}
        yield Entity(key=f"grade_{safe_id(name)}", name=_name(config, "grade", name), state=state, options=options)


def _forecasts(config: Config, present: Standing) -> Iterator[Entity]:
    """A forecast has an entity once it has been issued, because its unit is not known before."""
    for name, forecast in present.forecasts.items():
        steps = [{key: getattr(step, key) for key in ("target", "value", "lower", "upper")} for step in forecast.steps]
        attributes = {"issued": forecast.issued, "skill": running_skill(forecast), "steps": steps}
        yield Entity(
            key=f"forecast_{safe_id(name)}",
            name=_name(config, "forecast", name),
            state=State(float(f"{forecast.steps[0].value:.6g}") if steps else None, attributes),
            options=measured_in(forecast.unit or ""),
        )
