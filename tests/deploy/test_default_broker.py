"""`watch` and `status` on a Mosquitto with its usual queue of 1,000 messages, and on a broker like AWS IoT Core."""

import json
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from station_agent.mqtt import broker as mqtt
from station_agent.times import DAY_MS, iso, now_ms
from station_deploy.journal import Journal
from station_deploy.watch import Settings, Watcher
from support.broker import Broker, needs_mosquitto
from support.office import deploy_here, trusted
from support.programs import run
from support.relay import CloudLikeRelay
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import wait_until

pytestmark = needs_mosquitto


@pytest.fixture
def hub(tmp_path):
    with Broker(tmp_path, "max_queued_messages 1000", "set_tcp_nodelay true") as running:
        yield running


@pytest.fixture
def cloud(hub):
    with closing(CloudLikeRelay(hub.port)) as relay:
        yield relay
    assert relay.violations == []


def status(station, **fields):
    content = {"online": True, "time": iso(now_ms()), "next_s": 900, "clock_verified": True}
    return f"stations/{station}/status", content | fields


def alert(station, rule, state, episode="e", age_ms=0):
    content = {"id": f"{episode}-{state}", "episode": episode, "rule": rule, "state": state, "severity": "critical"}
    return f"stations/{station}/alerts/{rule}", content | {"sent": iso(now_ms() - age_ms), "message": "m"}


def publish(hub, *messages):
    client = hub.client()
    for number, (topic, content) in enumerate(messages, start=1):
        client.publish(topic, content, retain=True, wait=number % 10 == 0 or number == len(messages))
    client.close()


@contextmanager
def watching(url, state, stations=None):
    """Gives a function that watches until a condition holds, and returns the station, rule and state of all notices."""
    with closing(Journal(state)) as journal:
        settings = Settings(stations=stations, grace_s=0.1, as_json=False, lasting=True)
        watcher, notices = Watcher(mqtt.Broker(url=url), journal, settings), []

        def until(condition=lambda said: True):
            deadline_s = time.monotonic() + 60
            while not (condition(said := [(n.station, n.rule, n.state) for n in notices]) and watcher.is_up_to_date):
                assert time.monotonic() < deadline_s, said[-20:]
                messages, found = watcher.turn()
                # With so short a grace, a slow connection alone would count as the broker's silence.
                notices.extend(each for each in found if (each.station, each.rule) != ("(broker)", "system.silent"))
                journal.commit()
                watcher.link.acknowledge(messages)
            return said

        until.losses = lambda: " ".join(notice.message for notice in notices if notice.rule == "system.lost")
        try:
            yield until
        finally:
            watcher.close()


def test_three_hundred_stations_with_twenty_alert_topics_each(hub, tmp_path):
    names = [f"s{number}" for number in range(300)]
    publish(
        hub,
        *(alert(each, f"r{n}", "resolved" if n else "firing", age_ms=DAY_MS) for each in names for n in range(20)),
        *(status(each, online=each[-1] != "0") for each in names),
    )
    with watching(hub.url, tmp_path / "watch.db") as until:
        said = until()
    assert sorted(each for each in said if each[2] != "offline") == sorted(
        [(each, "r0", "firing") for each in names] + [(each, "system.silent", "firing") for each in names[::10]]
    )
    listed = json.loads(deploy_here("status", "--broker", hub.url, "--json"))
    assert len(listed) == 300 and all("critical r0" in each["reasons"] for each in listed)


def test_a_portion_that_overflows_the_queue_is_read_again_in_halves(hub, tmp_path):
    names = [f"s{number}" for number in range(8)]
    publish(hub, *(alert(each, f"r{n}", "firing") for each in names for n in range(300)), *map(status, names))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert len({each for each in until() if each[0] in names}) == 2400


