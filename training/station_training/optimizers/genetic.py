"""A real-coded genetic algorithm: roulette selection, blend crossover and non-uniform mutation.

An individual is a point, and its genes are the coordinates. With p the share of the run that is over:

    crossover   child = mother + uniform(-OVERSHOOT, 1 + OVERSHOOT) (father - mother)    (Eshelman and Schaffer 1993)
    mutation    gene += (bound - gene) rand (1 - p)², toward either bound                (Michalewicz 1992)

The two chances are those of the GA-BP paper on spring levels. Parents and children compete for places, so the best is
never lost.
"""

import numpy as np

from station_agent.models.program import Floats
from station_training.optimizers.search import Indices, Search

CROSSOVER = 0.7  # the chance that a child is a blend; otherwise it copies its mother
MUTATION = 0.1  # the chance that a gene mutates
OVERSHOOT = 0.5  # a child's gene may lie this far beyond its parents', so that blending does not shrink the population


def run(search: Search) -> None:
    individuals, scores = search.start()
    for progress in search.progress():
        children = _cross(search, individuals[_roulette(search, scores)], individuals[_roulette(search, scores)])
        _mutate(search, children, progress)
        # Parents and children compete for the places, so the best is never lost.
        everyone, all_scores = np.vstack([individuals, children]), np.concatenate([scores, search.evaluate(children)])
        survivors = np.argsort(all_scores, kind="stable")[: search.population]
        individuals, scores = everyone[survivors], all_scores[survivors]


def _roulette(search: Search, scores: Floats) -> Indices:
    """Draw a parent for each child, with a chance in proportion to how much better it scores than the worst."""
    wheel: Floats = np.cumsum(scores.max() - scores)
    if not wheel[-1]:
        return search.anyone()
    return np.searchsorted(wheel, search.rng.uniform(0, float(wheel[-1]), search.population))


def _cross(search: Search, mothers: Floats, fathers: Floats) -> Floats:
    crossed = search.rng.random((search.population, 1)) < CROSSOVER
    return mothers + crossed * search.rng.uniform(-OVERSHOOT, 1 + OVERSHOOT, search.shape) * (fathers - mothers)


def _mutate(search: Search, children: Floats, progress: float) -> None:
    """Move some genes toward either bound, by a share that shrinks over the run (Michalewicz)."""
    chosen = search.rng.random(search.shape) < MUTATION
    genes = children[chosen]
    bound = search.rng.integers(2, size=len(genes))
    children[chosen] = genes + (bound - genes) * search.rng.random(len(genes)) * (1 - progress) ** 2
