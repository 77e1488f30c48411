"""Calibrating the snow pack and the soil with a swarm. Each candidate is scored by the best gains that it allows."""

from collections.abc import Callable, Sequence

import numpy as np

from station_agent.forecasting.long_range.hydrology import Delay, Forcing, store_signals
from station_agent.forecasting.long_range.stores import Stores, through_soil
from station_agent.forecasting.series import Floats
from station_training.forecasting.long_range.gains import Rows, centred, delayed, fit_gains, thinned
from station_training.optimizers import minimize

# The best at this budget in `python -m benchmarks.long_range --swarms`.
OPTIMIZER, POPULATION, ITERATIONS = "ga", 16, 10
# The range of each field of Stores. The melt factor, the capacity and the shape are searched by their logarithms.
LOWER, UPPER = (-2, 0, 0.7, 0, 2.3, 0.3, 0), (3, 2, 1.8, 4, 6.2, 2.0, 2.5)
_LOGARITHMS = np.array([False, True, False, False, True, False, True])
TYPICAL = Stores(*np.array([0.5, 3, 1.1, 1.5, 100, 1, 3]))

_MOST_ROWS = 500
_SPAN_DAYS, _WARM_UP_DAYS = 365, 180  # see `_soil_by_years`


def stores_at(points: Floats) -> Stores:
    """The parameters that one point of the search stands for, or a row of points."""
    return Stores(*np.where(_LOGARITHMS, np.exp(points), points).T.copy())


def misfit(
    forcing: Forcing, drivers: Floats, delays: Sequence[Delay], height: Floats, rows: Rows
) -> Callable[[Floats], list[float]]:
    """The function that a search minimises: for each candidate, the mean squared error of `height` in `rows`."""
    rows = thinned(rows, _MOST_ROWS)
    drivers, height = drivers[: rows[-1] + 1, None], height[rows]
    direct = np.reshape([blend.of(drivers) for blend in forcing.direct], (-1, len(drivers)))
    fixed = delayed(centred(direct), delays, rows).reshape(-1, len(rows))

    def errors(points: Floats) -> list[float]:
        signals = np.stack([each.T for each in store_signals(forcing, stores_at(points), drivers, _soil_by_years)], 1)
        found = []
        for candidate in delayed(centred(signals), delays, rows):
            columns = np.vstack([*candidate, fixed])
            gains, constant = fit_gains(columns, height)
            found.append(float(np.mean((gains @ columns + constant - height) ** 2)))
        return found

    return errors


def search(errors: Callable[[Floats], list[float]], rng: np.random.Generator) -> Stores:
    found = minimize(OPTIMIZER, errors, LOWER, UPPER, seed=rng, population=POPULATION, iterations=ITERATIONS)
    return stores_at(found.best)


def _soil_by_years(stores: Stores, water_mm: Floats, evaporation_mm: Floats) -> tuple[Floats, Floats]:
    """Nearly `through_soil`, in a tenth of the time: all years run side by side, each after half a year of warm-up."""
    days, years = len(water_mm), -(-len(water_mm) // _SPAN_DAYS)
    if years < 3:
        return through_soil(stores, water_mm, evaporation_mm)
    folded = np.clip(np.arange(-_WARM_UP_DAYS, _SPAN_DAYS)[:, None] + _SPAN_DAYS * np.arange(years), 0, days - 1)
    recharge, unmet = (
        result[_WARM_UP_DAYS:].swapaxes(0, 1).reshape(years * _SPAN_DAYS, -1)[:days]
        for result in through_soil(stores, water_mm[folded], evaporation_mm[folded])
    )
    return recharge, unmet
