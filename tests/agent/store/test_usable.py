"""Usable means the same in Python, in the store's SQL, in the view, in an export and on the `readings` topic."""

import csv
from datetime import UTC

from station_agent import records
from station_agent.records import FLAG_WORDS, GOOD, MAINTENANCE, MARKS, REJECTED, marks_of, usable
from station_agent.store import maintenance, queries
from station_agent.store.changes import Span
from station_agent.store.export import readings_csv
from station_agent.store.schema import USABLE_SQL
from station_agent.store.store import Store
from station_agent.uplink.readings import batch

STATUSES = [marks | flag for marks in range(0, 2 * max(MARKS), 16) for flag in FLAG_WORDS]


def store_of(statuses):
    store = Store(None)
    store.register_channels({"level": ("m", "mean"), "ph": ("", "mean")})
    for at, status in enumerate(statuses):
        store.add(at, 1, 1.0, status)
    return store


def test_every_status_is_judged_alike_everywhere():
    db, span = store_of(STATUSES).db, Span(0, len(STATUSES))
    wanted = list(map(usable, STATUSES))
    assert [bool(each) for (each,) in db.execute(f"SELECT {USABLE_SQL} FROM corrected")] == wanted
    flags = list(map(records.shown_flag, STATUSES))
    assert [flag < 4 for flag in flags] == wanted
    remarks = [" ".join(marks_of(status)) for status in STATUSES]
    assert db.execute("SELECT flag, remarks FROM readings").fetchall() == list(zip(flags, remarks, strict=True))
    assert [int(row["flag"]) for row in csv.DictReader("".join(readings_csv(db, span, UTC)).splitlines())] == flags
    assert [row.flags.get("level", 1) for row in batch(db, span, "s", UTC).readings] == flags


def test_periods_mark_the_readings_that_they_cover():
    store = store_of([GOOD] * 5)
    maintenance.add(store, 1, 3, [], "visit")
    maintenance.add_rejection(store, 2, {1: 4}, "fouled")
    maintenance.add_rejection(store, 0, {2: 9}, "another channel")
    marks = [each.status - GOOD for each in queries.latest(store.db, 1, 5)]
    assert marks == [0, MAINTENANCE, MAINTENANCE | REJECTED, REJECTED, 0]
    assert [queries.amendments(store.db, 1, at)[1] for at in range(5)] == list(map(bool, marks))
    assert queries.amended_until_ms(store.db, 1) == 4
    assert [each.note for each in maintenance.periods(store.db)] == ["visit"]
