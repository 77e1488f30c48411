"""Training on an archive of weather forecasts, which often covers only the end of the record."""

import numpy as np
from msgspec import structs

from station_agent.errors import InputError
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.known import leading
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import PER_YEAR, counted
from station_agent.forecasting.series import Floats, PeriodSeries

_FEWEST_DAYS = 60  # with a forecast, in the training period
_WITHHELD_SHARE = 0.08  # of the rows are trained on without their forecast, as a station will sometimes be
_NEIGHBOURS = 10  # how far along the sorted outcomes a borrowed forecast may come from


def reaches(series: PeriodSeries) -> dict[str, int]:
    """For each driver with an archive, how many steps ahead its forecasts usually go."""
    found, fewest = {}, round(_FEWEST_DAYS * PER_YEAR[series.period] / PER_YEAR["day"])
    for name, archive in series.forecasts.items():
        steps = (~np.isnan(archive.between(series.start, series.end))).sum(axis=1)
        if (count := int(np.count_nonzero(steps))) < fewest:
            raise InputError(
                f"the archive has forecasts of '{name}' for {counted(count, series.period)} of the training period, "
                f"and {fewest:,} are needed. Give a longer archive or a later --until."
            )
        # An hourly forecast's reach shrinks until the next is issued, so the usual is the least of ordinary times.
        found[name] = int(np.percentile(steps[steps > 0], 10 if series.period == "hour" else 50))
    return found


def for_fitting(series: PeriodSeries, seed: int) -> PeriodSeries:
    """The series with forecasts to fit the weights on. No forecast is ever made or scored from these.

    A row that has none borrows, for each lead, a real forecast whose outcome was like its own. So the whole record
    teaches how the level answers the weather, from forecasts that are as wrong as real ones.
    """
    rng, forecasts = np.random.default_rng(seed), {}
    withheld = rng.random(len(series)) < _WITHHELD_SHARE
    for name, archive in series.forecasts.items():
        values = archive.between(series.start, series.end)
        outcomes = leading(series.values[:, series.names.index(name)], values.shape[1])
        lacking = np.isnan(values).all(axis=1)
        for forecast, outcome in zip(values.T, outcomes.T, strict=True):
            wanted = lacking & ~np.isnan(outcome)
            forecast[wanted] = _borrowed(forecast, outcome, outcome[wanted], rng)
        values[withheld] = np.nan
        forecasts[name] = Archive(series.start, values)
    return structs.replace(series, forecasts=forecasts)


def _borrowed(forecast: Floats, outcome: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    pairs = np.flatnonzero(~np.isnan(forecast + outcome))
    if not len(pairs):
        return np.full(len(wanted), np.nan)
    pairs = pairs[np.argsort(outcome[pairs], kind="stable")]
    low, high = (np.searchsorted(outcome[pairs], wanted, side) for side in ("left", "right"))
    places = rng.integers(np.maximum(low - _NEIGHBOURS, 0), np.minimum(high + _NEIGHBOURS, len(pairs)))
    return np.asarray(forecast[pairs[places]])


def widening(model: Model, series: PeriodSeries) -> list[float]:
    """Per horizon, how many times larger the mean error in training is when the forecasts are taken away."""
    errors = []
    for each in (structs.replace(series, forecasts={}), series):
        known = model.know(each)
        errors.append(np.nansum(abs(known.later() - forecaster(model.manifest.method).predict(model, known)), axis=0))
    return list(np.maximum(errors[0] / np.maximum(errors[1], 1e-300), 1).tolist())
