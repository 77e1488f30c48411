"""Runs the models of the two forecasting papers on a station. Each is a list of inputs and one program.

The equations are where the programs are made, in station_training/forecasting/papers.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.methods import Forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.series import Floats

PROGRAM = "levels"


class Predictor(Struct, frozen=True, omit_defaults=True):
    """One input of a model, taken from the target or a driver v at period s = t + offset.

    value          v[s]
    change         v[s] - v[s - span]
    mean, anomaly  the mean of the last `span` values up to t; v[t] less that mean
    sine, cosine   of the time of year
    period         s itself, as periods.ordinal counts
    """

    kind: Literal["value", "change", "mean", "anomaly", "sine", "cosine", "period"] = "value"
    driver: int | None = None  # None: the target
    offset: int = 0  # periods after the one in which the forecast is issued
    span: int = 1


class Wiring(Struct, frozen=True):
    """How a model's program is fed. The manifest keeps it."""

    predictors: list[Predictor]
    # True: the program gives one step's level, and runs again for each further step on its own last level.
    # False: it gives the change from the present level at every horizon.
    stepwise: bool


def forecast_levels(wiring: Wiring, run: Callable[[Floats], Floats], known: Known) -> Floats:
    """Every row's forecast levels, as (rows, horizon). `run` is the model's program."""
    if not wiring.stepwise:
        return known.held[:, None] + run(predictor_values(wiring.predictors, known))
    levels = np.empty((len(known), known.horizon))
    for step in range(known.horizon):
        values = predictor_values(wiring.predictors, known, levels[:, :step])
        levels[:, step] = run(values)[:, 0]
    return levels


def predictor_values(predictors: Sequence[Predictor], known: Known, forecast: Floats | None = None) -> Floats:
    """The predictors' values as (rows, predictors): at each row, or after the steps already `forecast` from it."""
    forecast = np.empty((len(known), 0)) if forecast is None else forecast
    return np.column_stack([_values(predictor, known, forecast) for predictor in predictors])


def _values(predictor: Predictor, known: Known, forecast: Floats) -> Floats:
    offset = predictor.offset + forecast.shape[1]
    if predictor.driver is None:
        past, future = known.held, forecast
    else:
        past, future = known.drivers[:, predictor.driver], known.ahead[:, :, predictor.driver]

    def at(offset: int) -> Floats:
        return future[:, offset - 1] if offset > 0 else lagged(past, -offset, past[0])

    match predictor.kind:
        case "value":
            return at(offset)
        case "change":
            return at(offset) - at(offset - predictor.span)
        case "mean":
            return _running_mean(past, predictor.span)
        case "anomaly":
            return past - _running_mean(past, predictor.span)
        case "sine":
            return np.sin(2 * np.pi * known.season)
        case "cosine":
            return np.cos(2 * np.pi * known.season)
        case "period":
            return np.asarray(known.index + offset, dtype=np.float64)


def _running_mean(values: Floats, span: int) -> Floats:
    """The mean of the last `span` values, or of all so far."""
    totals = np.cumsum(values - values[0])
    counts = np.minimum(np.arange(1, len(values) + 1), span)
    return np.asarray(values[0] + (totals - lagged(totals, span, 0.0)) / counts)


def _predict(model: Model, known: Known) -> Floats:
    wiring = msgspec.convert(model.details.method, Wiring)
    return forecast_levels(wiring, lambda values: model.bundle.run(PROGRAM, values), known)


PAPERS = Forecaster(_predict)
