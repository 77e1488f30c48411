"""The page's way into the database, on which the writer always goes first."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from station_agent.store.database import snapshot

_CACHE_KIB = 64  # a scan reads each page once, and each thread would keep its 2 MB for good
_LOOK_EVERY_STEPS = 2000  # of SQLite's machine: some 50 lines of CSV
_TURN_S = 0.025


class Reader:
    """A commit gives up the GIL dozens of times, and would queue behind the page's threads each time."""

    def __init__(self, path: Path, writer_rests: threading.Event) -> None:
        self._path = path
        self._writer_rests = writer_rests
        self._one_at_a_time = threading.Lock()
        self._own_turn_until_s = 0.0

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self._one_at_a_time, snapshot(self._path) as db:
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            db.set_progress_handler(self.give_way, _LOOK_EVERY_STEPS)
            yield db

    def give_way(self) -> None:
        """Stand still while the writer works. One that never rests, as with a backlog, gets every other turn."""
        if self._writer_rests.is_set() or time.monotonic() < self._own_turn_until_s:
            return
        if not self._writer_rests.wait(_TURN_S):
            self._own_turn_until_s = time.monotonic() + _TURN_S
