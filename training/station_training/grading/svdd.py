"""Support vector data description (Tax and Duin 2004): the smallest sphere round a class, in a Gaussian kernel's space.

    K(x, y)        = exp(-|x - y|² / (2 sigma²))
    similarity(x)  = sum of alpha_i K(x, x_i) over the class's points x_i
    centre_norm    = sum of alpha_i similarity(x_i)
    distance(x)²   = 1 - 2 similarity(x) + centre_norm, from the centre

The weights alpha minimise centre_norm. They sum to 1, and none exceeds the penalty C, so at most 1 / C points are left
outside as outliers. A small sigma wraps the points tightly, and a large one gives a plain ball.

The swarm asks for a thousand settings, each with a sphere a class. Solving all of one generation side by side takes a
fraction of the time that calling a one-class SVM for each would; the tests hold the two to the same answer.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from station_agent.models.program import Floats

# The surface is moved out by about this share of the radius squared, so that a sample like the outermost is familiar.
_SURFACE_MARGIN = 0.15


class Spheres(Struct, frozen=True):
    """Arrays are indexed by setting, class and point. Smaller classes are padded with points of no weight."""

    points: Floats  # class, point, coordinate
    alphas: Floats  # each centre as a weighted mean of its class's points
    similarity: Floats  # of each point to its own centre: the lower, the farther out
    centre_norm: Floats
    surface: Floats  # the similarity of a point on the surface


def fit_spheres(groups: Sequence[Floats], penalties: Floats, sigmas: Floats, tolerance: float, steps: int) -> Spheres:
    """Fit a sphere round each group of points, for each pair of penalty and sigma.

    Each step moves weight from the innermost point that has some to the outermost that may take more (sequential
    minimal optimisation). It ends after `steps`, or when those two differ by less than `tolerance`, relatively.
    """
    sizes = np.array([len(group) for group in groups])
    real = np.arange(sizes.max()) < sizes[:, None]
    points = np.zeros((*real.shape, groups[0].shape[1]))
    points[real] = np.vstack(groups)
    caps = np.clip(penalties[:, None], 1 / sizes, 1)[..., None] * real
    alphas = np.clip(1 - (caps.cumsum(axis=-1) - caps), 0, caps)
    setting, group = np.indices(alphas.shape[:2])
    norms, gammas = (points**2).sum(axis=-1), gamma(sigmas)[:, None, None]

    def kernel_with(point: np.ndarray) -> Floats:
        products = (points[group, point].swapaxes(0, 1) @ points.swapaxes(1, 2)).swapaxes(0, 1)
        row: Floats = np.exp(gammas * (2 * products - norms - norms[group, point][..., None]))
        return row

    similarity = np.zeros_like(alphas)
    for point in np.flatnonzero(alphas.any(axis=(0, 1))):
        similarity += alphas[..., point, None] * kernel_with(np.full_like(group, point))
    for _ in range(steps):
        may_gain = np.where(alphas < caps - 1e-12, similarity, 2.0)
        gaining, losing = may_gain.argmin(axis=-1), np.where(alphas > 1e-12, similarity, -1.0).argmax(axis=-1)
        up, down = (setting, group, gaining), (setting, group, losing)
        gap = np.maximum(similarity[down] - may_gain[up], 0)
        if (gap <= tolerance * similarity[down] * (1 - similarity[down]) + 1e-12).all():
            break
        towards, away = kernel_with(gaining), kernel_with(losing)
        step = np.minimum(gap / (2 - 2 * towards[down] + 1e-12), np.minimum(caps[up] - alphas[up], alphas[down]))
        alphas[up] += step
        alphas[down] -= step
        similarity += step[..., None] * (towards - away)
    # The surface passes through the outermost point that has not been written off as an outlier.
    farthest = np.where(alphas < caps - 1e-12, similarity, 2.0).min(axis=-1)
    farthest = np.minimum(farthest, np.where(alphas > 1e-12, similarity, 0).max(axis=-1))
    surface = np.clip(farthest, 1e-12, 1 - 1e-6) ** (1 + _SURFACE_MARGIN)
    return Spheres(points, alphas, similarity, (alphas * similarity).sum(axis=-1), surface)


def similarities(spheres: Spheres, sigmas: Floats, samples: Floats) -> Floats:
    """Each sample's similarity to each centre, indexed by setting, sample and class."""
    distances = ((samples[:, None, None] - spheres.points) ** 2).sum(axis=-1)
    found = np.empty((len(sigmas), *distances.shape[:2]))
    for setting, alphas in enumerate(spheres.alphas):
        group, point = np.nonzero(alphas > 1e-12)
        weights = alphas[group, point, None] * (group[:, None] == np.arange(len(alphas)))
        found[setting] = np.exp(-gamma(sigmas)[setting] * distances[:, group, point]) @ weights
    return found


def gamma(sigmas: Floats) -> Floats:
    return 1 / (2 * sigmas**2)
