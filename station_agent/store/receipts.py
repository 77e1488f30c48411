"""Recognises a message that comes a second time. Only a message without a time of its own needs this.

A receipt holds the packet id and checksum of a stored message. The broker delivers that message again if the
acknowledgement did not reach it.

While the disk is out, the agent acknowledges nothing and listens on a second connection. A message heard there is
*overheard*: its readings are kept in memory and reach the disk when it returns. The broker then delivers its own copy,
which must not be stored again.
"""

import sqlite3
import zlib
from collections.abc import Collection

from station_agent.store.store import Store

_RECEIPTS_KEPT = 16_384  # many times the window of unacknowledged messages, and well inside one round of packet ids


def topic_key(topic: bytes) -> int:
    return zlib.crc32(topic) >> 1  # 31 bits, so that a digest fits a signed 64-bit column


def checksum(topic: bytes, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(topic))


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


def overhear(store: Store, broker: int, topic: bytes, payload: bytes, time_ms: int) -> None:
    digest = topic_key(topic) << 32 | checksum(topic, payload)
    store.write("INSERT INTO overheard (broker, digest, time) VALUES (?, ?, ?)", (broker, digest, time_ms))


def first_overheard_ms(db: sqlite3.Connection, broker: int, topic: bytes | None = None) -> int | None:
    """When the oldest message was overheard, on this topic or on any, that the broker has not delivered since."""
    sql = """SELECT time FROM overheard WHERE +broker = ?1 AND (?2 IS NULL OR digest >> 32 IN (?2, 0))
        ORDER BY id LIMIT 1"""
    found = db.execute(sql, (broker, None if topic is None else topic_key(topic))).fetchone()
    return int(found[0]) if found else None


def take_overheard(store: Store, broker: int, topic: bytes, payload: bytes) -> bool:
    """Strike one equal message off those that were overheard, and say whether there was one."""
    sql = "DELETE FROM overheard WHERE id = (SELECT min(id) FROM overheard WHERE broker = ? AND digest IN (?, ?))"
    alone = checksum(topic, payload)  # rows written under schema 1 have no topic key
    return bool(store.write(sql, (broker, topic_key(topic) << 32 | alone, alone)).rowcount)


def forget_overheard(store: Store, broker: int) -> None:
    store.write("DELETE FROM overheard WHERE broker = ?", (broker,))
