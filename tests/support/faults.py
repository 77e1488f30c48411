"""Ways to make the world fail around the real daemon: its link, its disk and its clock."""

import json
import os
import select
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.waiting import wait_until

SOAK = os.environ.get("STATION_SOAK") == "1"
T0 = 1_767_225_600

# The short forms do not sit through the daemon's pauses of a second or two. The long forms do.
BRISK = {
    "daemon__loop__TICK_S": 0.1,
    "daemon__connections__STATUS_AT_MOST_EVERY_S": 0.1,
    "daemon__recovery__FIRST_RETRY_S": 0.1,
    "uplink__sender__FIRST_RETRY_S": 0.2,
    "mqtt__dialer__FIRST_WAIT_S": 0.1,
}
if SOAK:
    BRISK.clear()

GAUGE_TOPIC = "sensors/gauge"
GAUGE = f"""
[sources.gauge]
type = "mqtt"
topic = "{GAUGE_TOPIC}"
[channels.stage]
source = "gauge"
unit = "m"
"""


def well(server, every="100ms"):
    return f"""
    [sources.well]
    type = "modbus"
    url = "{server.url}"
    every = "{every}"
    timeout = "20s"
    [channels.temp]
    source = "well"
    register = 8
    type = "uint16"
    unit = "degC"
    expect_every = "1h"
    """


def online(agent, office, **options):
    """Start the daemon, and wait until it has subscribed."""
    before = len(office.messages("/status", online=True))
    agent.start(**{"prefix": sooner()} | options)
    wait_until(lambda: len(office.messages("/status", online=True)) > before, what=lambda: agent.log)
    return agent


def eventually(read, expected, timeout_s=40, agent=None):
    """Wait until `read()` gives this. The database may be in the middle of being replaced."""
    found = None

    def matches():
        nonlocal found
        with suppress(sqlite3.Error):
            found = read()
        return found == expected

    wait_until(matches, timeout_s, lambda: f"{found!r:.2000} is not {expected!r:.2000}\n{agent.log if agent else ''}")


def sent_rows(office, channel):
    """What a subscriber to `readings` knows of a channel: the value at each time."""
    rows = (row for batch in office.messages("/readings") for row in batch["readings"])
    return {row["time"]: row["values"][channel] for row in rows if channel in row["values"]}


def logged_alerts(agent, rule):
    return [json.loads(row[0]) for row in agent.query("SELECT message FROM alert_log WHERE rule = ? ORDER BY id", rule)]


def sooner(code="", **limits):
    """A prefix for `Agent.start` that shortens waits, and runs `code` first. Keys are like jobs__upkeep__LOW_MB."""
    lines = ["import runpy, sys", "from importlib import import_module"]
    for key, value in (BRISK | limits).items():
        *module, name = key.split("__")
        lines += [
            f"module = import_module('station_agent.{'.'.join(module)}')",
            f"assert hasattr(module, '{name}'), '{key}'",
            f"module.{name} = {value!r}",
        ]
    lines += [code, "del sys.argv[0]", "runpy.run_path(sys.argv[0], run_name='__main__')"]
    return [sys.executable, "-c", "\n".join(lines)]


class Proxy:
    """The link between station and broker. `down` refuses connections; `freeze` leaves them open and dead."""

    def __init__(self, broker):
        self._target = ("127.0.0.1", broker.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self.down = False
        self.refuses = False  # new connections only
        self.cut_after = None  # a function that says how many bytes from the station the next connection carries
        self.bytes_up = self.connections = 0
        self._peers, self._budgets, self._frozen = {}, {}, []
        self._lock, self._running = threading.Lock(), True
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        for connection in (self._listener, *self._peers, *self._frozen):
            connection.close()

    def freeze(self):
        with self._lock:
            self._frozen += self._peers
            self._peers = {}

    def _serve(self):
        while self._running:
            try:
                readable = select.select([self._listener, *list(self._peers)], [], [], 0.05)[0]
            except (OSError, ValueError):  # the test's thread has cut a connection meanwhile
                continue
            with self._lock:
                for connection in readable:
                    if connection is self._listener:
                        self._accept()
                    elif connection in self._peers:
                        self._pass_on(connection)
                while self.down and self._peers:
                    self._cut(next(iter(self._peers)))

    def _accept(self):
        station, _ = self._listener.accept()
        try:
            if self.down or self.refuses:
                raise ConnectionError
            broker = socket.create_connection(self._target)
        except OSError:
            station.close()
            return
        for end in (station, broker):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connections += 1
        self._peers |= {station: broker, broker: station}
        self._budgets[station] = self.cut_after() if self.cut_after else sys.maxsize

    def _pass_on(self, connection):
        with suppress(OSError):
            if data := connection.recv(min(65536, self._budgets.get(connection, 65536))):
                self._peers[connection].sendall(data)
                if connection not in self._budgets:
                    return
                self.bytes_up += len(data)
                self._budgets[connection] -= len(data)
                if self._budgets[connection] > 0:
                    return
        self._cut(connection)

    def _cut(self, connection):
        for end in (connection, self._peers[connection]):
            del self._peers[end]
            end.close()


class Disk:
    """Writes under one folder fail or crawl on demand, through a library that is preloaded into the daemon."""

    def __init__(self, library, folder):
        self._switch = folder / "disk-fault"
        self.env = {"LD_PRELOAD": str(library), "FAULT_FOLDER": str(folder / "station" / "data")}
        self.env["FAULT_SWITCH"] = str(self._switch)

    def set(self, fault):
        """One of full, read-only, error and slow; or None."""
        new = self._switch.with_suffix(".new")
        new.write_text(fault or "")
        new.replace(self._switch)


def build_disk_library(folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source, library = Path(__file__).with_name("failing_disk.c"), folder / "failing_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


class FakeClock:
    """The wall clock through libfaketime, and the kernel's word on NTP through a file."""

    def __init__(self, folder):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if library is None:
            pytest.skip("needs libfaketime")
        self._file, self._ntp = folder / "clock", folder / "synchronised"
        env = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(self._file), "FAKETIME_NO_CACHE": "1"}
        kernel = f"""
import os, select, time, station_agent.clock
station_agent.clock.kernel_synchronised = lambda: os.path.exists({str(self._ntp)!r})
time.sleep = lambda seconds: select.select([], [], [], seconds)  # libfaketime 0.9.10 makes it fail
"""
        self.options = {"env": env | {"FAKETIME_DONT_FAKE_MONOTONIC": "1"}, "prefix": sooner(kernel)}
        self.set(0)

    def set(self, ahead_s):
        new = self._file.with_suffix(".new")
        new.write_text(f"{ahead_s:+.1f}\n")
        new.replace(self._file)

    def set_to(self, unix_s):
        self.set(unix_s - time.time())

    def synchronise(self):
        self._ntp.touch()
