"""Fitting the response model that `auto` compares plans with."""

import numpy as np

from station_agent.forecasting.features import Layout
from station_agent.forecasting.known import Known
from station_agent.forecasting.response import HALF_LIVES, Response, terms
from station_agent.forecasting.series import Floats

# Which way each driver moves the water. The target may be a depth, so the data decide which way is up.
_DIRECTIONS = {"rain": 1, "evaporation": -1, "pumping": -1}
_LONGEST_MEMORY = {"day": 0.99, "month": 0.9, "year": 0.8}


def fit_response(known: Known, layout: Layout) -> Response:
    """Least squares with first-order autoregressive errors (Cochrane and Orcutt).

    All terms of a driver share a sign, so that more pumping can never raise the water at any lag.
    """
    x, y = terms(known, layout.means, layout.seasons), known.level - layout.level_median
    pairs = np.flatnonzero(~np.isnan(y[1:] + y[:-1]))
    memory = 0.0
    for _ in range(4):
        coefficients = _best_signs(x[pairs + 1] - memory * x[pairs], y[pairs + 1] - memory * y[pairs], known, layout)
        residual = y - x @ coefficients
        slope = np.sum(residual[pairs + 1] * residual[pairs]) / (np.sum(residual[pairs] ** 2) or 1)
        memory = float(np.clip(slope, 0, _LONGEST_MEMORY[known.period]))
    coefficients[len(layout.roles) * len(HALF_LIVES[known.period])] += layout.level_median
    return Response(coefficients.tolist(), memory)


def _best_signs(x: Floats, y: Floats, known: Known, layout: Layout) -> Floats:
    norms = np.sqrt((x * x).sum(axis=0))
    norms[norms < 1e-9] = np.inf
    gram, moments = (x / norms).T @ (x / norms) + np.eye(len(norms)) / len(y), (x / norms).T @ y

    def fitted(directions: Floats) -> Floats:
        signs = np.zeros(len(norms))
        repeated = np.repeat(directions, len(HALF_LIVES[known.period]))
        signs[: len(repeated)] = repeated
        return _signed_fit(gram, moments, signs)

    physical = np.array([_DIRECTIONS.get(role, 0) for role in layout.roles], dtype=float)
    candidates = []
    for up in (1, -1):
        free = fitted(up * physical)[: len(physical) * len(HALF_LIVES[known.period])]
        leaning = np.sign(free.reshape(len(physical), len(HALF_LIVES[known.period])).sum(axis=1))
        candidates.append(fitted(np.where(physical == 0, leaning, up * physical)))
    return np.asarray(max(candidates, key=lambda coefficients: float(coefficients @ moments)) / norms)


def _signed_fit(gram: Floats, moments: Floats, signs: Floats) -> Floats:
    """Drops the term that is furthest on the wrong side of zero until none is. A sign of 0 leaves a term free."""
    kept = np.ones(len(signs), dtype=bool)
    while True:
        coefficients = np.zeros(len(signs))
        coefficients[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept])
        worst = np.argmin(coefficients * signs)
        if coefficients[worst] * signs[worst] >= 0:
            return coefficients
        kept[worst] = False
