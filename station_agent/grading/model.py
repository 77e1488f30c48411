"""Run a trained grader. Its answer stands beside the standard's class and is never bent towards it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from station_agent.errors import InputError
from station_agent.grading.model_details import PROGRAM, GraderDetails, Sphere, damaged, grader_details
from station_agent.grading.model_features import feature_count, features
from station_agent.grading.rule import SCORE_STEP, possible
from station_agent.grading.standards import Indicator, Standard
from station_agent.languages import Text, zh
from station_agent.models.bundle import Bundle, Runtime, load
from station_agent.models.program import Floats

Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

TENDENCIES = {-1: "tending better", 0: "", 1: "tending worse"}
NEAR_AN_END = 0.3  # a score within this share of an end of its class's interval is tending to the next class

# Placing values among their limits makes many temporary arrays; blocks keep them small on a station.
_BLOCK_ROWS = 4096


class ModelGrades(Struct, frozen=True):
    """One entry a sample."""

    model_class: Integers  # 0 where none of the model's indicators was measured
    model_score: Floats  # higher when the water is worse; NaN where the class is 0
    tendency: Integers  # a key of TENDENCIES
    unfamiliar: Booleans  # outside every sphere, or with an input far from all it learnt from; never, for a network


class Grader(Struct, frozen=True):
    bundle: Bundle
    details: GraderDetails

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.details.standard.indicators)

    @property
    def indicators(self) -> tuple[Indicator, ...]:
        return tuple(self.details.standard.indicators.values())

    @property
    def official(self) -> bool:
        """False when it counts an indicator that the official assessment leaves out."""
        return all(indicator.official for indicator in self.indicators)

    def grade(self, values: Mapping[str, ArrayLike]) -> ModelGrades:
        """Grade values given by key, in the standard's units. NaN, or a key left out, means not measured."""
        rows = max((np.size(column) for column in values.values()), default=1)
        matrix = np.empty((rows, len(self.keys)), order="F")
        for at, key in enumerate(self.keys):
            matrix[:, at] = values.get(key, np.nan)
        return self.grade_rows(matrix)

    def grade_rows(self, values: Floats) -> ModelGrades:
        """Grade a matrix with a row for each sample and a column for each of `keys`."""
        count = len(values)
        grades = ModelGrades(
            np.zeros(count, np.int64), np.full(count, np.nan), np.zeros(count, np.int64), np.zeros(count, np.bool_)
        )
        measured = np.column_stack([possible(each, values[:, at]) for at, each in enumerate(self.indicators)])
        gradable = np.flatnonzero(measured.any(axis=1))
        for start in range(0, len(gradable), _BLOCK_ROWS):
            rows = gradable[start : start + _BLOCK_ROWS]
            self._grade_block(np.asfortranarray(np.where(measured[rows], values[rows], np.nan)), grades, rows)
        return grades

    def _grade_block(self, values: Floats, grades: ModelGrades, rows: Integers) -> None:
        details = self.details
        inputs = features(details.features, self.indicators, values, details.typical_positions)
        outputs = self.bundle.run(PROGRAM, inputs)
        if details.spheres:
            chosen, scores, outside = _by_spheres(details.spheres, outputs[:, :-1], outputs[:, -1])
            grades.unfamiliar[rows] = outside | self._far_from_seen(values)
        else:
            scores = outputs[:, 0]
            cuts = [(better.high + worse.low) / 2 for better, worse in pairwise(details.intervals)]
            chosen = np.searchsorted(cuts, scores)
        classes, low, high = np.array([(each.water_class, each.low, each.high) for each in details.intervals])[chosen].T
        near = NEAR_AN_END * (high - low)
        worsening = (scores > high - near) & (classes < details.standard.worst_class)
        improving = (scores < low + near) & (classes > 1)
        grades.model_class[rows] = classes
        grades.model_score[rows] = scores
        grades.tendency[rows] = worsening.astype(np.int64) - improving

    def _far_from_seen(self, values: Floats) -> Booleans:
        """Which samples have a measured input outside all of its familiar spans."""
        far = np.zeros(len(values), np.bool_)
        for key, column in zip(self.keys, values.T, strict=True):
            if familiar := self.details.familiar.get(key):
                low, high = np.array(familiar.spans).T
                far |= ((column[:, None] < low) | (column[:, None] > high)).all(axis=1)
        return far


def load_grader(bundle: Bundle, standard: Standard | None = None) -> Grader:
    """Open a bundle as a grader. Refuses another kind, and one made for another standard, water body or limits."""
    details = grader_details(bundle.manifest, standard)
    width = feature_count(details.features, len(details.standard.indicators))
    if not bundle.has_program(PROGRAM, width, len(details.spheres) + 1):
        raise damaged(bundle.manifest.name, Text("its program does not match its manifest", "程序与清单不符"))
    return Grader(bundle, details)


def read_grader(path: Path, standard: Standard | None = None, runtime: Runtime | None = None) -> Grader:
    """Open a bundle's file as a grader. A refusal names the file."""
    bundle = load(path, runtime)
    try:
        return load_grader(bundle, standard)
    except InputError as error:
        raise InputError(Text(f"{path}: {error}", f"{path}：{zh(error)}")) from None


def indicator_weights(grader: Grader, values: Mapping[str, ArrayLike]) -> dict[str, float]:
    """Each indicator's share of the score on these samples: how far the score moves when it is at its ideal."""
    scores = grader.grade(values).model_score
    moves = np.zeros(len(grader.keys))
    for at, indicator in enumerate(grader.indicators):
        if indicator.key in values:
            ideal = np.asarray(values[indicator.key]) * 0 + indicator.sides[0].ideal
            moves[at] = np.nansum(abs(scores - grader.grade({**values, indicator.key: ideal}).model_score))
    shares = moves / moves.sum() if moves.any() else np.full(len(moves), 1 / len(moves))
    return dict(zip(grader.keys, shares.tolist(), strict=True))


def deepest_sphere(similarity: Floats, centre_norm: Floats, surface: Floats) -> tuple[Integers, Booleans]:
    """The sphere each sample is deepest in, by distance over radius, and whether it is outside them all.

    Spheres lie along the last axis, best class first.
    """
    outside = np.asarray((similarity < surface).all(axis=-1))
    depth = (1 - 2 * similarity + centre_norm) / (1 - 2 * surface + centre_norm)
    # Far from everything the kernel's distances all level off, and the widest sphere would win, even class I's.
    # Similarity still tells which is nearest; where that too has run out, the tie goes to the worst class.
    nearest = similarity.shape[-1] - 1 - (similarity / surface)[..., ::-1].argmax(axis=-1)
    return np.where(outside, nearest, depth.argmin(axis=-1)), outside


def _by_spheres(spheres: Sequence[Sphere], similarity: Floats, trend: Floats) -> tuple[Integers, Floats, Booleans]:
    """Each sample's sphere, its score, and whether it is outside them all.

    In class k the score is k - 0.5 + arctan(z) / pi, where z is the sample's trend in standard deviations from the
    mean trend of that class's training samples.
    """
    classes, centre_norm, surface, mean, spread = np.array(
        [(each.water_class, each.centre_norm, each.surface, each.trend_mean, each.trend_spread) for each in spheres]
    ).T
    chosen, outside = deepest_sphere(similarity, centre_norm, surface)
    within_class = 0.5 + np.arctan((trend - mean[chosen]) / spread[chosen]) / np.pi
    return chosen, classes[chosen] - 1 + np.maximum(within_class, SCORE_STEP), outside
