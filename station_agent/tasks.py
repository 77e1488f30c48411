"""Work that takes longer than a reading may wait, done in slices between the writer's commits.

A task is a generator, and what it returns is its result. It yields COMMIT after a slice, or a Future to wait for.
Either way, what it has written so far is committed before it goes on.
"""

import logging
import sqlite3
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from enum import Enum
from typing import Any, TypeVar

from msgspec import Struct

from station_agent.errors import Interrupted, StationError

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Pause(Enum):
    COMMIT = "commit"


COMMIT = _Pause.COMMIT
Task = Generator[Future[Any] | _Pause, None, T]


def in_background(work: Callable[[], T]) -> Future[T]:
    """Do blocking work on a thread that does not hold up a shutdown."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def awaiting(work: Callable[[], T]) -> Task[T]:
    """`result = yield from awaiting(work)` does blocking work on another thread."""
    future = in_background(work)
    yield future
    return future.result()


def run_to_end(task: Task[T], commit: Callable[[], None]) -> T:
    """Run a task alone, for a writer that has nothing else to do."""
    while True:
        try:
            pause = next(task)
        except StopIteration as stop:
            commit()
            result: T = stop.value
            return result
        commit()
        if isinstance(pause, Future):
            wait([pause])


class _Running(Struct):
    task: Task[Any]
    outcome: Future[Any]
    waits_for: Future[Any] | None = None

    @property
    def ready(self) -> bool:
        return self.waits_for is None or self.waits_for.done()


class Tasks:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._running: list[_Running] = []
        self._finished: list[tuple[Future[Any], Any]] = []

    @property
    def ready(self) -> bool:
        return any(running.ready for running in self._running)

    def start(self, task: Task[T], outcome: Future[T] | None = None) -> Future[T]:
        outcome = outcome or Future()
        self._running.append(_Running(task, outcome))
        return outcome

    def step(self) -> None:
        """One slice of each task that is ready. A database error is the caller's to deal with."""
        for running in [running for running in self._running if running.ready]:
            try:
                pause = next(running.task)
                running.waits_for = pause if isinstance(pause, Future) else None
            except StopIteration as stop:
                self._finished.append((running.outcome, stop.value))
            except sqlite3.Error:
                raise
            except Exception as error:
                if not isinstance(error, StationError):
                    log.exception("A task failed")
                running.outcome.set_exception(error)
            else:
                if running.waits_for:
                    running.waits_for.add_done_callback(lambda _: self._wake())
                continue
            self._running.remove(running)

    def committed(self) -> None:
        """A result is given out only once what the task wrote is on disk."""
        while self._finished:
            outcome, result = self._finished.pop()
            outcome.set_result(result)

    def abandon(self, why: str) -> None:
        for running in self._running:
            running.task.close()
        for outcome in [running.outcome for running in self._running] + [outcome for outcome, _ in self._finished]:
            outcome.set_exception(Interrupted(why))
        self._running, self._finished = [], []


class OneAtATime:
    """For a job whose next task must wait until its last has ended."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._outcome: Future[None] | None = None

    @property
    def busy(self) -> bool:
        return self._outcome is not None and not self._outcome.done()

    def start(self, task: Task[None]) -> None:
        self._outcome = self._tasks.start(task)
