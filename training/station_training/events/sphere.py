"""Fitting the sphere of normal water, and taking more into it. `station_agent.events.sphere` gives its equations."""

import numpy as np

from station_agent.errors import InputError
from station_agent.events.sphere import MOST_POINTS, SQUEEZE, WIDTH, Sphere
from station_agent.models.program import Floats, Program
from station_training.grading.svdd import fit_spheres
from station_training.tracing import Value, trace

_WILD = 2.0  # in scales. A row with a larger miss may be an event that nobody has labelled, and is left out
_SHRINK = 0.3  # of the correlations towards none, so that no axis is so narrow that noise leaves the sphere
_OUTSIDE = 0.1  # the share of normal rows that the sphere may leave outside
_MOST_ROWS = 400
_MOST_TAUGHT = 12  # points of one episode
_DIGITS = 6


def squeezed(misses: Floats) -> Floats:
    found: Floats = SQUEEZE * np.arcsinh(misses / SQUEEZE)
    return found


def fit_sphere(misses: Floats) -> Sphere:
    """PCA, and then support vector data description, of the calm ones among these rows."""
    sizes = np.abs(misses).max(axis=1)
    calm = squeezed(misses[sizes <= max(_WILD, np.median(sizes))])
    # Misses are already in like units, so only their correlations are taken out.
    spreads = np.maximum(np.sqrt((calm**2).mean(axis=0)), 1e-9)
    correlations = (1 - _SHRINK) * (calm / spreads).T @ (calm / spreads) / len(calm)
    np.fill_diagonal(correlations, 1)
    variances, directions = np.linalg.eigh(correlations)
    axes = (directions / np.sqrt(variances)).T.round(_DIGITS)
    points = calm[np.random.default_rng(0).permutation(len(calm))[:_MOST_ROWS]] @ axes.T
    return _enclose(axes, points, penalty=1 / (_OUTSIDE * len(points)))


def take_in(sphere: Sphere, misses: Floats) -> Sphere:
    """The incremental step: a new sphere round the old one's support points and these rows. No old row is needed."""
    if not len(misses):
        return sphere
    axes = np.array(sphere.axes)
    points = np.vstack([_on_surface(sphere), squeezed(misses) @ axes.T])
    if len(points) > MOST_POINTS:
        raise InputError(
            f"the sphere would need over {MOST_POINTS} points to hold all that was called normal. Train a new model "
            "on a period without most of those episodes, and lower alarms_per_month instead."
        )
    return _enclose(axes, points, penalty=1)


def outline(sphere: Sphere, misses: Floats) -> Floats:
    """The few rows of an episode that stand for it: each is the furthest from the sphere and from those before."""
    points = squeezed(misses) @ np.array(sphere.axes).T
    distances = as_program(sphere).run(misses)[:, 0]
    chosen: list[int] = []
    while len(chosen) < _MOST_TAUGHT and len(distances) and distances.max() > WIDTH:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return misses[chosen]


def as_program(sphere: Sphere) -> Program:
    def distance(misses: Value) -> Value:
        place = ((misses / SQUEEZE).asinh() * SQUEEZE) @ np.array(sphere.axes).T
        exponents = place.squared_distances(sphere.points) / (2 * WIDTH**2)
        nearest = exponents.min()
        similarity = (nearest - exponents).exp() @ np.array(sphere.weights)
        return (2 * WIDTH**2 * (nearest + (sphere.surface / similarity).log())).relu().sqrt()

    return trace(len(sphere.axes), distance)


def _on_surface(sphere: Sphere) -> Floats:
    """The support points without the outliers, which the sphere was allowed to leave outside."""
    points = np.array(sphere.points)
    similarity = np.exp(-((points[:, None] - points) ** 2).sum(axis=-1) / (2 * WIDTH**2)) @ sphere.weights
    inside: Floats = points[similarity >= min(0.9 * sphere.surface, np.median(similarity))]
    return inside


def _enclose(axes: Floats, points: Floats, penalty: float) -> Sphere:
    fitted = fit_spheres([points], np.array([penalty]), np.array([WIDTH]), tolerance=1e-3, steps=5000)
    weights = fitted.alphas[0, 0].round(_DIGITS)
    kept = weights > 0
    surface = float(f"{fitted.surface[0, 0]:.{_DIGITS}g}")
    return Sphere(axes.tolist(), points[kept].round(_DIGITS).tolist(), weights[kept].tolist(), surface)
