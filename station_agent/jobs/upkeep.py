"""Housekeeping: roll-ups, retention, and a watch on the disk and the database."""

import logging
import sqlite3
import time
from functools import partial

from station_agent.alerts.own import DISK_LOW
from station_agent.station import health
from station_agent.station.station import Station
from station_agent.store import space
from station_agent.store.changes import ROLLED_UP, UPLINKED
from station_agent.store.database import check_pages, is_damage
from station_agent.store.retention import prune_slice
from station_agent.store.rollups import roll_up_slice
from station_agent.tasks import OneAtATime, Task, Tasks, awaiting
from station_agent.times import HOUR_MS, now_ms
from station_agent.uplink.status import LOW_DAYS, LOW_MB

log = logging.getLogger(__name__)

_FIRST_RUN_S = 5
_LOOK_AT_DISK_S = 60
_FIRST_CHECK_S, _CHECK_EVERY_S = 300, 7 * 24 * 3600


class Upkeep:
    def __init__(self, station: Station, tasks: Tasks) -> None:
        self._station = station
        self._tasks = tasks
        self._not_before_s = time.monotonic() + _FIRST_RUN_S
        self._ran_for: tuple[int, int] | None = None
        self._work = OneAtATime(tasks)
        self._look_s = 0.0
        self._check_s = time.monotonic() + _FIRST_CHECK_S

    def tick(self) -> None:
        station, now_s = self._station, time.monotonic()
        if station.clock.steady:
            station.stamps.forget()
        if station.store.path is None:
            return
        if now_s >= self._look_s:
            self._look_s = now_s + _LOOK_AT_DISK_S
            self._watch_disk()
        if station.check_wanted or now_s >= self._check_s:
            station.check_wanted, self._check_s = False, now_s + _CHECK_EVERY_S
            self._tasks.start(self._check_database())
        occasion = (now_ms() // HOUR_MS, station.revision)
        if occasion != self._ran_for and not self._work.busy and now_s > self._not_before_s:
            self._ran_for = occasion
            self._work.start(self._run())

    def _run(self) -> Task[None]:
        self._station.save_statistics()
        yield from roll_up(self._station)
        while self._prune():
            yield None

    def _prune(self) -> bool:
        station = self._station
        store, keep, mqtt = station.store, station.config.station.keep_readings, station.config.mqtt
        if keep is None or not station.clock.steady:
            return False
        followers = [ROLLED_UP.read(store.db)]
        if mqtt and mqtt.send_readings:
            followers.append(UPLINKED.read(store.db))
        # A station whose sensors have died keeps their last readings.
        return prune_slice(store, min(now_ms(), store.settled_ms) - keep.ms, followers)

    def _check_database(self) -> Task[None]:
        """Damage reaches the daemon as any database error does, and sets off the salvage."""
        try:
            yield from awaiting(partial(check_pages, self._station.config.database))
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            log.warning("The database could not be checked: %s", error)

    def _watch_disk(self) -> None:
        station, board = self._station, self._station.board
        space.note_size(station.store)
        disk = health.disk(station.config.database, station.store.db)
        room = min(disk.free_mb / LOW_MB, 2 if disk.days_left is None else disk.days_left / LOW_DAYS)
        if room < 1:
            days = "" if disk.days_left is None else board.say("days_left", days=disk.days_left)
            board.fire(DISK_LOW, board.say("disk_low", free=disk.free_mb, days=days), value=disk.free_mb, unit="MB")
        elif room > 1.2:
            board.resolve(DISK_LOW, board.say("disk_fine", free=disk.free_mb), value=disk.free_mb)


def roll_up(station: Station) -> Task[None]:
    station.store.settle()
    while roll_up_slice(station.store):
        yield None
