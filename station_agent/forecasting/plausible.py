"""The values that a target or a driver can really take, judged from its own record.

A logger's error code, such as -3276.8 or 9999, would set the scale of everything that a model learns. Each limit lies
a number of spreads beyond the record's usual values, and is wide, because leaving out a real storm is as bad.
"""

from math import ceil, inf

import numpy as np

from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.roles import Role, is_net_amount, looks_like_rain, stated_role
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period

Limits = tuple[float, float]

NO_LIMITS: Limits = (-inf, inf)
_FEWEST_VALUES = 4
_UNUSUAL_SHARE = 0.05  # of a driver's distinct values, at each end
_COMMON_SHARE = 0.02  # of the periods: a zero or a pump's setting that comes this often is real
_MOST_SETTINGS = 10  # a driver with fewer distinct values is a pump's or a gate's setting
_SHORT_RECORD_FACTOR = 5  # a record of under a year has not seen every season, so its limits lie this much further out
_LEAST_DEGREES = 70  # the least distance from the usual temperatures to their limits, however even the climate
_WIDEST_SEASON = 50  # degrees: a wider spread within a year means tenths of a degree
_ZERO_DRIFT = 0.01  # of a heavy rain: a gauge may read this far below zero
# A day's rain up to the first is always believed. The second, in mm, is above the world's record.
_BELIEVED_RAIN, _RECORD_RAIN_MM = 500, 2000


def doubt_of(values: Floats, period: Period) -> int:
    """How many times further out the limits lie that are drawn from these values and applied to later ones."""
    return 1 if np.count_nonzero(~np.isnan(values)) >= 0.9 * PER_YEAR[period] else _SHORT_RECORD_FACTOR


def level_limits(values: Floats, doubt: int = 1) -> Limits:
    """A target's limits: 10 spreads below its usual values, or 100 large steps, and five times as far above them."""
    level = values[~np.isnan(values)]
    if len(level) < _FEWEST_VALUES:
        return NO_LIMITS
    low, high = np.percentile(level, [5, 95]).tolist()
    reach = doubt * max(10 * (high - low), 100 * float(np.percentile(abs(np.diff(level)), 95)))
    return (low - reach, high + 5 * reach) if low < high else NO_LIMITS


def driver_limits(values: Floats, name: str, unit: str | None, period: Period) -> Limits:
    """A driver's limits, by its role. With `low` to `high` as its usual values, and a record of a year or more:

    | Role                 | Lowest                          | Highest                          |
    | rain                 | zero, less a little drift       | 20 * high                        |
    | pumping, evaporation | -high                           | 20 * high                        |
    | temperature          | low - 2 spreads, or 70 degrees  | high + 2 spreads, or 70 degrees  |
    | any other            | low - 10 spreads                | high + 50 spreads; 200 if a flow |
    """
    values = values[~np.isnan(values)]
    role = _role(values, name, unit, period)
    is_amount = role in ("rain", "pumping", "evaporation") and not is_net_amount(values)
    possible = values[values >= 0] if is_amount else values
    if not len(possible):
        return NO_LIMITS
    low, high = _usual_span(possible)
    spread, doubt = high - low, doubt_of(values, period)
    if is_amount:
        most = 20 * doubt * high or inf
        if role != "rain":
            return -high, most
        if period in ("hour", "day"):
            most = min(max(most, _BELIEVED_RAIN), _RECORD_RAIN_MM if unit == "mm" else inf)
        return -_ZERO_DRIFT * high, most
    if role == "temperature":
        reach = max(2 * spread * (doubt if spread > _WIDEST_SEASON else 1), _LEAST_DEGREES)
        return low - reach, high + reach
    if not spread:
        return NO_LIMITS
    is_flow = 0 <= low < spread  # its usual values come near zero, and its floods are many times them
    return low - 10 * doubt * spread, high + (200 if is_flow else 50) * doubt * spread


def _role(values: Floats, name: str, unit: str | None, period: Period) -> Role | None:
    """As far as it can be told before the glitches are out."""
    if role := stated_role(name, unit):
        return role
    return "rain" if period in ("hour", "day") and looks_like_rain(values) else None


def _usual_span(values: Floats) -> Limits:
    """The range without the outermost values. Each counts once, so neither an error code nor dry days can outvote."""
    distinct, counts = np.unique(values, return_counts=True)
    usual = (counts >= max(2, _COMMON_SHARE * len(values))) & ((distinct == 0) | (len(distinct) < _MOST_SETTINGS))
    ends = ceil(_UNUSUAL_SHARE * len(distinct))
    usual[ends:-ends] = True
    kept = distinct[usual] if usual.sum() > 1 else distinct
    return float(kept[0]), float(kept[-1])
