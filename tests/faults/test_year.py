"""A year on a fast clock: polls, messages, alerts, models, the page, uplink, retention, outages and reloads."""

import math
import time
from contextlib import suppress
from datetime import date
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from station_agent.alerts.builtin import JOB_FAILED, ROLLED_BACK, UNWRITABLE
from station_agent.times import DAY_MS, MINUTE_MS, now_ms
from support import modelled
from support.broker import needs_mosquitto
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, online, sooner
from support.modbus import ModbusServer, words
from support.page import fetch
from support.waiting import free_port

DAYS, SPEED = 365 if SOAK else 6, 300_000
POLL_MS = 30 * MINUTE_MS
PAGES = ("/", "/api/status", "/api/history?channel=level&last=30d", "/api/readings.csv?last=1d")
RULES = """
[grading.well]
standard = "gbt14848"
every = "4h"
[alerts.bad_water]
grade = "well"
worse_than = "III"
[alerts.high_stage]
channel = "stage"
above = 0.9
remind = "6h"
[alerts.dry]
forecast = "level"
below = 27.5
"""


class Usage(NamedTuple):
    memory_mb: float
    threads: int
    handles: int
    children: int
    files: int  # in the data folder, beside the database and its write-ahead log
    files_kb: float
    wal_mb: float


def usage(agent):
    """None while a file is being replaced."""
    process, folder = psutil.Process(agent.process.pid), agent.database.parent
    with suppress(FileNotFoundError):
        sizes = {path: path.stat().st_size for path in folder.rglob("*")}
        others = [size for path, size in sizes.items() if not path.name.startswith("station.db")]
        held = (process.memory_info().rss / 1e6, process.num_threads(), process.num_fds(), len(process.children()))
        return Usage(*held, len(others), sum(others) / 1e3, sizes[folder / "station.db-wal"] / 1e6)
    return None


def sonde(server):
    source = f'[sources.sonde]\ntype = "modbus"\nurl = "{server.url}"\nevery = "30m"\ntimeout = "20s"\nmerge = 125\n'
    return source + "".join(
        f'[channels.{name}]\nsource = "sonde"\nregister = {2 * at}\ntype = "float32"\n{keys}\n'
        for at, (name, keys) in enumerate(modelled.CHANNELS.items())
    )


def registers(time_ms, day):
    values = modelled.values_at(time_ms, POLL_MS) | {"ph": 7.2 if day % 3 < 2 else 3.0}
    return [word for name in modelled.CHANNELS for word in words(values[name])]


def live_through_the_days(agent, office, proxy, sensor, port):
    """What the daemon held, by quarter of the run."""
    began_ms, quarters, pages = now_ms(), [[], [], [], []], cycle(PAGES)
    newest_ms, reloads = began_ms, 0
    while (day := (newest_ms - began_ms) / DAY_MS) < DAYS:
        assert agent.process.poll() is None, agent.log
        sensor.set(1, 0, registers(newest_ms, day))
        office.publish(GAUGE_TOPIC, round(math.sin(day * 4), 3))
        proxy.down = 2 < day % 30 < 3
        if day > 3.5 + 17 * reloads:
            agent.reload()
            reloads += 1
        with suppress(ConnectionError):  # a reload closes the page for a moment
            assert fetch(port, path := next(pages)).status == 200, path
        if held := usage(agent):
            quarters[int(4 * day / DAYS)].append(held)
        newest_ms = next_reading_ms(agent, newest_ms)
    return quarters


def next_reading_ms(agent, after_ms):
    """While a model runs none comes, and the wait is cut short so that its process is seen."""
    for _ in range(10):
        time.sleep(0.03)
        ((newest_ms,),) = agent.query("SELECT max(time) FROM raw_readings")
        if newest_ms > after_ms:
            return newest_ms
    return after_ms


@needs_mosquitto
def test_models_keep_running_and_nothing_piles_up(make_agent, broker, proxy):
    office = broker.client(*(f"stations/+/{topic}/#" for topic in ("status", "alerts", "grades", "forecasts")))
    port, tests = free_port(), str(Path(__file__).parents[1])
    with ModbusServer({1: {0: registers(now_ms(), 0)}}) as sensor:
        tables = (sonde(sensor), GAUGE, RULES, modelled.jobs(grade_every="1d"), f'[web]\nlisten = "127.0.0.1:{port}"')
        agent = make_agent(*tables, broker=proxy, station='trust_clock = "always"\nkeep_readings = "7d"')
        modelled.prepare(agent, "sonde", past_days=30)
        fast = f"sys.path.append({tests!r}); from support.fast_clock import speed_up; speed_up({SPEED})"
        online(agent, office, prefix=sooner(fast, daemon__loop__TICK_S=1))
        quarters = live_through_the_days(agent, office, proxy, sensor, port)
        agent.stop()

    issued = [date.fromisoformat(each) for each in modelled.days_forecast(agent)]
    graded = {grade["time"][:10] for grade in office.messages("grades/river", model="quality")}
    logged = dict(agent.query("SELECT rule, count(*) FROM alert_log GROUP BY rule"))
    # Jobs come and go, so what is held is the least of a quarter. A leak raises that too.
    least, usual, most = ([Usage(*map(of, zip(*each, strict=True))) for each in quarters] for of in (min, median, max))
    for label, by_quarter in (("Least", least), ("Median", usual), ("Most", most)):
        for name, *figures in zip(Usage._fields, *by_quarter, strict=True):
            print(f"{label} {name} by quarter:", *(round(figure, 1) for figure in figures))
    print(f"{len(sensor.reads)} polls, {len(issued)} forecasts, {len(graded)} days with a model grade. {logged}")
    print(f"Database {agent.database.stat().st_size / 1e6:.1f} MB, log {len(agent.log) / 1e6:.2f} MB.")

    assert len(issued) >= DAYS and all((later - earlier).days == 1 for earlier, later in pairwise(issued))
    assert len({each["issued"] for each in office.messages("forecasts/level", stale=False)}) >= 0.9 * DAYS - 1
    assert len(graded) >= 0.9 * DAYS - 1
    early, late = least[1], least[3]
    assert usual[3].memory_mb < usual[1].memory_mb + 2
    assert late.threads <= early.threads + 1 and late.handles <= early.handles + 2 and late.files == early.files
    assert late.children == 0 and max(each.children for each in most) <= 4  # two jobs, before and after a reload
    assert late.files_kb < early.files_kb + 0.15 * DAYS  # the forecast keeps each day's four values
    assert most[3].wal_mb < 10
    ((kept_ms,),) = agent.query("SELECT max(time) - min(time) FROM raw_readings")
    assert kept_ms < 10 * DAY_MS
    assert logged["high_stage"] > DAYS / 2 and logged["bad_water"] > DAYS / 3
    assert not [rule for rule in logged if rule.startswith((UNWRITABLE, JOB_FAILED, ROLLED_BACK))]
    assert "The clock was set" not in agent.log
