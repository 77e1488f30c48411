"""Watching a `file` source. Only a child process opens the files, so no file can stall or bloat the daemon."""

import logging
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.config.lineage import derived_from
from station_agent.errors import StationError
from station_agent.importing import bookmarks, staging_file
from station_agent.importing.applying import apply_staged, in_child
from station_agent.importing.bookmarks import Seen
from station_agent.importing.child_jobs import derive_again, read_watched
from station_agent.importing.report import Harvest
from station_agent.languages import Text, text_of, untranslated, zh
from station_agent.sources.file import Settings, look
from station_agent.sources.interface import SourceError
from station_agent.tasks import COMMIT, OneAtATime, Task, Tasks, awaiting
from station_agent.times import now_ms
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

_FINISHED_AFTER_NS = 3600 * 10**9  # of a file that was never seen to grow: a last line without an end then counts
_FILES_A_ROUND = 8  # of each kind, so that an archive does not hold up the live file
_RETRY_S = 3600
_TICK_SLACK_S = 0.5

_Changed = tuple[int, str, Seen]  # when it was modified, its path, and how it now is


class WatchJob:
    def __init__(self, name: str, station: Station, tasks: Tasks) -> None:
        self._name = name
        self._station = station
        self._work = OneAtATime(tasks)
        self._settings: Settings = station.config.sources[name].settings
        self._known = bookmarks.seen_by(station.store, name)
        self._refused: dict[str, tuple[Seen, float, Text]] = {}  # as it then was, when to try again, and why
        self._problem: Text | None = None
        self._started_ms = now_ms()
        self._due_s = 0.0

    def tick(self) -> None:
        if not self._work.busy and time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._settings.every.seconds - _TICK_SLACK_S
            self._work.start(self.round())

    def round(self) -> Task[None]:
        try:
            files = yield from awaiting(partial(look, self._settings))  # a network share may hang
        except SourceError as error:
            self._report(text_of(error))
            return
        known = self._note_files(files)
        now_ns, changed = time.time_ns(), []
        for path, (size, modified_ns) in files.items():
            seen, growing = known.get(path, (None, False))
            now = (size, modified_ns, not growing and now_ns - modified_ns > _FINISHED_AFTER_NS)
            refused = self._refused.get(path)
            if now != seen and not (refused and refused[0] == now and time.monotonic() < refused[1]):
                changed.append((modified_ns, path, now))
        for _, path, now in self._in_turn(changed, known):
            try:
                problem = yield from self._read(path, finished=now[2])
            except (StationError, OSError) as error:
                problem = Text(f"{path}: {error}", f"文件 {path}：{zh(error)}")
            self._refused.pop(path, None)
            if problem:
                self._refused[path] = (now, time.monotonic() + _RETRY_S, problem)
                self._report(problem)
        self._report(next((problem for _, _, problem in reversed(self._refused.values())), None))

    def _in_turn(self, changed: list[_Changed], known: dict[str, tuple[Seen | None, bool]]) -> list[_Changed]:
        """This round's files, in the order to read them.

        New files of the last days come oldest first, as their readings were made. Then come those that have grown,
        and last the newest of an archive.
        """
        recent_ns = (now_ms() - OLDEST_TOLD_MS) * 10**6
        new: list[_Changed] = []
        grown: list[_Changed] = []
        archive: list[_Changed] = []
        for file in sorted(changed):
            modified_ns, path, _ = file
            was_read = known.get(path, (None, False))[0] is not None
            (archive if modified_ns < recent_ns else grown if was_read else new).append(file)
        return new[:_FILES_A_ROUND] + grown[-_FILES_A_ROUND:] + archive[-_FILES_A_ROUND:]

    def _report(self, problem: Text | None) -> None:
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

    def _read(self, path: str, *, finished: bool) -> Task[Text | None]:
        """Take in the file's new rows, and return what is wrong with it, if anything."""
        station, store = self._station, self._station.store
        with ExitStack() as stack:
            # While the disk cannot be written, only live rows are taken. The stored bookmark stays where it was.
            staged = (
                stack.enter_context(staging_file.new_file(station.config.station.data_dir))
                if not store.in_memory
                else None
            )
            bookmark, verified = bookmarks.get(store, self._name, path), station.clock.verified
            found = yield from in_child(
                read_watched, station.config, self._name, Path(path), bookmark, finished, verified, staged
            )
            if staged and (found.report.added or found.report.conflicting or found.report.derived):
                yield from apply_staged(station, staged.name)
        if staged:
            self._have_judged(found.caught_up)
        station.take(found.live)
        bookmarks.put(store, self._name, path, found.bookmark)
        assert self._known is not None
        self._known[path] = (found.bookmark.seen, found.bookmark.growing)
        self._account_for(found)
        if found.rederive and not store.in_memory:
            yield COMMIT  # the child must find the samples committed
            with staging_file.new_file(station.config.station.data_dir) as staged:
                report = yield from in_child(derive_again, station.config, found.live, staged)
                if report.derived:
                    yield from apply_staged(station, staged.name)
                    span = found.live[0].time_ms, found.live[-1].time_ms
                    self._have_judged(
                        {name: span for sample in found.live for name in sample.values}, derived_only=True
                    )
        return _refusal(self._name, path, found.problem) if found.problem else None

    def _have_judged(self, spans: dict[str, tuple[int, int]], *, derived_only: bool = False) -> None:
        """Have the rules judge readings that were stored by way of a staging file, and those derived from them."""
        station = self._station
        for channel, (first_ms, last_ms) in spans.items():
            if not derived_only:
                station.rules.review.note(station.channels[channel], first_ms, last_ms)
            for name in derived_from(station.config, [channel]):
                kind = station.config.channels[name].derive
                station.rules.review.note(station.channels[name], first_ms, last_ms + (kind.max_age.ms if kind else 0))

    def _account_for(self, found: Harvest) -> None:
        station, report, file = self._station, found.report, found.report.files[0]
        station.counters.update(duplicates=report.duplicate, conflicts=report.conflicting)
        if file.rejected:
            station.complain(
                self._name,
                "bad_values",
                Text(
                    f"{file.path}, {file.examples[0]}",
                    f"文件 {file.path} 中有无法读取的内容。{untranslated(file.examples[0])}",
                ),
            )
        if report.added:
            log.info("Source %s: %d readings of history from %s", self._name, report.added, file.path)
            for channel, (_, last_ms) in found.caught_up.items():
                station.channels[channel].sensor.heard(last_ms)


def _refusal(source: str, path: str, words: str) -> Text:
    """The file reader speaks only English, so in Chinese its words follow the file's name and what to run."""
    said = untranslated(words.removeprefix(path).lstrip(":, "))
    cure = f"请用 `station-agent preview` 检查该文件，或运行 `station-agent probe {source}` 检查数据源设置。"
    return Text(words, f"无法读取文件 {path}。{cure}{said}")
