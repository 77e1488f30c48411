"""Dated corrections, and the tape readings that call for them."""

import sqlite3
from collections.abc import Iterator, Mapping

from msgspec import Struct, structs

from station_agent.records import Reading
from station_agent.store.changes import Span, channel_filter
from station_agent.store.store import Store
from station_agent.times import END_OF_TIME_MS, now_ms

_INSERT = """INSERT INTO corrections (id, channel, start, stop, shift, drift, note, made, follows)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""


class Correction(Struct):
    id: int
    channel: str
    start_ms: int
    stop_ms: int | None
    offset: float
    drift: float  # grows evenly from nothing at the start to this at the stop
    note: str
    undone: bool
    followers: list[str] = []

    def since(self, time_ms: int) -> "Correction":
        """The part of it from this time on, which must be before its end."""
        if time_ms <= self.start_ms:
            return self
        grown = self.amount(time_ms) - self.offset
        return structs.replace(self, start_ms=time_ms, offset=self.offset + grown, drift=self.drift - grown)

    def reaches(self, time_ms: int) -> bool:
        """Whether it ends after this time."""
        return self.stop_ms is None or self.stop_ms > time_ms

    def amount(self, time_ms: int) -> float:
        """What it adds to a reading at this time."""
        stop_ms = END_OF_TIME_MS if self.stop_ms is None else self.stop_ms
        share = (time_ms - self.start_ms) / (stop_ms - self.start_ms)
        return self.offset + self.drift * share if self.start_ms <= time_ms < stop_ms else 0.0


class Dip(Struct):
    channel: str
    time_ms: int
    value: float
    sensor_value: float | None  # as corrected when the dip was recorded
    note: str

    @property
    def difference(self) -> float | None:
        return None if self.sensor_value is None else round(self.value - self.sensor_value, 6) + 0.0


def corrections(db: sqlite3.Connection) -> list[Correction]:
    found: dict[int, Correction] = {}
    for follows, number, name, start_ms, stop_ms, shift, drift, note, undone in db.execute(
        """SELECT follows, k.id, name, start, nullif(stop, ?), shift, drift, note, undone
        FROM corrections k JOIN channels c ON c.id = k.channel ORDER BY k.id""",
        (END_OF_TIME_MS,),
    ):
        if follows in found:  # one whose leader is missing, as after a salvage, still applies, so it is listed
            found[follows].followers.append(name)
        else:
            found[number] = Correction(number, name, start_ms, stop_ms, shift, drift, note, undone is not None)
    return list(found.values())


def add(store: Store, correction: Correction, slopes: Mapping[int, float]) -> None:
    """Record a correction under its id, which must be above all others.

    `slopes` gives each channel's change per unit of the corrected one, which comes first.
    """
    stop_ms = END_OF_TIME_MS if correction.stop_ms is None else correction.stop_ms
    rows = [
        (channel, correction.start_ms, stop_ms, correction.offset * slope, correction.drift * slope)
        for channel, slope in slopes.items()
    ]
    _insert(store, correction.id, rows, correction.note)
    store.note_change(correction.start_ms, stop_ms, slopes)


def copy_until(store: Store, number: int, stop_ms: int, note: str, new_number: int) -> None:
    """Record the part of a correction before this time as a correction of its own."""
    sql = "SELECT channel, start, stop, shift, drift FROM corrections WHERE ? IN (id, follows) ORDER BY id"
    rows = [
        (channel, start_ms, stop_ms, shift, drift * (stop_ms - start_ms) / (end_ms - start_ms))
        for channel, start_ms, end_ms, shift, drift in store.db.execute(sql, (number,))
    ]
    _insert(store, new_number, rows, note)


def _insert(store: Store, number: int, rows: list[tuple[int, int, int, float, float]], note: str) -> None:
    """The first row is the operator's, and the others follow it."""
    for place, row in enumerate(rows):
        store.write(_INSERT, (number + place, *row, note, now_ms(), number if place else None))


def undo(store: Store, number: int) -> None:
    sql = "UPDATE corrections SET undone = ? WHERE ? IN (id, follows) RETURNING start, stop, channel"
    rows = store.write(sql, (now_ms(), number)).fetchall()
    store.note_change(rows[0][0], rows[0][1], [channel for _, _, channel in rows])


def raw_readings(db: sqlite3.Connection, span: Span) -> Iterator[tuple[int, int, float | None, int]]:
    sql = f"SELECT * FROM raw_readings WHERE time >= ? AND time < ? AND {channel_filter(span.channels)} ORDER BY time"
    return db.execute(sql, (span.start_ms, span.stop_ms))


def rewrite_derived(store: Store, readings: list[tuple[int, Reading]]) -> None:
    """Replace derived readings. They are in time order, each with its channel."""
    if readings:
        store.write_many(
            "UPDATE raw_readings SET value = ?, status = ? WHERE time = ? AND channel = ?",
            ((each.value, each.status, each.time_ms, channel) for channel, each in readings),
        )
        store.note_change(readings[0][1].time_ms, readings[-1][1].time_ms + 1, {channel for channel, _ in readings})


def dips(db: sqlite3.Connection) -> list[Dip]:
    sql = "SELECT name, time, value, sensor_value, note FROM dips JOIN channels ON id = channel ORDER BY time"
    return [Dip(*row) for row in db.execute(sql)]


def add_dip(store: Store, channel: int, dip: Dip) -> None:
    """Record a dip. A second one for the same time replaces the first, which is how a typing error is mended."""
    store.write(
        "REPLACE INTO dips (time, channel, value, sensor_value, note) VALUES (?, ?, ?, ?, ?)",
        (dip.time_ms, channel, dip.value, dip.sensor_value, dip.note),
    )
