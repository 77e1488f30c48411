"""Periods in which a probe, or the whole station, was being serviced."""

import sqlite3
from collections.abc import Sequence
from datetime import tzinfo

from msgspec import Struct

from station_agent.store.writer import Store
from station_agent.times import iso


class Period(Struct):
    id: int
    start_ms: int
    stop_ms: int
    channels: list[str]  # none: the whole station
    note: str

    @property
    def subject(self) -> str:
        return ", ".join(self.channels) or "the whole station"

    def describe(self, zone: tzinfo) -> str:
        return f"{self.subject} from {iso(self.start_ms, zone)} until {iso(self.stop_ms, zone)}"


def periods(db: sqlite3.Connection) -> list[Period]:
    """Oldest first. A period is a row for its first channel, and a row that follows it for each of the others."""
    found: dict[int, Period] = {}
    for number, start_ms, stop_ms, name, note in db.execute(
        """SELECT coalesce(m.follows, m.id), start, stop, name, note
        FROM maintenance m LEFT JOIN channels c ON c.id = m.channel ORDER BY start, m.id"""
    ):
        period = found.setdefault(number, Period(number, start_ms, stop_ms, [], note))
        period.channels += [name] if name else []
    return list(found.values())


def add(store: Store, start_ms: int, stop_ms: int, channels: Sequence[int | None], note: str) -> int:
    first = None
    for channel in [*channels] or [None]:
        sql = "INSERT INTO maintenance (channel, start, stop, note, follows) VALUES (?, ?, ?, ?, ?)"
        added = store.write(sql, (channel, start_ms, stop_ms, note, first)).lastrowid
        first = first or added
    assert first is not None
    return first


def cut_short(store: Store, number: int, stop_ms: int) -> None:
    store.write("UPDATE maintenance SET stop = ? WHERE coalesce(follows, id) = ?", (stop_ms, number))


def remove(store: Store, number: int) -> None:
    store.write("DELETE FROM maintenance WHERE coalesce(follows, id) = ?", (number,))
