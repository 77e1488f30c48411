"""Watching a `file` source. Only a child process opens the files, so no file can stall or bloat the daemon."""

import logging
import time
from contextlib import ExitStack
from functools import partial

from station_agent.errors import StationError
from station_agent.jobs.imports import apply_staged, stage_in_child
from station_agent.sources.file import Settings, look
from station_agent.sources.interface import SourceError
from station_agent.station.importing.report import Harvest, Report
from station_agent.station.station import Station
from station_agent.store import bookmarks, staging
from station_agent.store.bookmarks import Seen
from station_agent.tasks import OneAtATime, Task, Tasks, awaiting
from station_agent.times import now_ms

log = logging.getLogger(__name__)

_FINISHED_AFTER_NS = 3600 * 10**9  # of a file that was never seen to grow: a last line without an end then counts
_FILES_A_ROUND = 8  # the newest, so that an archive does not hold up the live file
_RETRY_S = 3600
_TICK_SLACK_S = 0.5


class WatchJob:
    def __init__(self, name: str, station: Station, tasks: Tasks) -> None:
        self._name = name
        self._station = station
        self._work = OneAtATime(tasks)
        self._settings: Settings = station.config.sources[name].settings
        self._known = bookmarks.seen_by(station.store, name)
        self._refused: dict[str, tuple[Seen, float, str]] = {}  # as it then was, when to try again, and why
        self._problem: str | None = None
        self._started_ms = now_ms()
        self._due_s = 0.0

    def tick(self) -> None:
        if not self._work.busy and time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._settings.every.seconds - _TICK_SLACK_S
            self._work.start(self._round())

    def _round(self) -> Task[None]:
        try:
            files = yield from awaiting(partial(look, self._settings))  # a network share may hang
        except SourceError as error:
            self._report(str(error))
            return
        known = self._note_files(files)
        now_ns, changed = time.time_ns(), []
        for path, (size, modified_ns) in files.items():
            seen, growing = known.get(path, (None, False))
            now = (size, modified_ns, not growing and now_ns - modified_ns > _FINISHED_AFTER_NS)
            refused = self._refused.get(path)
            if now != seen and not (refused and refused[0] == now and time.monotonic() < refused[1]):
                changed.append((modified_ns, path, now))
        for _, path, now in sorted(changed)[-_FILES_A_ROUND:]:
            try:
                problem = yield from self._read(path, finished=now[2])
            except (StationError, OSError) as error:
                problem = f"{path}: {error}"
            self._refused.pop(path, None)
            if problem:
                self._refused[path] = (now, time.monotonic() + _RETRY_S, problem)
                self._report(problem)
        self._report(next((problem for _, _, problem in reversed(self._refused.values())), None))

    def _report(self, problem: str | None) -> None:
        if problem != self._problem:
            self._problem = problem
            self._station.sensors.report(self._name, problem)

    def _note_files(self, files: dict[str, tuple[int, int]]) -> dict[str, tuple[Seen | None, bool]]:
        store = self._station.store
        if self._known is None:
            bookmarks.note_first_look(store, self._name, list(files), self._started_ms)
            self._known = dict.fromkeys(files, (None, False))
        # An empty folder may be a share that is not mounted just now.
        for path in self._known.keys() - files.keys() if files else ():
            bookmarks.forget(store, self._name, path)
            del self._known[path]
        self._refused = {path: refusal for path, refusal in self._refused.items() if path in files}
        return self._known

    def _read(self, path: str, *, finished: bool) -> Task[str | None]:
        """Returns what is wrong with the file."""
        station, store = self._station, self._station.store
        with ExitStack() as stack:
            # While the disk cannot be written, only live rows are taken. The stored bookmark stays where it was.
            staged = stack.enter_context(staging.new_file(station.config.station.data_dir)) if store.path else None
            found = yield from stage_in_child(
                station,
                "watched:harvest",
                Harvest,
                source=self._name,
                path=path,
                bookmark=bookmarks.get(store, self._name, path),
                finished=finished,
                clock_verified=station.clock.verified,
                staged=staged,
            )
            if staged and (found.report.added or found.report.conflicting or found.report.derived):
                yield from apply_staged(station, staged.name)
        station.take(found.live)
        bookmarks.put(store, self._name, path, found.bookmark)
        assert self._known is not None
        self._known[path] = (found.bookmark.seen, found.bookmark.growing)
        self._account_for(found)
        if found.rederive and store.path:
            yield None  # the child must find the samples committed
            with staging.new_file(station.config.station.data_dir) as staged:
                report = yield from stage_in_child(
                    station, "watched:rederive", Report, samples=found.live, staged=staged
                )
                if report.derived:
                    yield from apply_staged(station, staged.name)
        return found.problem

    def _account_for(self, found: Harvest) -> None:
        station, report, file = self._station, found.report, found.report.files[0]
        station.counters.update(duplicates=report.duplicate, conflicts=report.conflicting)
        if file.rejected:
            station.complain(self._name, "bad_values", f"{file.path}, {file.examples[0]}")
        if report.added:
            log.info("Source %s: %d readings of history from %s", self._name, report.added, file.path)
            for channel in file.used.values():
                station.tracks[channel].heard = True
