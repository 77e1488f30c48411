"""examples/mosquitto as it is shipped, with only its paths and its port changed."""

import getpass
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from station_agent.daemon.losses import VERSION_TOPIC
from support.broker import Broker, needs_mosquitto, password_file
from support.certificates import make_certificates
from support.programs import run
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import wait_until

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples" / "mosquitto"
USERS = ("spring-01", "well-07", "office", "dashboard", "spring-01-sonde")

pytestmark = needs_mosquitto


@pytest.fixture
def server(tmp_path):
    broker = Broker(tmp_path)
    (broker.folder / "certs").mkdir()
    broker.ca_file, _ = make_certificates(broker.folder / "certs")
    password_file(broker.folder, **{user: f"{user}'s password" for user in USERS})
    shutil.copy(EXAMPLE / "stations.acl", broker.folder)
    text = (EXAMPLE / "stations.conf").read_text().replace("/etc/mosquitto", str(broker.folder))
    text = text.replace("listener 8883", f"listener {broker.port} 127.0.0.1")
    debians = f"user {getpass.getuser()}\npersistence true\npersistence_location {broker.folder}/\n"
    (broker.folder / "mosquitto.conf").write_text(debians + text)
    broker.url = f"mqtts://127.0.0.1:{broker.port}"
    with broker:
        yield broker


def log_in(server, user, *topics):
    return server.client(*topics, login=(user, f"{user}'s password"), ca_file=server.ca_file)


def test_a_station_alerts_is_discovered_and_takes_a_command(server, make_agent, tmp_path):
    for user in ("spring-01", "office"):
        (tmp_path / user).write_text(f"{user}'s password\n")
    run("station-deploy", "keygen", "--out", tmp_path / "keys")
    login = f'username = "spring-01"\npassword_file = "{tmp_path}/spring-01"\nca_file = "{server.ca_file}"'
    agent = make_agent(
        SONDE.replace(TOPIC, "sensors/spring-01/sonde"),
        LEVEL,
        LOW_LEVEL,
        f'[remote]\ntrusted_keys = ["{tmp_path}/keys/deploy.pub"]',
        broker=server,
        mqtt=login + "\nhome_assistant = true",
        station_id="spring-01",
    )
    dashboard = log_in(server, "dashboard", "stations/#", "homeassistant/#")
    agent.start()
    dashboard.expect("/status", online=True)
    assert dashboard.expect("/config")["device"]["name"] == "spring-01"
    log_in(server, "spring-01-sonde").publish("sensors/spring-01/sonde", {"level": 27.5})
    dashboard.expect("/alerts/low_level", state="firing")

    office = ("--broker", server.url, "--username", "office", "--password-file", "office", "--ca-file", server.ca_file)
    run("station-deploy", "ack", "low_level", *office, "--station=spring-01", "--key=keys/deploy.key", cwd=tmp_path)
    dashboard.expect("/alerts/low_level", acknowledged=True)
    assert agent.status()["problems"] == []
    agent.stop()

    sonde = log_in(server, "spring-01-sonde")
    sonde.publish("sensors/spring-01/sonde", {"level": 27.9}, qos=0)
    sonde.publish("sensors/spring-01/sonde", {"level": 28.0})
    agent.start().wait_for_rows(3)
    assert agent.values("level") == [27.5, 27.9, 28.0] and agent.status()["problems"] == []
    station = log_in(server, "spring-01", VERSION_TOPIC)
    assert wait_until(lambda: station.received)[0].payload.startswith(b"mosquitto")


def test_each_user_writes_and_reads_only_what_is_its_own(server):
    writers = {
        "stations/spring-01/status": "spring-01",
        "stations/well-07/status": "well-07",
        "homeassistant/sensor/spring-01/level/config": "spring-01",
        "commands/spring-01/1": "office",
        "commands/well-07/1": "office",
        "sensors/spring-01/sonde": "spring-01-sonde",
    }
    readable = {
        "spring-01": {"commands/spring-01/1", "sensors/spring-01/sonde"},
        "well-07": {"commands/well-07/1"},
        "office": {topic for topic in writers if topic.startswith(("stations", "commands"))},
        "dashboard": {topic for topic in writers if topic.startswith(("stations", "homeassistant"))},
        "spring-01-sonde": set(),
    }
    clients = {user: log_in(server, user, "#") for user in USERS}
    for user, client in clients.items():
        for topic in writers:
            client.publish(topic, user.encode())
    for user, client in clients.items():
        clients["office"].publish(f"commands/{user}/last", {})  # each may read this, and gets it after the rest
        client.expect(f"commands/{user}/last")
        seen = {(each.topic, each.payload.decode()) for each in client.received if each.topic in writers}
        assert seen == {(topic, writers[topic]) for topic in readable[user]}, user


def test_a_client_without_a_login_is_refused(server):
    connect = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01x"
    context = ssl.create_default_context(cafile=server.ca_file)
    with context.wrap_socket(socket.create_connection(("127.0.0.1", server.port)), server_hostname="127.0.0.1") as link:
        link.sendall(connect)
        assert link.recv(4) == b"\x20\x02\x00\x05"  # not authorised


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_documented_commands_make_a_certificate_that_strict_clients_accept(tmp_path):
    commands = re.search(r"```sh\n(HOST=.*?)```", (REPOSITORY / "docs" / "broker.md").read_text(), re.DOTALL)[1]
    subprocess.run(["bash", "-e", "-c", commands], cwd=tmp_path, check=True, capture_output=True)
    verify = "openssl verify -x509_strict -purpose sslserver -verify_hostname broker.example.org -CAfile ca.pem"
    assert subprocess.run([*verify.split(), "broker.pem"], cwd=tmp_path).returncode == 0
