import csv
import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec import structs

from station_agent.config.load import load_config
from station_agent.errors import InputError, StationError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.known import leading
from station_agent.jobs.weather import WeatherJob
from station_agent.languages import zh
from station_agent.times import HOUR_MS, MINUTE_MS, to_ms
from station_agent.weather.bulletin import Bulletin
from station_agent.weather.open_meteo import Service
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.forecasting_station import ForecastingStation
from support.programs import run
from support.springs import fitted, spring
from support.station import UNUSED_BROKER, write_config
from support.weather_service import WeatherService

PLACE = "latitude = 36.66123456\nlongitude = 117.01"
CHANNELS = '[channels.level]\nunit = "m"\n[channels.rain]\nunit = "mm"\naggregate = "sum"'


@pytest.fixture
def service():
    with WeatherService() as running:
        yield running


def test_a_day_takes_the_totals_stamped_after_its_start_and_lacks_no_hour():
    start_ms = to_ms(datetime(2024, 3, 29, 23, tzinfo=UTC))  # midnight in Berlin, before the clocks change
    bulletin = Bulletin(0, start_ms, {"rain": [100, *[1] * 50, None, *[1] * 30], "temp": [5] * 24 + [7] * 30})
    zone = ZoneInfo("Europe/Berlin")
    assert bulletin.days("rain", zone, "00:00") == {date(2024, 3, 30): 24, date(2024, 3, 31): 23}
    assert bulletin.days("temp", zone, "00:00") == {date(2024, 3, 30): 5, date(2024, 3, 31): 7}


@pytest.mark.parametrize(
    ("status", "body", "kind", "told"),
    [
        (400, '{"error": true, "reason": "Invalid key"}', InputError, "answered 400: Invalid key"),
        (429, '{"error": true, "reason": "Daily limit"}', StationError, "429: Daily limit"),
        (200, "<html>Log in to this network</html>", StationError, "is not Open-Meteo's"),
        (200, '{"hourly": {"time": [0]}}', StationError, "lacks 'precipitation'"),
    ],
)
def test_a_refusal_or_a_stranger_s_reply_is_told(service, status, body, kind, told):
    service.reply = status, body
    with pytest.raises(StationError, match=told) as raised:
        Service(latitude=1, longitude=2, url=service.url).forecast()
    assert type(raised.value) is kind
    assert any(words in zh(raised.value) for words in (f"返回 {status}", "请检查地址"))


def test_the_office_fetches_past_weather_and_past_forecasts_that_training_reads(service, tmp_path):
    (tmp_path / "key").write_text("secret\n")
    asked = f"--latitude 52 --longitude -6 --timezone +08:00 --from 2024-01-01 --url {service.url} --api-key-file key"
    done = run("station-train", "weather", *asked.split(), "--until=2025-02-01", "--out=past.csv", cwd=tmp_path)
    assert "non-commercial" in done.stderr and service.requests[0]["key"] == "secret"
    run("station-train", "weather", *asked.split(), "--until=2024-03-01", "--issued", "--out=issued.csv", cwd=tmp_path)
    heading, *rows = (tmp_path / "past.csv").read_text().splitlines()
    assert [row[:10] for row in rows] == [str(date(2024, 1, 1) + timedelta(days)) for days in range(397)]
    (tmp_path / "well.csv").write_text(
        "\n".join([f"{heading},level,rain2", *(f"{row},{n},{n}" for n, row in enumerate(rows))]).replace(
            "01-05,12.0", "01-05,3"
        )
    )
    settings = Settings(target="level", drivers=("rain",))
    series, _ = load(tmp_path / "well.csv", settings, ReadOptions(), tmp_path / "issued.csv")
    assert series.values[0, 1] == 12
    assert series.forecasts["rain"].between(series.start, series.start + 1).tolist() == [
        [12 + 24 * lead for lead in range(1, 8)]
    ]


def test_a_station_renews_its_forecast_with_the_weather_and_says_when_it_cannot(
    service, simulate, tmp_path, monkeypatch
):
    writer = simulate(CHANNELS, f'[forecasts.level]\nmodel = "level"\n[weather]\nurl = "{service.url}"', station=PLACE)
    series, today = spring(400), datetime.fromtimestamp(writer.now_ms / 1000, UTC).date()
    series = structs.replace(series, start=today.toordinal() - 400, names=series.names[:2], values=series.values[:, :2])
    perfect = Archive(series.start, leading(series.values[:, 1], 7))
    perfect.values[-7:] = np.nan
    fitted(structs.replace(series, forecasts={"rain": perfect}), tmp_path / "level.bundle")
    station = ForecastingStation(writer, tmp_path / "level.bundle", monkeypatch)
    assert station.after(0)["degraded"] == ["rain"]

    station.add_job(WeatherJob)
    service.rain_mm = 0
    station.after(0)
    dry = station.after(MINUTE_MS)
    assert dry["degraded"] == [] and "Open-Meteo" in dry["notes"][-1]
    assert service.requests[0]["latitude"] == "36.6612"
    station.add_job(WeatherJob)  # as after a restart
    service.rain_mm = 0.4
    assert station.after(5 * HOUR_MS) == dry and len(service.requests) == 1
    station.after(HOUR_MS)
    assert station.after(MINUTE_MS)["steps"][-1]["value"] > dry["steps"][-1]["value"] + 0.2

    rows = list(csv.DictReader(run("station-agent", "weather", "-c", writer.path).stdout.splitlines()))
    assert [row["rain (mm)"] for row in rows if row["date"] == str(today + timedelta(1))] == ["0.0", "9.6"]

    service.reply = 503, json.dumps({"error": True, "reason": "Overloaded"})
    station.after(6 * HOUR_MS)
    assert "system.no_weather" not in station.alerts()
    station.after(7 * HOUR_MS)
    assert "503: Overloaded" in station.alerts()["system.no_weather"]
    service.reply = None
    station.after(HOUR_MS)
    assert "system.no_weather" not in station.alerts()


@pytest.mark.parametrize(
    ("table", "place", "told"),
    [
        ("", "", "needs `latitude` and `longitude`"),
        ('url = "example.org/v1"', PLACE, "write an address"),
        ('every = "1m"', PLACE, "1h to 1d"),
    ],
)
def test_a_weather_table_that_cannot_work_is_refused(tmp_path, table, place, told):
    with pytest.raises(InputError, match=told):
        load_config(write_config(tmp_path, CHANNELS, f"[weather]\n{table}", broker=UNUSED_BROKER, station=place))
