"""The store's housekeeping: hourly roll-ups, a watch on the disk, and re-dating after the clock was set."""

import logging
import time
from concurrent.futures import Future

from station_agent.clock import Step
from station_agent.station import health
from station_agent.station.station import DISK_LOW, Station
from station_agent.store.rollups import roll_up_slice
from station_agent.tasks import Task, Tasks
from station_agent.times import DAY_MS, HOUR_MS, now_ms

log = logging.getLogger(__name__)

_FIRST_RUN_S = 5
_LOW_MB, _LOW_DAYS = 100, 60
_GROWTH_DAYS = 30
_MOVES_A_SLICE = 1000


class Upkeep:
    def __init__(self, station: Station, tasks: Tasks) -> None:
        self._station = station
        self._tasks = tasks
        self._not_before_s = time.monotonic() + _FIRST_RUN_S
        self._ran_for: tuple[int, int] | None = None
        self._outcome: Future[None] | None = None

    def tick(self) -> None:
        occasion = (now_ms() // HOUR_MS, self._station.revision)
        idle = self._outcome is None or self._outcome.done()
        if occasion != self._ran_for and idle and time.monotonic() > self._not_before_s and self._station.store.path:
            self._ran_for = occasion
            self._outcome = self._tasks.start(self._run())

    def _run(self) -> Task[None]:
        self._station.save_statistics()
        self._watch_disk()
        yield from roll_up(self._station)

    def _watch_disk(self) -> None:
        station, board = self._station, self._station.board
        now = now_ms()
        marks = station.store.get(health.GROWTH_KEY, list[tuple[int, int]], [])
        marks = [mark for mark in marks if 0 <= now - mark[0] <= _GROWTH_DAYS * DAY_MS]
        if not marks or now - marks[-1][0] >= DAY_MS:
            station.store.put(health.GROWTH_KEY, [*marks, (now, health.database_bytes(station.store.db))])
        disk = health.disk(station.config.database, station.store.db)
        room = min(disk.free_mb / _LOW_MB, 2 if disk.days_left is None else disk.days_left / _LOW_DAYS)
        if room < 1:
            days = "" if disk.days_left is None else board.say("days_left", days=disk.days_left)
            board.fire(DISK_LOW, board.say("disk_low", free=disk.free_mb, days=days), value=disk.free_mb, unit="MB")
        elif room > 1.2:
            board.resolve(DISK_LOW, board.say("disk_fine", free=disk.free_mb), value=disk.free_mb)


def roll_up(station: Station) -> Task[None]:
    station.store.settle()
    while roll_up_slice(station.store):
        yield None


def after_clock_step(station: Station, step: Step) -> Task[None]:
    """Call before the next reading is stamped. Moves what the wrong clock stamped to where it belongs."""
    times, channels = station.stamps.take()
    station.counters["clock_steps"] += 1
    count = len(times) if step.was_wrong else 0
    log.warning("The clock was set by %+.0f s. Re-dating %d readings.", step.by_ms / 1000, count)

    def move() -> Task[None]:
        # The leading end first, so that no reading lands on one that has yet to move.
        for done, at in enumerate(range(count)[:: -1 if step.by_ms > 0 else 1], start=1):
            station.store.move(times[at], channels[at], step.by_ms, verified=station.clock.verified)
            if done % _MOVES_A_SLICE == 0:
                station.pipeline.store_changed()
                yield None
        station.revised()

    return move()
