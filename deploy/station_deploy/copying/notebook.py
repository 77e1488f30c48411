"""The tables that operators write: the station's rows, and beside them those that it has lost.

A lost row has a negative id. It gives way as soon as the station has the same edit again.
"""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from msgspec import structs

from station_agent.remote.pull.messages import Notebook
from station_agent.store import queries
from station_agent.store.edit_log import Edit
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.times import END_OF_TIME_MS, now_ms
from station_deploy.copying.channels import Numbers

Row = dict[str, Any]
Tables = dict[str, list[Row]]

# Dips have no id, so the lost ones are listed.
_LOST_DIPS = Entry("lost_dips", list[tuple[int, int]], [])
_SAME_EDIT: dict[str, Callable[[Row], tuple[Any, ...]]] = {
    "corrections": lambda row: (row["channel"], row["start"], row["shift"]),
    "maintenance": lambda row: (row["channel"], row["start"], row["rejected"] is None),
    "dips": lambda row: (row["channel"], row["time"]),
    "edit_log": lambda row: (row["channel"], row["time"], row["kind"], row["start"], row["undoes"]),
}
_ID_SPAN = 2**48
_KINDS: dict[str, tuple[type, ...]] = {"INTEGER": (int,), "REAL": (int, float), "TEXT": (str,)}


def read_tables(db: sqlite3.Connection) -> Tables:
    tables = {}
    for table in _SAME_EDIT:
        rows = db.execute(f"SELECT * FROM {table}")
        tables[table] = [
            {column[0]: value for column, value in zip(rows.description, row, strict=True)} for row in rows
        ]
    return tables


def replace_notebook(store: Store, notebook: Notebook, numbers: Numbers, lost: Tables) -> None:
    """`lost` is from `lost_rows` or `as_lost`."""
    sent = {table: _checked(store.db, table, rows) for table, rows in structs.asdict(notebook).items()}
    _write(store, renumbered(sent, numbers), lost)


def add_lost(store: Store, more: Tables) -> None:
    """Add the rows of an earlier copy, which are from `as_lost`."""
    own, lost = _own_and_lost(store.db)
    more = _shifted(_without(more, lost), min(_numbers(lost), default=0))
    _write(store, own, {table: lost[table] + more[table] for table in lost})


def undo_lost(store: Store, edit: Edit, by: str, note: str) -> None:
    """Take back a correction or rejection that only the copy has, and log it as the station would."""
    own, lost = _own_and_lost(store.db)
    if edit.kind == "correction":
        for row in lost["corrections"]:
            if edit.id in (row["id"], row["follows"]):
                row["undone"] = now_ms()
    else:
        lost["maintenance"] = [row for row in lost["maintenance"] if edit.id not in (row["id"], row["follows"])]
    entry = {
        "id": -1,  # the log is read in the order of its ids, so the others make room
        "time": now_ms(),
        "kind": edit.kind,
        "undoes": 1,
        "number": edit.id,
        "channel": queries.channels(store.db)[edit.channel].id,
        "start": edit.start_ms,
        "stop": END_OF_TIME_MS if edit.stop_ms is None else edit.stop_ms,
        "note": note,
        "author": by,
        "key": "",
    }
    lost["edit_log"] = [*(row | {"id": row["id"] - 1} for row in lost["edit_log"]), entry]
    _write(store, own, lost)


def _own_and_lost(db: sqlite3.Connection) -> tuple[Tables, Tables]:
    lost = lost_rows(db)
    return {table: [row for row in rows if row not in lost[table]] for table, rows in read_tables(db).items()}, lost


def lost_rows(db: sqlite3.Connection) -> Tables:
    dips = set(_LOST_DIPS.read(db))
    return {
        table: [row for row in rows if (row["id"] < 0 if "id" in row else _SAME_EDIT[table](row) in dips)]
        for table, rows in read_tables(db).items()
    }


def as_lost(tables: Tables, until_ms: int) -> Tables:
    """The rows with negative ids, and ending where the station lost them, since it no longer applies them."""
    lost = _shifted(tables, -1 - max(_numbers(tables), default=0))
    for table in ("corrections", "maintenance"):
        lost[table] = [row for row in lost[table] if row["start"] < until_ms]
        for row in lost[table]:
            if row["stop"] > until_ms:
                if "drift" in row:
                    row["drift"] *= (until_ms - row["start"]) / (row["stop"] - row["start"])
                row["stop"] = until_ms
    return lost


