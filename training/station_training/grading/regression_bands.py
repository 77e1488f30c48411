"""Where a soft sensor's line and interval hold: its errors in bands from the lowest estimates to the highest.

One figure for all samples hides the top of the range, where there are few of them and where the limits usually lie.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct
from scipy.special import bdtr

from station_agent.grading.model import Booleans
from station_agent.models.program import Floats

FEWEST_IN_A_BAND = 15
_CUTS = (0.5, 0.25, 0.75, 0.9, 0.98)  # quantiles of the estimate; each is used if it leaves enough samples either side
_LEAST_COVERAGE = 0.9  # of a 95% interval; it must also be lower than chance explains
_CHANCE = 0.05
_MOST_BIAS = 0.5  # a band's mean error, as a share of the whole fit's RMSE; it must also be over three standard errors


class Band(Struct, frozen=True, kw_only=True):
    low: float  # its lowest and highest estimate
    high: float
    samples: int
    bias: float  # the mean of measured less estimated
    errors: tuple[float, float]  # the middle 95% of those differences
    coverage: float  # the share of samples inside the prediction interval
    line_is_off: bool
    too_narrow: bool

    @property
    def holds(self) -> bool:
        return not (self.line_is_off or self.too_narrow)


def bands_of(estimated: Floats, measured: Floats, inside: Booleans, confidence: float) -> list[Band]:
    """Judge each band. `inside` marks the samples within their interval. Empty if there are too few for two bands."""
    edges = [-np.inf, np.inf]
    for cut in np.quantile(estimated, _CUTS).tolist():
        tried = sorted([*edges, cut])
        if all(((low < estimated) & (estimated <= high)).sum() >= FEWEST_IN_A_BAND for low, high in pairwise(tried)):
            edges = tried
    if len(edges) == 2:
        return []
    errors = np.where(np.isclose(measured, estimated), 0.0, measured - estimated)  # an exact line has only rounding
    rmse = float(np.sqrt(np.mean(errors**2)))
    members = [(low < estimated) & (estimated <= high) for low, high in pairwise(edges)]
    return [_band(estimated[rows], errors[rows], inside[rows], rmse, confidence) for rows in members]


def _band(estimated: Floats, errors: Floats, inside: Booleans, rmse: float, confidence: float) -> Band:
    count, bias = len(errors), float(errors.mean())
    lowest, highest = np.quantile(errors, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
    return Band(
        low=float(estimated.min()),
        high=float(estimated.max()),
        samples=count,
        bias=bias,
        errors=(lowest, highest),
        coverage=float(inside.mean()),
        line_is_off=bool(abs(bias) > max(_MOST_BIAS * rmse, 3 * errors.std(ddof=1) / np.sqrt(count))),
        too_narrow=bool(inside.mean() < _LEAST_COVERAGE and bdtr(inside.sum(), count, confidence) < _CHANCE),
    )
