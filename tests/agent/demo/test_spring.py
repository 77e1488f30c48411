import csv
from collections import Counter
from datetime import datetime, timedelta
from statistics import fmean
from zoneinfo import ZoneInfo

import pytest

from station_agent.demo import spring
from station_agent.forecasting.daily import daily_values
from station_agent.times import to_ms

ZONE = ZoneInfo("Asia/Shanghai")
NOW = datetime(2026, 5, 1, 8, 20, tzinfo=ZONE)


@pytest.fixture(scope="module")
def history():
    return spring.simulate(NOW)


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_climate_is_a_monsoon_and_the_level_follows_it(history):
    rain = Counter()
    for moment, water in history:
        rain[moment.month] += water.rain / spring.YEARS
    assert 500 < rain.total() < 950
    assert sum(rain[month] for month in (6, 7, 8, 9)) > 0.55 * rain.total()
    level = {month: fmean(water.level for moment, water in history if moment.month == month) for month in (4, 9)}
    assert 0.1 < level[9] - level[4] < 2


def test_a_storm_raises_and_clouds_the_water_and_dilutes_it(history):
    before, after = (
        dict(history)[NOW.replace(minute=0) - timedelta(7)],
        dict(history)[NOW.replace(minute=0) - timedelta(5)],
    )
    assert after.level > before.level + 0.03
    assert after.turbidity > 2 * before.turbidity
    assert after.ec < before.ec


@pytest.mark.parametrize("day", ["2027-01-01T00:00", "2027-07-25T23:59", "2028-02-29T12:00"])
def test_on_any_date_the_water_starts_good_and_a_spill_makes_it_bad(day):
    now = datetime.fromisoformat(day).replace(tzinfo=ZONE)
    moment, water = spring.simulate(now)[-1]
    assert moment == now.replace(minute=0)
    assert water.nh3n < 0.1 and water.turbidity < 2.5 and water.no3n < 20 and 6.5 < water.ph < 8.5
    assert spring.polluted(water, 0.6).nh3n > 0.5


def test_the_station_gets_the_days_that_the_model_was_trained_on(history, tmp_path):
    spring.write_logger_file(tmp_path / "logger.csv", history)
    spring.write_daily_table(tmp_path / "daily.csv", history)
    logged, table = rows(tmp_path / "logger.csv"), rows(tmp_path / "daily.csv")[1:]
    assert table[-1]["date"] == "2026-04-30"
    for name, heading, aggregate, within in (("rain", "rain (mm)", "sum", 0.01), ("level", "level (m)", "mean", 0.05)):
        readings = [(to_ms(datetime.fromisoformat(row["time"])), float(row[name])) for row in logged]
        days = {str(day): value for day, value in daily_values(readings, aggregate, ZONE).items()}
        assert [days[row["date"]] for row in table] == pytest.approx([float(row[heading]) for row in table], abs=within)