def renumbered(tables: Tables, numbers: Numbers) -> Tables:
    """With the copy's channel numbers. No channel means the whole station."""
    own: dict[int | None, int | None] = {None: None, **numbers}  # type: ignore[dict-item]
    return {
        table: [row | {"channel": own[row["channel"]]} for row in rows if row["channel"] in own]
        for table, rows in tables.items()
    }


def _numbers(tables: Tables) -> list[int]:
    """All that are in use. That of a rejection that was undone is left only in the log."""
    return [row.get(key, 0) for rows in tables.values() for row in rows for key in ("id", "number")]


def _shifted(tables: Tables, by: int) -> Tables:
    return {
        table: [row | {key: row[key] + by for key in ("id", "follows", "number") if row.get(key)} for row in rows]
        for table, rows in tables.items()
    }


def _without(tables: Tables, others: Tables) -> Tables:
    """The rows that none of the others replaces. A correction that goes takes its followers with it."""
    kept = {}
    for table, rows in tables.items():
        key_of, alike = _SAME_EDIT[table], defaultdict(list)
        for other in others[table]:
            alike[key_of(other)].append(other)
        kept[table] = [row for row in rows if not any(_replaces(other, row) for other in alike[key_of(row)])]
    leaders = {None, *(row["id"] for row in kept["corrections"])}
    return kept | {"corrections": [row for row in kept["corrections"] if row["follows"] in leaders]}


def _replaces(other: Row, row: Row) -> bool:
    """Of two rows that are alike by `_SAME_EDIT`. The other may be an earlier try, which a restore has brought back."""
    if "shift" in row:  # corrections add up, so two equal ones are never both applied, whatever the clock said
        return bool(other["made"] >= row["made"] or (other["undone"] is None and other["drift"] == row["drift"]))
    return row.get("rejected") is None or bool(other["stop"] >= row["stop"])


def _write(store: Store, own: Tables, lost: Tables) -> None:
    before, lost = _effects(store.db), _without(lost, own)
    for table, rows in own.items():
        store.write(f"DELETE FROM {table}")
        for row in lost[table] + rows:
            # The names in the statement are this database's own.
            store.write(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
    if lost["dips"] or _LOST_DIPS.find(store.db):
        store.put(_LOST_DIPS, [(row["channel"], row["time"]) for row in lost["dips"]])
    after, every_channel = _effects(store.db), [each.id for each in queries.channels(store.db).values()]
    for channel, start_ms, stop_ms, *_ in (before - after) + (after - before):
        store.note_change(start_ms, stop_ms, every_channel if channel is None else [channel])


def _effects(db: sqlite3.Connection) -> Counter[tuple[Any, ...]]:
    """All in these tables that decides how a reading reads."""
    return Counter(
        db.execute(
            """SELECT channel, start, stop, shift, drift FROM corrections WHERE undone IS NULL
            UNION ALL SELECT channel, start, stop, NULL, rejected IS NULL FROM maintenance"""
        )
    )


def _checked(db: sqlite3.Connection, table: str, rows: list[Row]) -> list[Row]:
    """With exactly the table's columns. One that only a newer station has is left out."""
    columns = {row[1]: (_KINDS[row[2]], row[3] or row[5]) for row in db.execute(f"PRAGMA table_info({table})")}
    checked = [{name: row.get(name) for name in columns} for row in rows]
    for row in checked:
        for name, (kinds, required) in columns.items():
            value = row[name]
            fits = isinstance(value, kinds) and not (isinstance(value, float) and not math.isfinite(value))
            if not (fits or (value is None and not required)):
                raise ValueError(f"a row of its {table} has a wrong '{name}'")
    return [row | _positive(row) for row in checked]


def _positive(row: Row) -> Row:
    """A station has negative ids only if a copy was put in its database's place by hand. They are no lost rows."""
    keys = ("id", "follows") if row.get("kind") in (None, "dip") else ("id", "number")
    return {key: row[key] % _ID_SPAN or _ID_SPAN for key in keys if row.get(key) is not None}
