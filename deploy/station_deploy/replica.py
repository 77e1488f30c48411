"""The office's copy of a station's database. Each reply is applied whole or not at all, with the cursor after it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct

from station_agent.cli.app import note
from station_agent.errors import StationError
from station_agent.store.changes import channel_filter
from station_agent.store.database import connect_read_only, read_state
from station_agent.store.migrate import migrate
from station_agent.store.pull_codec import unpack
from station_agent.store.pull_format import NOTEBOOK_TABLES, PAGE_READINGS, History, Holdings, Notebook, Page
from station_agent.store.schema import VERSION
from station_agent.times import from_ms, now_ms, parse_zone

_KEY = "pull"
_MOST_PAGES = 16
_MOST_SPANS = 4000
_MOST_PAGE_READINGS = 3 * PAGE_READINGS  # its share, the readings dated in the future, and room to spare


class _Progress(Struct, frozen=True):
    holdings: Holdings
    complete: bool


class Replica:
    """The file is made when the first reply comes."""

    def __init__(self, path: Path, station: str) -> None:
        self._path = path
        self._station = station
        self._progress = _Progress(Holdings(), complete=False)
        self._db: sqlite3.Connection | None = None
        if path.exists():
            with closing(connect_read_only(path)) as db:
                progress = read_state(db, _KEY, _Progress, None)
            if progress is None:
                raise StationError(f"{path} was not made by a pull, and is left alone. Name another folder with --out.")
            self._progress = progress

    def holdings(self) -> Holdings:
        return self._progress.holdings

    def apply(self, history: History) -> int:
        """Returns the number of readings in it."""
        parse_zone(history.timezone)
        if len(history.pages) > _MOST_PAGES or any(len(page.spans) > _MOST_SPANS for page in history.pages):
            raise ValueError("it is larger than any that a station sends")
        if self.holdings().store_id not in ("", history.store_id):
            self._set_aside()
        holdings = Holdings(store_id=history.store_id, cursor=history.cursor, notebook=history.notebook_digest)
        with self._connect() as db:
            db.execute("DELETE FROM channels")
            db.executemany("INSERT INTO channels (id, name, unit, aggregate) VALUES (?, ?, ?, ?)", history.channels)
            count = sum(_replace_readings(db, page) for page in history.pages)
            if history.notebook is not None:
                _replace_notebook(db, history.notebook)
            _put(db, "station", {"id": self._station, "timezone": history.timezone})
            _put(db, _KEY, _Progress(holdings, complete=False))
        self._progress = _Progress(holdings, complete=False)
        return count

    def mark_complete(self) -> None:
        with self._connect() as db:
            _put(db, _KEY, _Progress(self.holdings(), complete=True))

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            if not self._path.exists():
                fresh = self._path.with_name(f".{self._path.name}.new")
                with closing(_open(fresh)) as db, db:
                    _put(db, _KEY, self._progress)
                fresh.replace(self._path)
            self._db = _open(self._path)
        return self._db

    def _set_aside(self) -> None:
        """The station's database was restored or replaced, so this copy may hold what the station no longer has."""
        self.close()
        earlier = self._path.with_name("earlier") / f"{self._station}.{from_ms(now_ms()):%Y%m%dT%H%M%S.%f}.db"
        earlier.parent.mkdir(exist_ok=True)
        self._path.rename(earlier)
        self._progress = _Progress(Holdings(), complete=False)
        note(f"{self._station} has a new or restored database. The copy of the old one is kept as {earlier}.")


def _open(path: Path) -> sqlite3.Connection:
    with closing(sqlite3.connect(path)) as db:
        due = db.execute("PRAGMA user_version").fetchone()[0] < VERSION
    if due:
        migrate(path)
    db = sqlite3.connect(path, timeout=30)
    db.execute("PRAGMA journal_mode = DELETE")  # one file, which can be copied or kept on a network drive
    return db


def _put(db: sqlite3.Connection, key: str, value: object) -> None:
    db.execute("REPLACE INTO state VALUES (?, ?)", (key, msgspec.json.encode(value).decode()))


def _replace_readings(db: sqlite3.Connection, page: Page) -> int:
    rows = unpack(page.readings, _MOST_PAGE_READINGS)
    for start_ms, stop_ms, channels in page.spans:
        sql = f"DELETE FROM raw_readings WHERE time >= ? AND time < ? AND {channel_filter(channels)}"
        db.execute(sql, (start_ms, stop_ms))
    db.executemany("REPLACE INTO raw_readings VALUES (?, ?, ?, ?)", rows)
    return len(rows)


def _replace_notebook(db: sqlite3.Connection, notebook: Notebook) -> None:
    for table in NOTEBOOK_TABLES:
        # The names in the statement are this database's own. A column that only a newer station has is left out.
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        db.execute(f"DELETE FROM {table}")
        db.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
            ([row.get(column) for column in columns] for row in notebook.get(table, ())),
        )
