"""A thread for each bus, which polls its sources at round times and hands the results to the writer."""

import logging
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping

from msgspec import Struct

from station_agent.clock import STEP_MS, boot_ms
from station_agent.languages import Text, clause, text_of
from station_agent.records import Sample
from station_agent.sources.interface import PolledSettings, Poller, SourceError
from station_agent.times import SECOND_MS, now_ms

log = logging.getLogger(__name__)

_FIRST_WAIT_MS = 10 * SECOND_MS  # a first round time further off than this is not waited for
GATHER_S = 0.25  # how long a finished poll waits for those due with it, to share their commit
_EARLY_MS = 10  # a poll may start this much before its round time, to go with the others of that time
_DEAD_SHARE = 0.25  # of a shared bus's time, the most that a dead device may use
_LONGEST_BACK_OFF_S = 600
HUNG_AFTER_S = 1800  # on top of the source's own time limit


class Polled(Struct):
    """One poll's outcome."""

    source: str
    sample: Sample | None
    problem: Text | None


class _Job(Struct):
    name: str
    every_ms: int
    poller: Poller
    timeout_s: float
    due_s: float = 0.0  # on the monotonic clock
    failed: bool = False
    not_before_s: float = 0.0

    def is_due(self, now_s: float) -> bool:
        return self.due_s <= now_s + _EARLY_MS / SECOND_MS

    def schedule(self) -> None:
        """The next round time. Slots missed by a slow poll or a clock step are not made up."""
        wait_ms = self.every_ms - (now_ms() + _EARLY_MS) % self.every_ms + _EARLY_MS
        self.due_s = time.monotonic() + wait_ms / SECOND_MS


class Polling:
    def __init__(
        self,
        sources: Mapping[str, tuple[PolledSettings, Poller]],
        wake: Callable[[], None],
    ) -> None:
        self._wake = wake
        # Not an Event, whose timed wait follows the wall clock on a C library older than 2019, and under libfaketime.
        self._alarm, self._going_on = socket.socketpair()
        self._finished: deque[tuple[float, int, Polled]] = deque()  # when, and how the wall clock was set
        self._busy: dict[str, float] = {}  # source -> when its running poll counts as hung
        self._jobs = [
            _Job(name, settings.every.ms, poller, settings.timeout.seconds)
            for name, (settings, poller) in sources.items()
        ]
        buses: dict[str, list[_Job]] = {}
        for job in self._jobs:
            job.schedule()
            if job.due_s > time.monotonic() + _FIRST_WAIT_MS / SECOND_MS:
                job.due_s = time.monotonic()
            buses.setdefault(sources[job.name][0].bus or job.name, []).append(job)
        self._threads = [threading.Thread(target=self._serve, args=(jobs,), daemon=True) for jobs in buses.values()]
        for thread in self._threads:
            thread.start()

    def collect(self, *, now: bool = False) -> list[Polled]:
        """The finished polls, once those due with them have finished too, so that they share one commit."""
        now_s = time.monotonic()
        early = not now and self._finished and now_s < self._finished[0][0] + GATHER_S
        if early and any(job.is_due(now_s) for job in self._jobs):
            return []
        finished = [self._finished.popleft() for _ in range(len(self._finished))]
        for _, began_boot_ms, polled in finished:
            # Stamped before the clock was set, and stored after: no re-dating would find it.
            if polled.sample and abs(by_ms := boot_ms() - began_boot_ms) > STEP_MS:
                polled.sample.time_ms += by_ms
        return [polled for _, _, polled in finished]

    @property
    def gathering(self) -> bool:
        return bool(self._finished)

    def hung(self) -> list[str]:
        """Sources whose poll has outlasted every time limit. Only a restart frees their thread."""
        return [name for name, limit_s in list(self._busy.items()) if time.monotonic() > limit_s]

    def stop(self, wait_s: float = 2.0) -> None:
        self._going_on.close()
        deadline_s = time.monotonic() + wait_s
        for thread in self._threads:
            thread.join(max(0.0, deadline_s - time.monotonic()))
        if not any(thread.is_alive() for thread in self._threads):
            self._alarm.close()

    def _stops_within(self, wait_s: float) -> bool:
        return bool(select.select([self._alarm], [], [], max(0.0, wait_s))[0])

    def _serve(self, jobs: list[_Job]) -> None:
        while not self._stops_within(min(job.due_s for job in jobs) - time.monotonic()):
            woke_s, woke_ms, set_ms = time.monotonic(), now_ms(), boot_ms()
            # Devices that answered last time go first, so that a dead one's time-out does not delay them.
            for job in sorted((job for job in jobs if job.is_due(woke_s)), key=lambda job: job.failed):
                if woke_s >= job.not_before_s and not self._stops_within(0):
                    self._poll(job, woke_ms, set_ms, shared=len(jobs) > 1)
                job.schedule()
                self._wake()
        for job in jobs:
            job.poller.close()

    def _poll(self, job: _Job, woke_ms: int, set_ms: int, *, shared: bool) -> None:
        began_s = time.monotonic()
        self._busy[job.name] = began_s + job.timeout_s + HUNG_AFTER_S
        outcome = Polled(job.name, None, None)
        try:
            outcome.sample = Sample(job.name, _slot_ms(woke_ms, job.every_ms), job.poller.poll())
            outcome.problem = _together(job.poller.problems)
        except SourceError as error:
            outcome.problem = text_of(error)
        except Exception:
            if not job.failed:
                log.exception("Source %s failed unexpectedly", job.name)
            outcome.problem = Text(
                "the poll failed unexpectedly; the log has the details", "采集时发生意外错误，详见日志"
            )
        job.failed = outcome.sample is None
        if job.failed and shared:
            job.not_before_s = began_s + min((time.monotonic() - began_s) / _DEAD_SHARE, _LONGEST_BACK_OFF_S)
        del self._busy[job.name]
        self._finished.append((time.monotonic(), set_ms, outcome))


def _together(problems: Mapping[str, Text]) -> Text | None:
    if not problems:
        return None
    return Text("; ".join(problems.values()), "；".join(dict.fromkeys(clause(each).zh for each in problems.values())))


def _slot_ms(woke_ms: int, every_ms: int) -> int:
    """The round time that this wake-up was for, or the time itself when it was for none."""
    nearest_ms = round(woke_ms / every_ms) * every_ms
    return nearest_ms if abs(woke_ms - nearest_ms) <= min(every_ms / 2, 2 * SECOND_MS) else woke_ms
