"""The feeds inside the service: what the page and the notices say, and kills in the middle of a load."""

import json
import threading
import urllib.request
from contextlib import closing, contextmanager

import psycopg

from station_agent.languages import Text
from station_agent.times import MINUTE_MS
from station_deploy.keys import write_keys
from station_deploy.office.duty import Duty
from station_deploy.office.feeds import duty, standing, worker
from station_deploy.office.feeds.postgres.server import Server
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from station_deploy.office.problems import Problems
from station_deploy.office.service_journal import ServiceJournal
from support.feeds import small_copy
from support.office_folder import RIVER, write_copy
from support.postgres import PASSWORD, Postgres, needs_postgres
from support.sensorthings import Imitation
from support.serving import Serve
from support.station import query
from support.waiting import wait_until


@needs_postgres
def test_the_service_and_the_server_are_killed_in_the_middle_of_a_load(tmp_path, broker):
    folder = tmp_path / "copies"
    copy = write_copy(folder, "river", RIVER, days=6, every_ms=MINUTE_MS)
    [expected] = query(copy, "SELECT count(*), sum(round(1000 * value)) FROM corrected")
    write_keys(tmp_path)
    (folder / "pg").write_text(PASSWORD)
    with Postgres() as server:
        server.start()
        table = f'type = "postgresql"\nurl = "{server.url}"\npassword_file = "pg"'
        (folder / "office.toml").write_text(
            f'[feeds.grafana]\n{table}\nstations = ["river"]\n[feeds.typo]\n{table.replace("pg", "gp")}'
        )
        serve = Serve(folder, broker, tmp_path / "deploy.key")

        def loaded():
            return server.query("SELECT count(*), sum(round(1000 * value)) FROM water.readings")[0]

        def on_the_page():
            with urllib.request.urlopen(f"http://127.0.0.1:{serve.port}/api/overview") as page:
                return {each["name"]: each["state"] for each in json.load(page)["feeds"]}.get("grafana")

        @contextmanager
        def held_in_step(number):
            """The server stops that step when its rows are written and not yet committed."""
            with psycopg.connect(server.url, password=PASSWORD, autocommit=True) as holder:
                holder.execute("SELECT pg_advisory_lock(%s)", (number,))
                yield lambda: server.query("SELECT 1 FROM pg_locks WHERE objid = %s AND NOT granted", number)

        _make_schema_with_a_brake(server, folder)
        with held_in_step(2) as is_held, serve:
            serve.wait(is_held)
        with held_in_step(4) as is_held, serve:
            serve.wait(is_held)
            assert loaded()[0] == 3 * 20_000
            server.kill()
            serve.wait(lambda: on_the_page() == "failing")
            server.start()
            serve.wait(lambda: on_the_page() == "ok" and loaded()[0] >= expected[0])
            assert serve.wait(lambda: serve.notices("feeds.typo.failing"))[0] == "firing"
            serve.stop()
        assert loaded() == expected
        assert PASSWORD not in serve.log


def _make_schema_with_a_brake(server, folder):
    with closing(Server(Folder(folder).settings.feeds["grafana"])) as connection:
        connection.check()
    server.query("""CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock((NEW.position::json->>'steps')::int); RETURN NEW; END $$;
        CREATE TRIGGER brake BEFORE UPDATE OF position ON water.feed_state FOR EACH ROW EXECUTE FUNCTION brake()""")


def test_a_feed_that_fails_says_so_and_recovers_while_another_works(tmp_path, feed, monkeypatch):
    monkeypatch.setattr(worker, "FIRST_PAUSE_S", 0.05)
    small_copy(tmp_path, hours=1)
    network, stop = Network(), threading.Event()
    network.set_connected(True)
    with Imitation() as sound, Imitation() as sick:
        table = '[feeds.{}]\ntype = "sensorthings"\nurl = "{}"\nkey_file = "key"\nstations.river.level = {}\n'
        servers = {"sound": sound, "sick": sick}
        tables = (table.format(name, each.url, each.datastream("m")) for name, each in servers.items())
        (tmp_path / "office.toml").write_text("".join(tables))
        sick.mishap = lambda method: 503
        work = threading.Thread(target=duty.start(Duty("feeds", Folder(tmp_path), network, stop)))
        work.start()
        try:
            problem = wait_until(lambda: network.problems().get("feeds.sick.failing"))
            assert problem.startswith("The feed 'sick' is failing. 127.0.0.1 answered 503")
            assert problem.zh.startswith("数据转发“sick”失败。")
            wait_until(lambda: len(sound.holds(1)) == 4 and network.feeds.get("sick", "-")[0] == "failing")
            sick.mishap = lambda method: None
            wait_until(lambda: not network.problems() and network.feeds["sick"][0] == "ok")
            assert len(sick.holds(1)) == 4
        finally:
            stop.set()
            work.join()


def test_a_station_that_awaits_its_first_pull_raises_no_notice(tmp_path, feed, monkeypatch):
    monkeypatch.setattr(worker, "GRACE_S", 30)
    with Imitation() as server:
        stream = server.datastream("m")
        running = feed(f'type = "sensorthings"\nurl = "{server.url}"\nkey_file = "key"\nstations.river.level = 1')
        assert (running.run(), standing.summary(running.workers)[0]) == ({}, "failing")
        small_copy(tmp_path, hours=1)
        running.workers[0].wake(["river"])
        assert running.workers[0].work()
        assert len(server.holds(stream)) == 4


def test_a_long_first_load_and_a_platform_that_hangs_count_as_behind(tmp_path, feed, monkeypatch):
    write_copy(tmp_path, "river", days=20)
    with Imitation() as server:
        table = f'type = "sensorthings"\nurl = "{server.url}"\nkey_file = "key"\nstations.river.level = 1'
        server.datastream("m")
        running = feed(table)
        assert running.run(most_steps=1) == {}
        [only] = running.workers
        next(only.all_turns()).busy_since_s -= standing.BEHIND_S + 1
        assert "catching up: 1. river has reached 20" in dict(standing.problems("out", [only]))["out.behind"]
        assert standing.summary([only])[0] == "behind"
        assert (running.run(), standing.summary([only])[0]) == ({}, "ok")
        only.active_s -= standing.BEHIND_S + 1
        assert "waited 10m for the platform" in dict(standing.problems("out", [only]))["out.behind"]


def test_only_a_feed_that_has_stopped_is_critical(tmp_path):
    severities = {
        "feeds.out.behind": "warning",
        "feeds.out.failing": "critical",
        "feeds.out.failing.behind": "critical",  # a station may have any name
        "feeds.out.stale.river": "warning",
    }
    with closing(ServiceJournal(tmp_path / "watch.db")) as journal:
        problems = Problems(network := Network(), journal, grace_s=0)
        for text in (Text("It is so.", "如此。"), None):
            for name in severities:
                network.set_problem(name, text)
            assert {notice.rule: notice.severity for notice in problems.notices()} == severities
