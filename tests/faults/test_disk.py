"""A disk that is full, read-only, failing or slow, and a database that another program holds."""

import resource
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from station_agent.records import TIME_GUESSED
from station_agent.store.recovery import memory_store
from station_agent.store.recovery.memory_store import MemoryStore
from station_agent.store.space import SIZES
from station_agent.store.store import Store
from station_agent.times import DAY_MS, now_ms
from support.broker import Broker, needs_mosquitto
from support.connected import publish_all
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, T0, eventually, logged_alerts, online, sent_rows, sooner, well
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, Writer
from support.waiting import wait_until

pytestmark = needs_mosquitto

HIGH_STAGE = '[alerts.high_stage]\nchannel = "stage"\nabove = 5'
MOUNT_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


def ride_out(agent, office, fail, mend):
    """Readings of both kinds before, during and after a fault. Equal bare numbers are still separate readings."""
    office.publish(TOPIC, {"ts": T0, "level": 28.0})
    office.publish(GAUGE_TOPIC, b"1")
    eventually(lambda: (agent.values("level"), agent.values("stage")), ([28], [1]))
    fail()
    office.publish(GAUGE_TOPIC, b"9")
    assert office.expect("high_stage", state="firing")["unsaved"]
    cause = office.expect("system.unwritable", state="firing")["message"]
    office.publish(GAUGE_TOPIC, b"9")
    office.publish(GAUGE_TOPIC, b"9")
    office.publish(TOPIC, {"ts": T0 + 1, "level": 27.0})
    assert office.expect("low_level", state="firing")["unsaved"]
    assert (agent.values("level"), agent.values("stage")) == ([28], [1])

    mend()
    office.expect("system.unwritable", state="resolved")
    office.publish(GAUGE_TOPIC, b"9")
    office.publish(GAUGE_TOPIC, b"2")
    office.publish(TOPIC, {"ts": T0 + 2, "level": 28.5})
    assert not office.expect("low_level", state="resolved")["unsaved"]
    assert (agent.values("level"), agent.values("stage")) == ([28, 27, 28.5], [1, 9, 9, 9, 9, 2])
    for rule in ("low_level", "high_stage"):
        firing, resolved = office.messages(rule)
        assert firing["episode"] == resolved["episode"]
        assert logged_alerts(agent, rule) == [firing, resolved]
    eventually(lambda: list(sent_rows(office, "stage").values()), [1, 9, 9, 9, 9, 2])
    agent.stop()
    return cause


@pytest.fixture
def agent(make_agent, broker):
    return make_agent(SONDE, LEVEL, LOW_LEVEL, GAUGE, HIGH_STAGE, broker=broker, mqtt='readings_every = "1s"')


@pytest.mark.parametrize("fault", ["full", "error", *["read-only"] * SOAK])
def test_alerts_go_out_unsaved_and_every_reading_is_stored_once_afterwards(agent, office, disk, fault):
    online(agent, office, env=disk.env)
    assert "Free some space" in ride_out(agent, office, lambda: disk.set(fault), lambda: disk.set(None))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_what_is_sent_before_the_listener_is_up_is_judged_at_once_and_stored_once(
    make_agent, proxy, office, disk, protocol
):
    agent = make_agent(GAUGE, HIGH_STAGE, broker=proxy, mqtt=f'protocol = "{protocol}"')
    online(agent, office, env=disk.env)
    proxy.refuses = True
    disk.set("full")
    office.publish(GAUGE_TOPIC, b"1")
    wait_until(lambda: "system.unwritable firing" in agent.log)
    office.publish(GAUGE_TOPIC, b"9")
    wait_until(lambda: "high_stage firing" in agent.log)
    proxy.refuses = False
    sent = [1, 9]
    while not office.messages("high_stage") or len(sent) < 50:  # right through the change of links
        sent.append(10 + len(sent) / 1000)
        office.publish(GAUGE_TOPIC, sent[-1])
        time.sleep(0.002)
    office.publish(GAUGE_TOPIC, b"2")
    assert office.expect("high_stage", state="resolved")["unsaved"]
    disk.set(None)
    office.expect("system.unwritable", state="resolved")
    office.publish(GAUGE_TOPIC, b"3")
    eventually(lambda: agent.values("stage"), [*sent, 2, 3])


def test_a_client_that_locks_the_database_is_named_and_waited_for(agent, office):
    online(agent, office)
    with closing(sqlite3.connect(agent.database, isolation_level=None, timeout=20)) as client:
        cause = ride_out(agent, office, lambda: client.execute("BEGIN IMMEDIATE"), client.rollback)
    assert "Close that program" in cause


