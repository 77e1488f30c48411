"""What a grader reads: values turned into numbers that mean the same for every indicator.

A class position is a value's place among its limits: class k covers k - 1 to k. There are three sets of features:

    worst_first      the worst position, the second worst, the mean, and how far the sample is past the last limit
    each_position    those four, then each indicator's own position
    concentrations   each value scaled from 0 at its ideal to 1 at the end of the table, as in the papers

The first feature of the first two sets holds the rule's class, so a model that reads them is given the rule's answer.
The trainer and the station both call these. Values are a matrix with a column per indicator, NaN where not measured.
"""

from collections.abc import Sequence

import numpy as np

from station_agent.grading.model_details import FeatureSet
from station_agent.grading.rule import class_spans, position
from station_agent.grading.standards import Indicator
from station_agent.models.program import Floats

# The columns that hold the worst position and the distance past the last limit.
WORST, OVERSHOOT = 0, 3

# The worst indicator fills this much of its class. The rest is left for the other indicators to add, and it keeps a
# value on a limit well apart from one just over it.
WORST_SHARE = 0.72

# The last class has no end. Generated samples go this many class widths into it, and spheres know nothing much beyond.
FAMILIAR_WIDTHS = 20


def features(
    kind: FeatureSet, indicators: Sequence[Indicator], values: Floats, typical_positions: Sequence[float] = ()
) -> Floats:
    if kind == "concentrations":
        return _scaled_concentrations(indicators, values)
    places = positions(indicators, values)
    summary = _worst_first(indicators, np.nan_to_num(places))
    if kind == "worst_first":
        return summary
    return np.hstack([summary, np.where(np.isnan(places), typical_positions, places)])


def feature_count(kind: FeatureSet, indicators: int) -> int:
    summary = OVERSHOOT + 1
    return {"concentrations": indicators, "worst_first": summary, "each_position": summary + indicators}[kind]


def positions(indicators: Sequence[Indicator], values: Floats) -> Floats:
    return np.column_stack([position(indicator, values[:, at]) for at, indicator in enumerate(indicators)])


def _worst_first(indicators: Sequence[Indicator], places: Floats) -> Floats:
    """Compute the four summary features of samples whose worst position lies a share f of the way through class k.

    They are k - 1 + WORST_SHARE f; the second worst position / k; the mean position / k; and the number of doublings
    by which the sample is more than FAMILIAR_WIDTHS / 2 class widths past the last limit.
    """
    ordered = np.sort(places, axis=1)
    worst = ordered[:, -1]
    second = ordered[:, -2] if len(indicators) > 1 else worst
    water_class = np.maximum(np.ceil(worst), 1)
    # A value w class widths past the last limit has a position w / (1 + w) past it. This recovers w.
    past = np.minimum((places - [indicator.limit_count for indicator in indicators]).max(axis=1), 1 - 1e-9)
    widths_past = past / (1 - past)
    return np.column_stack(
        [
            water_class - 1 + WORST_SHARE * (worst - water_class + 1),
            second / water_class,
            places.mean(axis=1) / water_class,
            np.log2(np.maximum(2 * widths_past / FAMILIAR_WIDTHS, 1)),
        ]
    )


def _scaled_concentrations(indicators: Sequence[Indicator], values: Floats) -> Floats:
    """The papers' min-max scaling: 0 at the ideal, which for pH is in the middle, and 1 at the end of the table."""
    scaled = np.zeros_like(values)
    for at, indicator in enumerate(indicators):
        for limits, (_, end) in zip(indicator.sides, class_spans(indicator, indicator.limit_count + 1), strict=True):
            scaled[:, at] += np.fmax(limits.sign * (values[:, at] - limits.ideal), 0) / (abs(end - limits.ideal) or 1)
    return scaled
