"""The composite score that graders made from the limits learn, and what every method hands back.

For a sample whose worst class position lies a share f of the way through class k:

    composite = k - 1 + MARGIN + WORST_SHARE f + 0.12 (second worst position / k) + 0.12 (mean position / k)

The shares are this project's choice. They keep the score within k - 1 to k, so the rule's class can be read off it.
"""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.grading.model_details import GraderDetails
from station_agent.grading.model_features import WORST_SHARE, features
from station_agent.models.program import Floats, Program

# The composite score of a class k sample lies this far inside k - 1 to k, which is the error a network may make.
MARGIN = 0.02
_OTHERS_SHARE = 1 - 2 * MARGIN - WORST_SHARE  # 0.24, split between the second worst and the mean


class Fitted(Struct, frozen=True, kw_only=True):
    program: Program
    details: GraderDetails
    structure: str  # for people: the network's layers, or the spheres' settings
    arrays: dict[str, NDArray[Any]] = {}
    search_history: list[float] = []
    training_history: list[float] = []


def inputs_of(details: GraderDetails, values: Floats) -> Floats:
    """What the model reads for these measured values."""
    return features(details.features, tuple(details.standard.indicators.values()), values, details.typical_positions)


def composite_weights(width: int) -> Floats:
    """The composite's weight on each of a model's `width` inputs. Only the first three count."""
    return np.pad([1, _OTHERS_SHARE / 2, _OTHERS_SHARE / 2], (0, width - 3))
