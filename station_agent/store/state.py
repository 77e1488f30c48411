"""Small named values, kept as JSON in the `state` table. Those that more than one module uses are declared here."""

import sqlite3
from contextlib import suppress
from copy import copy
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.times import END_OF_TIME_MS

T = TypeVar("T")


class Entry(Generic[T]):
    """The station's writer changes one with `Store.put`, which leaves the card alone if nothing has changed."""

    def __init__(self, key: str, kind: type[T], default: T) -> None:
        self.key = key
        self._kind = kind
        self._default = default

    def find(self, db: sqlite3.Connection) -> T | None:
        """A value that the card has garbled counts as absent: all that is kept here can start again."""
        for (value,) in db.execute("SELECT CAST(value AS BLOB) FROM state WHERE key = ?", (self.key,)).fetchall():
            with suppress(msgspec.DecodeError, UnicodeError):
                return msgspec.json.decode(value, type=self._kind)
        return None

    def read(self, db: sqlite3.Connection) -> T:
        found = self.find(db)
        return copy(self._default) if found is None else found

    def holds(self, db: sqlite3.Connection, value: T) -> bool:
        return bool(db.execute("SELECT 1 FROM state WHERE key = ? AND value = ?", self._row(value)).fetchone())

    def write(self, db: sqlite3.Connection, value: T) -> None:
        db.execute("REPLACE INTO state VALUES (?, ?)", self._row(value))

    def delete(self, db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM state WHERE key = ?", (self.key,))

    def _row(self, value: T) -> tuple[str, str]:
        return self.key, msgspec.json.encode(value).decode()


class Owner(Struct, frozen=True):
    id: str | None = None
    timezone: str = "UTC"


OWNER = Entry("station", Owner, Owner())
TARGET_IS = Entry("way_up", dict[str, TargetIs], {})  # of each channel whose settings say which way is up
# Readings before this time were stored by schema 1, which flagged a spike as suspect and gave it no mark of its own.
SPIKES_MARKED_FROM_MS = Entry("spikes_marked_from_ms", int, END_OF_TIME_MS)
IDENTITY = Entry("store_id", str, "")  # followers outside the database start again when it changes
COUNTERS = Entry("counters", dict[str, int], {})
HOLDS = Entry("holds", dict[str, tuple[int, int]], {})  # of the rules that are in breach and have yet to fire
TOTALS = Entry("derived", dict[str, Any], {})  # the last total behind each channel that is derived from a counter
INBOX = Entry("remote_inbox", list[bytes], [])  # the office's commands that have no outcome yet
SALVAGED = Entry("salvaged", tuple[str, int], ("", 0))  # the damaged file and the readings recovered, until announced
