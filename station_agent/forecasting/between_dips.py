"""`auto` for a level that is measured every week or two, or now and then, while its drivers are daily.

    level[t] = sum over signals s and delays j of gains[s, j] * m[s, j][t] + season[t] + r[t]

m[s, j] is the exponential mean of a signal's departure from its training mean. The signals are the recharge below two
soils, the water that reaches the ground, and each driver that is not rain. The residual r is what the drivers do not
explain: a part that fades within weeks, a part that lasts years, and the error of a dip. A Kalman filter takes the
first two from the dips so far. So the level is known on every day, and a forecast runs the same model on the drivers'
expected values. "Dip" stands for any measurement of the level.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.forecasting import snow_and_soil
from station_agent.forecasting.features import Layout, water_inputs
from station_agent.forecasting.intervals import PRIOR_SHAPE
from station_agent.forecasting.known import Known, last_present, seasonal_terms
from station_agent.forecasting.running_ridge import fading_mean, recent_mean, verified
from station_agent.forecasting.series import Floats

# Half-lives in days, of which 0 is the signal itself. Two in a row give the late peak of a deep well.
DELAYS = (*((days,) for days in (0, 1, 3, 8, 20, 50, 120, 300)), *((days, days) for days in (3, 8, 20, 50)))
SOIL_CAPACITIES_MM = (40, 160)
_SLOW_DAYS = 1000  # the time constant of the lasting part of the residual
_ERRORS_HALF_LIFE = 730  # days, of the verified errors that set the intervals' width
_FIRST_ERROR, _FIRST_COUNT = 0.9, 8  # the mean error assumed at first, in standard deviations, and its worth in dips


class Residual(Struct, frozen=True):
    """The residual's parts. Variances are relative to that of the quick part."""

    quick_days: float  # the time constant of the quick part
    slow_variance: float
    dip_variance: float


class DipModel(Struct, frozen=True, kw_only=True):
    layout: Layout
    centres: list[float]  # per signal
    gains: list[list[float]]  # (signals, delays), in the level's unit per unit of the signal
    season: list[float]  # a constant and, with a year of training, a sine and a cosine
    residual: Residual
    variance: float  # of the residual's quick part, in the level's unit squared
    weather_variances: list[float]  # per horizon: what not knowing the coming drivers adds


class Filtered(Struct, frozen=True):
    """The Kalman filter's findings at each dip."""

    surprises: Floats  # (dips, columns): each value less what the dips before it predicted, over its deviation
    variances: Floats  # (dips,) of those predictions
    parts: Floats  # (dips, 2, columns): the quick and the slow part, once the dip is known
    covariances: Floats  # (dips, 2, 2) of the parts


def signals(known: Known, layout: Layout) -> Floats:
    """Each signal today and as expected on each day ahead, as (signals, rows, 1 + horizon)."""
    drivers = np.concatenate([known.drivers[:, None], known.ahead], axis=1)
    found = [drivers[:, :, column] for column, role in enumerate(layout.roles) if role != "rain"]
    if inputs := water_inputs(known, layout, drivers):
        water, evaporation, temperature = inputs
        if temperature is not None:
            water = snow_and_soil.melt_ahead(water, temperature)
        found += [water, *(_recharge(water, evaporation, capacity_mm) for capacity_mm in SOIL_CAPACITIES_MM)]
    return np.reshape(found, (-1, *drivers.shape[:2]))


def _recharge(water_mm: Floats, evaporation_mm: Floats, capacity_mm: float) -> Floats:
    """What drains from a soil whose wetness is w, from 0 to 1:

        recharge = water * w ** 3,    w[t+1] = w[t] + (water - recharge - evaporation * min(1, 2 w)) / capacity

    It is in proportion to the day's water, so the expected rain gives about the expected recharge.
    """
    wetness, before = 0.7, []
    for water, evaporation in zip(water_mm[:, 0].tolist(), evaporation_mm[:, 0].tolist(), strict=True):
        before.append(wetness)
        wetness += (water * (1 - wetness**3) - evaporation * min(1, 2 * wetness)) / capacity_mm
        wetness = min(max(wetness, 0), 1)
    recharge, wet = np.empty_like(water_mm), np.array(before)
    for step, (water, evaporation) in enumerate(zip(water_mm.T, evaporation_mm.T, strict=True)):
        recharge[:, step] = water * wet**3
        wet = np.clip(wet + (water - recharge[:, step] - evaporation * np.minimum(1, 2 * wet)) / capacity_mm, 0, 1)
    return recharge


