"""The real daemon against a real broker."""

import json
import socket
import time

import pytest

from support.broker import Broker, needs_mosquitto
from support.modbus import ModbusServer
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import free_port, wait_until

BARE = """
[sources.gauge]
type = "mqtt"
topic = "sensors/gauge"

[channels.stage]
source = "gauge"
unit = "m"
"""
T0 = 1_767_225_600


def polled(server):
    return f"""
    [sources.well]
    type = "modbus"
    url = "{server.url}"
    every = "200ms"
    [channels.temp]
    source = "well"
    register = 8
    type = "int16"
    scale = 0.01
    missing = [-32768]
    unit = "degC"
    """


def start(agent, office):
    agent.start()
    office.expect("/status", online=True)
    return agent


@pytest.mark.parametrize("kind", ["default", "embedded", pytest.param("3.1.1", marks=needs_mosquitto)])
def test_a_reading_is_stored_and_its_alert_fires_and_resolves(tmp_path, make_agent, kind):
    with Broker(tmp_path, **{"embedded": True} if kind == "embedded" else {}) as broker:
        office = broker.client("stations/#")
        mqtt = 'readings_every = "1s"\n' + 'protocol = "3.1.1"' * (kind == "3.1.1")
        agent = start(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker, mqtt=mqtt, fresh=kind == "default"), office)
        for second, level in enumerate([28.0, 27.5, 27.65, 27.8]):
            office.publish(TOPIC, {"ts": T0 + second, "level": level})
        resolved, firing = (
            office.expect("alerts/low_level", state="resolved"),
            office.expect("low_level", state="firing"),
        )

        assert firing["message"] == "level is 27.5 m, below the limit of 27.6 m."
        assert (firing["station"], firing["value"], firing["threshold"], firing["unit"]) == ("s1", 27.5, 27.6, "m")
        assert (firing["time"], resolved["time"]) == ("2026-01-01T08:00:01+08:00", "2026-01-01T08:00:03+08:00")
        assert firing["episode"] == resolved["episode"] and firing["id"] != resolved["id"]
        assert agent.query("SELECT * FROM readings")[0] == ("2026-01-01T00:00:00.000Z", "level", 28.0, 1, "")

        def sent():
            return [row["values"]["level"] for batch in office.messages("/readings") for row in batch["readings"]]

        wait_until(lambda: len(sent()) >= 4)
        assert sent() == [28.0, 27.5, 27.65, 27.8]
        agent.stop()
        office.expect("/status", online=False)
        assert broker.client("stations/s1/alerts/#").expect("low_level")["id"] == resolved["id"]


def test_bad_messages_are_counted_and_never_stop_the_next(broker, make_agent):
    office = broker.client("stations/#")
    temp = '[channels.temp]\nsource = "sonde"\nfield = "probe.temp"\nunit = "degC"'
    agent = start(make_agent(SONDE, LEVEL, temp, broker=broker), office)
    bad = [
        b"",
        b"not json",
        b"\xff\xfe",
        b"[" * 100_000,
        b'{"a":' * 20_000,
        b" " * 300_000,
        b"x" * 3_000_000,
        b"{}",
        b"7",
    ]
    for payload in bad:
        office.publish(TOPIC, payload)
    office.publish(TOPIC, b'{"ts": %d, "level": NaN, "probe": {"temp": 11.5}}' % T0)
    office.publish(TOPIC, {"ts": T0 + 1, "level": "high", "probe": {"temp": "11.6"}})
    office.publish(TOPIC, {"ts": T0 + 2, "level": 28.1, "probe": {"temp": [1]}})
    agent.wait_for_rows(4)

    assert (agent.values("level"), agent.values("temp")) == ([None, 28.1], [11.5, 11.6])
    counters = agent.status()["counters"]
    assert (counters["bad_messages"], counters["bad_values"]) == (len(bad), 2)
    assert agent.log.count("unusable") == 2
    agent.stop()


def test_a_retained_message_is_news_only_by_its_own_time(broker, make_agent):
    office = broker.client("stations/#")
    office.publish("sensors/gauge", b"3.21", retain=True)
    office.publish(TOPIC, {"ts": T0, "level": 28.0}, retain=True)
    agent = make_agent(SONDE, LEVEL, BARE, broker=broker)
    for run in range(1, 4):
        office.received.clear()
        start(agent, office)
        office.publish("sensors/gauge", b"%d" % run)
        agent.wait_for_rows(1 + run)
        agent.stop()
    assert (agent.values("level"), agent.values("stage")) == ([28.0], [1, 2, 3])


def test_polling_goes_on_while_the_broker_accepts_and_never_answers(make_agent):
    with ModbusServer({1: {8: [0xFE6C]}}) as server, socket.create_server(("127.0.0.1", 0)) as mute:
        agent = make_agent(polled(server), broker=f"mqtt://127.0.0.1:{mute.getsockname()[1]}").start()
        agent.wait_for_rows(8, timeout_s=10)
        assert set(agent.values("temp")) == {-4.04}
        assert {time % 200 for (time,) in agent.query("SELECT time FROM raw_readings")} == {0}
        assert agent.status()["broker_connected"] is False
        agent.stop()


