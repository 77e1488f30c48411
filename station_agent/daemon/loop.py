"""The writer's loop: wait, take what has come, commit once, then send and acknowledge."""

import logging
import os
import select
import signal
import sqlite3
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from station_agent.commands.control import Listener
from station_agent.commands.preflight import check_files
from station_agent.commands.request import Request
from station_agent.config.convert import at
from station_agent.config.load import load_config
from station_agent.config.schema import Config
from station_agent.daemon import heap
from station_agent.daemon.connections import Connections
from station_agent.daemon.recovery import Recovery
from station_agent.daemon.systemd import Notifier
from station_agent.errors import InputError, StationError
from station_agent.jobs.table import jobs_for
from station_agent.languages import Text
from station_agent.records import Sample
from station_agent.sources.polling import GATHER_S, Polled, Polling
from station_agent.store.store import Store, check_units
from station_agent.tasks import Tasks
from station_agent.writer.redating import after_clock_step

if TYPE_CHECKING:
    from station_agent.web.server import Page

log = logging.getLogger(__name__)

TICK_S = 1.0
GOODBYE_S = 3.0
_TIDY_EVERY_S = 24 * 3600
# A backlog may hold a breach, so tasks give way to it: they get only a slice each second, and one with each request.
# It takes this many samples in one turn to be one, and it is over after this long without such a turn.
_BACKLOG_SAMPLES, _BACKLOG_PAUSE_S = 200, 0.1


