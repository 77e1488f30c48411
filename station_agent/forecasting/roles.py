"""What kind of thing each driver is. Its name and unit say so where they can; its values settle the rest."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from station_agent.forecasting.known import Known, seasonal_terms
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats

Role = Literal["rain", "evaporation", "temperature", "pumping", "river", "other"]
WEATHER: tuple[Role, ...] = ("rain", "evaporation", "temperature")

# Short words must stand alone, so that "drain" is not rain and "net" is not ET.
_NAMES: dict[Role, str] = {
    "other": r"recharge|inject|infiltrat|回灌|补源|water temp|水温",
    "evaporation": r"evap|verdamp|verdunst|makkink|penman|蒸发|蒸散|\b(p?et[0opra]?|ev|pe)\b",
    "rain": r"\brain|precip|neerslag|niederschlag|pluie|lluvia|chuva|pioggia|雨|降水|\b(prcp|prec|ppt|pcp|rr)\b",
    "temperature": r"\b(air)?temp|气温|温度|\b(ta|tg|tas|tair|tavg|tmean|tmax|tmin)\b",
    "pumping": r"pump|extract|abstract|withdraw|onttrek|entnahme|开采|抽水",
    "river": r"river|stage|stream|flow|lake|rivier|pegel|河|流量",
}
_UNITS: dict[str, Role] = {"degC": "temperature", "degF": "temperature"}


def named_role(name: str) -> Role | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\W]+|(?<=[a-z]{3})(?=\d)", " ", name).lower()
    return next((role for role, pattern in _NAMES.items() if re.search(pattern, words)), None)


def looks_like_rain(values: Floats) -> bool:
    """Daily values that are never negative, often nearly nothing even in the tropics, and soon forget yesterday."""
    if len(values) < 20 or values.min() < 0 or values.std() == 0:
        return False
    dry = np.mean(values < 0.1 * values.mean())
    return bool(dry > 0.12 and values.std() > values.mean() and _memory(values) < 0.6)


def infer_roles(known: Known) -> list[Role]:
    roles: list[Role] = []
    for column, name in enumerate(known.names):
        measured = ~known.filled[:, column]
        values = known.drivers[measured, column]
        role = named_role(name) or _UNITS.get(known.units[column] or "")
        if role == "rain" and len(values) and (values.min() < -values.std() or _memory(values) > 0.95):
            role = "other"  # net of evaporation, or a running total
        if role is None and known.period == "day":
            role = "rain" if looks_like_rain(values) else _weather_role(values, known, measured)
        roles.append(role or "other")
    return roles


def _weather_role(values: Floats, known: Known, measured: NDArray[np.bool_]) -> Role | None:
    """Temperature and evaporation follow the year and vary from day to day, evaporation far more so in summer."""
    if len(values) < PER_YEAR["day"] or values.std() == 0:
        return None
    terms = seasonal_terms(known.index[measured], "day", 1)
    anomaly = values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]
    if anomaly.var() > 0.5 * values.var() or _memory(anomaly) > 0.9:
        return None
    low, high = np.percentile(values, [1, 99])
    summer = values - anomaly > values.mean()
    if low >= -0.05 * high and anomaly[summer].std() > 1.4 * anomaly[~summer].std():
        return "evaporation"
    return "temperature" if 15 < high - low < 110 and low > -60 and high < 330 else None


def _memory(values: Floats) -> float:
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300))
