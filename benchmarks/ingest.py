"""The daemon beside Node-RED and a plain script, on one broker and in one run. Linux only.

    python -m benchmarks.ingest [--only station-agent]

Needs Mosquitto (2.0.12 or later holds the in-flight window), Node.js, a C compiler and libfaketime.
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks import contenders
from benchmarks.contenders import ALERT_TOPIC, FIELDS, LIMIT, TOPIC

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.waiting import wait_until

OURS, PEER = "station-agent", "Node-RED tuned"
CONTENDERS = {
    OURS: contenders.station_agent,
    PEER: partial(contenders.node_red, tuned=True),
    "Node-RED": contenders.node_red,
    "paho script": contenders.paho_script,
}
SLOW_FSYNC = """
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int fd) { usleep(10000); return syscall(SYS_fsync, fd); }
int fdatasync(int fd) { usleep(10000); return syscall(SYS_fdatasync, fd); }
"""
TARGETS = {
    "Backlog drain, messages/s": "0.85x or more",
    "The same with 10 ms per fsync": "5,000",
    "Memory idle, MB": "0.45x",
    "Memory peak, MB": "0.3x",
    "Reading to alert p50, ms": "",
    "Reading to alert p99, ms": "0.1x",
    "Bytes written a reading at 4 messages/s": "0.3x",
    "Disk bytes a reading": "28",
    "Start to first alert, s": "",
    "Idle wake-ups a second": "2",
    "Lost of 10,000 over five kill -9": "0",
}


class Sonde:
    """Eight noisy values, a second apart by its own clock, beginning three days ago."""

    def __init__(self, broker, fields=FIELDS):
        # Two connections: on one, the broker would hold an alert until its answer to the reading was confirmed.
        self.client, self.subscriber = broker.client(), broker.client(ALERT_TOPIC)
        self.time_ms = (int(time.time()) - 3 * 86400) * 1000
        self._fields, self._random = fields, random.Random(0)

    def send(self, level=28.0, *, wait=True):
        self.time_ms += 1000
        values = {name: round(self._random.gauss(7.5, 0.1), 3) for name in self._fields}
        values["level"] = round(level + self._random.gauss(0, 0.01), 3)
        return self.client.publish(TOPIC, {"ts": self.time_ms} | values, wait=wait)

    def flood(self, count):
        for number in range(1, count + 1):
            self.send(wait=number % 500 == 0 or number == count)

    def alert_delay_s(self, timeout_s=60):
        """From a reading under the limit to its alert at a subscriber."""
        self.subscriber.received.clear()
        sent_s = time.monotonic()
        self.send(LIMIT - 1, wait=False)
        return self.alerted_s(timeout_s) - sent_s

    def alerted_s(self, timeout_s=60):
        def alerts():
            return [each for each in self.subscriber.received if json.loads(each.payload).get("state") != "resolved"]

        return wait_until(alerts, timeout_s)[0].timestamp


class Running:
    def __init__(self, contender, sonde, environment):
        self.contender, self.sonde, self._environment = contender, sonde, os.environ | environment
        self.start()

    def start(self):
        command = list(map(str, self.contender.command))
        self.process = psutil.Popen(
            command, env=self._environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def query(self, sql):
        try:
            with closing(sqlite3.connect(f"file:{self.contender.database}?mode=ro", uri=True, timeout=30)) as db:
                return (db.execute(sql).fetchone() or [None])[0]
        except sqlite3.OperationalError:
            return None

    def caught_up(self):
        return self.query(self.contender.newest_sql) == self.sonde.time_ms

    def status(self, key):
        """Summed over its threads for counts; the process's own for memory, in kB."""
        files = Path(f"/proc/{self.process.pid}").glob("status" if key.startswith("Vm") else "task/*/status")
        return sum(
            int(line.split()[1]) for file in files for line in file.read_text().splitlines() if line.startswith(key)
        )


@contextmanager
def running(make, fields=FIELDS, **environment):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Broker(Path(folder), "persistence false") as broker:
        program = Running(make(Path(folder), broker.port), Sonde(broker, fields), environment)
        try:
            wait_until(
                lambda: program.sonde.send() and not time.sleep(0.2) and program.query(program.contender.newest_sql),
                120,
            )
            yield program
        finally:
            program.kill()


def drain_rate(program, count):
    """Of a backlog that gathered at the broker while the program was paused."""
    program.process.send_signal(signal.SIGSTOP)
    program.sonde.flood(count)
    began_s = time.monotonic()
    program.process.send_signal(signal.SIGCONT)
    wait_until(program.caught_up, 600)
    return count / (time.monotonic() - began_s)


