"""The linear part of the hydrological model: signals through delays, and their gains by non-negative least squares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import nnls

from station_agent.forecasting.long_range.hydrology import Delay, retention
from station_agent.forecasting.series import Floats

Rows = NDArray[np.intp]

_RIDGE = 0.01  # on standardised columns; it spreads a gain over neighbouring delays


def delayed(signals: Floats, delays: Sequence[Delay], rows: Rows) -> Floats:
    """Centred (..., periods) signals through each delay, as (..., delays, rows).

    A reservoir's recursion, out[t] - k * out[t-1] = (1 - k) * in[t], is a banded system of equations. LAPACK solves it
    as fast as scipy.signal would, which takes a second to import.
    """
    periods = signals.shape[-1]
    result = np.zeros((*signals.shape[:-1], len(delays), len(rows)))
    for position, delay in enumerate(delays if signals.size else ()):
        kept, flow = retention(delay), signals.reshape(-1, periods).T
        band = np.tile([1, -kept], (periods, 1)).T
        for _ in range(delay[1]):
            flow = dtbtrs(band, flow, uplo="L", diag="U")[0]
        sources = rows - (delay[1] - 1)
        outflow = np.where(sources >= 0, (1 - kept) ** delay[1] * flow[sources].T, 0)
        result[..., position, :] = outflow.reshape(*signals.shape[:-1], -1)
    return result


def centred(signals: Floats) -> Floats:
    return np.asarray(signals - signals.mean(axis=-1, keepdims=True))


def spreads(columns: Floats) -> Floats:
    """The standard deviation of each of (columns, rows). One that never moves gets infinity, and so no gain."""
    found = columns.std(axis=1)
    return np.where(found > 1e-9 * (1 + abs(columns).max(axis=1, initial=0)), found, np.inf)


def fit_gains(columns: Floats, height: Floats, tolls: Floats | float = 0.0) -> tuple[Floats, float]:
    """The gains, none negative, and the constant with which (columns, rows) best give `height`.

    A column's toll is taken off its covariance with `height`, as in the lasso, so a weaker one gives it no gain.
    """
    if not len(columns):
        return np.zeros(0), float(height.mean())
    spread, rows = spreads(columns), len(height)
    standard = centred(columns) / spread[:, None]
    root = np.linalg.cholesky(standard @ standard.T / rows + (_RIDGE + 0.5 / rows) * np.eye(len(columns)))
    moments = np.linalg.solve(root, standard @ (height - height.mean()) / rows - tolls)
    gains = nnls(root.T, moments, maxiter=50 * len(columns))[0] / spread
    return gains, float(height.mean() - gains @ columns.mean(axis=1))


def cross_validated_error(columns: Floats, height: Floats, parts: int = 5) -> float:
    """The mean squared error when each stretch of the rows is given by the gains of the others."""
    squared = 0.0
    for part in np.array_split(np.arange(len(height)), parts):
        gains, constant = fit_gains(np.delete(columns, part, axis=1), np.delete(height, part))
        squared += float(np.sum((gains @ columns[:, part] + constant - height[part]) ** 2))
    return squared / len(height)


def thinned(rows: Rows, most: int) -> Rows:
    """At most so many of the rows, evenly spread. Neighbouring days say much the same."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
