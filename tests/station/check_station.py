"""A station's life on emulated 64-bit ARM under systemd: `make test-station`. Each step needs the one before.

This file's name keeps it out of `make test`.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from station import stages, water
from station.bench import BATTERY_V, wired
from station.machine import BROKER, PATIENCE_S, SHARED, Card
from station.twin import NEW_TABLES, agreement, make_twin, on_both
from support.installation import CRASHES, SYSTEMD, changed_wheels
from support.modbus import words
from support.waiting import wait_until

CONFIG = "/etc/station-agent/station.toml"
INSTALL = f"bash {SHARED}/wheels/install.sh"
long_form = pytest.mark.skipif(not os.environ.get("STATION_SOAK"), reason="a long form; set STATION_SOAK=1")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    if missing := stages.missing_packages():
        pytest.exit(f"First: sudo apt install {' '.join(missing)}", 2)
    folder = tmp_path_factory.mktemp("station")
    stages.copy(stages.released(), folder)
    with wired(folder, stages.debian()) as made, ThreadPoolExecutor() as pool:
        wheels = pool.submit(stages.make_wheels, stages.PROJECT, folder / "shared/wheels")
        made.before = json.loads((folder / "before.json").read_text())
        made.start()
        made.run(f"mount {SHARED}")
        wheels.result()
        made.training = pool.submit(water.train, stages.PROJECT, water.NEW_MODELS, folder / "shared")
        yield made
    (folder / "disk.img").unlink()


def tell(text):
    print(f"\n  {text}", end=" ", flush=True)


def release_of(bench):
    return bench.run("readlink /opt/station-agent/current").strip()


def assert_nothing_stored_is_lost(bench):
    def rows(export):
        return {(row["time"], row["channel"]): row for row in csv.DictReader(export.splitlines())}

    before, now = rows(bench.before["export"]), rows(bench.run("station-agent export"))
    assert len(before) > 7000
    assert [row for key, row in before.items() if not row.items() <= now.get(key, {}).items()] == []
    assert bench.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


@long_form
def test_an_upgrade_that_crashes_gives_way_to_the_released_version(bench):
    changed_wheels(bench.machine.shared / "wheels", CRASHES, bench.machine.shared / "crashing")
    before = release_of(bench)
    said = bench.run(f"{INSTALL} --wheels {SHARED}/crashing --without-onnxruntime 2>&1", expect=1)
    assert "The release before is running again" in said
    assert release_of(bench) == before and bench.service("ActiveState") == "active"
    assert bench.query("PRAGMA user_version") == [{"user_version": 1}]
    assert_nothing_stored_is_lost(bench)


@long_form
def test_a_power_cut_in_an_upgrade_leaves_a_release_that_runs(bench):
    before = release_of(bench)
    bench.run(f"systemd-run {INSTALL} --without-onnxruntime")
    bench.run(f"while [[ $(readlink /opt/station-agent/current) == {before} ]]; do sleep 1; done")
    time.sleep(random.uniform(0, 15))
    bench.machine.cut_power()
    bench.start()
    bench.run(f"mount {SHARED}")
    tell(f"The {'old' if release_of(bench) == before else 'new'} release runs.")
    assert_nothing_stored_is_lost(bench)


def test_the_upgrade_finds_everything_whole(bench):
    before, began = release_of(bench), time.monotonic()
    with bench.counter.counting(every_s=5):
        assert "is installed and running" in bench.run(INSTALL)
    tell(f"The installer took {time.monotonic() - began:.0f} s.")
    assert release_of(bench) != before
    assert bench.run("ls /opt/station-agent/releases").split() == [release_of(bench).removeprefix("releases/")]
    bench.wait_for_every_count()
    assert bench.counts() == list(range(1, bench.counter.sent + 1))

    assert_nothing_stored_is_lost(bench)
    assert stages.stored_files(bench) == bench.before["files"]
    (correction,), (as_it_was,) = bench.agent("correct"), bench.before["corrections"]
    assert as_it_was.items() <= correction.items()
    open_alerts = {alert["rule"]: alert["episode"] for alert in bench.agent("alerts")}
    assert open_alerts["low_battery"] == bench.before["alert"]["episode"]


def test_the_service_is_in_its_sandbox(bench):
    pid = bench.service("MainPID")
    status = dict(line.split(":\t") for line in bench.run(f"cat /proc/{pid}/status").splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapBnd"], 16)) == ("2", "1", 0)
    assert "0" not in status["Uid"].split()
    assert "Read-only" in bench.run(f"nsenter --mount --target {pid} touch /var/lib/outside 2>&1", expect=1)
    assert "</html>" in bench.page(8080, "/")

    assert not bench.office.messages("arm/status", online=True)[-1]["clock_verified"]
    # As an NTP client does, tell the kernel that the clock's error is small: ADJ_MAXERROR | ADJ_STATUS, both 0.
    bench.run("python3 -c 'import ctypes as c; c.CDLL(None).ntp_adjtime((c.c_long * 64)(0x14))'")
    wait_until(lambda: bench.agent("status")["clock_verified"], PATIENCE_S)


def test_a_probe_on_a_usb_adapter_is_read_and_found_again(bench):
    def wait_for(volts):
        bench.probe.set(3, 8, words(volts))
        corrected = f"SELECT 1 FROM readings WHERE channel = 'battery' AND abs(value - {volts} - 0.1) < 1e-6"
        wait_until(lambda: time.sleep(2) or bench.query(corrected), PATIENCE_S)

    wait_for(BATTERY_V - 0.25)
    assert bench.probe.speed == termios.B19200
    assert "/dev/ttyUSB" in bench.run(f"ls -l /proc/{bench.service('MainPID')}/fd")
    bench.machine.unplug_adapter()
    bench.run("while [[ -e /dev/serial ]]; do sleep 1; done")
    bench.machine.plug_adapter()
    wait_for(12.75)
    bench.expect("arm/alerts/low_battery", state="resolved", episode=bench.before["alert"]["episode"])


@pytest.fixture(scope="module")
def twin(bench):
    bench.training.result()
    bench.last_water = water.take_hours(bench.machine.shared, "since.csv")
    agent = make_twin(bench)
    yield agent.start()
    agent.kill()


def compare(name, on_arm, on_host):
    tell(f"{name}: {agreement(on_arm, on_host)}")


def test_each_kind_of_forecast_equals_the_hosts(bench, twin):
    def newest_of_both(name):
        found = [bench.office.messages(f"/{station}/forecasts/{name}", stale=False) for station in ("arm", "host")]
        return all(found) and found[0][-1]["issued"] == found[1][-1]["issued"] and [each[-1] for each in found]

    shared = bench.machine.shared
    bench.run(f"station-agent import {SHARED}/since.csv")
    for name in water.NEW_MODELS:
        water.office_tool(stages.PROJECT, "station_deploy", *bench.signed("push", f"{name}.bundle"), cwd=shared)
    bench.run(f"cat >>{CONFIG} <<'END'{NEW_TABLES}END\nsystemctl reload station-agent")
    pairs = {}
    for name in ("days", "hours", "level"):
        pairs[name] = wait_until(lambda name=name: newest_of_both(name), PATIENCE_S)
    assert [len(pairs[name][0]["steps"]) for name in pairs] == [7, 24, 7]
    compare("The outlook", *(message.pop("outlook")["coming"] for message in pairs["days"]))
    compare("The daily forecast", *pairs["days"])
    compare("The hourly forecast", *pairs["hours"])
    compare("The released version's forecast", *pairs["level"])


def test_a_spill_is_noticed_and_estimated_as_on_the_host(bench, twin):
    usual = bench.last_water
    spill = {"nh3n": 1.2, "turbidity": usual["turbidity"] + 1.2, "ph": usual["ph"] - 0.4, "ec": usual["ec"] + 180}
    for _ in range(6):
        bench.office.publish("sensors/sonde", {"ts": datetime.now(UTC).isoformat(), **spill})
        time.sleep(5.5)  # the detector judges one reading in 5 s
        if bench.office.messages("host/alerts/strange_water"):
            break
    compare("The event detector", *on_both(bench, "alerts/strange_water", ["time", "value", "message"], state="firing"))
    bench.expect("arm/alerts/ammonia", state="firing")  # the rule that the office gave the released version

    estimates = "SELECT value FROM readings WHERE channel = 'solids' ORDER BY time"
    compare("The soft sensor", bench.query(estimates), [{"value": value} for (value,) in twin.query(estimates)])


def test_the_watchdog_restarts_a_frozen_agent(bench):
    pid = bench.service("MainPID")
    rest = f"until [[ -z $(pgrep --parent {pid}) ]]; do sleep 3; done"
    bench.run(f"{rest}; sleep 3; {rest}")
    resident_kb = int(bench.run(f"ps -o rss= {pid}"))
    program_mb = bench.run("du -sm /opt/station-agent").split()[0]
    tell(f"At rest the agent holds {resident_kb / 1024:.0f} MB of memory. It takes {program_mb} MB of disk.")
    assert "Watchdog timeout" not in bench.run("journalctl --boot --unit station-agent")

    bench.run(f"kill -STOP {pid}")
    with bench.counter.counting(every_s=5):
        bench.run(f"while [[ -e /proc/{pid} ]]; do sleep 2; done", patience_s=300)
        bench.wait_for_service()
    bench.wait_for_every_count()
    journal = bench.run("journalctl --boot --unit station-agent")
    assert "Watchdog timeout" in journal and "most recent call first" in journal


def test_the_grade_made_at_that_start_equals_the_hosts(bench, twin):
    twin.stop()
    twin.start()
    compare(
        "The grader", *on_both(bench, "grades/quality", ["model_class", "model_score"], model="quality", label="IV")
    )
    twin.stop()


def test_it_comes_back_after_a_reboot(bench):
    with bench.counter.counting(every_s=1):
        bench.machine.shut_down("reboot")
        assert bench.office.messages("arm/status", online=False)[-1]["last_will"] is False
        bench.start()
    began_s, ready_s = (
        int(bench.service(f"{each}TimestampMonotonic")) / 1e6 for each in ("InactiveExit", "ActiveEnter")
    )
    tell(f"The agent started in {ready_s - began_s:.0f} s, and ran {ready_s:.0f} s after the kernel began.")
    bench.wait_for_every_count()
    asked = len(bench.probe.requests)
    wait_until(lambda: len(bench.probe.requests) > asked, PATIENCE_S)


def lost_in_a_power_cut(bench, chance):
    """Cut the power amid a stream of readings. Then look, before the broker can deliver anything a second time."""
    receipts = bench.receipts
    with bench.counter.counting():
        enough = bench.counter.sent + chance.randint(10, 40)
        wait_until(lambda: enough in receipts.acknowledged, PATIENCE_S)
        time.sleep(chance.uniform(0, 0.5))
        bench.machine.cut_power()
        receipts.open = False
    bench.start()
    lost = receipts.acknowledged - set(bench.counts())
    receipts.open = True
    return lost


def test_ten_power_cuts_lose_no_acknowledged_reading(bench):
    chance, before = random.Random(1), len(bench.receipts.acknowledged)
    for _ in range(10):
        assert lost_in_a_power_cut(bench, chance) == set()
    tell(f"{len(bench.receipts.acknowledged) - before} readings were acknowledged between the cuts.")
    bench.wait_for_every_count()
    assert bench.counts() == list(range(1, bench.counter.sent + 1))
    assert_nothing_stored_is_lost(bench)


@long_form
def test_the_office_service_pulls_the_station_from_its_own_sandbox(bench):
    shutil.copy(SYSTEMD / "station-office.service", bench.machine.shared)
    bench.run(f"""
        mount {SHARED}
        systemd-sysusers --inline 'u station-office'
        ln -s station-agent/current /opt/station-office
        install -D -m 640 -g station-office {SHARED}/keys/deploy.key /etc/station-office/deploy.key
        echo STATION_BROKER=mqtt://{BROKER} >/etc/station-office/env
        cp {SHARED}/station-office.service /etc/systemd/system/
        systemctl start station-office
    """)
    counts = "SELECT count(*) FROM readings WHERE channel = 'count'"
    pulled = f'sqlite3 -readonly /var/lib/station-office/arm.db "{counts}" || true'
    wait_until(lambda: bench.run(f"sleep 3; {pulled}").strip() == str(bench.counter.sent), PATIENCE_S)
    assert '"arm"' in bench.page(8090, "/api/stations")
    bench.run("systemctl stop station-office")
    assert "Traceback" not in bench.run("journalctl --unit station-office")


def test_nothing_went_wrong_unseen(bench):
    complaints = [finding for finding in bench.agent("doctor")["checks"] if finding["state"] != "ok"]
    assert [finding["check"] for finding in complaints] == ["clock"], complaints  # the guest can reach no time server
    told = {message["rule"] for message in bench.office.messages("", station="arm", state="firing")}
    assert not {rule for rule in told if rule.startswith(("job.", "system.damaged", "system.unwritable"))}
    assert "Traceback" not in bench.run("journalctl --unit station-agent")
    assert "Out of memory" not in (bench.folder / "console.log").read_text()


def test_the_power_cuts_would_catch_an_agent_that_did_not_flush(bench):
    source = "/opt/station-agent/current/lib/python3*/site-packages/station_agent/store/database.py"
    bench.run(f"sed -i 's/synchronous = FULL/synchronous = OFF/' {source}; systemctl restart station-agent; sync")
    lost = lost_in_a_power_cut(bench, random.Random(1))
    tell(f"Without fsync, {len(lost)} acknowledged readings were lost.")
    assert lost


def test_the_disk_forgets_what_was_written_but_not_flushed(tmp_path):
    image = tmp_path / "disk.img"
    image.write_bytes(bytes(1 << 20))
    card = Card(image)
    steps = ["write -P 1 0 4k", "flush", "write -P 2 4k 4k", "read -P 2 4k 4k", "sigraise 9"]
    command = ["qemu-io", "--format=raw", "--cache=writeback", *(f"--cmd={step}" for step in steps), card.url]
    said = subprocess.run(["stdbuf", "-oL", *command], capture_output=True, text=True).stdout
    card.cut_power()
    assert "read 4096/4096" in said and "failed" not in said
    assert image.read_bytes()[:8192] == b"\1" * 4096 + bytes(4096)
