"""The copy's alerts, grades and forecasts: those that pulls bring, and those that the service hears."""

import heapq
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from station_agent.alerts.state import Alert
from station_agent.grading.message import GradeMessage
from station_agent.remote.pull import records
from station_agent.remote.pull.messages import AlertRow, GradeRow
from station_agent.store import outbox
from station_agent.store.episodes import last_logged
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.uplink import topics
from station_deploy.connection import parsed
from station_deploy.health import instant_ms

NAME = Entry("station_name", str, "")  # from the status, for a station that sends no description
HEARD_FROM_MS = Entry("heard_from_ms", int, 0)  # when `serve` began to log the station's messages

# Up to this id `alert_log` is in the station's own order. The entries after it have only been heard, and may move.
_PULLED_ALERTS = Entry("pulled_alerts", int, 0)
_MESSAGE_ID = "json_extract(message, '$.id')"
_LONGEST_ALERT_BYTES = 64 * 1024

_Entry = tuple[int, str, str, str]  # time, rule, message, and the message's id


def add_pulled_alerts(store: Store, rows: Iterable[AlertRow]) -> None:
    _add_alerts(store, list(filter(None, (_entry(payload, time_ms) for time_ms, payload in rows))), pulled=True)


def add_heard_alerts(store: Store, payloads: Iterable[bytes]) -> None:
    entries = filter(None, (_entry(payload, None) for payload in payloads))
    _add_alerts(store, sorted(entries, key=lambda entry: entry[0]), pulled=False)


def add_earlier_alerts(store: Store, earlier: sqlite3.Connection) -> None:
    add_heard_alerts(store, (row[0] for row in earlier.execute("SELECT CAST(message AS BLOB) FROM alert_log")))


def add_grades(store: Store, rows: list[GradeRow], *, first: bool = False) -> None:
    """The `first` rows that a station sends replace those that were heard since, whose times differ a little."""
    if rows and first:
        store.write("DELETE FROM grade_log WHERE time > ? - 60000", (min(row[0] for row in rows),))
    if rows:
        store.write_many("REPLACE INTO grade_log VALUES (?, ?, ?, ?, ?, ?)", rows)


def add_heard_grade(store: Store, topic: str, payload: bytes) -> None:
    if (grade := parsed(payload, GradeMessage)) and (time_ms := instant_ms(grade.time)) is not None:
        row = (time_ms, topics.name_in(topic), grade.water_class, grade.score, " ".join(grade.decided_by))
        with suppress(ValueError):
            add_grades(store, [msgspec.convert((*row, int(grade.complete)), GradeRow)])


def retain(store: Store, messages: Mapping[str, bytes], *, all_there_are: bool = False) -> None:
    """Keep the present state of alerts, grades and forecasts. An empty message removes its topic."""
    held = records.shown(store.db)
    for topic, payload in ((dict.fromkeys(held, b"") if all_there_are else {}) | dict(messages)).items():
        if records.is_shown(topic) and held.get(topic, b"") != payload and (not payload or _is_object(payload)):
            outbox.retain(store, topic, payload)


def _is_object(payload: bytes) -> bool:
    """Whether it is a JSON object, in UTF-8 and nested no deeper than Python reads."""
    with suppress(UnicodeError):
        return payload.decode() != "" and parsed(payload, dict[str, object]) is not None
    return False


def _entry(payload: bytes, time_ms: int | None) -> _Entry | None:
    """None for a message that the log's readers could not read."""
    alert = parsed(payload, Alert) if len(payload) <= _LONGEST_ALERT_BYTES and _is_object(payload) else None
    if alert is None or (sent_ms := instant_ms(alert.sent)) is None or instant_ms(alert.time) is None:
        return None
    return sent_ms if time_ms is None else time_ms, alert.rule, payload.decode(), alert.id


def _add_alerts(store: Store, entries: list[_Entry], *, pulled: bool) -> None:
    """Each message once, whichever way it came first, and in order, which the reading of episodes relies on."""
    if not entries:
        return
    store.write(f"CREATE INDEX IF NOT EXISTS alert_log_by_message ON alert_log ({_MESSAGE_ID})")
    last_pulled = _PULLED_ALERTS.read(store.db)
    known = f"SELECT 1 FROM alert_log WHERE {_MESSAGE_ID} = ? AND (+id <= ? OR NOT ?)"
    new = {each[3]: each for each in entries if not store.db.execute(known, (each[3], last_pulled, pulled)).fetchone()}
    if not new:
        return
    first_ms = min(each[0] for each in new.values())
    sql = f"""SELECT min(id) FROM alert_log WHERE id > ? AND (time > ? OR {_MESSAGE_ID} IN (
        SELECT value FROM json_each(?)))"""
    (moved_from,) = store.db.execute(sql, (last_pulled, first_ms, msgspec.json.encode([*new]).decode())).fetchone()
    sql = f"SELECT time, rule, message, {_MESSAGE_ID} FROM alert_log WHERE id >= ? ORDER BY id"
    heard = [each for each in store.db.execute(sql, (moved_from,)) if each[3] not in new]
    first_number = last_logged(store.db) + 1  # no id is used twice, so whoever follows the ids misses nothing
    store.write("DELETE FROM alert_log WHERE id >= ?", (moved_from,))
    for number, entry in enumerate(heapq.merge(heard, new.values(), key=lambda each: each[0]), first_number):
        store.write("INSERT INTO alert_log VALUES (?, ?, ?, ?)", (number, *entry[:3]))
        if pulled and entry[3] in new:
            last_pulled = number
    store.put(_PULLED_ALERTS, last_pulled)
