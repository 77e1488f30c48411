"""The krill herd algorithm with its genetic operators (Gandomi and Alavi 2012)."""

import numpy as np

from station_agent.models.program import Floats
from station_training.optimizers.search import Search

INDUCED_SPEED = 0.01
FORAGING_SPEED = 0.02
DIFFUSION_SPEED = 0.005
TIME_CONSTANT = 0.5  # the paper's Ct, from 0 to 2
CROSSOVER = 0.2
MUTATION = 0.05

_TINY = 1e-30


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
    """Better krill within sensing distance attract, and worse ones repel."""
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
    """Crossover with a random krill, then mutation about the best."""
    crossed = search.rng.random(search.shape) < CROSSOVER * lag[:, None]
    mutated = search.rng.random(search.shape) * lag[:, None] < MUTATION
    difference = own_best[search.anyone()] - own_best[search.anyone()]
    mutants = search.best + search.rng.random((search.population, 1)) * difference
    return np.where(mutated, mutants, np.where(crossed, krill[search.anyone()], krill))
