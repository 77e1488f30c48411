"""Writing what a pull brought into the office's copy of a station's database."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from station_agent.records import OUTDATED
from station_agent.remote.pull.codec import unpack
from station_agent.remote.pull.messages import History, Notebook, Page
from station_agent.store import whole_days
from station_agent.store.changes import channel_filter
from station_agent.store.database import schema_version
from station_agent.store.event_notes import NORMAL
from station_agent.store.migrate import migrate
from station_agent.store.schema import VERSION
from station_agent.store.state import OWNER, SPIKES_MARKED_FROM_MS
from station_agent.times import parse_zone

log = logging.getLogger(__name__)


def open_copy(path: Path) -> sqlite3.Connection:
    with closing(sqlite3.connect(path)) as db:
        due = schema_version(db) < VERSION
    if due:
        migrate(path)
    db = sqlite3.connect(path, timeout=30)
    db.execute("PRAGMA journal_mode = DELETE")  # one file, which can be copied or kept on a network drive
    return db


def apply_history(db: sqlite3.Connection, history: History) -> int:
    """Write one reply into the copy, and return the number of readings in it."""
    db.execute("DELETE FROM channels")
    db.executemany("INSERT INTO channels (id, name, unit, aggregate) VALUES (?, ?, ?, ?)", history.channels)
    if history.spikes_marked_from_ms is not None:
        SPIKES_MARKED_FROM_MS.write(db, history.spikes_marked_from_ms)
        # Such a station keeps its daily rows by date. The copy does the same, for those that only it still has.
        whole_days.keep_dates(db, parse_zone(OWNER.read(db).timezone), parse_zone(history.timezone))
    _mark_outdated(db, history)
    if history.normal != NORMAL.read(db):
        NORMAL.write(db, history.normal)
    if history.notebook is not None:
        _replace_notebook(db, history.notebook)
    return sum(_replace_readings(db, page) for page in history.pages)


def _mark_outdated(db: sqlite3.Connection, history: History) -> None:
    for start_ms, stop_ms, channels in history.outdated:
        sql = f"""UPDATE raw_readings SET status = status | {OUTDATED}
            WHERE time >= ? AND time < ? AND {channel_filter(channels)} AND NOT status & {OUTDATED}"""
        if count := db.execute(sql, (start_ms, stop_ms)).rowcount:
            log.warning(
                "%s: %d readings of %s were derived before a correction, and the station has deleted their new values "
                "to make room. They now have flag 4 and the remark `outdated`. Pull soon after a correction.",
                OWNER.read(db).id,
                count,
                ", ".join(repr(name) for number, name, _, _ in history.channels if number in channels),
            )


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
