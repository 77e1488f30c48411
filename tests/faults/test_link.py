"""The link to the broker: down for a month, flapping, half open; and a broker that forgets or refuses."""

import random
import signal
import socket
import threading
import time

import pytest

from station_agent.times import iso, now_ms, parse_zone
from support.broker import Broker, needs_mosquitto
from support.faults import SOAK, T0, eventually, logged_alerts, online, sent_rows, sooner, well
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, Writer
from support.waiting import wait_until

pytestmark = needs_mosquitto

EVERY_SECOND = 'readings_every = "1s"'
IMPATIENT = sooner(
    mqtt__dialer__FIRST_WAIT_S=0.02, mqtt__dialer__LONGEST_WAIT_S=0.05, uplink__sender__LONGEST_RETRY_S=0.2
)


def log_offline(agent, count, every_s):
    """What a station has after a time without its link: readings up to now, and forty alerts. It ends firing."""
    writer, first_ms = Writer(agent.config), now_ms() - (count + 1) * every_s * 1000
    levels = [(27.0 if number * 40 // count % 2 else 28.0) + number / 1e7 for number in range(count)]
    store, commit = writer.station.store, writer.station.store.commit
    store.commit = lambda: None
    for number, level in enumerate(levels):
        writer.take(first_ms + number * every_s * 1000, level=level)
        if number % 100 == 0:
            writer.station.publish("grades/passing", b'{"number": %d}' % number)
    assert writer.query("SELECT count(*) FROM outbox WHERE topic LIKE 'grades/%'") == [(1,)]
    commit()
    store.close()
    return levels


def assert_all_arrives(agent, broker, office, levels):
    eventually(lambda: len(sent_rows(office, "level")), len(levels), 120, agent)
    assert list(sent_rows(office, "level").values()) == levels
    stored = logged_alerts(agent, "low_level")
    assert len(stored) == 39
    eventually(lambda: office.messages("low_level"), stored)
    eventually(lambda: agent.query("SELECT count(*) FROM outbox"), [(0,)])
    assert broker.client("stations/s1/alerts/#").expect("low_level") == stored[-1]


def test_a_month_offline_arrives_whole_with_the_alerts_first_and_its_bytes_counted(make_agent, broker, office, proxy):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=proxy, mqtt=EVERY_SECOND)
    levels = log_offline(agent, *((43_200, 60) if SOAK else (2880, 900)))
    proxy.down = True
    agent.start(wait_for="No connection", prefix=sooner())
    assert agent.status()["backlog"]["readings_s"] > 29 * 86_400
    proxy.down = False
    assert_all_arrives(agent, broker, office, levels)
    topics = [message.topic for message in office.received]
    assert topics.index("stations/s1/readings") >= 39 and set(topics[:39]) == {"stations/s1/alerts/low_level"}
    agent.stop()
    counted = office.expect("/status", online=False)["counters"]["bytes_sent"]
    assert counted == pytest.approx(proxy.bytes_up, rel=0.1)
    assert agent.status()["backlog"] == {"alerts": 0, "messages": 0, "readings_s": 0}


def test_a_link_that_never_stays_up_still_carries_everything(make_agent, broker, office, proxy):
    agent, rng = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=proxy, mqtt=EVERY_SECOND), random.Random(0)
    levels = log_offline(agent, 20_000 if SOAK else 2000, 60)
    proxy.cut_after = lambda: rng.randrange(1, 25_000)  # less than a full batch
    agent.start(prefix=IMPATIENT)
    eventually(lambda: len(sent_rows(office, "level")), len(levels), 300, agent)
    proxy.cut_after = None
    assert_all_arrives(agent, broker, office, levels)
    assert proxy.connections > 10 and agent.log.count("Connected") <= 60
    eventually(lambda: office.messages("/status")[-1]["online"], True)
    print(f"{proxy.connections} connections")


def test_a_half_open_connection_is_noticed_and_what_went_into_it_is_sent_again(make_agent, office, proxy, sensor):
    rule = '[alerts.warm]\nchannel = "temp"\nabove = 20'
    agent = online(make_agent(SONDE, LEVEL, well(sensor), rule, broker=proxy, mqtt='keepalive = "2s"'), office)
    proxy.freeze()
    sensor.set(1, 8, [25])
    office.publish(TOPIC, {"ts": T0, "level": 28.0})
    assert office.expect("warm", state="firing")["value"] == 25
    eventually(lambda: agent.values("level"), [28])
    assert "stopped answering" in agent.log
    eventually(lambda: office.messages("/status")[-1]["online"], True)


