"""Copy what can be read from a damaged database into a new one. The damaged file is kept."""

import functools
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import NoneType
from typing import Any, get_args

import msgspec
from msgspec import Struct

from station_agent.records import FLAG_BITS, FLAG_WORDS, Aggregate
from station_agent.store import space
from station_agent.store.changes import PLACED, ROLLED_UP, UPLINKED
from station_agent.store.database import channel_list, connect_memory, log_bytes
from station_agent.store.migrate import migrate
from station_agent.store.queries import StoredChannel
from station_agent.store.recovery import swap
from station_agent.store.recovery.pages import Pages
from station_agent.store.schema import VERSION
from station_agent.store.state import IDENTITY, SALVAGED

PAGES_A_COMMIT = 200
_FARTHEST_MS = 2**43  # 278 years from 1970
_STORED_AS: dict[str, set[type]] = {"INTEGER": {int}, "REAL": {int, float}, "TEXT": {str}, "BLOB": {bytes}}


class _Table(Struct):
    """The shape of a table's records. A page does not name its table, but no two tables or indexes share a shape."""

    name: str
    has_rowid: bool
    kinds: list[set[type]]
    insert: str


def salvage(path: Path) -> None:
    """Build a new database from the damaged one. The writer swaps it in when it next opens the store."""
    new, kept_as = path.with_suffix(".recovering"), swap.kept_name(path, "damaged")
    swap.remove(new)
    try:
        migrate(new)
        with closing(sqlite3.connect(new)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            with suppress(OSError, msgspec.DecodeError, UnicodeError):
                listed = msgspec.json.decode(channel_list(path).read_bytes(), type=list[StoredChannel])
                db.executemany("INSERT INTO channels VALUES (?, ?, ?, ?)", map(msgspec.structs.astuple, listed))
            _copy_records(path, db)
            _make_whole(db, kept_as)
            db.commit()
        swap.announce(new, kept_as)
    finally:
        swap.remove(new)


def _copy_records(path: Path, db: sqlite3.Connection) -> None:
    tables = every_record_shape()

    @functools.lru_cache(1024)
    def table_of(has_rowid: bool, *kinds: type) -> _Table | None:
        alike = (table for table in tables if table.has_rowid == has_rowid and len(table.kinds) == len(kinds))
        return next((table for table in alike if all(map(set.__contains__, table.kinds, kinds))), None)

    with ExitStack() as files:
        log = files.enter_context(Path(f"{path}-wal").open("rb")) if log_bytes(path) else None
        pages = Pages(files.enter_context(path.open("rb")), log)
        numbers, room = range(1, pages.count + 1), True
        # Where not all will fit, the newest readings matter most, and they lie near the end.
        for number in reversed(numbers) if space.spare_bytes(path) < path.stat().st_size * 1.1 else numbers:
            if number % PAGES_A_COMMIT == 0:
                db.commit()
                room = space.spare_bytes(path) > 0
            for rowid, values in pages.records(number):
                table = table_of(rowid is not None, *map(type, values))
                if table and _believable(table.name, values) and (room or table.name not in ("raw_readings", "hourly")):
                    db.execute(table.insert, values if rowid is None else (rowid, *values))


def every_record_shape() -> list[_Table]:
    """The shapes of all schemas. A row that was written before a column was added is still without it."""
    shapes: dict[str, _Table] = {}
    for version in range(1, VERSION + 1):
        with closing(connect_memory(version)) as db:
            shapes |= {table.insert: table for table in record_shapes(db)}
    return list(shapes.values())


def record_shapes(db: sqlite3.Connection) -> list[_Table]:
    tables = []
    own = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'"
    for table, sql in db.execute(own).fetchall():
        has_rowid = "WITHOUT ROWID" not in sql
        columns = db.execute('SELECT name, type, "notnull", pk FROM pragma_table_info(?)', (table,)).fetchall()
        if not has_rowid:
            columns.sort(key=lambda column: column[3] or len(sql))  # the key's columns are stored first
        names, kinds = (["rowid"] if has_rowid else []) + [column[0] for column in columns], []
        places = [f"?{number}" for number in range(1, len(names) + 1)]
        for at, (_, kind, required, in_key) in enumerate(columns):
            if has_rowid and in_key and kind == "INTEGER":  # the rowid itself, which the record holds as NULL
                kinds.append({NoneType})
                places[at + 1] = f"coalesce(?{at + 2}, ?1)"
            else:
                kinds.append(_STORED_AS[kind] | (set() if required or in_key else {NoneType}))
        insert = f"INSERT OR IGNORE INTO {table} ({','.join(names)}) VALUES ({','.join(places)})"
        tables.append(_Table(table, has_rowid, kinds, insert))
    return tables


def _believable(table: str, values: list[Any]) -> bool:
    if table == "raw_readings":
        time_ms, channel, _, status = values
        return abs(time_ms) < _FARTHEST_MS and 0 < channel < 2**16 and status & FLAG_BITS in FLAG_WORDS
    return table != "channels" or values[3] in get_args(Aggregate)


def _make_whole(db: sqlite3.Connection, kept_as: str) -> None:
    # Pulls and daily values start again under a new identity, and the summaries and places are made anew.
    IDENTITY.delete(db)
    ROLLED_UP.delete(db)
    PLACED.delete(db)
    db.execute("DELETE FROM places")
    db.execute(
        """INSERT INTO channels SELECT DISTINCT channel, 'recovered_' || channel, '', 'mean' FROM raw_readings
        WHERE channel NOT IN (SELECT id FROM channels)"""
    )
    # The uplink carries on where it was, so a new change needs a number that it has not passed.
    sent = UPLINKED.read(db)
    db.execute("INSERT OR IGNORE INTO changes VALUES (?, 0, 0, '[]')", (max(sent.change, sent.partly[0]),))
    count = db.execute("SELECT count(*) FROM raw_readings").fetchone()[0]
    SALVAGED.write(db, (kept_as, count))
