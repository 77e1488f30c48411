"""How large the database is, how fast it grows, and what room is left for it."""

import shutil
import sqlite3
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.times import DAY_MS, now_ms

MB = 1_000_000
SIZES = Entry("size_marks", list[tuple[int, int]], [])  # time and bytes, oldest first
_GROWTH_DAYS = 30
_RESERVED_BYTES = 4 * 2**20


def database_bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


def free_bytes(file: Path) -> int:
    """On the disk where this file is, or will be."""
    return shutil.disk_usage(next(folder for folder in file.absolute().parents if folder.exists())).free


def spare_bytes(file: Path) -> int:
    """What a copy may take. The last room is the agent's."""
    return free_bytes(file) - _RESERVED_BYTES


def note_size(store: Store) -> None:
    """Keeps one size a day, for a month."""
    now = now_ms()
    marks = [mark for mark in SIZES.read(store.db) if 0 <= now - mark[0] <= _GROWTH_DAYS * DAY_MS]
    if not marks or now - marks[-1][0] >= DAY_MS:
        store.put(SIZES, [*marks, (now, database_bytes(store.db))])


def bytes_a_day(db: sqlite3.Connection) -> float:
    """The middle day's growth, so that one large import does not count as the pace. 0 before two days have passed."""
    rates = [(new - old) * DAY_MS / (later - earlier) for (earlier, old), (later, new) in pairwise(SIZES.read(db))]
    return median_low(rates) if len(rates) > 1 else 0
