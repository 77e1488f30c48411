"""The office's commands, a real daemon and a real broker."""

import json
import random
from contextlib import closing
from datetime import date, timedelta
from types import SimpleNamespace

import psutil
import pytest

from station_agent.models.archive import read_manifest
from station_agent.models.registry import Registry
from station_agent.mqtt import broker as mqtt
from station_deploy.command_client import Result
from station_deploy.connection import Office
from station_deploy.rollout import read_parcel, roll_out
from support.broker import Broker, needs_mosquitto, password_file
from support.bundles import make_bundle
from support.office import FlakyLink, deploy_here, store_levels, trusted
from support.programs import run
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, Agent, query, write_config
from support.waiting import wait_until
from support.weather_service import WeatherService

PUMPING = '[channels.pumping]\nunit = "m3/d"\n'
FORECAST = '[forecasts.level]\nmodel = "level"\n'


def bundle_of(path, kib):
    return make_bundle(path, kind="soft_sensor", details={"padding": random.Random(0).randbytes(kib * 1024).hex()})


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    key, remote = trusted(folder / "keys")
    with Broker(folder) as broker:
        agent = Agent(write_config(folder / "s1", SONDE, LEVEL, PUMPING, LOW_LEVEL, FORECAST, remote, broker=broker))
        store_levels(agent.database, days=500)

        def deploy(*arguments, to=("--station", "s1"), **options):
            return deploy_here(*arguments, *to, "--broker", broker.url, "--key", key, **options)

        office = broker.client("stations/#")
        try:
            agent.start()
            office.expect("s1/status", online=True)
            yield SimpleNamespace(broker=broker, agent=agent, office=office, deploy=deploy, remote=remote, key=key)
            agent.stop()
        finally:
            agent.kill()


def retained_commands(broker, station):
    client = broker.client(f"commands/{station}/#", "end")
    client.publish("end", b"1")
    wait_until(lambda: any(message.topic == "end" for message in client.received))
    return [message.topic for message in client.received if message.topic != "end"]


def test_pull_retrain_push_forecast_and_roll_back(fleet, tmp_path):
    def installed(*arguments):
        options = "--station", "s1", "--broker", fleet.broker.url, "--key", fleet.key
        return run("station-deploy", *arguments, *options).stdout

    installed("pull", "--out", tmp_path)
    assert query(tmp_path / "s1.db", "SELECT * FROM readings") == fleet.agent.query("SELECT * FROM readings")
    versions, bundle = [], tmp_path / "level.bundle"
    for until in (date.today() - timedelta(days=100), date.today()):
        training = ("--target", "level", "--method", "mlr", "--until", until, "--out", bundle)
        run("station-train", "forecast", tmp_path / "s1.db", *training)
        versions.append(read_manifest(bundle).version)
        assert installed("push", bundle).split()[:2] == ["s1", "active"]
        assert fleet.office.expect("forecasts/level", model="level", version=versions[-1])["steps"]
    assert versions[0] != versions[1]

    fleet.office.received.clear()
    assert versions[0] in installed("rollback", "level")
    fleet.office.expect("forecasts/level", version=versions[0])
    assert retained_commands(fleet.broker, "s1") == []
    loaded = " ".join(each.path for each in psutil.Process(fleet.agent.process.pid).memory_maps())
    assert "cryptography" not in loaded and "numpy" not in loaded


def test_a_refused_canary_says_why_and_stops_the_rest(fleet, tmp_path):
    for station in ("a-offline", "s1"):
        (tmp_path / station).mkdir()
        make_bundle(tmp_path / station / "other.bundle", inputs=("salinity",))
    results = json.loads(fleet.deploy("push", tmp_path, "--canary", 1, "--json", to=(), expect=1))
    assert [(each["station"], each["state"]) for each in results] == [("s1", "refused"), ("a-offline", "skipped")]
    assert "salinity" in results[0]["message"] and retained_commands(fleet.broker, "a-offline") == []


