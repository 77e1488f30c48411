"""The station page on a store of 5 years, 20 channels and a reading a minute. Linux only.

    python -m benchmarks.page
    python -m benchmarks.page wide    only the page's cost on a station of 220 channels and 500 rules

Needs Node.js. The store takes 1.2 GB in the temporary folder while this runs.
"""

import os
import queue
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.contenders.node_red import node_red
from benchmarks.contenders.running import running
from station_agent.store.changes import ROLLED_UP, Cursor
from station_agent.store.rollups import roll_up
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, iso, now_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.page import fetch, fetch_json
from support.station import SONDE, TOPIC, Agent, Writer, write_config
from support.waiting import free_port

DAYS, CHANNELS = 5 * 365 + 1, 20
PEAK = 99.0
ALERTS = 300
# 8 days is the longest range that is read from the rows, and so the slowest.
RANGES = {"1 hour": 1 / 24, "1 day": 1, "8 days": 8.6, "30 days": 30, "1 year": 365, "5 years": DAYS}
TABLES = [
    SONDE,
    *(f'[channels.c{number}]\nsource = "sonde"\nfield = "c{number}"\nunit = "m"' for number in range(CHANNELS)),
    '[alerts.high]\nchannel = "c0"\nabove = 50',
]


def build(agent: Agent, days: int = DAYS) -> None:
    """One day goes through the real roll-up; the others are copies. Today is left for the daemon to roll up."""
    first_ms = (now_ms() // DAY_MS - days) * DAY_MS
    writer = Writer(agent.config)
    store = writer.station.store
    store.write(
        f"""WITH RECURSIVE minutes(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM minutes WHERE n < 1439)
        INSERT INTO raw_readings SELECT {first_ms} + n * {MINUTE_MS}, id, id + abs(random() % 1000) / 1000.0, 1
        FROM minutes CROSS JOIN channels"""
    )
    store.write("INSERT INTO raw_readings VALUES (?, 1, 1, 1)", (first_ms + DAY_MS,))  # closes the day's last hour
    writer.run(roll_up(writer.station.store))
    store.write("DELETE FROM raw_readings WHERE time = ?", (first_ms + DAY_MS,))
    store.put(ROLLED_UP, Cursor(first_ms + days * DAY_MS))
    store.commit()
    store.close()
    peak_ms = first_ms + days // 4 * DAY_MS
    with closing(sqlite3.connect(agent.database)) as db:
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TEMP TABLE day AS SELECT * FROM raw_readings ORDER BY time, channel;
            CREATE TEMP TABLE hours AS SELECT * FROM hourly;
            CREATE TEMP TABLE days AS WITH RECURSIVE days(n) AS
                (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < {days}) SELECT n FROM days;
            INSERT INTO raw_readings SELECT time + n * {DAY_MS}, channel, value, status FROM days CROSS JOIN day
                WHERE time + n * {DAY_MS} < {now_ms()};
            INSERT INTO hourly SELECT channel, hour + 24 * n, used, mean, low, high, flags FROM days CROSS JOIN hours
                WHERE n < {days} ORDER BY 1, 2;
            UPDATE raw_readings SET value = {PEAK} WHERE time = {peak_ms} AND channel = 8;
            UPDATE hourly SET high = {PEAK} WHERE hour = {peak_ms // HOUR_MS} AND channel = 8;
            PRAGMA journal_mode = WAL;""")


def took_ms(work: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    work()
    return (time.perf_counter() - began_s) * 1000


def row(figure: str, ours: float, peer: float | None, peer_name: str, target: str) -> None:
    beside = f"{peer:,.1f} ({peer_name}) | {ours / peer:.2f}" if peer else " | "
    print(f"| {figure} | {ours:,.1f} | {beside} | {target} |", flush=True)


def charts(agent: Agent, port: int) -> None:
    def chart_ms(channel: int, days: float, until_ms: int) -> float:
        query = {"channel": f"c{channel}", "last": f"{round(days * 24)}h", "until": iso(until_ms), "points": 800}
        return took_ms(lambda: fetch_json(port, "/api/history", **query))

    for name, days in RANGES.items():
        ends_ms = (now_ms(), now_ms() - int((DAYS - days) / 2 * DAY_MS))
        slowest_ms = max(chart_ms(channel, days, until_ms) for channel in (0, 7, 19) for until_ms in ends_ms)
        sql = """SELECT min(value), avg(value), max(value) FROM corrected
            WHERE time > ? AND +channel = 8 GROUP BY time / ?"""
        plain_ms = took_ms(partial(agent.query, sql, now_ms() - int(days * DAY_MS), int(days * DAY_MS / 800)))
        row(f"Chart of {name}, slowest of 6, ms", slowest_ms, plain_ms, "plain SQL", "300")
    points = fetch_json(port, "/api/history", channel="c7", last="all")["points"]
    assert max(point["high"] for point in points) == PEAK, "the one-minute peak was lost"


def month_of_csv(agent: Agent, port: int) -> None:
    def download() -> None:
        assert fetch(port, "/api/readings.csv", {"last": "30d"}).body.count(b"\n") > 29 * 1440 * CHANNELS

    export_ms = took_ms(lambda: agent.command("export", "--from", iso(now_ms() - 30 * DAY_MS)))
    row("CSV of 30 days and 20 channels, ms", took_ms(download), export_ms, "`export`", "")


@contextmanager
def browsing(port: int) -> Iterator[None]:
    """Two visitors who ask for charts without a pause, and a download of the whole store."""
    done = threading.Event()

    def look(channel: str) -> None:
        for days in cycle(RANGES.values()):
            query = {"channel": channel, "last": f"{round(days * 24)}h", "points": 800}
            assert fetch(port, "/api/history", query).status == fetch(port, "/api/status").status == 200
            if done.is_set():
                return

    def download() -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/api/readings.csv?last=all")
            answer = connection.getresponse()
            while not done.is_set():
                assert answer.read(65_536)

    with ThreadPoolExecutor(3) as pool:
        visitors = [pool.submit(work) for work in (partial(look, "c1"), partial(look, "c2"), download)]
        try:
            yield
        finally:
            done.set()
    for visitor in visitors:
        visitor.result()


def alert_delays_ms(broker: Broker) -> list[float]:
    """Each message holds all channels, and raises or clears the alert, which leaves only after the commit."""
    sensor, heard = broker.client("stations/s1/alerts/high"), queue.Queue[float]()
    sensor.paho.on_message = lambda _, __, message: message.retain or heard.put(time.perf_counter())
    delays_ms = []
    for _, value in zip(range(ALERTS), cycle((60, 40))):
        time.sleep(0.03)
        began_s = time.perf_counter()
        sensor.publish(TOPIC, {f"c{at}": at for at in range(CHANNELS)} | {"c0": value, "ts": now_ms()}, wait=False)
        delays_ms.append((heard.get(timeout=30) - began_s) * 1000)
    sensor.paho.unsubscribe("stations/s1/alerts/high")
    return delays_ms


def wake_ups(pid: int, seconds: int = 20) -> float:
    """A second, of every thread but the writer."""

    def switches() -> int:
        total = 0
        for thread in psutil.Process(pid).threads()[1:]:
            with suppress(psutil.NoSuchProcess):
                total += psutil.Process(thread.id).num_ctx_switches().voluntary
        return total

    before = switches()
    time.sleep(seconds)
    return (switches() - before) / seconds


def compiled(folder: Path, agent: Agent) -> dict[str, str]:
    """An environment with byte code, as pip leaves it. Compiling at start costs memory that is never given back."""
    env = {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    agent.start(env=env).stop()
    return env


def idle_node_red_mb() -> float:
    """With the flow of benchmarks.ingest, and no dashboard."""
    with running(node_red) as program:
        program.settle()
        return program.memory_mb()


def wide_station() -> None:
    """200 channels each second and 20 each 10 minutes, for 4 hours. The daemon's CPU time for each kind of request."""
    names = [f"c{number}" for number in range(220)]
    channels = [f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nunit = "m"' for name in names]
    rules = [f'[alerts.r{number}]\nchannel = "c{number % 220}"\nabove = {1000 + number}' for number in range(500)]
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        port = free_port()
        web = f'[web]\nlisten = "127.0.0.1:{port}"'
        agent = Agent(
            write_config(Path(name), web, SONDE, *channels, *rules, broker=broker, mqtt="send_readings = false")
        )
        writer = Writer(agent.config)
        writer.station.store.write(
            f"""WITH RECURSIVE seconds(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seconds WHERE n < 14400)
            INSERT INTO raw_readings SELECT {now_ms() - 4 * HOUR_MS} + n * 1000, id,
                id + abs(random() % 1000) / 1000.0, 1
            FROM seconds CROSS JOIN channels WHERE id <= 200 OR n % 600 = 0"""
        )
        writer.run(roll_up(writer.station.store))
        writer.station.commit()
        writer.station.store.close()
        try:
            daemon = psutil.Process(agent.start().process.pid)
            time.sleep(20)  # for the upkeep that follows a start

            def cpu_ms(path: str | None) -> float:
                before_s = sum(daemon.cpu_times()[:2])
                for _ in range(3):
                    assert path is None or fetch(port, path).status == 200
                    time.sleep(1.1)  # until the writer is asked anew
                return float(sum(daemon.cpu_times()[:2]) - before_s) * 1000 / 3

            idle_ms = cpu_ms(None)
            for what, path, target in (
                ("a refresh", "/api/now", "100"),
                ("/metrics", "/metrics", "100"),
                ("all tiles' lines", "/api/sketches", "300"),
                ("a chart of an hour", "/api/history?channel=c7&last=1h", "300"),
                ("a chart of a day", "/api/history?channel=c7&last=1d", "300"),
                ("a slow channel's day", "/api/history?channel=c210&last=1d", "300"),
            ):
                row(f"220 channels, 500 rules: {what}, CPU ms", cpu_ms(path) - idle_ms, None, "", target)
            agent.stop()
        finally:
            agent.kill()


def main() -> None:
    node_red_mb = idle_node_red_mb()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name), "set_tcp_nodelay true") as broker:
        port = free_port()
        web = f'[web]\nlisten = "127.0.0.1:{port}"'
        agent = Agent(write_config(Path(name), web, *TABLES, broker=broker, mqtt="send_readings = false"))
        build(agent)
        os.sync()
        try:
            agent.start(env=compiled(Path(name), agent))
            daemon = psutil.Process(agent.process.pid)
            print("| Figure | station-agent | Peer | Ratio | Target |\n|---|---|---|---|---|")
            charts(agent, port)
            month_of_csv(agent, port)
            row("Page's idle wake-ups a minute", 60 * wake_ups(daemon.pid), None, "", "next to none")
            row("Memory after the charts, MB", daemon.memory_info().rss / 2**20, node_red_mb, "idle Node-RED", "0.5x")
            alone = alert_delays_ms(broker)
            with browsing(port):
                busy = alert_delays_ms(broker)
                busy_mb = daemon.memory_info().rss / 2**20
                log_mb = Path(f"{agent.database}-wal").stat().st_size / 2**20
            for label, of in (("p50", median), ("p99", lambda delays: quantiles(delays, n=100)[98])):
                row(f"Reading to alert while browsed, {label} ms", of(busy), of(alone), "not browsed", "no delay")
            row("Memory while browsed, MB", busy_mb, node_red_mb, "idle Node-RED", "0.5x")
            row("Write-ahead log while browsed, MB", log_mb, None, "", "8")
            agent.stop()
        finally:
            agent.kill()


if __name__ == "__main__":
    if sys.argv[1:] != ["wide"]:
        main()
    wide_station()
