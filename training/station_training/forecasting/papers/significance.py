"""Whether one forecaster's lead over another is more than luck (Diebold and Mariano 1995).

With d the difference of their squared errors at each of n test values:

    t = mean(d) / sqrt(V / n)

V is the variance of d plus twice its autocovariances, weighted down to zero past lag L (Newey and West 1987), because
neighbouring errors are alike. L is the horizon less one, or the cube root of n if that is more.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

_CHANCE = 0.05  # two-sided, since the leader is chosen after the results are known


def leads_clearly(leader: Sequence[float], rival: Sequence[float], observed: Sequence[float], horizon: int) -> bool:
    gains = np.subtract(rival, observed) ** 2 - np.subtract(leader, observed) ** 2
    count, centred = len(gains), gains - gains.mean()
    independent = count // horizon  # forecasts whose periods overlap share their errors
    if independent < 3 or gains.mean() <= 0:
        return False
    lags = min(max(horizon - 1, int(count ** (1 / 3))), count - 1)
    covariances = (2 * (1 - lag / (lags + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, lags + 1))
    variance = (centred @ centred + sum(covariances)) / count
    if variance <= 0:  # the same gain at every value
        return True
    return bool(2 * stdtr(independent - 1, -gains.mean() / np.sqrt(variance / count)) < _CHANCE)
