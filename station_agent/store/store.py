"""The one writer: a transaction that opens with the first write, the readings in it, and small named state."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from station_agent.clock import SKEW_MS, present_ends_ms
from station_agent.errors import InputError
from station_agent.records import FLAG_BITS, QUALIFIER_BITS, SUSPECT, TIME_UNVERIFIED, Aggregate, Reading
from station_agent.store import queries, whole_days
from station_agent.store.bulk import insert_flat
from station_agent.store.changes import SETTLED_MS, Span
from station_agent.store.database import LOCK_PATIENCE_S, connect_memory, connect_writer
from station_agent.store.state import IDENTITY, OWNER, SPIKES_MARKED_FROM_MS, Entry, Owner
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS, now_ms, parse_zone
from station_agent.units import keeps_meaning

T = TypeVar("T")


class Store:
    def __init__(self, path: Path | None, *, patient: bool = True) -> None:
        """Open the database at `path`, or an empty one in memory. A `patient` store waits for others' locks."""
        self.in_memory = path is None  # it stands in while the disk cannot be written
        self.revision = 0  # grows when stored readings have come to read differently; `one_revision` holds it back
        self.rewrites = 0  # the same, never held back
        self.rewritten: dict[int, int] = {}  # by channel: the count of rewrites at its last one
        self._db = connect_writer(path, LOCK_PATIENCE_S if patient else 0) if path else connect_memory()
        self._new_rows: list[float | None] = []  # time, channel, value, status, time, ...: flat, as SQLite binds them
        self._revisions_held = 0
        self._changed: list[Span] = []
        self._late: dict[int, tuple[int, int, set[int]]] = {}
        self._last_logged: dict[tuple[int, ...] | None, tuple[int, Span]] = {}  # by channels, since the last `settle`
        try:
            self.settled_ms = SETTLED_MS.read(self._db)
            if not IDENTITY.read(self._db):
                self.renew_identity()
            if SPIKES_MARKED_FROM_MS.find(self._db) is None:
                self._take_over()
        except sqlite3.Error:
            self._db.close()
            raise

    @property
    def db(self) -> sqlite3.Connection:
        """The connection for reading. It shows all that has been written, committed or not."""
        if self._new_rows or self._late or self._changed:
            self._flush()
            self._log_changes()
        return self._db

    def roll_back(self) -> sqlite3.Connection:
        """Drop what was not committed, and return the connection, which may still read on a failing disk."""
        self._new_rows, self._late, self._changed, self._last_logged = [], {}, [], {}
        self._db.rollback()
        return self._db

    def wait_for_locks(self) -> None:
        """Become `patient` with another program that has locked the database."""
        self._db.execute(f"PRAGMA busy_timeout = {LOCK_PATIENCE_S * 1000:.0f}")

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        self._flush()
        self._begin()
        return self._db.execute(sql, parameters)

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> sqlite3.Cursor:
        self._flush()
        self._begin()
        return self._db.executemany(sql, rows)

    @property
    def dirty(self) -> bool:
        return bool(self._new_rows or self._changed or self._late or self._db.in_transaction)

    def commit(self) -> None:
        self._flush()
        self._log_changes()
        if self._db.in_transaction:
            self._db.execute("COMMIT")

    def close(self) -> None:
        """What was not committed is dropped."""
        self._db.close()

    def put(self, entry: Entry[T], value: T) -> None:
        if not entry.holds(self._db, value):
            self._begin()
            entry.write(self._db, value)

    def forget(self, entry: Entry[T]) -> None:
        self._begin()
        entry.delete(self._db)

    def renew_identity(self) -> None:
        self.put(IDENTITY, secrets.token_hex(8))

    def set_owner(self, owner: Owner) -> None:
        """Record which station this is, and its time zone. The rows of daily tables keep their dates."""
        if (former := OWNER.read(self._db).timezone) != owner.timezone:
            self._keep_dates(former, owner.timezone)
        self.put(OWNER, owner)

    def _take_over(self) -> None:
        """Begin on a database that is new, or that only schema 1 has written to."""
        newest_ms = queries.newest_ms(self._db, now_ms())
        self.put(SPIKES_MARKED_FROM_MS, BEGINNING_MS if newest_ms is None else newest_ms + 1)
        # Schema 1 left daily rows where they were if `timezone` was set after they had been imported.
        self._keep_dates("UTC", OWNER.read(self._db).timezone)

    def _keep_dates(self, old_zone: str, new_zone: str) -> None:
        try:
            old, new = parse_zone(old_zone), parse_zone(new_zone)
        except InputError:  # the card has garbled the name, which must not keep the station from starting
            return
        self._flush()
        self._begin()
        touched = whole_days.keep_dates(self._db, old, new)
        if touched:
            times_ms, channels = zip(*touched, strict=True)
            self.note_change(min(times_ms), max(times_ms) + 1, set(channels))

    def register_channels(self, channels: Mapping[str, tuple[str, Aggregate]]) -> dict[str, int]:
        """Record each channel's unit and aggregate, and return the ids."""
        check_units(self._db, {name: unit for name, (unit, _) in channels.items()})
        known = queries.channels(self._db)
        for name, (unit, aggregate) in channels.items():
            if name not in known or (known[name].unit, known[name].aggregate) != (unit, aggregate):
                self.write(
                    """INSERT INTO channels (name, unit, aggregate) VALUES (?, ?, ?)
                    ON CONFLICT (name) DO UPDATE SET unit = excluded.unit, aggregate = excluded.aggregate""",
                    (name, unit, aggregate),
                )
        return {name: channel.id for name, channel in queries.channels(self._db).items()}

    def add(self, time_ms: int, channel: int, value: float | None, status: int) -> None:
        """Add a reading at a time at which the channel has none. Many are inserted with one statement, later."""
        self._new_rows += (time_ms, channel, value, status)

    def _flush(self) -> None:
        rows = self._new_rows
        if not rows:
            return
        times: list[int] = rows[::4]  # type: ignore[assignment]
        if min(times) < self.settled_ms:
            for time_ms, channel in zip(times, rows[1::4], strict=True):
                self._note_write(time_ms, channel)  # type: ignore[arg-type]
        self._begin()
        insert_flat(self._db.executemany, "INSERT INTO raw_readings VALUES", "(?,?,?,?)", rows)
        rows.clear()

    def values_at(self, time_ms: int) -> dict[int, float | None]:
        """The raw values stored for exactly this time, by channel."""
        self._flush()
        return dict(self._db.execute("SELECT channel, value FROM raw_readings WHERE time = ?", (time_ms,)).fetchall())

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

    def mark_suspect(self, time_ms: int, channel: int, marks: int = 0) -> None:
        """Flag a reading that has not failed as suspect, and add these marks to it."""
        self.write(
            f"""UPDATE raw_readings SET status = status & ~{FLAG_BITS} | {SUSPECT} | ?
            WHERE time = ? AND channel = ? AND status & {FLAG_BITS} <= {SUSPECT}""",
            (marks, time_ms, channel),
        )
        self._note_write(time_ms, channel)

    def move(self, time_ms: int, channel: int, by_ms: int, *, verified: bool) -> int:
        """Re-date a reading, and say to when. It takes the next free millisecond rather than another's place."""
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
        self._revised([channel])
        return to_ms

    def adopt(self, channel: int, reading: Reading) -> None:
        """Add a reading that has been judged elsewhere, and may be here already."""
        row = (reading.time_ms, channel, reading.value, reading.status)
        if self.write("INSERT OR IGNORE INTO raw_readings VALUES (?,?,?,?)", row).rowcount:
            self._note_write(reading.time_ms, channel)
        elif self.values_at(reading.time_ms)[channel] != reading.value:
            self.keep_conflict(channel, reading)

    def note_change(self, start_ms: int, stop_ms: int, channels: Iterable[int]) -> None:
        """Record that readings in this range now read differently. The store's own modules do so as they write."""
        channels = set(channels)
        self._note_span(start_ms, stop_ms, channels)
        self._revised(channels)

    @contextmanager
    def one_revision(self) -> Iterator[None]:
        """Count the slices of a long change as one revision, so that no forecast is made from half of it."""
        before = self.rewrites
        self._revisions_held += 1
        try:
            yield
        finally:
            self._revisions_held -= 1
            self.revision += self.rewrites != before

    def _revised(self, channels: Iterable[int]) -> None:
        self.rewrites += 1
        self.rewritten |= dict.fromkeys(channels, self.rewrites)
        if not self._revisions_held:
            self.revision += 1

    def _note_span(self, start_ms: int, stop_ms: int, channels: Iterable[int]) -> None:
        start_ms = max(start_ms, BEGINNING_MS)  # followers round it down, and must stay within SQLite's integers
        if start_ms < min(stop_ms, self.settled_ms):
            self._changed.append(Span(start_ms, min(stop_ms, self.settled_ms), tuple(sorted(channels))))

    def settle(self) -> int:
        """Move the settled time past what is stored, leaving out rows dated in the future."""
        self._flush()
        self._log_changes()
        self._last_logged = {}
        newest = queries.newest_ms(self._db, present_ends_ms() - SKEW_MS)
        if newest is not None and newest >= self.settled_ms:
            self.settled_ms = newest + 1
            self.put(SETTLED_MS, self.settled_ms)
        return self.settled_ms

    def _begin(self) -> None:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    def _note_write(self, time_ms: int, channel: int) -> None:
        # By day, so that one old reading beside a new one does not mark all the time between them.
        if time_ms < self.settled_ms:
            start_ms, stop_ms, channels = self._late.get(time_ms // DAY_MS) or (time_ms, BEGINNING_MS, set())
            channels.add(channel)
            self._late[time_ms // DAY_MS] = (min(start_ms, time_ms), max(stop_ms, time_ms + 1), channels)

    def _log_changes(self) -> None:
        for day in sorted(self._late):
            self._note_span(*self._late.pop(day))
        for span in self._changed:
            # A device whose clock lags is late with every message: extend its last entry instead of adding one.
            # The entry gets a new id, so a follower that has read the shorter one reads it again.
            number, last = self._last_logged.get(span.channels, (0, None))
            if last and 0 <= span.start_ms - last.stop_ms <= HOUR_MS:
                sql = "DELETE FROM changes WHERE (id, start, stop, channels) = (?, ?, ?, ?)"  # unless it was merged
                if self.write(sql, (number, last.start_ms, last.stop_ms, json.dumps(last.channels))).rowcount:
                    span = Span(last.start_ms, span.stop_ms, span.channels)
            entry = self.write(
                "INSERT INTO changes (start, stop, channels) VALUES (?, ?, ?)",
                (span.start_ms, span.stop_ms, json.dumps(span.channels)),
            )
            self._last_logged[span.channels] = (entry.lastrowid or 0, span)
        self._changed.clear()


def check_units(db: sqlite3.Connection, units: Mapping[str, str]) -> None:
    """Refuse another unit for a channel that has readings: the old numbers would silently change their meaning."""
    for name, stored in queries.channels(db).items():
        if name in units and not keeps_meaning(stored.unit, units[name]) and queries.has_readings(db, stored.id):
            raise InputError(
                f"[channels.{name}] unit: its stored readings are in '{stored.unit}', not '{units[name]}'. "
                f"Keep '{stored.unit}' and convert with `scale`, or give the channel a new name."
            )