@pytest.mark.parametrize("first_run_fails", [False, True])
def test_the_rest_follow_the_canary_only_if_its_first_run_works(fleet, tmp_path, first_run_fails):
    station, parcel = fleet.broker.client(), read_parcel(bundle_of(tmp_path / "m.bundle", 1))
    alert = {"id": "1", "episode": "e", "rule": "rolled_back.m", "state": "firing", "severity": "warning"}
    alert |= {"station": "c1", "time": "", "sent": "", "message": "It failed."}

    def run_errands(errands):
        if first_run_fails:
            station.publish("stations/c1/alerts/rolled_back.m", alert, retain=True)
        return [Result(*key, "done", "") for key in errands]

    with Office(mqtt.Broker(url=fleet.broker.url)) as office:
        client = SimpleNamespace(office=office, run=run_errands)
        states = [result.state for result in roll_out(client, {"c1": [parcel], "c2": [parcel]}, ["c1"], 0.01)]
    assert states == (["failed", "skipped"] if first_run_fails else ["done", "done"])


def test_ack_config_maintenance_and_send(fleet, tmp_path):
    fleet.office.publish(TOPIC, {"level": 27.0})
    episode = fleet.office.expect("alerts/low_level", state="firing")["episode"]
    fleet.deploy("ack", "low_level", to=["--all"])
    fleet.office.expect("alerts/low_level", episode=episode, acknowledged=True)

    (tmp_path / "rules.toml").write_text('[alerts.very_low]\nchannel = "level"\nbelow = 20\n')
    fleet.deploy("config", tmp_path / "rules.toml")
    fleet.office.expect("s1/status", from_office=["[alerts.very_low] is set"])
    fleet.office.publish(TOPIC, {"level": 19.0})
    fleet.office.expect("alerts/very_low", state="firing")
    fleet.deploy("config", "--undo")
    fleet.office.expect("alerts/very_low", state="resolved")

    fleet.deploy("maintenance", "--from", "2026-03-01T08:00", "--for", "1h", "level", "--note", "清洗")
    assert fleet.agent.query("SELECT start, stop - start, note FROM maintenance") == [(1772323200000, 3600000, "清洗")]
    fleet.deploy("maintenance", "--from", "Now", "--for", "1ms")

    (tmp_path / "抽水.csv").write_text("date;pumping (m3/d)\n2026-03-01;1200,5\n2026-03-02;900\n")
    fleet.deploy("send", tmp_path / "抽水.csv")
    assert fleet.agent.values("pumping") == [1200.5, 900]
    (tmp_path / "gbk.csv").write_bytes("date,铜\n2026-03-03,800\n".encode("gbk"))  # also valid UTF-8
    fleet.deploy("send", tmp_path / "gbk.csv", "--encoding", "gbk", "--column", "铜=pumping")
    assert fleet.agent.values("pumping") == [1200.5, 900, 800]


def test_a_large_push_waits_for_a_new_station_and_survives_cuts_and_a_kill(fleet, tmp_path, make_agent):
    bundle = bundle_of(tmp_path / "big.bundle", 300)
    assert "queued" in fleet.deploy("push", bundle, "--timeout", "100ms", to=("--station", "s2"), expect=1)
    with closing(FlakyLink(fleet.broker.port, 200_000)) as link:
        tables = '[channels.level]\nunit = "m"\n', fleet.remote
        agent = make_agent(*tables, broker=link, station_id="s2", mqtt='protocol = "3.1.1"').start()
        wait_until(lambda: link.cuts)
        agent.kill()
        agent.start()
        wait_until(Registry(agent.database.with_name("models")).names, what=lambda: agent.log)
        assert link.carried < 1.4 * bundle.stat().st_size  # it went on from where it was

        listed = deploy_here("queue", "--broker", fleet.broker.url, "--station", "s2", "--json")
        assert [(each["command"], each["state"]) for each in json.loads(listed)] == [("push", "done")]
        cuts = link.cuts
        fleet.deploy("pull", "--out", tmp_path / "out", to=("--station", "s2"))
        assert link.cuts > cuts and (tmp_path / "out" / "s2.models" / "big.bundle").read_bytes() == bundle.read_bytes()
        assert retained_commands(fleet.broker, "s2") == []
        agent.stop()