def test_a_station_without_a_broker_alerts_locally_on_silence_and_on_failure(make_agent):
    with ModbusServer({1: {8: [0x8000]}}) as server:
        agent = make_agent(polled(server), '[alerts.frost]\nchannel = "temp"\nbelow = 0').start()

        def open_alerts():
            return {alert["rule"] for alert in json.loads(agent.command("alerts", "--json").stdout)}

        wait_until(lambda: open_alerts() == {"failed.temp"})
        server.set(1, 8, [1200])
        wait_until(lambda: not open_alerts())
        server.stop()
        wait_until(lambda: open_alerts() == {"silent.well"})
        assert "No data from well" in agent.command("alerts").stdout
        server.start()
        wait_until(lambda: not open_alerts())
        agent.stop()
    assert agent.query("SELECT count(*) FROM alert_log WHERE rule = 'frost'") == [(0,)]
    assert agent.query("SELECT count(*) FROM outbox") == [(0,)]


def test_an_acknowledgement_survives_a_crash_and_the_will_reports_it(broker, make_agent):
    office = broker.client("stations/#")
    agent = start(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office)
    office.publish(TOPIC, {"ts": T0, "level": 27.0})
    episode = office.expect("low_level")["episode"]
    agent.command("alerts", "ack", "low_level")
    office.expect("low_level", acknowledged=True)
    wait_until(lambda: agent.query("SELECT count(*) FROM outbox") == [(0,)])  # or the firing may be sent again
    agent.kill()
    office.expect("/status", online=False)

    office.received.clear()
    start(agent, office)
    office.publish(TOPIC, {"ts": T0 + 1, "level": None})
    office.publish(TOPIC, {"ts": T0 + 2, "level": 27.1})
    office.expect("failed.level", state="resolved")
    assert [(each["episode"], each["state"], each["acknowledged"]) for each in office.messages("low_level")] == [
        (episode, "firing", True)
    ]
    assert "No alert 'nope' is open" in agent.command("alerts", "ack", "nope", expect=2).stderr


def test_a_second_agent_on_the_same_folder_is_refused(make_agent):
    agent = make_agent().start()
    assert "already running" in agent.command("run", expect=1).stderr
    assert agent.status()["online"]
    agent.stop()
    assert not agent.status()["online"]


def test_a_test_alert_made_while_stopped_is_sent_at_the_next_start(broker, make_agent):
    office = broker.client("stations/#")
    agent = make_agent(broker=broker)
    agent.command("alerts", "test")
    agent.start()
    office.expect("alerts/system.test", state="resolved")
    assert [alert["state"] for alert in office.messages("system.test")] == ["firing", "resolved"]


def test_a_reload_takes_a_good_configuration_and_clears_removed_rules(broker, make_agent):
    office = broker.client("stations/#")
    agent = start(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office)
    good = agent.config.read_text()
    agent.config.write_text(good.replace("below", "bellow"))
    agent.reload()
    wait_until(lambda: "Did you mean 'below'?" in agent.log)
    office.publish(TOPIC, {"ts": T0, "level": 27.0})
    office.expect("low_level", state="firing")

    agent.config.write_text(good.replace("low_level", "dry"))
    agent.reload()
    office.expect("low_level", state="resolved")
    office.publish(TOPIC, {"ts": T0 + 1, "level": 27.0})
    office.expect("dry", state="firing")
    later = broker.client("stations/s1/alerts/#")
    later.expect("dry")
    assert [message.topic for message in later.received] == ["stations/s1/alerts/dry"]
    agent.stop()


def test_systemd_hears_ready_then_the_watchdog_then_stopping(tmp_path, make_agent):
    address = f"@station-test-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address[1:])
        systemd.settimeout(20)
        agent = make_agent().start(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "2000000"})
        assert [systemd.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        agent.stop()
        assert b"STOPPING=1" in iter(lambda: systemd.recv(100), b"")


def test_a_grade_is_published_and_a_dead_sensor_never_clears_its_alert(broker, make_agent):
    office = broker.client("stations/#")
    channels = "".join(
        f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nunit = "{unit}"\nvalid = [0, 5000]\n'
        for name, unit in (("do", "mg/L"), ("nh3n", "ug/L"))
    )
    grading = """
    [grading.quality]
    standard = "gb3838"
    water_body = "river"
    every = "1s"
    [alerts.bad_water]
    grade = "quality"
    worse_than = "III"
    """
    agent = start(make_agent(SONDE, channels, grading, broker=broker), office)
    office.publish(TOPIC, {"ts": time.time(), "do": 8, "nh3n": 1200})
    grade = office.expect("grades/quality", label="IV")
    assert (grade["class"], grade["decided_by"], grade["missing"]) == (4, ["nh3n"], [])
    alert = office.expect("bad_water", state="firing")
    assert (
        alert["message"]
        == "Water quality is class IV, and should be class III or better. Decided by nh3n 1.2 mg/L as N."
    )

    office.publish(TOPIC, {"ts": time.time(), "do": 8, "nh3n": -9999})
    assert office.expect("grades/quality", missing=["nh3n"])["class"] == 4
    assert not office.messages("bad_water", state="resolved")

    office.publish(TOPIC, {"ts": time.time(), "do": 8, "nh3n": 100})
    office.expect("bad_water", state="resolved")
    agent.stop()


def test_the_resident_process_loads_no_numerical_library(broker, make_agent):
    office = broker.client("stations/#")
    grading = '[channels.ph]\n[grading.quality]\nstandard = "gbt14848"\n[forecasts.level]\nmodel = "level"'
    agent = start(make_agent(SONDE, LEVEL, grading, broker=broker, fresh=True), office)
    time.sleep(1.5)
    with open(f"/proc/{agent.process.pid}/maps") as maps:  # noqa: PTH123
        loaded = maps.read()
    assert "msgspec" in loaded and "numpy" not in loaded and "onnxruntime" not in loaded
