import re
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from station_agent.records import BELOW, FAIL, GOOD, MISSING
from station_agent.store import corrections, logs, maintenance
from station_agent.times import HOUR_MS, MINUTE_MS
from station_deploy.office.feeds.postgres.schema import VERSION
from support.feeds import MAY_MS, correct, small_copy
from support.office_folder import alert_message, write_folder, writing
from support.postgres import PASSWORD, needs_postgres

pytestmark = needs_postgres
ROOT = Path(__file__).parents[4]
LEVELS = "SELECT value, raw_value, flag, remarks FROM readings WHERE channel = 'level' ORDER BY time"


def test_stations_channels_readings_alerts_and_grades_arrive(tmp_path, feed, pg):
    folder = write_folder(tmp_path, wells=1, rivers=1, days=3, name="Robert'); DROP TABLE--\0")
    assert feed(pg.table).run() == {}
    assert pg.query("SELECT station, name, timezone, latitude > 36 FROM stations ORDER BY 1") == [
        (station, "Robert'); DROP TABLE--\ufffd", "Asia/Shanghai", True) for station in ("river-001", "well-001")
    ]
    assert pg.query("SELECT unit, label, aggregate FROM channels WHERE channel = 'nh3n'") == [
        ("mg/L", "Ammonia", "mean")
    ]
    assert pg.query("SELECT count(*) FROM usable_readings") == [(3 * 96 * 14,)]
    assert pg.query("SELECT state, severity FROM alerts WHERE rule = 'ammonia' ORDER BY time") == [
        ("firing", "critical"),
        ("resolved", "critical"),
    ]
    with folder.copy("river-001").snapshot() as db:
        grades = db.execute("SELECT time, class, decided_by FROM grade_log ORDER BY time").fetchall()
    assert len(grades) == 3
    assert (
        pg.query("SELECT (1000 * extract(epoch FROM time))::bigint, class, decided_by FROM grades ORDER BY 1") == grades
    )
    assert pg.query("SELECT version FROM schema_version") == [(VERSION,)]


def test_edits_and_their_undoing_arrive_and_unusable_readings_stay_out_of_the_view(tmp_path, feed, pg):
    copy, running = small_copy(tmp_path, hours=1), feed(pg.table)
    running.run()
    with writing(copy) as store:
        correction = correct(store, "level", MAY_MS, MAY_MS + 1, 0.25)
        rejection = maintenance.add_rejection(store, MAY_MS + 1, {1: MAY_MS + 20 * MINUTE_MS}, "silt")
        for minute, value, status in ((50, 0.01, GOOD | BELOW), (51, 99.0, FAIL), (52, None, MISSING)):
            store.add(MAY_MS + minute * MINUTE_MS, 1, value, status)
    assert running.run() == {}
    later = [(3, 3, 1, ""), (4, 4, 1, ""), (0.01, 0.01, 1, "<"), (99, 99, 4, ""), (None, None, 9, "")]
    assert pg.query(LEVELS) == [(1.25, 1, 1, ""), (2, 2, 4, "rejected"), *later]
    usable = pg.query("SELECT time, value FROM usable_readings WHERE channel = 'level' ORDER BY time")
    assert [value for _, value in usable] == [1.25, 3, 4, 0.01]
    assert usable[0][0] == datetime(2026, 4, 30, 16, tzinfo=UTC)
    with writing(copy) as store:
        corrections.undo(store, correction)
        maintenance.remove(store, rejection)
    running.run()
    assert pg.query(LEVELS) == [(1, 1, 1, ""), (2, 2, 1, ""), *later]


def test_logs_that_the_copy_puts_in_order_arrive_whole_and_once(tmp_path, feed, pg):
    copy, running = small_copy(tmp_path), feed(pg.table)
    config = running.folder.copy("river").config
    for rules, times_ms in (("ac", [HOUR_MS]), ("abc", [0, HOUR_MS]), ("abcd", [-50, HOUR_MS - 50])):
        with writing(copy) as store:
            store.write("DELETE FROM alert_log")
            store.write("DELETE FROM grade_log")
            for rule in rules:
                logs.log_alert(store, MAY_MS, rule, alert_message(config, rule, MAY_MS))
            for time_ms in times_ms:
                logs.log_grade(store, MAY_MS + time_ms, "water", 3, None, "nh3n", True)
        running.run()
        assert pg.query("SELECT string_agg(rule, '' ORDER BY rule) FROM alerts") == [(rules,)]
        assert pg.query("SELECT count(*) FROM grades") == [(len(times_ms),)]


