"""The hypersphere grader: principal components, a sphere a class, and learning more without starting again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from station_agent.grading.model import Integers, deepest_sphere
from station_agent.grading.model_details import ClassInterval, GraderDetails, Sphere
from station_agent.grading.model_features import WORST, Floats
from station_agent.models.program import Value, concat, trace
from station_training.grading import svdd
from station_training.grading.fitted import Fitted, composite_weights, inputs_of
from station_training.grading.sampling import Examples
from station_training.grading.settings import Progress
from station_training.optimizers import OPTIMIZERS, minimize

Arrays = Mapping[str, NDArray[Any]]

# The paper's ranges of C and sigma, searched on a log scale. Below the least sigma every sample is its own sphere.
_LOWEST, _HIGHEST = np.log([0.01, 0.2]), np.log([100, 20])
_SEARCH_POINTS = 50  # a class, to fit on; as many again judge the fit
_UNFAMILIAR_COST = 0.2  # beside 1 for a sample that is one class out
_SHELL_SHARE, _SHELL_LEAST = 0.3, 50


def fit_hyperspheres(details: GraderDetails, examples: Examples, rng: np.random.Generator, say: Progress) -> Fitted:
    x = inputs_of(details, examples.values)
    centre = x.mean(axis=0)
    rotation = _principal_axes(x - centre, details)
    optimizer = OPTIMIZERS["ipso"]
    say(f"The {optimizer.title}, {optimizer.population} x {optimizer.iterations}, chooses C and sigma")
    found = minimize("ipso", _Trial((x - centre) @ rotation, examples.classes, rng), _LOWEST, _HIGHEST, seed=rng)
    space = {"centre": centre, "rotation": rotation, "penalty_and_sigma": np.exp(found.best)}
    return structs.replace(_enclose(details, space, x, examples.classes), search_history=list(found.history))


def update_hyperspheres(details: GraderDetails, arrays: Arrays, examples: Examples, say: Progress) -> Fitted:
    """Fit on the samples kept from near each surface, and the new ones. The axes, C and sigma stay."""
    say(f"Adding {len(examples)} samples to the {len(arrays['shell'])} kept from near the spheres' surfaces")
    x = np.vstack([arrays["shell"], inputs_of(details, examples.values)])
    return _enclose(details, arrays, x, np.concatenate([arrays["shell_classes"], examples.classes]))


def _principal_axes(centred: Floats, details: GraderDetails) -> Floats:
    """The matrix that standardises the inputs and keeps their main components."""
    if details.features == "concentrations":
        scale, kept_variance = np.maximum(centred.std(axis=0), 1e-9), 0.95
    else:
        # Class positions already share a unit. The worst counts for more, because it alone decides the rule's class.
        scale, kept_variance = np.where(np.arange(centred.shape[1]) == WORST, 0.25, 1.0), 0.9999
    _, singular, axes = np.linalg.svd(centred / scale, full_matrices=False)
    variance = np.cumsum(singular**2)
    rotation: Floats = axes[: np.searchsorted(variance, kept_variance * variance[-1]) + 1].T / scale[:, None]
    return rotation


class _Trial:
    """The swarm's fitness: the squared error in class, on samples that the spheres were not fitted to."""

    def __init__(self, points: Floats, classes: Integers, rng: np.random.Generator) -> None:
        self.classes, counts = np.unique(classes, return_counts=True)
        shuffled = [rng.permutation(points[classes == k])[: 2 * _SEARCH_POINTS] for k in self.classes]
        self.groups = [group[::2] for group in shuffled]
        judges = [group[1::2] if len(group) > 1 else group for group in shuffled]
        sizes = np.array([len(group) for group in judges])
        self.judges, self.truth = np.vstack(judges), np.repeat(self.classes, sizes)
        self.shares = np.repeat(counts / sizes, sizes) / counts.sum()

    def __call__(self, population: Floats) -> Floats:
        penalties, sigmas = np.exp(population).T
        spheres = svdd.fit_spheres(self.groups, penalties, sigmas, tolerance=0.02, steps=_SEARCH_POINTS)
        similarity = svdd.similarities(spheres, sigmas, self.judges)
        chosen, outside = deepest_sphere(similarity, spheres.centre_norm[:, None], spheres.surface[:, None])
        error: Floats = ((self.classes[chosen] - self.truth) ** 2 + _UNFAMILIAR_COST * outside) @ self.shares
        return error


def _enclose(details: GraderDetails, space: Arrays, x: Floats, labels: Integers) -> Fitted:
    centre, rotation, (penalty, sigma) = space["centre"], space["rotation"], space["penalty_and_sigma"][:, None]
    classes = np.unique(labels).tolist()
    members = [x[labels == k] for k in classes]
    found = svdd.fit_spheres([(rows - centre) @ rotation for rows in members], penalty, sigma, 1e-4, steps=5000)
    supports = found.alphas[0] > 1e-12
    width = x.shape[1]
    trend = np.full(width, 1 / width) if details.features == "concentrations" else composite_weights(width)

    def outputs(row: Value) -> Value:
        point, decay = (row - centre) @ rotation, -svdd.gamma(sigma)[0]
        kernels = [(point.squared_distances(found.points[at, held]) * decay).exp() for at, held in enumerate(supports)]
        weights = [alphas[held] for alphas, held in zip(found.alphas[0], supports, strict=True)]
        return concat([*(kernel @ alphas for kernel, alphas in zip(kernels, weights, strict=True)), row @ trend])

    # After an update the samples in hand are mostly from the surface, so a class keeps the scale of scores it had.
    trends = {k: ((rows @ trend).mean(), (rows @ trend).std()) for k, rows in zip(classes, members, strict=True)}
    trends |= {sphere.water_class: (sphere.trend_mean, sphere.trend_spread) for sphere in details.spheres}
    spheres = tuple(
        Sphere(
            water_class=k,
            centre_norm=float(found.centre_norm[0, at]),
            surface=float(found.surface[0, at]),
            trend_mean=float(trends[k][0]),
            trend_spread=max(float(trends[k][1]), 0.01),
        )
        for at, k in enumerate(classes)
    )
    shells = [_shell(rows, found.similarity[0, at], supports[at]) for at, rows in enumerate(members)]
    intervals = tuple(ClassInterval(k, k - 1.0, float(k)) for k in classes)
    return Fitted(
        program=trace(width, outputs),
        details=structs.replace(details, spheres=spheres, intervals=intervals),
        structure=f"{len(classes)} spheres on {rotation.shape[1]} principal components, "
        f"C {penalty[0]:.3g}, sigma {sigma[0]:.3g}, {supports.sum()} support vectors",
        arrays={**space, "shell": np.vstack(shells), "shell_classes": np.repeat(classes, list(map(len, shells)))},
    )


def _shell(rows: Floats, similarity: Floats, supports: NDArray[np.bool_]) -> Floats:
    """The samples between an inner sphere and the outer one. Those deeper in are unlikely ever to hold a surface."""
    kept = supports[: len(rows)].copy()
    kept[np.argsort(similarity[: len(rows)])[: max(int(_SHELL_SHARE * len(rows)), _SHELL_LEAST)]] = True
    return rows[kept]
