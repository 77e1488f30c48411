"""`station-deploy serve`.

The main thread does what `watch` does, and waits for nothing else. A second carries the commands, a third writes the
copies, and each duty has its own.
"""

import threading
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from station_agent.daemon.systemd import Notifier
from station_agent.errors import StationError
from station_agent.languages import Text, clause
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.store import outbox
from station_agent.store.database import FolderInUse, writers_lock
from station_agent.times import Duration
from station_deploy import watch
from station_deploy.keys import Signer
from station_deploy.notices import Notice
from station_deploy.office.commanding import Commanding
from station_deploy.office.duties import DUTIES
from station_deploy.office.duty import Duty, Pulse, Work
from station_deploy.office.folder import Folder
from station_deploy.office.hearing import Hearing, is_result
from station_deploy.office.network import Network
from station_deploy.office.problems import RESTORED, Problems
from station_deploy.office.pulling import RELEASED_FACTOR, Pulls
from station_deploy.office.service_journal import ServiceJournal
from station_deploy.office.threads import keep_running

if TYPE_CHECKING:
    from station_deploy.forwarding import Target

JOURNAL = "watch.db"

_LOOK_EVERY_S = 0.5
_STOP_WITHIN_S = 8


class Options(Struct, frozen=True, kw_only=True):
    listen: str
    every: Duration
    grace: Duration
    as_json: bool = False


class Service:
    def __init__(self, path: Path, broker: Broker, signer: Signer, targets: "list[Target]", options: Options) -> None:
        self.folder = Folder(path)
        self.network = Network(signer)
        self.network.pull_every_ms = options.every.ms
        self._broker = broker
        self._signer = signer
        self._targets = targets
        self._options = options
        self._stop = threading.Event()
        self._duties: list[Duty] = []

    def run(self, stopped: Callable[[], bool]) -> None:
        self.folder.settings  # noqa: B018 (a mistake in it ends the start, before anything is written)
        with self._alone(), closing(ServiceJournal(self.folder.own / JOURNAL)) as journal:
            self._recall()
            writer = ThreadPoolExecutor(1, "copies")
            hearing = Hearing(self.folder, self.network, writer, self._changed)
            pulls = Pulls(self.folder, self.network, hearing, writer, self._changed)
            commanding = Commanding(self._broker, self._signer, self.folder, self.network, hearing, pulls, self._stop)
            companion = _Companion(self.network, hearing, journal, self._options.grace.seconds)
            settings = watch.Settings(
                stations=None,
                can_name=False,
                grace_s=self._options.grace.seconds,
                as_json=self._options.as_json,
                lasting=True,
            )
            threads = []
            try:
                works = self._prepare_duties() | {"commands": (commanding.run, commanding.pulse)}
                threads = [
                    keep_running(name, work, pulse, self.network, self._stop) for name, (work, pulse) in works.items()
                ]
                watch.keep_watch(self._broker, journal, self._targets, settings, stopped, companion)
            finally:
                self._stop.set()
                for duty in self._duties:
                    duty.wake()
                deadline_s = time.monotonic() + _STOP_WITHIN_S
                for thread in threads:
                    thread.join(max(0, deadline_s - time.monotonic()))
                writer.shutdown(cancel_futures=True)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with writers_lock(self.folder.own):
                yield
        except FolderInUse:
            raise StationError(f"Another `serve` is running on {self.folder.path}. One is enough.") from None

    def _recall(self) -> None:
        """Show what the copies know, until the broker says more."""
        for station in self.folder.stations():
            try:
                copy = self.folder.copy(station)
                with copy.snapshot() as db:
                    messages = outbox.retained(db)
            except StationError as error:
                why = clause(error)
                problem = Text(f"its copy cannot be read: {why}", f"无法读取该站的副本：{why.zh}")
                self.network.set_copy(station, problem=problem)
                continue
            every_ms = self._options.every.ms * (1 if copy.described else RELEASED_FACTOR)
            self.network.set_copy(station, current_to_ms=copy.current_to_ms, every_ms=every_ms)
            for topic in filter(is_result, messages):
                self.network.hear(station, topic, messages[topic])

    def _prepare_duties(self) -> dict[str, tuple[Work, Pulse]]:
        works = {}
        for name, target in DUTIES.items():
            self._duties.append(duty := Duty(name, self.folder, self.network, self._stop, self._options.listen))
            if work := resolve_name(target)(duty):
                works[name] = work, duty.pulse
        return works

    def _changed(self, station: str) -> None:
        for duty in self._duties:
            duty.wake(station)


class _Companion(watch.Companion):
    """What the service does on the watcher's thread."""

    def __init__(self, network: Network, hearing: Hearing, journal: ServiceJournal, grace_s: float) -> None:
        self._network = network
        self._hearing = hearing
        self._journal = journal
        self._problems = Problems(network, journal, grace_s)
        self._systemd = Notifier()
        self._look_s = 0.0

    def hear(self, station: str, topic: str, message: Message) -> None:
        self._hearing.hear(station, topic, message)

    def surveyed(self, station: str, retained: Container[str]) -> None:
        self._hearing.surveyed(station, retained)

    def turn(self, watcher: watch.Watcher) -> list[Notice]:
        network, journal, notices = self._network, self._journal, []
        network.set_connected(watcher.link.connected, watcher.link.problem)
        network.has_surveyed |= watcher.has_surveyed
        self._hearing.record(journal)
        self._hearing.pass_on(journal)
        while not self._hearing.restored.empty():
            station, message = self._hearing.restored.get()
            notice = self._problems.notice(station, RESTORED, "firing", message)
            notices.append(structs.replace(notice, severity="warning"))
        if time.monotonic() >= self._look_s:
            if not self._look_s:
                self._systemd.send("READY=1")
            self._look_s = time.monotonic() + _LOOK_EVERY_S
            self._systemd.feed_watchdog()
            network.set_problem("journal", _UNSAVED if journal.trouble else None)
            notices += self._problems.notices()
        return notices


_UNSAVED = Text(
    f"office/{JOURNAL} cannot be written. Alerts are still shown and forwarded, but a restart may repeat some.",
    f"无法写入 office/{JOURNAL}。告警仍会显示和转发，但重启后可能重复发送。",
)
