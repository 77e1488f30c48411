"""Each forecast's distribution, from the errors of the verified ones.

Errors are divided by a prediction of their size, because a day after heavy rain is much harder than a dry one. The
quantiles of those ratios give the shape, and a feedback on the misses holds the 90% interval at 90%.
"""

import numpy as np

from station_agent.forecasting.known import Known, seasonal_terms
from station_agent.forecasting.memory import recent_mean, running_ridge, typical_change, verified
from station_agent.forecasting.message import LOWER, PROBABILITIES, UPPER
from station_agent.forecasting.series import Floats

# Student's t with 4 degrees of freedom, whose mean size is 1: the shape assumed until errors have been seen.
_PRIOR_SHAPE = np.array([-3.747, -2.132, -1.190, -0.569, 0.0, 0.569, 1.190, 2.132, 3.747])
_PRIOR_COUNT = 20
_WINDOW = 730
_MISS_RATE = 1 - (PROBABILITIES[UPPER] - PROBABILITIES[LOWER])
_FEEDBACK = 0.03


def quantiles(known: Known, values: Floats, tested: Floats, rain: Floats, usual_change: float) -> Floats:
    """(rows, horizon, PROBABILITIES). `tested` is `values` with NaN in the rows that the weights were fitted on."""
    errors = known.later() - tested
    size = _error_size(known, values, errors, rain, usual_change)
    ratios = verified(errors / size)
    shape = _shape(ratios, refit_every=14 if known.period == "day" else 1)
    # The interval always holds the forecast itself, however one-sided the errors have been.
    shape[:, :, : LOWER + 1] = np.minimum(shape[:, :, : LOWER + 1], -0.1)
    shape[:, :, UPPER:] = np.maximum(shape[:, :, UPPER:], 0.1)
    widths = size * _stretch(errors / size, shape)
    return np.asarray(values[:, :, None] + np.sort(shape, axis=2) * widths[:, :, None])


def _error_size(known: Known, values: Floats, errors: Floats, rain: Floats, usual_change: float) -> Floats:
    change = known.later() - known.level[:, None]
    typical = typical_change(change, 365, usual_change)
    sizes = np.minimum(abs(errors), 100 * typical)
    usual = recent_mean(verified(sizes), 365, 0.7 * typical, 3)
    last_errors = np.minimum(verified(sizes)[:, 0] / usual[:, 0], 10)
    last_changes = np.minimum(verified(abs(change))[:, 0] / typical[:, 0], 10)
    moves = np.nan_to_num(values - known.level[:, None])[:, [0, -1]] / typical[:, [0, -1]]
    signs = [
        *(np.log(recent_mean(last_errors, half_life, 1.0, 0.5) + 0.1) for half_life in (1, 7, 30)),
        np.log(recent_mean(last_changes, 2, 0.6, 0.2) + 0.1),
        np.log1p(3 * np.maximum(moves, 0)),
        np.log1p(3 * np.maximum(-moves, 0)),
        np.log1p(rain),
        np.arcsinh(rain / 4),
        seasonal_terms(known.index, known.period, int(known.period != "year")),
    ]
    x = np.column_stack(signs)
    outcome = np.log(sizes / usual + 0.2)
    refit_every = 14 if known.period == "day" else 1
    harder = running_ridge(x, outcome, penalty=np.full(x.shape[1], 8.0), half_life=730, refit_every=refit_every)
    return np.asarray(usual * np.exp(np.clip(1.2 * harder, -2.5, 3)))


def _shape(ratios: Floats, refit_every: int) -> Floats:
    rows, horizon = ratios.shape
    shape = np.empty((rows, horizon, len(PROBABILITIES)))
    current = np.tile(_PRIOR_SHAPE, (horizon, 1))
    for start in range(0, rows, refit_every):
        window = np.sort(ratios[max(0, start + 1 - _WINDOW) : start + 1].T, axis=1)
        counts = (~np.isnan(window)).sum(axis=1, keepdims=True)
        # A long outage empties the window; the last shape then stands.
        ranks = np.clip(np.round((counts + 1) * np.array(PROBABILITIES)) - 1, 0, np.maximum(counts - 1, 0))
        seen = np.nan_to_num(np.take_along_axis(window, ranks.astype(int), axis=1))
        current = np.where(counts > 0, (counts * seen + _PRIOR_COUNT * _PRIOR_SHAPE) / (counts + _PRIOR_COUNT), current)
        shape[start : start + refit_every] = current
    return shape


def _stretch(ratios: Floats, shape: Floats) -> Floats:
    """Widens after each verified miss and narrows a little after each hit (adaptive conformal inference)."""
    needed = np.maximum(ratios / shape[:, :, LOWER], ratios / shape[:, :, UPPER])
    stretch = np.empty_like(ratios)
    for step in range(ratios.shape[1]):
        gain = _FEEDBACK / np.sqrt(step + 1)
        miss, hit = float(np.exp(gain * (1 - _MISS_RATE))), float(np.exp(-gain * _MISS_RATE))
        used = [1.0] * (step + 1)
        for issued, need in enumerate(needed[:, step].tolist()):
            factor = miss if need > used[issued] else hit if need >= 0 else 1.0
            used.append(min(max(used[-1] * factor, 0.3), 5.0))
        stretch[:, step] = used[: len(ratios)]
    return stretch
