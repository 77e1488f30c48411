"""What a source module provides.

Each has `Settings` (the keys of its [sources.NAME] table), `Point` (the keys by which a channel says where its value
is) and `SAMPLE` (a commented configuration). A polled source also has `open_poller(settings, points) -> Poller`.
A struct checks itself in `__post_init__` by raising ValueError; the configuration adds the file and the place.
"""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.records import RawValue
from station_agent.times import Duration


class SourceError(Exception):
    """The device gave no usable answer. The message says what to look at."""


class PolledSettings(Struct, frozen=True, kw_only=True):
    every: Duration = Duration(60_000)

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
    problems: dict[str, str]  # by point name: why the last poll left it out or gave None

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
