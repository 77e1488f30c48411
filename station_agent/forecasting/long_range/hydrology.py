"""The hydrological model: the level from the drivers alone.

    drivers -> snow and soil (`stores`) -> signals -> delays -> a linear part and a small BP net -> level

    sum[u]  = bias[u] + sum over signals s and delays d of weights[u, s, d] * delayed(signal[s] - centre[s], d)
    height  = sum[0] + sum over the net's units u of outputs[u] * tanh(sum[u])
    level   = up * height

A signal is turned so that more of it means more water: pumping and evaporation are negated. Its weights and the net's
outputs are never negative, so the order of two plans is kept at every step. Only the season and the temperature have
weights of either sign. Several calibrations (members) are averaged.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from msgspec import Struct

from station_agent.forecasting.long_range.stores import Stores, melt_and_rain, through_soil
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period

Sign = Literal[-1, 1]
# A time constant in periods, and how many linear reservoirs with it lie in a row. The second is a period later.
Delay = tuple[float, Literal[1, 2]]
Soil = Callable[[Stores, Floats, Floats], tuple[Floats, Floats]]

SOIL_SIGNALS = 3  # recharge, liquid water and unmet evaporation
EVAPORATION_MM = 1.7  # a day, in a temperate climate. Measured evaporation is rescaled to this mean


class Blend(Struct, frozen=True):
    """One quantity, made of the drivers: offset + sum of factor * driver."""

    factors: dict[int, float]  # by the driver's column
    offset: float = 0.0

    def of(self, drivers: Floats) -> Floats:
        """From (rows, runs, drivers), as (rows, runs)."""
        return np.asarray(drivers[..., list(self.factors)] @ list(self.factors.values()) + self.offset)


class Forcing(Struct, frozen=True, kw_only=True):
    """How the drivers enter the model."""

    rain_mm: Blend | None = None  # None: there are no stores, as with months and years
    evaporation_mm: Blend | None = None  # None: estimated from the temperature, or else constant
    temperature_c: Blend | None = None  # None: there is no snow
    direct: list[Blend] = []  # signals that pass no store
    seasons: bool = False


class Member(Struct, frozen=True, kw_only=True):
    """One calibration."""

    stores: list[float]  # the fields of Stores; empty without rain
    centres: list[float]  # per signal: its mean in training, at which every delay starts
    weights: list[list[list[float]]]  # (1 + units, signals, delays)
    biases: list[float]  # 1 + units
    outputs: list[float]  # per unit


class Hydrology(Struct, frozen=True, kw_only=True):
    up: Sign  # 1 if a higher number is more water, and -1 for a depth
    forcing: Forcing
    delays: list[Delay]
    members: list[Member]


def simulate(hydrology: Hydrology, period: Period, start: int, drivers: Floats) -> Floats:
    """The level in each period from `start` on. No row depends on a later one.

    `drivers` has no gaps. As (rows, drivers) it gives (rows,), and as (rows, runs, drivers) it gives (rows, runs).
    The first years serve to warm the stores and delays up.
    """
    if drivers.ndim == 2:
        return simulate(hydrology, period, start, drivers[:, None])[:, 0]
    rows, runs, _ = drivers.shape
    size = 1 << (2 * rows - 1).bit_length()  # so that the convolution does not wrap around
    responses = np.fft.rfft([_impulse_response(delay, rows) for delay in hydrology.delays], size)
    plain = plain_signals(hydrology.forcing, period, start, drivers)
    height = np.zeros((rows, runs))
    for member in hydrology.members:
        stored = store_signals(hydrology.forcing, Stores(*np.array(member.stores)), drivers) if member.stores else []
        signals = np.reshape([*stored, *plain], (-1, rows, runs))
        kernels = np.reshape(member.weights, (len(member.biases), len(signals), len(responses))) @ responses
        for run in range(runs):
            spectra = np.fft.rfft(signals[:, :, run] - np.reshape(member.centres, (-1, 1)), size)
            sums = np.fft.irfft(np.einsum("usf,sf->uf", kernels, spectra), size)[:, :rows].T + member.biases
            height[:, run] += sums[:, 0] + np.tanh(sums[:, 1:]) @ member.outputs
    return hydrology.up * height / len(hydrology.members)


def store_signals(forcing: Forcing, stores: Stores, drivers: Floats, soil: Soil = through_soil) -> list[Floats]:
    """Recharge, liquid water and unmet evaporation, each as (rows, runs)."""
    if forcing.rain_mm is None:
        raise ValueError("its stores have no rain")
    water = np.maximum(forcing.rain_mm.of(drivers), 0)
    evaporation = np.full(water.shape, EVAPORATION_MM)
    if forcing.temperature_c:
        temperature = forcing.temperature_c.of(drivers)
        water = melt_and_rain(stores, water, temperature)
        evaporation = np.maximum(0.13 * (temperature + 3), 0)  # none at -3 degrees, and the usual at 10
    if forcing.evaporation_mm:
        evaporation = np.maximum(forcing.evaporation_mm.of(drivers), 0)
    recharge, unmet = soil(stores, water, evaporation)
    return [recharge, np.broadcast_to(water, recharge.shape), unmet]


def plain_signals(forcing: Forcing, period: Period, start: int, drivers: Floats) -> list[Floats]:
    """The signals that pass no store, each as (rows, runs): the direct ones, then those that may act either way."""
    signals = [blend.of(drivers) for blend in forcing.direct]
    if forcing.temperature_c:
        signals.append(forcing.temperature_c.of(drivers))
    if forcing.seasons:
        angle = 2 * np.pi * (np.arange(start, start + len(drivers)) / PER_YEAR[period] % 1)
        signals += [np.broadcast_to(wave(angle)[:, None], drivers.shape[:2]) for wave in (np.sin, np.cos)]
    return signals


def retention(delay: Delay) -> float:
    """The share of a reservoir's content that is left a period later."""
    return float(np.exp(-1 / delay[0])) if delay[0] else 0.0


def _impulse_response(delay: Delay, rows: int) -> Floats:
    """(1 - k) k^t for one reservoir, and (1 - k)² t k^(t-1) for two in a row. Each adds up to 1."""
    kept, lags = retention(delay), np.arange(rows)
    if delay[1] == 1:
        return np.asarray((1 - kept) * kept**lags)
    return np.asarray((1 - kept) ** 2 * lags * kept ** np.maximum(lags - 1, 0))
