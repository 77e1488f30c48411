"""An import's readings, kept in temporary tables, which SQLite removes even if the process is killed.

They come back a window of time after another. Most files are in time order, so most readings are kept in packed
batches. Only those that fall among a channel's earlier ones get a row each, for SQLite to sort.
"""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter, le
from typing import Any

import msgspec
from msgspec import Struct

from station_agent.records import Reading
from station_agent.store.bulk import insert_flat
from station_agent.store.changes import channel_filter, stop_after
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS

Row = tuple[int, int, int, float | None, int]  # time, channel, turn (0 for a stored reading), value, status

_BATCHES_IN_A_WINDOW = 20


class Readings(Struct, array_like=True):
    """One channel's."""

    times: list[int] = []
    values: list[float | None] = []
    statuses: list[int] = []

    def __getitem__(self, part: slice) -> "Readings":
        return Readings(self.times[part], self.values[part], self.statuses[part])

    def extend(self, more: "Readings") -> None:
        self.times += more.times
        self.values += more.values
        self.statuses += more.statuses

    def in_time_order(self) -> "Readings":
        """Those of one time stay in the order that they came in."""
        if all(map(le, self.times, self.times[1:])):
            return self
        in_order = itemgetter(*sorted(range(len(self.times)), key=self.times.__getitem__))
        return Readings(list(in_order(self.times)), list(in_order(self.values)), list(in_order(self.statuses)))


class Window(Struct):
    """All the readings of a span of time, by channel, each in time order."""

    offered: dict[int, Readings]
    stored: dict[int, list[Row]]


class Incoming:
    def __init__(self, db: sqlite3.Connection, window_readings: int = 20_000) -> None:
        """`db` may be read-only. A window holds about `window_readings` of each kind: packed, loose and stored."""
        self.db = db
        self._window_readings = window_readings
        self.channels: dict[int, tuple[int, int]] = {}  # the first and last time of each
        self.first_ms, self.last_ms = END_OF_TIME_MS, BEGINNING_MS
        self._earlier: dict[int, list[Row]] = {}
        db.execute("PRAGMA temp_store = FILE")
        db.execute("CREATE TEMP TABLE batches (first INTEGER, channel INTEGER, readings BLOB)")
        db.execute("CREATE INDEX temp.batches_by_time ON batches (first)")
        db.execute("CREATE TEMP TABLE loose (time INTEGER, channel INTEGER, value REAL, status INTEGER)")

    def add(self, channel: int, times: list[int], values: list[float | None], statuses: list[int]) -> None:
        if not times:
            return
        readings = Readings(times, values, statuses).in_time_order()
        first_ms, last_ms = readings.times[0], readings.times[-1]
        low_ms, high_ms = self.channels.get(channel, (END_OF_TIME_MS, BEGINNING_MS))
        self.channels[channel] = min(low_ms, first_ms), max(high_ms, last_ms)
        self.first_ms, self.last_ms = min(self.first_ms, first_ms), max(self.last_ms, last_ms)
        if first_ms <= high_ms and last_ms >= low_ms:
            flat: list[Any] = [None] * (3 * len(times))
            flat[0::3], flat[1::3], flat[2::3] = times, values, statuses
            insert_flat(self.db.executemany, "INSERT INTO loose VALUES", f"(?,{channel:d},?,?)", flat)
            return
        for start in range(0, len(times), step := self._window_readings // _BATCHES_IN_A_WINDOW):
            batch = readings[start : start + step]
            self.db.execute(
                "INSERT INTO batches VALUES (?, ?, ?)", (batch.times[0], channel, msgspec.msgpack.encode(batch))
            )

    def add_earlier(self, channel: int, readings: Iterable[Reading]) -> None:
        """Stored readings from before the first incoming one."""
        self._earlier[channel] = [(each.time_ms, channel, 0, each.value, each.status) for each in readings]

    def next_stored_ms(self, channel: int) -> int:
        """The time of the channel's first stored reading after the import, or else the import's last."""
        sql = "SELECT time FROM raw_readings WHERE time > ? AND +channel = ? ORDER BY time LIMIT 1"
        return int((self.db.execute(sql, (self.last_ms, channel)).fetchone() or [self.last_ms])[0])

    def among_stored(self, channels: Iterable[int], until_ms: int) -> Iterator[Window]:
        """The incoming readings and these channels' stored ones."""
        yield Window({}, self._earlier)
        # A sorted copy, since following an index into shuffled rows reads a page for each.
        self.db.execute("CREATE TEMP TABLE in_order AS SELECT * FROM loose ORDER BY time, rowid")
        self.db.execute("CREATE INDEX temp.in_order_by_time ON in_order (time)")
        sql = f"""SELECT time, channel, 0, value, status FROM raw_readings
            WHERE time >= ? AND time < ? AND {channel_filter(channels)} ORDER BY time"""
        start_ms = self.first_ms
        for unpacked, end_ms in self._unpacked(until_ms + 1):
            while start_ms < end_ms:
                stop_ms = stop_after(self.db, start_ms, self._loose_until(start_ms, end_ms), self._window_readings)
                stored = defaultdict(list)
                for row in self.db.execute(sql, (start_ms, stop_ms)):
                    stored[row[1]].append(row)
                yield Window(self._take(unpacked, start_ms, stop_ms), stored)
                start_ms = stop_ms

    def _unpacked(self, end_ms: int) -> Iterator[tuple[dict[int, Readings], int]]:
        """The readings unpacked so far, which the caller takes from, and the time before which they are complete."""
        unpacked: dict[int, Readings] = defaultdict(Readings)
        count = 0
        for first_ms, channel, packed in self.db.execute("SELECT * FROM batches ORDER BY first, rowid"):
            if count >= self._window_readings:
                yield unpacked, first_ms
                count = 0
            batch = msgspec.msgpack.decode(packed, type=Readings)
            unpacked[channel].extend(batch)
            count += len(batch.times)
        yield unpacked, end_ms

    def _loose_until(self, start_ms: int, end_ms: int) -> int:
        sql = "SELECT time FROM in_order WHERE time > ? AND time < ? ORDER BY time LIMIT 1 OFFSET ?"
        return int((self.db.execute(sql, (start_ms, end_ms, self._window_readings)).fetchone() or [end_ms])[0])

    def _take(self, unpacked: dict[int, Readings], start_ms: int, stop_ms: int) -> dict[int, Readings]:
        taken: dict[int, Readings] = defaultdict(Readings)
        for channel, readings in unpacked.items():
            if count := bisect_left(readings.times, stop_ms):
                taken[channel], unpacked[channel] = readings[:count], readings[count:]
        sql = "SELECT * FROM in_order WHERE time >= ? AND time < ? ORDER BY time, rowid"
        mixed = set()
        for time_ms, channel, value, status in self.db.execute(sql, (start_ms, stop_ms)):
            readings = taken[channel]
            readings.times.append(time_ms)
            readings.values.append(value)
            readings.statuses.append(status)
            mixed.add(channel)
        return {channel: each.in_time_order() if channel in mixed else each for channel, each in sorted(taken.items())}
