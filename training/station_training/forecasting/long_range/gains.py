"""The linear part of the hydrological model: signals through delays, and their gains by non-negative least squares."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs
from scipy.optimize import nnls
from scipy.sparse import csr_array

from station_agent.forecasting.long_range.hydrology import Delay, retention
from station_agent.forecasting.series import Floats

Rows = NDArray[np.intp]

_RIDGE = 0.01  # on standardised columns; it spreads a gain over neighbouring delays


def delayed(signals: Floats, delays: Sequence[Delay], rows: Rows) -> Floats:
    """Centred (..., periods) signals through each delay, as (..., delays, rows). `rows` must rise.

    A swarm spends most of its time here, so the reservoirs are stepped from row to row, not period by period.
    With k their retention, g the periods since the row before, and a the age of each of those periods' inflows:

        first[row]  = k^g first[before]  + sum of k^a inflow
        second[row] = k^g second[before] + sum of a k^(a-1) inflow + g k^(g-1) first[before]

    That is a banded system of equations. LAPACK solves it as fast as scipy.signal, which takes a second to import.
    """
    result = np.zeros((*signals.shape[:-1], len(delays), len(rows)))
    if not signals.size:
        return result
    periods, gaps = np.arange(rows[-1] + 1), np.diff(rows, prepend=-1)
    inflow = np.ascontiguousarray(signals.reshape(-1, signals.shape[-1])[:, : len(periods)].T)
    ages, lags = np.repeat(rows, gaps) - periods, np.arange(gaps.max() + 1)
    since_before = csr_array((np.ones(len(periods)), periods, np.append(0, rows + 1)))
    band = np.ones((2, len(rows)), order="F")
    for position, delay in enumerate(delays):
        kept = retention(delay)
        left = kept**lags
        since_before.data, band[1, :-1] = left[ages], -left[gaps[1:]]
        flow = dtbtrs(band, since_before @ inflow, uplo="L", diag="U")[0]
        if delay[1] == 2:
            passed_on = lags * left[lags - 1]
            since_before.data = passed_on[ages]
            arriving = since_before @ inflow
            arriving[1:] += passed_on[gaps[1:], None] * flow[:-1]
            flow = dtbtrs(band, arriving, uplo="L", diag="U")[0]
        result[..., position, :] = (1 - kept) ** delay[1] * flow.T.reshape(*signals.shape[:-1], -1)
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
