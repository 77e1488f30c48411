"""The slow first stages, each kept in a cache: Debian, and Debian with the released version at work."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from station import water
from station.bench import DATA, wired
from station.machine import SHARED

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
RELEASED = "ca0288f"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "station-agent", "test-station")
GOOD_FOR = timedelta(days=30)  # the released stage's simulated water runs out then
OVERLAY = '[alerts.ammonia]\nchannel = "nh3n"\nabove = 0.5\n'
PACKAGES = {
    "mmdebstrap": "mmdebstrap",
    "qemu-aarch64-static": "qemu-user-static",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-io": "qemu-utils",
    "mke2fs": "e2fsprogs",
    "systemctl": "systemd",
    "nbdkit": "nbdkit",
    "socat": "socat",
    "mosquitto": "mosquitto",
    "git": "git",
}


def missing_packages():
    return [package for program, package in PACKAGES.items() if not shutil.which(program)]


def copy(source, target):
    subprocess.run(["cp", "-rT", "--sparse=always", "--reflink=auto", source, target], check=True)


def make_wheels(tree, folder):
    done = subprocess.run([tree / "systemd/make-wheels.sh", folder, "aarch64", "3.11"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def stored_files(bench):
    return bench.run(f"cd {DATA}; find models remote/overlay.json /etc/station-agent -type f | sort | xargs sha256sum")


def debian():
    def build(folder):
        assert os.geteuid() == 0, "building Debian's image needs root"
        subprocess.run([HERE / "build-root.sh", folder], check=True)

    return _kept("debian", ["build-root.sh"], build)


def released():
    made_from = ["build-root.sh", "stages.py", "water.py", "station.toml"]
    return _kept("released", made_from, _work_with_the_released_version, GOOD_FOR.total_seconds())


def _kept(name, made_from, build, good_for_s=float("inf")):
    digest = hashlib.sha256(b"".join((HERE / each).read_bytes() for each in made_from)).hexdigest()
    folder = CACHE / name
    stamp = folder / "made-from"
    if not stamp.exists() or stamp.read_text() != digest or time.time() - stamp.stat().st_mtime > good_for_s:
        print(f"\nMaking {folder}, which is kept for later runs", flush=True)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        build(folder)
        stamp.write_text(digest)
    return folder


def _work_with_the_released_version(folder):
    system, tree, shared = debian(), folder / "tree", folder / "shared"
    tree.mkdir()
    shared.mkdir()
    subprocess.run(["tar", "-x"], cwd=tree, input=subprocess.check_output(["git", "-C", PROJECT, "archive", RELEASED]))
    make_wheels(tree, shared / "wheels")
    water.write_tables(shared, GOOD_FOR)
    water.take_hours(shared, "first.csv")
    water.office_tool(tree, "station_deploy", "keygen", "--out", "keys", cwd=shared)
    shutil.copy(HERE / "station.toml", shared)
    (shared / "overlay.toml").write_text(OVERLAY)
    copy(system / "disk.img", folder / "disk.img")

    with wired(folder, system) as bench, ThreadPoolExecutor() as pool:
        training = pool.submit(water.train, tree, water.RELEASED_MODELS, shared)
        bench.machine.power_on()
        bench.run(f"mount {SHARED}; bash {SHARED}/wheels/install.sh --id arm --timezone Asia/Shanghai")
        bench.run(f"install -m 640 {SHARED}/station.toml {SHARED}/keys/deploy.pub /etc/station-agent/")
        bench.run("station-agent check; systemctl reload station-agent")
        bench.expect("arm/status", online=True)
        training.result()
        for command in [*(("push", f"{name}.bundle") for name in water.RELEASED_MODELS), ("config", "overlay.toml")]:
            water.office_tool(tree, "station_deploy", *bench.signed(*command), cwd=shared)
        bench.run(f"station-agent import {SHARED}/first.csv")
        bench.run("station-agent correct battery --offset 0.1 --from 2026-01-01 --note 'a long cable'")
        bench.expect("arm/forecasts/level", stale=False)
        before = {
            "alert": bench.expect("arm/alerts/low_battery", state="firing"),
            "export": bench.run("station-agent export"),
            "corrections": bench.agent("correct"),
            "files": stored_files(bench),
        }
        bench.machine.shut_down("poweroff")
    (folder / "before.json").write_text(json.dumps(before))
    shutil.rmtree(tree)
    shutil.rmtree(shared / "wheels")
