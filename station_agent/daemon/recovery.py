"""Carrying on in memory while the database is full, read-only, locked or damaged, and returning to it unaided."""

import logging
import sqlite3
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from station_agent.alerts.builtin import DAMAGED, UNWRITABLE
from station_agent.child import Child, ChildFailed, ChildStopped
from station_agent.config.schema import Config
from station_agent.durable import write_durably
from station_agent.errors import StationError
from station_agent.languages import Text, clause
from station_agent.store import queries
from station_agent.store.database import channel_list, is_damage, is_lock
from station_agent.store.recovery import backup, swap
from station_agent.store.recovery.memory_store import MemoryStore
from station_agent.store.state import SALVAGED
from station_agent.store.store import Store
from station_agent.tasks import in_background
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

FIRST_RETRY_S, _LONGEST_RETRY_S = 1, 30
_RETRY_SALVAGE_S = 600
_SALVAGE_LIMIT_S = 6 * 3600
_SALVAGE_AT_START_S = 10
LOG_ALLOWANCE_BYTES = 64 * 2**20
LOG_PATIENCE_S = 600  # an export or a backup holds the log too, but not for long
_RETRY_COPY_S = 24 * 3600


class Superseded(sqlite3.OperationalError):
    """A backup waits to take the database's place."""


class HeldOpen(sqlite3.OperationalError):
    """A reader keeps the log from being emptied."""


