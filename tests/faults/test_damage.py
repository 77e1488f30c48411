"""A damaged database is set aside, and all that can be read is recovered."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from station_agent.commands.alerts import Acknowledge
from station_agent.commands.control import ask_daemon
from station_agent.config.load import load_config
from station_agent.models.registry import Registry
from station_agent.store.database import channel_list, check_pages, is_damage
from station_agent.store.recovery import salvage as salvaging
from station_agent.store.recovery import swap
from station_agent.store.recovery.salvage import salvage
from station_agent.store.schema import PAGE_BYTES
from station_agent.store.state import SALVAGED, Entry
from station_agent.store.store import Store
from support.bundles import install, make_bundle
from support.faults import SOAK, T0, eventually, online, sooner
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, Writer, query

ROWS = 20_000
MOST_ON_A_PAGE = PAGE_BYTES // 15


def fill(config, rows=ROWS):
    """Readings up to T0, and an open alert that has been acknowledged. Returns its episode."""
    writer = Writer(config)
    store = writer.station.store
    for number in range(rows):
        store.add((T0 - rows + number) * 1000, 1, 28 + number / 1e6, 1)
    writer.take(T0 * 1000, level=27.0)
    episode = writer.station.alerts.acknowledge("low_level").episode
    writer.station.commit()
    store.close()
    return episode


def overwrite(path, at, size):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(random.Random(at).randbytes(size))


def cut(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def spoil_the_middle(path):
    overwrite(path, path.stat().st_size // 2 // PAGE_BYTES * PAGE_BYTES, 4 * PAGE_BYTES)


def root_of(path, table):
    return (query(path, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)[0][0] - 1) * PAGE_BYTES


def recovered(path):
    salvage(path)
    swap.swap_in(path)
    check_pages(path)


@pytest.fixture
def agent(make_agent, broker):
    return make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker)


def assert_carries_on(agent, office, episode, at_least):
    alert = office.expect("system.damaged", state="firing")
    kept = next(agent.database.parent.glob("station.damaged-*.db"))
    assert kept.name in alert["message"] and at_least <= alert["value"] <= ROWS + 1
    office.expect("/status", online=True)
    office.publish(TOPIC, {"ts": T0 + 1, "level": 28.0})
    resolved = office.expect("low_level", state="resolved")
    assert (resolved["episode"], resolved["acknowledged"]) == (episode, True)
    eventually(lambda: len(agent.values("level")), alert["value"] + 1, agent=agent)
    assert agent.query("PRAGMA integrity_check") == [("ok",)]
    return kept


@pytest.mark.parametrize(
    ("damage", "at_least"),
    [(lambda path: overwrite(path, 0, 4096), ROWS + 1), (lambda path: cut(path, path.stat().st_size // 2), ROWS // 3)],
    ids=["header destroyed", "cut short"],
)
def test_damage_found_at_the_start(agent, office, damage, at_least):
    episode = fill(agent.config)
    damage(agent.database)
    damaged = agent.database.read_bytes()
    online(agent, office)
    assert assert_carries_on(agent, office, episode, at_least).read_bytes() == damaged
    ask_daemon(load_config(agent.config), Acknowledge(rule="system.damaged"), dict)
    office.expect("system.damaged", state="resolved")
    agent.stop()


def test_damage_that_the_writer_runs_into(agent, office):
    episode = fill(agent.config)
    spoil_the_middle(agent.database)
    online(agent, office, prefix=sooner(jobs__upkeep__FIRST_RUN_S=0.5))  # the roll-ups read every reading
    assert "being recovered" in office.expect("system.unwritable", state="firing")["message"]
    assert_carries_on(agent, office, episode, ROWS - 4 * MOST_ON_A_PAGE)
    agent.stop()


def test_damage_that_only_a_job_runs_into(make_agent, broker, office, tmp_path):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, '[forecasts.level]\nmodel = "level"', broker=broker)
    episode = fill(agent.config)
    bundle = make_bundle(tmp_path / "level.bundle", details={"warm_up_from": "2025-01-01"})
    install(Registry(agent.database.with_name("models")), bundle)
    spoil_the_middle(agent.database)
    online(agent, office, prefix=sooner(jobs__upkeep__FIRST_RUN_S=999))
    assert "malformed" in office.expect("job.level", state="firing")["message"]
    assert_carries_on(agent, office, episode, ROWS - 4 * MOST_ON_A_PAGE)


def test_damage_that_only_the_regular_check_finds(agent, office):
    episode = fill(agent.config)
    overwrite(agent.database, root_of(agent.database, "forecast_log"), PAGE_BYTES)
    online(agent, office, prefix=sooner(jobs__upkeep__FIRST_CHECK_S=0))
    assert_carries_on(agent, office, episode, ROWS + 1)


def test_an_emptied_file_is_not_taken_for_a_new_one(agent):
    channel_list(agent.database).write_text("[]")
    cut(agent.database, 0)
    with pytest.raises(sqlite3.DatabaseError) as refusal:
        Store(agent.database)
    assert is_damage(refusal.value)


@pytest.fixture
def filled(make_agent):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker="mqtt://127.0.0.1:1")
    fill(agent.config, 4000)
    return agent.database


def test_every_row_of_every_table_comes_back_from_file_and_log(filled, tmp_path):
    def contents(path):
        tables = query(path, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'")
        own = " WHERE key NOT IN ('store_id', 'salvaged')"  # and `places` is made anew
        wheres = {"state": own, "changes": " WHERE stop"}
        return {
            table: query(path, f"SELECT * FROM {table}{wheres.get(table, '')}")
            for (table,) in tables
            if table != "places"
        }

    with closing(Store(filled)) as store:
        store.write("DELETE FROM raw_readings WHERE time < ?", ((T0 - 2000) * 1000,))
        store.put(Entry("long", str, ""), "水" * 3000)
        store.write("INSERT INTO raw_readings VALUES (-5, 1, NULL, 9), (-4, 1, -3, 321)")
        store.write("INSERT INTO conflicts VALUES (1, 1, 2.5, 1, 7, 0), (1, 1, NULL, 9, 7, 1), (2, 1, 3, 1, 7, 0)")
        store.write("INSERT INTO corrections VALUES (7, 1, 0, 9, 0.5, 0, '', 3, NULL, NULL)")
        store.write("INSERT INTO maintenance VALUES (3, NULL, 0, 9, 'cleaned', NULL, NULL), (4, 1, 0, 9, '', 3, 7)")
        store.write("INSERT INTO dips VALUES (5, 1, 2, NULL, 'tape')")
        store.write("INSERT INTO edit_log VALUES (1, 3, 'correction', 0, 7, 1, 0, 9, 'slipped', 'duty', '')")
        store.write("INSERT INTO changes VALUES (9, 1, 2, '[1]')")
        store.write("INSERT INTO hourly VALUES (1, 5, 2, 1.5, 1, 2, 2)")
        store.write("INSERT INTO hourly_extra VALUES (1, 5, 1024, 1, 0, NULL, 3, 2.5)")
        store.write("INSERT INTO outbox VALUES (NULL, 1, 'grades/q', randomblob(9000), 1)")
        store.write("INSERT INTO grade_log VALUES (1, 'q', 3, 2.5, 'do', 1)")
        store.write("INSERT INTO forecast_log VALUES ('f', '2026-01-01', 1, '2026-01-02', 1, 0.5, 2, 'm')")
        store.write("INSERT INTO receipts VALUES (1, 2, 3)")
        store.write("INSERT INTO overheard VALUES (1, 2, 3, 4)")
        store.commit()
        expected, copy = contents(filled), tmp_path / "station.db"
        for ending in ("", "-wal"):
            shutil.copy(f"{filled}{ending}", f"{copy}{ending}")
    assert all(expected.values()), "a new table needs a row in this test"
    overwrite(copy, 0, 100)
    recovered(copy)
    assert contents(copy) == expected


def test_channel_names_survive_the_loss_of_their_page(make_agent):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker="mqtt://127.0.0.1:1")
    fill(agent.config, 4000)
    agent.start().stop()
    for at in [root_of(agent.database, table) for table in ("channels", "raw_readings", "state")]:
        overwrite(agent.database, at, PAGE_BYTES)
    recovered(agent.database)
    assert len(agent.values("level")) > 4000 - MOST_ON_A_PAGE


def test_a_bad_page_anywhere_costs_only_its_own_rows_and_the_station_starts(filled):
    whole, rng = filled.read_bytes(), random.Random(0)
    rows = set(query(filled, "SELECT * FROM raw_readings"))
    pages = range(0, len(whole), PAGE_BYTES)
    for at in pages if SOAK else rng.sample(pages, 8):
        swap.remove(filled)
        filled.write_bytes(whole)
        overwrite(filled, at + rng.choice((0, 1)), PAGE_BYTES - 1)
        recovered(filled)
        found = set(query(filled, "SELECT * FROM raw_readings"))
        assert found <= rows and len(rows - found) <= MOST_ON_A_PAGE
        Writer(filled.parents[1] / "station.toml").station.store.close()


def test_without_room_for_all_the_newest_readings_and_the_alerts_are_recovered(filled, monkeypatch):
    new = filled.with_suffix(".recovering")
    room_bytes = filled.stat().st_size - 30_000
    monkeypatch.setattr(salvaging, "PAGES_A_COMMIT", 2)
    monkeypatch.setattr(salvaging.space, "spare_bytes", lambda _: room_bytes - new.stat().st_size)
    recovered(filled)
    ((count, newest_ms),) = query(filled, "SELECT count(*), max(time) FROM raw_readings")
    assert 1000 < count < 4000 and newest_ms == T0 * 1000
    assert query(filled, "SELECT topic FROM retained") == [("alerts/low_level",)]


def test_garbled_state_does_not_keep_the_station_from_starting(filled):
    with closing(sqlite3.connect(filled)) as db, db:
        db.execute("UPDATE state SET value = CAST(x'7bff' AS TEXT)")
        db.execute("UPDATE retained SET payload = replace(payload, 'episode', 'epi5ode')")
        db.execute("INSERT INTO retained VALUES ('alerts/other', '{\"id')")
    writer = Writer(filled.parents[1] / "station.toml")
    writer.take((T0 + 1) * 1000, level=27.0)
    assert writer.station.alerts.firing == {"low_level"}
    writer.station.store.close()


@pytest.mark.parametrize("renames", range(5))
def test_a_swap_that_is_cut_off_at_any_step_is_finished_at_the_next_start(filled, monkeypatch, renames):
    salvage(filled)
    rename, left = Path.rename, iter(range(renames))

    def failing(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing)
        Store(filled)
    with closing(Store(filled)) as store:
        name, count = SALVAGED.find(store.db)
    assert count == 4001 and filled.with_name(name).exists()
