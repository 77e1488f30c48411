"""Reading the database for the page without slowing the writer."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from station_agent.store.database import snapshot

_CACHE_KIB = 64  # a scan reads each page once, and a thread never gives back the default's 2 MB
_LOOK_EVERY_STEPS = 2000  # SQLite's instructions between looks at the writer: about 50 lines of CSV
TURN_S = 0.025


class Reader:
    """Gives the page's threads one snapshot at a time, and pauses their work while the writer is busy.

    A commit gives up the GIL dozens of times, and would otherwise wait behind those threads each time. The office's
    copies have no writer to wait for.
    """

    def __init__(self, path: Path, writer_rests: threading.Event | None = None) -> None:
        self._path = path
        self._writer_rests = writer_rests
        self._one_at_a_time = threading.Lock()
        self._own_turn_until_s = 0.0

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        with self._one_at_a_time, snapshot(self._path) as db:
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            if self._writer_rests:  # each look takes the GIL, which makes charts on several threads wait for each other
                db.set_progress_handler(self.give_way, _LOOK_EVERY_STEPS)
            yield db

    def give_way(self) -> None:
        """Wait while the writer works. If it never rests, as with a backlog, the two take turns of TURN_S."""
        if not self._writer_rests or self._writer_rests.is_set() or time.monotonic() < self._own_turn_until_s:
            return
        if not self._writer_rests.wait(TURN_S):
            self._own_turn_until_s = time.monotonic() + TURN_S
