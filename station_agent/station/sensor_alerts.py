"""The alerts that need no rule: a source that has gone silent, and a sensor that has failed."""

import logging
import sqlite3
from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from station_agent.alerts import cadence
from station_agent.alerts.board import Board
from station_agent.alerts.own import FAILED, SILENT
from station_agent.alerts.sentences import amount
from station_agent.records import SUSPECT
from station_agent.station.track import Track
from station_agent.store import queries
from station_agent.times import HOUR_MS, now_ms, rough_age

log = logging.getLogger(__name__)


_GOOD_IN_A_ROW = 10  # what a sensor that failed again within the hour must deliver to count as mended


class _Watch(Struct):
    """Times here are on the monotonic clock, so that neither a device's clock nor the station's can hide a silence."""

    track: Track
    heard_ms: int
    arrivals: deque[int]
    limit_ms: float = 0.0
    mended_ms: int | None = None  # in reading time
    good_needed: int = 1
    good: int = 0


class SensorAlerts:
    def __init__(self, board: Board, tracks: Iterable[Track], monotonic_ms: int, learnt_ms: dict[str, int]) -> None:
        """`learnt_ms` carries each channel's pace of arrival over a restart; the owner saves it."""
        self.problems: dict[str, str] = {}  # source -> what it last said was wrong
        self.any_heard = False
        self._board = board
        self._watches: dict[str, _Watch] = {}
        self._sources: dict[str, list[_Watch]] = {}
        for track in tracks:
            usual_ms = learnt_ms.get(track.name)
            arrivals = deque(
                range(monotonic_ms - 3 * usual_ms, monotonic_ms + 1, usual_ms) if usual_ms else (), cadence.TIMES_KEPT
            )
            watch = self._watches[track.name] = _Watch(track, monotonic_ms, arrivals)
            watch.limit_ms = cadence.stale_after_ms(track.expected_ms, arrivals)
            track.failing = FAILED + track.name in board.firing
            if track.channel.source:
                self._sources.setdefault(track.channel.source, []).append(watch)

    def rules(self) -> set[str]:
        return {SILENT + source for source in self._sources} | {FAILED + name for name in self._watches}

    def learnt_ms(self) -> dict[str, int]:
        watches = (watch for watch in self._watches.values() if len(watch.arrivals) > 3 and not watch.track.expected_ms)
        return {watch.track.name: round(cadence.usual_interval_ms(watch.arrivals) or 0) for watch in watches}

    def report(self, source: str, problem: str | None) -> None:
        """What a poll found wrong, if anything. Only a change is logged."""
        if problem != self.problems.get(source):
            log.log(
                logging.WARNING if problem else logging.INFO, "Source %s: %s", source, problem or "it answers again"
            )
        if problem:
            self.problems[source] = problem
        else:
            self.problems.pop(source, None)

    def limit_ms(self, channel: str) -> float:
        return self._watches[channel].limit_ms

    def is_heard(self, channel: str, monotonic_ms: int) -> bool:
        watch = self._watches[channel]
        return watch.track.heard or monotonic_ms - watch.heard_ms <= watch.limit_ms

    def judge(self, track: Track, time_ms: int, value: float | None, flag: int) -> None:
        """Take a failed reading, or any reading of a failing channel."""
        watch, board = self._watches[track.name], self._board
        shown = None if value is None else amount(value, track.channel.unit)
        if flag <= SUSPECT:
            watch.good += 1
            if watch.good >= watch.good_needed:
                track.failing, watch.mended_ms = False, time_ms
                message = board.say("recovered", name=track.label, value=shown)
                board.resolve(FAILED + track.name, message, time_ms=time_ms, value=value)
        elif value is not None or not track.channel.derive:  # a missing input has an alert of its own
            watch.good = 0
            if not track.failing:
                flapping = watch.mended_ms is not None and time_ms - watch.mended_ms < HOUR_MS
                track.failing, watch.good_needed = True, _GOOD_IN_A_ROW if flapping and not track.channel.held else 1
                message = board.say("no_value" if value is None else "outside_span", name=track.label, value=shown)
                board.fire(FAILED + track.name, message, time_ms=time_ms, value=value, unit=track.channel.unit)

    def tick(self, db: sqlite3.Connection, monotonic_ms: int) -> None:
        for source, watches in self._sources.items():
            if self._note_arrivals(watches, monotonic_ms):
                self.any_heard = True
                if SILENT + source in self._board.firing:
                    self._board.resolve(SILENT + source, self._board.say("heard", name=source))
                    for watch in watches:
                        watch.heard_ms = monotonic_ms  # the slower channels get their full time again
                for watch in self._overdue(db, watches, monotonic_ms):
                    self._fire_absent(watch, source, monotonic_ms)
            elif SILENT + source not in self._board.firing:
                self._check_silence(db, source, watches, monotonic_ms)

    @staticmethod
    def _note_arrivals(watches: list[_Watch], monotonic_ms: int) -> bool:
        heard = [watch for watch in watches if watch.track.heard]
        for watch in heard:
            watch.track.heard, watch.heard_ms = False, monotonic_ms
            if not watch.track.expected_ms:
                watch.arrivals.append(monotonic_ms)
                watch.limit_ms = cadence.stale_after_ms(None, watch.arrivals)
        return bool(heard)

    def _check_silence(self, db: sqlite3.Connection, source: str, watches: list[_Watch], monotonic_ms: int) -> None:
        quiet_ms = monotonic_ms - max(watch.heard_ms for watch in watches)
        if any(quiet_ms > watch.limit_ms for watch in self._overdue(db, watches, monotonic_ms)):
            cause = f" ({self.problems[source].rstrip('.')})" if source in self.problems else ""
            message = self._board.say("silent", name=source, age=rough_age(quiet_ms), cause=cause)
            self._board.fire(SILENT + source, message, value=round(quiet_ms / 1000), unit="s")

    def _fire_absent(self, watch: _Watch, source: str, monotonic_ms: int) -> None:
        track = watch.track
        track.failing, track.last, watch.good, watch.good_needed = True, None, 0, 1
        age = rough_age(monotonic_ms - watch.heard_ms)
        self._board.fire(FAILED + track.name, self._board.say("absent", name=track.label, age=age, source=source))

    @staticmethod
    def _overdue(db: sqlite3.Connection, watches: list[_Watch], monotonic_ms: int) -> list[_Watch]:
        """A probe that is out for maintenance is not overdue."""
        late = [watch for watch in watches if monotonic_ms - watch.heard_ms > watch.limit_ms]
        return [watch for watch in late if not queries.amendments(db, watch.track.id, now_ms())[1]]
