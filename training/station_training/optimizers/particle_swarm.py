"""Particle swarm optimisation (Kennedy and Eberhart 1995), and the hypersphere paper's improved form.

Each iteration moves a particle x by its velocity v:

    v = w v + c1 rand (its own best point - x) + c2 rand (the swarm's best point - x)

w is the inertia, and c1 and c2 are the two pulls. The forms differ only in how these three change over the run.
"""

from collections.abc import Callable

import numpy as np

from station_training.optimizers.search import Search

MAX_SPEED = 0.1  # the longest move in one iteration, as a share of the range


def run(search: Search) -> None:
    """The usual form: w falls from 0.9 to 0.4 (Shi and Eberhart), and c1 and c2 stay at 1.49."""
    _fly(search, lambda progress: (0.9 - 0.5 * progress, 1.49, 1.49))


def run_improved(search: Search) -> None:
    """The improved form, which explores first and gathers later: w 0.9 to 0.3, c1 2.5 to 0.5, c2 0.5 to 2.5."""
    _fly(search, lambda progress: (0.9 - 0.6 * progress, 2.5 - 2 * progress, 0.5 + 2 * progress))


def _fly(search: Search, coefficients: Callable[[float], tuple[float, float, float]]) -> None:
    particles, own_scores = search.start()
    own_best = particles.copy()
    velocity = np.zeros(search.shape)
    for progress in search.progress():
        inertia, own_pull, swarm_pull = coefficients(progress)
        velocity *= inertia
        velocity += own_pull * search.rng.random(search.shape) * (own_best - particles)
        velocity += swarm_pull * search.rng.random(search.shape) * (search.best - particles)
        particles += velocity.clip(-MAX_SPEED, MAX_SPEED, out=velocity)
        # A particle bounces off a bound at half speed. Otherwise they would pile up on it and stay there.
        velocity[(particles < 0) | (particles > 1)] *= -0.5
        search.keep_better(own_best, own_scores, particles, search.evaluate(particles))
