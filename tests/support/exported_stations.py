"""Small stations whose readings have every kind of fault, for exports and the Python functions."""

import math
import random
from contextlib import closing
from datetime import date
from zoneinfo import ZoneInfo

from station_agent.forecasting.daily import day_bounds
from station_agent.records import ABOVE, BELOW, FAIL, GOOD, MAINTENANCE, NOT_DETECTED, SPIKE, SUSPECT
from station_agent.store import rollups
from station_agent.store.state import OWNER, Owner
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import HOUR_MS

FIRST = date(2024, 3, 25)  # Europe's clocks change on the 31st


def write_station(path, zone, channels, rows, *, rolled_up=True):
    """`rows` are time, channel, value and status."""
    with closing(Store(path)) as store:
        store.put(OWNER, Owner(path.stem, zone))
        ids = store.register_channels(channels)
        for time_ms, name, value, status in sorted(rows, key=lambda row: row[0]):
            store.add(time_ms, ids[name], value, status)
        store.settle()
        if rolled_up:
            run_to_end(rollups.roll_up(store), store.commit)
        store.commit()
    return path


def river(path, zone="Europe/Amsterdam", level_unit="cm", **options):
    """Twelve days of hourly readings. Level is 100 and the day's number, rain 1 an hour, and ammonia 400 ug/L."""
    rows = {}
    for day in range(12):
        start_ms, end_ms = day_bounds(date.fromordinal(FIRST.toordinal() + day), ZoneInfo(zone))
        for hour, time_ms in enumerate(range(start_ms, end_ms, HOUR_MS)):
            level = {(1, 5): (9000.0, FAIL), (1, 6): (0.0, GOOD | MAINTENANCE), (2, 7): (700.0, SUSPECT | SPIKE)}
            if day != 4 or hour < 3:  # a thin day
                rows[time_ms, "level"] = level.get((day, hour), (100.0 + day, GOOD))
            rows[time_ms + HOUR_MS, "rain"] = (1.0, GOOD)
            odd = {1: (25.0, GOOD | BELOW), 2: (None, GOOD | NOT_DETECTED)}
            odd |= {3: (40.0, GOOD | BELOW)} if hour < 12 else {}
            odd |= {8: (2800.0, GOOD | ABOVE)} if hour == 9 else {}
            rows[time_ms, "nh3n"] = odd.get(day, (400.0, GOOD))
    channels = {"level": (level_unit, "mean"), "rain": ("mm", "sum"), "nh3n": ("ug/L", "mean")}
    return write_station(path, zone, channels, [(*key, *reading) for key, reading in rows.items()], **options)


def spring(path, first=date(2024, 6, 1), days=730, zone="Europe/Amsterdam", level_unit="m"):
    """A level that follows the rain, four times a day."""
    chance, level, rows = random.Random(1), 2.0, []
    start_ms, scale = day_bounds(first, ZoneInfo(zone))[0], {"m": 1, "cm": 100}[level_unit]
    for step in range(days * 4):
        rain = round(chance.expovariate(0.4), 1) if chance.random() < 0.3 else 0.0
        level += 0.004 * rain - 0.02 * (level - 2) + 0.001 * math.sin(step / 232)
        time_ms = start_ms + (step * 6 + 3) * HOUR_MS
        rows += [(time_ms, "level", round(round(level, 3) * scale, 3), GOOD), (time_ms, "rain", rain, GOOD)]
    return write_station(path, zone, {"level": (level_unit, "mean"), "rain": ("mm", "sum")}, rows)
