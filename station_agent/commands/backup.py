"""Backing up and restoring, while the agent runs or not. Neither holds up the writer."""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from station_agent.commands.ownership import give_to_agent
from station_agent.config.convert import at
from station_agent.config.schema import Config
from station_agent.durable import sync_folder
from station_agent.errors import InputError, StationError
from station_agent.remote.pull.description import DESCRIPTION
from station_agent.remote.pull.messages import PULLED
from station_agent.store import edit_log, outbox, queries
from station_agent.store.database import (
    FolderInUse,
    cause_of,
    check_pages,
    connect_read_only,
    is_station_database,
    schema_version,
    writers_lock,
)
from station_agent.store.recovery import backup, swap
from station_agent.store.recovery.memory_store import MemoryStore
from station_agent.store.schema import VERSION
from station_agent.store.state import OWNER
from station_agent.store.store import Store, check_units
from station_agent.times import from_ms, iso, now_ms

_SWAP_WITHIN_S = 120


class Contents(Struct):
    file: Path
    megabytes: float
    newest: str | None  # the time of the last reading


def back_up(config: Config, target: Path) -> Contents:
    """Write a checked copy of the database. A folder gets a file named by station and time."""
    database = config.database
    if not database.is_file():
        raise InputError(f"{database}: there is no database yet. `station-agent run` or `import` makes it.")
    if target.is_dir():
        target /= f"{config.station.id}-{from_ms(now_ms(), config.zone):%Y%m%dT%H%M%S}.db"
    if target.exists():
        raise InputError(f"{target} is already there, and was left as it is. Name a new file, or a folder.")
    if not target.parent.is_dir():
        raise InputError(f"{target.parent}: there is no such folder. Make it, or check that the drive is mounted.")
    with _scratch(target.parent) as copy:
        try:
            backup.copy(database, copy)
            check_pages(copy)
        except sqlite3.Error as error:
            raise StationError(
                f"No backup of {database} was made in {target.parent}: {cause_of(error)}. "
                "`station-agent doctor` looks for the cause."
            ) from None
        copy.rename(target)
    sync_folder(target.parent)
    return _contents(target, config)


def restore(config: Config, source: Path, *, other_station: bool) -> tuple[Contents, Path | None]:
    """Put a backup in the database's place. Returns what was restored, and where the replaced database now is."""
    database, data_dir = config.database, config.station.data_dir
    source.open("rb").close()  # names a file that is missing or cannot be read
    if database.exists() and source.samefile(database):
        raise InputError(f"{source} is the database itself. Name a file that `station-agent backup` wrote.")
    with at(f"{source}:"):
        _check(source, config, other_station)
    data_dir.mkdir(parents=True, exist_ok=True)
    kept = data_dir / swap.kept_name(database, "replaced")
    try:
        with _scratch(data_dir) as copy:
            backup.copy(source, copy)
            with closing(Store(copy)) as store:
                store.renew_identity()
                outbox.clear(store)  # old news; the current state of each topic is sent anyway
                _leave_office(store)
                store.commit()
            give_to_agent(data_dir)
            swap.announce(copy, kept.name)
        _await_swap(config)
    except sqlite3.Error as error:
        raise StationError(f"{data_dir}: {cause_of(error)}. `station-agent doctor` looks for the cause.") from None
    return _contents(source, config), kept if kept.exists() else None


def _leave_office(store: Store) -> None:
    """Take out what only an office's copy has, since such a copy can be restored too."""
    store.forget(PULLED)
    store.forget(DESCRIPTION)
    store.write("DROP TABLE IF EXISTS inherited")
    store.write("DROP INDEX IF EXISTS alert_log_by_message")
    edit_log.adopt_lost(store)


def _check(source: Path, config: Config, other_station: bool) -> None:
    try:
        with closing(connect_read_only(source)) as db:
            if schema_version(db) > VERSION:
                raise InputError("a newer station-agent wrote it. Upgrade this one")
            if not is_station_database(db):
                raise InputError("it is not a station's database. Name a file that `station-agent backup` wrote")
            check_pages(source)
            owner = OWNER.read(db).id or config.station.id
            if owner != config.station.id and not other_station:
                raise InputError(
                    f"it is from station '{owner}', and this is '{config.station.id}'. "
                    "If the station was renamed, add --other-station"
                )
            check_units(db, config.units)
    except sqlite3.Error as error:
        raise InputError(
            f"it cannot be restored ({cause_of(error)}), and nothing was changed. Try an earlier backup"
        ) from None


def _await_swap(config: Config) -> None:
    """Swap the restored file in, or wait for a running agent to do so, which takes about a second."""
    database, deadline_s = config.database, time.monotonic() + _SWAP_WITHIN_S
    while swap.waiting(database):
        with suppress(FolderInUse), writers_lock(config.station.data_dir):
            # Open alerts, unsent messages and counter totals are about the present, so they are carried over.
            present = MemoryStore(database)
            with closing(present.store), closing(Store(database)) as store:
                present.hand_back(store)
            give_to_agent(config.station.data_dir)
            return
        if time.monotonic() > deadline_s:
            raise StationError("The backup is ready, and the agent has not taken it yet. It will at its next start.")
        time.sleep(0.1)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    path = folder / f".{secrets.token_hex(8)}.copying"
    try:
        yield path
    finally:
        swap.remove(path)


def _contents(file: Path, config: Config) -> Contents:
    with closing(connect_read_only(file)) as db:
        newest_ms = queries.newest_ms(db)
    return Contents(
        file, round(file.stat().st_size / 1e6, 1), None if newest_ms is None else iso(newest_ms, config.zone)
    )
