"""Writing what a pull brought into the office's copy of a station's database."""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from station_agent.store.changes import channel_filter
from station_agent.store.database import schema_version
from station_agent.store.migrate import migrate
from station_agent.store.pull_codec import unpack
from station_agent.store.pull_format import History, Notebook, Page
from station_agent.store.schema import VERSION


def open_copy(path: Path) -> sqlite3.Connection:
    with closing(sqlite3.connect(path)) as db:
        due = schema_version(db) < VERSION
    if due:
        migrate(path)
    db = sqlite3.connect(path, timeout=30)
    db.execute("PRAGMA journal_mode = DELETE")  # one file, which can be copied or kept on a network drive
    return db


def apply_history(db: sqlite3.Connection, history: History) -> int:
    """Returns the number of readings in it."""
    db.execute("DELETE FROM channels")
    db.executemany("INSERT INTO channels (id, name, unit, aggregate) VALUES (?, ?, ?, ?)", history.channels)
    if history.notebook is not None:
        _replace_notebook(db, history.notebook)
    return sum(_replace_readings(db, page) for page in history.pages)


def _replace_readings(db: sqlite3.Connection, page: Page) -> int:
    rows = unpack(page.readings)
    for start_ms, stop_ms, channels in page.spans:
        sql = f"DELETE FROM raw_readings WHERE time >= ? AND time < ? AND {channel_filter(channels)}"
        db.execute(sql, (start_ms, stop_ms))
    db.executemany("REPLACE INTO raw_readings VALUES (?, ?, ?, ?)", rows)
    return len(rows)


def _replace_notebook(db: sqlite3.Connection, notebook: Notebook) -> None:
    for table, rows in msgspec.structs.asdict(notebook).items():
        # The names in the statement are this database's own. A column that only a newer station has is left out.
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        db.execute(f"DELETE FROM {table}")
        db.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
            ([row.get(column) for column in columns] for row in rows),
        )
