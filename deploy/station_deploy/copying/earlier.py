"""What a station has lost by a restore or a new database. The copy goes on showing it."""

import logging
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from station_agent.durable import sync_folder
from station_agent.errors import StationError
from station_agent.store import queries
from station_agent.store.database import connect_read_only, snapshot
from station_agent.store.space import database_bytes
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, from_ms, now_ms
from station_deploy.copying import channels, logs, notebook
from station_deploy.copying.readings import INHERITED, note_changes
from station_deploy.copying.store import check_room

log = logging.getLogger(__name__)

_TAKEN_IN = Entry("earlier_copies", list[str], [])  # the files in earlier/ whose content the copy has, or are damaged
_SLICE_ROWS = 50_000


def inherit(store: Store) -> notebook.Tables:
    """Count all that the copy holds as lost, until the station sends it again. Returns its notebook in that form."""
    until_ms = _end_ms(store.db)
    store.write(INHERITED)
    store.write("INSERT OR IGNORE INTO inherited SELECT time, channel FROM raw_readings WHERE time < ?", (until_ms,))
    return notebook.as_lost(notebook.read_tables(store.db), until_ms)


def take_in_earlier(store: Store, path: Path) -> None:
    """Add what is only in the copies that version 0.1.0 set aside."""
    taken_in = _TAKEN_IN.read(store.db)
    for file in reversed(_earlier_files(path)):
        if file.name not in taken_in:
            if _is_sound(file):
                with closing(connect_read_only(file)) as earlier:
                    _take_in(store, earlier)
            store.put(_TAKEN_IN, taken_in := [*taken_in, file.name])


def _earlier_files(path: Path) -> list[Path]:
    """Oldest first. An id may hold dots, so the name's beginning is not enough."""
    found = path.with_name("earlier").glob(f"{path.stem}.*.db")
    return sorted(each for each in found if re.fullmatch(r"\d{8}T\d{6}\.\d+", each.stem.removeprefix(f"{path.stem}.")))


def _is_sound(file: Path) -> bool:
    """A damaged one must not keep the station from being pulled."""
    try:
        with snapshot(file) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
    except StationError as error:
        log.warning("%s Its readings are not shown.", error)
        return False


def _take_in(store: Store, earlier: sqlite3.Connection) -> None:
    numbers = channels.adopt_former(store, earlier.execute("SELECT * FROM channels").fetchall())
    until_ms = _end_ms(earlier)
    store.write(INHERITED)
    store.write("CREATE TEMP TABLE former (time, channel, value, status)")
    rows = earlier.execute("SELECT * FROM raw_readings WHERE time < ?", (until_ms,))
    absent = "former r WHERE NOT EXISTS (SELECT 1 FROM raw_readings o WHERE o.time = r.time AND o.channel = r.channel)"
    while some := rows.fetchmany(_SLICE_ROWS):
        own = ((time, numbers[channel], *rest) for time, channel, *rest in some if channel in numbers)
        store.write_many("INSERT INTO former VALUES (?, ?, ?, ?)", own)
        note_changes(store, absent)
        store.write(f"INSERT OR IGNORE INTO inherited SELECT time, channel FROM {absent}")
        store.write(f"INSERT INTO raw_readings SELECT * FROM {absent}")
        store.write("DELETE FROM former")
    store.write("DROP TABLE former")
    notebook.add_lost(store, notebook.as_lost(notebook.renumbered(notebook.read_tables(earlier), numbers), until_ms))
    logs.add_earlier_alerts(store, earlier)
    logs.add_grades(store, earlier.execute("SELECT * FROM grade_log").fetchall())


def _end_ms(db: sqlite3.Connection) -> int:
    """Just after the last reading. What is dated later than now is a plan, and only the station's plans count."""
    newest_ms = queries.newest_ms(db, now_ms())
    return BEGINNING_MS if newest_ms is None else newest_ms + 1


def set_aside(store: Store, path: Path) -> Path:
    """Keep the copy as it was last committed, since the station's values replace its own where the two differ.

    One such file a day is enough, and a station that says at every pull that it is new must not fill the disk.
    """
    kept = path.with_name("earlier") / f"{path.stem}.{from_ms(now_ms()):%Y%m%dT%H%M%S.%f}.db"
    if todays := [each for each in _earlier_files(path) if each.name.startswith(kept.name.rpartition("T")[0])]:
        return todays[0]
    check_room(path, needed_bytes=2 * database_bytes(store.db))
    store.put(_TAKEN_IN, [*_TAKEN_IN.read(store.db), kept.name])
    kept.parent.mkdir(exist_ok=True)
    partial = kept.with_name(f".{path.stem}.partial")
    partial.unlink(missing_ok=True)
    with closing(connect_read_only(path)) as source, closing(sqlite3.connect(partial)) as target:
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
    partial.replace(kept)
    sync_folder(kept.parent)
    return kept
