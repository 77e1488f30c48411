"""The [sources.NAME] table of an MQTT source, and the keys by which its channels say where their values are."""

import msgspec
from msgspec import Struct

from station_agent.mqtt.filters import unshared
from station_agent.sources.interface import SubscribedSettings
from station_agent.sources.payload import parse_path
from station_agent.times import parse_zone

Wanted = bool | int | float | str


class Settings(SubscribedSettings, frozen=True, kw_only=True):
    time: str | None = None
    timezone: str | None = None  # of times that state none; by default the station's
    records: str | None = None  # the path to a list of records; a payload that is itself such a list needs none
    history: str | None = None  # the path to a list of earlier readings, sent beside the live ones or in their place
    history_time: str | None = None  # the path to the time in each of those

    @property
    def brings_times(self) -> bool:
        return bool(self.time)

    def __post_init__(self) -> None:
        topic = unshared(self.topic)
        levels = topic.split("/")
        if levels[0] == "$share":
            raise ValueError("write a shared `topic` like $share/GROUP/sensors/sonde, with no + or # in the group")
        misplaced = any(len(level) > 1 and ("+" in level or "#" in level) for level in levels) or "#" in levels[:-1]
        if not topic or misplaced or not self.topic.isprintable() or len(self.topic) > 1024:
            raise ValueError("write `topic` like sensors/sonde; + stands for one whole level and # for all the rest")
        if bool(self.history) != bool(self.history_time):
            raise ValueError("`history` and `history_time` go together: the path to the list, and to each one's time")
        for path in (self.time, self.history_time):
            parse_path(path)
        for path in (self.records, self.history):
            parse_path(path, many=True)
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
        if point.history_field and not self.history:
            raise ValueError("`history_field` needs `history` and `history_time` in the source")


class Point(Struct, frozen=True, kw_only=True):
    field: str | None = None
    device: str | None = None  # what the topic's wildcards match: one level of it, or all of it joined by /
    where: dict[str, Wanted] = msgspec.field(default_factory=dict)  # path -> the value a record must have there
    history_field: str | None = None  # the path within a record of the source's `history`
    unit_field: str | None = None  # the path to the unit that the sender states

    # Keys of the channel itself, which decide whether a value in another unit is converted.
    unit: str = ""
    scale: float | None = None
    offset: float = 0.0
    missing: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for path in (self.field, self.history_field, self.unit_field, *self.where):
            parse_path(path)
        if self.unit_field and (not self.unit or self.scale is not None):
            raise ValueError(
                "with `unit_field` the value is converted to the channel's `unit`: give one, and no `scale`"
            )
