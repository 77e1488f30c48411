"""A station's alerts and grades, copied to PostgreSQL in slices."""

import logging
import sqlite3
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

Mark = tuple[int, int]  # the last key that was copied, and how many rows there were up to it
_START: Mark = (BEGINNING_MS, 0)


class Copied(Struct, frozen=True):
    copy: str = ""
    alerts: Mark = _START
    grades: Mark = _START


class Slice(Struct):
    alerts: list[tuple[Any, ...]]
    grades: list[tuple[Any, ...]]
    after: Copied


def read_slice(db: sqlite3.Connection, copied: Copied) -> Slice:
    if (identity := IDENTITY.read(db)) != copied.copy:
        copied = Copied(identity)
    alerts, alerts_mark = _after(db, "alert_log", "id", "message", copied.alerts)
    grades, grades_mark = _after(
        db, "grade_log", "time", "name, time, class, score, decided_by, complete", copied.grades
    )
    return Slice(alerts, grades, Copied(identity, alerts_mark, grades_mark))


def _after(db: sqlite3.Connection, table: str, key: str, columns: str, mark: Mark) -> tuple[list[Any], Mark]:
    last, count = mark
    now_count = db.execute(f"SELECT count(*) FROM {table} WHERE {key} <= ?", (last,)).fetchone()[0]
    if now_count > count:  # a row was put in among the earlier ones, as when a station's clock is set back
        last, now_count = _START
    sql = f"SELECT max({key}) FROM (SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_SLICE_ROWS})"
    end = db.execute(sql, (last,)).fetchone()[0]
    if end is None:
        return [], (last, now_count)
    rows = db.execute(f"SELECT {columns} FROM {table} WHERE {key} > ? AND {key} <= ?", (last, end)).fetchall()
    return rows, (end, now_count + len(rows))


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
    for table, rows in (("alerts", alerts), ("grades", grades)):
        if rows:
            pg.cursor().executemany(
                f"INSERT INTO {table} VALUES (%s{', %s' * len(rows[0])}) ON CONFLICT DO NOTHING",
                ([station, *(storable(cell) if isinstance(cell, str) else cell for cell in row)] for row in rows),
            )
    pg.execute(
        "UPDATE feed_state SET logs = %s WHERE station = %s", (msgspec.json.encode(found.after).decode(), station)
    )
