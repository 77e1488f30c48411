"""A year on a fast clock: polls, messages, alerts, grades, uplink, retention, outages and reloads."""

import math
import time
from pathlib import Path
from statistics import median

import psutil

from station_agent.times import DAY_MS, now_ms
from support.broker import needs_mosquitto
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, online, sooner, well
from support.waiting import free_port

DAYS, SPEED = 365 if SOAK else 12, 300_000
REST = """
[channels.ph]
source = "well"
register = 8
type = "uint16"
scale = 0.3
expect_every = "1d"
[grading.quality]
standard = "gbt14848"
every = "4h"
[alerts.bad_water]
grade = "quality"
worse_than = "III"
[alerts.high_stage]
channel = "stage"
above = 0.9
remind = "6h"
"""


@needs_mosquitto
def test_memory_threads_and_file_handles_stay_flat(make_agent, broker, proxy, sensor):
    office, port = broker.client("stations/+/status", "stations/+/alerts/#"), free_port()
    tables = (well(sensor, "15m"), GAUGE, REST, f'[web]\nlisten = "127.0.0.1:{port}"')
    agent = make_agent(*tables, broker=proxy, station='trust_clock = "always"\nkeep_readings = "7d"')
    fast = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); from support.fast_clock import speed_up"
    online(agent, office, prefix=sooner(f"{fast}; speed_up({SPEED})", agent__daemon__TICK_S=1))
    process, began_s, usage, day = psutil.Process(agent.process.pid), time.monotonic(), [], 0
    while day < DAYS:
        day = (time.monotonic() - began_s) * SPEED / 86_400
        office.publish(GAUGE_TOPIC, round(math.sin(day * 2), 3))
        sensor.set(1, 8, [24 if day % 6 < 4 else 10])
        proxy.down = 3 < day % 30 < 4
        if len(usage) % 250 == 249:
            agent.reload()
        usage.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
        time.sleep(0.02)
    agent.stop()

    quarter = len(usage) // 4
    quarters = [usage[at * quarter :][:quarter] for at in range(4)]
    _, early, _, late = medians = [[round(median(each), 1) for each in zip(*part, strict=True)] for part in quarters]
    ((oldest_ms, newest_ms),) = agent.query("SELECT min(time), max(time) FROM raw_readings")
    logged = dict(agent.query("SELECT rule, count(*) FROM alert_log GROUP BY rule"))
    print(f"MB, threads and handles in each quarter: {medians}. {len(sensor.reads)} polls.")
    print(
        f"Alerts: {logged}. Database {agent.database.stat().st_size / 1e6:.1f} MB, log {len(agent.log) / 1e6:.2f} MB."
    )
    assert late[0] < early[0] + 2 and late[1] <= early[1] + 1 and late[2] <= early[2] + 1
    assert newest_ms > now_ms() + (DAYS - 1) * DAY_MS and newest_ms - oldest_ms < 30 * DAY_MS
    assert logged["high_stage"] > DAYS / 4 and logged["bad_water"] > DAYS / 6
    assert "system.unwritable" not in logged and "The clock was set" not in agent.log
