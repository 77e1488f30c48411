"""The papers' measures of error, and skill against persistence."""

import numpy as np
from msgspec import Struct

from station_agent.forecasting.series import Floats


class Measures(Struct, frozen=True, kw_only=True):
    """None where the data leave a measure undefined."""

    rmse: float
    mae: float
    mape: float | None  # percent, over the observations that are not zero
    mse: float
    nse: float | None  # 1 - MSE / the observations' variance
    skill: float | None  # 1 - MSE / persistence's MSE
    bias: float  # the mean of forecast less observed
    iterations: float | None


def measure(forecast: Floats, observed: Floats, persistence: Floats, iterations: int | None = None) -> Measures:
    errors = forecast - observed
    mse, nonzero = float(np.mean(errors**2)), observed != 0
    naive_mse = float(np.mean((persistence - observed) ** 2))
    return Measures(
        rmse=mse**0.5,
        mae=float(np.mean(np.abs(errors))),
        mape=100 * float(np.mean(np.abs(errors[nonzero] / observed[nonzero]))) if nonzero.any() else None,
        mse=mse,
        nse=1 - mse / float(observed.var()) if np.ptp(observed) > 0 else None,
        skill=1 - mse / naive_mse if naive_mse > 0 else None,
        bias=float(errors.mean()),
        iterations=iterations,
    )
