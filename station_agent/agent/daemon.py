"""The writer's loop: wait, take what has come, commit once, then send and acknowledge."""

import logging
import os
import select
import signal
import sqlite3
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from station_agent.agent.connections import Connections
from station_agent.agent.recovery import Recovery
from station_agent.agent.systemd import Notifier
from station_agent.commands.control import Listener
from station_agent.commands.request import Request
from station_agent.config.convert import at
from station_agent.config.load import load_config
from station_agent.config.schema import Config
from station_agent.errors import InputError, StationError
from station_agent.jobs.table import jobs_for
from station_agent.jobs.upkeep import after_clock_step
from station_agent.records import Sample
from station_agent.sources import source_module
from station_agent.sources.polling import GATHER_S, Polled, Polling
from station_agent.station.preflight import check_files
from station_agent.station.station import monotonic_ms
from station_agent.store import messages
from station_agent.store.database import writers_lock
from station_agent.store.writer import Store, check_units
from station_agent.tasks import Tasks
from station_agent.uplink import topics

if TYPE_CHECKING:
    from station_agent.web.server import Page

log = logging.getLogger(__name__)

_TICK_S = 1.0
_GOODBYE_S = 3.0


def run(config: Config) -> None:
    check_files(config)
    with writers_lock(config.station.data_dir):
        Daemon(config).run()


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
        self._tick_s = 0.0
        self._polled: list[Polled] = []
        self.tasks = Tasks(self.wake)
        self.recovery = Recovery()
        with at(f"{config.path}:"):
            self.station = self.recovery.open(config)
        self.station.links.started_s = time.monotonic()
        self._start_polling()
        self._assemble()

    def wake(self) -> None:
        """Any thread may call this."""
        with suppress(BlockingIOError):
            os.write(self._wake_out, b"\0")

    def execute(self, request: Request) -> Future[Any]:
        """Any thread may call this."""
        outcome: Future[Any] = Future()
        self._requests.append((request, outcome))
        self.wake()
        return outcome

    def run(self) -> None:
        config = self.station.config
        log.info("Station %s is running: %d channels in %s", config.station.id, len(config.channels), config.database)
        self._notifier.send("READY=1")
        self._tick_s = time.monotonic() + _TICK_S
        while not {signal.SIGTERM, signal.SIGINT}.intersection(self._signals):
            if signal.SIGHUP in self._signals:
                self._signals.remove(signal.SIGHUP)
                self.station.reload_wanted = True
            if self.station.reload_wanted:
                self.station.reload_wanted = False
                self._reload()
            self._turn()
            self._wait()
        self._stop()

    def _turn(self) -> None:
        self._polled += self._polling.collect()
        try:
            self.connections.receive()
            self._work()
            if self.station.store.dirty:
                self.connections.save()
            self.station.commit()
            self._polled.clear()
            self.tasks.committed()
            self.connections.committed()
        except sqlite3.Error as error:
            self._fall_back(error)
        if self.recovery.active and (store := self.recovery.try_disk(self.station)):
            self._switch(self.station.config, store)
            self.recovery.announce_return(self.station)

    def _work(self) -> None:
        station = self.station
        ticking = time.monotonic() >= self._tick_s
        if (ticking or station.clock.stepped()) and (step := station.clock.review()):
            self.tasks.start(after_clock_step(station, step))
            for intake in self.connections.intakes:
                for feed in intake.feeds:
                    feed.forget_agreement()
        station.take(self.connections.samples() + self._polled_samples())
        while self._requests:
            request, outcome = self._requests.popleft()
            self.tasks.start(request.as_task(station), outcome)
        if ticking:
            self._tick_s = time.monotonic() + _TICK_S
            self._tick()
        if self.tasks.ready:
            station.store.flush()
            self.tasks.step()

    def _polled_samples(self) -> list[Sample]:
        for polled in self._polled:
            self.station.sensors.report(polled.source, polled.problem)
            if polled.sample is None:
                self.station.counters["failed_polls"] += 1
        return [polled.sample for polled in self._polled if polled.sample]

    def _tick(self) -> None:
        station = self.station
        station.sensors.tick(station.store.db, monotonic_ms())
        if due := station.board.due_reminders():
            waiting = messages.waiting_topics(station.store.db)
            for rule in due:
                # While the link is down, reminders would only pile up behind the alert itself.
                if topics.named(topics.ALERTS, rule) not in waiting:
                    station.board.remind(rule)
        for job in self._jobs:
            job.tick()
        self.connections.tick()
        self.recovery.tick()
        if hung := self._polling.hung():
            station.links.problems.append(f"The poll of {', '.join(hung)} hangs. The watchdog will restart the agent.")
        else:
            self._notifier.feed_watchdog()

    def _wait(self) -> None:
        timeout_s = max(0.0, self._tick_s - time.monotonic())
        if self.tasks.ready or self.connections.has_more or self.station.board.outgoing:
            timeout_s = 0
        elif self._polling.gathering:
            timeout_s = min(timeout_s, GATHER_S)
        links = [link for link in self.connections.links if link.socket]
        readers = [self._wake_in, *(link.socket for link in links)]
        readable, _, _ = select.select(readers, [link.socket for link in links if link.wants_write], [], timeout_s)
        if self._wake_in in readable:
            os.read(self._wake_in, 4096)

    def _start_polling(self) -> None:
        pollers = {
            name: (source.settings, source_module(source.type).open_poller(source.settings, source.points))
            for name, source in self.station.config.sources.items()
            if source.is_polled
        }
        self._polling = Polling(pollers, self.wake)

    def _assemble(self) -> None:
        """Build all that depends on the station's configuration and store."""
        station, config = self.station, self.station.config
        self.connections = Connections(station, self.tasks, self.wake, self.recovery.overheard)
        self._jobs = jobs_for(station, self.tasks)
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
                self._page = serve(config, self.execute)
            except (OSError, StationError) as error:
                log.error("The station page is off: %s. Logging and alerts go on.", error)

    def _switch(self, config: Config, store: Store) -> None:
        self.tasks.abandon("The agent changed its configuration or its store meanwhile. Run this again.")
        self.connections.close()
        self.station.use(config, store)
        self._assemble()

    def _fall_back(self, error: sqlite3.Error) -> None:
        """The turn's work was lost with the transaction. Do it again in memory, so that its alerts go out."""
        unsaved = self.connections
        self._switch(self.station.config, self.recovery.stand_in_for(self.station, error))
        self.recovery.announce_failure(self.station)
        self.station.take(unsaved.unsaved_samples())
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
        for server in (self._listener, self._page):
            if server:
                server.close()
        self._polling.stop()
        self.tasks.abandon("The agent was stopped. Run this again.")
        self._polled += self._polling.collect(now=True)
        with suppress(sqlite3.Error):
            self.station.take(self._polled_samples())
            self.station.commit()
            self.connections.say_goodbye(_GOODBYE_S)
            self.station.save_statistics()
            self.station.commit()
        self.connections.close()
        self.station.store.close()
        log.info("Stopped")
