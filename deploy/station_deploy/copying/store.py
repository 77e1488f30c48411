"""Opening a copy to write to it. It is an ordinary `Store`, so whatever follows a station's store can follow it."""

import fcntl
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from station_agent.child import Child
from station_agent.durable import sync_folder
from station_agent.errors import StationError
from station_agent.languages import Text
from station_agent.remote.pull.messages import PULLED, Holdings, PullProgress
from station_agent.store import changes
from station_agent.store.compaction import compact
from station_agent.store.database import schema_version, snapshot
from station_agent.store.migrate import migrate
from station_agent.store.placing import is_due, place
from station_agent.store.rollups import roll_up
from station_agent.store.schema import VERSION
from station_agent.store.space import MB, database_bytes, free_bytes
from station_agent.store.state import OWNER, Owner
from station_agent.store.store import Store
from station_agent.tasks import run_to_end

NOTHING_YET = PullProgress(Holdings(), complete=False)
SPARED_BYTES = 50 * MB  # of the disk, so that alerts can still be recorded when the copies have filled it

LIMIT_S = 60.0  # of processor time, for one write ...

_LIMIT_S_A_MB = 3.0  # ... and this for each MB of the copy: 20 times what it takes to summarise all of it
_LOOK_EVERY_STEPS = 200_000
_MIGRATION_LIMIT_S = 600


class NoRoom(StationError):
    """The office's disk is full, or nearly."""


class CopyStore(Store):
    def _take_over(self) -> None:
        """The station says from when its spikes are marked, and has moved its own daily rows."""


def progress_of(path: Path, db: sqlite3.Connection) -> PullProgress:
    if (progress := PULLED.find(db)) is None:
        raise StationError(
            Text(
                f"{path} was not made by a pull, and is left alone. Move it away, or name another folder.",
                f"{path} 不是由拉取生成的，因此未作改动。请将其移走，或改用其他目录。",
            )
        )
    return progress


def check_room(path: Path, needed_bytes: int = 0) -> None:
    if (free := free_bytes(path)) < SPARED_BYTES + needed_bytes:
        raise NoRoom(
            Text(
                f"The disk of {path.parent} has only {free // MB} MB left, so no copy is brought up to date.",
                f"{path.parent} 所在磁盘仅剩 {free // MB} MB，所有副本都已暂停更新。",
            )
        )


@contextmanager
def turn_to_write(folder: Path) -> Iterator[None]:
    """Writers to one folder take turns, whatever their process."""
    with (folder / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def writing(path: Path, station: str) -> Iterator[CopyStore]:
    """The copy, which is made if there is none. All that is written is committed at the end, or nothing is.

    Readers never wait, and are never waited for.
    """
    with turn_to_write(path.parent):
        if not path.exists():
            _create(path, station)
        with snapshot(path) as db:
            progress, older = progress_of(path, db), schema_version(db) < VERSION
        if older:
            _upgrade(path, progress)
        with closing(CopyStore(path)) as store:
            with _limited(store.db):
                yield store
            store.commit()
            # Closing does this only if nobody is reading. The file alone should be whole, for those who copy it.
            store.db.execute("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def _limited(db: sqlite3.Connection) -> Iterator[None]:
    """A small reply can ask for hours of work, as with 20,000 corrections of one year. All stations would wait."""
    limit_s = LIMIT_S + _LIMIT_S_A_MB * database_bytes(db) / MB
    deadline_s = time.thread_time() + limit_s
    db.set_progress_handler(lambda: time.thread_time() > deadline_s, _LOOK_EVERY_STEPS)
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
            raise ValueError(f"writing it takes more than {limit_s:.0f} s") from None
        raise
    finally:
        db.set_progress_handler(None, 0)


def bring_up_to_date(store: Store, last_change: int) -> None:
    """Make the roll-ups and the channel index, in the open transaction. `last_change` is the one before it."""
    run_to_end(roll_up(store), lambda: None)
    if is_due(store):
        run_to_end(place(store), lambda: None)
    if changes.last_change(store.db) != last_change:
        run_to_end(compact(store), lambda: None)


def wanted(progress: PullProgress, db: sqlite3.Connection) -> Holdings:
    """What the copy holds. One of schema 1 dropped the notebook's newer columns, so it asks for the notebook again."""
    holdings = progress.holdings
    return Holdings(store_id=holdings.store_id, cursor=holdings.cursor) if schema_version(db) < VERSION else holdings


def _upgrade(path: Path, progress: PullProgress) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        PULLED.write(db, PullProgress(wanted(progress, db), progress.complete))
    Child(_MIGRATION_LIMIT_S, urgent=True).run(migrate, path)


def _create(path: Path, station: str) -> None:
    fresh = path.with_name(f".{path.name}.new")
    # The log of a copy that was deleted, or of a first try that was cut off, would be read as this one's.
    for leftover in (f"{each}-{ending}" for each in (path, fresh) for ending in ("wal", "shm", "journal")):
        Path(leftover).unlink(missing_ok=True)
    fresh.write_bytes(_empty_database())
    with closing(CopyStore(fresh)) as store:
        store.put(PULLED, NOTHING_YET)
        store.put(OWNER, Owner(station))
        store.commit()
    fresh.replace(path)
    sync_folder(path.parent)


@cache
def _empty_database() -> bytes:
    """Made in a child, because the library that makes it would stay in the service's memory."""
    with tempfile.TemporaryDirectory() as folder:
        Child(_MIGRATION_LIMIT_S, urgent=True).run(migrate, Path(folder, "empty.db"))
        return Path(folder, "empty.db").read_bytes()
