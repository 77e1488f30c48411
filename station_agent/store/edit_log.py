"""Who made each correction, rejection and dip, or took it back, and why. Entries are only ever added."""

import sqlite3
from typing import Literal

from msgspec import Struct, structs

from station_agent.store import corrections, maintenance
from station_agent.store.store import Store
from station_agent.times import END_OF_TIME_MS, now_ms

Kind = Literal["correction", "rejection", "dip"]
Name = tuple[Kind, int, str, int]  # what tells an edit from all others: its kind, number, channel and start


class Origin(Struct, frozen=True):
    """Where an edit comes from."""

    by: str = ""
    key: str = ""  # chosen by the office, which may send the same edit again; empty for one made on the station


class LogEntry(Struct, frozen=True):
    kind: Kind
    number: int  # of the correction or rejection; 0 for a dip
    channel: str
    start_ms: int
    stop_ms: int | None
    note: str
    undoes: bool = False
    time_ms: int = 0
    by: str = ""
    key: str = ""


class Edit(Struct, kw_only=True, omit_defaults=True):
    """A correction, rejection or dip as it stands now. One from before the log was kept has no author."""

    kind: Kind
    id: int = 0  # a dip has none
    channel: str
    followers: list[str] = []
    start_ms: int  # of a dip, its time
    stop_ms: int | None = None
    offset: float = 0.0
    drift: float = 0.0
    value: float | None = None  # of a dip
    sensor_value: float | None = None
    note: str = ""
    by: str = ""
    made_ms: int | None = None
    undone_ms: int | None = None
    undone_by: str = ""
    undone_note: str = ""

    @property
    def name(self) -> Name:
        return self.kind, self.id, self.channel, self.start_ms

    def concerns(self, channel: str | None) -> bool:
        return channel in (None, self.channel, *self.followers)


def add(store: Store, entry: LogEntry, origin: Origin) -> None:
    """Call it in the transaction that makes the edit, so that an edit is in the log if and only if it was made."""
    stop_ms = END_OF_TIME_MS if entry.stop_ms is None else entry.stop_ms
    what = (entry.kind, entry.undoes, entry.number, entry.start_ms, stop_ms)
    store.write(
        """INSERT INTO edit_log (time, kind, undoes, number, start, stop, note, author, key, channel)
        SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, id FROM channels WHERE name = ?""",
        (now_ms(), *what, entry.note, origin.by, origin.key, entry.channel),
    )


def adopt_lost(store: Store) -> None:
    """Make ordinary edits of those that only the office's copy had, where they have negative numbers."""
    ids = " UNION ALL ".join(f"SELECT id FROM {table}" for table in ("corrections", "maintenance", "edit_log"))
    (by,) = store.db.execute(
        f"SELECT max(max(id), 0) - min(id) + 1 FROM ({ids} UNION ALL SELECT number FROM edit_log)"
    ).fetchone()
    for table, other in (("corrections", "follows"), ("maintenance", "follows"), ("edit_log", "number")):
        for column in ("id", other):
            store.write(f"UPDATE {table} SET {column} = {column} + ? WHERE {column} < 0", (by,))


def entries(db: sqlite3.Connection) -> list[LogEntry]:
    """Oldest first."""
    sql = """SELECT kind, number, name, start, nullif(stop, ?), note, undoes, time, author, key
        FROM edit_log e JOIN channels c ON c.id = e.channel ORDER BY e.id"""
    return [LogEntry(*row) for row in db.execute(sql, (END_OF_TIME_MS,))]


def edits(db: sqlite3.Connection) -> list[Edit]:
    """The corrections by number, then the rejections and the dips by time. Those that were undone are included."""
    log = entries(db)
    found = {edit.name: edit for edit in (*_corrections(db), *_rejections(db, log), *_dips(db))}
    for entry in log:
        if not (edit := found.get((entry.kind, entry.number, entry.channel, entry.start_ms))):
            continue
        if entry.undoes:
            edit.undone_ms, edit.undone_by, edit.undone_note = entry.time_ms, entry.by, entry.note
        elif entry.kind == "dip":  # a later one for the same time has replaced the earlier
            edit.made_ms, edit.by = entry.time_ms, entry.by
        else:
            edit.by = edit.by or entry.by
    return list(found.values())


def _corrections(db: sqlite3.Connection) -> list[Edit]:
    times = {number: (made, undone) for number, made, undone in db.execute("SELECT id, made, undone FROM corrections")}
    return [
        Edit(
            kind="correction",
            made_ms=times[each.id][0],
            undone_ms=times[each.id][1],
            **{key: value for key, value in structs.asdict(each).items() if key != "undone"},
        )
        for each in corrections.corrections(db)
    ]


def _rejections(db: sqlite3.Connection, log: list[LogEntry]) -> list[Edit]:
    """One that was undone has left its table, so it is known from the log alone."""
    made_ms = dict(db.execute("SELECT id, rejected FROM maintenance").fetchall())
    found = {
        each.id: Edit(
            kind="rejection",
            id=each.id,
            channel=each.channels[0],
            followers=each.channels[1:],
            start_ms=each.start_ms,
            stop_ms=each.stop_ms,
            note=each.note,
            made_ms=made_ms[each.id],
        )
        for each in maintenance.periods(db, rejected=True)
        if each.channels
    }
    undone = {entry.number for entry in log if entry.kind == "rejection" and entry.undoes}
    for entry in log:
        if entry.kind == "rejection" and entry.number in undone and entry.number not in found:
            found[entry.number] = Edit(
                kind="rejection",
                id=entry.number,
                channel=entry.channel,
                start_ms=entry.start_ms,
                stop_ms=entry.stop_ms,
                note="" if entry.undoes else entry.note,
                made_ms=None if entry.undoes else entry.time_ms,
            )
    return sorted(found.values(), key=lambda edit: edit.start_ms)


def _dips(db: sqlite3.Connection) -> list[Edit]:
    return [
        Edit(
            kind="dip",
            channel=each.channel,
            start_ms=each.time_ms,
            value=each.value,
            sensor_value=each.sensor_value,
            note=each.note,
        )
        for each in corrections.dips(db)
    ]
