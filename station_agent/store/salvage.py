"""Copy what can be read from a damaged database into a new one. The damaged file is kept."""

import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from station_agent.models.durable import sync_folder
from station_agent.store.changes import BEGINNING_MS
from station_agent.store.database import connect_read_only
from station_agent.store.writer import Store
from station_agent.times import END_OF_TIME_MS

# Roll-ups, changes and the store's identity are left out: their followers start again.
_TABLES = (
    "channels",
    "conflicts",
    "corrections",
    "maintenance",
    "dips",
    "retained",
    "outbox",
    "alert_log",
    "grade_log",
    "forecast_log",
)
_STATE = ("holds", "derived", "counters", "arrivals_ms")
_COMPANIONS = ("-wal", "-shm", "")


def salvage(path: Path) -> tuple[str, int]:
    """The name under which the damaged file is kept, and how many readings were recovered."""
    new = path.with_suffix(".recovering")
    for ending in _COMPANIONS:
        Path(f"{new}{ending}").unlink(missing_ok=True)
    with closing(Store(new)) as store, closing(connect_read_only(path)) as old:
        with suppress(sqlite3.DatabaseError):
            old.execute("PRAGMA writable_schema = ON")  # or a file that was cut short does not open at all
        for table in _TABLES:
            _copy(old, store, table, "1")
        _copy(old, store, "state", f"key IN {_STATE}")
        _copy_readings(old, store)
        count = store.db.execute("SELECT count(*) FROM raw_readings").fetchone()[0]
        store.write(
            """INSERT INTO channels SELECT DISTINCT channel, 'recovered_' || channel, '', 'mean' FROM raw_readings
            WHERE channel NOT IN (SELECT id FROM channels)"""
        )
        store.commit()
    kept = path.with_name(f"{path.stem}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S%f}{path.suffix}")
    for ending in _COMPANIONS:
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{kept}{ending}")
    new.rename(path)
    sync_folder(path.parent)
    return kept.name, count


def _copy(old: sqlite3.Connection, store: Store, table: str, condition: str) -> None:
    with suppress(sqlite3.DatabaseError):
        for row in old.execute(f"SELECT * FROM {table} WHERE {condition}"):
            store.write(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)


def _copy_readings(old: sqlite3.Connection, store: Store) -> None:
    """Read on until a bad page, then try ever further ahead until reading works again."""
    from_ms, leap_ms = BEGINNING_MS, 1
    while from_ms < END_OF_TIME_MS:
        try:
            for row in old.execute("SELECT * FROM raw_readings WHERE time >= ?", (from_ms,)):
                if isinstance(row[0], int) and row[0] >= from_ms:
                    store.write("INSERT OR IGNORE INTO raw_readings VALUES (?, ?, ?, ?)", row)
                    from_ms, leap_ms = row[0], 1
            return
        except sqlite3.DatabaseError:
            from_ms, leap_ms = max(from_ms + leap_ms, 0), leap_ms + leap_ms // 8 + 1
