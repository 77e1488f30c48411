"""Particle swarm optimisation (Kennedy and Eberhart 1995), and the hypersphere paper's improved form."""

from collections.abc import Callable

import numpy as np

from station_training.optimizers.search import Search

MAX_SPEED = 0.1  # of the range, per iteration


def run(search: Search) -> None:
    """Inertia falls from 0.9 to 0.4 (Shi and Eberhart); both pulls stay at 1.49."""
    _fly(search, lambda progress: (0.9 - 0.5 * progress, 1.49, 1.49))


def run_improved(search: Search) -> None:
    """Particles trust their own best at first and the swarm's at the end."""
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
        # Without the bounce, particles pile up on a bound and stay there.
        velocity[(particles < 0) | (particles > 1)] *= -0.5
        search.keep_better(own_best, own_scores, particles, search.evaluate(particles))
