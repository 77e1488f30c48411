"""station-agent doctor"""

import json
import socket

import pytest

from station_agent.commands.doctor import links
from station_agent.config.load import load_config
from station_agent.models.archive import VERSION_LENGTH
from station_agent.models.registry import Registry
from support.broker import Broker, needs_mosquitto, password_file
from support.faults import online, well
from support.station import LEVEL, SONDE
from support.waiting import free_port

CHECKS = {"agent", "permissions", "ports", "broker", "clock", "disk", "database", "models"}


def test_a_healthy_station_passes_and_does_not_notice(make_agent, broker, office, sensor):
    web = f'[web]\nlisten = "127.0.0.1:{free_port()}"'
    agent = make_agent(SONDE, LEVEL, well(sensor), web, broker=broker, station='trust_clock = "always"')
    online(agent, office).wait_for_rows(1)
    report = json.loads(agent.command("doctor", "--json").stdout)
    assert report["ok"] and {each["check"] for each in report["checks"]} == CHECKS
    assert {each["state"] for each in report["checks"]} == {"ok"}
    assert sensor.connections == 1 and agent.log.count("Connected") == 1
    assert not office.messages("/status", online=False)


def broker_findings(agent):
    return [(each.state, each.found) for each in links.brokers(load_config(agent.config), None)]


@needs_mosquitto
@pytest.mark.parametrize("setting", ["", "use_username_as_clientid true"])
def test_a_stopped_station_keeps_what_the_broker_holds_for_it(make_agent, tmp_path, setting):
    with Broker(tmp_path, setting) as broker:
        office = broker.client("stations/#", login=("office", ""))
        agent = online(make_agent(SONDE, LEVEL, broker=broker, mqtt='username = "s1"'), office)
        office.publish("sensors/sonde", {"level": 27.0}, qos=0)
        agent.wait_for_rows(1)
        agent.stop()
        office.publish("sensors/sonde", {"level": 28.0})
        (_, connection), (state, found) = broker_findings(agent)
        assert "takes the connection" in connection and state == "warning" and "sonde arrive" in found
        agent.start().wait_for_rows(2)
        assert not office.messages("/doctor") and "messages_lost" not in agent.log


@needs_mosquitto
@pytest.mark.parametrize(
    ("setting", "protocol", "state", "words"),
    [
        ("retain_available false", "auto", "warning", "keeps no retained messages"),
        ("retain_available false", "3.1.1", "failed", "No connection"),
        ("max_qos 0", "auto", "warning", "takes only QoS 0"),
        ("max_packet_size 5000", "auto", "warning", "maximum packet size of 5000"),
        ("max_packet_size 300", "auto", "failed", "last will"),
    ],
)
def test_what_would_trouble_the_agents_own_connection_is_found(make_agent, tmp_path, setting, protocol, state, words):
    with Broker(tmp_path, setting) as broker:
        findings = broker_findings(make_agent(SONDE, LEVEL, broker=broker, mqtt=f'protocol = "{protocol}"'))
    assert any(each == state and words in found for each, found in findings), findings


@needs_mosquitto
def test_every_fault_is_named_with_its_fix(make_agent, tmp_path):
    (tmp_path / "secret").write_text("wrong")
    (tmp_path / "secret").chmod(0o644)
    sources = {
        "bus": 'type = "modbus"\nurl = "../unplugged"',
        "logger": f'type = "modbus"\nurl = "tcp://127.0.0.1:{free_port()}"',
        "script": 'type = "command"\nrun = ["./absent"]',
    }
    tables = [
        f'[sources.{name}]\n{keys}\n[channels.{name}]\nsource = "{name}"\n'
        + 'register = 1\ntype = "int16"' * ("url" in keys)
        for name, keys in sources.items()
    ]
    tables += ['[sources.card]\ntype = "file"\npath = "unmounted"\n[channels.card]\nsource = "card"']
    tables += ['[forecasts.a]\nmodel = "absent"\n[forecasts.b]\nmodel = "cut"']
    passwords = f"password_file {password_file(tmp_path, s1='right')}"
    with Broker(tmp_path, passwords, anonymous=False) as broker, socket.create_server(("127.0.0.1", 0)) as taken:
        web = f'[web]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"'
        agent = make_agent(*tables, web, broker=broker, mqtt='username = "s1"\npassword_file = "../secret"')
        agent.database.write_bytes(agent.database.read_bytes()[:8192])
        bundle = Registry(load_config(agent.config).models_folder).path("cut", "0" * VERSION_LENGTH)
        bundle.parent.mkdir(parents=True)
        bundle.write_bytes(b"PK")
        bundle.with_name("history.json").write_text(json.dumps({"active": bundle.stem}))
        report = json.loads(agent.command("doctor", "--json", expect=1).stdout)

    troubles = [each for each in report["checks"] if each["state"] != "ok"]
    assert not report["ok"] and all(each["fix"] for each in troubles)
    for check, words in [
        ("agent", "not running"),
        ("permissions", "Every user can read"),
        ("ports", "unplugged is not there"),
        ("ports", "unmounted is not there"),
        ("ports", "connection refused"),
        ("ports", "./absent is missing"),
        ("ports", "already in use"),
        ("broker", "refused the login"),
        ("database", "malformed"),
        ("models", "'absent', which is not installed"),
        ("models", "cut: "),
    ]:
        assert any(each["check"] == check and words in each["found"] for each in troubles), (words, troubles)
