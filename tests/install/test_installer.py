"""The installer, in a scratch root. The life of one station is one test, because each step needs the one before."""

import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from station_agent.demo import spring
from station_agent.store.schema import VERSION
from support import installation
from support.installation import CRASHES, MIGRATES, SYSTEMD, changed_wheels, main_pid
from support.programs import run
from support.station import query
from support.waiting import free_port, wait_until

STATION = """
[station]
id = "s1"
data_dir = "{data}"
[mqtt]
url = "{broker}"
password_file = "mqtt.password"
username = "s1"
[web]
listen = "127.0.0.1:{page}"
[sources.power]
type = "command"
run = ["echo", "12.6"]
[channels.battery]
source = "power"
[channels.level]
unit = "m"
[forecasts.level]
model = "level"
"""
FUNCTIONS = (SYSTEMD / "install.sh").read_text().removesuffix('main "$@"\n')


def shell(*command, expect=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


class Machine:
    def __init__(self, folder):
        self.root, self.wheels = folder / "root", folder / "wheels"
        self.config = self.root / "etc/station-agent/station.toml"
        self.data = self.root / "var/lib/station-agent"
        self.releases = self.root / "opt/station-agent/releases"
        self.systemctl = [sys.executable, "-P", installation.__file__, str(self.root)]

    def install(self, *options, expect=0, compiled=False):
        script = f'{FUNCTIONS}control() {{ {shlex.join(self.systemctl)} "$@" 9<&-; }}\n'
        script += 'main "$@"' if compiled else 'compile_release() { :; }; main "$@"'
        command = ["bash", "-c", script, self.wheels / "install.sh", "--root", self.root, *options]
        return shell(*command, expect=expect, env=os.environ | {"PYTHONPATH": str(SYSTEMD.parent)})

    def agent(self, *arguments):
        return shell(self.root / "usr/local/bin/station-agent", *arguments, "-c", self.config)

    def query(self, sql):
        return query(self.data / "station.db", sql)[0][0]

    def next_release(self, additions):
        """Options that install a changed release."""
        changed_wheels(self.wheels, additions, folder := Path(tempfile.mkdtemp(dir=self.wheels.parent)))
        return "--wheels", folder, "--without-onnxruntime"


@pytest.fixture
def machine():
    if not os.environ.get("STATION_INSTALL_TESTS"):
        pytest.skip("needs root, Debian's Python, systemd and the package index; set STATION_INSTALL_TESTS=1")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to the service's user
        Path(folder).chmod(0o755)
        made = Machine(Path(folder))
        version = shell("/usr/bin/python3", "-c", "import sys; print(*sys.version_info[:2], sep='.', end='')")
        shell(SYSTEMD / "make-wheels.sh", made.wheels, platform.machine(), version)
        yield made
        installation.stop(made.root)


@pytest.mark.timeout(420)
def test_a_station_from_installation_to_removal(machine, broker, tmp_path):
    office = broker.client("stations/s1/#")
    first_installation(machine, broker.url, office)
    work_with_the_base_package_alone(machine, broker.url, office, tmp_path)
    upgrade_with_a_broken_configuration(machine)
    upgrade_that_migrates_and_crashes(machine)
    upgrade_that_works(machine)
    removal(machine)


def first_installation(machine, url, office):
    machine.install("--id", "s1", "--timezone=UTC", "--broker", url, compiled=True)
    office.expect("/status", online=True)
    service = psutil.Process(main_pid(machine.root))
    assert service.uids().real == machine.data.stat().st_uid != 0
    assert service.environ()["ORT_DISABLE_TELEMETRY"] == "1"
    assert json.loads(machine.agent("status", "--json"))["online"]
    assert (machine.root / "etc/systemd/system/multi-user.target.wants/station-agent.service").is_symlink()
    assert "SystemMaxUse" in (machine.root / "etc/systemd/journald.conf.d/10-station-agent.conf").read_text()
    assert not list(machine.releases.glob("*/lib/*/site-packages/scipy"))
    assert list(machine.releases.glob("*/lib/*/site-packages/numpy/_core/__pycache__/numeric.*"))

    secret = machine.config.with_name("mqtt.password")
    secret.write_text("a password")
    secret.chmod(0o644)
    assert "denied" in shell("cat", secret, user="nobody", group="nogroup", extra_groups=[], expect=1, env={})
    assert not machine.data.stat().st_mode & 0o007


def work_with_the_base_package_alone(machine, url, office, folder):
    spring.write_daily_table(folder / "daily.csv", spring.simulate(datetime.now(UTC))[-400 * 24 :])
    run("station-train", "forecast", "daily.csv", "--target=level", "--drivers=none", "--out=level.bundle", cwd=folder)
    page = free_port()
    shell(*machine.systemctl, "stop")
    machine.config.write_text(STATION.format(data=machine.data, broker=url, page=page))
    shell(*machine.systemctl, "start")
    machine.agent("import", folder / "daily.csv")
    machine.agent("models", "install", folder / "level.bundle")
    assert len(office.expect("/forecasts/level", timeout_s=120, stale=False)["steps"]) == 7
    wait_until(lambda: machine.query("SELECT count(*) FROM readings WHERE channel = 'battery'"))
    build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{page}/api/status").close()


def upgrade_with_a_broken_configuration(machine):
    pid, releases, config = main_pid(machine.root), list(machine.releases.iterdir()), machine.config.read_text()
    machine.config.write_text(config.replace("listen", "lisen"))
    assert "Did you mean 'listen'" in machine.install("--without-onnxruntime", expect=2)
    assert main_pid(machine.root) == pid != 0
    assert list(machine.releases.iterdir()) == releases
    machine.config.write_text(config)


def upgrade_that_migrates_and_crashes(machine):
    releases = list(machine.releases.iterdir())
    assert "The release before is running again" in machine.install(*machine.next_release(MIGRATES | CRASHES), expect=1)
    assert list(machine.releases.iterdir()) == releases
    assert json.loads(machine.agent("status", "--json"))["online"]
    assert machine.query("PRAGMA user_version") == VERSION
    assert machine.query("SELECT count(*) FROM readings WHERE channel = 'level'") >= 399
    (aside,) = machine.data.glob("failed-upgrade.*/station.db")
    assert query(aside, "PRAGMA user_version") == [(VERSION + 1,)]


def upgrade_that_works(machine):
    (before,), config = machine.releases.iterdir(), machine.config.read_text()
    assert "had no effect" in machine.install(*machine.next_release(MIGRATES), "--id", "other")
    (release,) = machine.releases.iterdir()
    assert release != before and str(release) in psutil.Process(main_pid(machine.root)).cmdline()[0]
    assert not list(release.glob("lib/*/site-packages/onnxruntime"))
    assert machine.config.read_text() == config
    assert machine.query("PRAGMA user_version") == VERSION + 1
    assert not (machine.data / "before-upgrade").exists()
    assert "level" in machine.agent("models")


def removal(machine):
    machine.install("--uninstall")
    machine.install("--uninstall")
    assert not main_pid(machine.root)
    left = {str(path.relative_to(machine.root)) for path in machine.root.rglob("*station-agent*")}
    assert left == {"etc/station-agent", "var/lib/station-agent"}
    assert machine.config.exists() and machine.query("SELECT count(*) FROM readings") >= 400


@pytest.mark.parametrize(
    ("data_dir", "drop_in", "writable"),
    [
        ("/var/lib/station-agent/a", None, True),
        ("/var/lib/station-agent-2", None, False),
        ("/mnt/ssd/station", "ReadWritePaths=/srv -/mnt/ssd/", True),
        ("/mnt/my ssd", 'ReadWritePaths="/mnt/my ssd"', True),
        ("/mnt/ssd/station", "RequiresMountsFor=/mnt/ssd/station\n# ReadWritePaths=/mnt/ssd/station", False),
        ("/mnt/ssd", "ReadWritePaths=\nReadWritePaths=/mnt/ssd/station", False),
    ],
)
def test_it_knows_where_the_service_can_write(tmp_path, data_dir, drop_in, writable):
    if drop_in:
        (tmp_path / "unit.d").mkdir()
        (tmp_path / "unit.d" / "override.conf").write_text(f"[Service]\n{drop_in}\n")
    script = FUNCTIONS + 'data=/var/lib/station-agent unit=unit; service_can_write "$0"'
    shell("bash", "-c", script, data_dir, cwd=tmp_path, expect=0 if writable else 1)


@pytest.mark.parametrize(("options", "cause"), [(["--weels", "x"], "no option --weels"), (["--id"], "needs a value")])
def test_a_mistyped_option_is_refused(tmp_path, options, cause):
    assert cause in shell(SYSTEMD / "install.sh", "--root", tmp_path, *options, expect=2)
    assert not list(tmp_path.iterdir())
