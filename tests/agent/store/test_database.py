import sqlite3
from contextlib import closing
from datetime import date

import pytest

from station_agent.errors import InputError
from station_agent.store import schema
from station_agent.store.daily import cached_daily, read_daily
from station_agent.store.migrate import migrate
from station_agent.store.store import Store
from station_agent.times import DAY_MS, HOUR_MS
from support.station import LEVEL, SONDE, query

MIDNIGHT = 1_767_196_800_000  # 2026-01-01 in Shanghai
RAIN = '[channels.rain]\nsource = "sonde"\nfield = "rain"\nunit = "mm"\naggregate = "sum"'


def test_a_new_database_is_versioned_durable_and_keyed_by_time(tmp_path):
    with closing(Store(tmp_path / "station.db")) as store:
        settings = [
            store.db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("user_version", "journal_mode", "synchronous", "page_size")
        ]
        assert settings == [schema.VERSION, "wal", 2, schema.PAGE_BYTES]
        assert store.db.execute("SELECT name FROM _sqlite_migrations").fetchall() == [(name,) for name in schema.STEPS]
        assert (
            store.db.execute("SELECT sql FROM sqlite_master WHERE name = 'raw_readings'")
            .fetchone()[0]
            .endswith("WITHOUT ROWID")
        )


def test_a_migration_that_fails_leaves_the_database_as_it_was(tmp_path, monkeypatch):
    migrate(tmp_path / "station.db")
    monkeypatch.setitem(schema.STEPS, "broken", ["DROP TABLE dips", "NOT SQL"])
    with pytest.raises(sqlite3.OperationalError):
        migrate(tmp_path / "station.db")
    assert query(tmp_path / "station.db", "SELECT count(*), (SELECT * FROM pragma_user_version) FROM dips") == [
        (0, schema.VERSION)
    ]


def test_a_database_from_a_newer_release_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "station.db")) as db:
        db.execute("PRAGMA user_version = 999")
    with pytest.raises(InputError, match="newer station-agent"):
        Store(tmp_path / "station.db")


def test_the_unit_can_change_only_while_the_channel_has_no_readings(make_writer):
    writer = make_writer(SONDE, LEVEL)
    writer.path.write_text(writer.path.read_text().replace('"m"', '"cm"'))
    writer.restart()
    writer.take(MIDNIGHT, level=1.0)
    writer.path.write_text(writer.path.read_text().replace('"cm"', '"m"'))
    with pytest.raises(InputError, match="stored readings are in 'cm'"):
        writer.restart()


def fill(writer, hours):
    for hour in hours:
        writer.take(MIDNIGHT + hour * HOUR_MS, level=float(hour // 24), rain=1.0)


def test_days_are_the_station_s_with_means_for_levels_and_sums_for_rain(make_writer):
    writer = make_writer(SONDE, LEVEL, RAIN)
    fill(writer, range(24 * 30 + 1))
    writer.take(MIDNIGHT + 1, level=9999.0)
    days, kinds = read_daily(writer.station.config.database, None, "00:00")
    assert days["level"] == {date(2026, 1, 1 + day): day for day in range(30)}
    assert days["rain"] == {date(2026, 1, 1 + day): 24 for day in range(30)}
    assert kinds == {"level": ("m", "mean"), "rain": ("mm", "sum")}


def test_cached_days_follow_late_data_and_corrections(make_writer, tmp_path):
    writer = make_writer(SONDE, LEVEL, RAIN)
    store, path = writer.station.store, writer.station.config.database

    def check():
        store.settle()
        store.commit()
        cached = cached_daily(path, ["level", "rain"], "00:00", date(2026, 1, 1), tmp_path / "cache" / "days.json")
        assert cached == read_daily(path, None, "00:00")[0]
        return cached["level"]

    fill(writer, [*range(48), *range(72, 200)])
    assert date(2026, 1, 3) not in check()
    fill(writer, range(200, 300))
    check()
    fill(writer, range(48, 72))
    assert check()[date(2026, 1, 3)] == 2
    store.write("INSERT INTO corrections VALUES (1, 1, ?, ?, 0.5, 0, '', 0, NULL, NULL)", (MIDNIGHT, MIDNIGHT + DAY_MS))
    store.note_change(MIDNIGHT, MIDNIGHT + DAY_MS, [1])
    assert check()[date(2026, 1, 1)] == 0.5
