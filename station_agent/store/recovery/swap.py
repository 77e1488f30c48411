"""Putting another file in the database's place: a salvaged one, a backup, or a copy.

A finished successor waits beside the database under a name that says why. The writer swaps it in before it opens the
database, in steps that can be repeated, so a crash at any point loses neither file.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from station_agent.durable import sync_folder

Reason = Literal["damaged", "replaced", "copied"]

_ENDINGS = ("-wal", "-shm", "-journal", "")


def kept_name(database: Path, reason: Reason) -> str:
    """What the present database will be called once it is set aside."""
    return f"{database.stem}.{reason}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}.db"


def announce(finished: Path, kept_as: str) -> None:
    """Make `finished` the next database. It must be closed, be one file, and lie in the data folder."""
    with finished.open("rb") as file:
        os.fsync(file.fileno())
    finished.rename(finished.with_name(f"{kept_as}.next"))
    sync_folder(finished.parent)


def waiting(database: Path) -> Path | None:
    return min(database.parent.glob(f"{database.stem}.*.db.next"), default=None)


def swap_in(database: Path) -> None:
    while successor := waiting(database):
        kept = successor.with_suffix("")
        for ending in _ENDINGS:
            with suppress(FileNotFoundError):
                Path(f"{database}{ending}").rename(f"{kept}{ending}")
        sync_folder(database.parent)  # the old log must never meet the new file
        successor.rename(database)
        sync_folder(database.parent)
        if kept.name.startswith(f"{database.stem}.copied-"):
            remove(kept)


def remove(database: Path) -> None:
    for ending in _ENDINGS:
        Path(f"{database}{ending}").unlink(missing_ok=True)
