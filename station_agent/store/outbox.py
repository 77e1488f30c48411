"""Outgoing messages: those that the broker has yet to confirm, and the current one of each retained topic."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from station_agent.store.store import Store

_URGENT, _ROUTINE = 0, 1
MOST_PASSING = 1000  # routine messages that are not retained: the outcomes of commands


class Queued(Struct, frozen=True):
    id: int
    topic: str  # below stations/<id>/
    payload: bytes
    retain: bool


def enqueue(store: Store, topic: str, payload: bytes, *, urgent: bool, retain: bool) -> None:
    """Every urgent message is kept until the broker has it; of another retained topic, only the newest is."""
    priority = _URGENT if urgent else _ROUTINE
    if retain and not urgent:
        store.write("DELETE FROM outbox WHERE priority = ? AND topic = ?", (priority, topic))
    elif not urgent:
        passing = "SELECT id FROM outbox WHERE priority = ? AND NOT retain ORDER BY id DESC LIMIT -1 OFFSET ?"
        store.write(f"DELETE FROM outbox WHERE id IN ({passing})", (priority, MOST_PASSING - 1))
    store.write(
        "INSERT INTO outbox (priority, topic, payload, retain) VALUES (?, ?, ?, ?)", (priority, topic, payload, retain)
    )


def waiting(
    db: sqlite3.Connection, count: int, *, skip_ids: Collection[int], skip_topics: Collection[str]
) -> list[Queued]:
    rows = db.execute(
        """SELECT id, topic, payload, retain FROM outbox
        WHERE id NOT IN (SELECT value FROM json_each(?)) AND topic NOT IN (SELECT value FROM json_each(?))
        ORDER BY priority, id LIMIT ?""",
        (json.dumps(list(skip_ids)), json.dumps(list(skip_topics)), count),
    )
    return [Queued(number, topic, payload, bool(retain)) for number, topic, payload, retain in rows]


def waiting_topics(db: sqlite3.Connection) -> dict[str, int]:
    return dict(db.execute("SELECT topic, count(*) FROM outbox GROUP BY topic").fetchall())


def is_waiting(db: sqlite3.Connection, topic: str) -> bool:
    return bool(db.execute("SELECT 1 FROM outbox WHERE topic = ? LIMIT 1", (topic,)).fetchone())


def delivered(store: Store, ids: Iterable[int]) -> None:
    store.write_many("DELETE FROM outbox WHERE id = ?", ((number,) for number in ids))


def clear(store: Store) -> None:
    store.write("DELETE FROM outbox")


def retain(store: Store, topic: str, payload: bytes) -> None:
    """An empty payload removes the topic, as it does on the broker."""
    if payload:
        store.write(
            "INSERT INTO retained VALUES (?, ?) ON CONFLICT (topic) DO UPDATE SET payload = excluded.payload",
            (topic, payload.decode()),
        )
    else:
        store.write("DELETE FROM retained WHERE topic = ?", (topic,))


def retained(db: sqlite3.Connection, prefix: str = "") -> dict[str, bytes]:
    """A message that the card has garbled counts as absent."""
    sql, found = "SELECT topic, CAST(payload AS BLOB) FROM retained WHERE substr(topic, 1, ?) = ?", {}
    for topic, payload in db.execute(sql, (len(prefix), prefix)):
        with suppress(msgspec.DecodeError, UnicodeError):
            msgspec.json.decode(payload)
            found[topic] = payload
    return found
