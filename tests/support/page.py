"""A simulated river station with a past, for the station page, and a plain HTTP client."""

import http.client
import json
import math
import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from urllib.parse import urlencode

from station_agent.records import BELOW, FAIL, GOOD, MISSING, SUSPECT
from station_agent.store.rollups import roll_up
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, now_ms
from support.programs import run
from support.station import SONDE, Writer

CHANNELS = {
    "level": ("Water level", "m"),
    "rain": ("Rain", "mm"),
    "temp": ("Water temperature", "degC"),
    "ph": ("pH", ""),
    "do": ("Dissolved oxygen", "mg/L"),
    "nh3n": ("Ammonia nitrogen", "mg/L"),
    "tp": ("Total phosphorus", "mg/L"),
    "battery": ("Battery", "V"),
}
RULES = """
[alerts.ammonia]
channel = "nh3n"
above = 1.0
advice = "Take a sample, and call the plant upstream."

[alerts.low_level]
channel = "level"
below = 27.3

[alerts.level_outlook]
forecast = "level"
below = 27.4
within = "7d"

[grading.quality]
standard = "gb3838"
water_body = "river"

[forecasts.level]
model = "level"
"""


def tables(port, labels=None):
    channels = [
        f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nunit = "{unit}"\nexpect_every = "1h"\n'
        f"label = {json.dumps((labels or {}).get(name, label))}\n" + ('aggregate = "sum"\n' if name == "rain" else "")
        for name, (label, unit) in CHANNELS.items()
    ]
    return [f'[web]\nlisten = "127.0.0.1:{port}"', SONDE, *channels, RULES]


def give_a_past(agent, days):
    """Hourly readings and then 10-minute ones, with an outage, faults, maintenance and dips; and a real forecaster.

    Returns a message for the sonde to go on with, which raises the ammonia alert.
    """
    now = now_ms()
    writer = Writer(agent.config)
    ids = writer.station.ids
    with closing(sqlite3.connect(agent.database)) as db, db:
        rows = ((time_ms, ids[name], value, status) for time_ms, name, value, status in _readings(now, days))
        db.executemany("INSERT INTO raw_readings VALUES (?, ?, ?, ?)", rows)
        db.execute(
            "INSERT INTO maintenance (channel, start, stop, note) VALUES (?, ?, ?, 'Cleaned the <i>sonde</i>')",
            (ids["level"], now - 52 * HOUR_MS, now - 48 * HOUR_MS),
        )
        for hours_ago in range(47, 24 * days, 24 * 90):
            sql = "SELECT time, value FROM raw_readings WHERE channel = ? AND time > ? LIMIT 1"
            time_ms, value = db.execute(sql, (ids["level"], now - hours_ago * HOUR_MS)).fetchone()
            db.execute(
                "INSERT INTO dips (time, channel, value, sensor_value, note) VALUES (?, ?, ?, ?, 'Staff gauge')",
                (time_ms, ids["level"], value + 0.012, value),
            )
    writer.run(roll_up(writer.station.store))
    writer.station.store.close()
    bundle, until = agent.config.with_name("level.bundle"), date.today() - timedelta(days=60)
    options = ("--target", "level", "--drivers", "rain", "--method", "mlr", "--until", until, "--out", bundle)
    run("station-train", "forecast", agent.database, *options)
    agent.command("models", "install", bundle)
    return {name: agent.values(name)[-1] for name in CHANNELS if name != "tp"} | {"ts": now}


def _readings(now, days):
    chance = random.Random(7)
    times = [*range(now - days * DAY_MS, now - 8 * DAY_MS, HOUR_MS), *range(now - 8 * DAY_MS, now, 10 * MINUTE_MS)]
    storm = soil = flood = drift = 0.0
    for time_ms, next_ms in zip(times, [*times[1:], now], strict=True):
        hours, ago_h = (next_ms - time_ms) / HOUR_MS, (now - time_ms) / HOUR_MS
        season, daylight = math.sin(ago_h / 8766 * math.tau), math.sin(time_ms / DAY_MS * math.tau)
        begins = chance.random() < hours * 0.004 * (1.3 + season) and ago_h > 400
        storm = storm * 0.75**hours + (chance.expovariate(0.25) if begins else 0) + 1.5 * hours * (150 < ago_h < 153)
        soil += storm * hours - soil * hours / 30
        flood += (soil / 9000 - flood / 130) * hours
        drift += chance.gauss(0, 0.003 * hours**0.5) - drift * hours / 200
        values = {
            "level": round(27.44 + 0.35 * season + flood + drift * min(1, ago_h / 200) + chance.gauss(0, 0.001), 3),
            "rain": round(storm * hours, 1),
            "temp": round(14.2 + 8 * season + 0.9 * daylight + chance.gauss(0, 0.04), 2),
            "ph": round(7.6 + 0.12 * daylight + chance.gauss(0, 0.01), 2),
            "do": round(7.2 - 1.2 * season + 0.7 * daylight + chance.gauss(0, 0.04), 2),
            "nh3n": round(0.3 + soil / 300 + 0.95 * math.exp(-((ago_h / 6) ** 2)) + chance.gauss(0, 0.008), 2),
            "tp": round(0.01 + soil / 700, 2),
            "battery": round(12.7 + 0.5 * max(0, daylight), 2),
        }
        for name, value in values.items():
            if 5000 < ago_h < 5400 or (100 < ago_h < 104 and name != "rain"):
                continue
            status = GOOD | (BELOW if (name, value) == ("tp", 0.01) else 0)
            if name == "level" and 80 <= ago_h < 80.1:
                value, status = value + 0.06, SUSPECT
            elif name == "level" and 30 <= ago_h < 30.6:
                value, status = (-999, FAIL) if ago_h < 30.4 else (None, MISSING)
            yield time_ms, name, value, status


def look_again(page):
    """As when a browser's tab comes back into sight, which spares the wait for the next refresh."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def fetch(port, path, query=None, headers=None, method="GET", body=None):
    """The response, with its content in `body`."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}" if query else path, body, headers or {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def fetch_json(port, path, **query):
    response = fetch(port, path, query)
    assert response.status == 200, response.body
    return json.loads(response.body)
