"""What `watch` has seen and what it has still to forward. A notice is queued in the commit that marks it as seen."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from station_agent.errors import StationError

_SEEN_KEPT = 200  # for each alert; far more than a broker repeats

_TABLES = """
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS seen (
    number INTEGER PRIMARY KEY, thread TEXT NOT NULL, id TEXT NOT NULL, UNIQUE (thread, id));
CREATE TABLE IF NOT EXISTS missing (station TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS unsent (
    number INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, thread TEXT NOT NULL,
    kind TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, tries INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS unsent_by_thread ON unsent (target, thread, number);
"""


class Letter(Struct, frozen=True):
    thread: str  # letters of one thread keep their order
    kind: str  # Apprise's: info, success, warning or failure
    title: str
    body: str


class Journal:
    def __init__(self, path: Path | None) -> None:
        """Without a path it is in memory."""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=0.2)
            self._db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_TABLES} COMMIT;")
        except sqlite3.Error as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "another `watch` is using it" if busy else error
            raise StationError(f"{path}: {cause}. Name another file with --state.") from None

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def settled(self, key: str, value: str) -> str:
        """The value kept under this key; the first time, this one."""
        self._db.execute("INSERT OR IGNORE INTO state VALUES (?, ?)", (key, value))
        return str(self._db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()[0])

    def knows(self, thread: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM seen WHERE thread = ?", (thread,)).fetchone())

    def is_new(self, thread: str, message_id: str) -> bool:
        """And marks it as seen."""
        if not self._db.execute("INSERT OR IGNORE INTO seen VALUES (NULL, ?, ?)", (thread, message_id)).rowcount:
            return False
        self._db.execute(
            """DELETE FROM seen WHERE number IN (
                SELECT number FROM seen WHERE thread = ? ORDER BY number DESC LIMIT -1 OFFSET ?)""",
            (thread, _SEEN_KEPT),
        )
        return True

    def missing(self) -> set[str]:
        return {row[0] for row in self._db.execute("SELECT station FROM missing")}

    def set_missing(self, station: str, missing: bool) -> None:
        sql = "REPLACE INTO missing VALUES (?)" if missing else "DELETE FROM missing WHERE station = ?"
        self._db.execute(sql, (station,))

    def post(self, letter: Letter, targets: Iterable[str]) -> None:
        self._db.executemany(
            "INSERT INTO unsent (target, thread, kind, title, body) VALUES (?, ?, ?, ?, ?)",
            [(target, letter.thread, letter.kind, letter.title, letter.body) for target in targets],
        )

    def readdress(self, targets: list[str]) -> None:
        """What waits for an address that is no longer listed, perhaps because it was wrong, goes to the new ones."""
        marks = ", ".join("?" * len(targets))
        orphans = f"FROM unsent WHERE target NOT IN ({marks})"
        known = set(self.settled("targets", "").split())
        sql = f"SELECT thread, kind, title, body {orphans} GROUP BY 1, 2, 3, 4 ORDER BY min(number)"
        for row in self._db.execute(sql, targets).fetchall():
            self.post(Letter(*row), [target for target in targets if target not in known])
        self._db.execute(f"DELETE {orphans}", targets)
        self._db.execute("REPLACE INTO state VALUES ('targets', ?)", (" ".join(targets),))

    def next_letter(self, target: str) -> tuple[int, Letter] | None:
        """The first of its thread that has been tried least, so that one which is always refused holds up no other."""
        row = self._db.execute(
            """SELECT number, thread, kind, title, body FROM unsent WHERE number IN (
                SELECT min(number) FROM unsent WHERE target = ? GROUP BY thread) ORDER BY tries, number LIMIT 1""",
            (target,),
        ).fetchone()
        return (row[0], Letter(*row[1:])) if row else None

    def tried(self, number: int, *, delivered: bool) -> None:
        sql = "DELETE FROM unsent" if delivered else "UPDATE unsent SET tries = tries + 1"
        self._db.execute(f"{sql} WHERE number = ?", (number,))
