"""The hypersphere grader, after 孙英军: principal components, a sphere for each class, and updates from new samples.

Inputs become points by (x - centre) @ rotation. svdd.py fits the spheres, and a particle swarm chooses their C and
sigma to minimise the mean of (class given - true class)² + _UNFAMILIAR_COST for a sample outside every sphere.
"""

from collections.abc import Mapping
from math import isqrt
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from station_agent.grading.model import Booleans, Integers, deepest_sphere
from station_agent.grading.model_details import ClassInterval, GraderDetails, Sphere
from station_agent.grading.model_features import WORST
from station_agent.models.program import Floats
from station_training.grading import svdd
from station_training.grading.fitted import Fitted, composite_weights, inputs_of
from station_training.grading.sampling import Examples
from station_training.grading.settings import Progress
from station_training.optimizers import OPTIMIZERS, Result, minimize
from station_training.tracing import Value, concat, trace

Arrays = Mapping[str, NDArray[Any]]

# The paper's ranges of C and sigma, searched on a log scale. Below the least sigma every sample is its own sphere.
_LOWEST, _HIGHEST = np.log([0.01, 0.2]), np.log([100, 20])
_SEARCH_POINTS = 50  # samples of each class that the swarm fits spheres on; as many again judge them
_UNFAMILIAR_COST = 0.2  # for comparison, a sample that is one class out costs 1
_MOST_NEIGHBOURS, _EDITING_ROUNDS = 25, 3  # how many samples vote on each label, and how often; see _uncontradicted
_SHELL_SHARE, _SHELL_LEAST = 0.3, 50  # a bundle keeps this outer share of each class for updates, and at least so many


def fit_hyperspheres(details: GraderDetails, examples: Examples, rng: np.random.Generator, say: Progress) -> Fitted:
    x = inputs_of(details, examples.values)
    space = {"centre": x.mean(axis=0), "rotation": _principal_axes(x - x.mean(axis=0), details)}
    points = (x - space["centre"]) @ space["rotation"]
    # Generated samples cannot contradict each other.
    kept = _uncontradicted(points, examples.classes, say) if details.features == "each_position" else slice(None)
    found = _search(points[kept], examples.classes[kept], rng, say)
    fitted = _enclose(details, space | {"penalty_and_sigma": np.exp(found.best)}, x[kept], examples.classes[kept])
    if left_out := len(x) - len(x[kept]):
        structure = f"{fitted.structure}; {left_out:,} of {len(x):,} samples left out for lying among another class's"
        fitted = structs.replace(fitted, structure=structure)
    return structs.replace(fitted, search_history=list(found.history))


def update_hyperspheres(
    details: GraderDetails, arrays: Arrays, examples: Examples, rng: np.random.Generator, say: Progress
) -> Fitted:
    """Fit on the samples kept from near each surface, and the new ones, with the old C and sigma if they suit."""
    say(f"Adding {len(examples)} samples to the {len(arrays['shell'])} kept from near the spheres' surfaces")
    x = np.vstack([arrays["shell"], inputs_of(details, examples.values)])
    classes = np.concatenate([arrays["shell_classes"], examples.classes])
    points = (x - arrays["centre"]) @ arrays["rotation"]
    kept = _uncontradicted(points, classes, say)
    x, classes, points = x[kept], classes[kept], points[kept]
    fitted = _enclose(details, arrays, x, classes)
    if not (error := _error(fitted, x, classes)):
        return fitted
    found = _search(points, classes, rng, say)
    retuned = _enclose(details, {**arrays, "penalty_and_sigma": np.exp(found.best)}, x, classes)
    return (
        structs.replace(retuned, search_history=list(found.history)) if _error(retuned, x, classes) < error else fitted
    )


def _error(fitted: Fitted, x: Floats, classes: Integers) -> float:
    spheres = fitted.details.spheres
    own, centre_norm, surface = np.array([(each.water_class, each.centre_norm, each.surface) for each in spheres]).T
    chosen, outside = deepest_sphere(fitted.program.run(x)[:, :-1], centre_norm, surface)
    return float(_costs(own[chosen], outside, classes).mean())


def _costs(answers: Integers, unfamiliar: Booleans, truth: Integers) -> Floats:
    costs: Floats = (answers - truth) ** 2 + _UNFAMILIAR_COST * unfamiliar
    return costs


def _search(points: Floats, classes: Integers, rng: np.random.Generator, say: Progress) -> Result:
    optimizer = OPTIMIZERS["ipso"]
    say(f"The {optimizer.title}, {optimizer.population} x {optimizer.iterations}, chooses C and sigma")
    return minimize("ipso", _Trial(points, classes, rng), _LOWEST, _HIGHEST, seed=rng)


def _uncontradicted(points: Floats, classes: Integers, say: Progress) -> Booleans:
    """The samples whose neighbours are mostly of their own class (Wilson's editing, repeated).

    A sphere reaches out to its farthest sample, so one with a wrong label would stretch it over the other classes.
    """
    from scipy.spatial import KDTree  # slow to load, and a grader made from the limits does not need it

    kept = np.ones(len(points), np.bool_)
    for _ in range(_EDITING_ROUNDS):
        ranks = np.arange(min(_MOST_NEIGHBOURS, isqrt(kept.sum()))) + 1
        distances, neighbours = KDTree(points[kept]).query(points, ranks)
        # A sample votes too, and votes fade with distance. So one far from all others, a new kind of water, is kept.
        votes, voters = (distances + np.quantile(distances[:, -1], 0.9) + 1e-9) ** -2, classes[kept][neighbours]
        tally = np.column_stack([(votes * (voters == k)).sum(axis=1) for k in range(classes.max() + 1)])
        agreeing = tally.argmax(axis=1) == classes
        if not agreeing.any():
            break
        kept = agreeing
    kept |= classes > classes[kept].max()  # the worst water keeps its sphere, however rare it is
    if not kept.all():
        say(f"Samples left out for lying among those of another class: {np.count_nonzero(~kept)}")
    return kept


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
        error: Floats = _costs(self.classes[chosen], outside, self.truth) @ self.shares
        return error


def _enclose(details: GraderDetails, space: Arrays, x: Floats, labels: Integers) -> Fitted:
    """Fit the final spheres, and trace a program that gives a sample's similarity to each and then its trend.

    The trend is the composite, or for the paper's recipe the mean input. It orders the samples within a class.
    """
    centre, rotation, (penalty, sigma) = space["centre"], space["rotation"], space["penalty_and_sigma"][:, None]
    classes = np.unique(labels).tolist()
    members = [x[labels == k] for k in classes]
    found = svdd.fit_spheres([(rows - centre) @ rotation for rows in members], penalty, sigma, 1e-3, steps=5000)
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
