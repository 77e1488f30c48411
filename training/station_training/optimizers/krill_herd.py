"""The krill herd algorithm with its genetic operators (Gandomi and Alavi 2012).

Each krill is a point X. With p the share of the run that is over, an iteration moves it by

    X += dt (N + F + D)
    N = w N + INDUCED_SPEED (neighbours + 2 (rand + p) K toward the best point)
    F = w F + FORAGING_SPEED (2 (1 - p) K toward the food + K toward its own best point)
    D = DIFFUSION_SPEED (1 - p) uniform(-1, 1)

"Toward" is a unit vector. Each K is how much worse the krill scores than that target, as a share of the gap between the
worst and the best. The inertia w falls from 0.9 to 0.1, and dt is TIME_CONSTANT times the sum of the ranges.
Crossover and mutation follow. Unlike in the paper, the worst krill moves to the food, and mutation uses the difference
between two krill's best points, not their present ones.
"""

import numpy as np

from station_agent.models.program import Floats
from station_training.optimizers.search import Search

INDUCED_SPEED = 0.01  # the paper's Nmax: how strongly other krill move one
FORAGING_SPEED = 0.02  # Vf: how strongly food and memory do
DIFFUSION_SPEED = 0.005  # Dmax: the size of the random walk at the start
TIME_CONSTANT = 0.5  # Ct, from 0 to 2: scales every move
CROSSOVER = 0.2  # the worst krill's chance to take a coordinate from another; the best krill's is 0
MUTATION = 0.05  # the worst krill's chance to have a coordinate redrawn near the best point; better krill have more

_TINY = 1e-30  # prevents division by zero


def run(search: Search) -> None:
    krill, scores = search.start()
    own_best, own_scores = krill.copy(), scores.copy()
    induced, foraging = np.zeros(search.shape), np.zeros(search.shape)
    food, food_score = search.best, search.best_score
    step = TIME_CONSTANT * search.shape[1]  # Ct times the sum of the ranges, each of which is 1
    for progress in search.progress():
        inertia = 0.9 - 0.8 * progress
        spread = scores.max() - search.best_score + _TINY
        lag = (scores - search.best_score) / spread  # 0 for the best krill, 1 for the worst

        to_best = 2 * (search.rng.random(search.population) + progress) * lag
        induced = inertia * induced + INDUCED_SPEED * (
            _from_neighbours(krill, lag) + _pull(krill, search.best, to_best)
        )
        to_food = 2 * (1 - progress) * np.maximum(scores - food_score, 0) / spread
        to_own = (scores - own_scores) / spread
        foraging = inertia * foraging + FORAGING_SPEED * (_pull(krill, food, to_food) + _pull(krill, own_best, to_own))
        diffusion = DIFFUSION_SPEED * (1 - progress) * search.rng.uniform(-1, 1, search.shape)

        moved = _breed(search, krill + step * (induced + foraging + diffusion), own_best, lag)
        # The worst krill is sent to the food, whose score then needs no evaluation of its own.
        scout = scores.argmax()
        food = moved[scout] = _centre_of_food(krill, scores)
        krill, scores = moved, search.evaluate(moved)
        food_score = scores[scout]
        search.keep_better(own_best, own_scores, krill, scores)


def _pull(krill: Floats, target: Floats, strength: Floats) -> Floats:
    """Unit vectors toward `target`, each times its krill's strength."""
    offsets = target - krill
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    return offsets * (strength / (lengths + _TINY))[:, None]


def _from_neighbours(krill: Floats, lag: Floats) -> Floats:
    """The pull on each krill from its neighbours: better ones attract, and worse ones repel.

    A neighbour is a krill within a fifth of this one's mean distance to the others.
    """
    centred = krill - krill.mean(axis=0)
    products = centred @ centred.T
    squares = products.diagonal()
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    sensed = (distances < distances.mean(axis=1, keepdims=True) / 5) & (distances > 0)
    weights = sensed * (lag[:, None] - lag) / (distances + _TINY)
    pulls: Floats = weights @ centred - weights.sum(axis=1, keepdims=True) * centred
    return pulls


def _centre_of_food(krill: Floats, scores: Floats) -> Floats:
    """The herd's centre, weighted by 1 / score. Scores below zero are first raised to it."""
    weights = 1 / (scores - min(scores.min(), 0) + _TINY)
    centre: Floats = weights @ krill / weights.sum()
    return centre


def _breed(search: Search, krill: Floats, own_best: Floats, lag: Floats) -> Floats:
    """Swap coordinates with a random krill, and redraw some as best + rand (a - b), for two krills' own bests."""
    crossed = search.rng.random(search.shape) < CROSSOVER * lag[:, None]
    mutated = search.rng.random(search.shape) * lag[:, None] < MUTATION
    difference = own_best[search.anyone()] - own_best[search.anyone()]
    mutants = search.best + search.rng.random((search.population, 1)) * difference
    return np.where(mutated, mutants, np.where(crossed, krill[search.anyone()], krill))
