"""How pumping that is known ahead enters `auto`'s forecast: through gains that have a sign, and not through the nets.

    level[t + h] += sum over k <= h of gains[h - k] * (planned[t + k] - expected[t + k])
    expected[t + k] = mean + (driver[t] - mean) * memory ** k

The nets forecast as if the driver did what is expected of it. A day's departure from that has the same effect h - k
steps later whichever day it is, and all of a driver's gains have one sign. So more pumping never raises the water.
"""

import numpy as np
from msgspec import Struct

from station_agent.forecasting.known import Known
from station_agent.forecasting.series import Floats


class Planned(Struct, frozen=True, kw_only=True):
    column: int  # among the drivers
    mean: float
    memory: float
    gains: list[float] = []  # by steps since the departure, in the target's unit per unit of the driver


def departures(known: Known, planned: Planned) -> Floats:
    """How far the plan lies from what was expected, as (rows, horizon, steps since)."""
    steps = np.arange(known.horizon)
    expected = planned.mean + (known.drivers[:, planned.column, None] - planned.mean) * planned.memory ** (steps + 1)
    since = steps[:, None] - steps
    return np.asarray((known.ahead[:, :, planned.column] - expected)[:, np.maximum(since, 0)] * (since >= 0))


def effect(known: Known, plans: list[Planned]) -> Floats:
    """What the plans add to the forecast, as (rows, horizon)."""
    return sum((departures(known, each) @ each.gains for each in plans), np.zeros((len(known), known.horizon)))
