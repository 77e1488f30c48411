from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.hours import BLOCK, HourClock, hourly_values
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.replay import replay
from station_agent.times import HOUR_MS, MINUTE_MS, to_ms
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.programs import run
from support.springs import fitted
from support.streams import stream, write_stream

NOON = datetime(2024, 5, 1, 12)
NOON_MS = to_ms(NOON.replace(tzinfo=UTC))
HOURLY = Settings(target="level", period="hour", horizon=6)


def by_hour(minutes, aggregate, value=lambda minute: 1):
    readings = [(NOON_MS + round(minute * MINUTE_MS), value(minute)) for minute in minutes]
    return {hour.hour: each for hour, each in hourly_values(readings, aggregate, HourClock()).items()}


def test_an_hour_is_named_for_its_end_and_has_no_later_reading():
    assert by_hour(range(15, 121, 15), "mean", float) == {13: 37.5, 14: 97.5}
    assert by_hour(range(15, 121, 15), "sum") == {13: 4, 14: 4}
    assert by_hour(range(15, 121, 15), "last", float) == {13: 60, 14: 120}


@given(st.lists(st.floats(-4, 4), min_size=8, max_size=8))
def test_a_sensor_that_is_polled_about_the_hour_has_one_value_for_each(jitter):
    hours = by_hour([60 * hour + off for hour, off in enumerate(jitter)], "sum")
    assert hours == dict.fromkeys(range(12, 20), 1)


def test_an_hour_that_lost_a_report_has_no_total_and_nor_has_a_slow_gauge():
    assert by_hour([minute for minute in range(10, 241, 10) if minute not in (90, 240)], "sum") == {13: 6, 15: 6}
    assert by_hour(range(0, 1440, 180), "sum") == {}


def test_the_clock_keeps_standard_time_and_shows_the_zone_s():
    clock = HourClock.of(ZoneInfo("Europe/Berlin"))
    assert clock.typed(NOON) == NOON - timedelta(hours=1)
    night = [clock.text(datetime(2024, 10, 27, hour)) for hour in (1, 2)]
    assert night == ["2024-10-27T02:00:00+02:00", "2024-10-27T02:00:00+01:00"]
    india = HourClock.of(ZoneInfo("Asia/Kolkata"))
    assert india.text(india.last_complete_hour(NOON_MS + HOUR_MS // 4)) == "2024-05-01T17:00:00+05:30"


def test_no_later_hour_changes_a_forecast_in_any_block(tmp_path):
    series, _ = load(write_stream(tmp_path / "a.csv", stream(NOON, BLOCK + 1000)), HOURLY, ReadOptions())
    until = first_day(series.start + 800, "hour")
    model = fitted(series, period="hour", horizon=6, until=until)
    whole = replay(model, series, until)
    assert np.array_equal(whole.issued, np.arange(ordinal(until, "hour"), series.end))
    assert whole.scores()[0].skill > 0.8
    assert 0.85 < whole.scores()[5].coverage < 0.95
    for row in (801, 800 + BLOCK - 2, 800 + BLOCK - 1, 800 + BLOCK + 50):
        latest = replay(model, structs.replace(series, values=series.values[: row + 1]))
        assert np.array_equal(latest.quantiles[0], whole.between(series.start + row).quantiles[0])


def test_the_commands_count_hours_and_keep_the_zone_of_training(tmp_path):
    hours = stream(NOON, 700)
    write_stream(tmp_path / "local.csv", hours, lambda hour: f"{hour:%Y-%m-%d %H:%M}")
    write_stream(tmp_path / "utc.csv", hours, lambda hour: f"{hour - timedelta(hours=8):%Y-%m-%dT%H:%M}Z")
    options = "--target level --period hour --horizon 3 --until 2024-04-30T06:00 --timezone Asia/Shanghai"
    trained = run("station-train", "forecast", "local.csv", *options.split(), "--out", "a.bundle", cwd=tmp_path)
    assert "to 2024-04-30 05:00" in trained.stdout
    local, utc = (
        run("station-agent", "forecast", name, "--model", "a.bundle", "--from", since, cwd=tmp_path).stdout.split()
        for name, since in (("local.csv", "2024-05-01 11:00"), ("utc.csv", "2024-05-01T03:00"))
    )
    assert local[1].startswith("2024-05-01T11:00:00+08:00,1,2024-05-01T12:00:00+08:00,")
    assert utc[1].startswith("2024-05-01T03:00:00+00:00,1,")
    assert len(local) == 7
    assert [row.split(",")[3:] for row in local] == [row.split(",")[3:] for row in utc]


def test_what_cannot_be_forecast_by_the_hour_is_refused(tmp_path):
    table = write_stream(tmp_path / "a.csv", dict(list(stream(NOON).items())[::6]))
    with pytest.raises(InputError, match=r"'level' has a value about every 6h.*model of days"):
        load(table, HOURLY, ReadOptions())
    with pytest.raises(InputError, match="30 days at most"):
        load(table, Settings(target="level", horizon=48), ReadOptions())