def at_rest(program):
    time.sleep(8)
    before = program.status("voluntary_ctxt")
    time.sleep(10)
    return {
        "Idle wake-ups a second": (program.status("voluntary_ctxt") - before) / 10,
        "Memory idle, MB": program.status("VmRSS") / 1024,
    }


def bytes_written_a_reading(program):
    """On a store that already holds the backlog: in an empty one, a whole index fits on one page."""
    written = program.process.io_counters().write_bytes
    for _ in range(100):
        program.sonde.send()
        time.sleep(0.25)
    return (program.process.io_counters().write_bytes - written) / 100 / len(FIELDS)


def alert_delays(program):
    delays_ms = []
    for _ in range(300):
        delays_ms.append(1000 * program.sonde.alert_delay_s())
        program.sonde.send()
        time.sleep(0.06)
    return {
        "Reading to alert p50, ms": median(delays_ms),
        "Reading to alert p99, ms": quantiles(delays_ms, n=100)[98],
    }


def start_to_alert_s(program):
    """The reading is waiting at the broker when the program starts."""
    program.sonde.send()
    wait_until(program.caught_up)
    time.sleep(1.5)
    program.kill()
    program.sonde.subscriber.received.clear()
    program.sonde.send(LIMIT - 1)
    began_s = time.monotonic()
    program.start()
    return program.sonde.alerted_s() - began_s


def lost_in_crashes(program):
    rows = "SELECT count(*) FROM (SELECT DISTINCT * FROM readings)" if "raw" in program.contender.newest_sql else None
    rows = rows or "SELECT count(*) FROM (SELECT DISTINCT ts, sensor FROM readings)"
    wait_until(program.caught_up)
    before = program.query(rows)
    for _ in range(5):
        program.sonde.flood(2000)
        program.kill()
        program.start()
        program.sonde.send()
        wait_until(program.caught_up, 300)
    return 10_005 - (program.query(rows) - before) // len(FIELDS)


def measure(make):
    with running(make) as program:
        figures = at_rest(program) | alert_delays(program)
        figures["Backlog drain, messages/s"] = drain_rate(program, program.contender.backlog)
        figures["Memory peak, MB"] = program.status("VmHWM") / 1024
        time.sleep(10)  # for what the backlog left to do
        figures["Bytes written a reading at 4 messages/s"] = bytes_written_a_reading(program)
        size = program.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        figures["Disk bytes a reading"] = size / program.query("SELECT count(*) FROM readings")
        figures["Start to first alert, s"] = median(start_to_alert_s(program) for _ in range(3))
    with running(make) as program:
        figures["Lost of 10,000 over five kill -9"] = lost_in_crashes(program)
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/slow_fsync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=SLOW_FSYNC, text=True, check=True)
        with running(make, LD_PRELOAD=shim) as program:
            figures["The same with 10 ms per fsync"] = drain_rate(program, program.contender.backlog // 4)
    return figures


def card_writes_mb_a_day(speed=360):
    """A day of 20 channels each minute on a fast clock, stamped by the station, with uplink and hourly grades."""
    fields = (*FIELDS, *(f"extra{number}" for number in range(12)))
    grading = '[grading.quality]\nstandard = "gb3838"\nwater_body = "river"'
    make = partial(contenders.station_agent, fields=fields, device_time=False, mqtt='keepalive = "1h"', more=grading)
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    with running(make, fields, LD_PRELOAD=str(library), FAKETIME=f"+0 x{speed}") as program:
        written, began_s = program.process.io_counters().write_bytes, time.monotonic()
        for minute in range(1, 1441):
            program.sonde.send()
            time.sleep(max(0, began_s + minute * 60 / speed - time.monotonic()))
        assert program.query("SELECT count(*) FROM readings") >= 1439 * len(fields)
        return (program.process.io_counters().write_bytes - written) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=CONTENDERS)
    names = parser.parse_args().only or list(CONTENDERS)
    results = {name: measure(CONTENDERS[name]) for name in names}
    print("| |", " | ".join(names), f"| Ratio to {PEER} | Target |\n|---|" + "--:|" * (len(names) + 2))
    for figure, target in TARGETS.items():
        cells = [results[name][figure] for name in names]
        ours, peer = (results.get(name, {}).get(figure) for name in (OURS, PEER))
        shown = " | ".join(f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}" for cell in cells)
        print(f"| {figure} | {shown} | {f'{ours / peer:.2f}x' if ours and peer else ''} | {target} |", flush=True)
    if len(names) > 1:
        print(f"\nCard writes a day, 20 channels each minute: {card_writes_mb_a_day():.1f} MB (target 35)")


if __name__ == "__main__":
    main()
