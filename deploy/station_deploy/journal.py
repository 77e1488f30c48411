"""What `watch` has seen and what it has still to forward. A notice is queued in the commit that marks it as seen."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, structs

from station_agent.errors import StationError

_SEEN_KEPT = 200  # ids for each rule of each station: far more than a broker repeats

_TABLES = """
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS seen (
    number INTEGER PRIMARY KEY, thread TEXT NOT NULL, id TEXT NOT NULL, UNIQUE (thread, id));
CREATE TABLE IF NOT EXISTS missing (station TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS surveyed (station TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS rules (
    station TEXT NOT NULL, rule TEXT NOT NULL, id TEXT NOT NULL, episode TEXT NOT NULL, firing INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL, PRIMARY KEY (station, rule));
CREATE TABLE IF NOT EXISTS unsent (
    number INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, thread TEXT NOT NULL,
    kind TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, tries INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS unsent_by_thread ON unsent (target, thread, number);
"""


_CAUSES = {
    sqlite3.SQLITE_BUSY: "another `watch` is using it",
    sqlite3.SQLITE_NOTADB: "it is not a state file of `watch`",
    sqlite3.SQLITE_ERROR: "it is not a state file of `watch`",
    sqlite3.SQLITE_CORRUPT: "it is damaged",
    sqlite3.SQLITE_FULL: "the disk is full",
}


def in_words(error: sqlite3.Error) -> str:
    """Why a state file cannot be used."""
    return _CAUSES.get(error.sqlite_errorcode & 0xFF, "it cannot be opened or written")


class Letter(Struct, frozen=True):
    """A notice as it goes to a notification service."""

    thread: str  # station/rule. Letters of one thread keep their order
    kind: str  # Apprise's: info, success, warning or failure
    title: str
    body: str


class RuleState(Struct, frozen=True):
    """A rule's present state, from its last message. A late episode that passes while another is open is left out."""

    id: str
    episode: str
    firing: bool
    acknowledged: bool


class Journal:
    cure = "Name another file with --state."

    def __init__(self, path: Path | None) -> None:
        """Without a path it is in memory."""
        self.written_ms = int(path.stat().st_mtime * 1000) if path and path.exists() else 0  # by an earlier run
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=0.2)
            self._db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_TABLES} COMMIT;")
        except sqlite3.Error as error:
            raise StationError(f"{path}: {in_words(error)}. {self.cure}") from None

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def find(self, key: str) -> str | None:
        row = self._db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: str) -> None:
        self._db.execute("REPLACE INTO state VALUES (?, ?)", (key, value))

    def settled(self, key: str, value: str) -> str:
        """The value kept under this key. If there is none, `value` is kept and returned."""
        if (found := self.find(key)) is None:
            self.put(key, found := value)
        return found

    def knows(self, thread: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM seen WHERE thread = ?", (thread,)).fetchone())

    def is_new(self, thread: str, message_id: str) -> bool:
        """Mark the id as seen, and return whether this is the first time."""
        if not self._db.execute("INSERT OR IGNORE INTO seen VALUES (NULL, ?, ?)", (thread, message_id)).rowcount:
            return False
        self._db.execute(
            """DELETE FROM seen WHERE number IN (
                SELECT number FROM seen WHERE thread = ? ORDER BY number DESC LIMIT -1 OFFSET ?)""",
            (thread, _SEEN_KEPT),
        )
        return True

    def rule_state(self, station: str, rule: str) -> RuleState | None:
        return self._rule_states("station = ? AND rule = ?", station, rule).get(rule)

    def open_rules(self, station: str) -> dict[str, RuleState]:
        return self._rule_states("station = ? AND firing", station)

    def set_rule_state(self, station: str, rule: str, state: RuleState) -> None:
        self._db.execute("REPLACE INTO rules VALUES (?, ?, ?, ?, ?, ?)", (station, rule, *structs.astuple(state)))

    def _rule_states(self, condition: str, *values: str) -> dict[str, RuleState]:
        rows = self._db.execute(f"SELECT rule, id, episode, firing, acknowledged FROM rules WHERE {condition}", values)
        return {row[0]: RuleState(row[1], row[2], bool(row[3]), bool(row[4])) for row in rows}

    def surveyed(self) -> set[str]:
        """The stations whose retained alerts have been read at least once."""
        return {row[0] for row in self._db.execute("SELECT station FROM surveyed")}

    def is_surveyed(self, station: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM surveyed WHERE station = ?", (station,)).fetchone())

    def set_surveyed(self, station: str, surveyed: bool) -> None:
        sql = "INSERT OR IGNORE INTO surveyed VALUES (?)" if surveyed else "DELETE FROM surveyed WHERE station = ?"
        self._db.execute(sql, (station,))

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
        """Pass the letters of an address that is no longer listed, perhaps because it was wrong, to the new ones."""
        marks = ", ".join("?" * len(targets))
        orphans = f"FROM unsent WHERE target NOT IN ({marks})"
        known = set(self.settled("targets", "").split())
        sql = f"SELECT thread, kind, title, body {orphans} GROUP BY 1, 2, 3, 4 ORDER BY min(number)"
        for row in self._db.execute(sql, targets).fetchall():
            self.post(Letter(*row), [target for target in targets if target not in known])
        self._db.execute(f"DELETE {orphans}", targets)
        self.put("targets", " ".join(targets))

    def next_letter(self, target: str) -> tuple[int, Letter] | None:
        """The letter to send next, and its number.

        Of the threads' first letters it is the one tried least, so one that is always refused holds up no other thread.
        """
        row = self._db.execute(
            """SELECT number, thread, kind, title, body FROM unsent WHERE number IN (
                SELECT min(number) FROM unsent WHERE target = ? GROUP BY thread) ORDER BY tries, number LIMIT 1""",
            (target,),
        ).fetchone()
        return (row[0], Letter(*row[1:])) if row else None

    def tried(self, number: int, *, delivered: bool) -> None:
        sql = "DELETE FROM unsent" if delivered else "UPDATE unsent SET tries = tries + 1"
        self._db.execute(f"{sql} WHERE number = ?", (number,))