def test_statuses_leave_room_for_a_spill_while_watch_is_stopped(hub, tmp_path):
    publish(hub, status("s1"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert until() == []
    publish(hub, *[status("s1")] * 1500, alert("s1", "spill", "firing"), alert("s1", "spill", "resolved"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert until() == [("s1", "spill", "firing"), ("s1", "spill", "resolved")]


def test_a_queue_that_overflowed_is_reported_with_the_stations_it_cost(hub, tmp_path):
    publish(hub, status("noisy"), status("s1"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        until()
    flapping = (alert("noisy", "r", state, f"e{n}") for n in range(500) for state in ("firing", "resolved"))
    publish(hub, *flapping, alert("s1", "spill", "firing"), alert("s1", "spill", "resolved"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert ("s1", "spill", "resolved") in until()
        assert "1,000 messages were waiting" in until.losses() and "alert messages of s1." in until.losses()
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert until() == []


def test_a_forgotten_session_and_a_station_that_went_with_it_are_reported(hub, tmp_path):
    publish(hub, status("s1"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert until() == []
    hub.stop(forget=True)
    hub.start()
    with watching(hub.url, tmp_path / "watch.db") as until:
        until(lambda said: ("s1", "system.silent", "firing") in said)
        assert "forgotten this watcher's session" in until.losses()


def test_the_first_release_s_state_file_and_session_carry_over(hub, tmp_path):
    with closing(sqlite3.connect(tmp_path / "watch.db")) as db:
        db.executescript(
            """CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
            CREATE TABLE seen (number INTEGER PRIMARY KEY, thread TEXT NOT NULL, id TEXT NOT NULL, UNIQUE (thread, id));
            INSERT INTO state VALUES ('client_id', 'station-watch-0a0b0c0d');
            INSERT INTO seen VALUES (1, 's1/told', 'e-firing');"""
        )
    publish(hub, alert("s1", "told", "firing", age_ms=DAY_MS))
    hub.client("stations/+/alerts/+", "stations/+/status", name="station-watch-0a0b0c0d").close()
    spill = alert("s1", "spill", "firing"), alert("s1", "spill", "resolved")
    publish(hub, alert("s1", "queued", "firing"), status("s1", online=False), *[status("s1")] * 1100, *spill)
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert [each for each in until() if each[0] == "s1"] == [
            ("s1", "queued", "firing"),
            ("s1", "spill", "resolved"),
        ]
        assert "alert messages of s1." in until.losses() and "forgotten" not in until.losses()
    publish(hub, *[status("s1")] * 1100, alert("s1", "spill", "firing", "e2"), alert("s1", "spill", "resolved", "e2"))
    with watching(hub.url, tmp_path / "watch.db") as until:
        assert until() == [("s1", "spill", "firing"), ("s1", "spill", "resolved")]


def test_named_stations_are_seen_where_wildcards_get_nothing_retained(hub, cloud, tmp_path):
    names, listed = [f"s{number}" for number in range(60)], [{"rule": "low", "episode": "e", "severity": "critical"}]
    publish(hub, *(status(each, open_alerts=listed) for each in names), *(alert(n, "low", "firing") for n in names))
    assert "--station ID" in run("station-deploy", "status", "--broker", cloud.url).stderr
    shown = json.loads(deploy_here("status", "--broker", cloud.url, "--json", *(f"--station={each}" for each in names)))
    assert [each["reasons"] for each in shown] == [["critical low"]] * 60
    with watching(cloud.url, tmp_path / "watch.db", [*names, "never"]) as until:
        assert sorted(until()) == sorted([("never", "system.silent", "firing"), *((n, "low", "firing") for n in names)])
        publish(hub, alert("stranger", "high", "firing"), alert("s59", "high", "firing"))
        assert until(lambda said: len(said) > 61)[61:] == [("s59", "high", "firing")]


def test_commands_reach_a_named_station_there_even_if_it_had_no_session(hub, cloud, tmp_path, make_agent):
    key, remote = trusted(tmp_path / "keys")
    where = "--broker", cloud.url, "--station", "s1"
    for hours in (1, 2):
        planned = "--from", f"2026-03-0{hours}T00:00Z", "--for", f"{hours}h", "--timeout", "50ms"
        assert "queued" in deploy_here("maintenance", *planned, *where, "--key", key, expect=1)
    assert [each["state"] for each in json.loads(deploy_here("queue", *where, "--json"))] == ["queued"] * 2

    office, agent = hub.client("stations/#"), make_agent(SONDE, LEVEL, LOW_LEVEL, remote, broker=cloud).start()
    wait_until(lambda: len(agent.query("SELECT * FROM maintenance")) == 2, what=lambda: agent.log)
    office.publish(TOPIC, {"level": 27.0})
    wait_until(lambda: any(each["open_alerts"] for each in office.messages("s1/status")))
    deploy_here("ack", "low_level", *where, "--key", key)
    deploy_here("pull", "--out", tmp_path / "out", *where, "--key", key)
    assert [each["state"] for each in json.loads(deploy_here("queue", *where, "--json"))] == [
        "done"
    ] * 3  # a pull is not kept
    agent.stop()
