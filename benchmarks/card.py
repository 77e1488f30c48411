"""What a day writes to the card, on a fast clock. Linux only.

    python -m benchmarks.card

Twenty channels arrive each minute and are stamped by the station, which has a year of hourly readings behind it. It
sends them on, rolls them up, grades them hourly with a model, and makes the daily forecast. Its log is a file on the
same disk. Needs Mosquitto and libfaketime.
"""

import random
import re
import sys
import tempfile
import time
from pathlib import Path

from station_agent.times import MINUTE_MS, now_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import modelled
from support.broker import Broker
from support.station import TOPIC, Agent, write_config
from support.waiting import wait_until

SPEED = 720
MINUTES = 24 * 60
CHANNELS = modelled.CHANNELS | {f"extra{number}": 'unit = "mg/L"' for number in range(20 - len(modelled.CHANNELS))}
TABLES = [
    f'[sources.sonde]\ntype = "mqtt"\ntopic = "{TOPIC}"',
    *(f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\n{keys}' for name, keys in CHANNELS.items()),
    '[alerts.low_level]\nchannel = "level"\nbelow = 20',
    modelled.jobs(grade_every="1h"),
]
# A child needs its second of real time however fast the clock runs, so its time limit must not shrink with it.
LAUNCHER = f"""
import os, runpy, sys, station_agent.jobs.model_job as job
from station_agent.child import Child
job.MODEL_CHILD = Child(60 * {SPEED}, job.MODEL_CHILD.memory_mb)
del os.environ["LD_PRELOAD"], sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def message(minute, chance):
    values = dict.fromkeys(CHANNELS, 7.5) | modelled.values_at(now_ms() + minute * MINUTE_MS, MINUTE_MS)
    return {name: round(value * chance.gauss(1, 0.002), 4) for name, value in values.items()}


def start(agent):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    agent.start(env={"LD_PRELOAD": str(library), "FAKETIME": f"+0 x{SPEED}"}, prefix=[sys.executable, "-c", LAUNCHER])
    return agent.process


def bytes_written(daemon):
    """By the writer's thread, and in all. The kernel adds a child's count to the process's when the child ends."""
    files = (Path(f"/proc/{daemon.pid}/task/{daemon.pid}/io"), Path(f"/proc/{daemon.pid}/io"))
    return [int(re.search(r"^write_bytes: (\d+)", file.read_text(), re.MULTILINE)[1]) for file in files]


def main():
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,  # /tmp may be in memory
        Broker(Path(folder), "persistence false") as broker,
    ):
        agent = Agent(write_config(Path(folder), *TABLES, broker=broker, mqtt='keepalive = "1h"'))
        modelled.prepare(agent, "sonde", past_days=365)
        sonde, office = broker.client(), broker.client("stations/+/status", "stations/+/grades/#")
        chance, minute = random.Random(0), 0

        def send_a_minute():
            nonlocal minute
            time.sleep(max(0, began_s + minute * 60 / SPEED - time.monotonic()))
            sonde.publish(TOPIC, message(minute, chance))
            minute += 1

        try:
            began_s, daemon = time.monotonic(), start(agent)
            office.expect("/status", online=True)
            # The past is rolled up and sent, and a start brings on both models. That is no part of a usual day.
            while minute < 180 or not (modelled.days_forecast(agent) and office.messages("/river", model="quality")):
                assert minute < MINUTES, f"the models have not run\n{agent.log}"
                send_a_minute()
            before, forecasts = bytes_written(daemon), len(modelled.days_forecast(agent))
            ((first_ms,),) = agent.query("SELECT max(time) FROM raw_readings")
            office.received.clear()
            for _ in range(MINUTES):
                send_a_minute()
            own_mb, all_mb = ((now - then) / 1e6 for now, then in zip(bytes_written(daemon), before, strict=True))
            forecasts = len(modelled.days_forecast(agent)) - forecasts
            grades = len(office.messages("/river", model="quality"))
            rows = "SELECT count(*) FROM raw_readings WHERE time > ?"
            wait_until(lambda: agent.query(rows, first_ms)[0][0] >= MINUTES * len(CHANNELS))
        finally:
            agent.kill()
        assert forecasts >= 1 and grades >= 23, f"{forecasts} forecasts and {grades} model grades\n{agent.log}"
    print("| Figure | station-agent | Target |\n|---|--:|--:|")
    print(f"| Card writes a day, with {forecasts} forecast and {grades} model grades, MB | {all_mb:.1f} | 35 |")
    print(f"| Of that, by child processes, MB | {all_mb - own_mb:.2f} | |")


if __name__ == "__main__":
    main()
