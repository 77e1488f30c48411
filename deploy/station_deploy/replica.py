"""The office's copy of a station's database. Each reply is applied whole or not at all, with the cursor after it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec import structs

from station_agent.errors import StationError
from station_agent.remote.pull.apply import apply_history, open_copy
from station_agent.remote.pull.messages import PULLED, History, Holdings, PullProgress
from station_agent.store.database import connect_read_only, schema_version
from station_agent.store.schema import VERSION
from station_agent.store.state import OWNER, Owner
from station_agent.terminal.app import note
from station_agent.times import from_ms, now_ms, parse_zone


class Replica:
    """The file is made when the first reply comes."""

    def __init__(self, path: Path, station: str) -> None:
        self._path = path
        self._station = station
        self._progress = PullProgress(Holdings(), complete=False)
        self._db: sqlite3.Connection | None = None
        if path.exists():
            with closing(connect_read_only(path)) as db:
                progress, older = PULLED.find(db), schema_version(db) < VERSION
            if progress is None:
                raise StationError(f"{path} was not made by a pull, and is left alone. Name another folder with --out.")
            if older:  # it dropped the notebook's columns that it did not know, so it asks for them again
                progress = structs.replace(progress, holdings=structs.replace(progress.holdings, notebook=""))
            self._progress = progress

    def holdings(self) -> Holdings:
        return self._progress.holdings

    def apply(self, history: History) -> int:
        """Returns the number of readings in it."""
        parse_zone(history.timezone)
        if self.holdings().store_id not in ("", history.store_id):
            self._set_aside()
        holdings = Holdings(store_id=history.store_id, cursor=history.cursor, notebook=history.notebook_digest)
        with self._connect() as db:
            count = apply_history(db, history)
            OWNER.write(db, Owner(self._station, history.timezone))
            PULLED.write(db, PullProgress(holdings, complete=False))
        self._progress = PullProgress(holdings, complete=False)
        return count

    def mark_complete(self) -> None:
        with self._connect() as db:
            PULLED.write(db, PullProgress(self.holdings(), complete=True))

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            if not self._path.exists():
                fresh = self._path.with_name(f".{self._path.name}.new")
                with closing(open_copy(fresh)) as db, db:
                    PULLED.write(db, self._progress)
                fresh.replace(self._path)
            self._db = open_copy(self._path)
        return self._db

    def _set_aside(self) -> None:
        """The station's database was restored or replaced, so this copy may hold what the station no longer has."""
        self.close()
        earlier = self._path.with_name("earlier") / f"{self._station}.{from_ms(now_ms()):%Y%m%dT%H%M%S.%f}.db"
        earlier.parent.mkdir(exist_ok=True)
        self._path.rename(earlier)
        self._progress = PullProgress(Holdings(), complete=False)
        note(f"{self._station} has a new or restored database. The copy of the old one is kept as {earlier}.")
