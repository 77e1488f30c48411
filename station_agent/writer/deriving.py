"""Derived channels on a station: their inputs from the store, and soft sensors from the installed models."""

import logging
import sqlite3
from collections.abc import Callable, Container, Mapping

from station_agent.clock import present_ends_ms
from station_agent.config.schema import Config
from station_agent.errors import InputError, StationError
from station_agent.grading.soft_sensor import soft_sensor
from station_agent.languages import Text
from station_agent.models.manifest import Manifest
from station_agent.models.registry import Registry
from station_agent.quality.derived.deriver import Deriver, Flagged, Known, LookUp, Offset
from station_agent.records import GOOD, SUSPECT
from station_agent.store import queries
from station_agent.store.state import TOTALS
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS
from station_agent.units import conversion
from station_agent.writer.channel_state import ChannelState

log = logging.getLogger(__name__)

Estimator = Callable[[Mapping[str, float]], Flagged]


def estimator(manifest: Manifest, inputs: tuple[str, ...], output: str, units: Mapping[str, str]) -> Estimator:
    """A soft sensor between channels, matched to the model's inputs by name or else in order. Raises InputError."""
    sensor = soft_sensor(manifest)
    if len(inputs) != len(sensor.inputs):
        raise InputError(
            Text(
                f"Model '{manifest.name}' reads {', '.join(sensor.inputs)}, but {output} gives it {', '.join(inputs)}.",
                f"模型“{manifest.name}”需要 {'、'.join(sensor.inputs)}，而 {output} 提供的是 {'、'.join(inputs)}。",
            )
        )
    names = sensor.inputs if set(inputs) == set(sensor.inputs) else inputs
    into = [
        conversion(units[name], wanted.unit or units[name]) for name, wanted in zip(names, manifest.inputs, strict=True)
    ]
    factor, offset = conversion(sensor.unit or units[output], units[output])

    def estimate(values: Mapping[str, float]) -> Flagged:
        converted = [values[name] * times + plus for name, (times, plus) in zip(names, into, strict=True)]
        return sensor.estimate(converted) * factor + offset, GOOD if sensor.covers(converted) else SUSPECT

    return estimate


class SoftSensors:
    def __init__(self, registry: Registry, units: Mapping[str, str]) -> None:
        self._registry = registry
        self._units = units
        self._revision = registry.revision
        self._loaded: dict[str, Estimator | None] = {}

    def estimate(self, model: str, values: dict[str, float], output: str) -> Flagged | None:
        if self._revision != self._registry.revision:
            self._revision, self._loaded = self._registry.revision, {}
        if output not in self._loaded:
            self._loaded[output] = None
            try:
                if manifest := self._registry.active(model):
                    self._loaded[output] = estimator(manifest, tuple(values), output, self._units)
            except StationError as error:
                log.warning("Channel %s cannot be estimated: %s", output, error)
        loaded = self._loaded[output]
        return loaded(values) if loaded else None


def new_deriver(
    config: Config,
    soft_sensors: SoftSensors,
    offset: Offset | None = None,
    *,
    only: Container[str] | None = None,
    state: Mapping[str, object] | None = None,
    look_up: LookUp | None = None,
) -> Deriver:
    channels = [(name, channel) for name, channel in config.channels.items() if only is None or name in only]
    derivations = {name: channel.derive for name, channel in channels if channel.derive}
    valid = {name: channel.valid for name, channel in channels if channel.valid}
    return Deriver(derivations, config.units, valid, soft_sensors.estimate, state, offset, look_up)


def stored_offsets(db: sqlite3.Connection, ids: Mapping[str, int]) -> Offset:
    """For a pass during which no correction is made."""
    until_ms = {name: queries.amended_until_ms(db, number) for name, number in ids.items()}
    return lambda name, time_ms: queries.amendments(db, ids[name], time_ms)[0] if time_ms < until_ms[name] else 0.0


def build_deriver(
    config: Config, soft_sensors: SoftSensors, store: Store, channels: Mapping[str, ChannelState]
) -> Deriver:
    """A deriver that carries on from the stored readings and counters."""

    def look_up(name: str, since_ms: int, until_ms: int) -> Known | None:
        found = queries.latest(store.db, channels[name].id, 1, since_ms=since_ms, before_ms=until_ms + 1, raw=True)
        return (found[0].time_ms, found[0].value, found[0].status) if found else None

    def offset(name: str, time_ms: int) -> float:
        return channels[name].amendments(time_ms)[0]

    deriver = new_deriver(config, soft_sensors, offset, state=TOTALS.read(store.db), look_up=look_up)
    for name in deriver.inputs:
        if last := look_up(name, BEGINNING_MS, present_ends_ms()):
            deriver.remember(name, *last)
    return deriver