def test_a_copy_made_anew_deletes_nothing_and_another_unit_is_not_mixed_in(tmp_path, feed, pg):
    copy, running = small_copy(tmp_path, hours=2), feed(pg.table)
    running.run()
    copy.unlink()
    small_copy(tmp_path, tables='[channels]\nnh3n = {unit = "mg/l"}\nlevel = {unit = "cm"}', hours=1)
    with writing(copy) as store:
        store.add(MAY_MS + 3 * HOUR_MS, 1, 5.0, GOOD)
    assert running.run() == {}
    counts = pg.query("SELECT channel, unit, count(*) FROM readings GROUP BY 1, 2 ORDER BY 1")
    assert counts == [("level", "cm", 4), ("level (m, 1)", "m", 8), ("nh3n", "mg/l", 9)]


def test_an_emptied_server_is_filled_again(tmp_path, feed, pg):
    small_copy(tmp_path)
    running = feed(pg.table)
    running.run()
    pg.query(f"DROP SCHEMA {pg.schema} CASCADE")
    assert "does not exist" in running.run()["out.failing"]
    assert running.run() == {}
    assert len(pg.query(LEVELS)) == 16


def test_a_folder_put_back_from_a_backup_does_not_hide_later_changes(tmp_path, tmp_path_factory, feed, pg):
    copy, running = small_copy(tmp_path, hours=1), feed(pg.table)
    running.run()
    backup = shutil.copytree(tmp_path, tmp_path_factory.mktemp("backup") / "folder")
    for _ in range(2):
        with writing(copy) as store:
            correct(store, "nh3n", MAY_MS, None, 1)
        running.run()
    running.close()
    shutil.copytree(backup, tmp_path, dirs_exist_ok=True)
    with writing(copy) as store:  # these changes take the numbers that the server has already seen
        for channel, offset in (("level", 10), ("nh3n", 1), ("nh3n", 1)):
            correct(store, channel, MAY_MS, None, offset)
    running.restart()
    running.run()
    assert [row[0] for row in pg.query(LEVELS)] == [11, 12, 13, 14]


def test_a_damaged_copy_is_named_and_the_others_go_on(tmp_path, feed, pg):
    small_copy(tmp_path)
    (tmp_path / "broken.db").write_bytes(b"not a database" * 100)
    running = feed(pg.table)
    problems = running.run()
    assert list(problems) == ["out.failing.broken"]
    assert "not a database" in problems["out.failing.broken"]
    assert len(pg.query(LEVELS)) == 16
    (tmp_path / "broken.db").unlink()
    assert running.run() == {}


def test_a_wrong_password_is_told_without_repeating_it_and_a_new_one_needs_no_restart(tmp_path, feed, pg, caplog):
    small_copy(tmp_path)
    running = feed(pg.table)
    (tmp_path / "pg").write_text("not-this-one")
    problem = running.run()["out.failing"]
    assert "password authentication failed" in problem
    assert "not-this-one" not in problem + problem.zh + caplog.text
    (tmp_path / "pg").write_text(PASSWORD)
    assert running.run() == {}


@pytest.mark.parametrize(
    ("there", "words"),
    [
        ("CREATE TABLE schema_version AS SELECT 99 AS version", "Upgrade this one"),
        ("CREATE TABLE stations (mine text)", "a `schema` of its own"),
    ],
)
def test_a_schema_that_is_newer_or_anothers_is_left_alone(feed, pg, there, words):
    pg.query(f"CREATE SCHEMA {pg.schema}; {there}")
    assert words in feed(pg.table).run()["out.failing"]
    assert pg.query("SELECT count(*) FROM pg_tables WHERE schemaname = %s", pg.schema) == [(1,)]


def test_a_missing_driver_is_a_problem_that_names_the_extra(feed, pg, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in ("feed", "logs", "server"):
        monkeypatch.delitem(sys.modules, f"station_deploy.office.feeds.postgres.{name}", raising=False)
    assert "pip install 'station-agent[postgresql]'" in feed(pg.table).run()["out.failing"]


def test_the_manuals_query_and_columns_are_the_servers(tmp_path, feed, pg):
    small_copy(tmp_path, "river-01", hours=2)
    feed(pg.table).run()
    manual = (ROOT / "docs/feeds.md").read_text()
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1].replace("water.", "")
    query = query.replace("$__timeFilter(time)", "time > '2026-01-01'")  # as Grafana expands it
    assert [row[1:] for row in pg.query(query)] == [("river-01", 2.5), ("river-01", 6.5)]
    for table in ("stations", "channels", "readings", "alerts", "grades"):
        row = re.search(rf"^\| `{table}` \|([^|]*)", manual, re.MULTILINE)[1]
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"
        assert re.findall(r"`(\w+)`", row) == [name for (name,) in pg.query(sql, table)]
