"""A real daemon with a model of hours that takes weather forecasts, and one of dips, on its page."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import structs
from playwright.sync_api import expect

from station_agent.commands.corrections import RecordDip
from station_agent.files.table import ReadOptions
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.known import leading
from station_agent.times import to_ms
from station_training.export import write_bundle
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import fit_once, usable
from support.bundles import install
from support.springs import spring
from support.station import Writer
from support.streams import stream, write_stream
from support.waiting import free_port, wait_until
from support.weather_service import WeatherService

ZONE = ZoneInfo("Asia/Shanghai")
TABLES = """
[channels.level]
unit = "m"
[channels.well]
unit = "m"
[channels.rain]
unit = "mm"
aggregate = "sum"
[forecasts.stream]
model = "level"
[forecasts.well]
model = "well"
[alerts.flood]
forecast = "stream"
above = 2.3
within = "6h"
probability = 0.3
"""


def give_models_and_a_past(agent, folder):
    now, writer = datetime.now(ZONE).replace(minute=0, second=0, microsecond=0, tzinfo=None), Writer(agent.config)
    hours = stream(now, 1800)
    hourly, _ = load(write_stream(folder / "a.csv", hours), Settings(target="level", period="hour"), ReadOptions())
    hourly = structs.replace(hourly, forecasts={"rain": Archive(hourly.start, leading(hourly.values[:, 1], 24))})
    days = spring(500).values[:, :2]
    days[np.arange(500) % 14 != 4, 0] = np.nan
    dips = structs.replace(spring(2), start=now.toordinal() - 500, names=("well", "rain"), values=days)
    for series, settings in (
        (hourly, Settings(target="level", period="hour", horizon=24, until=now - timedelta(hours=30))),
        (dips, Settings(target="well", dip_days=14)),
    ):
        model, fit = fit_once(usable(series, settings), settings, settings.target)
        write_bundle(folder / "a.bundle", model.bundle, fit.samples)
        install(writer.station.registry, folder / "a.bundle")
    for hour, (level, rain) in list(hours.items())[-240:]:
        writer.take(to_ms(hour.replace(tzinfo=ZONE)), level=level, rain=rain)
    dipped_ms = to_ms((now - timedelta(6)).replace(hour=9, tzinfo=ZONE))
    writer.run(RecordDip(channel="well", time_ms=dipped_ms, value=float(days[494, 0])))
    writer.station.store.close()
    return now


def test_the_page_gives_hours_their_times_and_a_dipped_well_its_estimate(make_agent, open_page, tmp_path):
    port = free_port()
    with WeatherService() as service:
        weather = f'[weather]\nurl = "{service.url}"\n[web]\nlisten = "127.0.0.1:{port}"'
        agent = make_agent(TABLES, weather, station="latitude = 36\nlongitude = 117")
        now = give_models_and_a_past(agent, tmp_path)
        agent.start()
        wait_until(lambda: any((agent.database.parent / "weather").glob("*.json")), 60)
    agent.stop()
    agent.start()  # which spares the test the wait until the job looks for new weather
    credited = "SELECT 1 FROM retained WHERE payload LIKE '%Open-Meteo%' OR topic = 'forecasts/well'"
    wait_until(lambda: len(agent.query(credited)) == 2, 60)
    page = open_page(port)
    hourly, dipped = page.locator(".forecast").all()
    expect(hourly).to_contain_text(f"{now + timedelta(hours=1):%Y-%m-%d %H:%M} · hourly mean")
    expect(hourly).to_contain_text(f"Chance above 2.3 m by {now + timedelta(hours=6):%Y-%m-%d %H:%M}")
    expect(hourly.get_by_role("link")).to_have_attribute("href", "https://open-meteo.com/")
    expect(dipped).to_contain_text(f"{now.date() - timedelta(1)} · estimated")
    expect(dipped).to_contain_text(f"measured {now.date() - timedelta(6)}")
