"""What the service hears, on its way to the live view and into the copies.

A message for a copy waits in the journal, so it is acknowledged at once and still survives a kill.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Container
from concurrent.futures import Executor, Future
from queue import SimpleQueue

from station_agent.errors import StationError
from station_agent.mqtt.client import Message
from station_agent.uplink import topics
from station_deploy.fleet import is_state
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from station_deploy.office.service_journal import Heard, ServiceJournal
from station_deploy.replica import Replica

log = logging.getLogger(__name__)

_LARGEST_BYTES = 256 * 1024
_RETRY_S, _LOOK_FOR_COPY_S = 30, 2
_MOST_JOBS = 8  # with the writer at once, so that pulls get their turns and the rest stays on disk


def is_result(topic: str) -> bool:
    return topic.startswith((topics.GRADES, topics.FORECASTS))


class Hearing:
    """`hear` and `note_status` are for any thread. The rest is for the one that has the journal."""

    def __init__(self, folder: Folder, network: Network, writer: Executor, changed: Callable[[str], None]) -> None:
        self.restored: SimpleQueue[tuple[str, str]] = SimpleQueue()  # stations, and what to say of each
        self._folder = folder
        self._network = network
        self._writer = writer
        self._changed = changed
        self._arrived: SimpleQueue[tuple[str, Heard]] = SimpleQueue()
        self._named: set[str] = set()
        self._jobs: dict[str, tuple[int, Future[None]]] = {}  # by station: the last message's number, and the work
        self._retry_s: dict[str, float] = {}

    def hear(self, station: str, topic: str, message: Message) -> None:
        """Take a status, an alert, a grade or a forecast."""
        is_news = self._network.hear_message(station, topic, message)
        passing = not is_state(message)
        if topic != topics.STATUS and (is_news or passing) and len(message.payload) <= _LARGEST_BYTES:
            self._arrived.put((station, Heard(topic, message.payload, not passing)))

    def surveyed(self, station: str, retained: Container[str]) -> None:
        """Forget the alerts that the broker no longer has: their rules were removed while nobody listened."""
        view = self._network.station(station)
        for topic in view.messages if view else ():
            if topics.is_alert(topic) and topics.full(station, topic) not in retained:
                self._network.hear(station, topic, b"")
                self._arrived.put((station, Heard(topic, b"", True)))

    def note_status(self, station: str, status: bytes) -> None:
        """Give the copy of a station that sends no description its name, once in each run."""
        if station not in self._named:
            self._named.add(station)
            self._arrived.put((station, Heard(topics.STATUS, status, True)))

    def record(self, journal: ServiceJournal) -> None:
        """Call it before each commit."""
        while not self._arrived.empty():
            journal.add_heard(*self._arrived.get())

    def pass_on(self, journal: ServiceJournal) -> None:
        """Hand the journal's messages to the copies. Those of a station that has no copy yet wait for it."""
        now_s = time.monotonic()
        for station, (number, job) in list(self._jobs.items()):
            if job.done():
                del self._jobs[station]
                if (error := job.exception()) is None:
                    journal.forget_heard(station, number)
                    continue
                self._retry_s[station] = now_s + _RETRY_S
                if not isinstance(
                    error, StationError | sqlite3.Error | OSError | ValueError
                ):  # of those, its pulls tell
                    log.error("The messages of %s could not be written to its copy", station, exc_info=error)
        for station in journal.with_heard() - self._jobs.keys():
            if len(self._jobs) == _MOST_JOBS:
                break
            if now_s < self._retry_s.get(station, 0):
                continue
            if (replica := Replica(self._folder.path / f"{station}.db", station)).path.exists():
                number, messages = journal.heard(station)
                self._jobs[station] = number, self._writer.submit(self._write, station, replica, messages)
            else:
                self._retry_s[station] = now_s + _LOOK_FOR_COPY_S

    def _write(self, station: str, replica: Replica, messages: list[Heard]) -> None:
        present = {each.topic: each.payload for each in messages if each.is_state}
        replica.keep_heard([(each.topic, each.payload) for each in messages], present)
        self._changed(station)
