"""An import's readings in a temporary table, which SQLite sorts on disk and removes even if the process is killed."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from station_agent.records import Reading
from station_agent.store.bulk import insert_flat
from station_agent.store.changes import channel_filter
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS

Row = tuple[int, int, int, float | None, int]  # time, channel, turn (0 for a stored reading), value, status


class Incoming:
    def __init__(self, db: sqlite3.Connection) -> None:
        """`db` may be read-only."""
        self.db = db
        self.channels: set[int] = set()
        self.first_ms, self.last_ms = END_OF_TIME_MS, BEGINNING_MS
        db.execute("PRAGMA temp_store = FILE")
        db.execute("CREATE TEMP TABLE incoming (time INTEGER, channel INTEGER, value REAL, status INTEGER)")
        db.execute("CREATE TEMP TABLE earlier (time INTEGER, channel INTEGER, value REAL, status INTEGER)")

    def add(self, channel: int, times: Sequence[int], values: Sequence[float | None], statuses: Sequence[int]) -> None:
        if not times:
            return
        self.channels.add(channel)
        self.first_ms, self.last_ms = min(self.first_ms, min(times)), max(self.last_ms, max(times))
        flat: list[Any] = [None] * (3 * len(times))
        flat[0::3], flat[1::3], flat[2::3] = times, values, statuses
        insert_flat(self.db.executemany, "INSERT INTO incoming VALUES", f"(?,{channel:d},?,?)", flat)

    def add_earlier(self, channel: int, readings: Iterable[Reading]) -> None:
        """Stored readings from before the first incoming one."""
        rows = ((reading.time_ms, channel, reading.value, reading.status) for reading in readings)
        self.db.executemany("INSERT INTO earlier VALUES (?, ?, ?, ?)", rows)

    def next_stored_ms(self, channel: int) -> int:
        """The time of the channel's first stored reading after the import, or else the import's last."""
        sql = "SELECT time FROM raw_readings WHERE time > ? AND +channel = ? ORDER BY time LIMIT 1"
        return int((self.db.execute(sql, (self.last_ms, channel)).fetchone() or [self.last_ms])[0])

    def among_stored(self, channels: Iterable[int], until_ms: int) -> Iterator[Row]:
        """The incoming readings and these channels' stored ones, by time, channel and turn."""
        earlier = self.db.execute("SELECT time, channel, 0, value, status FROM earlier ORDER BY time")
        later = self.db.execute(
            f"""SELECT time, channel, 0, value, status FROM raw_readings
            WHERE time >= ? AND time <= ? AND {channel_filter(channels)}
            UNION ALL SELECT time, channel, rowid, value, status FROM incoming ORDER BY 1, 2, 3""",
            (self.first_ms, until_ms),
        )
        return chain(earlier, later)
