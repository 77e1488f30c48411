"""A station's configuration as the office gets it: what gives the numbers their meaning.

It holds no secret, address, path or program. The office turns it back into a `Config`, so that the station's own
chart, grading and day logic run on its copy.
"""

import math
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from station_agent.alerts.rules import Rule
from station_agent.config.schema import Config, ForecastTable, Remote, StationTable
from station_agent.errors import InputError
from station_agent.events.model import EventsTable
from station_agent.grading.live import Binding, Feed, GradingConfig
from station_agent.grading.standards import Indicator, Standard
from station_agent.quality.channel import Channel
from station_agent.quality.derived.deriver import Deriver
from station_agent.store.state import Entry
from station_agent.times import Duration

DESCRIPTION = Entry("description", bytes, b"")  # only in the office's copy: what `describe` returned

_Name = Annotated[str, Meta(max_length=100)]
_SECTION = Meta(max_length=1000)  # as in station.toml


class _Grade(Struct, frozen=True):
    table: GradingConfig
    standard: bytes  # apart, so that the stations that share a standard share its memory in the office
    feeds: Annotated[tuple[Feed, ...], _SECTION]


class _Description(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    station: StationTable
    channels: Annotated[dict[_Name, Channel], _SECTION]
    alerts: Annotated[dict[_Name, Rule], _SECTION]
    grades: Annotated[dict[_Name, _Grade], _SECTION]
    forecasts: Annotated[dict[_Name, ForecastTable], _SECTION]
    events: Annotated[dict[_Name, EventsTable], _SECTION]


def describe(config: Config) -> bytes:
    """The description, as MessagePack. A polled source's interval becomes its channels' `expect_every`."""
    channels = {
        name: structs.replace(channel, expect_every=Duration(ms) if (ms := config.expected_ms(name)) else None)
        for name, channel in config.channels.items()
    }
    grades = {
        name: _Grade(
            structs.replace(config.grading[name], standard=PurePath(config.grading[name].standard).name),
            msgspec.msgpack.encode(binding.standard),
            binding.feeds,
        )
        for name, binding in config.bindings.items()
    }
    description = _Description(
        station=config.station,
        channels=channels,
        alerts=config.alerts,
        grades=grades,
        forecasts=config.forecasts,
        events=config.events,
    )
    return msgspec.msgpack.encode(description, enc_hook=lambda thing: str(thing) if isinstance(thing, Duration) else "")


def config_of(description: bytes, station: str) -> Config:
    """The `Config` of the station with this id. It has no sources, and its paths mean nothing.

    Raises ValueError for anything that `describe` would not make.
    """
    try:
        told = msgspec.msgpack.decode(description, type=_Description, dec_hook=_decode)
        config = bare_config(structs.replace(told.station, id=station), told.channels)
        config.alerts.update(told.alerts)
        config.forecasts.update(told.forecasts)
        config.events.update(told.events)
        for name, grade in told.grades.items():
            config.grading[name], config.bindings[name] = grade.table, Binding(_standard(grade.standard), grade.feeds)
        _check(config)
    except (InputError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return config


def bare_config(station: StationTable, channels: dict[str, Channel]) -> Config:
    """A configuration with these channels and nothing else."""
    return Config(
        path=Path(),
        station=station,
        mqtt=None,
        web=None,
        remote=Remote(),
        sources={},
        channels=channels,
        alerts={},
        grading={},
        bindings={},
        forecasts={},
        events={},
    )


def _decode(wanted: type, value: object) -> object:
    return Duration.parse(str(value)) if wanted is Duration else Path()


@lru_cache(32)
def _standard(content: bytes) -> Standard:
    standard = msgspec.msgpack.decode(content, type=Standard)
    if not 1 <= standard.acceptable < standard.worst_class:
        raise ValueError("its standard has no classes")
    for indicator in standard.indicators.values():
        _check_limits(indicator, standard)
    return standard


def _check_limits(indicator: Indicator, standard: Standard) -> None:
    counts = {len(side.values) for side in indicator.sides}
    finite = all(math.isfinite(limit) for side in indicator.sides for limit in (*side.values, side.ideal))
    if not finite or len(counts) > 1 or not counts <= set(range(1, standard.worst_class)):
        raise ValueError(f"the limits of '{indicator.key}' do not fit its standard")


def _check(config: Config) -> None:
    """Refuse a name that leads nowhere. The code that reads a `Config` relies on each."""
    Deriver({name: each.derive for name, each in config.channels.items() if each.derive}, config.units)
    for name, binding in config.bindings.items():
        for feed in binding.feeds:
            known = feed.indicator.sides and binding.standard.indicators.get(feed.indicator.key) == feed.indicator
            if not (
                known and feed.channel in config.channels and feed.factor and math.isfinite(feed.factor + feed.offset)
            ):
                raise ValueError(f"the grade '{name}' does not fit its channels")
    for name, rule in config.alerts.items():
        subjects = (
            (rule.channel, config.channels),
            (rule.grade, config.grading),
            (rule.forecast, config.forecasts),
            (rule.events, config.events),
        )
        if any(subject is not None and subject not in known for subject, known in subjects):
            raise ValueError(f"the rule '{name}' watches something that the station does not have")
        if rule.grade is not None and rule.worse_than is not None:
            config.bindings[rule.grade].standard.class_of(rule.worse_than)
