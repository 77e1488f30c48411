"""One feed's memory, in `FOLDER/office/feeds/NAME.db`: how far each track has come, and what it has sent."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from station_agent.errors import StationError
from station_agent.languages import Text, zh
from station_agent.store.changes import Cursor
from station_agent.store.database import schema_version
from station_agent.times import BEGINNING_MS

VERSION = 1
_TABLES = f"""BEGIN;
    CREATE TABLE tracks (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, began INTEGER NOT NULL, position TEXT);
    CREATE TABLE sent (
        track INTEGER NOT NULL, time INTEGER NOT NULL, content, generation INTEGER NOT NULL, state INTEGER NOT NULL,
        PRIMARY KEY (track, time)) WITHOUT ROWID;
    CREATE INDEX sent_but_stale ON sent (track, time) WHERE state >= 3;
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
    COMMIT;"""
_RESERVED_NUMBERS = 1000
_STALE = "sent INDEXED BY sent_but_stale WHERE state >= 3 AND track = ?"


class Position(Struct, frozen=True):
    copy: str = ""  # the identity of the copy that the cursor belongs to, and of what is read there
    generation: int = 0  # counts the copies that this track has followed
    cursor: Cursor = field(default_factory=Cursor)
    steps: int = 0
    since_ms: int = 0  # nothing earlier was sent


class State(IntEnum):
    CONFIRMED = 0
    UNSURE = 1  # it was about to be sent, and no answer has been seen
    NEW = 2  # nothing has been sent
    STALE = 3  # the platform holds what was sent earlier, which is no longer true and could not be changed
    FOREIGN = 4  # the platform holds something else, which this feed did not send


class Sent(NamedTuple):
    content: Any
    generation: int  # of the copy that it came from
    state: State = State.CONFIRMED


class Ledger:
    """Each call is one durable commit. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._numbers: dict[str, tuple[int, int]] = {}  # the last that was given, and the last that is on disk

    def enrol(self, key: str, now_ms: int) -> tuple[int, int]:
        """A track's number, and when it was first enrolled."""
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO tracks (key, began) VALUES (?, ?)", (key, now_ms))
            number, began_ms = db.execute("SELECT id, began FROM tracks WHERE key = ?", (key,)).fetchone()
        return number, began_ms

    def position(self, track: int) -> Position:
        with self._transaction() as db:
            (stored,) = db.execute("SELECT position FROM tracks WHERE id = ?", (track,)).fetchone()
        return msgspec.json.decode(stored, type=Position) if stored else Position()

    def move(self, track: int, position: Position) -> None:
        with self._transaction() as db:
            db.execute("UPDATE tracks SET position = ? WHERE id = ?", (msgspec.json.encode(position).decode(), track))

    def sent(self, track: int, start_ms: int, stop_ms: int) -> dict[int, Sent]:
        return self._entries("sent WHERE track = ? AND time >= ? AND time < ?", track, start_ms, stop_ms)

    def stale_entries(self, track: int, since_ms: int, most: int) -> dict[int, Sent]:
        return self._entries(f"{_STALE} AND time >= ? ORDER BY time LIMIT ?", track, since_ms, most)

    def record(self, track: int, sent: Mapping[int, Sent], forget: Iterable[int] = ()) -> None:
        with self._transaction() as db:
            db.executemany("REPLACE INTO sent VALUES (?, ?, ?, ?, ?)", ((track, at, *row) for at, row in sent.items()))
            db.executemany("DELETE FROM sent WHERE track = ? AND time = ?", ((track, at) for at in forget))

    def stale(self, track: int, since_ms: int = BEGINNING_MS) -> tuple[int, int, int] | None:
        """How many entries the platform holds wrongly, and the times of the first and the last."""
        sql = f"SELECT count(*), min(time), max(time) FROM {_STALE} AND time >= ?"
        with self._transaction() as db:
            count, first_ms, last_ms = db.execute(sql, (track, since_ms)).fetchone()
        return (count, first_ms, last_ms) if count else None

    def next_number(self, name: str, at_least: int) -> int:
        """A number that is higher than any that was given under this name before."""
        with self._transaction() as db:
            if name not in self._numbers:
                [(reserved,)] = db.execute("SELECT coalesce(max(value), 0) FROM counters WHERE name = ?", (name,))
                self._numbers[name] = reserved, reserved
            last, reserved = self._numbers[name]
            if (number := max(last + 1, at_least)) > reserved:  # reserved in blocks, which spares most commits
                db.execute("REPLACE INTO counters VALUES (?, ?)", (name, reserved := number + _RESERVED_NUMBERS))
                db.commit()
            self._numbers[name] = number, reserved
        return number

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def _entries(self, which: str, *parameters: int) -> dict[int, Sent]:
        with self._transaction() as db:
            rows = db.execute(f"SELECT time, content, generation, state FROM {which}", parameters)
            return {time_ms: Sent(content, generation, State(state)) for time_ms, content, generation, state in rows}

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._db = self._db or self._open()
                with self._db:
                    yield self._db
        except (sqlite3.Error, OSError) as error:
            raise StationError(
                Text(
                    f"Its record {self._path.name} in office/feeds cannot be used ({error}). Check the disk.",
                    f"无法使用 office/feeds 中的发送记录 {self._path.name}（{zh(error)}）。请检查磁盘。",
                )
            ) from None

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self._path, check_same_thread=False)
        try:
            if schema_version(db) > VERSION:
                raise StationError(
                    Text(
                        f"A newer station-deploy wrote {self._path.name} in office/feeds. Upgrade this one.",
                        f"office/feeds 中的 {self._path.name} 由更新版本的 station-deploy 写入。请升级本程序。",
                    )
                )
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            if not schema_version(db):
                db.executescript(_TABLES)
        except BaseException:
            db.close()
            raise
        return db
