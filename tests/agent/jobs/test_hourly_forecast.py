"""A model of hours on the real writer, with a simulated clock."""

import csv
import io
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from station_agent.files.table import ReadOptions
from station_agent.times import HOUR_MS, MINUTE_MS, to_ms
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.forecasting_station import ForecastingStation
from support.programs import run
from support.springs import fitted
from support.streams import stream, write_stream

ZONE = ZoneInfo("Asia/Kolkata")
END = datetime(2026, 10, 23, 12)
TABLES = """
[channels.level]
unit = "m"
[channels.rain]
unit = "mm"
aggregate = "sum"
[forecasts.level]
model = "level"
[alerts.flood]
forecast = "level"
above = 2.35
within = "6h"
"""


def test_each_hour_brings_the_replay_s_forecast_and_a_silent_hour_blinds_the_rule(simulate, tmp_path, monkeypatch):
    hours = stream(END, 1200)
    series, _ = load(write_stream(tmp_path / "a.csv", hours), Settings(target="level", period="hour"), ReadOptions())
    fitted(series, tmp_path / "level.bundle", period="hour", horizon=12, until=END - timedelta(hours=200))
    station = ForecastingStation(simulate(TABLES, zone=ZONE.key), tmp_path / "level.bundle", monkeypatch)

    def live(hour, level, rain):
        end_ms = to_ms(hour.replace(tzinfo=ZONE))
        for time_ms, swing in ((end_ms - HOUR_MS // 2, -0.001), (end_ms, 0.001)):
            station.writer.now_ms = time_ms
            station.writer.take(time_ms, level=level + swing, rain=rain / 2)

    for hour, values in list(hours.items())[-230:-1]:
        live(hour, *values)
    assert station.after(10 * MINUTE_MS)["issued"] == "2026-10-23T11:00:00+05:30"
    live(END, *hours[END])
    assert station.after(9 * MINUTE_MS)["issued"] == "2026-10-23T11:00:00+05:30"
    forecast = station.after(MINUTE_MS)
    assert (forecast["issued"], forecast["period"], forecast["degraded"]) == ("2026-10-23T12:00:00+05:30", "hour", [])
    assert forecast["skill"]["enough"] and forecast["skill"]["value"] > 0.7
    assert forecast["thresholds"]["flood"]["until"] == "2026-10-23T18:00:00+05:30"
    for source in ("a.csv", station.writer.station.config.database):
        replayed = run("station-agent", "forecast", source, "--model", "level.bundle", cwd=tmp_path).stdout
        rows = list(csv.DictReader(io.StringIO(replayed)))
        assert [each["upper"] for each in forecast["steps"]] == pytest.approx([float(row["upper"]) for row in rows])
    assert station.writer.station.store.db.execute("SELECT count(*) FROM forecast_log").fetchone() == (2 * 5,)
    assert not (station.writer.station.config.station.data_dir / "cache").exists()

    assert "flood" not in station.alerts()
    live(END + timedelta(hours=1), hours[END][0] + 0.2, 12)
    station.after(10 * MINUTE_MS)
    assert "above 2.35 m by 2026-10-23 1" in station.alerts()["flood"]
    assert station.after(HOUR_MS)["stale"]
    assert "lacks recent input" in station.alerts()["blind.flood"]
