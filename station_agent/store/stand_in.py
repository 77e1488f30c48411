"""The store in memory that takes over while the database cannot be written, and the way back."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from station_agent.store import queries
from station_agent.store.database import connect_read_only
from station_agent.store.writer import Store

MOST_READINGS = 300_000  # 8 MB: ten days of 20 channels a minute

_COPIED = ("state", "channels", "corrections", "maintenance", "retained", "outbox")
_STATE_CARRIED_BACK = ("holds", "derived")


class StandIn:
    def __init__(self, path: Path) -> None:
        """Starts from as much of the database's alert state as can be read."""
        self.store = Store(None)
        with suppress(sqlite3.Error), closing(connect_read_only(path)) as disk:
            for table in _COPIED:
                with suppress(sqlite3.Error):
                    _copy(disk.execute(f"SELECT * FROM {table}").fetchall(), self.store, f"REPLACE INTO {table}")
        self._copied_outbox = self.store.db.execute("SELECT coalesce(max(id), 0) FROM outbox").fetchone()[0]
        self.store.commit()

    def trim(self) -> int:
        """Drop the oldest readings past the limit, and say how many."""
        sql = (
            "DELETE FROM raw_readings WHERE time <= (SELECT time FROM raw_readings ORDER BY time DESC LIMIT 1 OFFSET ?)"
        )
        return self.store.write(sql, (MOST_READINGS,)).rowcount

    def hand_back(self, disk: Store) -> None:
        """Write all that happened meanwhile to the database, in one commit."""
        memory = self.store.db
        # A disk that takes a few bytes and then fails again would only make the agent flap between the two stores.
        disk.write("REPLACE INTO state VALUES ('room', zeroblob(1000000))")
        disk.commit()
        disk.write("DELETE FROM state WHERE key = 'room'")

        here = queries.channels(memory)
        there = disk.register_channels({name: (channel.unit, channel.aggregate) for name, channel in here.items()})
        ids = {channel.id: there[name] for name, channel in here.items()}
        rows = memory.execute("SELECT * FROM raw_readings")
        disk.write_many(
            "INSERT OR IGNORE INTO raw_readings VALUES (?, ?, ?, ?)",
            ((time_ms, ids[channel], value, status) for time_ms, channel, value, status in rows),
        )
        if (oldest_ms := queries.oldest_ms(memory)) is not None:
            disk.note_change(oldest_ms, (queries.newest_ms(memory) or 0) + 1, ids.values())
        conflicts = memory.execute("SELECT * FROM conflicts").fetchall()
        _copy([(row[0], ids[row[1]], *row[2:]) for row in conflicts], disk, "INSERT INTO conflicts")

        disk.write("DELETE FROM outbox WHERE id <= ?", (self._copied_outbox,))
        for source, target in (
            ("SELECT NULL, priority, topic, payload, retain FROM outbox ORDER BY id", "INSERT INTO outbox"),
            ("SELECT NULL, time, rule, message FROM alert_log ORDER BY id", "INSERT INTO alert_log"),
            ("SELECT * FROM retained", "REPLACE INTO retained"),
            ("SELECT * FROM grade_log", "REPLACE INTO grade_log"),
            (f"SELECT * FROM state WHERE key IN {_STATE_CARRIED_BACK}", "REPLACE INTO state"),
        ):
            _copy(memory.execute(source).fetchall(), disk, target)
        disk.commit()


def _copy(rows: list[tuple[object, ...]], store: Store, insert: str) -> None:
    if rows:
        store.write_many(f"{insert} VALUES ({','.join('?' * len(rows[0]))})", rows)