def test_a_broker_that_lost_its_sessions_gets_the_subscription_and_the_state_again(make_agent, broker, office):
    agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office)
    office.publish(TOPIC, {"ts": T0, "level": 27.0})
    firing = office.expect("low_level")
    eventually(lambda: agent.query("SELECT count(*) FROM outbox"), [(0,)])
    broker.stop(forget=True)
    later = broker.start().client("stations/#")
    assert later.expect("low_level") == firing
    later.expect("/status", online=True)
    later.publish(TOPIC, {"ts": T0 + 1, "level": 28.0})
    later.expect("low_level", state="resolved")


def test_a_refused_topic_is_reported_and_kept_while_the_others_go_on(make_agent, tmp_path):
    rights = tmp_path / "rights"
    rights.write_text("topic readwrite #\ntopic deny stations/s1/alerts/low_level\n")
    with Broker(tmp_path, f"acl_file {rights}") as broker:
        office = broker.client("stations/#")
        agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker, mqtt=EVERY_SECOND), office)
        for second, level in enumerate([27.0, 28.0, 27.1]):
            office.publish(TOPIC, {"ts": T0 + second, "level": level})
        eventually(lambda: list(sent_rows(office, "level").values()), [27, 28, 27.1])
        wait_until(lambda: "does not take alerts/low_level" in str(office.messages("/status")[-1]["problems"]))
        assert "access list" in agent.command("doctor", expect=1).stdout

        rights.write_text("topic readwrite #\n")
        broker._process.send_signal(signal.SIGHUP)
        eventually(lambda: [alert["value"] for alert in office.messages("low_level")], [27, 28, 27.1], 90)
        eventually(lambda: office.messages("/status")[-1]["problems"], [])


@pytest.mark.parametrize("protocol", ["3.1.1", *["5"] * SOAK])
def test_a_broker_that_hangs_up_on_large_messages_gets_smaller_ones(make_agent, tmp_path, protocol):
    with Broker(tmp_path, "max_packet_size 10000") as broker:
        office = broker.client("stations/#")
        agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker, mqtt=f'protocol = "{protocol}"\n{EVERY_SECOND}')
        levels = log_offline(agent, 2000, 60)
        agent.start(prefix=IMPATIENT)
        assert_all_arrives(agent, broker, office, levels)


def serve(listener, answers):
    """A broker that accepts each MQTT 3.1.1 connection, and answers its subscription with the next of `answers`."""

    def run():
        for answer in answers:
            connections.append(connection := listener.accept()[0])
            connection.recv(65536)
            connection.sendall(b"\x20\x02\0\0")
            connection.sendall(answer(connection.recv(65536)[2:4]))

    connections = []
    threading.Thread(target=run, daemon=True).start()
    return connections


def test_nonsense_from_the_broker_and_a_refused_subscription_are_survived_and_reported(make_agent):
    nonsense = [b"\x90\x01\0", b"\x40\x01\0", b"\x90\x03\0\1\x55", b"\xf0\0", b"HTTP/1.1 400 Bad Request\r\n" * 9]
    answers = [lambda _, packet=packet: packet for packet in nonsense] + [lambda id_: b"\x90\x04" + id_ + b"\x80\x01"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connections = serve(listener, answers)
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        agent = make_agent(SONDE, LEVEL, broker=url, mqtt='protocol = "3.1.1"').start(prefix=IMPATIENT)
        wait_until(
            lambda: f"refused the subscription to {TOPIC}" in str(agent.status()["problems"]), what=lambda: agent.log
        )
        assert agent.process.poll() is None and "Traceback" not in agent.log
        for connection in connections:
            connection.close()


def test_readings_polled_with_the_broker_off_arrive_after_a_restart_with_their_own_times(make_agent, broker, sensor):
    office = broker.client("stations/#", name="office")
    broker.stop()
    agent = make_agent(well(sensor), broker=broker, mqtt=EVERY_SECOND).start()
    agent.wait_for_rows(12)
    agent.stop()
    times = [row[0] for row in agent.query("SELECT time FROM raw_readings")]
    broker.start()
    agent.start()
    wait_until(lambda: len(sent_rows(office, "temp")) >= len(times))
    assert list(sent_rows(office, "temp"))[: len(times)] == [
        iso(time_ms, parse_zone("Asia/Shanghai")) for time_ms in times
    ]


def test_an_idle_link_sends_only_its_keep_alive(make_agent, office, proxy):
    online(make_agent(SONDE, LEVEL, broker=proxy, mqtt=f'keepalive = "2s"\n{EVERY_SECOND}'), office)

    def only_a_ping():
        before, connections = proxy.bytes_up, proxy.connections
        time.sleep(2.1)
        return proxy.bytes_up - before in (2, 4) and proxy.connections == connections

    wait_until(only_a_ping)
