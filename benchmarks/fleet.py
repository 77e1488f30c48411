"""station-deploy on a local Mosquitto: `status` of 1,000 stations, a push to 20 agents, and the size of a pull.

python -m benchmarks.fleet [status] [push] [pull]
"""

import argparse
import gzip
import math
import random
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from station_agent.store.store import Store
from station_agent.times import DAY_MS, MINUTE_MS, iso, now_ms
from station_deploy.keys import write_keys

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.office import FlakyLink, store_levels
from support.programs import command_line, run
from support.station import Agent, write_config

Row = tuple[str, str, str, str, str]

STATIONS, AGENTS = 1000, 20
STEP_MS = 15 * MINUTE_MS

# By channel: the mean, the size of the yearly and the daily swing, the noise, and the decimals that the sensor gives.
SENSORS = {
    "level": (28, 1, 0.02, 0.003, 3),
    "temp": (15, 9, 1.5, 0.05, 2),
    "ph": (7.8, 0.2, 0.15, 0.02, 2),
    "do": (8, 2, 1.2, 0.08, 2),
    "ec": (520, 80, 5, 3, 1),
    "turbidity": (30, 15, 2, 3, 1),
    "nh3n": (0.4, 0.2, 0.03, 0.02, 3),
    "pressure": (1013, 9, 1, 0.3, 2),
    "flow": (12, 6, 0.5, 0.2, 3),
    "battery": (12.8, 0.2, 0.6, 0.02, 2),
}

# It only receives the statuses, and neither reads nor shows them.
STATUS_PEER = (
    "import sys, paho.mqtt.subscribe as s; s.simple('stations/+/status', 0, int(sys.argv[2]), port=int(sys.argv[1]))"
)


def timed(command: list[str]) -> tuple[float, str]:
    started_s = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - started_s, output


@contextmanager
def running(agents: list[Agent], broker: Broker) -> Iterator[None]:
    office = broker.client("stations/+/status")
    with ExitStack() as stack:
        for agent in agents:
            stack.callback(agent.kill)
            agent.start()
            office.expect(f"/{agent.config.parent.name}/status", online=True)
        yield


def make_agent(folder: Path, station: str, broker: object, channels: list[str]) -> Agent:
    tables = [f'[channels.{name}]\nunit = "m"\n' for name in channels]
    remote = f'[remote]\ntrusted_keys = ["{folder}/deploy.pub"]\n'
    config = write_config(
        folder / station, *tables, remote, broker=broker, station_id=station, mqtt="send_readings = false"
    )
    return Agent(config)


def status(folder: Path, broker: Broker) -> Iterator[Row]:
    """Each simulated station retains a copy of a real agent's status."""
    agent = make_agent(folder, "real", broker, list(SENSORS))
    with running([agent], broker):
        real = broker.client("stations/real/status").expect("status")
    stations = broker.client()
    for each in (f"sim-{number:04}" for number in range(STATIONS - 1)):
        stations.publish(f"stations/{each}/status", real | {"station": each}, retain=True)
    seconds, output = timed(command_line("station-deploy", "status", "--broker", broker.url))
    assert len(output.splitlines()) == 1 + STATIONS
    peer_s, _ = timed([sys.executable, "-c", STATUS_PEER, str(broker.port), str(STATIONS)])
    yield (
        f"status, {STATIONS:,} stations",
        f"{seconds:.2f} s",
        f"paho receiving them: {peer_s:.2f} s",
        f"{seconds / peer_s:.1f}",
        "3 s",
    )


def push(folder: Path, broker: Broker) -> Iterator[Row]:
    """All the agents share this machine's cores, so their self-tests take turns, as they would not in a fleet."""
    agents = [make_agent(folder, f"s{number:02}", broker, ["level"]) for number in range(AGENTS)]
    spare, bundle = make_agent(folder, "spare", None, ["level"]), folder / "level.bundle"
    store_levels(spare.database, days=1500)
    run("station-train", "forecast", spare.database, "--target", "level", "--out", bundle)
    with running(agents, broker):
        options = "--broker", broker.url, "--key", folder / "deploy.key"
        seconds, output = timed(command_line("station-deploy", "push", bundle, "--all", *options))
    assert output.count(" active ") == AGENTS
    peer_s, _ = timed(command_line("station-agent", "models", "install", bundle, "-c", spare.config))
    name = f"push of {bundle.stat().st_size // 1024} KiB to {AGENTS} agents"
    yield (
        name,
        f"{seconds:.1f} s",
        f"{AGENTS} local installs: {AGENTS * peer_s:.1f} s",
        f"{seconds / AGENTS / peer_s:.2f}",
        "10 s",
    )


def pull(folder: Path, broker: Broker) -> Iterator[Row]:
    """Counts every byte on the station's link, both ways, MQTT's own included."""
    kinds: dict[str, tuple[Callable[[float, int], float], int]] = {
        "a logger's decimals": (round, 0),
        "float32 registers, stamped on arrival": (lambda value, _: struct.unpack("f", struct.pack("f", value))[0], 400),
    }
    for number, (kind, (as_stored, jitter_ms)) in enumerate(kinds.items()):
        with closing(FlakyLink(broker.port, bytes_each=2**40)) as link:
            agent = make_agent(folder, f"p{number}", link, list(SENSORS))
            table = store_year(agent.database, as_stored, jitter_ms)
            with running([agent], broker):
                options = "--broker", broker.url, "--key", folder / "deploy.key", "--station", f"p{number}"
                before = link.carried
                seconds, _ = timed(command_line("station-deploy", "pull", "--out", folder / "out", *options))
                carried = link.carried - before
        with closing(sqlite3.connect(folder / "out" / f"p{number}.db")) as copy:
            readings = copy.execute("SELECT * FROM raw_readings").fetchall()
        assert readings == agent.query("SELECT * FROM raw_readings")
        ours, peer = carried / len(readings), len(gzip.compress(table.encode())) / len(readings)
        name = f"pull of {len(readings):,} readings ({kind}; {seconds:.1f} s)"
        yield name, f"{ours:.2f} B a reading", f"gzipped CSV: {peer:.2f} B", f"{ours / peer:.2f}", "4 B"


def store_year(database: Path, as_stored: Callable[[float, int], float], jitter_ms: int) -> str:
    """Returns the same readings as CSV, without their flags."""
    generator, lines = random.Random(0), []
    end_ms = now_ms() // STEP_MS * STEP_MS
    with closing(Store(database)) as store:
        ids = store.register_channels(dict.fromkeys(SENSORS, ("m", "mean")))
        for due_ms in range(end_ms - 365 * DAY_MS, end_ms, STEP_MS):
            time_ms, turn, values = due_ms + generator.randint(0, jitter_ms), math.tau * due_ms / DAY_MS, []
            for name, (mean, yearly, daily, noise, decimals) in SENSORS.items():
                true = mean + yearly * math.sin(turn / 365) + daily * math.sin(turn)
                values.append(as_stored(generator.gauss(true, noise), decimals))
                store.add(time_ms, ids[name], values[-1], 3 if generator.random() < 0.005 else 1)
            lines.append(",".join([iso(time_ms), *(f"{value:.9g}" for value in values)]))
        store.commit()
    return "\n".join(lines)


def main() -> None:
    parts = {"status": status, "push": push, "pull": pull}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = parser.parse_args().parts or parts
    print("| Task | Figure | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
            write_keys(Path(scratch))
            for row in parts[name](Path(scratch), broker):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
