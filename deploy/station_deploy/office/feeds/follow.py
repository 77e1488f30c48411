"""The one way in which every feed follows a station's copy.

A track is one stream of one station, with a cursor in the copy's `changes` (station_agent/store/changes.py). A step
reads one range as it now stands, makes the platform agree with it, and only then moves the cursor. So a step may be
repeated after any fault, and late data, corrections, rejections and their undoing are all just ranges to read again.

A restored station's copy keeps what the station lost, and needs nothing special. When a copy itself is made anew or put
back from a backup, the track starts again as the next generation. It takes back only what its own generation sent,
because the readings that the new copy lacks were true.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from station_agent.errors import InputError, StationError, suggestion
from station_agent.languages import Text
from station_agent.remote.pull.messages import PULLED
from station_agent.store import queries
from station_agent.store.changes import SETTLED_MS, Cursor, Span, last_change, next_span
from station_agent.store.queries import StoredChannel
from station_agent.store.state import IDENTITY
from station_agent.times import END_OF_TIME_MS, now_ms
from station_agent.units import conversion
from station_deploy.office.feeds.ledger import Ledger, Position
from station_deploy.office.folder import Copy

Batch = TypeVar("Batch")

EARLIEST_MS = -30_610_224_000_000  # the year 1000, which every platform can write


class Unreachable(StationError):
    """The platform as a whole cannot be used, whichever station is asked for."""


class Track(ABC, Generic[Batch]):
    most_rows = 5000  # in one step, of all channels together

    def __init__(self, ledger: Ledger, station: str, *identity: object) -> None:
        """`identity` names the destination. When it changes, this is another track, which starts from the beginning."""
        self.ledger, self.station = ledger, station
        self._key = repr((station, *identity))
        self.remark: Text | None = None  # what the platform holds wrongly, and this track cannot mend
        self.reached_ms: int | None = None  # how far its last step had come

    @cached_property
    def _enrolled(self) -> tuple[int, int]:
        return self.ledger.enrol(self._key, now_ms())

    @property
    def number(self) -> int:
        return self._enrolled[0]

    @property
    def began_ms(self) -> int:
        return self._enrolled[1]

    def position(self) -> Position:
        return self.ledger.position(self.number)

    def window(self, copy: Copy) -> tuple[int, int]:
        """Only readings in this range are sent for now."""
        return EARLIEST_MS, END_OF_TIME_MS

    def prepare(self, copy: Copy) -> bool:
        """Do whatever is due before a step, besides readings. True if there is more of it."""
        return False

    def source(self, db: sqlite3.Connection) -> str:
        """Which of the copy's channels it reads, and how. A change starts the next generation."""
        return ""

    def round_up(self, stop_ms: int) -> int:
        """How far `read` really goes, if it reads whole periods."""
        return stop_ms

    @abstractmethod
    def read(self, db: sqlite3.Connection, span: Span) -> Batch:
        """What is to be sent of this span, which may be empty. The snapshot is closed before anything is sent."""

    @abstractmethod
    def send(self, batch: Batch, after: Position) -> None:
        """Make the platform agree with the batch, or raise. Doing so twice must do no harm."""


class Feed(ABC):
    """A connection to a platform, and the tracks that use it. One thread works on it."""

    stations: Sequence[str] | None = None  # None: all that the folder has

    @abstractmethod
    def tracks(self, station: str) -> list[Track[Any]]: ...

    def attend(self) -> None:
        """Keep the connection up, and answer the platform. Called between steps, and several times a second."""
        return

    def close(self) -> None:
        return


def step(track: Track[Any], copy: Copy) -> bool:
    """Send the next range. False if the track had caught up."""
    more = track.prepare(copy)
    position = track.position()
    since_ms, until_ms = track.window(copy)
    with copy.snapshot() as db:
        identity, newest = IDENTITY.read(db) + track.source(db), last_change(db)
        settled_ms = (
            SETTLED_MS.find(db) or PULLED.read(db).holdings.cursor.until_ms
        )  # version 0.1.0 kept only the second
        cursor, generation = position.cursor, position.generation
        # A copy that is behind its own follower was put back from a backup.
        behind = cursor.change > newest or cursor.until_ms > max(settled_ms, position.since_ms)
        if not generation or identity != position.copy or behind:
            cursor, generation = Cursor(since_ms, newest), generation + 1
        elif not position.since_ms <= since_ms <= cursor.until_ms:  # the window's start has moved out of what was sent
            cursor = Cursor(since_ms, cursor.change)
        if found := _next_span(track, db, cursor, min(settled_ms, until_ms)):
            span, cursor = found
            start_ms = max(span.start_ms, since_ms)
            batch = track.read(db, Span(start_ms, max(start_ms, span.stop_ms), span.channels))
    if not found:
        return more
    after = Position(identity, generation, cursor, position.steps + 1, since_ms)
    track.send(batch, after)
    track.ledger.move(track.number, after)
    track.reached_ms = cursor.until_ms
    return True


def _next_span(track: Track[Any], db: sqlite3.Connection, cursor: Cursor, until_ms: int) -> tuple[Span, Cursor] | None:
    if not (found := next_span(db, cursor, until_ms, track.most_rows)):
        return None
    span, after = found
    if span.channels is None:
        return span, Cursor(min(track.round_up(span.stop_ms), until_ms), after.change)
    if number := after.partly[0]:
        return span, Cursor(after.until_ms, after.change, (number, track.round_up(span.stop_ms)))
    return found


def channel_named(db: sqlite3.Connection, name: str) -> StoredChannel:
    channels = queries.channels(db)
    if name not in channels:
        hint = suggestion(name, channels)
        raise InputError(Text(f"The station has no channel '{name}'. {hint}", f"该站没有通道“{name}”。{hint.zh}"))
    return channels[name]


def converter(channel: str, unit: str, platforms_unit: str) -> Callable[[float], float]:
    """A number is converted to the platform's unit or refused. It is never sent under another unit's name."""
    try:
        factor, offset = conversion(unit, platforms_unit)
    except InputError:
        raise InputError(
            Text(
                f"{channel} is in '{unit}', which cannot be converted to the platform's '{platforms_unit}'. "
                "Check the channel, or state the platform's `unit`.",
                f"{channel} 的单位“{unit}”无法换算为平台的“{platforms_unit}”。请检查通道，或用 `unit` 写明平台的单位。",
            )
        ) from None
    return float if (factor, offset) == (1, 0) else lambda value: float(f"{value * factor + offset:.12g}")
