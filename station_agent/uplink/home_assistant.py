"""Home Assistant's MQTT discovery: a retained message that announces each entity, and one with all their states."""

import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from station_agent import __version__
from station_agent.records import MARKS, SET_ASIDE, WORST_USABLE
from station_agent.units import symbol
from station_agent.uplink import topics
from station_agent.uplink.status import ChannelStatus

STATES = "home_assistant"
DISCOVERY = "/homeassistant/"

# Home Assistant converts the units of other classes, such as distance and pressure, to its owner's liking.
_DEVICE_CLASSES = {"°C": "temperature", "°F": "temperature", "V": "voltage", "mV": "voltage"}


class State(Struct):
    state: float | str | None  # None shows as unknown
    attributes: dict[str, Any] = {}


class States(Struct):
    """The message on `home_assistant`."""

    time: str
    entities: dict[str, State]


class Entity(Struct, kw_only=True):
    key: str
    name: str
    state: State
    component: Literal["sensor", "binary_sensor"] = "sensor"
    options: dict[str, str] = {}  # fields of its Discovery


class Device(Struct):
    identifiers: list[str]
    name: str
    model: str
    sw_version: str


class Discovery(Struct, kw_only=True, omit_defaults=True):
    name: str
    unique_id: str
    device: Device
    origin: dict[str, str]
    state_topic: str
    value_template: str
    json_attributes_topic: str
    json_attributes_template: str
    availability_topic: str
    availability_template: str
    unit_of_measurement: str | None = None
    device_class: str | None = None
    state_class: str | None = None
    entity_category: str | None = None
    icon: str | None = None


def safe_id(name: str) -> str:
    """The name in the characters that discovery topics allow, which also keeps users' text out of the templates."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "", name)
    return name if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"


def measured_in(unit: str) -> dict[str, str]:
    printed = symbol(unit)
    options = {"unit_of_measurement": printed, "device_class": _DEVICE_CLASSES.get(printed)}
    return {key: value for key, value in options.items() if value}


def is_current(channel: ChannelStatus) -> bool:
    """Whether the channel's latest reading tells the water's state now."""
    set_aside = channel.maintenance or any(MARKS[bit] in channel.marks for bit in MARKS if bit & SET_ASIDE)
    return channel.flag is not None and channel.flag <= WORST_USABLE and not (channel.stale or set_aside)


def current_value(channel: ChannelStatus) -> float | None:
    """The value for another system, or None if it is not current: that system will not look at a flag beside it."""
    return channel.value if is_current(channel) else None


def announcements(station: str, name: str | None, entities: Iterable[Entity]) -> Mapping[str, Discovery]:
    """The discovery message of each entity, by its topic."""
    device = Device([f"station-agent.{station}"], name or station, "station-agent", __version__)
    states = topics.full(station, STATES)
    return {
        f"{DISCOVERY}{entity.component}/{safe_id(station)}/{entity.key}/config": Discovery(
            name=entity.name,
            unique_id=f"station-agent.{station}.{entity.key}",
            device=device,
            origin={"name": "station-agent", "sw_version": __version__},
            state_topic=states,
            value_template=_template(entity.key, "get('state')"),
            json_attributes_topic=states,
            json_attributes_template=_template(entity.key, "get('attributes', {}) | tojson"),
            availability_topic=topics.full(station, topics.STATUS),
            availability_template="{{ 'online' if value_json.online else 'offline' }}",
            **entity.options,
        )
        for entity in entities
    }


def _template(key: str, pick: str) -> str:
    """A template that picks from an entity's state. An entity that is being deleted may find none there."""
    return "{{ (value_json | default({})).get('entities', {}).get('" + key + "', {})." + pick + " }}"
