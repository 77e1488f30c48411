"""The service with real daemons and a real broker."""

import json
import resource
import shutil

import pytest

from station_agent.times import now_ms
from station_deploy.keys import write_keys
from station_deploy.office.folder import Folder
from support.broker import Broker
from support.office import deploy_here, store_levels
from support.programs import run
from support.serving import Serve
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC

EVERYTHING = "SELECT * FROM readings ORDER BY time"
ALERTS = "SELECT message FROM alert_log ORDER BY id"


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, "max_queued_messages 1000") as default:
        yield default


@pytest.fixture
def keys(tmp_path):
    return write_keys(tmp_path / "keys")


def reading(broker, agent, level):
    stored = len(agent.values("level"))
    broker.client().publish(TOPIC, {"level": level, "ts": now_ms()})
    agent.wait_for_rows(stored + 1)


def test_a_read_key_keeps_the_copy_whole_through_a_kill_an_outage_and_a_restore(broker, keys, make_agent, tmp_path):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, f'[remote]\nread_keys = ["{keys[1]}"]', broker=broker)
    store_levels(agent.database, days=30)
    shutil.copy(agent.database, backup := tmp_path / "backup.db")
    broker.stop()
    with Serve(tmp_path / "office", broker, keys[0], "--every", "1s", "--grace", "1s") as serve:

        def is_the_same():
            return all(serve.query("s1", sql) == agent.query(sql) for sql in (EVERYTHING, ALERTS))

        serve.wait(lambda: serve.notices("system.silent") == ["firing"])  # of the broker
        broker.start()
        agent.start()
        serve.wait(is_the_same)
        assert Folder(serve.folder).copy("s1").config.alerts["low_level"].below == 27.6
        assert "One is enough" in run("station-deploy", *serve.arguments, expect=1).stderr

        reading(broker, agent, 27.0)
        serve.wait(lambda: serve.notices("low_level") == ["firing"] and "low_level" in serve.reasons("s1"))
        where = "--broker", broker.url, "--station", "s1", "--key", keys[0]
        assert "may only pull" in deploy_here("ack", "low_level", *where, expect=1)
        deploy_here("pull", "--out", serve.folder, *where)
        listed = json.loads(deploy_here("status", "--json", "--broker", broker.url))
        assert serve.stations()["s1"].keys() == listed[0].keys()

        serve.kill()
        reading(broker, agent, 28.0)
        serve.start().wait(lambda: is_the_same() and serve.notices("low_level") == ["firing", "resolved"])

        readings, alerts = agent.query(EVERYTHING), agent.query(ALERTS)
        agent.stop()
        agent.command("restore", backup)
        assert len(agent.start().query(EVERYTHING)) == len(readings) - 2
        reading(broker, agent, 28.1)
        serve.wait(lambda: serve.query("s1", EVERYTHING) == readings + agent.query(EVERYTHING)[-1:])
        assert serve.query("s1", ALERTS)[: len(alerts)] == alerts
        serve.wait(lambda: serve.notices("system.restored") == ["firing"])
        serve.stop()


def test_a_refused_key_is_shown_and_notified_until_it_is_trusted(broker, keys, make_agent, tmp_path):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker).start()
    with Serve(tmp_path / "office", broker, keys[0], "--every", "1s") as serve:
        serve.wait(lambda: serve.notices("system.copy") == ["firing"])
        assert "refuses the office's pulls: This station trusts no key" in serve.reasons("s1")
        reading(broker, agent, 27.0)
        serve.wait(lambda: serve.notices("low_level"))
        serve.kill()
        serve.start().wait(lambda: "refuses" in serve.reasons("s1"))

        agent.config.write_text(f'{agent.config.read_text()}\n[remote]\ntrusted_keys = ["{keys[1]}"]')
        agent.reload()
        serve.wait(lambda: serve.notices("system.copy") == ["firing", "resolved"])
        serve.wait(lambda: serve.query("s1", ALERTS) == agent.query(ALERTS))
        assert "pull" not in serve.reasons("s1")


def test_a_full_disk_stops_no_alert_and_loses_nothing(broker, keys, make_agent, tmp_path):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, f'[remote]\nread_keys = ["{keys[1]}"]', broker=broker).start()
    with Serve(tmp_path / "office", broker, keys[0], "--every", "1s") as serve:
        serve.wait(lambda: serve.query("s1", EVERYTHING) == [] and "pull" not in serve.reasons("s1"))
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (0, -1))  # no file can be written, nor its log
        reading(broker, agent, 27.0)
        serve.wait(lambda: all(words in serve.reasons("s1") for words in ("low_level", "not being brought up to date")))
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        serve.wait(lambda: all(serve.query("s1", sql) == agent.query(sql) for sql in (EVERYTHING, ALERTS)))
        serve.stop()
        serve.start().wait(lambda: serve.log.count("Watching") == 2 and "low_level" in serve.reasons("s1"))
        assert not serve.notices("low_level")  # it was told, though the line could not be written


def test_pulls_write_nothing_to_the_station_s_card(broker, keys, make_agent, tmp_path):
    agent = make_agent(SONDE, LEVEL, f'[remote]\ntrusted_keys = ["{keys[1]}"]', broker=broker).start()
    listener = broker.client("stations/s1/#", "commands/#")
    where = "--out", tmp_path / "out", "--broker", broker.url, "--station", "s1", "--key", keys[0]
    deploy_here("pull", *where)
    seen = len(listener.received)
    deploy_here("pull", *where)
    assert not agent.query("SELECT * FROM state WHERE key = 'remote_inbox'") and "(pull)" not in agent.log
    assert not agent.query("SELECT * FROM retained WHERE payload LIKE '%pull%'")
    assert not (agent.database.parent / "remote" / "ledger.json").exists()
    assert (
        sum(len(each.topic) + len(each.payload) for each in listener.received[seen:] if "status" not in each.topic)
        < 1500
    )
