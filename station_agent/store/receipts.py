"""What tells a repeat from news, for incoming messages that have no time of their own.

A receipt is for a message that was stored. An overheard message was stored by way of memory while the disk was out,
and the broker has yet to deliver it for good.
"""

import sqlite3
from collections.abc import Collection

from station_agent.store.writer import Store

_RECEIPTS_KEPT = 16_384  # many times the window of unacknowledged messages, and well inside one round of packet ids


def keep(store: Store, broker: int, marks: Collection[int]) -> None:
    if marks:
        store.write_many("INSERT INTO receipts (broker, mark) VALUES (?, ?)", ((broker, mark) for mark in marks))
        newest = store.db.execute("SELECT max(id) FROM receipts").fetchone()[0]
        # A thousand at a time, so that most commits touch only the table's last page.
        if newest % 1024 < len(marks):
            store.write("DELETE FROM receipts WHERE id <= ?", (newest - _RECEIPTS_KEPT,))


def kept(db: sqlite3.Connection, broker: int) -> set[int]:
    return {row[0] for row in db.execute("SELECT mark FROM receipts WHERE broker = ?", (broker,))}


def forget(store: Store, broker: int) -> None:
    if store.db.execute("SELECT 1 FROM receipts WHERE broker = ?", (broker,)).fetchone():
        store.write("DELETE FROM receipts WHERE broker = ?", (broker,))


def overhear(store: Store, broker: int, digest: int, time_ms: int) -> None:
    store.write("INSERT INTO overheard (broker, digest, time) VALUES (?, ?, ?)", (broker, digest, time_ms))


def first_overheard_ms(db: sqlite3.Connection, broker: int) -> int | None:
    found = db.execute("SELECT time FROM overheard WHERE +broker = ? ORDER BY id LIMIT 1", (broker,)).fetchone()
    return int(found[0]) if found else None


def take_overheard(store: Store, broker: int, digest: int) -> bool:
    """Whether such a message was overheard. Each is taken once."""
    sql = "DELETE FROM overheard WHERE id = (SELECT min(id) FROM overheard WHERE broker = ? AND digest = ?)"
    return bool(store.write(sql, (broker, digest)).rowcount)


def forget_overheard(store: Store, broker: int) -> None:
    store.write("DELETE FROM overheard WHERE broker = ?", (broker,))
