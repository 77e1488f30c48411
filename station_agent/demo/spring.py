"""A simulated karst spring in a monsoon climate, hour by hour.

Rain first wets the soil. What the soil cannot hold drains through conduits within days and through the rock's fissures
over months, and each of these linear stores raises the head. A well field draws it down. Conduit water is young: it
is turbid, dilutes the salts and the nitrate, and brings a little ammonia from the surface.
"""

import csv
import random
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import groupby
from math import cos, exp, pi, sin
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

YEARS = 3

_HOUR = timedelta(hours=1)
_SETTLING_DAYS = 365  # simulated and dropped, so that the stores forget how they were started
_HOURLY_DAYS = 125
_SOIL_HOLDS_MM = 18.0
_CONDUIT_SHARE = 0.3
_CONDUIT_DAYS, _FISSURE_DAYS, _DRAWDOWN_DAYS, _SEEPAGE_DAYS = 5.0, 150.0, 12.0, 1.2
# Whatever today's date, the page has a flood to show and the tour starts from clear water.
_STORM_DAYS_AGO, _STORM_MM, _DRY_DAYS = 6, 42.0, 5


class Water(NamedTuple):
    """A value for each of the station's channels."""

    level: float  # m above sea level
    rain: float  # mm since the last reading
    pumping: float  # m3/d
    temp: float  # degC
    ph: float
    ec: float  # uS/cm
    turbidity: float  # NTU
    nh3n: float  # mg/L as N
    no3n: float  # mg/L as N
    battery: float  # V


_NOISE = Water(
    level=0.001, rain=0, pumping=25, temp=0.01, ph=0.006, ec=0.6, turbidity=0.02, nh3n=0.001, no3n=0.02, battery=0.01
)
_DECIMALS = Water(level=3, rain=1, pumping=0, temp=2, ph=2, ec=0, turbidity=2, nh3n=3, no3n=2, battery=2)

History = Sequence[tuple[datetime, Water]]


class Aquifer(Struct):
    soil_mm: float = 0.0
    seeping_mm: float = 0.0
    conduit_mm: float = 0.0
    fissure_mm: float = 60.0
    drawdown_m: float = 0.6

    def pass_hour(self, rain_mm: float, evaporation_mm: float, pumping_m3_d: float) -> None:
        self.soil_mm += rain_mm - evaporation_mm * self.soil_mm / _SOIL_HOLDS_MM
        surplus_mm = max(0.0, self.soil_mm - _SOIL_HOLDS_MM)
        self.soil_mm -= surplus_mm
        recharge_mm = self.seeping_mm / (24 * _SEEPAGE_DAYS)
        self.seeping_mm += surplus_mm - recharge_mm
        self.conduit_mm += _CONDUIT_SHARE * recharge_mm - self.conduit_mm / (24 * _CONDUIT_DAYS)
        self.fissure_mm += (1 - _CONDUIT_SHARE) * recharge_mm - self.fissure_mm / (24 * _FISSURE_DAYS)
        self.drawdown_m += (pumping_m3_d / 10_000 - self.drawdown_m) / (24 * _DRAWDOWN_DAYS)

    @property
    def level_m(self) -> float:
        return 28.1 + 0.006 * self.fissure_mm + 0.014 * self.conduit_mm - self.drawdown_m

    @property
    def young_share(self) -> float:
        return self.conduit_mm / (self.conduit_mm + 60)


