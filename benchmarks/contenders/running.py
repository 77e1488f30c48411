"""A contender as a process, with a broker of its own and a sonde that feeds it."""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.contenders.job import FIELDS, TOPIC

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from support.broker import Broker
from support.waiting import wait_until


class Sonde:
    """Eight noisy values, a second apart by its own clock, beginning three days ago."""

    def __init__(self, broker):
        self.time_ms = (int(time.time()) - 3 * 86400) * 1000
        self._client, self._random = broker.client(), random.Random(0)

    def send(self, level=28.0, *, wait=True):
        self.time_ms += 1000
        values = {name: round(self._random.gauss(7.5, 0.1), 3) for name in FIELDS}
        values["level"] = round(level + self._random.gauss(0, 0.01), 3)
        self._client.publish(TOPIC, {"ts": self.time_ms} | values, wait=wait)

    def flood(self, count):
        for number in range(1, count + 1):
            self.send(wait=number % 500 == 0 or number == count)


class Running:
    def __init__(self, make, folder, broker, uplink, environment):
        self.contender, self.sonde, self.uplink = make(folder, broker, uplink), Sonde(broker), uplink
        # Not the sonde's connection: there the broker would hold an alert until its answer to a reading was confirmed.
        self.office = uplink.client(self.contender.alert_topic, name="office")
        self._environment, self._log = os.environ | environment, folder / "errors.log"
        self.start()

    def start(self):
        command = list(map(str, self.contender.command))
        with self._log.open("w") as log:
            self.process = psutil.Popen(command, env=self._environment, stdout=subprocess.DEVNULL, stderr=log)

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()

    def wait_until(self, condition, timeout_s=300):
        def met():
            assert self.process.poll() is None, f"{self.contender.command} has ended:\n{self._log.read_text()}"
            return condition()

        return wait_until(met, timeout_s)

    def catch_up(self):
        self.wait_until(lambda: self.contender.newest_ms() == self.sonde.time_ms)

    def settle(self):
        """Node.js gives back a quarter of its memory once it finds itself idle, which may take it two minutes."""
        time.sleep(8)
        ends_s = time.monotonic() + 120 * self.contender.sheds_memory
        while time.monotonic() < ends_s and self.memory_mb() > 0.9 * self.memory_mb("VmHWM"):
            time.sleep(1)

    def alerts(self):
        return [each for each in list(self.office.received) if self.contender.is_alert(each.payload)]

    def memory_mb(self, key="VmRSS"):
        return _field(Path(f"/proc/{self.process.pid}/status"), key) / 1024

    def wake_ups(self):
        return sum(_field(file, "voluntary_ctxt") for file in Path(f"/proc/{self.process.pid}").glob("task/*/status"))

    def bytes_written(self):
        return self.process.io_counters().write_bytes


def _field(file, key):
    return next(int(line.split()[1]) for line in file.read_text().splitlines() if line.startswith(key))


@contextmanager
def running(make, *, own_uplink=False, **environment):
    """`make(folder, broker, uplink)` gives the contender. With `own_uplink`, its alerts go to a second broker."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))  # /tmp may be in memory
        broker = stack.enter_context(Broker(folder, "persistence false"))
        uplink = stack.enter_context(Broker(folder)) if own_uplink else broker
        program = Running(make, folder, broker, uplink, environment)
        stack.callback(program.kill)

        def has_subscribed():
            program.sonde.send()
            time.sleep(0.2)
            return program.contender.newest_ms()

        program.wait_until(has_subscribed)
        program.catch_up()
        yield program
