"""A simulated river sonde with a daily cycle, weather and seasons, and a detector trained on it."""

import functools
import random
import tempfile
from math import cos, pi, sin
from pathlib import Path

from station_agent.events.detector import Readings
from station_agent.files.table import ReadOptions
from station_agent.store.event_history import open_history
from station_agent.times import DAY_MS, END_OF_TIME_MS, HOUR_MS, MINUTE_MS, iso
from station_training.events.channels import choose
from station_training.events.train import train

STEP_MS = 15 * MINUTE_MS
BEGIN_MS = 1_767_225_600_000  # 2026-01-01
UNITS = {"ec": "uS/cm", "ph": "", "do": "mg/L", "level": "m", "rain": "mm"}
SPILL = {"ec": 25.0, "ph": -0.15, "do": -0.8}
CHANNELS = "".join(
    f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nunit = "{unit}"\nexpect_every = "15m"\n'
    for name, unit in UNITS.items()
)
EVENTS = '[events.water]\nmodel = "water"\n[alerts.strange]\nevents = "water"\nseverity = "critical"\n'


def water(time_ms):
    """The same for the same time, whoever asks."""
    chance, days = random.Random(time_ms), time_ms / DAY_MS
    season, weather = sin(2 * pi * days / 365), sin(days * 1.3) + sin(days * 0.47)
    daylight = sin(2 * pi * days) * (1 + 0.1 * weather)
    return {
        "ec": round(400 + 90 * season + 2 * weather - 4 * daylight + chance.gauss(0, 0.4), 1),
        "ph": round(8 + 0.2 * season + 0.15 * daylight + chance.gauss(0, 0.005), 2),
        "do": round(10 - 2 * season + 0.8 * daylight + chance.gauss(0, 0.02), 2),
        "level": round(1.5 + 0.02 * weather + chance.gauss(0, 0.002), 3),
        "rain": 0.0,
    }


def rows(days, start_ms=BEGIN_MS, step_ms=STEP_MS):
    return {time_ms: water(time_ms) for time_ms in range(start_ms, start_ms + round(days * DAY_MS), step_ms)}


def shifted(values, shift, share=1.0):
    return {name: round(value + share * shift.get(name, 0), 3) for name, value in values.items()}


def add(table, start_ms, hours, shift=SPILL, *, smooth=False):
    """A step, or if `smooth` a plume that peaks half way."""
    for time_ms in table:
        if 0 <= (done := (time_ms - start_ms) / (hours * HOUR_MS)) < 1:
            table[time_ms] = shifted(table[time_ms], shift, 0.5 - 0.5 * cos(2 * pi * done) if smooth else 1)
    return table


def record(table):
    known = {name: {time_ms: row[name] for time_ms, row in table.items() if name in row} for name in UNITS}
    return {name: Readings(list(values), list(values.values())) for name, values in known.items()}


def write(path, table, names=tuple(UNITS)):
    lines = (",".join([iso(time_ms), *(str(row.get(name, "")) for name in names)]) for time_ms, row in table.items())
    path.write_text("\n".join([",".join(["time", *names]), *lines, ""]))
    return path


def train_on(table, normal=()):
    with tempfile.TemporaryDirectory() as folder:
        history = open_history(write(Path(folder, "sonde.csv"), table), ReadOptions(), print)
    return train(choose(history, [], END_OF_TIME_MS, print), "water", normal, zoned=True)


@functools.cache
def trained():
    return train_on(rows(21))
