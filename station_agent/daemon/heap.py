"""Keeping a process that runs for years as small as it started."""

import ctypes
import gc
import sqlite3
from contextlib import suppress

_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """glibc would give each short-lived thread a heap of its own."""
    with suppress(AttributeError):  # another C library
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back(db: sqlite3.Connection) -> None:
    """Pages that are never read again, and old connections, which an idle Python seldom gets round to collecting."""
    db.execute("PRAGMA shrink_memory")
    gc.collect()
    with suppress(AttributeError):
        _libc.malloc_trim(0)