def simulate(until: datetime) -> History:
    """What the instruments read at each full hour of the last YEARS years."""
    chance = random.Random(1)
    aquifer, demand, unexplained_m = Aquifer(), 1.0, 0.0
    history = []
    for days_ago in range(YEARS * 365 + _SETTLING_DAYS, -1, -1):
        midnight = datetime.combine(until.date() - timedelta(days_ago), time(), until.tzinfo)
        summer = cos(2 * pi * (midnight.timetuple().tm_yday - 205) / 365.25)  # 1 in late July, -1 in January
        if midnight.weekday() == 0:
            demand = chance.uniform(0.8, 1.2)
        rain = _hourly_rain(chance, summer, days_ago)
        for hour, rain_mm in enumerate(rain, start=1):
            daytime = sin(2 * pi * (hour - 7) / 24)
            pumping = demand * (6000 + 900 * summer) * (1 + 0.15 * daytime)
            aquifer.pass_hour(rain_mm, (2.6 + 2 * summer) / 24, pumping)
            unexplained_m = 0.998 * unexplained_m + chance.gauss(0, 0.0012)  # air pressure, and other people's wells
            young = aquifer.young_share
            water = Water(
                level=aquifer.level_m + unexplained_m,
                rain=rain_mm,
                pumping=pumping,
                temp=17.4 + summer * (0.3 + 6 * young),
                ph=7.46 - 0.6 * young,
                ec=720 - 480 * young,
                turbidity=0.5 + 0.12 * aquifer.seeping_mm + 2 * young,
                nh3n=0.03 + 0.1 * young,
                no3n=4.1 * (1 - young) - 0.3 * summer,
                battery=12.7 + max(0.0, daytime) * (0.3 if any(rain) else 1.1) + 0.1 * min(0.0, daytime),
            )
            if days_ago <= YEARS * 365 and midnight + hour * _HOUR <= until:
                history.append((midnight + hour * _HOUR, measured(water, chance)))
    return history


def _hourly_rain(chance: random.Random, summer: float, days_ago: int) -> list[float]:
    """About 700 mm a year, most of it in the three months of the monsoon."""
    monsoon = exp(2.2 * (summer - 1))
    total_mm = chance.expovariate(1 / (4 + 12 * monsoon)) if chance.random() < 0.1 + 0.33 * monsoon else 0.0
    if days_ago <= _STORM_DAYS_AGO:
        total_mm = _STORM_MM if days_ago > _DRY_DAYS else 0.0
    shares = [chance.random() + 0.1 for _ in range(chance.randint(3, 9))]
    start = chance.randint(0, 24 - len(shares))
    hours = [0.0] * 24
    hours[start : start + len(shares)] = [total_mm * share / sum(shares) for share in shares]
    return hours


def measured(water: Water, chance: random.Random) -> Water:
    """With the instruments' noise and resolution."""
    return Water._make(
        round(value + noise * (chance.random() - chance.random()) * 2, int(decimals))
        for value, noise, decimals in zip(water, _NOISE, _DECIMALS, strict=True)
    )


def polluted(water: Water, strength: float) -> Water:
    """Slurry has gone down a sinkhole. `strength` runs from 0 to 1, the peak of the plume."""
    return water._replace(
        nh3n=water.nh3n + 1.15 * strength,
        turbidity=water.turbidity + 1.2 * strength,
        ph=water.ph - 0.4 * strength,
        ec=water.ec + 180 * strength,
    )


def write_logger_file(path: Path, history: History) -> None:
    _write(path, ["time", *Water._fields], _logged(history))


def _logged(history: History) -> Iterator[list[object]]:
    """Every six hours until the last months, which keeps the import short."""
    hourly_from, rain_mm = history[-1][0].date() - timedelta(_HOURLY_DAYS), 0.0
    for moment, water in history:
        rain_mm += water.rain
        if moment.date() >= hourly_from or moment.hour % 6 == 0:
            yield [moment.isoformat(), *water._replace(rain=round(rain_mm, 1))]
            rain_mm = 0.0


def write_sonde_table(path: Path, history: History) -> None:
    """The water's own channels, for the last two months."""
    names = [name for name in Water._fields if name not in ("pumping", "battery")]
    rows = ([moment.isoformat(), *(getattr(water, name) for name in names)] for moment, water in history[-60 * 24 :])
    _write(path, ["time", *names], rows)


def write_daily_table(path: Path, history: History) -> None:
    _write(path, ["date", "level (m)", "rain (mm)", "pumping (m3/d)"], _days(history))


def _days(history: History) -> Iterator[list[object]]:
    for day, rows in groupby(history, key=lambda row: (row[0] - _HOUR).date()):
        hours = [water for _, water in rows]
        if len(hours) == 24:
            level, pumping = fmean(each.level for each in hours), fmean(each.pumping for each in hours)
            yield [day, round(level, 4), round(sum(each.rain for each in hours), 1), round(pumping)]


def _write(path: Path, headings: list[str], rows: Iterable[list[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(headings)
        writer.writerows(rows)
