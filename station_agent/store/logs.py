"""The record of the alerts, grades and forecasts that were published."""

import sqlite3
from collections.abc import Iterable

from station_agent.store.store import Store

ALERTS_LOGGED = 100_000  # 50 MB


def log_alert(store: Store, time_ms: int, rule: str, payload: bytes) -> None:
    sql = "INSERT INTO alert_log (time, rule, message) VALUES (?, ?, ?)"
    number = store.write(sql, (time_ms, rule, payload.decode())).lastrowid or 0
    store.write("DELETE FROM alert_log WHERE id <= ?", (number - ALERTS_LOGGED,))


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
