"""The spring's neighbours, which give the demo's office a network to show: two wells and a river site."""

import csv
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from math import cos, exp, pi, sin
from pathlib import Path
from typing import NamedTuple

Values = dict[str, float]

_YEAR_S = 365.25 * 86_400
_HOURLY_DAYS = 30  # the history before them has a reading a day
_CONFIG = """# One of the demo's stations. Its sensor and its broker exist only while `station-agent demo` runs.

[station]
id = "{site.id}"
name = "{site.name} (simulated)"
timezone = "{zone}"
latitude = {site.place[0]}
longitude = {site.place[1]}
data_dir = "data"
trust_clock = "always"

[mqtt]
url = "mqtt://127.0.0.1:{broker_port}"
protocol = "3.1.1"
send_readings = false

[remote]
read_keys = ["../keys/deploy.pub"]

[sources.sensor]
type = "mqtt"
topic = "{site.topic}"
{site.tables}"""


class Neighbour(NamedTuple):
    id: str
    name: str
    place: tuple[float, float]
    years: int  # of history
    tables: str  # of its station.toml
    water: Callable[[datetime, float], Values]  # at a moment that is so many years ago
    fails: bool = False  # it loses its power during the demo

    @property
    def topic(self) -> str:
        return f"sensors/{self.id}"

    def reading(self, moment: datetime, now: datetime) -> Values:
        noise = random.Random(moment.timestamp())
        water = self.water(moment, (now - moment).total_seconds() / _YEAR_S)
        return {
            name: round(value + noise.gauss(0, 0.003), 3 if name == "level" else 2) for name, value in water.items()
        }

    def write_files(self, folder: Path, now: datetime, broker_port: int) -> None:
        """Its station.toml, and its history as logger.csv."""
        folder.mkdir()
        config = _CONFIG.format(site=self, zone=now.tzinfo, broker_port=broker_port)
        (folder / "station.toml").write_text(config, encoding="utf-8")
        hour = now.replace(minute=0, second=0, microsecond=0)
        hours_ago = [*range(self.years * 365 * 24, _HOURLY_DAYS * 24, -24), *range(_HOURLY_DAYS * 24, -1, -1)]
        with (folder / "logger.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, ["time", *self.reading(now, now)])
            writer.writeheader()
            for moment in (hour - timedelta(hours=each) for each in hours_ago):
                writer.writerow({"time": moment.isoformat(), **self.reading(moment, now)})


def _channel(name: str, label: str, unit: str, more: str = "") -> str:
    return (
        f'\n[channels.{name}]\nlabel = "{label}"\nsource = "sensor"\nfield = "{name}"\nunit = "{unit}"\n'
        f'expect_every = "1h"\n{more}'
    )


def _wetness(moment: datetime, peak_day: int) -> float:
    """1 on that day of the year, and -1 half a year later."""
    return cos(2 * pi * (moment.timestamp() / _YEAR_S - peak_day / 365.25))


def _pumped_well(moment: datetime, years_ago: float) -> Values:
    """Its depth has grown over the last years."""
    return {"level": 14.2 - 0.9 * _wetness(moment, 260) + 0.3 * sin(2.3 * years_ago) + 1.1 * exp(-years_ago / 1.5)}


def _hill_well(moment: datetime, years_ago: float) -> Values:
    return {"level": 61.5 + 1.6 * _wetness(moment, 245) + 0.7 * sin(1.7 * years_ago) + 0.05 * sin(150 * years_ago)}


def _river(moment: datetime, years_ago: float) -> Values:
    summer, daylight = _wetness(moment, 215), sin(2 * pi * (moment.hour - 9) / 24)
    return {
        "level": 22.4 + 0.5 * summer + 0.08 * sin(210 * years_ago),
        "ph": 7.7 + 0.1 * daylight,
        "do": 7.9 - 1.1 * summer + 0.5 * daylight,
        "nh3n": 0.68 + 0.1 * sin(90 * years_ago),
    }


_DEPTH = _channel("level", "Depth to water", "m", 'measures = "depth"\n')
_HEIGHT = _channel("level", "Water level", "m", 'measures = "elevation"\n')
_QUALITY = (
    _channel("ph", "pH", "")
    + _channel("do", "Dissolved oxygen", "mg/L")
    + _channel("nh3n", "Ammonia", "mg/L")
    + '\n[grading.quality]\nstandard = "gb3838"\nwater_body = "river"\n'
)

NEIGHBOURS = (
    Neighbour("field-well", "Well Field 3", (36.70, 116.88), 11, _DEPTH, _pumped_well),
    Neighbour("hill-well", "Hill Well", (36.56, 117.09), 8, _HEIGHT, _hill_well, fails=True),
    Neighbour("mill-bridge", "Mill Bridge", (36.73, 117.16), 1, _HEIGHT + _QUALITY, _river),
)
