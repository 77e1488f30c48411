"""Opening a station's database: for its one writer, for any number of readers, or in memory."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from station_agent.child import run_child
from station_agent.errors import InputError, StationError
from station_agent.store.schema import STEPS, VERSION

T = TypeVar("T")

_MIGRATION_LIMIT_S = 3600
_WAL_LIMIT_BYTES = 8 * 2**20


class FolderInUse(StationError):
    """Another process is the writer."""


@contextmanager
def writers_lock(data_dir: Path) -> Iterator[None]:
    """Be the one writer. The folder itself is locked, which works on a read-only disk and ends with the process."""
    data_dir.mkdir(parents=True, exist_ok=True)
    folder = os.open(data_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(
                f"another station-agent is already running on {data_dir}. Stop it, or give this one its own data_dir."
            ) from None
        yield
    finally:
        os.close(folder)


def connect_writer(path: Path) -> sqlite3.Connection:
    """Open for writing, creating or upgrading the schema first if that is due."""
    with closing(sqlite3.connect(path)) as look:
        due = _version(look, path) < VERSION
    if due:
        run_child("station_agent.store.migrate:migrate", type(None), limit_s=_MIGRATION_LIMIT_S, path=path)
    db = sqlite3.connect(path, isolation_level=None, timeout=2)
    try:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT_BYTES}")
        db.execute("PRAGMA wal_autocheckpoint = 2000")
        db.execute("PRAGMA cache_size = -1024")
    except sqlite3.Error:
        db.close()
        raise
    return db


def connect_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    for statements in STEPS.values():
        for statement in statements:
            db.execute(statement)
    return db


def connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, isolation_level=None)


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only view of one moment. It never holds up the writer."""
    if not path.is_file():
        raise InputError(f"{path}: there is no database yet. `station-agent run` or `import` makes it.")
    try:
        with closing(connect_read_only(path)) as db:
            db.execute("BEGIN")
            if _version(db, path) < VERSION:
                raise InputError(
                    f"{path}: this is not a current station database. Running the agent on it upgrades it."
                )
            yield db
    except sqlite3.DatabaseError as error:
        raise StationError(f"{path}: {error}. `station-agent doctor` looks for the cause.") from error


def read_state(db: sqlite3.Connection, key: str, kind: type[T], default: T) -> T:
    row = db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else default


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(f"{path}: a newer station-agent wrote this database (schema {version}). Upgrade this one.")
    return version
