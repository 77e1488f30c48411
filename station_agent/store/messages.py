"""Messages at rest: the outbox, each topic's current state, the logs, and the receipts of incoming ones."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from station_agent.store.writer import Store

ALERT, ROUTINE = 0, 1
_RECEIPTS_KEPT = 16_384  # many times the window of unacknowledged messages, and well inside one round of packet ids
_ALERTS_LOGGED = 100_000  # 50 MB
_MOST_PASSING = 1000  # routine messages that are not retained: the outcomes of commands


class Queued(Struct, frozen=True):
    id: int
    topic: str  # below stations/<id>/
    payload: bytes
    retain: bool


def enqueue(store: Store, topic: str, payload: bytes, *, priority: int, retain: bool) -> None:
    """Every alert is kept until the broker has it; of a routine retained topic, only the newest message is."""
    if retain and priority != ALERT:
        store.write("DELETE FROM outbox WHERE priority = ? AND topic = ?", (priority, topic))
    elif priority != ALERT:
        passing = "SELECT id FROM outbox WHERE priority = ? AND NOT retain ORDER BY id DESC LIMIT -1 OFFSET ?"
        store.write(f"DELETE FROM outbox WHERE id IN ({passing})", (priority, _MOST_PASSING - 1))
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


def log_alert(store: Store, time_ms: int, rule: str, payload: bytes) -> None:
    sql = "INSERT INTO alert_log (time, rule, message) VALUES (?, ?, ?)"
    number = store.write(sql, (time_ms, rule, payload.decode())).lastrowid or 0
    store.write("DELETE FROM alert_log WHERE id <= ?", (number - _ALERTS_LOGGED,))


def alert_history(db: sqlite3.Connection, count: int) -> list[str]:
    """The last alert messages as JSON, newest first."""
    return [row[0] for row in db.execute("SELECT message FROM alert_log ORDER BY id DESC LIMIT ?", (count,))]


def log_grade(
    store: Store, time_ms: int, name: str, water_class: int | None, score: float | None, decided_by: str, complete: bool
) -> None:
    store.write(
        "REPLACE INTO grade_log VALUES (?, ?, ?, ?, ?, ?)", (time_ms, name, water_class, score, decided_by, complete)
    )


def log_forecast(
    store: Store, name: str, issued: str, model: str, steps: Iterable[tuple[int, str, float, float, float]]
) -> None:
    store.write_many(
        "REPLACE INTO forecast_log VALUES (?, ?, ?, ?, ?, ?, ?, ?)", ((name, issued, *step, model) for step in steps)
    )


def keep_receipts(store: Store, broker: int, marks: Collection[int]) -> None:
    if marks:
        store.write_many("INSERT INTO receipts (broker, mark) VALUES (?, ?)", ((broker, mark) for mark in marks))
        newest = store.db.execute("SELECT max(id) FROM receipts").fetchone()[0]
        # A thousand at a time, so that most commits touch only the table's last page.
        if newest % 1024 < len(marks):
            store.write("DELETE FROM receipts WHERE id <= ?", (newest - _RECEIPTS_KEPT,))


def receipts(db: sqlite3.Connection, broker: int) -> set[int]:
    return {row[0] for row in db.execute("SELECT mark FROM receipts WHERE broker = ?", (broker,))}


def forget_receipts(store: Store, broker: int) -> None:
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
