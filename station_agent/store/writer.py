"""The one writer: a transaction that opens with the first write, the readings in it, and small named state."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from station_agent.clock import SKEW_MS, present_ends_ms
from station_agent.errors import InputError
from station_agent.records import FLAG_BITS, QUALIFIER_BITS, SUSPECT, TIME_UNVERIFIED, Aggregate, Reading
from station_agent.store import queries
from station_agent.store.bulk import insert_flat
from station_agent.store.changes import SETTLED_MS, Span
from station_agent.store.database import LOCK_PATIENCE_S, connect_memory, connect_writer
from station_agent.store.state import IDENTITY, Entry
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS, now_ms
from station_agent.units import same_unit

T = TypeVar("T")


class Store:
    def __init__(self, path: Path | None, *, patient: bool = True) -> None:
        """Without a path the store is in memory: it stands in while the disk cannot be written."""
        self.path = path
        self.db = connect_writer(path, LOCK_PATIENCE_S * patient) if path else connect_memory()
        self.new_rows: list[float | None] = []  # time, channel, value, status, time, ...: flat, as SQLite binds them
        self._changed: list[Span] = []
        self._late: dict[int, tuple[int, int, set[int]]] = {}
        self._last_logged: tuple[int, Span] | None = None
        try:
            self.settled_ms = SETTLED_MS.read(self.db)
            if not IDENTITY.read(self.db):
                self.renew_identity()
        except sqlite3.Error:
            self.db.close()
            raise

    def wait_for_locks(self) -> None:
        """Become `patient` with another program that has locked the database."""
        self.db.execute(f"PRAGMA busy_timeout = {LOCK_PATIENCE_S * 1000:.0f}")

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        self._begin()
        return self.db.execute(sql, parameters)

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> sqlite3.Cursor:
        self._begin()
        return self.db.executemany(sql, rows)

    @property
    def dirty(self) -> bool:
        return bool(self.new_rows or self._changed or self._late or self.db.in_transaction)

    def commit(self) -> None:
        self.flush()
        self._log_changes()
        if self.db.in_transaction:
            self.db.execute("COMMIT")

    def close(self) -> None:
        """What was not committed is dropped."""
        self.db.close()

    def put(self, entry: Entry[T], value: T) -> None:
        if not entry.holds(self.db, value):
            self._begin()
            entry.write(self.db, value)

    def forget(self, entry: Entry[T]) -> None:
        self._begin()
        entry.delete(self.db)

    def renew_identity(self) -> None:
        self.put(IDENTITY, secrets.token_hex(8))

    def register_channels(self, channels: Mapping[str, tuple[str, Aggregate]]) -> dict[str, int]:
        """Record each channel's unit and aggregate, and return the ids."""
        check_units(self.db, {name: unit for name, (unit, _) in channels.items()})
        known = queries.channels(self.db)
        for name, (unit, aggregate) in channels.items():
            if name not in known or (known[name].unit, known[name].aggregate) != (unit, aggregate):
                self.write(
                    """INSERT INTO channels (name, unit, aggregate) VALUES (?, ?, ?)
                    ON CONFLICT (name) DO UPDATE SET unit = excluded.unit, aggregate = excluded.aggregate""",
                    (name, unit, aggregate),
                )
        return {name: channel.id for name, channel in queries.channels(self.db).items()}

    def flush(self) -> None:
        """Insert `new_rows`, whose keys the caller has made sure are free."""
        rows = self.new_rows
        if not rows:
            return
        times: list[int] = rows[::4]  # type: ignore[assignment]
        if min(times) < self.settled_ms:
            for time_ms, channel in zip(times, rows[1::4], strict=True):
                self._note_write(time_ms, channel)  # type: ignore[arg-type]
        insert_flat(self.write_many, "INSERT INTO raw_readings VALUES", "(?,?,?,?)", rows)
        rows.clear()

    def values_at(self, time_ms: int) -> dict[int, float | None]:
        """The raw values stored for exactly this time, by channel."""
        self.flush()
        return dict(self.db.execute("SELECT channel, value FROM raw_readings WHERE time = ?", (time_ms,)).fetchall())

    def keep_conflict(self, channel: int, reading: Reading, *, superseded: bool = False) -> bool:
        """Keep another figure for a time that has one. False if this very figure is already kept."""
        return bool(
            self.write(
                f"""INSERT INTO conflicts SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE NOT EXISTS (
                    SELECT 1 FROM conflicts WHERE time = ?1 AND channel = ?2 AND value IS ?3 AND superseded = ?6
                    AND status & {QUALIFIER_BITS} = ?4 & {QUALIFIER_BITS})""",
                (reading.time_ms, channel, reading.value, reading.status, now_ms(), superseded),
            ).rowcount
        )

    def mark_suspect(self, time_ms: int, channel: int) -> None:
        self.flush()
        self.write(
            f"""UPDATE raw_readings SET status = status & ~{FLAG_BITS} | {SUSPECT}
            WHERE time = ? AND channel = ? AND status & {FLAG_BITS} < {SUSPECT}""",
            (time_ms, channel),
        )
        self._note_write(time_ms, channel)

    def move(self, time_ms: int, channel: int, by_ms: int, *, verified: bool) -> int:
        """Re-date a reading, and say to when. It takes the next free millisecond rather than another's place."""
        self.flush()
        to_ms = time_ms + by_ms
        while to_ms != time_ms and channel in self.values_at(to_ms):
            to_ms += 1
        self.write(
            f"""UPDATE raw_readings SET time = ?, status = status & ~{TIME_UNVERIFIED} | ?
            WHERE time = ? AND channel = ?""",
            (to_ms, 0 if verified else TIME_UNVERIFIED, time_ms, channel),
        )
        self._note_write(time_ms, channel)
        self._note_write(to_ms, channel)
        return to_ms

    def adopt(self, channel: int, reading: Reading) -> None:
        """Add a reading that has been judged elsewhere, and may be here already."""
        row = (reading.time_ms, channel, reading.value, reading.status)
        if self.write("INSERT OR IGNORE INTO raw_readings VALUES (?,?,?,?)", row).rowcount:
            self._note_write(reading.time_ms, channel)
        elif self.values_at(reading.time_ms)[channel] != reading.value:
            self.keep_conflict(channel, reading)

    def note_change(self, start_ms: int, stop_ms: int, channels: Iterable[int]) -> None:
        """Tell the followers that readings in this range now read differently."""
        start_ms = max(start_ms, BEGINNING_MS)  # followers round it down, and must stay within SQLite's integers
        if start_ms < min(stop_ms, self.settled_ms):
            self._changed.append(Span(start_ms, min(stop_ms, self.settled_ms), tuple(sorted(channels))))

    def settle(self) -> int:
        """Move the settled time past what is stored, leaving out rows dated in the future."""
        self.flush()
        self._log_changes()
        self._last_logged = None
        newest = queries.newest_ms(self.db, present_ends_ms() - SKEW_MS)
        if newest is not None and newest >= self.settled_ms:
            self.settled_ms = newest + 1
            self.put(SETTLED_MS, self.settled_ms)
        return self.settled_ms

    def _begin(self) -> None:
        if not self.db.in_transaction:
            self.db.execute("BEGIN IMMEDIATE")

    def _note_write(self, time_ms: int, channel: int) -> None:
        # By day, so that one old reading beside a new one does not mark all the time between them.
        if time_ms < self.settled_ms:
            start_ms, stop_ms, channels = self._late.get(time_ms // DAY_MS) or (time_ms, BEGINNING_MS, set())
            channels.add(channel)
            self._late[time_ms // DAY_MS] = (min(start_ms, time_ms), max(stop_ms, time_ms + 1), channels)

    def _log_changes(self) -> None:
        for day in sorted(self._late):
            self.note_change(*self._late.pop(day))
        for span in self._changed:
            # A device whose clock lags is late with every message: extend its last entry instead of adding one.
            # The entry gets a new id, so a follower that has read the shorter one reads it again.
            if self._last_logged and _continues(self._last_logged[1], span):
                self.write("DELETE FROM changes WHERE id = ?", (self._last_logged[0],))
                span = Span(self._last_logged[1].start_ms, span.stop_ms, span.channels)
            entry = self.write(
                "INSERT INTO changes (start, stop, channels) VALUES (?, ?, ?)",
                (span.start_ms, span.stop_ms, json.dumps(span.channels)),
            )
            self._last_logged = (entry.lastrowid or 0, span)
        self._changed.clear()


def check_units(db: sqlite3.Connection, units: Mapping[str, str]) -> None:
    """Refuse another unit for a channel that has readings: the old numbers would silently change their meaning."""
    for name, stored in queries.channels(db).items():
        if name in units and not same_unit(stored.unit, units[name]) and queries.has_readings(db, stored.id):
            raise InputError(
                f"[channels.{name}] unit: its stored readings are in '{stored.unit}', not '{units[name]}'. "
                f"Keep '{stored.unit}' and convert with `scale`, or give the channel a new name."
            )


def _continues(earlier: Span, later: Span) -> bool:
    return earlier.channels == later.channels and 0 <= later.start_ms - earlier.stop_ms <= HOUR_MS
