"""What a configuration holds. Each part of the agent defines its own table; this puts them together."""

import re
from collections.abc import Iterator
from datetime import time, tzinfo
from pathlib import Path
from typing import Any

from msgspec import Struct

from station_agent.alerts.rules import Rule
from station_agent.clock import Trust
from station_agent.config.web import Web
from station_agent.events.model import EventsTable
from station_agent.grading.live import Binding, GradingConfig
from station_agent.languages import Language, Text
from station_agent.models.manifest import check_name
from station_agent.mqtt.broker import Broker
from station_agent.quality.channel import Channel
from station_agent.quality.derived.kinds import Counter, Model
from station_agent.records import Aggregate, Words
from station_agent.sources import source_module
from station_agent.sources.interface import PolledSettings, Poller, SubscribedSettings, WatchedSettings
from station_agent.times import DAY_MS, Duration, parse_zone
from station_agent.uplink.settings import Mqtt
from station_agent.uplink.topics import STATION_ID
from station_agent.weather.settings import WeatherSettings


class StationTable(Struct, frozen=True, kw_only=True):
    id: str
    name: Words | None = None
    timezone: str = "UTC"
    latitude: float | None = None  # degrees north, WGS 84
    longitude: float | None = None  # degrees east
    data_dir: Path
    language: Language = "en"
    trust_clock: Trust = "ntp"
    battery: str = "battery"  # the channel that the status reports as the battery, if there is one
    keep_readings: Duration | None = None  # None: for ever

    def __post_init__(self) -> None:
        if not STATION_ID.fullmatch(self.id):
            raise ValueError(
                "id: topics hold it, so use up to 64 ASCII letters, digits, - _ and . (`name` takes any text)"
            )
        parse_zone(self.timezone)
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both `latitude` and `longitude`, or neither")
        if self.latitude is not None and not -90 <= self.latitude <= 90:
            raise ValueError("latitude: it must be from -90 to 90, in degrees north. Are the two swapped?")
        if self.longitude is not None and not -180 <= self.longitude <= 180:
            raise ValueError("longitude: it must be from -180 to 180, in degrees east. West is negative")
        if self.keep_readings and self.keep_readings.ms < 7 * DAY_MS:
            raise ValueError('keep_readings: it must be "7d" or longer. Leave it out to keep every reading')


class Remote(Struct, frozen=True, kw_only=True):
    trusted_keys: tuple[Path, ...] = ()
    read_keys: tuple[Path, ...] = ()  # these may pull, and nothing else


class ForecastTable(Struct, frozen=True, kw_only=True):
    model: str
    at: str | None = None  # station time; by default ten minutes after the model's day begins

    def __post_init__(self) -> None:
        check_name(self.model)
        if self.at is not None and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", self.at):
            raise ValueError('at: write a time of day like "00:10"')

    def time_of_day(self, day_starts: str) -> time:
        hour, minute = map(int, (self.at or day_starts).split(":"))
        hour, minute = divmod(60 * hour + minute + (0 if self.at else 10), 60)
        return time(hour % 24, minute)


class Source(Struct, frozen=True, kw_only=True):
    type: str
    settings: Any  # its module's Settings
    points: dict[str, Any]  # its module's Point, by channel
    broker: Broker | None = None  # an MQTT source's own

    @property
    def is_polled(self) -> bool:
        return isinstance(self.settings, PolledSettings)

    @property
    def is_subscribed(self) -> bool:
        return isinstance(self.settings, SubscribedSettings)

    @property
    def is_watched(self) -> bool:
        return isinstance(self.settings, WatchedSettings)

    def open_poller(self) -> Poller:
        poller: Poller = source_module(self.type).open_poller(self.settings, self.points)
        return poller


class Config(Struct, frozen=True, kw_only=True):
    path: Path
    station: StationTable
    mqtt: Mqtt | None
    web: Web | None
    remote: Remote
    sources: dict[str, Source]
    channels: dict[str, Channel]
    alerts: dict[str, Rule]
    grading: dict[str, GradingConfig]
    bindings: dict[str, Binding]  # each grade's standard and channels
    forecasts: dict[str, ForecastTable]
    events: dict[str, EventsTable]
    weather: WeatherSettings | None = None
    from_office: tuple[str, ...] = ()  # what `station-deploy config` has changed, in sentences
    set_aside: tuple[Text, ...] = ()  # what it sent that no longer fits this file

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.station.timezone)

    @property
    def database(self) -> Path:
        return self.station.data_dir / "station.db"

    @property
    def weather_folder(self) -> Path:
        return self.station.data_dir / "weather"

    @property
    def models_folder(self) -> Path:
        return self.station.data_dir / "models"

    @property
    def units(self) -> dict[str, str]:
        return {name: channel.unit for name, channel in self.channels.items()}

    @property
    def units_and_aggregates(self) -> dict[str, tuple[str, Aggregate]]:
        return {name: (channel.unit, channel.aggregate) for name, channel in self.channels.items()}

    def label(self, channel: str) -> str:
        return (self.channels[channel].label if channel in self.channels else None) or channel

    def expected_ms(self, name: str) -> int | None:
        """How often a channel should get a reading, where the configuration tells."""
        channel = self.channels[name]
        while channel.derive and not channel.expect_every:
            channel = self.channels[channel.derive.inputs[0]]
        if channel.expect_every:
            return channel.expect_every.ms
        source = self.sources.get(channel.source or "")
        return source.settings.every.ms if source and source.is_polled else None

    def held_by(self, name: str) -> str | None:
        """The held channel whose repeats also hold this one's value: itself, or the one that it is derived from."""
        channel = self.channels[name]
        while channel.derive and not isinstance(channel.derive, Counter):
            channel = self.channels[name := channel.derive.inputs[0]]
        return name if channel.held and not channel.derive else None

    def stored_every_ms(self, name: str) -> int | None:
        """How often a channel should get a row. An analyser's repeated result is stored only once a day."""
        return DAY_MS if self.held_by(name) else self.expected_ms(name)

    def models_in_use(self) -> Iterator[tuple[str, str]]:
        """Each place that names a model, and that name."""
        yield from ((f"[forecasts.{name}]", table.model) for name, table in self.forecasts.items())
        yield from ((f"[events.{name}]", table.model) for name, table in self.events.items())
        yield from ((f"[grading.{name}]", table.model) for name, table in self.grading.items() if table.model)
        for name, channel in self.channels.items():
            if isinstance(channel.derive, Model):
                yield f"[channels.{name}]", channel.derive.model
