"""What a released feed stored opens whole. The files in tests/released never change; a new version adds its own."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from station_agent.errors import StationError
from station_agent.store.changes import Cursor
from station_deploy.office.feeds import ledger
from station_deploy.office.feeds.ledger import Ledger, Position, State
from station_deploy.office.feeds.postgres import schema
from station_deploy.office.feeds.sensorthings.feed import SensorThingsFeed
from station_deploy.office.feeds.sensorthings.settings import read_sensorthings
from support.feeds import MAY_MS, small_copy
from support.postgres import needs_postgres

RELEASED = Path(__file__).parents[3] / "released"


def test_the_current_versions_have_their_files():
    assert (RELEASED / f"feed-ledger-{ledger.VERSION}.db").exists()
    assert (RELEASED / f"feed-postgresql-{schema.VERSION}.sql").exists()


def test_a_ledger_of_version_1(tmp_path):
    settings = read_sensorthings({"url": "http://127.0.0.1/v1.1", "stations": {"river": {"level": 12}}}, tmp_path)
    with closing(Ledger(Path(shutil.copy(RELEASED / "feed-ledger-1.db", tmp_path)))) as kept:
        [track] = SensorThingsFeed(settings, kept).tracks("river")
        assert track.position() == Position("0123456789abcdef 1 None False", 2, Cursor(MAY_MS + 5, 7, (8, MAY_MS)), 9)
        sent = [(each.content, each.state) for each in kept.sent(track.number, 0, 2 * MAY_MS).values()]
        assert sent == [(1.5, State.CONFIRMED), (2.5, State.UNSURE), (None, State.STALE), (4.5, State.FOREIGN)]
        assert kept.next_number("qn", 0) > MAY_MS


def test_a_ledger_that_is_newer_or_damaged_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer.db")) as db:
        db.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged.db").write_bytes(b"not a database" * 100)
    for name, words in (("newer.db", "Upgrade this one"), ("damaged.db", "cannot be used")):
        with pytest.raises(StationError, match=words):
            Ledger(tmp_path / name).enrol("any", 0)


@needs_postgres
def test_a_postgresql_schema_of_version_1(tmp_path, feed, pg):
    pg.query((RELEASED / "feed-postgresql-1.sql").read_text())
    for station in ("old", "new"):
        small_copy(tmp_path, station, hours=2)
    assert feed(pg.table.replace(pg.schema, "released")).run() == {}
    sql = "SELECT station, sum(value) FROM released.usable_readings WHERE channel = 'level' GROUP BY 1 ORDER BY 1"
    assert pg.query(sql) == [("new", 36), ("old", 36)]
