"""Dated corrections, and the tape readings that call for them."""

import sqlite3
from collections.abc import Iterator, Mapping

from msgspec import Struct

from station_agent.records import Reading
from station_agent.store.changes import Span, channel_filter
from station_agent.store.writer import Store
from station_agent.times import END_OF_TIME_MS, now_ms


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

    def amount(self, time_ms: int) -> float:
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
        if follows:
            found[follows].followers.append(name)
        else:
            found[number] = Correction(number, name, start_ms, stop_ms, shift, drift, note, undone is not None)
    return list(found.values())


def add(store: Store, correction: Correction, slopes: Mapping[int, float]) -> int:
    """`slopes` gives each channel's change per unit of the corrected one, which comes first."""
    first = None
    stop_ms = END_OF_TIME_MS if correction.stop_ms is None else correction.stop_ms
    for channel, slope in slopes.items():
        amounts = (correction.offset * slope, correction.drift * slope)
        added = store.write(
            """INSERT INTO corrections (channel, start, stop, shift, drift, note, made, follows)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            (channel, correction.start_ms, stop_ms, *amounts, correction.note, now_ms(), first),
        ).lastrowid
        first = first or added
    assert first is not None
    return first


def undo(store: Store, number: int) -> None:
    store.write("UPDATE corrections SET undone = ? WHERE coalesce(follows, id) = ?", (now_ms(), number))


def raw_readings(db: sqlite3.Connection, span: Span) -> Iterator[tuple[int, int, float | None, int]]:
    sql = f"SELECT * FROM raw_readings WHERE time >= ? AND time < ? AND {channel_filter(span.channels)} ORDER BY time"
    return db.execute(sql, (span.start_ms, span.stop_ms))


def rewrite_derived(store: Store, readings: list[tuple[int, Reading]]) -> None:
    """`readings` are in time order, each with its channel."""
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
    """A second dip for one time replaces the first, which is how a slip of the finger is mended."""
    store.write(
        "REPLACE INTO dips (time, channel, value, sensor_value, note) VALUES (?, ?, ?, ?, ?)",
        (dip.time_ms, channel, dip.value, dip.sensor_value, dip.note),
    )