def test_a_queued_command_can_be_withdrawn(fleet, tmp_path):
    fleet.deploy("push", bundle_of(tmp_path / "m.bundle", 1), "--timeout", "50ms", to=("--station", "s3"), expect=1)
    command, _part, listed = sorted(retained_commands(fleet.broker, "s3"))
    assert listed == "commands/s3/queue/ids"
    deploy_here("queue", "--broker", fleet.broker.url, "--cancel", command.split("/")[2][:8])
    assert retained_commands(fleet.broker, "s3") == []


@needs_mosquitto
def test_two_patterns_of_an_access_list_are_enough_and_no_secret_is_shown(tmp_path, make_agent):
    users = password_file(tmp_path, office="office-secret", s1="station-secret")
    rules = "pattern write stations/%u/#\npattern read commands/%u/#\n"
    (tmp_path / "acl").write_text(rules + "user office\ntopic read stations/#\ntopic readwrite commands/#\n")
    key, remote = trusted(tmp_path / "keys")
    with Broker(tmp_path, f"password_file {users}", f"acl_file {tmp_path}/acl", anonymous=False) as broker:
        login = 'username = "s1"\npassword_env = "SECRET"'
        agent = make_agent('[channels.level]\nunit = "m"\n', remote, broker=broker, mqtt=login)
        agent.start(env={"SECRET": "station-secret"})
        options = "--broker", broker.url, "--username", "office", "--station", "s1", "--key", key
        push = "station-deploy", "push", bundle_of(tmp_path / "m.bundle", 1), *options
        run(*push, env={"STATION_BROKER_PASSWORD": "office-secret"})
        refused = run(*push, env={"STATION_BROKER_PASSWORD": "wrong-secret"}, expect=1)
        assert "refused the login" in refused.stderr and "-secret" not in refused.stderr + agent.log
        assert len(refused.stderr.splitlines()) == 1


def test_the_embedded_broker_carries_a_push(tmp_path, make_agent):
    key, remote = trusted(tmp_path / "keys")
    with Broker(tmp_path, embedded=True) as broker:
        make_agent('[channels.level]\nunit = "m"\n', remote, broker=broker).start()
        bundle = bundle_of(tmp_path / "m.bundle", 70)
        deploy_here("push", bundle, "--broker", broker.url, "--station", "s1", "--key", key)


def test_send_and_import_fail_when_readings_are_left_out_and_keep_the_others(fleet, tmp_path):
    table = tmp_path / "pumping.csv"
    table.write_text(
        "date,pumping (m3/d)\n2025-01-01,1\n" + "".join(f"2025-02-{n:02},{'x' * 90}\n" for n in range(1, 20))
    )
    (result,) = json.loads(fleet.deploy("send", table, "--json", expect=1))
    assert result["state"] == "partial"
    assert result["message"].startswith("Readings: 1 added, 0 duplicate, 0 conflicting, 19 rejected.")
    assert fleet.office.expect("s1/remote")["outcomes"][-1]["state"] == "done"  # an older office knows no "partial"
    assert "partial" in deploy_here("queue", "--broker", fleet.broker.url, "--station", "s1", "--json")

    table.write_text("date,pumping (m3/d)\n2025-01-01,2\n2025-01-02,3\n")
    fleet.agent.command("import", table, "--dry-run")
    assert "Not taken: 1 " in fleet.agent.command("import", table, expect=1).stderr
    assert fleet.agent.values("pumping")[:2] == [1, 3]
    fleet.agent.command("import", table, "--revise")


def test_the_office_fetches_the_weather_and_the_station_keeps_it(fleet):
    with WeatherService() as service:
        fleet.deploy("weather", "--latitude", "36.66", "--longitude", "117.01", "--url", service.url)
    rows = fleet.agent.command("weather").stdout.splitlines()
    assert rows[0].startswith("issued,date,rain (mm)")
    assert rows[2].split(",")[2] == "12.0"
