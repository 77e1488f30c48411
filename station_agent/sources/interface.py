"""What a source module provides, and what its source can do.

Each module has `Settings` (the keys of its [sources.NAME] table), `Point` (the keys by which a channel says where its
value is) and `SAMPLE` (a commented configuration). The base class of its `Settings` says how its readings arrive:

- `PolledSettings`: the agent asks for them. The module also has `open_poller(settings, points) -> Poller`.
- `SubscribedSettings`: they are published on a broker.
- `WatchedSettings`: they are written to files.

A struct checks itself in `__post_init__` by raising ValueError; the configuration adds the file and the place.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.records import RawValue
from station_agent.times import Duration


class SourceError(Exception):
    """The device gave no usable answer. The message says what to look at."""

    def __init__(self, problem: Text) -> None:
        super().__init__(problem)


class Program(Struct, frozen=True):
    name: str
    folder: str  # where a relative name is looked for


class Files(Struct, frozen=True):
    path: Path


class NetworkDevice(Struct, frozen=True):
    url: str
    address: tuple[str, int]


class SerialPort(Struct, frozen=True):
    path: Path


Need = Program | Files | NetworkDevice | SerialPort


class SourceSettings(Struct, frozen=True, kw_only=True):
    @property
    def needs(self) -> Need | None:
        """What the agent must be able to reach, besides a broker. `doctor` checks it."""
        return None

    @property
    def brings_times(self) -> bool:
        """Whether its readings have times of their own. Otherwise the station's clock stamps them."""
        return False

    def check_point(self, point: Any) -> None:
        """Raise ValueError if a channel's point makes no sense with these settings."""


class SubscribedSettings(SourceSettings, frozen=True, kw_only=True):
    topic: str


class WatchedSettings(SourceSettings, frozen=True, kw_only=True):
    path: Path

    @property
    def needs(self) -> Need:
        return Files(self.path)

    @property
    def brings_times(self) -> bool:
        return True


class PolledSettings(SourceSettings, frozen=True, kw_only=True):
    every: Duration = Duration(60_000)
    timeout: Duration = Duration(0)  # for one answer; each kind of source has its own default

    def __post_init__(self) -> None:
        if self.every.ms <= 0:
            raise ValueError('every must be longer than zero, like "1m"')

    @property
    def bus(self) -> str | None:
        """Sources that name the same bus are polled in turn by one thread. None: a thread of its own."""
        return None

    @property
    def wiring(self) -> str:
        """What all sources on one bus must have in common, in words."""
        return ""


class Poller(Protocol):
    problems: dict[str, Text]  # by point name: why the last poll left it out or gave None

    def poll(self, trace: list[str] | None = None) -> dict[str, RawValue]:
        """Read every point now, unscaled, or raise SourceError. `trace` collects bytes and decodings for `probe`."""

    def close(self) -> None: ...


def check_shared_buses(sources: Mapping[str, PolledSettings]) -> None:
    """Raise InputError if two sources would open one port in different ways."""
    first_on: dict[str, str] = {}
    for name, settings in sources.items():
        if settings.bus is None:
            continue
        first = first_on.setdefault(settings.bus, name)
        if sources[first].wiring != settings.wiring:
            raise InputError(
                f"sources '{first}' ({sources[first].wiring}) and '{name}' ({settings.wiring}) share {settings.bus}. "
                "Give them the same line settings, or a port each."
            )
