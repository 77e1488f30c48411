"""Copies of a database that is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from station_agent.errors import StationError
from station_agent.store.database import connect_read_only, log_bytes
from station_agent.store.recovery import swap
from station_agent.store.space import MB, database_bytes, spare_bytes


def copy(database: Path, target: Path) -> None:
    """One moment of the database, as a single file that is on disk. Raises sqlite3.Error, and then leaves nothing."""
    swap.remove(target)
    try:
        with closing(connect_read_only(database)) as source:
            if (size := database_bytes(source)) > spare_bytes(target):
                raise StationError(f"{target.parent} has no room for a copy of {size / MB:.0f} MB. Free some space.")
            target.touch(database.stat().st_mode & 0o666 | 0o600)  # not chmod, which a FAT drive refuses
            with closing(sqlite3.connect(target)) as db:
                source.backup(db)
                db.execute("PRAGMA journal_mode = DELETE")
        with target.open("rb") as file:
            os.fsync(file.fileno())
    except BaseException:
        swap.remove(target)
        raise


def is_log_overgrown(database: Path, allowance_bytes: int) -> bool:
    """Whether the write-ahead log is too long. Copying a large database costs more, so its log may grow further."""
    size = log_bytes(database)
    return size > allowance_bytes and size > allowance_bytes + database.stat().st_size // 4


def shake_off_readers(database: Path) -> None:
    """Go on in a copy of the database: SQLite cannot empty its log past a reader that never lets go."""
    new = database.with_suffix(".copying")
    copy(database, new)
    swap.announce(new, swap.kept_name(database, "copied"))
