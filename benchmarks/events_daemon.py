"""What an event detector costs the real daemon, on 40 days of five channels a minute. Linux only.

    python -m benchmarks.events_daemon

Needs Mosquitto.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from station_agent.config.load import load_config
from station_agent.store.store import Store
from station_agent.times import DAY_MS, MINUTE_MS, now_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import sondes
from support.broker import Broker
from support.station import SONDE, TOPIC, Agent, write_config

STORED_DAYS, SETTLE_S, RUN_S = 40, 20, 30
CHANNELS = sondes.CHANNELS.replace('"15m"', '"1m"')


def fill(agent, table):
    config = load_config(agent.config)
    with closing(Store(config.database)) as store:
        ids = store.register_channels(config.units_and_aggregates)
        for time_ms, row in table.items():
            for name, value in row.items():
                store.add(time_ms, ids[name], value, 1)
        store.commit()


def measure(agent, sonde):
    """CPU seconds of the start, CPU milliseconds for each later reading, and then the memory in MB."""
    agent.start(wait_for="Connected to")
    process = psutil.Process(agent.process.pid)
    time.sleep(SETTLE_S)
    start_s = sum(process.cpu_times()[:2])
    for _ in range(RUN_S // 5):
        sonde.publish(TOPIC, {"ts": time.time()} | sondes.water(now_ms()))
        time.sleep(5)
    each_ms = 1000 * (sum(process.cpu_times()[:2]) - start_s) / (RUN_S // 5)
    memory_mb = process.memory_info().rss / 2**20
    assert "blind." not in agent.command("alerts").stdout, "the detector is not running"
    agent.stop()
    return f"{start_s:.1f} | {each_ms:.0f} | {memory_mb:.1f}"


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, Broker(folder := Path(name)) as broker:
        agent, sonde = Agent(write_config(folder, SONDE, CHANNELS, broker=broker)), broker.client()
        table = sondes.rows(STORED_DAYS, now_ms() - STORED_DAYS * DAY_MS, MINUTE_MS)
        sondes.train_on(table).save(folder / "water.bundle")
        fill(agent, table)
        try:
            agent.start(wait_for="Connected to")  # which builds the summaries that it would have had
            time.sleep(SETTLE_S)
            agent.stop()
            print("| | CPU of a start, s | CPU for a reading, ms | Memory, MB |\n|---|--:|--:|--:|")
            print(f"| Without a detector | {measure(agent, sonde)} |")
            agent.config.write_text(f"{agent.config.read_text()}\n{sondes.EVENTS}")
            agent.command("models", "install", folder / "water.bundle")
            print(f"| With one | {measure(agent, sonde)} |")
        finally:
            agent.kill()


if __name__ == "__main__":
    main()