def delayed(departure: Floats) -> Iterator[Floats]:
    """A signal through each delay, today and ahead. Both are (rows, 1 + horizon)."""
    return (reduce(_faded, half_lives, departure) for half_lives in DELAYS)


def _faded(values: Floats, half_life: float) -> Floats:
    kept, means = 0.5 ** (1 / half_life) if half_life else 0, [fading_mean(values[:, 0], half_life)]
    for coming in values.T[1:]:
        means.append(kept * means[-1] + (1 - kept) * coming)
    return np.column_stack(means)


def simulated(model: DipModel, known: Known) -> Floats:
    """The level without its residual, today and ahead, as (rows, 1 + horizon)."""
    days = np.arange(known.index[0], known.index[-1] + known.horizon + 1)
    season = seasonal_terms(days, "day", len(model.season) // 2) @ model.season
    level = np.lib.stride_tricks.sliding_window_view(season, 1 + known.horizon).copy()
    for signal, centre, gains in zip(signals(known, model.layout), model.centres, model.gains, strict=True):
        for gain, mean in zip(gains, delayed(signal - centre), strict=True):
            level += gain * mean
    return level


def filtered(days: NDArray[np.intp], values: Floats, residual: Residual) -> Filtered:
    """Runs the Kalman filter over (dips, columns) values, each column as if it were the residual."""
    settled = np.diag([1, residual.slow_variance])
    parts, covariance, steps = np.zeros((2, values.shape[1])), settled, []
    for kept, value in zip(_kept(np.diff(days, prepend=days[0]), residual), values, strict=True):
        parts = kept[:, None] * parts
        covariance = settled + np.outer(kept, kept) * (covariance - settled)
        shared = covariance.sum(axis=1)
        surprise, variance = value - parts.sum(axis=0), shared.sum() + residual.dip_variance
        parts = parts + np.outer(shared / variance, surprise)
        covariance = covariance - np.outer(shared, shared) / variance
        steps.append((surprise / variance**0.5, variance, parts, covariance))
    return Filtered(*map(np.array, zip(*steps, strict=True)))


def _kept(days: NDArray[np.intp], residual: Residual) -> Floats:
    """The shares of the quick and the slow part that are left after so many days, on a new last axis."""
    return np.asarray(np.exp(-days[..., None] / np.array([residual.quick_days, _SLOW_DAYS])))


def levels(model: DipModel, known: Known) -> tuple[Floats, Floats]:
    """The level today and ahead, and its standard deviation, each as (rows, 1 + horizon)."""
    level, dips = simulated(model, known), np.flatnonzero(~np.isnan(known.level))
    found = filtered(dips, (known.level - level[:, 0])[dips, None], model.residual)
    last = last_present(known.level)
    latest, age = np.searchsorted(dips, last), np.arange(len(known)) - last
    kept = _kept(age[:, None] + np.arange(known.horizon + 1), model.residual)
    level += np.einsum("rhp,rp->rh", kept, found.parts[latest, :, 0])
    settled = np.diag([1, model.residual.slow_variance])
    learnt = np.einsum("rhp,rpq,rhq->rh", kept, found.covariances[latest] - settled, kept)
    variance = model.variance * (settled.sum() + learnt + model.residual.dip_variance)
    # A day since the last dip on which a driver was missing is as unknown as a day to come.
    missing = np.cumsum(known.filled.any(axis=1))
    unknown = (missing - missing[last])[:, None] + np.arange(known.horizon + 1)
    weather = np.array([0, *model.weather_variances])
    variance += weather[np.minimum(unknown, known.horizon)] * np.sqrt(np.maximum(unknown / known.horizon, 1))
    return level, np.sqrt(variance)


def quantiles(known: Known, values: Floats, deviations: Floats) -> Floats:
    """The quantiles of (rows, horizon) forecasts: Student's t, widened or narrowed by the errors at the dips so far."""
    errors = np.minimum(verified(abs(known.later() - values) / deviations), 10)
    size = deviations * recent_mean(errors, _ERRORS_HALF_LIFE, _FIRST_ERROR, _FIRST_COUNT)
    return np.asarray(values[:, :, None] + size[:, :, None] * PRIOR_SHAPE)
