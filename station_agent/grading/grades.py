"""The rule applied to every row of results."""

from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.grading import rule
from station_agent.grading.results import Results

_verdict = lru_cache(8192)(rule.verdict)


class Grades(Struct, kw_only=True):
    classes: NDArray[np.int64]  # 0 where there is nothing to grade
    classes_at_worst: NDArray[np.int64]
    scores: NDArray[np.float64]  # the worst position; NaN where there is nothing to grade
    verdicts: list[rule.Verdict]  # the distinct ones
    verdict_of_row: NDArray[np.intp]

    def verdict(self, row: int) -> rule.Verdict:
        return self.verdicts[int(self.verdict_of_row[row])]


def grade_samples(samples: Results) -> Grades:
    # Rows repeat a few patterns of classes, so the rule is asked once for each pattern.
    classes = np.ascontiguousarray(classes_at(samples.positions), np.uint8)
    padded = np.pad(classes, ((0, 0), (0, -classes.shape[1] % 8)))
    codes = padded.view(np.uint64 if padded.shape[1] == 8 else f"V{padded.shape[1]}")  # numbers sort quicker
    patterns, verdict_of_row = np.unique(codes.ravel(), return_inverse=True)
    keys = samples.keys
    verdicts = [
        _verdict(keys, bytes(pattern[: len(keys)])) for pattern in patterns.view(f"V{padded.shape[1]}").tolist()
    ]
    return Grades(
        classes=np.array([verdict.water_class for verdict in verdicts], np.int64)[verdict_of_row],
        classes_at_worst=classes_at(np.fmax.reduce(samples.worst_positions, axis=1)),
        scores=np.fmax.reduce(samples.positions, axis=1),
        verdicts=verdicts,
        verdict_of_row=verdict_of_row,
    )


def classes_at(positions: NDArray[np.float64]) -> NDArray[np.int64]:
    """`rule.class_at`, several times quicker on an array. 0 where the position is NaN."""
    return np.asarray(np.fmax(np.ceil(positions) + (positions == 0), 0), np.int64)
