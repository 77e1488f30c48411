"""Sensors that publish to an MQTT topic."""

import functools
from collections.abc import Mapping
from datetime import tzinfo

import msgspec
from msgspec import Struct
from paho.mqtt.client import topic_matches_sub

from station_agent.clock import SKEW_MS, Clock
from station_agent.mqtt.client import Message
from station_agent.records import TIME_UNVERIFIED, Sample
from station_agent.sources import payload
from station_agent.sources.payload import BadPayload, Path, parse_path
from station_agent.times import parse_zone

SAMPLE = """\
[sources.sonde]
type = "mqtt"                  # on the [mqtt] broker, unless it has a url of its own
topic = "sensors/sonde"
time = "ts"                    # optional path to an ISO time or Unix seconds or ms; else the arrival time

[channels.level]
source = "sonde"
field = "level"                # dotted path in the JSON payload; leave out for a bare number
unit = "m"
valid = [0, 500]               # the sensor's span: outside it a reading is flagged as failed
"""

_MOST_RECORDS = 5000
_TOPICS_REMEMBERED = 256


class Settings(Struct, frozen=True, kw_only=True):
    topic: str
    time: str | None = None
    timezone: str | None = None  # of times that state none; by default the station's
    records: str | None = None  # the path to a list of records; a payload that is itself such a list needs none

    def __post_init__(self) -> None:
        levels = self.topic.split("/")
        misplaced = any(len(level) > 1 and ("+" in level or "#" in level) for level in levels) or "#" in levels[:-1]
        if not self.topic or misplaced or not self.topic.isprintable() or len(self.topic) > 1024:
            raise ValueError("write `topic` like sensors/sonde; + stands for one whole level and # for all the rest")
        parse_path(self.time)
        parse_path(self.records)
        if self.timezone:
            parse_zone(self.timezone)

    def check_point(self, point: "Point") -> None:
        wildcard = bool({"+", "#"} & set(self.topic.split("/")))
        if wildcard and point.device is None and not point.where:
            raise ValueError(
                f"several devices can publish on {self.topic}, and their readings must not be mixed. "
                'Say which one this is: device = "TEXT", with the text that stands in the place of the wildcard'
            )
        if point.device is not None and not wildcard:
            raise ValueError(f"`device` picks from a topic with + or #, and {self.topic} has neither")


class Point(Struct, frozen=True, kw_only=True):
    field: str | None = None
    device: str | None = None  # what the topic's wildcards match: one level of it, or all of it joined by /
    where: dict[str, str | float] = msgspec.field(default_factory=dict)  # path -> the value a record must have there

    def __post_init__(self) -> None:
        for path in (self.field, *self.where):
            parse_path(path)


class _Group(Struct, frozen=True):
    """Points that take the same records."""

    where: tuple[tuple[Path, str | float], ...]
    paths: dict[str, Path]


class Feed:
    """Turns one source's messages into samples."""

    def __init__(self, name: str, settings: Settings, points: Mapping[str, Point], zone: tzinfo, clock: Clock) -> None:
        self.name = name
        self.topic = settings.topic
        self._points = points
        self._time = parse_path(settings.time)
        self._records = parse_path(settings.records)
        self._zone = parse_zone(settings.timezone) if settings.timezone else zone
        self._clock = clock
        self._agreed = False
        self._groups_for = functools.lru_cache(_TOPICS_REMEMBERED)(self._find_groups)

    def samples(self, message: Message, arrived_ms: int) -> list[Sample]:
        """Nothing for another source's topic, or for a device that no channel asks for. Raises BadPayload."""
        groups = self._groups_for(message.topic)
        if not groups:
            return []
        samples, asked_for = [], False
        for record in self._split(payload.decode(message.payload)):
            values = {}
            for group in groups:
                if not group.where or all(_holds(record, path, value) for path, value in group.where):
                    asked_for = True
                    values.update(payload.pick(record, group.paths))
            if values:
                samples.append(self._stamp(Sample(self.name, arrived_ms, values), record))
        if asked_for and not samples:
            raise BadPayload("it holds none of the channels' fields")
        # The broker repeats a retained message at every subscription. Only its own time can show that it is news.
        return [sample for sample in samples if sample.device_time] if message.retained else samples

    def forget_agreement(self) -> None:
        self._agreed = False

    def _split(self, document: object) -> list[object]:
        if self._records:
            document = payload.lookup(document, self._records)
            if not isinstance(document, list):
                raise BadPayload("it holds no list of records at the `records` path")
        elif not isinstance(document, list) or self._indexes_a_list():
            return [document]
        if len(document) > _MOST_RECORDS:
            raise BadPayload(f"it holds more than {_MOST_RECORDS} records")
        if self._time:
            # Loggers often list the newest first, and checks and rules follow readings forward in time.
            document.sort(key=lambda record: self._device_time(record, 0) or 0)
        return document

    def _indexes_a_list(self) -> bool:
        steps = [parse_path(point.field)[:1] for point in self._points.values()]
        return all(step and step[0].lstrip("-").isdecimal() for step in steps)

    def _device_time(self, record: object, arrived_ms: int) -> int | None:
        return payload.device_time_ms(payload.lookup(record, self._time), self._zone, arrived_ms)

    def _stamp(self, sample: Sample, record: object) -> Sample:
        if not self._time:
            return sample
        device_ms = self._device_time(record, sample.time_ms)
        if device_ms is None:
            sample.status = TIME_UNVERIFIED
            return sample
        verdict = self._clock.judge(device_ms, sample.time_ms, agreed=self._agreed)
        if verdict != "possible":
            sample.status = TIME_UNVERIFIED
        if verdict != "impossible":
            self._agreed = self._agreed or abs(device_ms - sample.time_ms) < SKEW_MS
            sample.time_ms, sample.device_time = device_ms, True
        return sample

    def _find_groups(self, topic_bytes: bytes) -> list[_Group]:
        topic = topic_bytes.decode(errors="replace")
        if not topic_matches_sub(self.topic, topic):
            return []
        pattern, levels = self.topic.split("/"), topic.split("/")
        matched = [level for at, level in enumerate(levels) if pattern[min(at, len(pattern) - 1)] in ("+", "#")]
        groups: dict[object, _Group] = {}
        for name, point in self._points.items():
            if point.device in (None, "/".join(matched), *matched):
                where = tuple((parse_path(path), value) for path, value in point.where.items())
                groups.setdefault(where, _Group(where, {})).paths[name] = parse_path(point.field)
        return list(groups.values())


def _holds(record: object, path: Path, wanted: str | float) -> bool:
    """Text is compared as text: as numbers, two long device ids could be equal."""
    found = payload.lookup(record, path)
    return str(found) == wanted if isinstance(wanted, str) else payload.raw_value(found) == wanted
