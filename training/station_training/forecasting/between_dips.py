"""Fitting the model in station_agent.forecasting.between_dips, with one recipe for every site."""

from itertools import product

import msgspec
import numpy as np
from msgspec import structs
from scipy.optimize import nnls

from station_agent.errors import InputError
from station_agent.forecasting import between_dips
from station_agent.forecasting.between_dips import DELAYS, SOIL_CAPACITIES_MM, DipModel, Residual
from station_agent.forecasting.features import Layout, lay_out
from station_agent.forecasting.known import Known, leading, seasonal_terms
from station_agent.forecasting.series import Floats
from station_training.forecasting.methods import Fit
from station_training.forecasting.settings import Settings

_FEWEST_DIPS = 20
_MOST_DIPS = 1000  # the latest, which bounds the time
_RESIDUALS = [Residual(*each) for each in product((8, 25, 80), (0.1, 1.5, 15), (0.02, 0.3))]
_PENALTY = 0.01  # of the ridge, as a share of each column's own sum of squares at 100 dips
_SEASON_PENALTY = 10  # times that, so that the drivers explain the season where they can
# Which way a driver moves the water. For the others, such as a river, both ways are tried.
_DIRECTIONS = {"evaporation": -1, "temperature": -1, "pumping": -1}


def fit_between_dips(known: Known, settings: Settings) -> Fit:
    """Generalised least squares, for each kind of residual in a grid. The likeliest is kept.

    All gains of a signal share a sign, which is what lets a few dozen dips settle as many gains.
    """
    dips = np.flatnonzero(~np.isnan(known.level))[-_MOST_DIPS:]
    if len(dips) < _FEWEST_DIPS:
        raise InputError(
            f"too little data: '{settings.target}' has {len(dips)} values, and the method needs {_FEWEST_DIPS}. "
            "Give it a longer record."
        )
    layout = lay_out(known)
    signals = between_dips.signals(known, layout)[:, :, :1]
    centres = signals.mean(axis=(1, 2))
    season = seasonal_terms(known.index[dips], "day", 1 if layout.seasons else 0)
    means = [mean[dips] for each in signals - centres[:, None, None] for mean in between_dips.delayed(each)]
    columns = np.hstack([*means, season, known.level[dips, None] - layout.level_median])
    fits = []
    for residual in _RESIDUALS:
        found = between_dips.filtered(dips, columns, residual)
        coefficients, squares = _signed_fit(
            found.surprises[:, :-1], found.surprises[:, -1], _directions(layout, signals)
        )
        fits.append((len(dips) * np.log(squares) + np.log(found.variances).sum(), residual, coefficients, squares))
    _, residual, coefficients, squares = min(fits, key=lambda fit: fit[0])
    coefficients[len(means)] += layout.level_median
    model = DipModel(
        layout=layout,
        centres=centres.tolist(),
        gains=coefficients[: len(means)].reshape(-1, len(DELAYS)).tolist(),
        season=coefficients[len(means) :].tolist(),
        residual=residual,
        variance=squares / len(dips),
        weather_variances=[],
    )
    level = between_dips.simulated(model, known)
    weather = np.nanmean((leading(level[:, 0], known.horizon) - level[:, 1:]) ** 2, axis=0)
    roles = ", ".join(f"{name} as {role}" for name, role in zip(known.names, layout.roles, strict=True))
    notes = [
        f"'{settings.target}' has a value about every {np.median(np.diff(dips)):.0f} days, so the drivers carry it "
        "from one to the next. Persistence is the last measured value.",
        *([f"Drivers were treated by their role: {roles}."] if roles else []),
    ]
    return Fit(details=msgspec.to_builtins(structs.replace(model, weather_variances=weather.tolist())), notes=notes)


def _directions(layout: Layout, signals: Floats) -> Floats:
    """For each signal, 1 if it raises the water, -1 if it lowers it, and 0 if that is not known."""
    plain = [_DIRECTIONS.get(role, 0) for role in layout.roles if role != "rain"]
    return np.array(plain + [1] * (1 + len(SOIL_CAPACITIES_MM)), dtype=float)[: len(signals)]


def _signed_fit(x: Floats, y: Floats, directions: Floats) -> tuple[Floats, float]:
    """The ridge coefficients and their penalised sum of squares, trying the level as a height and as a depth."""
    signed = len(directions) * len(DELAYS)
    norms = np.linalg.norm(x, axis=0)
    x = x / np.where(norms > 0, norms, np.inf)
    penalties = np.full(x.shape[1], _PENALTY * 100 / len(y))
    penalties[signed] = 1e-9  # the constant
    penalties[signed + 1 :] *= _SEASON_PENALTY
    square, target = np.linalg.qr(np.vstack([x, np.diag(penalties**0.5)]))[::-1]
    target = target[: len(y)].T @ y
    leaning = np.sign(np.linalg.solve(square, target)[:signed].reshape(-1, len(DELAYS)).sum(axis=1))
    fits = []
    for up in (1, -1):
        signs = np.repeat(np.where(directions == 0, leaning, up * directions), len(DELAYS))
        # The constant and the season are free, so each enters with both signs.
        turns = np.hstack([np.diag([*signs, *np.ones(x.shape[1] - signed)]), -np.eye(x.shape[1])[:, signed:]])
        sizes, missed = nnls(square @ turns, target, maxiter=100 * len(turns))
        fits.append((turns @ sizes / np.where(norms > 0, norms, np.inf), float(y @ y - target @ target + missed**2)))
    return min(fits, key=lambda fit: fit[1])