class Recovery:
    def __init__(self) -> None:
        self._memory: MemoryStore | None = None
        self._failed: Store | None = None
        self._error: Exception | None = None
        self._repair: Future[None] | None = None
        self._inode = 0
        self._began_s = self._retry_s = self._salvage_s = self._copy_s = 0.0

    @property
    def active(self) -> bool:
        return self._memory is not None

    def open(self, config: Config) -> Station:
        station = self._open_disk(config)
        if station is None and self._start_repair(config.database):
            # The alerts' state may be among what only the salvage can read.
            self._await_repair(_SALVAGE_AT_START_S)
            station = None if self._repair else self._open_disk(config)
        if station is None:
            station = Station(config, self._begin(config, None))
            self.announce_failure(station)
        return station

    def watch(self, station: Station) -> None:
        """Once a second, between transactions. Raises sqlite3.Error when the database must be let go of."""
        path, now_s = station.config.database, time.monotonic()
        if swap.waiting(path):
            raise Superseded(Text("a backup is being restored", "正在恢复备份"))
        if _inode(path) != self._inode:  # SQLite would write on into a file that nobody can open
            raise sqlite3.OperationalError(Text("the file was moved or deleted", "文件已被移动或删除"))
        if not backup.is_log_overgrown(path, LOG_ALLOWANCE_BYTES):
            self._copy_s = now_s + LOG_PATIENCE_S
        elif now_s > self._copy_s:
            self._copy_s = now_s + _RETRY_COPY_S
            raise HeldOpen(Text("its log cannot be emptied", "其日志文件无法清空"))

    def memory_store_for(self, station: Station, error: Exception) -> Store:
        if self._memory:
            raise error
        self._error = error
        memory = self._begin(station.config, station.store)
        station.stamps.forget()
        self._failed = station.store
        # A commit whose sync failed is whole in the log, and would count once the last connection had closed. Its
        # work is done again in memory, so this connection stays open until the next commit has written over it.
        if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_IOERR_FSYNC:
            self._let_go()
        return memory

    def announce_failure(self, station: Station) -> None:
        error, alerts = self._error, station.alerts
        if error and not isinstance(error, Superseded):
            held = is_lock(error) or isinstance(error, HeldOpen)
            sentence = "salvaging" if is_damage(error) else "locked" if held else "unwritable"
            alerts.fire(UNWRITABLE, alerts.say(sentence, cause=clause(error)), severity="critical")

    def on_disk(self, station: Station) -> None:
        """The station has begun to use the database, at a start or after an outage."""
        alerts, store, path = station.alerts, station.store, station.config.database
        self._inode, self._copy_s = _inode(path), max(self._copy_s, time.monotonic() + LOG_PATIENCE_S)
        alerts.resolve(UNWRITABLE, alerts.say("writable"))
        name, count = SALVAGED.read(store.db)
        if name:
            alerts.resolve(DAMAGED, alerts.say("writable"))
            alerts.fire(DAMAGED, alerts.say("damaged", name=name, count=count), severity="critical", value=count)
            store.forget(SALVAGED)
        station.commit()
        listed = msgspec.json.encode(list(queries.channels(store.db).values()))
        with suppress(OSError):
            if not channel_list(path).exists() or channel_list(path).read_bytes() != listed:
                write_durably(channel_list(path), listed)

    def try_disk(self, station: Station, *, now: bool = False) -> Store | None:
        """The database, with all that was kept in memory added, once it can be written again."""
        assert self._memory
        path, now_s = station.config.database, time.monotonic()
        if now_s < self._retry_s and not now:
            return None
        waited_s = 0 if self._repair else now_s - self._began_s
        self._retry_s = now_s + min(max(FIRST_RETRY_S, waited_s / 10), _LONGEST_RETRY_S)
        station.counters["readings_dropped"] += self._memory.trim()
        station.commit()
        if self._start_repair(path):
            self._await_repair(0)
        # Writing might get past the damage for a while, and make it worse.
        still_damaged = self._error and is_damage(self._error) and path.exists() and not swap.waiting(path)
        if self._repair or still_damaged:
            return None
        if swap.waiting(path):
            self._let_go()
        disk = None
        try:
            disk = Store(path, patient=False)  # alerts wait while this does
            self._memory.hand_back(disk)
            disk.wait_for_locks()
        except (sqlite3.Error, StationError, OSError) as error:
            if disk:
                disk.close()
            self._error = error
            self.announce_failure(station)
            return None
        self._let_go()
        self._memory.store.close()
        self._memory = self._error = None
        return disk

    def _let_go(self) -> None:
        if self._failed:
            self._failed.close()
        self._failed = None

    def _open_disk(self, config: Config) -> Station | None:
        store = None
        try:
            store = Store(config.database)
            station = Station(config, store)
            self.on_disk(station)
        except (sqlite3.Error, ChildFailed, ChildStopped, OSError) as error:
            if store:
                store.close()
            self._error = error
            return None
        return station

    def _begin(self, config: Config, failed: Store | None) -> Store:
        self._began_s = self._retry_s = time.monotonic()
        if isinstance(self._error, Superseded):
            log.info("Restoring %s from a backup", config.database)
        else:
            log.error("%s cannot be written: %s. Carrying on in memory.", config.database, self._error)
            self._retry_s += FIRST_RETRY_S
        self._memory = MemoryStore(config.database, failed)
        return self._memory.store

    def _start_repair(self, path: Path) -> bool:
        """Whether one is under way. A salvage that has failed is not tried again at once."""
        if self._repair is None and self._error and not swap.waiting(path):
            if isinstance(self._error, HeldOpen):
                self._repair = in_background(partial(backup.shake_off_readers, path))
            elif is_damage(self._error) and time.monotonic() >= self._salvage_s:
                from station_agent.store.recovery.salvage import salvage

                self._repair = in_background(lambda: Child(_SALVAGE_LIMIT_S).run(salvage, path))
        return self._repair is not None

    def _await_repair(self, limit_s: float) -> None:
        assert self._repair
        if wait([self._repair], limit_s).done:
            if error := self._repair.exception():
                log.error("The database could not be repaired yet: %s", error)
                self._salvage_s = time.monotonic() + _RETRY_SALVAGE_S
            if not (error and self._error and is_damage(self._error)):
                self._error = None
            self._repair = None


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return 0
