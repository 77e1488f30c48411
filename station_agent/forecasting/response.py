"""The response model, with which older bundles compare plans. The trainer gives new ones a hydrological model instead.

It is a transfer function model with exponential responses and first-order autoregressive noise:

    level[t] = c + season[t] + sum over drivers d and half-lives j of b[d, j] * m[d, j][t] + r[t]
    r[t + k] = memory ** k * r[t]

m[d, j] is the exponential mean of the driver's departure from its training mean, so b is in the target's unit per
unit of the driver, and a driver's b add up to the lasting effect of one unit more. The season is one sine and cosine.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from station_agent.forecasting.known import Known, seasonal_terms
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.forecasting.roles import Role
from station_agent.forecasting.running_ridge import fading_mean
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period

# In periods. 0 is the driver itself.
HALF_LIVES: dict[Period, tuple[float, ...]] = {"day": (0, 1, 3, 10, 30, 90, 270), "month": (0, 1, 3, 9), "year": (0, 1)}


class Response(Struct, frozen=True):
    coefficients: list[float]  # of `terms`
    memory: float  # the share of the residual that is left a period later


def terms(known: Known, means: list[float], seasons: bool) -> Floats:
    """The model's columns: each m[d, j], then a constant and, with `seasons`, the sine and cosine."""
    faded = [
        fading_mean(values - mean, half_life)
        for values, mean in zip(known.drivers.T, means, strict=True)
        for half_life in HALF_LIVES[known.period]
    ]
    return np.column_stack([*faded, seasonal_terms(known.index, known.period, 1 if seasons else 0)])


def project(response: Response, known: Known, means: list[float], seasons: bool, steps: int) -> Floats:
    """The levels of the last `steps` rows, from their drivers and the residual of the row before them."""
    simulated = terms(known, means, seasons) @ response.coefficients
    residual = known.level[-steps - 1] - simulated[-steps - 1]
    return np.asarray(simulated[-steps:] + residual * response.memory ** np.arange(1, steps + 1))


def fault(response: Response, period: Period, roles: Mapping[str, Role], target_is: TargetIs | None) -> str | None:
    """Why the model's scenarios are wrong, if they are. Its fit chose which way is up, and could choose wrongly."""
    terms_each = len(HALF_LIVES[period])
    lasting = np.reshape(response.coefficients[: len(roles) * terms_each], (len(roles), terms_each)).sum(axis=1)
    up = {"height": 1, "depth": -1, None: 0}[target_is]
    rain = [gain for gain, role in zip(lasting, roles.values(), strict=True) if role == "rain"]
    if rain and not any(rain):
        return "rain has no effect in it"
    for (name, role), gain in zip(roles.items(), lasting, strict=True):
        if up * gain * {"rain": 1, "evaporation": -1, "pumping": -1}.get(role, 0) < 0:
            return f"'{name}' moves the water the wrong way in it"
    return None
