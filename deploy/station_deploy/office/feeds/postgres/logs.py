"""A station's alerts and grades, copied to PostgreSQL in slices."""

import logging
import sqlite3
import zlib
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from station_agent.alerts.state import Alert
from station_agent.store.state import IDENTITY
from station_agent.times import BEGINNING_MS, from_ms
from station_deploy.office.feeds.postgres.server import Connection, storable

log = logging.getLogger(__name__)

_SLICE_ROWS = 2000

_SAME_GRADE_MS = 60_000  # a grade that was heard is later replaced by the station's record of it, with a nearby time

_Log = tuple[str, str, str]  # a table, its key, and the columns to copy
_ALERTS: _Log = "alert_log", "id", "message"
_GRADES: _Log = "grade_log", "time", "name, time, class, score, decided_by, complete"

Mark = tuple[int, int]  # the last key that was copied, and a checksum of the rows up to it
_START: Mark = (BEGINNING_MS, 0)


class Copied(Struct, frozen=True):
    copy: str = ""
    alerts: Mark = _START
    grades: Mark = _START


class Slice(Struct):
    alerts: list[tuple[Any, ...]]
    grades: list[tuple[Any, ...]]
    after: Copied
    grades_again: bool  # they are copied from the beginning


def read_slice(db: sqlite3.Connection, copied: Copied) -> Slice:
    if (identity := IDENTITY.read(db)) != copied.copy:
        copied = Copied(identity)
    alerts_mark, grades_mark = _checked(db, _ALERTS, copied.alerts), _checked(db, _GRADES, copied.grades)
    alerts, alerts_end = _after(db, _ALERTS, alerts_mark)
    grades, grades_end = _after(db, _GRADES, grades_mark)
    return Slice(alerts, grades, Copied(identity, alerts_end, grades_end), grades_mark == _START)


def _checked(db: sqlite3.Connection, source: _Log, mark: Mark) -> Mark:
    """The mark, or the start if rows have been put in among the earlier ones, as after an outage of the broker."""
    return mark if mark == _mark(db, source, mark[0]) else _START


def _mark(db: sqlite3.Connection, source: _Log, last: int) -> Mark:
    table, key, columns = source
    sums = db.execute(f"SELECT count(*), total(time % 1000003) FROM {table} WHERE {key} <= ?", (last,)).fetchone()
    newest = db.execute(f"SELECT {columns} FROM {table} WHERE {key} = ?", (last,)).fetchall()
    return last, zlib.crc32(repr((sums, newest)).encode())


def _after(db: sqlite3.Connection, source: _Log, mark: Mark) -> tuple[list[Any], Mark]:
    table, key, columns = source
    sql = f"SELECT max({key}) FROM (SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_SLICE_ROWS})"
    if (end := db.execute(sql, mark[:1]).fetchone()[0]) is None:
        return [], mark
    sql = f"SELECT {columns} FROM {table} WHERE {key} > ? AND {key} <= ? ORDER BY {key}"
    return db.execute(sql, (mark[0], end)).fetchall(), _mark(db, source, end)


def _cells(alert: Alert) -> tuple[Any, ...]:
    times = datetime.fromisoformat(alert.time), datetime.fromisoformat(alert.sent)
    what = alert.id, alert.episode, alert.rule, alert.state, alert.severity
    return *what, *times, alert.value, alert.threshold, alert.unit, alert.message, alert.acknowledged, alert.late


def write_slice(pg: Connection, station: str, found: Slice) -> None:
    alerts = []
    for (message,) in found.alerts:
        try:
            alerts.append(_cells(msgspec.json.decode(message, type=Alert)))
        except ValueError as error:
            log.warning("%s: an entry of its alert log is not an alert, and is not fed: %s.", station, error)
    grades = [
        (name, from_ms(time_ms), water_class, score, decided_by, bool(complete))
        for name, time_ms, water_class, score, decided_by, complete in found.grades
    ]
    if grades and found.grades_again:
        since = from_ms(found.grades[0][1] - _SAME_GRADE_MS)
        pg.execute("DELETE FROM grades WHERE station = %s AND time > %s", (station, since))
    for table, rows in (("alerts", alerts), ("grades", grades)):
        if rows:
            pg.cursor().executemany(
                f"INSERT INTO {table} VALUES (%s{', %s' * len(rows[0])}) ON CONFLICT DO NOTHING",
                ([station, *(storable(cell) if isinstance(cell, str) else cell for cell in row)] for row in rows),
            )
    pg.execute(
        "UPDATE feed_state SET logs = %s WHERE station = %s", (msgspec.json.encode(found.after).decode(), station)
    )
