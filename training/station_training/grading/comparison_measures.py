"""The KHA-BP paper's two measures of a grading method, discrimination and stability, from its scores alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from station_agent.models.program import Floats

RESAMPLES = 25  # random draws of the samples, as in the paper
RESAMPLE_SHARE = 0.8  # of the samples, in each draw


def discrimination(scores: Floats) -> float:
    """The length of the line through the sorted scores, rescaled to 0..m, over that of a straight line.

        D = sum of sqrt(step² + 1) / sqrt(m² + (m - 1)²), over the steps between neighbours among m scores

    It is 1 for evenly spaced scores and nears the square root of 2 as they part into groups. NaN if all are equal.
    """
    count, spread = len(scores), np.ptp(scores)
    if not spread:
        return np.nan
    steps = np.diff(np.sort(scores)) * count / spread
    return float(np.hypot(steps, 1).sum() / np.hypot(count, count - 1))


def consensus_ranks(scores: Floats) -> Floats:
    """The ranks of the sum of the methods' ranks. `scores` is methods x samples; rank 1 is the best water."""
    return np.asarray(rankdata(rankdata(scores, axis=1).sum(axis=0)), float)


def stability(scores: Floats, voters: NDArray[np.bool_]) -> Floats:
    """Each method's Spearman correlation with the consensus of the `voters`. NaN where either has no order."""
    ranks, consensus = rankdata(scores, axis=1), consensus_ranks(scores[voters])
    ranks, consensus = ranks - ranks.mean(axis=1, keepdims=True), consensus - consensus.mean()
    with np.errstate(invalid="ignore"):
        return np.asarray(ranks @ consensus / np.sqrt((ranks**2).sum(axis=1) * (consensus**2).sum()))


def resampled_stability(scores: Floats, voters: NDArray[np.bool_], seed: int) -> Floats:
    """Methods x resamples: the stability on random draws of the samples, without replacement."""
    generator, count = np.random.default_rng(seed), scores.shape[1]
    draws = (generator.choice(count, round(RESAMPLE_SHARE * count), replace=False) for _ in range(RESAMPLES))
    return np.column_stack([stability(scores[:, draw], voters) for draw in draws])
