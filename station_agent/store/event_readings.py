"""A store's readings as the event detector takes them: the usable ones, and a mark wherever there was maintenance."""

import sqlite3
from collections.abc import Mapping

from station_agent.events.detector import LARGEST, Readings, with_service
from station_agent.records import MAINTENANCE, usable
from station_agent.store import maintenance, queries
from station_agent.store.changes import Span


def read_record(db: sqlite3.Connection, ids: Mapping[str, int], start_ms: int, stop_ms: int) -> dict[str, Readings]:
    found = {number: Readings([], []) for number in ids.values()}
    serviced = {ids[name]: times for name, times in _periods_begun(db, ids, start_ms, stop_ms).items()}
    for time_ms, number, value, status, _ in queries.in_span(db, Span(start_ms, stop_ms, tuple(ids.values()))):
        if status & MAINTENANCE:
            serviced[number].append(time_ms)
        elif usable(status) and value is not None and abs(value) < LARGEST:
            found[number].times.append(time_ms)
            found[number].values.append(value)
    return {name: with_service(found[number], serviced[number]) for name, number in ids.items()}


def service_times(db: sqlite3.Connection, stop_ms: int) -> dict[str, list[int]]:
    """Each channel's marks, to go with a table that was read from this store."""
    names = {each.id: name for name, each in queries.channels(db).items()}
    found = _periods_begun(db, {name: number for number, name in names.items()}, queries.oldest_ms(db) or 0, stop_ms)
    for time_ms, number in db.execute("SELECT time, channel FROM corrected WHERE status & ?", (MAINTENANCE,)):
        found[names[number]].append(time_ms)
    return found


def _periods_begun(db: sqlite3.Connection, ids: Mapping[str, int], start_ms: int, stop_ms: int) -> dict[str, list[int]]:
    """A probe that is unplugged for cleaning gives no reading that could bear the mark."""
    begun = [period for period in maintenance.periods(db) if start_ms <= period.start_ms < stop_ms]
    return {name: [each.start_ms for each in begun if name in (each.channels or ids)] for name in ids}
