"""The store in memory that takes over while the database cannot be written, and the way back."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from station_agent.clock import present_ends_ms
from station_agent.records import Reading
from station_agent.store import queries, verdicts
from station_agent.store.changes import PLACED, ROLLED_UP, SETTLED_MS
from station_agent.store.database import connect_read_only
from station_agent.store.state import HOLDS, INBOX, TOTALS
from station_agent.store.store import Store

MOST_READINGS = 300_000  # 8 MB: ten days of 20 channels a minute

_RECENT_READINGS = 100  # of each channel, from which rules, checks and grades carry on
_ROOM_BYTES = 1_000_000
_STATE_CARRIED_BACK = f"key IN {HOLDS.key, TOTALS.key, INBOX.key} OR key GLOB '{verdicts.PREFIX}*'"


class Handling(NamedTuple):
    """What happens to a table's rows on the way to memory and back."""

    copied: str | None = None  # the condition on the rows that memory starts with
    back: Literal["appended", "replaced"] | None = None  # rows with new ids, or in place of those with their keys
    back_where: str = "1"


_BY_CODE = Handling()  # `MemoryStore` moves these itself, because their channels may have other ids on disk
_ON_DISK_ONLY = Handling()  # nothing writes to these while the disk is out
# Every table of the schema; a test fails until a new one is listed.
TABLES = {
    "channels": Handling("1"),
    "raw_readings": _BY_CODE,
    "conflicts": _BY_CODE,
    "state": Handling(f"key NOT IN {PLACED.key, ROLLED_UP.key, SETTLED_MS.key}", "replaced", _STATE_CARRIED_BACK),
    "corrections": Handling("1"),
    "maintenance": Handling("1"),
    "retained": Handling("1", "replaced"),
    "receipts": Handling("1", "replaced"),
    "outbox": Handling("1", "appended"),
    "overheard": Handling("1", "appended"),
    "alert_log": Handling(back="appended"),
    "grade_log": Handling(back="replaced"),
    "changes": _ON_DISK_ONLY,
    "dips": _ON_DISK_ONLY,
    "edit_log": _ON_DISK_ONLY,
    "forecast_log": _ON_DISK_ONLY,
    "hourly": _ON_DISK_ONLY,
    "hourly_extra": _ON_DISK_ONLY,
    "places": _ON_DISK_ONLY,
}


class MemoryStore:
    def __init__(self, path: Path, failed: Store | None = None) -> None:
        """Starts from as much of the database as it needs and can read. The `failed` store may still read it."""
        self.store = Store(None)
        self._copied_readings: set[tuple[int, int]] = set()
        if failed:
            with suppress(sqlite3.Error):
                self._copy_from(failed.roll_back())
        if not queries.channels(self.store.db):
            with suppress(sqlite3.Error), closing(connect_read_only(path)) as disk:
                self._copy_from(disk)
        self._copied_outbox = self._last_id("outbox")
        self._copied_overheard = self._last_id("overheard")
        self.store.commit()

    def trim(self) -> int:
        """Drop the oldest readings past the limit, and say how many. The broker may still have them."""
        sql = "SELECT time FROM raw_readings ORDER BY time DESC LIMIT 1 OFFSET ?"
        for until in self.store.db.execute(sql, (MOST_READINGS,)).fetchall():
            self.store.write("DELETE FROM overheard WHERE time <= ? AND id > ?", (*until, self._copied_overheard))
            return self.store.write("DELETE FROM raw_readings WHERE time <= ?", until).rowcount
        return 0

    def hand_back(self, disk: Store) -> None:
        """Write all that happened meanwhile to the database, in one commit."""
        memory = self.store.db
        # A disk that takes a few bytes and then fails again would only make the agent flap between the two stores.
        disk.write("REPLACE INTO state VALUES ('room', zeroblob(?))", (_ROOM_BYTES,))
        disk.commit()
        disk.write("DELETE FROM state WHERE key = 'room'")

        here = queries.channels(memory)
        there = disk.register_channels({name: (channel.unit, channel.aggregate) for name, channel in here.items()})
        ids = {channel.id: there[name] for name, channel in here.items()}
        for table in ("raw_readings", "conflicts"):
            for time_ms, channel, value, status in memory.execute(f"SELECT time, channel, value, status FROM {table}"):
                if table == "conflicts" or (time_ms, channel) not in self._copied_readings:
                    disk.adopt(ids[channel], Reading(time_ms, value, status))

        disk.write("DELETE FROM outbox WHERE id <= ?", (self._copied_outbox,))
        disk.write("DELETE FROM overheard WHERE id <= ?", (self._copied_overheard,))
        for table, handling in TABLES.items():
            if handling.back == "replaced":
                _insert(memory.execute(f"SELECT * FROM {table} WHERE {handling.back_where}"), disk, table)
            elif handling.back == "appended":
                columns = [row[1] for row in memory.execute(f"PRAGMA table_info({table})") if row[1] != "id"]
                _insert(memory.execute(f"SELECT NULL, {', '.join(columns)} FROM {table} ORDER BY id"), disk, table)
        disk.commit()

    def _copy_from(self, disk: sqlite3.Connection) -> None:
        for table, handling in TABLES.items():
            with suppress(sqlite3.Error):
                if handling.copied:
                    _insert(disk.execute(f"SELECT * FROM {table} WHERE {handling.copied}"), self.store, table)
        for channel in queries.channels(self.store.db).values():
            with suppress(sqlite3.Error):
                self._copy_readings(
                    channel.id,
                    queries.latest(disk, channel.id, _RECENT_READINGS, before_ms=present_ends_ms(), raw=True),
                )

    def _copy_readings(self, channel: int, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self.store.adopt(channel, reading)
            self._copied_readings.add((reading.time_ms, channel))

    def _last_id(self, table: str) -> int:
        return int(self.store.db.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()[0])


def _insert(rows: sqlite3.Cursor, store: Store, table: str) -> None:
    store.write_many(f"REPLACE INTO {table} VALUES ({','.join('?' * len(rows.description))})", rows)
