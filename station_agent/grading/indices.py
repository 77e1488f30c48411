"""Two composite indices of a single sample, which are reported beside the standard's class and never replace it.

Fuzzy evaluation: an indicator's membership of a class is a triangle that peaks on that class's limit, and its weight is
its value over the mean of its limits. The class is the one with the largest weighted membership, the worse on a tie.

Nemerow: classes I to V score 0, 1, 3, 6 and 10, and F = sqrt((mean² + max²) / 2). Bacteria are not scored.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.grading.grades import classes_at
from station_agent.grading.results import Results
from station_agent.grading.standards import Indicator

NEMEROW_GRADES = ("excellent", "good", "fair", "poor", "very poor")
_NEMEROW_BANDS = (0.80, 2.50, 4.25, 7.20)
_NEMEROW_POINTS = (0.0, 1.0, 3.0, 6.0, 10.0)  # for classes I to V
_BACTERIAL = ("total_coliform", "faecal_coliform", "colony_count")
_LARGEST_EXCEEDANCE = 1e6  # no oxygen at all would otherwise weigh infinitely


class Fuzzy(Struct):
    classes: NDArray[np.int64]  # the class with the largest membership; 0 where there is nothing to grade
    scores: NDArray[np.float64]  # the mean class, weighted by membership
    weights: NDArray[np.float64]  # rows x indicators; each row sums to 1


class Nemerow(Struct):
    values: NDArray[np.float64]  # F, from 0 to 10; NaN where there is nothing to grade
    grades: NDArray[np.int64]  # 1 (excellent) to 5 (very poor); 0 where there is nothing to grade
    bacterial_classes: NDArray[np.int64]  # reported after the grade; 0 where no bacteria were counted


def fuzzy(samples: Results) -> Fuzzy:
    """Fuzzy comprehensive evaluation: triangular memberships that peak on the class limits, weighted by exceedance."""
    measured = ~np.isnan(samples.values)
    exceedance = np.column_stack(
        [_exceedance(*pair) for pair in zip(samples.indicators, samples.values.T, strict=True)]
    )
    weights = np.where(measured, exceedance, 0.0)
    weights = np.where(weights.any(axis=1, keepdims=True), weights, measured)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    # Positions are linear between limits, so a triangle on the limits is a triangle of unit half-width on positions.
    places = np.nan_to_num(samples.positions).clip(min=1)
    classes = np.arange(1, samples.standard.worst_class + 1)
    membership = np.column_stack([(weights * (1 - abs(places - peak)).clip(min=0)).sum(axis=1) for peak in classes])
    likeliest = classes[-1] - membership.round(12)[:, ::-1].argmax(axis=1)  # a tie goes to the worse class
    graded = measured.any(axis=1)
    return Fuzzy(np.where(graded, likeliest, 0), np.where(graded, membership @ classes, np.nan), weights)


def nemerow(samples: Results) -> Nemerow:
    """The F value of GB/T 14848-93: the root mean square of the mean and the largest of the indicators' points."""
    classes = classes_at(samples.positions)
    bacterial = np.array([indicator.key in _BACTERIAL for indicator in samples.indicators])
    scored = np.where(bacterial, 0, classes)
    points = np.array([0.0, *_NEMEROW_POINTS])[scored.clip(max=len(_NEMEROW_POINTS))]
    counts = np.count_nonzero(scored, axis=1)
    values = np.sqrt(((points.sum(axis=1) / counts.clip(min=1)) ** 2 + points.max(axis=1) ** 2) / 2)
    return Nemerow(
        np.where(counts > 0, values, np.nan),
        np.where(counts > 0, np.searchsorted(_NEMEROW_BANDS, values, side="right") + 1, 0),
        np.where(bacterial, classes, 0).max(axis=1),
    )


def _exceedance(indicator: Indicator, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A value over the mean of its limits; the inverse for a minimum, and measured from the middle for a range."""
    limits = indicator.sides[0]
    if len(indicator.sides) == 1 and limits.sign < 0 and min(limits.values) > 0:
        typical = float(np.mean(limits.values))
        return np.asarray(typical / values.clip(min=typical / _LARGEST_EXCEEDANCE))
    ratios = [
        side.sign * (values - side.ideal) / (abs(float(np.mean(side.values)) - side.ideal) or 1.0)
        for side in indicator.sides
    ]
    return np.asarray(np.max(ratios, axis=0).clip(min=0))
