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

_RECHARGE = r"recharge|inject|infiltrat|回灌|补源"
# Short words must stand alone, so that "drain" is not rain and "net" is not ET.
_NAMES: dict[Role, str] = {
    "other": rf"{_RECHARGE}|water temp|水温",
    "evaporation": r"evap|verdamp|verdunst|makkink|penman|蒸发|蒸散|\b(p?et[0opra]?|ev|pe)\b",
    "rain": r"\brain|precip|neerslag|niederschlag|pluie|lluvia|chuva|pioggia|雨|降水|\b(prcp|prec|ppt|pcp|rr)\b",
    "temperature": r"\b(air)?temp|气温|温度|\b(ta|tg|tas|tair|tavg|tmean|tmax|tmin)\b",
    "pumping": r"pump|extract|abstract|withdraw|onttrek|entnahme|开采|抽水",
    "river": r"river|stage|stream|flow|lake|rivier|pegel|河|流量",
}
_SIGNS = {"rain": 1, "river": 1, "evaporation": -1, "pumping": -1}
_UNITS: dict[str, Role] = {"degC": "temperature", "degF": "temperature"}


def named_role(name: str) -> Role | None:
    """The role that a word in the name gives, if any."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\W]+|(?<=[a-z]{3})(?=\d)", " ", name).lower()
    return next((role for role, pattern in _NAMES.items() if re.search(pattern, words)), None)


def is_recharge(name: str) -> bool:
    """Whether the name says that water is put into the ground."""
    return bool(re.search(_RECHARGE, name.lower()))


def is_operated(name: str, role: Role | None) -> bool:
    """Whether the driver is water that someone pumps out or puts in."""
    return role == "pumping" or is_recharge(name)


def water_sign(name: str, role: Role | None, mean: float) -> int:
    """1 if a higher number of this driver is more water, -1 if it is less, and 0 if its name does not say."""
    sign = 1 if is_recharge(name) or named_role(name) == "rain" else _SIGNS.get(role or "", 0)
    return abs(sign) if mean < 0 else sign  # some sources write evaporation and pumping as negative amounts


def stated_role(name: str, unit: str | None) -> Role | None:
    """The role that a driver's name gives it, or else its unit."""
    return named_role(name) or _UNITS.get(unit or "")


def is_net_amount(values: Floats) -> bool:
    """Whether negative values are in a driver's nature, as in rain less evaporation, rather than a logger's errors.

    Real ones are common and take many values. Errors are rare, or repeat a few codes.
    """
    negative = values[values < 0]
    return len(negative) > 0.05 * len(values) and len(np.unique(negative)) >= min(5, 0.15 * len(values) + 1)


def looks_like_rain(values: Floats) -> bool:
    """Whether daily values behave as rain: often nearly nothing, very uneven, and little like the day before's."""
    if is_net_amount(values):
        return False
    values = values[values >= 0]
    if len(values) < 20:
        return False
    # The highest value is capped at the next, so that one error code cannot make any driver look uneven.
    values = np.minimum(values, np.unique(values)[-2:][0] or np.inf)
    dry = np.mean(values < 0.1 * values.mean())
    return bool(dry > 0.12 and values.std() > values.mean() and _memory(values) < 0.6)


def infer_roles(known: Known) -> list[Role]:
    """Each driver's role: by its name, else its unit, else (for daily and hourly data) how its values behave."""
    roles: list[Role] = []
    for column, name in enumerate(known.names):
        measured = ~known.filled[:, column]
        values = known.drivers[measured, column]
        role = stated_role(name, known.units[column])
        if role == "rain" and len(values) and (values.min() < -values.std() or _memory(values) > 0.95):
            role = "other"  # net of evaporation, or a running total
        if role is None and known.period == "day":
            role = "rain" if looks_like_rain(values) else _weather_role(values, known, measured)
        elif role is None and known.period == "hour":
            role = "rain" if looks_like_rain(values[: len(values) // 24 * 24].reshape(-1, 24).sum(axis=1)) else None
        roles.append(role or "other")
    return roles


def _weather_role(values: Floats, known: Known, measured: NDArray[np.bool_]) -> Role | None:
    """Recognises temperature and evaporation by their values, given a year of them.

    Both follow the season, which explains half their variance or more, and their anomalies do not last as a river's do.
    Evaporation is hardly ever negative and varies far more in summer. Temperature has a range that fits a degree scale.
    """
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
    """The correlation between each value and the next."""
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300))
