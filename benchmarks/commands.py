"""The commands that have no benchmark of their own, on a usual input and on ten times that.

    python -m benchmarks.commands

The stores hold 20 channels a minute, for half a year and for five years. The larger takes 1.4 GB while this runs.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median
from zoneinfo import ZoneInfo

import psutil

from benchmarks import page
from station_agent.cli import COMMANDS as AGENT_COMMANDS
from station_agent.times import DAY_MS, iso, now_ms
from station_deploy.cli import COMMANDS as DEPLOY_COMMANDS
from station_training.cli import COMMANDS as TRAIN_COMMANDS

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import sondes
from support.broker import Broker
from support.programs import command_line
from support.springs import day, spring, write_rows, write_table
from support.station import TOPIC, Agent, write_config

USUAL_DAYS = 183


def seconds(program, *arguments, cwd=None):
    began_s = time.perf_counter()
    done = subprocess.run(command_line(program, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=cwd)
    assert done.returncode == 0, done.stderr.decode()
    return time.perf_counter() - began_s


def start_to_first_alert_s(agent, broker, value):
    """The reading that raises or clears it is waiting at the broker."""
    office = broker.client("stations/s1/alerts/high")
    office.publish(TOPIC, {"ts": now_ms(), "c0": value})
    began_s = time.monotonic()
    agent.start()
    office.expect("alerts/high", value=value)
    agent.stop()
    return next(each.timestamp for each in office.received if b'"value":%r' % value in each.payload) - began_s


def on_a_store(folder, days):
    with Broker(folder) as broker:
        agent = Agent(write_config(folder, *page.TABLES, broker=broker, mqtt="send_readings = false"))
        page.build(agent, days)
        os.sync()
        office = broker.client("stations/s1/status")
        agent.start()
        office.expect("/status", online=True)
        time.sleep(8)  # today's roll-up
        agent.stop()
        delays_s = [start_to_first_alert_s(agent, broker, value) for value in (60.0, 40.0, 61.0, 41.0, 62.0)]
        figures = {"Start to first alert": median(delays_s)}
        agent.start()
        start = iso(now_ms() - days * DAY_MS)
        commands = {
            "`check`": ["check"],
            "`status`": ["status"],
            "`alerts --history 50`": ["alerts", "--history", 50],
            "`export`, the last day": ["export", "--from", iso(now_ms() - DAY_MS)],
            "`export`, all of one channel": ["export", "--channel", "c3"],
            "`export --every 1d`, one channel": ["export", "--channel", "c3", "--every", "1d"],
            "`export --every 1d --wide`, all 20": ["export", "--wide", "--every", "1d"],
            "`doctor`": ["doctor"],
            "`backup`": ["backup", folder / "backup.db"],
            "`dip`": ["dip", "c1", 2.5],
            "`maintenance`": ["maintenance", "c2", "--for", "1h"],
            "`correct`, over the whole store": ["correct", "c4", "--offset", 0.03, "--from", start],
            "`reject`, over the whole store": ["reject", "c5", "--from", start, "--note", "fouled"],
        }
        try:
            for name, arguments in commands.items():
                figures[name] = seconds("station-agent", *arguments, "-c", agent.config)
                (folder / "backup.db").unlink(missing_ok=True)
        finally:
            agent.kill()
    training = ("forecast", agent.database, "--target", "c1", "--drivers", "c2", "--method", "mlr", "--out", "a.bundle")
    return figures | {"`station-train forecast` from the store": seconds("station-train", *training, cwd=folder)}


def on_tables(folder, size):
    generator = random.Random(0)
    rows = [
        f"well {site},2026-{month:02}-01," + ",".join(f"{generator.lognormvariate(-1, 0.8):.3f}" for _ in range(4))
        for site in range(100 * size)
        for month in range(1, 13, 3)
    ]
    (folder / "lab.csv").write_text("\n".join(["site,date,fe,mn,nh3n,f", *rows]))
    write_table(folder / "days.csv", spring(1000 * size))
    plan = [(day(2000 * size + ahead), 1200) for ahead in range(365 * size)]
    write_rows(folder / "plan.csv", [("date", "pumping"), *plan])
    write_table(folder / "record.csv", spring(2000 * size))
    sondes.write(folder / "sonde.csv", sondes.rows(90 * size))
    lab, days, model = "lab.csv --standard gbt14848", "days.csv --target level", "record.csv --model record.bundle"
    commands = {
        "`station-train forecast --report`": f"station-train forecast {days} --out a.bundle --report a.html",
        "`forecast`, a replay of it all": "station-agent forecast days.csv --model a.bundle --from 2019-06-01",
        "Training on twice the days": "station-train forecast record.csv --target level --out record.bundle",
        "`forecast --scenario`": f"station-agent forecast {model} --scenario plan.csv",
        "`forecast --solve`": f"station-agent forecast {model} --solve pumping --keep-above 26.8 --years {size}",
        "`outlook`": f"station-agent outlook {model} --months 6",
        "Training by the hour": "station-train forecast sonde.csv --target level --period hour --out h.bundle",
        "`station-train events --report`": "station-train events sonde.csv --out e.bundle --report e.html",
        "`events`": "station-agent events sonde.csv --model e.bundle",
        "`compare forecast`": f"station-train compare forecast {days}",
        "`wqi`": f"station-agent wqi {lab}",
        "`survey`": f"station-train survey {lab} --report a.html",
        "`compare grader --report`": f"station-train compare grader {lab} --report a.html",
        "`regress`": "station-train regress lab.csv --target fe --inputs mn --out b.bundle",
    }
    return {name: seconds(*line.split(), cwd=folder) for name, line in commands.items()}


def peak_with_a_model_job_mb(folder):
    """The daemon and its children together, while it makes a forecast with the default model."""
    series = spring(2000)
    write_table(folder / "days.csv", series)
    seconds("station-train", "forecast", "days.csv", "--target", "level", "--out", "level.bundle", cwd=folder)
    channels = "".join(f"[channels.{name}]\n" + 'aggregate = "sum"\n' * (name == "rain") for name in series.names)
    agent = Agent(write_config(folder, channels, '[forecasts.level]\nmodel = "level"'))
    yesterday = datetime.now(ZoneInfo("Asia/Shanghai")).date() - timedelta(1)
    days = [(yesterday - timedelta(ago), *series.values[-1 - ago].tolist()) for ago in range(365)]
    agent.command("import", write_rows(folder / "year.csv", [("date", *series.names), *days]))
    agent.command("models", "install", folder / "level.bundle")
    daemon, peak = psutil.Process(agent.start().process.pid), 0
    while not agent.query("SELECT 1 FROM forecast_log"):
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (daemon, *daemon.children())))
        time.sleep(0.005)
    agent.stop()
    return peak / 2**20


def main():
    results = []
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            results.append(on_a_store(Path(folder), USUAL_DAYS * size) | on_tables(Path(folder), size))
    print("| | Usual, s | Ten times that, s |\n|---|--:|--:|")
    for name in results[0]:
        print(f"| {name} | {results[0][name]:.2f} | {results[1][name]:.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        print(f"\nPeak memory with a model job running: {peak_with_a_model_job_mb(Path(folder)):.0f} MB", flush=True)
    programs = {"station-agent": AGENT_COMMANDS, "station-train": TRAIN_COMMANDS, "station-deploy": DEPLOY_COMMANDS}
    lines = [(program, *name.split()) for program, names in programs.items() for name in ("", *names)]
    slowest_s, line = max((median(seconds(*line, "--help") for _ in range(3)), line) for line in lines)
    print(f"\nThe slowest of {len(lines)} `--help`s, `{' '.join(line)}`: {slowest_s:.2f} s (target 0.3)")


if __name__ == "__main__":
    main()
