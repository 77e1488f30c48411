"""Housekeeping: roll-ups, the index by channel, retention, and a watch on the disk and the database."""

import logging
import sqlite3
import time
from functools import partial

from station_agent.alerts.builtin import DISK_LOW
from station_agent.store import compaction, placing, space
from station_agent.store.changes import ROLLED_UP, UPLINKED, last_change
from station_agent.store.database import check_pages, is_damage
from station_agent.store.retention import prune_slice
from station_agent.store.rollups import remake_old, roll_up
from station_agent.tasks import COMMIT, OneAtATime, Task, Tasks, awaiting
from station_agent.times import HOUR_MS, now_ms
from station_agent.uplink.status import LOW_DAYS, LOW_MB
from station_agent.writer import health, rederiving
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

FIRST_RUN_S = 5
_LOOK_AT_DISK_S = 60
_TIDY_EVERY_S = 10
_COMPACT_AFTER_CHANGES = 32
FIRST_CHECK_S, _CHECK_EVERY_S = 300, 7 * 24 * 3600


class Upkeep:
    def __init__(self, station: Station, tasks: Tasks) -> None:
        self._station = station
        self._tasks = tasks
        self._not_before_s = time.monotonic() + FIRST_RUN_S
        self._ran_for: tuple[int, int] | None = None
        self._work = OneAtATime(tasks)
        self._tidying = OneAtATime(tasks)
        self._compacted_at_change = 0
        self._look_s = self._tidy_s = 0.0
        self._check_s = time.monotonic() + FIRST_CHECK_S

    def check_soon(self) -> None:
        """Have the database checked for damage at the next tick."""
        self._check_s = 0.0

    def tick(self) -> None:
        station, now_s = self._station, time.monotonic()
        if station.clock.steady:
            station.stamps.forget()
        if station.store.in_memory:
            return
        if now_s >= self._look_s:
            self._look_s = now_s + _LOOK_AT_DISK_S
            self._watch_disk()
        if now_s >= self._check_s:
            self._check_s = now_s + _CHECK_EVERY_S
            self._tasks.start(self._check_database())
        occasion = (now_ms() // HOUR_MS, station.revision)
        if occasion != self._ran_for and not self._work.busy and now_s > self._not_before_s:
            self._ran_for = occasion
            self._work.start(self._run())
        if now_s > max(self._tidy_s, self._not_before_s) and not self._tidying.busy:
            self._tidy_s = now_s + _TIDY_EVERY_S
            self._tidying.start(self._tidy())

    def _tidy(self) -> Task[None]:
        """Keep the two things small that every look-up of a channel reads: the changes, and what has no place yet."""
        store = self._station.store
        change = last_change(store.db)
        if change >= self._compacted_at_change + _COMPACT_AFTER_CHANGES:
            self._compacted_at_change = change
            yield from compaction.compact(store)
        if placing.is_due(store):
            yield from placing.place(store)

    def _run(self) -> Task[None]:
        self._station.save_statistics()
        yield from roll_up(self._station.store)
        while self._prune():
            yield COMMIT
        yield from remake_old(self._station.store)

    def _prune(self) -> bool:
        station = self._station
        store, keep, mqtt = station.store, station.config.station.keep_readings, station.config.mqtt
        if keep is None or not station.clock.steady or rederiving.pending(station):
            return False
        followers = [ROLLED_UP.read(store.db)]
        if mqtt and mqtt.send_readings:
            followers.append(UPLINKED.read(store.db))
        # A station whose sensors have died keeps their last readings.
        return prune_slice(store, min(now_ms(), store.settled_ms) - keep.ms, followers)

    def _check_database(self) -> Task[None]:
        """Read every page. Damage is raised as any database error is, which sets off the salvage."""
        try:
            yield from awaiting(partial(check_pages, self._station.config.database))
        except sqlite3.Error as error:
            if is_damage(error):
                raise
            log.warning("The database could not be checked: %s", error)

    def _watch_disk(self) -> None:
        station, alerts = self._station, self._station.alerts
        space.note_size(station.store)
        disk = health.disk(station.config.database, station.store.db)
        room = min(disk.free_mb / LOW_MB, 2 if disk.days_left is None else disk.days_left / LOW_DAYS)
        if room < 1:
            days = "" if disk.days_left is None else alerts.say("days_left", days=disk.days_left)
            alerts.fire(DISK_LOW, alerts.say("disk_low", free=disk.free_mb, days=days), value=disk.free_mb, unit="MB")
        elif room > 1.2:
            alerts.resolve(DISK_LOW, alerts.say("disk_fine", free=disk.free_mb), value=disk.free_mb)
