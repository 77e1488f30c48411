import subprocess
import sys
from statistics import NormalDist

import pytest

from station_agent.forecasting.message import PROBABILITIES, Forecast, Step, crossing


def forecast(values, spread=0.1, period="day"):
    steps = [
        Step(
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


def test_more_steps_add_chance_but_less_than_independent_ones():
    single = NormalDist().cdf(-1)
    assert single < crossing(forecast([28] * 7), below=27.9).probability < 1 - (1 - single) ** 7


def test_a_forecast_without_spread_is_certain():
    assert [crossing(forecast([28], 0), below=limit).probability for limit in (27, 28, 29)] == [0, 0, 1]


def test_the_resident_process_gets_no_numpy():
    modules = "station_agent.forecasting.message, station_agent.forecasting.daily"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)
