"""Brain storm optimisation (Shi 2011).

The points, called ideas, are grouped by k-means, and each cluster's best idea is its leader. With p the share of the
run that is over, each idea is challenged by

    basis + NOISE logistic(STEEPNESS (0.5 - p)) rand normal(0, 1)

and replaced if that scores better. The basis is an idea from one cluster, or a random blend t a + (1 - t) b of two.
Unlike in the paper, an iteration runs one round of k-means from the last centres, and those two may share a cluster.
"""

import numpy as np

from station_agent.models.program import Floats
from station_training.optimizers.search import Indices, Search

CLUSTERS = 5
REPLACE_A_LEADER = 0.2  # the chance, each iteration, that a random point stands in for one leader
FROM_ONE_CLUSTER = 0.8  # the chance that a basis is one idea, not a blend of two
LEADER_OF_ONE = 0.4  # the chance that this one idea is its cluster's leader
LEADERS_OF_TWO = 0.5  # the chance that a blend is of two leaders
# How fast the noise fades at mid-run. The paper has logistic((iterations / 2 - iteration) / 20) over 500 iterations,
# and shorter runs keep that shape.
STEEPNESS = 500 / 20
NOISE = 0.1  # its size at the start, as a share of the range


def run(search: Search) -> None:
    ideas, scores = search.start()
    centres = ideas[:CLUSTERS].copy()
    for progress in search.progress():
        labels = _cluster(ideas, centres)
        size = NOISE / (1 + np.exp(STEEPNESS * (progress - 0.5))) * search.rng.random((search.population, 1))
        proposals = _combine(search, ideas, scores, labels) + size * search.rng.standard_normal(search.shape)
        search.keep_better(ideas, scores, proposals, search.evaluate(proposals))


def _cluster(ideas: Floats, centres: Floats) -> Indices:
    """One round of k-means, moving `centres` in place. Ideas change slowly, so one round an iteration keeps up."""
    labels: Indices = ((centres**2).sum(axis=1) - 2 * ideas @ centres.T).argmin(axis=1)
    membership = labels == np.arange(len(centres))[:, None]
    sizes = membership.sum(axis=1, keepdims=True)
    # A cluster that has emptied starts again at an idea.
    centres[:] = np.where(sizes, membership @ ideas / np.maximum(sizes, 1), ideas[: len(centres)])
    return labels


def _combine(search: Search, ideas: Floats, scores: Floats, labels: Indices) -> Floats:
    """For each new idea, its basis: a leader or member of one cluster, or a blend from two."""
    leaders = ideas[np.where(labels == np.arange(CLUSTERS)[:, None], scores, np.inf).argmin(axis=1)]
    if search.rng.random() < REPLACE_A_LEADER:
        leaders[search.rng.integers(CLUSTERS)] = search.rng.random(search.shape[1])
    pool = np.vstack([ideas, leaders])
    source, role, share = search.rng.random((3, search.population))
    single = source < FROM_ONE_CLUSTER
    led = role < np.where(single, LEADER_OF_ONE, LEADERS_OF_TWO)
    # Drawing an idea at random draws its cluster in proportion to its size, as the paper asks.
    first, second = (pool[np.where(led, len(ideas) + labels[i], i)] for i in (search.anyone(), search.anyone()))
    basis: Floats = first + np.where(single, 0, share)[:, None] * (second - first)
    return basis
