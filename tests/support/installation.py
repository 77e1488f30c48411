"""What the tests of the unit and the installer share, and a stand-in for systemctl: `installation.py ROOT VERB ...`.

The stand-in starts the installed unit's own command, as its user and with its environment, and waits for READY=1. It
lets CI try the installer's upgrades. Real systemd and the unit's sandbox are tried by `make test-station`.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
import zipfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

SYSTEMD = Path(__file__).parents[2] / "systemd"
MIGRATES = {"station_agent/store/schema.py": '\nSTEPS["later"] = ["CREATE TABLE later (x)"]\nVERSION += 1\n'}
CRASHES = {"station_agent/daemon/systemd.py": "\nNotifier.send = lambda *_: os._exit(1)\n"}


def changed_wheels(wheels, additions, folder):
    """Make a release in `folder` from the same wheels, with lines added to some of the program's files."""
    folder.mkdir(exist_ok=True)
    for wheel in wheels.glob("*.whl"):
        if not wheel.name.startswith("station_agent-"):
            (folder / wheel.name).hardlink_to(wheel)
            continue
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(folder / wheel.name, "w") as new:
            assert additions.keys() <= set(old.namelist())
            for name in old.namelist():
                new.writestr(name, old.read(name) + additions.get(name, "").encode())


def settings_of(unit):
    settings = defaultdict(list)
    for line in unit.read_text().splitlines():
        if "=" in line and not line.startswith("#"):
            key, value = line.split("=", 1)
            settings[key].append(value)
    return settings


def main_pid(root):
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int((root / "pid").read_text())
        if Path(f"/proc/{pid}/cmdline").read_bytes():  # a zombie's is empty
            return pid
    return 0


def stop(root):
    if pid := main_pid(root):
        os.kill(pid, signal.SIGTERM)
    while main_pid(root):
        time.sleep(0.05)
    (root / "pid").unlink(missing_ok=True)


def start(root):
    unit = settings_of(root / "etc/systemd/system/station-agent.service")
    users = [line.split(":") for line in (root / "etc/passwd").read_text().splitlines()]
    uid, gid = next(map(int, user[2:4]) for user in users if [user[0]] == unit["User"])
    command = [f"{root}{word}" if word.startswith("/") else word for word in shlex.split(unit["ExecStart"][0])]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, (root / "journal").open("a") as journal:
        notices.bind("")
        notices.settimeout(0.1)
        environment = {"PATH": os.defpath, "NOTIFY_SOCKET": "@" + notices.getsockname()[1:].decode()}
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            cwd=f"{root}{unit['WorkingDirectory'][0]}",
            env=environment | dict(each.split("=", 1) for each in unit["Environment"]),
            user=uid,
            group=gid,
            extra_groups=[],
            umask=int(unit["UMask"][0], 8),
        )
        (root / "pid").write_text(str(process.pid))
        while process.poll() is None:
            with suppress(TimeoutError):
                if b"READY=1" in notices.recv(1000):
                    return
    sys.exit("Job for station-agent.service failed.")


if __name__ == "__main__":
    verbs = {"start": start, "stop": stop, "show": lambda root: print(main_pid(root))}
    if sys.argv[2] not in ("daemon-reload", "try-restart"):
        verbs[sys.argv[2]](Path(sys.argv[1]))
