"""The feeds as a duty of the service: a thread for each connection, and the problems that they have."""

import threading
import time
from functools import partial
from typing import Any

from station_agent.errors import InputError
from station_agent.languages import Text
from station_deploy.office.duty import Duty, Work
from station_deploy.office.feeds.follow import Feed, Track
from station_deploy.office.feeds.hj212.feed import Hj212Feed
from station_deploy.office.feeds.hj212.settings import Hj212
from station_deploy.office.feeds.ledger import Ledger
from station_deploy.office.feeds.sensorthings.feed import SensorThingsFeed
from station_deploy.office.feeds.sensorthings.settings import SensorThings
from station_deploy.office.feeds.settings import FeedSettings
from station_deploy.office.feeds.standing import problems, summary
from station_deploy.office.feeds.worker import Worker
from station_deploy.office.folder import Folder

_LOOK_S = 0.5
_STOP_S = 2.0


def start(duty: Duty) -> Work | None:
    return partial(_run, duty) if duty.settings.feeds else None


def open_ledger(folder: Folder, name: str) -> Ledger:
    return Ledger(folder.own / "feeds" / f"{name}.db")


def connections(settings: FeedSettings, folder: Folder, ledger: Ledger) -> list[Feed]:
    if isinstance(settings, SensorThings):
        return [SensorThingsFeed(settings, ledger)]
    if isinstance(settings, Hj212):  # a platform knows a station by its connection
        return [Hj212Feed(settings, station, folder, ledger) for station in settings.stations]
    try:
        from station_deploy.office.feeds.postgres.feed import PostgresFeed
    except ImportError:
        return [_WithoutDriver()]
    return [PostgresFeed(settings, ledger)]


class _WithoutDriver(Feed):
    """The rest of the service goes on, and the page says what is missing."""

    stations = ()

    def tracks(self, station: str) -> list[Track[Any]]:
        return []

    def attend(self) -> None:
        cure = "pip install 'station-agent[postgresql]'"
        raise InputError(
            Text(
                f"It needs psycopg. Run `{cure}`, and restart the service.",
                f"缺少 psycopg。请运行 `{cure}`，然后重启服务。",
            )
        )


def _run(duty: Duty) -> None:
    folder, stop = duty.folder, threading.Event()
    ledgers = {name: open_ledger(folder, name) for name in duty.settings.feeds}
    feeds = {
        name: [Worker(feed, folder, stop) for feed in connections(settings, folder, ledgers[name])]
        for name, settings in duty.settings.feeds.items()
    }
    workers = [worker for each in feeds.values() for worker in each]
    threads = [threading.Thread(target=worker.run, name="feed", daemon=True) for worker in workers]
    shown: dict[str, Text] = {}
    try:
        for thread in threads:
            thread.start()
        changed = set(folder.stations())
        while not duty.stop.is_set():
            for worker in workers:
                worker.wake(changed)
            found = {key: text for name, each in feeds.items() for key, text in problems(name, each)}
            for key in shown.keys() | found.keys():
                if shown.get(key) != found.get(key):
                    duty.problem(key, found.get(key))
            duty.network.feeds = {name: summary(each) for name, each in feeds.items()}
            shown, changed = found, duty.wait_for_change(_LOOK_S)
    finally:
        stop.set()
        deadline_s = time.monotonic() + _STOP_S
        for thread in filter(
            threading.Thread.is_alive, threads
        ):  # one that is cut off repeats its step at the next start
            thread.join(max(0, deadline_s - time.monotonic()))
        for ledger in ledgers.values():
            ledger.close()
