"""How the level answers its drivers in the long run: a sum of exponential responses, and a residual that fades.

A forecaster leans on the level's own momentum, which says little about what a change of pumping would do.
This model is what `auto` compares plans with.
"""

import numpy as np
from msgspec import Struct

from station_agent.forecasting.known import Known, seasonal_terms
from station_agent.forecasting.memory import fading_mean
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period

HALF_LIVES: dict[Period, tuple[float, ...]] = {"day": (0, 1, 3, 10, 30, 90, 270), "month": (0, 1, 3, 9), "year": (0, 1)}


class Response(Struct, frozen=True):
    coefficients: list[float]  # of `terms`
    memory: float  # the share of the residual that is left a period later


def terms(known: Known, means: list[float], seasons: bool) -> Floats:
    """Each driver's departure from its mean at each half-life, then a constant and the season."""
    faded = [
        fading_mean(values - mean, half_life)
        for values, mean in zip(known.drivers.T, means, strict=True)
        for half_life in HALF_LIVES[known.period]
    ]
    return np.column_stack([*faded, seasonal_terms(known.index, known.period, int(seasons))])


def project(response: Response, known: Known, means: list[float], seasons: bool, steps: int) -> Floats:
    simulated = terms(known, means, seasons) @ response.coefficients
    residual = known.level[-steps - 1] - simulated[-steps - 1]
    return np.asarray(simulated[-steps:] + residual * response.memory ** np.arange(1, steps + 1))
