"""Connections through reloads and renames, and the status that they keep at the broker."""

import pytest

from station_agent.daemon import client_ids, connections
from station_agent.mqtt.broker import Broker as Address
from station_agent.mqtt.link import Link
from station_agent.store import sessions
from support.broker import Broker, needs_mosquitto
from support.connected import publish_all
from support.faults import GAUGE, GAUGE_TOPIC, T0, eventually, online, sent_rows
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, UNUSED_BROKER, write_config
from support.waiting import wait_until

pytestmark = needs_mosquitto

HIGH = '[alerts.high]\nchannel = "stage"\nabove = 5'


def own_broker(name, topic=GAUGE_TOPIC, url=UNUSED_BROKER):
    return (
        f'[sources.{name}]\ntype = "mqtt"\nurl = "{url}"\ntopic = "{topic}"\n[channels.of_{name}]\nsource = "{name}"\n'
    )


def test_a_reload_keeps_each_connection_whose_settings_are_the_same(make_agent, broker):
    office = broker.client("stations/#")
    field = own_broker("tank", "sensors/tank", broker.url)
    agent = online(make_agent(GAUGE, field, broker=broker), office)
    wait_until(lambda: agent.log.count("Connected") == 2)

    def reload(*tables, mqtt):
        before = agent.log.count("read again")
        write_config(agent.config.parent, *tables, broker=broker, mqtt=mqtt)
        agent.reload()
        wait_until(lambda: agent.log.count("read again") > before, what=lambda: agent.log)

    sent = 0
    for tables in ([GAUGE, field], [GAUGE, field, SONDE, LEVEL]):
        publish_all(office, GAUGE_TOPIC, range(sent, sent + 50), qos=0)
        reload(*tables, mqtt='readings_every = "1s"')
        sent += 50
    wait_until(lambda: office.publish(TOPIC, {"ts": T0, "level": 28}) and agent.values("level"))
    eventually(lambda: list(sent_rows(office, "stage").values()), list(range(sent)))
    assert agent.log.count("Connected") == 2

    reload(GAUGE, field, mqtt='keepalive = "30s"')
    wait_until(lambda: agent.log.count("Connected") == 3)
    agent.stop()
    assert agent.log.count("Connected") == 3 and "messages_lost" not in agent.log


def test_a_source_gets_what_the_broker_kept_through_an_upgrade_and_a_rename(connect, broker):
    released = Link(Address(url=broker.url), "station-agent-s1-sonde", [GAUGE_TOPIC])
    wait_until(lambda: released.turn() and released.subscribed)
    released.close()
    gauge = broker.client()
    gauge.publish(GAUGE_TOPIC, 1)
    station = connect(own_broker("sonde", url=broker.url)).stored(1).catch_up()
    assert sessions.subscriptions(sessions.key(broker.url, released.client_id)).read(station.station.store.db)
    station.stop()
    gauge.publish(GAUGE_TOPIC, 2)
    write_config(station.path.parent, own_broker("well", url=broker.url))
    assert station.start().stored(2).guesses() == [(1, True), (2, True)] and not station.alerts()


@pytest.mark.parametrize(
    ("sources", "suffixes"),
    [
        ({"b": "one", "a": "two"}, {"b": "a", "a": "b"}),  # the names are swapped
        ({"a": "three", "b": "two"}, {"a": "a", "b": "b"}),  # a topic has changed
        ({"c": "one", "a": "three"}, {"c": "a", "a": "a-2"}),  # a new source takes a name that was given up
    ],
)
def test_a_client_id_follows_its_topic_and_then_its_name(make_writer, sources, suffixes):
    for named in ({"a": "one", "b": "two"}, sources, sources):
        station = make_writer(*(own_broker(name, topic) for name, topic in named.items())).station
        found = client_ids.source_ids(station.config, station.store)
        station.commit()
    assert found == {name: f"station-agent-s1-{suffix}" for name, suffix in suffixes.items()}


def test_the_retained_status_follows_each_grade_and_each_alert_that_a_job_raises(make_agent, broker):
    office = broker.client("stations/#")
    tables = """
    [channels.nh3n]
    source = "sonde"
    field = "nh3n"
    unit = "mg/L"
    [grading.quality]
    standard = "gb3838"
    water_body = "river"
    every = "1s"
    [alerts.bad]
    grade = "quality"
    worse_than = "III"
    """
    online(make_agent(SONDE, tables, broker=broker), office)

    def shown():
        status = office.messages("/status")[-1]
        return status["grades"].get("quality"), [alert["rule"] for alert in status["open_alerts"]]

    for value, label, rules in [(0.1, "I", []), (0.7, "III", []), (1.7, "V", ["bad"]), (0.3, "II", [])]:
        office.publish(TOPIC, {"nh3n": value})
        eventually(shown, (office.expect("grades/quality", label=label)["summary"], rules))


def test_the_will_is_renewed_to_list_the_open_alerts(connect, broker, monkeypatch, caplog):
    caplog.set_level("INFO")
    office = broker.client("stations/#")
    station = connect(GAUGE, HIGH, broker=broker).catch_up()
    station.stop()
    station.start().catch_up()
    monkeypatch.setattr(connections, "RENEW_WILL_AFTER_S", 0.2)
    office.publish(GAUGE_TOPIC, 9)
    station.until(lambda: caplog.text.count("Connected to") == 3).catch_up()
    assert not office.messages("/status", last_will=True)
    station.connections.links[0].close(politely=False)
    will = office.expect("/status", last_will=True)
    assert ([alert["rule"] for alert in will["open_alerts"]], will["online"], will["channels"]) == (["high"], False, {})


@pytest.mark.parametrize(
    ("setting", "named"),
    [("retain_available false", "no retained"), ("max_qos 0", "only QoS 0"), ("max_packet_size 1500", "1500 bytes")],
)
def test_a_brokers_limits_are_kept_to_and_named(connect, tmp_path, setting, named, caplog):
    with Broker(tmp_path, setting) as broker:
        office = broker.client("stations/#")
        many = "".join(f'[channels.unused_{number}]\nunit = "m"\n' for number in range(20))
        station = connect(SONDE, LEVEL, LOW_LEVEL, many, broker=broker, mqtt='readings_every = "1s"').catch_up()
        for second in range(200):
            station.take((T0 + second) * 1000, level=27.0)
        station.until(lambda: len(sent_rows(office, "level")) == 200 and office.messages("low_level"))
        station.until(lambda: not station.query("SELECT 1 FROM outbox"))
        assert named in str(office.expect("/status", online=True)["problems"])
        assert "No connection" not in caplog.text and "does not take" not in caplog.text
