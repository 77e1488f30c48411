"""The thread of one connection. It gives its tracks a step each in turn, and keeps what has gone wrong with each."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from station_agent.errors import InputError, StationError
from station_agent.languages import Text
from station_deploy.office.feeds.follow import Feed, Track, Unreachable, step
from station_deploy.office.folder import Copy, Folder

log = logging.getLogger(__name__)

LOOK_AGAIN_S = 60.0  # time alone can make readings due
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 60.0
GRACE_S = 30.0  # a fault that passes sooner is not told, unless it is in the settings
_FIRST_PULL_GRACES = 20
_STEADY_S = 3.0  # a connection that is dropped sooner has not recovered, and the pauses go on growing
_IDLE_S = 0.2


class NotPulled(StationError):
    """The station has no copy yet, as on the service's first start; or its id is misspelt."""


@dataclass
class Health:
    fault: Exception | None = None
    failing_since_s: float = 0.0
    pause_s: float = 0.0
    due_s: float = 0.0

    def fail(self, fault: Exception) -> None:
        now_s = time.monotonic()
        if not self.fault:
            self.failing_since_s = now_s
        self.pause_s = min(LONGEST_PAUSE_S, 2 * self.pause_s or FIRST_PAUSE_S)
        self.fault, self.due_s = fault, now_s + self.pause_s

    def recover(self) -> None:
        self.fault, self.pause_s = None, 0.0

    @property
    def told(self) -> Exception | None:
        """The fault, once it is worth telling."""
        fault = self.fault
        grace_s = 0 if isinstance(fault, InputError) else GRACE_S * (_FIRST_PULL_GRACES if self.awaits_pull else 1)
        return fault if time.monotonic() - self.failing_since_s >= grace_s else None

    @property
    def awaits_pull(self) -> bool:
        return isinstance(self.fault, NotPulled)


@dataclass
class Turn:
    track: Track[Any]
    health: Health = field(default_factory=Health)
    busy_since_s: float | None = None  # since when it has been trying to catch up


class Worker:
    def __init__(self, feed: Feed, folder: Folder, stop: threading.Event) -> None:
        self.feed = feed
        self.connection = Health()
        self.turns: dict[str, list[Turn]] = {}  # by station
        self.active_s = time.monotonic()
        self._folder, self._stop = folder, stop
        self._news: SimpleQueue[str] = SimpleQueue()
        self._order: deque[Turn] = deque()
        self.pause = Health()  # after a fault that any track would meet
        self.wake(feed.stations or ())

    def wake(self, stations: Iterable[str]) -> None:
        """These copies have changed. Any thread may call it."""
        for station in stations:
            if self.feed.stations is None or station in self.feed.stations:
                self._news.put(station)

    def all_turns(self) -> Iterator[Turn]:
        for turns in list(self.turns.values()):
            yield from turns

    def run(self) -> None:
        try:
            while not self._stop.is_set():
                if not self.work():
                    self._stop.wait(_IDLE_S)
        finally:
            self.feed.close()

    def work(self) -> bool:
        """Attend to the connection, and make one step. False if none was due."""
        self.active_s = now_s = time.monotonic()
        self._take_news()
        if now_s < self.connection.due_s:
            return False
        try:
            self.feed.attend()
        except Exception as error:
            self.connection.fail(_worded(error))
            return False
        if now_s > self.connection.due_s + _STEADY_S:
            self.connection.recover()
        for _ in range(len(self._order) if now_s >= self.pause.due_s else 0):
            self._order.rotate(-1)
            if self._order[-1].health.due_s <= now_s:
                self._step(self._order[-1])
                return True
        return False

    def _take_news(self) -> None:
        while not self._news.empty():
            station = self._news.get()
            if station not in self.turns:
                self.turns[station] = [Turn(track) for track in self.feed.tracks(station)]
                self._order += self.turns[station]
            for turn in self.turns[station]:
                if not turn.health.fault or turn.health.awaits_pull:
                    turn.health.due_s = 0.0

    def _step(self, turn: Turn) -> None:
        station = turn.track.station
        turn.busy_since_s = turn.busy_since_s or time.monotonic()
        try:
            more = step(turn.track, self._copy(station))
        except Exception as error:
            turn.health.fail(_worded(error))
            if isinstance(error, Unreachable):
                self.pause.fail(error)
            elif self.feed.stations is None and station not in self._folder.stations():
                self._forget(station)
            return
        turn.health.recover()
        if more:
            self.pause.recover()
        else:
            turn.busy_since_s = None
            turn.health.due_s = time.monotonic() + LOOK_AGAIN_S

    def _copy(self, station: str) -> Copy:
        try:
            copy = self._folder.copy(station)
        except InputError as error:
            raise NotPulled(*error.args) from None
        if copy.current_to_ms is None and not copy.config.channels:
            raise NotPulled(Text("Nothing has been pulled from it yet.", "尚未从该站拉取到数据。"))
        return copy

    def _forget(self, station: str) -> None:
        """Its copy was taken out of the folder. The platform keeps what it has."""
        del self.turns[station]
        self._order = deque(turn for turn in self._order if turn.track.station != station)


def _worded(error: Exception) -> Exception:
    if isinstance(error, StationError):
        return error
    log.error("A feed met an unexpected error.", exc_info=error)
    kind = type(error).__name__
    return StationError(Text(f"An unexpected {kind}; see the log.", f"发生意外错误（{kind}），请查看日志。"))