class Daemon:
    def __init__(self, config: Config) -> None:
        self._wake_in, self._wake_out = os.pipe()
        os.set_blocking(self._wake_out, False)
        self._signals: deque[int] = deque()
        signal.set_wakeup_fd(self._wake_out, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.append(number))

        self._notifier = Notifier()
        self._requests: deque[tuple[Request, Future[Any]]] = deque()
        self._listener: Listener | None = None
        self._page: Page | None = None
        self._resting = threading.Event()  # set while the writer waits; the page works only then
        self._tick_s = self._backlog_over_s = 0.0
        self._tidy_s = time.monotonic() + _TIDY_EVERY_S
        self._polled: list[Polled] = []
        self._look_at_file = False
        self.tasks = Tasks(self.wake)
        self.recovery = Recovery()
        with at(f"{config.path}:"):
            self.station = self.recovery.open(config)
        self.station.begin_running()
        self._start_polling()
        try:
            self._assemble()
        except sqlite3.Error as error:
            self.station.use(config, self.recovery.memory_store_for(self.station, error))
            self.recovery.announce_failure(self.station)
            self._assemble()

    def wake(self) -> None:
        """Make the loop take a turn now. Any thread may call this."""
        with suppress(BlockingIOError):
            os.write(self._wake_out, b"\0")

    def execute(self, request: Request) -> Future[Any]:
        """Run a request in the next turn. Any thread may call this."""
        outcome: Future[Any] = Future()
        self._requests.append((request, outcome))
        self.wake()
        return outcome

    def run(self) -> None:
        config = self.station.config
        log.info("Station %s is running: %d channels in %s", config.station.id, len(config.channels), config.database)
        self._notifier.send("READY=1")
        self._tick_s = time.monotonic() + TICK_S
        while not {signal.SIGTERM, signal.SIGINT}.intersection(self._signals):
            if signal.SIGHUP in self._signals:
                self._signals.remove(signal.SIGHUP)
                self._reload()
            self._turn()
            self._wait()
        self._stop()

    def _ask_for_reload(self) -> None:
        self._signals.append(signal.SIGHUP)

    def _turn(self) -> None:
        self._polled += self._polling.collect()
        saved = False
        try:
            self.connections.receive()
            self._work()
            if self.station.store.dirty:
                self.connections.save()
            self.station.commit()
            saved = True
            self._polled.clear()
            self.tasks.committed()
            self.connections.committed()
            if self._look_at_file:
                self._look_at_file = False
                self.recovery.watch(self.station)
        except sqlite3.Error as error:
            self._fall_back(error, redo=not saved)
        self._try_disk()

    def _work(self) -> None:
        station = self.station
        ticking = time.monotonic() >= self._tick_s
        if (ticking or station.clock.stepped()) and (step := station.clock.review()):
            self.tasks.start(after_clock_step(station, step))
            for intake in self.connections.intakes:
                for feed in intake.feeds:
                    feed.forget_agreement()
        samples = self.connections.samples() + self._polled_samples()
        station.take(samples)
        tasks_due = ticking or bool(self._requests)
        if len(samples) >= _BACKLOG_SAMPLES:
            self._backlog_over_s = time.monotonic() + _BACKLOG_PAUSE_S
        while self._requests:
            request, outcome = self._requests.popleft()
            self.tasks.start(request.as_task(station), outcome)
        if ticking:
            self._tick_s = time.monotonic() + TICK_S
            self._tick()
        if self.tasks.ready and (tasks_due or time.monotonic() >= self._backlog_over_s):
            self.tasks.step()

    def _polled_samples(self) -> list[Sample]:
        for polled in self._polled:
            self.station.sensors.report(polled.source, polled.problem)
            if polled.sample is None:
                self.station.counters["failed_polls"] += 1
        return [polled.sample for polled in self._polled if polled.sample]

    def _tick(self) -> None:
        station = self.station
        station.tick()
        for job in self._jobs:
            try:
                job.tick()
            except sqlite3.Error:
                raise
            except Exception:  # it would fail again after a restart, and logging matters more
                log.exception("A job failed")
        for source in (hung := self._polling.hung()):
            station.sensors.report(
                source, Text("its poll hangs, so the watchdog will restart the agent", "采集已卡死，看门狗将重启本程序")
            )
        if not hung:
            self._notifier.feed_watchdog()
        for intake in self.connections.intakes:
            intake.tick()
        self.connections.tick()
        if time.monotonic() >= self._tidy_s:
            self._tidy_s = time.monotonic() + _TIDY_EVERY_S
            heap.give_back(station.store.db)
        self._look_at_file = not self.recovery.active

    def _wait(self) -> None:
        due_s = min(self._tick_s, self._backlog_over_s) if self.tasks.ready else self._tick_s
        timeout_s = max(0.0, due_s - time.monotonic())
        if self.connections.has_more or self.station.alerts.outgoing:
            timeout_s = 0
        elif self._polling.gathering:
            timeout_s = min(timeout_s, GATHER_S)
        links = [link for link in self.connections.links if link.socket]
        readers = [self._wake_in, *(link.socket for link in links)]
        if timeout_s:
            self._resting.set()
        readable, _, _ = select.select(readers, [link.socket for link in links if link.wants_write], [], timeout_s)
        self._resting.clear()
        if self._wake_in in readable:
            os.read(self._wake_in, 4096)

    def _start_polling(self) -> None:
        pollers = {
            name: (source.settings, source.open_poller())
            for name, source in self.station.config.sources.items()
            if source.is_polled
        }
        self._polling = Polling(pollers, self.wake)

    def _assemble(self, previous: Connections | None = None) -> None:
        """Build all that depends on the station's configuration and store."""
        station, config = self.station, self.station.config
        self.connections = Connections(station, self.tasks, self.wake, self._ask_for_reload, previous)
        self._jobs = list(jobs_for(station, self.tasks))
        self._serve_page()
        if self._listener is None:
            with suppress(OSError):  # on a read-only disk; tried again when it is back
                self._listener = Listener(config.station.data_dir, self.execute)

    def _serve_page(self) -> None:
        config = self.station.config
        if self._page:
            self._page.close()
            self._page = None
        if config.web:
            from station_agent.web.server import serve

            try:
                self._page = serve(config, self.execute, self._resting)
            except (OSError, StationError) as error:
                log.error("The station page is off: %s. Logging and alerts go on.", error)

    def _switch(self, config: Config, store: Store) -> None:
        self.tasks.abandon("The agent changed its configuration or its store meanwhile. Run this again.")
        self.station.use(config, store)
        self._assemble(self.connections)
        if not store.in_memory:
            self.recovery.on_disk(self.station)

    def _fall_back(self, error: sqlite3.Error, *, redo: bool = False) -> None:
        """Carry on in memory. With `redo`, take the failed turn's samples again there, so that their alerts go out."""
        unsaved = self.connections
        self._switch(self.station.config, self.recovery.memory_store_for(self.station, error))
        self.recovery.announce_failure(self.station)
        if redo:
            self.station.take(unsaved.unsaved_samples())
        self.wake()

    def _try_disk(self, *, now: bool = False) -> None:
        if self.recovery.active and (store := self.recovery.try_disk(self.station, now=now)):
            try:
                self._switch(self.station.config, store)
            except sqlite3.Error as error:
                self._fall_back(error)
                store.close()
            self.wake()

    def _reload(self) -> None:
        station, old = self.station, self.station.config
        self._notifier.send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            config = load_config(old.path)
            check_files(config)
            with at(f"{config.path}:"):
                if config.station.data_dir != old.station.data_dir:
                    raise InputError("[station] data_dir: a change needs a restart")
                check_units(station.store.db, config.units)
            self.connections.save()
            station.save_statistics()
            station.commit()
            self.tasks.committed()
            self._polling.stop()
            self._polled += [polled for polled in self._polling.collect(now=True) if polled.source in config.sources]
            try:
                self._switch(config, station.store)
            finally:
                self._start_polling()
            log.info("The configuration was read again")
        except StationError as error:
            log.error("The new configuration was refused, and the old one stays in force: %s", error)
        except sqlite3.Error as error:
            self._fall_back(error)
        self._notifier.send("READY=1")

    def _stop(self) -> None:
        self._notifier.send("STOPPING=1")
        self._polling.stop()
        self.tasks.abandon("The agent was stopped. Run this again.")
        self._polled += self._polling.collect(now=True)
        with suppress(sqlite3.Error):
            self.station.take(self._polled_samples())
            self.station.commit()
            self._try_disk(now=True)
            self.connections.say_goodbye(GOODBYE_S)
            self.station.save_statistics()
            self.station.commit()
        if self.recovery.active:
            log.error("The database still cannot be written. The polled readings that waited in memory are lost.")
        for server in (self._listener, self._page):
            if server:
                server.close()
        self.connections.close()
        self.station.store.close()
        log.info("Stopped")
