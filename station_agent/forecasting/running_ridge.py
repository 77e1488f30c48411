"""Running sums, means and regressions, in which no row depends on a later one.

Half-lives are in rows: a value that is one half-life old counts half. A half-life of 0 keeps only the present row.
"""

import numpy as np

from station_agent.forecasting.known import lagged
from station_agent.forecasting.series import Floats


def fading_sum(values: Floats, half_life: float) -> Floats:
    """The exponentially weighted sum down the rows: s[t] = values[t] + k * s[t-1], with k = 0.5 ** (1 / half_life).

    Doubling the stride computes it in log(rows) array operations instead of a loop over the rows.
    """
    total = np.array(values, dtype=np.float64)
    stride, kept = 1, 0.5 ** (1 / half_life) if half_life else 0.0
    while stride < len(total) and kept > 1e-18:
        total[stride:] += kept * total[:-stride]
        stride, kept = 2 * stride, kept * kept
    return total


def fading_mean(values: Floats, half_life: float, start: float = 0.0) -> Floats:
    """The exponential mean of values without gaps: m[t] = k * m[t-1] + (1 - k) * values[t], beginning at `start`."""
    share = 1 - 0.5 ** (1 / half_life) if half_life else 1.0
    return start + share * fading_sum(values - start, half_life)


def verified(outcomes: Floats) -> Floats:
    """Moves (rows, horizon, ...) outcomes from the row that issued each forecast to the row that verifies it."""
    return np.stack([lagged(outcomes[:, step], step + 1) for step in range(outcomes.shape[1])], axis=1)


def recent_mean(values: Floats, half_life: float, prior: float | Floats, prior_count: float) -> Floats:
    """The exponential mean of values with gaps. `prior` always counts as `prior_count` values more."""
    count = fading_sum(~np.isnan(values) * 1.0, half_life)
    return (fading_sum(np.nan_to_num(values), half_life) + prior * prior_count) / (count + prior_count)


def typical_change(change: Floats, half_life: float, fallback: float) -> Floats:
    """The recent root mean square of the verified changes, as (rows, horizon).

    It starts from a random walk whose step is `fallback`. A change counts as 20 times that walk's at most, so a single
    wild value cannot inflate it.
    """
    random_walk = fallback**2 * np.arange(1, change.shape[1] + 1)
    return np.sqrt(recent_mean(np.minimum(verified(change) ** 2, 400 * random_walk), half_life, random_walk, 2))


def running_ridge(
    x: Floats, y: Floats, *, penalty: Floats, half_life: float, refit_every: int, weights: Floats | float = 1.0
) -> Floats:
    """Predicts (rows, horizon) outcomes `y` by ridge regression on the rows whose outcome has arrived.

    Every `refit_every` rows, the coefficients b are those that minimise

        sum over verified rows of weight * 0.5 ** (age / half_life) * (y - x . b) ** 2  +  sum(penalty * b ** 2)

    `x` should be standardised; a column's penalty grows with its mean square, should that pass 1. Horizons are fitted
    in groups (1, 2 to 3, 4 to 7 and so on), and those after the first half as often. Outcomes further ahead overlap
    more and so say less, so a group's penalty is multiplied by its mean horizon.
    """
    predicted = np.zeros_like(y)
    first = 0
    while first < y.shape[1]:
        last = min(2 * first + 1, y.shape[1])
        present = ~np.isnan(y[:, first:last]).all(axis=1)
        predicted[:, first:last] = _running_ridge(
            x,
            np.nan_to_num(y[:, first:last]),
            np.where(present, weights, 0.0),
            penalty * (first + 1 + last) / 2,
            half_life,
            refit_every * (2 if first else 1),
            wait=last,
        )
        first = last
    return predicted


def _running_ridge(
    x: Floats, y: Floats, weights: Floats, penalty: Floats, half_life: float, block: int, wait: int
) -> Floats:
    """One group of horizons. It learns from `block` rows at a time, whose outcomes all arrive `wait` rows later."""
    predicted = np.zeros_like(y)
    width = x.shape[1]
    both = np.hstack([x, y])
    moments, count = np.zeros((width, both.shape[1])), 0.0
    ages = 0.5 ** (np.arange(block)[::-1] / half_life)
    kept, diagonal = 0.5 ** (block / half_life), np.diag_indices(width)
    coefficients = np.zeros((width, y.shape[1]))
    for end in range(block, len(x) - wait + 1, block):
        weight = weights[end - block : end] * ages
        if added := weight.sum():
            rows = both[end - block : end]
            moments *= kept
            moments += (rows[:, :width].T * weight) @ rows
            count = kept * count + added
            gram = moments[:, :width].copy()
            gram[diagonal] += penalty * np.maximum(1, gram[diagonal] / count)
            coefficients[:] = np.linalg.solve(gram, moments[:, width:])
        issued = slice(end - 1 + wait, end - 1 + wait + block)
        predicted[issued] = x[issued] @ coefficients
    return predicted