def test_nothing_unsaved_is_acknowledged_so_a_crash_loses_no_message(agent, office):
    online(agent, office)
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))  # the log fails too
    for second in range(30):
        office.publish(TOPIC, {"ts": T0 + second, "level": 27.0})
        office.publish(GAUGE_TOPIC, b"1")
    office.expect("low_level", unsaved=True)
    agent.kill()
    online(agent, office)
    office.publish(GAUGE_TOPIC, b"2")
    eventually(lambda: (agent.values("level"), agent.values("stage")), ([27] * 30, [1] * 30 + [2]))
    assert len(logged_alerts(agent, "low_level")) == 1


@pytest.mark.parametrize("overheard", [True, False], ids=["heard in memory", "queued ahead of what was heard"])
def test_a_crash_between_the_return_and_the_backlog_loses_and_doubles_no_row(
    make_agent, proxy, office, disk, overheard
):
    agent = online(make_agent(GAUGE, HIGH_STAGE, broker=proxy), office, env=disk.env)
    if not overheard:
        agent.stop()
    disk.set("full")
    office.publish(GAUGE_TOPIC, b"1")
    if not overheard:
        online(agent, office, env=disk.env)
    office.expect("system.unwritable")
    office.publish(GAUGE_TOPIC, b"9")
    office.expect("high_stage")
    proxy.down = True
    disk.set(None)
    eventually(lambda: agent.values("stage")[-1:], [9])
    agent.kill()
    proxy.down = False
    online(agent, office)
    office.publish(GAUGE_TOPIC, b"2")
    office.expect("high_stage", state="resolved")
    assert agent.values("stage") == [1, 9, 2]


def test_what_the_broker_had_queued_before_does_not_pass_for_the_latest_reading(agent, office, disk):
    online(agent, office).stop()
    office.publish(GAUGE_TOPIC, b"1")
    office.publish(GAUGE_TOPIC, b"2")
    disk.set("full")
    online(agent, office, env=disk.env)
    office.publish(GAUGE_TOPIC, b"9")
    office.expect("high_stage", unsaved=True)
    disk.set(None)
    eventually(lambda: agent.values("stage"), [1, 2, 9])
    assert [alert["state"] for alert in logged_alerts(agent, "high_stage")] == ["firing"]


def test_a_long_queue_ahead_of_a_disk_outage_is_marked_and_stays_before_what_was_heard(make_agent, tmp_path, disk):
    with Broker(tmp_path, "max_queued_messages 2000") as broker:
        office = broker.client("stations/#")
        agent = make_agent(GAUGE, broker=broker, mqtt='protocol = "3.1.1"')
        online(agent, office).stop()
        publish_all(office, GAUGE_TOPIC, range(1990))
        disk.set("full")
        agent.config.write_text(agent.config.read_text() + '[alerts.last]\nchannel = "stage"\nabove = 2038.5')
        online(agent, office, env=disk.env)
        publish_all(office, GAUGE_TOPIC, range(1990, 2040))  # the broker drops most of these, but they were heard
        office.expect("alerts/last", unsaved=True)
        disk.set(None)
        eventually(lambda: agent.values("stage"), list(range(2040)))
        office.publish(GAUGE_TOPIC, 2040)
        eventually(lambda: agent.values("stage"), list(range(2041)))
        marked = agent.query(f"SELECT value FROM raw_readings WHERE status & {TIME_GUESSED} AND value < 2040")
        assert marked == [(value,) for value in range(1990)]
        agent.stop()
        assert "messages_lost" not in agent.log


