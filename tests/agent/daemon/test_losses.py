"""What a broker drops or forgets is told, and nothing else is."""

import time
import zlib

import pytest

from station_agent.commands.alerts import Acknowledge
from station_agent.daemon import losses
from station_agent.store import receipts, sessions
from station_agent.times import iso, now_ms
from station_agent.writer import health
from support.broker import Broker, needs_mosquitto
from support.connected import Interpreter, granting_expiry, publish_all
from support.faults import GAUGE, GAUGE_TOPIC

pytestmark = needs_mosquitto

LOST = "system.messages_lost"
HIDES_ITS_VERSION = "sys_interval 0"


def linger(station):
    """Go on for as long as the broker has to give its version."""
    until_s = time.monotonic() + losses.ANSWER_WITHIN_S + 0.1
    return station.until(lambda: time.monotonic() > until_s).catch_up()


def problems(station):
    return " ".join(health.live_status(station.station).problems)


def away_while(station, broker, count):
    station.catch_up().stop()
    publish_all(broker.client(), GAUGE_TOPIC, range(count))
    return linger(station.start().catch_up())


@pytest.mark.parametrize(("protocol", "limit", "sent"), [("5", 1000, 1440), ("3.1.1", 1000, 1001), ("5", 50, 70)])
def test_a_full_queue_is_told_at_once_with_its_count_and_cure(connect, tmp_path, protocol, limit, sent):
    with Broker(tmp_path, f"max_queued_messages {limit}") as broker:
        station = connect(GAUGE, broker=broker, mqtt=f'protocol = "{protocol}"').catch_up()
        broker.client().publish(GAUGE_TOPIC, -1)
        [(last_ms,)] = station.stored(1).query("SELECT time FROM raw_readings")
        [alert] = away_while(station, broker, sent).until(station.alerts).alerts(LOST)
        assert alert["value"] == sent + 1 - len(station.guesses()) > 0
        since = iso(last_ms // 1000 * 1000, station.station.zone)
        assert f"gauge sent between {since} and " in alert["message"] and "max_queued_messages" in alert["message"]
        assert "unused_messages" not in station.station.counters
        station.run(Acknowledge(rule=LOST))
        assert station.states(LOST)[-1] == "resolved"


def test_a_queue_that_was_filled_exactly_has_lost_nothing(connect, tmp_path):
    with Broker(tmp_path, "max_queued_messages 1000") as broker:
        station = away_while(connect(GAUGE, broker=broker), broker, 1000)
        assert len(station.guesses()) == 1000 and not station.alerts()


def test_a_broker_that_hides_its_version_is_suspected_and_then_shown_to_have_dropped(connect, tmp_path):
    with Broker(tmp_path, "max_queued_messages 1000", HIDES_ITS_VERSION) as broker:
        station = away_while(connect(GAUGE, broker=broker), broker, 1200)
        assert "probably dropped" in station.until(station.alerts).alerts(LOST)[0]["message"]
        broker.client().publish(GAUGE_TOPIC, 1)
        assert station.stored(1001).alerts(LOST)[-1]["value"] == 200


def test_a_forgotten_session_is_told_but_not_a_first_or_a_kept_one(connect, broker):
    station = connect(GAUGE, broker=broker).catch_up()
    station.stop()
    broker.stop()
    broker.start()
    assert not linger(station.start().catch_up()).alerts()
    broker.stop(forget=True)
    broker.start()
    [alert] = station.until(station.alerts).alerts(LOST)
    assert "has forgotten" in alert["message"] and "persistence true" in alert["message"]


@pytest.mark.parametrize(("tables", "mqtt"), [((), ""), ((GAUGE,), "accept_loss = true")])
def test_a_forgotten_session_is_no_alert_without_sensors_or_where_loss_is_accepted(connect, broker, tables, mqtt):
    station = connect(*tables, broker=broker, mqtt=mqtt).catch_up()
    station.stop()
    broker.stop(forget=True)
    broker.start()
    assert not station.start().catch_up().alerts()


def test_a_short_session_expiry_is_named_and_is_the_cause_given_for_a_loss(connect, broker):
    with Interpreter(broker, granting_expiry(3600)) as relay:
        station = connect(GAUGE, broker=relay).catch_up()
        assert "session expiry of only 60m" in problems(station)
        station.stop()
        entry = sessions.session(sessions.key(relay.url, "station-agent-s1"))
        station.station.store.put(entry, sessions.Session(connected_ms=now_ms() - 2 * 3_600_000))
        station.station.commit()
        broker.stop(forget=True)
        broker.start()
        assert "session for only 60m" in station.start().catch_up().alerts(LOST)[0]["message"]


def test_a_source_at_qos_0_is_named_and_its_gap_is_told_until_it_changes(connect, broker, monkeypatch):
    monkeypatch.setattr(losses, "SHORTEST_QOS_0_GAP_MS", 0)
    gauge, station = broker.client(), connect(GAUGE + 'expect_every = "100ms"', broker=broker).catch_up()
    gauge.publish(GAUGE_TOPIC, 1, qos=0)
    assert "Messages of gauge arrive" in problems(station.stored(1)) and not station.alerts()
    station.stop()
    assert "at QoS 0" in health.stored_status(station.station.config, station.station.store.db).problems[0]
    time.sleep(0.2)
    assert "did not keep what gauge sent at QoS 0" in station.start().until(station.alerts).alerts(LOST)[0]["message"]
    gauge.publish(GAUGE_TOPIC, 2)
    assert not problems(station.stored(2))


def test_qos_0_messages_that_the_broker_did_keep_are_marked_and_no_loss(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "SHORTEST_QOS_0_GAP_MS", 0)
    with Broker(tmp_path, "queue_qos0_messages true") as broker:
        gauge, station = broker.client(), connect(GAUGE + 'expect_every = "1ms"', broker=broker).catch_up()
        gauge.publish(GAUGE_TOPIC, 1, qos=0)
        station.stored(1).stop()
        publish_all(gauge, GAUGE_TOPIC, [2, 3], qos=0)
        assert linger(station.start().catch_up()).guesses() == [(1, False), (2, True), (3, True)]
        assert not station.alerts()


def test_a_message_sent_while_a_full_queue_drains_is_newer_than_those_overheard_and_dropped(connect, tmp_path):
    with Broker(tmp_path, "max_queued_messages 200") as broker:
        sensor = broker.client()
        station = connect(GAUGE, broker=broker, mqtt='protocol = "3.1.1"').catch_up()
        station.stop()
        publish_all(sensor, GAUGE_TOPIC, [*[1] * 250, 7])
        store, heard_ms = station.station.store, now_ms() - 60_000
        store.add(heard_ms, station.station.ids["stage"], 7, 1)
        receipts.overhear(store, zlib.crc32(broker.url.encode()), GAUGE_TOPIC.encode(), b"7", heard_ms)
        store.commit()
        station.start().stored(60)
        sensor.publish(GAUGE_TOPIC, 9)
        values = [value for value, _ in station.catch_up().guesses()]
        assert values[-2:] == [7, 9] and set(values[:-2]) == {1}
