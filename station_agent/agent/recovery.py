"""Carrying on in memory while the database is full, read-only, locked or damaged, and returning to it unaided."""

import logging
import sqlite3
import time
from collections import Counter
from concurrent.futures import Future
from functools import partial

from station_agent.child import ChildFailed, ChildStopped, in_background, run_child
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.station.station import DAMAGED, UNWRITABLE, Station
from station_agent.store.database import is_damage
from station_agent.store.stand_in import MOST_READINGS, StandIn
from station_agent.store.writer import Store

log = logging.getLogger(__name__)

_RETRY_S = 3
_RETRY_SALVAGE_S = 600
_SALVAGE_LIMIT_S = 6 * 3600
_BACKLOG_S = 120  # by when, after a return, the broker has delivered what it kept


class Recovery:
    def __init__(self) -> None:
        self.overheard: Counter[int] = Counter()
        self._stand_in: StandIn | None = None
        self._error: Exception | None = None
        self._damaged = False
        self._salvage: Future[tuple[str, int]] | None = None
        self._salvaged: tuple[str, int] | None = None
        self._retry_s = self._returned_s = 0.0

    @property
    def active(self) -> bool:
        return self._stand_in is not None

    def open(self, config: Config) -> Station:
        store = None
        try:
            store = Store(config.database)
            station = Station(config, store)
            self.announce_return(station)
            station.commit()
        except (sqlite3.Error, ChildFailed, ChildStopped) as error:
            if store:
                store.close()
            station = Station(config, self._begin(config, error))
            self.announce_failure(station)
        return station

    def stand_in_for(self, station: Station, error: Exception) -> Store:
        if self._stand_in:
            raise error
        station.store.close()
        station.stamps.take()
        return self._begin(station.config, error)

    def announce_failure(self, station: Station) -> None:
        station.board.fire(UNWRITABLE, station.board.say("unwritable", cause=self._error), severity="critical")

    def announce_return(self, station: Station) -> None:
        board = station.board
        board.resolve(UNWRITABLE, board.say("writable"))
        if self._salvaged:
            (name, count), self._salvaged = self._salvaged, None
            board.resolve(DAMAGED, board.say("writable"))
            board.fire(DAMAGED, board.say("damaged", name=name, count=count), severity="critical", value=count)

    def tick(self) -> None:
        # Messages published at QoS 0 were overheard too, but are in no backlog; later equal ones must not be skipped.
        if not self._stand_in and self.overheard and time.monotonic() > self._returned_s + _BACKLOG_S:
            self.overheard.clear()

    def try_disk(self, station: Station) -> Store | None:
        """The database, with all that was kept in memory added, once it can be written again."""
        assert self._stand_in
        if time.monotonic() < self._retry_s:
            return None
        self._retry_s = time.monotonic() + _RETRY_S
        dropped = self._stand_in.trim()
        if dropped or len(self.overheard) > MOST_READINGS // 10:
            station.counters["readings_dropped"] += dropped
            self.overheard.clear()
        if self._damaged and not self._salvage_done(station.config):
            return None
        disk = None
        try:
            station.commit()
            disk = Store(station.config.database)
            self._stand_in.hand_back(disk)
        except (sqlite3.Error, StationError) as error:
            self._damaged = is_damage(error)
            if disk:
                disk.close()
            return None
        self._stand_in.store.close()
        self._stand_in, self._returned_s = None, time.monotonic()
        return disk

    def _begin(self, config: Config, error: Exception) -> Store:
        log.error("%s cannot be written: %s. Carrying on in memory.", config.database, error)
        self._error, self._damaged = error, is_damage(error)
        self._retry_s = time.monotonic() + (0 if self._damaged else _RETRY_S)
        self._stand_in = StandIn(config.database)
        return self._stand_in.store

    def _salvage_done(self, config: Config) -> bool:
        if self._salvage is None:
            target = "station_agent.store.salvage:salvage"
            self._salvage = in_background(
                partial(run_child, target, tuple[str, int], limit_s=_SALVAGE_LIMIT_S, path=config.database)
            )
        if not self._salvage.done():
            self._retry_s = time.monotonic() + 0.5
            return False
        attempt, self._salvage = self._salvage, None
        try:
            self._salvaged = attempt.result()
        except StationError as error:
            log.error("Nothing could be recovered yet: %s", error)
            self._retry_s = time.monotonic() + _RETRY_SALVAGE_S
            return False
        self._damaged = False
        return True
