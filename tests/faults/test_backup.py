"""backup and restore, through the commands."""

import sqlite3
from contextlib import closing

import pytest

from station_agent.commands.backup import back_up, restore
from station_agent.config.load import load_config
from station_agent.errors import InputError, StationError
from support.broker import needs_mosquitto
from support.faults import T0, eventually, online
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, UNUSED_BROKER, Writer, query

IDENTITY = "SELECT value FROM state WHERE key = 'store_id'"


def levels(path):
    return [row[0] for row in query(path, "SELECT value FROM readings ORDER BY time")]


@needs_mosquitto  # it keeps messages for a client that is away
def test_both_work_beside_the_running_agent(make_agent, broker, office, tmp_path):
    agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office)
    office.publish(TOPIC, {"ts": T0, "level": 28.0})
    agent.wait_for_rows(1)
    (tmp_path / "usb").mkdir()
    assert "readings up to 2026-01-01T08:00:00+08:00" in agent.command("backup", tmp_path / "usb").stdout
    (backup,) = (tmp_path / "usb").iterdir()
    office.publish(TOPIC, {"ts": T0 + 1, "level": 27.0})
    episode, untouched = office.expect("low_level")["episode"], backup.read_bytes()

    said = agent.command("restore", backup).stdout
    (kept,) = agent.database.parent.glob("station.replaced-*.db")
    assert kept.name in said and levels(kept) == [28, 27]
    office.publish(TOPIC, {"ts": T0 + 2, "level": 28.5})
    assert office.expect("low_level", state="resolved", unsaved=False)["episode"] == episode
    eventually(lambda: agent.values("level"), [28, 28.5])
    assert agent.query(IDENTITY) != query(backup, IDENTITY) and backup.read_bytes() == untouched
    assert not office.messages("system.unwritable")
    agent.stop()


@pytest.fixture
def backed_up(make_agent, tmp_path):
    """A stopped station's configuration, and a backup made before its last reading."""
    path = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=UNUSED_BROKER).config
    writer = Writer(path)
    for second in range(300):
        writer.take((T0 + second) * 1000, level=28.0)
    back_up(writer.station.config, tmp_path / "backup.db")
    writer.take((T0 + 300) * 1000, level=27.0)
    writer.station.store.close()
    return load_config(path), tmp_path / "backup.db"


@pytest.mark.parametrize("present", ["whole", "damaged", "gone"])
def test_a_stopped_station_is_restored_whatever_became_of_its_database(backed_up, present):
    config, backup = backed_up
    if present == "damaged":
        config.database.write_bytes(b"x" * 5000)
    elif present == "gone":
        config.database.unlink()
    _, kept = restore(config, backup, other_station=False)
    assert levels(config.database) == [28] * 300 and (kept is None) == (present == "gone")
    writer = Writer(config.path)
    assert writer.station.alerts.firing == ({"low_level"} if present == "whole" else set())
    writer.station.store.close()


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-4096]), "cannot be restored .the file is malformed or cut"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2048] + b"\1" * 2048), "cannot be restored"),
        (lambda path: path.write_text("time,level\n" * 99), "not a database"),
        (lambda path: path.write_text(""), "not a station's database"),
        (lambda path: run_sql(path, "PRAGMA user_version = 99"), "newer station-agent"),
        (lambda path: run_sql(path, "UPDATE state SET value = replace(value, 's1', 's2')"), "from station 's2'"),
        (lambda path: run_sql(path, "UPDATE channels SET unit = 'ft'"), "stored readings are in 'ft'"),
    ],
)
def test_a_bad_backup_is_refused_and_changes_nothing(backed_up, spoil, why):
    config, backup = backed_up
    spoil(backup)
    before = sorted(config.station.data_dir.iterdir())
    with pytest.raises(InputError, match=why):
        restore(config, backup, other_station=False)
    assert sorted(config.station.data_dir.iterdir()) == before and len(levels(config.database)) == 301


def test_a_backup_replaces_no_file_and_a_damaged_database_makes_none(backed_up, tmp_path):
    config, backup = backed_up
    for target in (backup, config.database):
        with pytest.raises(InputError, match="already there"):
            back_up(config, target)
    with pytest.raises(InputError, match="no such folder"):
        back_up(config, tmp_path / "unmounted" / "station.db")
    config.database.write_bytes(config.database.read_bytes()[:-2048] + b"\1" * 2048)
    with pytest.raises(StationError, match="No backup"):
        back_up(config, tmp_path / "second.db")
    assert [file for file in tmp_path.iterdir() if file.is_file()] == [backup]
