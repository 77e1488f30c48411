"""The snow pack and the soil of the hydrological model, after the HBV model's two routines.

Amounts are in millimetres of water a day, and temperatures in degrees Celsius. Days run along the first axis of every
array. The other axes hold whatever is run side by side: a swarm's candidates, or the record's weather years.

Every result rises with the rain of that day and of all earlier days, which is why more rain never lowers the level.
"""

from typing import NamedTuple

import numpy as np

from station_agent.forecasting.series import Floats

_SLEET_DEGREES = 2.0  # precipitation turns from snow to rain over this many degrees
_EASY_SHARE = 0.6  # evaporation slows once the soil holds less than this share of its capacity
_FIRST_WETNESS = 0.7
_MOST_IN_TURN = 12  # soils. A day costs NumPy as much for one as plain floats cost for about 15


class Stores(NamedTuple):
    """The parameters that a swarm calibrates. Each is a number, or an array with one for each candidate."""

    melts_at_c: Floats  # T0, at the thermometer
    melt_mm_per_degree: Floats  # k
    snow_catch: Floats  # makes up for the snow that blows past a gauge
    relief_c: Floats  # the catchment's upper half is this much colder than T0 says, and its lower half as much warmer
    capacity_mm: Floats  # C
    crop: Floats  # the site's evaporation over the given one
    shape: Floats  # beta, 1 or more: the higher, the wetter the soil must be before it lets water through


def melt_and_rain(stores: Stores, rain_mm: Floats, temperature_c: Floats) -> Floats:
    """The liquid water that reaches the soil, as the mean of the catchment's two halves.

    solid   = clip(0.5 + (T0 - T) / sleet, 0, 1)
    pack[t] = max(0, pack[t-1] + catch * solid * rain - k * max(T - T0, 0))
    water   = (1 - solid) * rain + what left the pack
    """
    halves = []
    for side in (-1, 1):
        warmth = temperature_c - (stores.melts_at_c + side * stores.relief_c)
        solid = rain_mm * np.clip(0.5 - warmth / _SLEET_DEGREES, 0, 1)
        snowfall = solid * stores.snow_catch
        balance = np.cumsum(snowfall - stores.melt_mm_per_degree * np.maximum(warmth, 0), axis=0)
        pack = balance - np.minimum.accumulate(np.minimum(balance, 0), axis=0)
        halves.append(rain_mm - solid + snowfall - np.diff(pack, axis=0, prepend=0))
    return np.asarray(np.maximum(halves[0] + halves[1], 0) / 2)


def through_soil(stores: Stores, water_mm: Floats, evaporation_mm: Floats) -> tuple[Floats, Floats]:
    """Each day's recharge, and the evaporation that the soil could not meet, as a negative amount.

    With s the soil's wetness from 0 to 1, and E the evaporation times `crop`:

        wetted   = min(1, s + water / C * (1 - s ** beta))
        recharge = water - C * (wetted - s)
        s        = max(0, wetted - E / C * min(1, wetted / 0.6))
    """
    inflow, demand = np.broadcast_arrays(
        water_mm / stores.capacity_mm, evaporation_mm * stores.crop / stores.capacity_mm
    )
    kept_when_dry = np.maximum(1 - demand / _EASY_SHARE, 0)
    wet = _wetted_in_turn if inflow[0].size <= _MOST_IN_TURN else _wetted_together
    wetted = wet(inflow, demand, kept_when_dry, stores.shape)
    dried = np.maximum(wetted - demand, wetted * kept_when_dry)
    before = np.concatenate([np.full_like(dried[:1], _FIRST_WETNESS), dried[:-1]])
    return (inflow - (wetted - before)) * stores.capacity_mm, (wetted - dried - demand) * stores.capacity_mm


def _wetted_together(inflow: Floats, demand: Floats, kept_when_dry: Floats, shape: Floats) -> Floats:
    """Each day's wetness after its rain, with all soils stepped at once."""
    wetted, wetness = np.empty(inflow.shape), np.full(inflow.shape[1:], _FIRST_WETNESS)
    for water, needed, kept, wet in zip(inflow, demand, kept_when_dry, wetted, strict=True):
        np.minimum(wetness + water * (1 - wetness**shape), 1.0, out=wet)
        wetness = np.maximum(wet - needed, wet * kept)
    return wetted


def _wetted_in_turn(inflow: Floats, demand: Floats, kept_when_dry: Floats, shape: Floats) -> Floats:
    """The same on plain floats, one soil after another."""
    wetted, shapes = np.empty(inflow.shape), np.broadcast_to(shape, inflow.shape[1:])
    for soil in np.ndindex(shapes.shape):
        days, beta, wetness, found = (slice(None), *soil), float(shapes[soil]), _FIRST_WETNESS, []
        for water, needed, kept in zip(*(each[days].tolist() for each in (inflow, demand, kept_when_dry)), strict=True):
            wet = wetness + water * (1 - wetness**beta)
            found.append(wet := 1.0 if wet > 1 else wet)
            wetness = wet - needed if wet - needed > wet * kept else wet * kept
        wetted[days] = found
    return wetted
