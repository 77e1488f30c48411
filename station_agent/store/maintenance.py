"""Periods whose readings are set aside: a probe or the station was being serviced, or an operator rejected them."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo

from msgspec import Struct

from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, iso, now_ms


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


def periods(db: sqlite3.Connection, *, rejected: bool = False) -> list[Period]:
    """The maintenance periods, or the rejections, oldest first.

    A period is a row for its first channel, and a row that follows it for each of the others.
    """
    found: dict[int, Period] = {}
    for number, start_ms, stop_ms, name, note in db.execute(
        """SELECT coalesce(m.follows, m.id), start, stop, name, note
        FROM maintenance m LEFT JOIN channels c ON c.id = m.channel
        WHERE (rejected IS NOT NULL) = ? ORDER BY m.id""",
        (rejected,),
    ):
        period = found.setdefault(number, Period(number, start_ms, stop_ms, [], note))
        period.channels += [name] if name else []
    return sorted(found.values(), key=lambda period: period.start_ms)


def add(store: Store, start_ms: int, stop_ms: int, channels: Sequence[int], note: str) -> int:
    """Record maintenance of these channels, or with none of the whole station, and return its number."""
    return _add(store, start_ms, [(channel, stop_ms) for channel in channels] or [(None, stop_ms)], note, None)


def add_rejection(
    store: Store, start_ms: int, stops_ms: Mapping[int, int], note: str, number: int | None = None
) -> int:
    """Record a rejection and return its number. `stops_ms` is by channel, the one that was named first."""
    return _add(store, start_ms, stops_ms.items(), note, now_ms(), number)


def _add(
    store: Store,
    start_ms: int,
    stops_ms: Iterable[tuple[int | None, int]],
    note: str,
    rejected_ms: int | None,
    number: int | None = None,
) -> int:
    first = None
    sql = "INSERT INTO maintenance (id, channel, start, stop, note, follows, rejected) VALUES (?, ?, ?, ?, ?, ?, ?)"
    for channel, stop_ms in stops_ms:
        row = (None if first else number, channel, start_ms, stop_ms, note, first, rejected_ms)
        added = store.write(sql, row).lastrowid
        first = first or added
    assert first is not None
    _note_change(store, first, start_ms)
    return first


def cut_short(store: Store, number: int, stop_ms: int) -> None:
    _note_change(store, number, stop_ms)
    store.write("UPDATE maintenance SET stop = ? WHERE coalesce(follows, id) = ?", (stop_ms, number))


def move(store: Store, number: int, start_ms: int, by_ms: int) -> None:
    """Re-date a period. A number can be used again, so one that does not start at `start_ms` is left alone."""
    _note_change(store, number, BEGINNING_MS)
    sql = """UPDATE maintenance SET start = start + ?1, stop = stop + ?1
        WHERE coalesce(follows, id) = ?2 AND start = ?3 AND rejected IS NULL"""
    store.write(sql, (by_ms, number, start_ms))
    _note_change(store, number, BEGINNING_MS)


def remove(store: Store, number: int) -> None:
    _note_change(store, number, BEGINNING_MS)
    store.write("DELETE FROM maintenance WHERE coalesce(follows, id) = ?", (number,))


def _note_change(store: Store, number: int, since_ms: int) -> None:
    """Record that the period's readings from this time on read differently."""
    rows = store.db.execute(
        """SELECT max(start, ?), stop, c.id FROM maintenance m JOIN channels c ON c.id = coalesce(m.channel, c.id)
        WHERE coalesce(follows, m.id) = ?""",
        (since_ms, number),
    ).fetchall()
    if rows:
        starts_ms, stops_ms, channels = zip(*rows, strict=True)
        store.note_change(min(starts_ms), max(stops_ms), channels)
