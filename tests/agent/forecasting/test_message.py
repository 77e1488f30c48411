import subprocess
import sys
from statistics import NormalDist

import msgspec
import pytest

from station_agent.forecasting.message import PROBABILITIES, Chance, Forecast, ForecastStep, crossing


def forecast(values, spread=0.1, period="day"):
    steps = [
        ForecastStep(
            horizon=horizon,
            target=f"2024-05-{1 + horizon:02}" if period == "day" else f"2024-{5 + horizon:02}-01",
            value=value,
            lower=0,
            upper=0,
            quantiles=[value + spread * NormalDist().inv_cdf(probability) for probability in PROBABILITIES],
        )
        for horizon, value in enumerate(values, 1)
    ]
    return Forecast(issued="2024-05-01", model="level", steps=steps, period=period)


@pytest.mark.parametrize("threshold", [27.7, 27.9, 28.0, 28.03, 28.3])
def test_one_step_gives_its_own_distribution(threshold):
    expected = NormalDist(28, 0.1).cdf(threshold)
    assert crossing(forecast([28]), below=threshold).probability == pytest.approx(expected, abs=1e-4)
    assert crossing(forecast([28]), above=threshold).probability == pytest.approx(1 - expected, abs=1e-4)


def test_a_falling_table_reads_alike_as_elevation_and_as_depth():
    levels = [28.0, 27.8, 27.55, 27.4]
    elevation = crossing(forecast(levels), below=27.6)
    depth = crossing(forecast([30 - level for level in levels]), above=2.4)
    assert elevation.probability == depth.probability > 0.97
    assert elevation.first_likely == depth.first_likely == "2024-05-04"
    assert (elevation.extreme, elevation.crosses, depth.crosses) == (27.4, True, True)


def test_the_window_limits_the_steps():
    falling = forecast([28.0, 27.8, 27.55, 27.4])
    early = crossing(falling, below=27.6, within_days=2)
    assert (early.first_likely, early.crosses, early.likeliest) == (None, False, "2024-05-03")
    assert early.probability == pytest.approx(0.0228, abs=1e-3)
    assert crossing(falling, below=27.6, within_days=3).crosses
    assert crossing(forecast([]), below=27.6) is None
    assert crossing(forecast([28, 27], period="month"), below=27.6, within_days=30).extreme == 28


def test_each_chance_belongs_to_its_date_and_likely_means_one_half():
    falling = forecast([28.0, 27.9, 27.8, 27.64, 27.62, 27.55, 27.54])
    outlook = crossing(falling, below=27.6, within_days=7, likely=0.3)
    by_day = [crossing(falling, below=27.6, within_days=days).probability for days in range(1, 8)]
    assert by_day[2] < 0.3 < by_day[3] < by_day[4] < 0.5 < by_day[5]
    assert outlook.reached == Chance(by="2024-05-05", probability=by_day[3])
    assert outlook.first_likely == "2024-05-07" == crossing(falling, below=27.6).first_likely
    assert (outlook.until, outlook.probability) == ("2024-05-08", by_day[6])
    assert crossing(falling, below=27.6, likely=0.99).reached is None


def test_a_chance_names_the_last_date_that_it_really_covers():
    assert crossing(forecast([28] * 7), below=27.6, within_days=3).until == "2024-05-04"
    assert crossing(forecast([28] * 3), below=27.6, within_days=30).until == "2024-05-04"
    monthly = crossing(forecast([27, 27], period="month"), below=27.6)
    assert (monthly.until, monthly.reached.by, monthly.first_likely) == ("2024-07-31", "2024-06-30", "2024-06-01")


def test_a_retained_message_of_the_released_agent_is_still_read():
    old = {"probability": 0.7, "first_likely": None, "likeliest": "2024-05-02", "extreme": 27, "crosses": True}
    skill = {"value": 1, "count": 1, "coverage": 1, "worse_than_persistence": False}
    thresholds = {"dry": old | {"below": 27.6, "above": None}}
    read = msgspec.convert({"issued": "2024-05-01", "model": "m", "skill": skill, "thresholds": thresholds}, Forecast)
    assert (read.thresholds["dry"].until, read.skill.enough, read.validated_skill) == (None, False, None)


def test_more_steps_add_chance_but_less_than_independent_ones():
    single = NormalDist().cdf(-1)
    assert single < crossing(forecast([28] * 7), below=27.9).probability < 1 - (1 - single) ** 7


def test_a_forecast_without_spread_is_certain():
    assert [crossing(forecast([28], 0), below=limit).probability for limit in (27, 28, 29)] == [0, 0, 1]


def test_the_resident_process_gets_no_numpy():
    modules = "station_agent.forecasting.message, station_agent.forecasting.daily"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)