def test_a_first_start_on_a_full_disk_polls_and_alerts_and_keeps_it_all(make_agent, broker, office, disk, sensor):
    disk.set("full")
    agent = make_agent(well(sensor), '[alerts.warm]\nchannel = "temp"\nabove = 10', broker=broker, fresh=True)
    agent.start(env=disk.env, prefix=sooner(daemon__recovery__FIRST_RETRY_S=1.5))
    firing = office.expect("warm", unsaved=True)
    wait_until(lambda: len(sensor.reads) > 10)
    polled = len(sensor.reads) - 1
    disk.set(None)
    office.expect("system.unwritable", state="resolved")
    agent.wait_for_rows(polled)
    assert logged_alerts(agent, "warm") == [firing]
    assert agent.query("SELECT min(time) FROM raw_readings")[0][0] < now_ms() - 1000


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_start_on_a_real_filesystem_that_takes_nothing_knows_its_open_alerts(agent, office, tmp_path, fault):
    if not shutil.which("nsenter") or subprocess.run([*MOUNT_NAMESPACE, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    writer = Writer(agent.config)
    writer.take(T0 * 1000, level=27.0)
    episode = writer.alerts("low_level")[0]["episode"]
    writer.station.store.close()
    data, saved = agent.database.parent, shutil.copy(agent.database, tmp_path)
    fail, mend = {
        "full": (f"cat /dev/zero > {data}/filler", f"rm {data}/filler"),
        "read-only": (f"mount -o remount,ro {data}", f"mount -o remount,rw {data}"),
    }[fault]
    script = f'mount -t tmpfs -o size=8m none {data} && cp {saved} {data} && ({fail}; true) && exec "$@"'
    online(agent, office, prefix=[*MOUNT_NAMESPACE, "sh", "-c", script, "sh", *sooner()])

    def inside(*command):
        enter = ["nsenter", "--target", str(agent.process.pid), "--user", "--mount", "--preserve-credentials"]
        return subprocess.run([*enter, *command], check=True, capture_output=True, text=True).stdout

    office.publish(TOPIC, {"ts": T0 + 1, "level": 28.0})
    assert office.expect("low_level", state="resolved", unsaved=True)["episode"] == episode
    inside("sh", "-c", mend)
    office.expect("system.unwritable", state="resolved")
    eventually(lambda: list(sent_rows(office, "level").values()), [27, 28], agent=agent)
    assert "MB left" in office.expect("system.disk_low")["message"]
    assert "agent.sock" in inside("ls", data)
    agent.stop()


def test_a_slow_disk_makes_commits_larger_and_costs_no_reading(make_agent, broker, office, disk, sensor):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, well(sensor), broker=broker)
    online(agent, office, env=disk.env)
    disk.set("slow")
    for second in range(2000):
        office.publish(TOPIC, {"ts": T0 + second, "level": 28 - second / 4000}, wait=False)
    assert not office.expect("low_level", timeout_s=90)["unsaved"]
    eventually(lambda: len(agent.values("level")), 2000, 90)
    disk.set(None)
    agent.stop()
    assert len(agent.values("temp")) == len(sensor.reads)
    assert agent.log.count("Connected") == 1


def test_a_database_that_is_deleted_under_the_agent_is_made_again(agent, office):
    online(agent, office)
    office.publish(TOPIC, {"ts": T0, "level": 27.0})
    episode = office.expect("low_level")["episode"]
    agent.database.unlink()
    assert "moved or deleted" in office.expect("system.unwritable", state="firing")["message"]
    office.expect("system.unwritable", state="resolved")
    office.publish(TOPIC, {"ts": T0 + 1, "level": 28.0})
    assert office.expect("low_level", state="resolved", unsaved=False)["episode"] == episode
    assert agent.values("level") == [28]


def test_the_log_stays_bounded_beside_a_reader_that_never_lets_go(make_agent, sensor):
    agent = make_agent(well(sensor, "10ms"))
    agent.start(prefix=sooner(daemon__recovery__LOG_ALLOWANCE_BYTES=100_000, daemon__recovery__LOG_PATIENCE_S=0.5))
    agent.wait_for_rows(1)
    with closing(sqlite3.connect(agent.database, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        seen = reader.execute("SELECT * FROM readings").fetchall()
        wait_until(lambda: "system.unwritable resolved" in agent.log, what=lambda: agent.log)
        with closing(sqlite3.connect(agent.database, timeout=20)) as other:
            assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert reader.execute("SELECT * FROM readings").fetchall() == seen
    agent.stop()
    assert len(agent.values("temp")) == len(sensor.reads)
    assert agent.query("PRAGMA integrity_check") == [("ok",)]
    assert [file.name for file in agent.database.parent.glob("*.db")] == ["station.db"]


def test_the_warning_comes_early_and_says_how_many_days_are_left(make_agent, broker, office):
    agent = make_agent(broker=broker)
    with closing(Store(agent.database)) as store:  # as if it had grown by a third of the free space in ten days
        free = shutil.disk_usage(agent.database).free
        store.put(SIZES, [(now_ms() - days * DAY_MS, -free * days // 30) for days in range(10, 0, -1)])
        store.commit()
    agent.start()
    assert any(f"about {days} days" in office.expect("system.disk_low")["message"] for days in range(27, 33))


def test_memory_keeps_the_newest_readings_and_leaves_the_rest_to_the_broker(make_writer, monkeypatch):
    monkeypatch.setattr(memory_store, "MOST_READINGS", 10)
    writer = make_writer(SONDE, LEVEL)
    writer.take(T0 * 1000, level=1.0)
    disk, config = writer.station.store, writer.station.config
    memory = MemoryStore(config.database)
    writer.station.use(config, memory.store)
    writer.take(T0 * 1000, level=2.0)
    for second in range(1, 31):
        writer.take((T0 + second) * 1000, level=100.0 + second)
        memory.store.write("INSERT INTO overheard VALUES (NULL, 1, ?, ?)", (second, (T0 + second) * 1000))
    assert memory.trim() == 21
    memory.hand_back(disk)
    writer.station.use(config, disk)
    assert [value for value, _ in writer.rows()] == [1, *range(121, 131)]
    assert writer.query("SELECT value FROM conflicts") == [(2,)]
    assert writer.query("SELECT min(digest) FROM overheard") == [(21,)]
