"""The simulated spring's tables, and the models that the host trains on them."""

import csv
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from os import environ, pathsep

from station_agent.demo import spring

ZONE = timezone(timedelta(hours=8))
CHANNELS = ["level", "rain", "pumping", "ph", "ec", "turbidity", "nh3n"]
_LOGGED = timedelta(days=40)

RELEASED_MODELS = {
    "level": "forecast daily.csv --target level",
    "quality": "grader --standard gbt14848 --indicators ph,turbidity,nh3n --method bp",
    "solids": "regress lab.csv --target solids --inputs turbidity",
}
NEW_MODELS = {
    "days": "forecast daily.csv --target level",
    "hours": "forecast first.csv --target level --drivers rain --period hour --timezone Asia/Shanghai",
    "water": "events first.csv --channels ph,ec,turbidity,nh3n",
}


def write_tables(folder, good_for):
    """hours.csv runs on into the future, so that a kept station can be given the hours that have passed since."""
    now = datetime.now(ZONE)
    history = spring.simulate(now + good_for + timedelta(days=1))
    past = [row for row in history if row[0] < now - _LOGGED / 2]
    spring.write_daily_table(folder / "daily.csv", past)
    recent = [(time, water) for time, water in history if time > now - _LOGGED]
    rows = [[time.isoformat(), *(getattr(water, name) for name in CHANNELS)] for time, water in recent]
    _write(folder / "hours.csv", ["time", *CHANNELS], rows)
    samples = [[water.turbidity, round(2 + 1.7 * water.turbidity + water.no3n / 9, 2)] for _, water in past[::200]]
    _write(folder / "lab.csv", ["turbidity", "solids"], samples)


def take_hours(folder, name):
    """Move the hours that have passed from hours.csv to a file of that name, and return the last. One always moves."""
    with (folder / "hours.csv").open() as file:
        headings, *rows = csv.reader(file)
    passed = [row for row in rows if datetime.fromisoformat(row[0]) <= datetime.now(UTC)]
    _write(folder / name, headings, passed)
    _write(folder / "hours.csv", headings, rows[len(passed) - 1 :])
    return dict(zip(CHANNELS, map(float, passed[-1][1:]), strict=True))


def office_tool(tree, package, *arguments, cwd):
    """Run station_training or station_deploy from that copy of the project."""
    path = pathsep.join(str(tree / part) for part in (".", "training", "deploy"))
    command = [sys.executable, "-P", "-m", package, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def train(tree, models, folder):
    for name, training in models.items():
        office_tool(tree, "station_training", *training.split(), "--out", f"{name}.bundle", cwd=folder)


def _write(path, headings, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([headings, *rows])
