"""The store in memory that takes over while the database cannot be written, and the way back."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from station_agent.clock import present_ends_ms
from station_agent.records import Reading
from station_agent.store import queries
from station_agent.store.changes import ROLLED_UP, SETTLED_MS
from station_agent.store.database import connect_read_only
from station_agent.store.state import HOLDS, INBOX, TOTALS
from station_agent.store.writer import Store

MOST_READINGS = 300_000  # 8 MB: ten days of 20 channels a minute

_RECENT_READINGS = 100  # of each channel, from which rules, checks and grades carry on
_ROOM_BYTES = 1_000_000
_COPIED = (
    "channels",
    f"state WHERE key NOT IN {ROLLED_UP.key, SETTLED_MS.key}",
    "corrections",
    "maintenance",
    "retained",
    "outbox",
    "receipts",
    "overheard",
)
_STATE_CARRIED_BACK = (HOLDS.key, TOTALS.key, INBOX.key)


class StandIn:
    def __init__(self, path: Path, writer: sqlite3.Connection | None = None) -> None:
        """Starts from as much of the database as it needs and can read. An open `writer` can read on a failing disk."""
        self.store = Store(None)
        self._copied_readings: set[tuple[int, int]] = set()
        if writer:
            with suppress(sqlite3.Error):
                writer.rollback()
                self._copy_from(writer)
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
        for source, target in (
            ("SELECT NULL, priority, topic, payload, retain FROM outbox ORDER BY id", "INSERT INTO outbox"),
            ("SELECT NULL, time, rule, message FROM alert_log ORDER BY id", "INSERT INTO alert_log"),
            ("SELECT NULL, broker, digest, time FROM overheard ORDER BY id", "INSERT INTO overheard"),
            ("SELECT * FROM receipts", "REPLACE INTO receipts"),
            ("SELECT * FROM retained", "REPLACE INTO retained"),
            ("SELECT * FROM grade_log", "REPLACE INTO grade_log"),
            (f"SELECT * FROM state WHERE key IN {_STATE_CARRIED_BACK}", "REPLACE INTO state"),
        ):
            _insert(memory.execute(source), disk, target)
        disk.commit()

    def _copy_from(self, disk: sqlite3.Connection) -> None:
        for rows in _COPIED:
            with suppress(sqlite3.Error):
                _insert(disk.execute(f"SELECT * FROM {rows}"), self.store, f"REPLACE INTO {rows.split()[0]}")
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


def _insert(rows: sqlite3.Cursor, store: Store, statement: str) -> None:
    store.write_many(f"{statement} VALUES ({','.join('?' * len(rows.description))})", rows)
