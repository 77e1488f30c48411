"""A wide station: 200 channels each second, 20 every quarter of an hour, and 500 rules. Linux only.

    python -m benchmarks.wide

It has two hours of readings behind it. Half of the rules are on a rise within an hour, whose windows a start must read
back. The writer's longest hold is the longest turn of its loop, or a reload. Needs Mosquitto.
"""

import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from station_agent.config.load import load_config
from station_agent.store.store import Store
from station_agent.times import now_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.station import SONDE, TOPIC, Agent, write_config
from support.waiting import wait_until

FAST, SLOW, RULES = 200, 20, 500
STORED_S, SLOW_EVERY_S, RUN_S = 7200, 900, 60
TABLES = [
    SONDE,
    *(f'[channels.c{at}]\nsource = "sonde"\nfield = "c{at}"\nunit = "m"' for at in range(FAST + SLOW)),
    *(f'[alerts.high{at}]\nchannel = "c{at % (FAST + SLOW)}"\nabove = {50 + at}' for at in range(RULES // 2)),
    *(f'[alerts.rise{at}]\nchannel = "c{at % FAST}"\nrises = 99\nwithin = "1h"' for at in range(RULES // 2)),
]
LAUNCHER = """
import runpy, sys, time
from station_agent.daemon.loop import Daemon
def timed(name):
    work = getattr(Daemon, name)
    def run(daemon):
        began_s = time.perf_counter()
        work(daemon)
        if (took_ms := 1000 * (time.perf_counter() - began_s)) > 20:
            print(f"held {name} {took_ms:.0f}", file=sys.stderr)
    setattr(Daemon, name, run)
timed("_turn"), timed("_reload")
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def values(second, chance):
    return {at: round(chance.gauss(10, 0.1), 3) for at in range(FAST + (0 if second % SLOW_EVERY_S else SLOW))}


def fill(agent, chance):
    config, first_s = load_config(agent.config), now_ms() // 1000 - STORED_S
    with closing(Store(config.database)) as store:
        ids = store.register_channels(config.units_and_aggregates)
        for second in range(first_s, first_s + STORED_S):
            for at, value in values(second, chance).items():
                store.add(second * 1000, ids[f"c{at}"], value, 1)
            if second % 100 == 0:
                store.commit()
        store.commit()


def run(agent, sonde, chance, seconds, each_second=lambda second: None):
    """The share of a core that it takes, and the longest turn in milliseconds."""
    process, log_bytes = psutil.Process(agent.process.pid), len(agent.log)
    used_s, began_s = sum(process.cpu_times()[:2]), time.monotonic()
    for second in range(seconds):
        sonde.publish(TOPIC, {"ts": time.time()} | {f"c{at}": value for at, value in values(second, chance).items()})
        each_second(second)
        time.sleep(max(0, began_s + second + 1 - time.monotonic()))
    held = [line.split()[1:] for line in agent.log[log_bytes:].splitlines() if line.startswith("held ")]
    longest = {kind: max((int(ms) for name, ms in held if name == kind), default=20) for kind in ("_turn", "_reload")}
    return (sum(process.cpu_times()[:2]) - used_s) / seconds, longest


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Broker(Path(folder)) as broker:
        agent, chance = Agent(write_config(Path(folder), *TABLES, broker=broker)), random.Random(0)
        sonde, office = broker.client(), broker.client("stations/+/alerts/#")
        fill(agent, chance)
        try:
            agent.start(wait_for="Connected to")  # which builds the summaries and the index that it would have had
            wait_until(lambda: agent.query("SELECT count(*) FROM hourly")[0][0] >= FAST + SLOW, 120)
            run(agent, sonde, chance, 20)
            agent.stop()
            sonde.publish(TOPIC, {"ts": time.time(), "c0": 60})
            began_s = time.monotonic()
            agent.launch(prefix=[sys.executable, "-c", LAUNCHER])
            office.expect("alerts/high0", state="firing")
            start_s = time.monotonic() - began_s
            _, starting = run(agent, sonde, chance, 20)
            share, running = run(agent, sonde, chance, RUN_S, lambda second: second % 20 == 10 and agent.status())
            _, reloading = run(agent, sonde, chance, 5, lambda second: second == 1 and agent.reload())
        finally:
            agent.kill()
    print("| 220 channels, 500 rules | Result | Target |\n|---|--:|--:|")
    print(f"| Share of a core | {share:.3f} | 0.25 |")
    print(f"| Start to first alert, s | {start_s:.2f} | 2 |")
    print(f"| Longest hold of the writer while the windows are read, ms | {starting['_turn']} | 100 |")
    print(f"| The same in steady running, with `status`, ms | {running['_turn']} | 100 |")
    print(f"| A reload, ms | {reloading['_reload']} | 100 |")


if __name__ == "__main__":
    main()
