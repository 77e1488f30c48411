"""Opening a table or a station's database for the event detector."""

from pathlib import Path

from station_agent.events.from_files.tables import History, Remark
from station_agent.files.reader import kind_of, read_table
from station_agent.files.table import ReadOptions
from station_agent.store import queries
from station_agent.store.database import snapshot
from station_agent.store.event_notes import NORMAL
from station_agent.store.event_readings import service_times


def open_history(path: Path, options: ReadOptions, remark: Remark) -> History:
    table = read_table(path, options)
    if kind_of(path) != "database":
        return History(table, options, remark)
    with snapshot(path) as db:
        return History(table, options, remark, service_times(db, (queries.newest_ms(db) or 0) + 1), NORMAL.read(db))
