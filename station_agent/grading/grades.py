"""The rule applied to every row of results."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.grading import rule
from station_agent.grading.results import Results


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
    patterns, verdict_of_row = np.unique(classes.view(f"V{classes.shape[1]}").ravel(), return_inverse=True)
    keys = samples.keys
    verdicts = [rule.verdict(keys, pattern) for pattern in patterns.tolist()]
    return Grades(
        classes=np.array([verdict.water_class for verdict in verdicts], np.int64)[verdict_of_row],
        classes_at_worst=classes_at(np.fmax.reduce(samples.worst_positions, axis=1)),
        scores=np.fmax.reduce(samples.positions, axis=1),
        verdicts=verdicts,
        verdict_of_row=verdict_of_row,
    )


def classes_at(positions: NDArray[np.float64]) -> NDArray[np.int64]:
    """0 where the position is NaN."""
    known = ~np.isnan(positions)
    return np.asarray(rule.class_at(np.where(known, positions, 0.0)) * known, np.int64)
