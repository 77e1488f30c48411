"""A simulated spring with a known answer: rain raises it the next day, and pumping draws it down."""

import csv
from datetime import date, timedelta
from functools import cache

import numpy as np

from station_agent.forecasting.series import PeriodSeries
from station_training.export import write_bundle
from station_training.forecasting.long_range.fitting import with_long_range
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import Trained, fit_once, train, usable

START = date(2019, 1, 1)
UNTIL = date(2021, 1, 1)
NAMES = ("level", "rain", "temp", "pumping")
METRES_PER_PUMPED = -0.001


def spring(days=1000, seed=0):
    rng = np.random.default_rng(seed)
    rain = np.round(rng.exponential(7, days) * (rng.random(days) < 0.35), 1)
    temp = np.round(14 - 9 * np.cos(2 * np.pi * np.arange(days) / 365.25) + rng.normal(0, 2, days), 1)
    pumping = np.repeat(rng.uniform(500, 1500, days // 20 + 1), 20)[:days].round()
    level = np.full(days, 28.0)
    for day in range(1, days):
        settles_at = 28 + METRES_PER_PUMPED * pumping[day]
        wet = rain[day - 1] * (0.012 + rng.normal(0, 0.003))
        level[day] = level[day - 1] + 0.05 * (settles_at - level[day - 1]) + wet + rng.normal(0, 0.01)
    return PeriodSeries("day", START.toordinal(), NAMES, np.column_stack([level.round(4), rain, temp, pumping]))


def changed(series, name, days, value):
    """A copy with `value` in the rows `days` of one column."""
    values = series.values.copy()
    values[days, series.names.index(name)] = value
    return PeriodSeries(series.period, series.start, series.names, values)


def as_days(series):
    return {
        name: {day: value for day, value in zip(series.dates(), column.tolist(), strict=True) if not np.isnan(value)}
        for name, column in zip(series.names, series.values.T, strict=True)
    }


def day(row):
    return START + timedelta(days=row)


def write_table(path, series, headings=None):
    rows = [
        [when, *("" if np.isnan(value) else value for value in values)]
        for when, values in zip(series.dates(), series.values.tolist(), strict=True)
    ]
    return write_rows(path, [["date", *(headings or series.names)], *rows])


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return path


@cache
def trained():
    return train(spring(), Settings(target="level", until=UNTIL), "level")


def far_sighted(series, **choices):
    """A forecaster with its hydrological model, and the warnings of training. The forecaster is not validated."""
    settings, warnings = Settings(target="level", **choices), []
    model, fit = fit_once(known := usable(series, settings), settings, "level")
    short = Trained(model=model, fit=fit, series=known, validation=None)
    return with_long_range(short, series, settings, warnings.append), warnings


@cache
def long_spring():
    """Eight years, and a model of them."""
    series = spring(2922)
    return series, far_sighted(series)[0]


def fitted(series, path=None, **choices):
    """A model without the validation, which is three quarters of the time that training takes."""
    settings = Settings(target="level", **choices)
    model, fit = fit_once(usable(series, settings), settings, "level")
    if path:
        write_bundle(path, model.bundle, fit.samples)
    return model
