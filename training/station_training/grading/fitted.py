"""What the networks and the spheres have in common: the composite that they learn, and what they hand back."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.grading.model_details import GraderDetails
from station_agent.grading.model_features import WORST_SHARE, features
from station_agent.models.program import Floats, Program

# The composite score of a class k sample lies this far inside k - 1 to k, which is the error a network may make.
MARGIN = 0.02
_OTHERS_SHARE = 1 - 2 * MARGIN - WORST_SHARE


class Fitted(Struct, frozen=True, kw_only=True):
    program: Program
    details: GraderDetails
    structure: str  # for people: the network's layers, or the spheres' settings
    arrays: dict[str, NDArray[Any]] = {}
    search_history: list[float] = []
    training_history: list[float] = []


def inputs_of(details: GraderDetails, values: Floats) -> Floats:
    return features(details.features, tuple(details.standard.indicators.values()), values, details.typical_positions)


def composite_weights(width: int) -> Floats:
    """Class positions times these, plus MARGIN, are the composite: the worst, the second worst and the mean of all."""
    return np.pad([1, _OTHERS_SHARE / 2, _OTHERS_SHARE / 2], (0, width - 3))
