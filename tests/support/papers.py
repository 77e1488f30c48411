"""A simulated well whose behaviour is known, for the tests of the papers' models."""

from datetime import date

import numpy as np

from station_agent.forecasting.periods import ordinal
from station_agent.forecasting.series import PeriodSeries

NAMES = ("level", "rain", "evap", "pumping")


def well(period="day", rows=400, datum=0.0, seed=0):
    """Rain lifts the level one period later, pumping lowers it at once, and evaporation does nothing."""
    rng = np.random.default_rng(seed)
    rain = rng.exponential(8, rows) * (rng.random(rows) < (0.4 if period == "day" else 1))
    evap, pumping = rng.uniform(1, 4, rows), rng.normal(3000, 200, rows)
    level = np.zeros(rows)
    for row in range(1, rows):
        pushed = 0.01 * (rain[row - 1] - rain.mean()) - 1e-4 * (pumping[row] - 3000)
        level[row] = 0.85 * level[row - 1] + pushed + rng.normal(0, 0.005)
    values = np.column_stack([level + datum, rain, evap, pumping]).round(4)
    return PeriodSeries(period, ordinal(date(1980, 1, 1), period), NAMES, values)
