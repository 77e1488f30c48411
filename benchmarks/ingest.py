"""The daemon beside Node-RED, ThingsBoard Gateway and two plain scripts, in one run. Linux only.

    python -m benchmarks.ingest [--only station-agent]

Needs Mosquitto (2.0.12 or later holds the in-flight window), Node.js and a C compiler. The peers are installed
under benchmarks/.peers on first use.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median, quantiles

from benchmarks.contenders.job import FIELDS, LIMIT, Logger
from benchmarks.contenders.node_red import node_red
from benchmarks.contenders.python import floor_script, paho_script, station_agent, station_agent_with_everything
from benchmarks.contenders.running import running
from benchmarks.contenders.thingsboard import Gateway

OURS, PEER = "station-agent", "Node-RED tuned"
CONTENDERS = {
    OURS: station_agent,
    "Everything on": station_agent_with_everything,
    PEER: partial(node_red, tuned=True),
    "Node-RED": node_red,
    "paho script": paho_script,
    "ThingsBoard Gateway": Gateway,
    "Bare Python floor": floor_script,
}
SLOW_FSYNC = """
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int fd) { usleep(10000); return syscall(SYS_fsync, fd); }
int fdatasync(int fd) { usleep(10000); return syscall(SYS_fdatasync, fd); }
"""
TARGETS = {
    "Backlog drain, messages/s": "2.5x or more",
    "The same with 10 ms per fsync": "5,000",
    "Memory idle, MB": "0.4x",
    "Memory peak, MB": "0.3x",
    "Reading to alert p50, ms": "",
    "Reading to alert p99, ms": "0.1x",
    "Bytes written a reading at 4 messages/s": "0.2x",
    "Disk bytes a reading": "28",
    "Start to first alert, s": "",
    "Idle wake-ups a second": "2",
    "Lost of 10,000 over five kill -9": "0",
    "Of 20 alerts, lost when killed with the uplink down": "0",
}


def wait_for_quiet(count, quiet_s=2):
    """Until `count()` has stood still for this long."""
    before = None
    while before != (before := count()):
        time.sleep(quiet_s)


def drain_rate(program, count):
    """Of a backlog that gathered at the broker while the program was paused."""
    program.process.send_signal(signal.SIGSTOP)
    program.sonde.flood(count)
    began_s = time.monotonic()
    program.process.send_signal(signal.SIGCONT)
    program.catch_up()
    return count / (time.monotonic() - began_s)


def at_rest(program, counted_s=10):
    program.settle()
    before = program.wake_ups()
    time.sleep(counted_s)
    return {"Idle wake-ups a second": (program.wake_ups() - before) / counted_s, "Memory idle, MB": program.memory_mb()}


def bytes_written_a_reading(program):
    """On a store that already holds the backlog: in an empty one, a whole index fits on one page."""
    time.sleep(12)  # the agent indexes the backlog within 10 s, and those writes are not the next readings'
    wait_for_quiet(program.bytes_written)
    if isinstance(program.contender, Logger):
        program.contender.empty_log()  # or copying the backlog's megabytes out of it would count, in some runs
    before = program.bytes_written()
    for _ in range(100):
        program.sonde.send()
        time.sleep(0.25)
    return (program.bytes_written() - before) / 100 / len(FIELDS)


def alert_delays(program):
    """From a reading under the limit to its alert at a subscriber: 300 times, or as often as fits in 45 s."""
    delays_ms, ends_s = [], time.monotonic() + 45
    while len(delays_ms) < 300 and time.monotonic() < ends_s:
        program.office.received.clear()
        sent_s = time.monotonic()
        program.sonde.send(LIMIT - 1, wait=False)
        delays_ms.append(1000 * (program.wait_until(program.alerts)[0].timestamp - sent_s))
        program.sonde.send()
        time.sleep(0.06)
    return {
        "Reading to alert p50, ms": median(delays_ms),
        "Reading to alert p99, ms": quantiles(delays_ms, n=100, method="inclusive")[98],
    }


def start_to_alert_s(program):
    """The reading is waiting at the broker when the program starts."""
    program.sonde.send()
    program.catch_up()
    time.sleep(1.5)
    program.kill()
    program.office.received.clear()
    program.sonde.send(LIMIT - 1)
    began_s = time.monotonic()
    program.start()
    return program.wait_until(program.alerts)[0].timestamp - began_s


def lost_in_crashes(program):
    before = program.contender.messages_kept()
    for _ in range(5):
        program.sonde.flood(2000)
        program.kill()
        program.start()
        program.sonde.send()
        program.catch_up()
    wait_for_quiet(program.contender.messages_kept, 1)
    return 10_005 - (program.contender.messages_kept() - before)


def alerts_lost_in_an_outage(program):
    """The level dips 20 times while the office's broker is down. It is back when the killed program starts again."""
    program.uplink.stop()
    for dip in range(20):
        program.sonde.send(LIMIT - 1 - dip / 5)  # each dip's alert differs, so a repeat is not counted
        program.sonde.send()
    program.catch_up()
    program.kill()
    program.uplink.start()
    program.start()
    program.sonde.send()
    program.catch_up()
    wait_for_quiet(lambda: len(program.office.received))
    return 20 - len({alert.payload for alert in program.alerts()})


def drain_rate_on_a_slow_card(make):
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/slow_fsync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=SLOW_FSYNC, text=True, check=True)
        with running(make, LD_PRELOAD=shim) as program:
            # A few messages show the rate of a program that commits each one, and it would take a minute over more.
            rate = drain_rate(program, 100)
            return rate if rate < 50 else drain_rate(program, min(program.contender.backlog, 25_000))


def measure(make):
    # This comes first because a first start compiles byte code, which takes memory that no installed program needs.
    with running(make) as program:
        figures = {"Lost of 10,000 over five kill -9": lost_in_crashes(program)}
    with running(make) as program:
        figures |= at_rest(program) | alert_delays(program)
        figures["Backlog drain, messages/s"] = drain_rate(program, program.contender.backlog)
        figures["Memory peak, MB"] = program.memory_mb("VmHWM")
        figures["Bytes written a reading at 4 messages/s"] = bytes_written_a_reading(program)
        figures["Disk bytes a reading"] = program.contender.disk_bytes_a_reading()
        figures["Start to first alert, s"] = median(start_to_alert_s(program) for _ in range(3))
    if make is not Gateway:  # it raises no alerts
        with running(make, own_uplink=True) as program:
            figures["Of 20 alerts, lost when killed with the uplink down"] = alerts_lost_in_an_outage(program)
    return figures | {"The same with 10 ms per fsync": drain_rate_on_a_slow_card(make)}


def shown(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=CONTENDERS)
    results = {}
    for name in parser.parse_args().only or CONTENDERS:
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        results[name] = measure(CONTENDERS[name])
    print("| |", " | ".join(results), f"| Ratio to {PEER} | Target |\n|---|" + "--:|" * (len(results) + 2))
    for figure, target in TARGETS.items():
        cells = " | ".join(shown(figures.get(figure)) for figures in results.values())
        ours, peer = (results.get(name, {}).get(figure) for name in (OURS, PEER))
        print(f"| {figure} | {cells} | {f'{ours / peer:.2f}x' if ours and peer else ''} | {target} |")


if __name__ == "__main__":
    main()
