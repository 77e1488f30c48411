"""How one set of classes compares with another."""

import numpy as np
from msgspec import Struct

from station_agent.grading.model import Integers
from station_agent.grading.standards import Standard


class Agreement(Struct, frozen=True):
    samples: int
    agreement: float  # the share given the same class
    within_one: float
    bad_samples: int  # worse than the standard's last acceptable class
    bad_passed: int  # those of them that were given an acceptable class
    bad_called_acceptable: float | None  # a share of the bad samples; None when there are none
    confusion: list[list[int]]  # a row for each true class, a column for each answer

    @property
    def agreeing(self) -> int:
        """How many samples were given the same class."""
        return round(self.agreement * self.samples)


def agreement(standard: Standard, truth: Integers, answers: Integers) -> Agreement:
    count = standard.worst_class
    bad = truth > standard.acceptable
    passed = answers[bad] <= standard.acceptable
    return Agreement(
        samples=len(truth),
        agreement=float(np.mean(truth == answers)),
        within_one=float(np.mean(abs(truth - answers) <= 1)),
        bad_samples=int(bad.sum()),
        bad_passed=int(passed.sum()),
        bad_called_acceptable=float(passed.mean()) if bad.any() else None,
        confusion=np.bincount((truth - 1) * count + answers - 1, minlength=count**2).reshape(count, count).tolist(),
    )
