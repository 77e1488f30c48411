"""The service's journal: that of `watch`, with the messages that wait for the copies. It outlasts a full disk."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

from station_agent.errors import StationError
from station_agent.uplink import topics
from station_deploy.journal import Journal, in_words

VERSION = 1

_HEARD = """
CREATE TABLE IF NOT EXISTS heard (
    number INTEGER PRIMARY KEY AUTOINCREMENT, station TEXT NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL,
    is_state INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS heard_by_station ON heard (station, number);
"""
_MOST_HEARD = 5000  # of one station, whose copy cannot be written or does not exist
_HEARD_AT_ONCE = 100


class Heard(NamedTuple):
    topic: str
    payload: bytes
    is_state: bool


class _Outlasting:
    """A connection that goes on in memory when its file cannot be written, and returns to the file when it can."""

    def __init__(self, file: sqlite3.Connection, return_every_s: float) -> None:
        self._return_every_s = return_every_s
        self.trouble: str | None = None
        self._file = self._db = file
        self._uncommitted: list[tuple[str, Sequence[Any]]] = []
        self._return_s = 0.0

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        try:
            cursor = self._db.execute(sql, parameters)
        except sqlite3.OperationalError as error:
            self._leave_file(error)
            cursor = self._db.execute(sql, parameters)
        if not sql.startswith("SELECT"):
            self._uncommitted.append((sql, parameters))
        return cursor

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)

    def commit(self) -> None:
        try:
            self._db.commit()
        except sqlite3.OperationalError as error:
            self._leave_file(error)
            self._db.commit()
        self._uncommitted.clear()
        if self.trouble and time.monotonic() >= self._return_s:
            self._return_to_file()

    def close(self) -> None:
        if self.trouble:
            self._db.rollback()
            self._return_to_file()
        self._file.close()

    def _leave_file(self, error: sqlite3.OperationalError) -> None:
        if self.trouble:
            raise error
        self._file.rollback()
        self._file.backup(memory := sqlite3.connect(":memory:"))
        for statement in self._uncommitted:
            memory.execute(*statement)
        self._db, self.trouble, self._return_s = memory, in_words(error), time.monotonic() + self._return_every_s

    def _return_to_file(self) -> None:
        self._return_s = time.monotonic() + self._return_every_s
        with suppress(sqlite3.OperationalError):
            self._db.backup(self._file)
            self._db.close()
            self._db, self.trouble = self._file, None


class ServiceJournal(Journal):
    cure = "Move it away: only the notices that are still unsent are lost."

    def __init__(self, path: Path, return_every_s: float = 10) -> None:
        """`return_every_s`: how often a file that could not be written is tried again."""
        super().__init__(path)
        self._db.executescript(_HEARD)
        self._outlasting = _Outlasting(self._db, return_every_s)
        self._db = cast(sqlite3.Connection, self._outlasting)
        if int(self.settled("serve_version", str(VERSION))) > VERSION:
            self.close()
            raise StationError(f"{path}: a newer station-deploy wrote it. Upgrade this one.")
        self._with_heard = {row[0] for row in self._db.execute("SELECT DISTINCT station FROM heard")}

    @property
    def trouble(self) -> str | None:
        """Why it is only in memory."""
        return self._outlasting.trouble

    def add_heard(self, station: str, heard: Heard) -> None:
        if not heard.topic.startswith((topics.ALERTS, topics.GRADES)):  # of these, no history is kept
            self._db.execute("DELETE FROM heard WHERE station = ? AND topic = ?", (station, heard.topic))
        self._db.execute("INSERT INTO heard VALUES (NULL, ?, ?, ?, ?)", (station, *heard))
        self._db.execute(
            """DELETE FROM heard WHERE number IN (
                SELECT number FROM heard WHERE station = ? ORDER BY number DESC LIMIT -1 OFFSET ?)""",
            (station, _MOST_HEARD),
        )
        self._with_heard.add(station)

    def with_heard(self) -> set[str]:
        return self._with_heard

    def heard(self, station: str) -> tuple[int, list[Heard]]:
        """The station's oldest messages, and the number of the last of them."""
        sql = "SELECT number, topic, payload, is_state FROM heard WHERE station = ? ORDER BY number LIMIT ?"
        rows = self._db.execute(sql, (station, _HEARD_AT_ONCE)).fetchall()
        return rows[-1][0], [Heard(*row[1:]) for row in rows]

    def forget_heard(self, station: str, until_number: int) -> None:
        self._db.execute("DELETE FROM heard WHERE station = ? AND number <= ?", (station, until_number))
        if not self._db.execute("SELECT 1 FROM heard WHERE station = ?", (station,)).fetchone():
            self._with_heard.discard(station)
