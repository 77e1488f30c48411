"""What a source module provides.

Each has `Settings` (the keys of its [sources.NAME] table), `Point` (the keys by which a channel says where its value
is) and `SAMPLE` (a commented configuration). A polled source also has `open_poller(settings, points) -> Poller`.
A struct checks itself in `__post_init__` by raising ValueError; the configuration adds the file and the place.
"""

from typing import Protocol

from msgspec import Struct

from station_agent.records import RawValue
from station_agent.times import Duration


class SourceError(Exception):
    """The device gave no usable answer. The message says what to look at."""


class PolledSettings(Struct, frozen=True, kw_only=True):
    every: Duration = Duration(60_000)

    @property
    def bus(self) -> str | None:
        """Sources that name the same bus are polled in turn by one thread. None: a thread of its own."""
        return None


class Poller(Protocol):
    def poll(self, trace: list[str] | None = None) -> dict[str, RawValue]:
        """Read every point now, unscaled, or raise SourceError. `trace` collects the bytes and decodings for `probe`."""

    def close(self) -> None: ...
