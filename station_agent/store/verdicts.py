"""Where the rules keep what a restart must not lose. It is all in `state`, under keys with one prefix."""

import msgspec

from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.alerts.watch import Told
from station_agent.store.store import Store
from station_agent.times import DAY_MS, END_OF_TIME_MS

PREFIX = "alerts\n"  # no name holds a newline
_TOLD = f"{PREFIX}told\n"
_AFTER = "\x0b"  # sorts just after the newline, so it ends a range of keys
_KEPT_MS = OLDEST_TOLD_MS + DAY_MS
_NEIGHBOURS = 64  # more than one, because late readings can join several breaches into a long one


class StoredLedger:
    """A row for each breach that has been told, so that one more costs one small write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def around(self, rule: str, channel: str, first_ms: int, last_ms: int) -> list[Told]:
        start, stop = _keys(rule, channel)
        first, last = _key(start, first_ms), _key(start, last_ms + 1)
        before = self._read(start, first, f"DESC LIMIT {_NEIGHBOURS}")
        return before[::-1] + self._read(first, last, "") + self._read(last, stop, f"LIMIT {_NEIGHBOURS}")

    def newest(self, rule: str, channel: str) -> Told | None:
        return next(iter(self._read(*_keys(rule, channel), "DESC LIMIT 1")), None)

    def put(self, rule: str, *breaches: Told) -> None:
        """Also forgets the channel's oldest breaches, if no late reading can touch them any more."""
        if not breaches:
            return
        start, _ = _keys(rule, breaches[0].channel)
        rows = [(_key(start, told.at_ms), msgspec.json.encode(told).decode()) for told in breaches]
        self._store.write_many("REPLACE INTO state VALUES (?, ?)", rows)
        kept_from_ms = breaches[-1].at_ms - _KEPT_MS
        for old in self._read(start, _key(start, kept_from_ms), f"LIMIT {len(breaches) + 1}"):
            if old.last_ms < kept_from_ms:
                self._store.write("DELETE FROM state WHERE key = ?", (_key(start, old.at_ms),))

    def forget(self, rule: str) -> None:
        self._store.write("DELETE FROM state WHERE key > ? AND key < ?", (f"{_TOLD}{rule}\n", f"{_TOLD}{rule}{_AFTER}"))

    def _read(self, start: str, stop: str, order: str) -> list[Told]:
        sql = f"SELECT CAST(value AS BLOB) FROM state WHERE key >= ? AND key < ? ORDER BY key {order}"
        found = []
        for (value,) in self._store.db.execute(sql, (start, stop)).fetchall():
            try:
                found.append(msgspec.json.decode(value, type=Told))
            except (msgspec.DecodeError, UnicodeError):  # the card has garbled it; at worst a breach is told twice
                continue
        return found


def _keys(rule: str, channel: str) -> tuple[str, str]:
    """The prefix of the keys of a rule's breaches on a channel, and a key that sorts after them all."""
    return f"{_TOLD}{rule}\n{channel}\n", f"{_TOLD}{rule}\n{channel}{_AFTER}"


def _key(prefix: str, at_ms: int) -> str:
    return f"{prefix}{at_ms + END_OF_TIME_MS:019}"
