"""Every way of reading a released database finds all of it, and only a writer changes the file."""

import csv
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import msgspec
import pytest

from station_agent.commands.backup import restore
from station_agent.config.load import load_config
from station_agent.remote.pull.messages import PULLED, Holdings, PullProgress
from station_agent.remote.pull.reply import next_reply
from station_agent.store import edit_log, maintenance, queries
from station_agent.store.changes import Span
from station_agent.store.daily import read_daily
from station_agent.store.database import connect_memory, snapshot
from station_agent.store.export import readings_csv
from station_agent.store.migrate import migrate
from station_agent.store.recovery import swap
from station_agent.store.recovery.memory_store import MemoryStore
from station_agent.store.recovery.salvage import salvage
from station_agent.store.rollups import remake_old
from station_agent.store.schema import VERSION
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import END_OF_TIME_MS, parse_zone
from station_deploy.command_client import Answer
from station_deploy.copying.notebook import lost_rows
from station_deploy.office.folder import Folder
from station_deploy.pull import fetch
from support.station import query

HERE = Path(__file__).parent
EXPORTS = {1: "export.csv", 2: "export-2.csv"}


def copy_of(version, folder):
    return Path(shutil.copyfile(HERE / f"schema-{version}.db", folder / "station.db"))


def assert_whole(path, version):
    expected = list(csv.DictReader((HERE / EXPORTS[version]).read_text().splitlines()))
    for row in expected:
        row["flag"] = "4" if row["remarks"] == "maintenance" else row["flag"]
    with snapshot(path) as db:
        lines = "".join(readings_csv(db, Span(0, END_OF_TIME_MS), parse_zone("Asia/Shanghai"))).splitlines()
        assert list(csv.DictReader(lines)) == expected
        unusable = [(row["remarks"],) for row in expected if row["flag"] == "4"]
        assert db.execute("SELECT remarks FROM readings WHERE flag = 4").fetchall() == unusable
        assert [len(maintenance.periods(db, rejected=each)) for each in (False, True)] == [1, version - 1]
        assert len(queries.latest(db, 2, 99, only_usable=True)) == 11
    assert date(2020, 1, 5) not in (days := read_daily(path, None, "00:00")[0]["nh3n"]) and len(days) == 11


def pull(database, folder, reply_as=lambda reply: reply):
    errand = fetch("spring-01", folder)
    holdings = msgspec.structs.replace(next(errand).action.holdings, mark=None)  # as if the station knew of no mark
    reply = msgspec.msgpack.decode(next_reply(database, folder, holdings))
    with pytest.raises(StopIteration):
        errand.send(Answer("", msgspec.msgpack.encode(reply_as(reply))))
    return folder / "spring-01.db"


def test_the_current_schema_is_that_of_its_file(tmp_path):
    sql = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%sqlite%' ORDER BY name"
    assert connect_memory().execute(sql).fetchall() == query(copy_of(VERSION, tmp_path), sql), "a change is a new step"


@pytest.mark.parametrize("version", EXPORTS)
def test_a_reader_finds_all_and_changes_nothing(tmp_path, version):
    path = copy_of(version, tmp_path)
    path.chmod(0o444)
    assert_whole(path, version)
    memory = MemoryStore(path).store.db
    assert memory.execute("SELECT count(*) FROM readings WHERE flag = 4").fetchone() == (version,)
    assert path.read_bytes() == (HERE / f"schema-{version}.db").read_bytes()


@pytest.mark.parametrize("version", EXPORTS)
def test_a_damaged_one_is_salvaged(tmp_path, version):
    path = copy_of(version, tmp_path)
    with path.open("r+b") as file:
        file.write(bytes(100))
    salvage(path)
    swap.swap_in(path)
    assert_whole(path, version)


def test_a_backup_of_schema_1_is_restored(tmp_path):
    config = load_config(Path(shutil.copy(HERE / "station.toml", tmp_path)))
    restore(config, copy_of(1, tmp_path), other_station=False)
    assert_whole(config.database, 1)


def test_the_hours_of_schema_1_are_summarised_again(tmp_path):
    migrate(path := copy_of(1, tmp_path))
    with closing(Store(path)) as store:
        run_to_end(remake_old(store), store.commit)
    assert query(path, "SELECT detection_limit FROM hourly_extra WHERE undetected") == [(0.02,)]
    assert query(path, "SELECT count(*) FROM hourly") == [(22,)]
    assert_whole(path, 1)


def test_a_copy_of_schema_1_is_pulled_into(tmp_path):
    old = copy_of(1, tmp_path).rename(tmp_path / "spring-01.db")
    station = copy_of(2, tmp_path)
    digest = msgspec.msgpack.decode(next_reply(station, tmp_path, Holdings()))["notebook_digest"]
    with closing(sqlite3.connect(old)) as db, db:  # it has seen the rejection, and could not keep it as one
        PULLED.write(db, PullProgress(Holdings(notebook=digest), complete=True))
    assert_whole(pull(station, tmp_path), 2)


def test_a_copy_that_version_0_1_0_pulled_is_read_and_carried_on(tmp_path):
    (office := tmp_path / "office").mkdir()
    assert_whole(Path(shutil.copyfile(HERE / "pulled-1.db", office / "spring-01.db")), 1)
    assert_whole(pull(copy_of(1, tmp_path), office), 1)
    assert not (office / "earlier").exists()


def test_an_office_s_copy_of_schema_2_keeps_what_its_station_lost(tmp_path):
    (office := tmp_path / "office").mkdir()
    path = Path(shutil.copyfile(HERE / "office-copy-2.db", office / "spring-01.db"))
    assert Folder(office).copy("spring-01").config.label("nh3n") == "氨氮"
    sql = "SELECT channel, value, flag FROM readings WHERE time LIKE '2026-05-0%' ORDER BY channel, time"
    held = query(path, sql)
    assert [row[1:] for row in held] == [(30, 1), (30.5, 1), (31.5, 1), (32, 1), (0.3, 4), (0.3, 1), (0.4, 1), (0.5, 1)]
    with snapshot(path) as db:
        edits = [(each.kind, each.id < 0, each.by) for each in edit_log.edits(db)]
        assert edits == [("correction", True, "duty"), ("rejection", False, "chief"), ("dip", False, "duty")]
        assert (len(lost_rows(db)["dips"]), db.execute("SELECT count(*) FROM inherited").fetchone()) == (1, (2,))
    assert query(pull(copy_of(2, tmp_path), office), sql) == held


def test_the_reply_of_a_station_of_schema_1_is_understood(tmp_path):
    def as_schema_1_sends_it(reply):
        for period in reply["notebook"]["maintenance"]:
            del period["rejected"]
        assert not reply.keys() & {"spikes_marked_from_ms", "outdated"}
        return reply

    assert_whole(pull(copy_of(1, tmp_path), tmp_path, as_schema_1_sends_it), 1)
