"""One score from all the channels' misses: how far they lie outside the hypersphere of normal water.

    u          = SQUEEZE * asinh(miss / SQUEEZE), for the quick and the slow miss of each channel
    p          = u along the principal axes of normal water, each divided by its spread
    similarity = sum of weight_i * exp(-|p - point_i|² / (2 WIDTH²)), over the sphere's support points
    distance   = sqrt(max(0, 2 WIDTH² * log(surface / similarity)))

The distance is 0 inside the sphere, and far outside it is about the plain distance to the nearest point. It is taken in
logarithms because the kernel itself is flat there. The squeeze lets several small misses outweigh one large one.
"""

from collections.abc import Sequence
from math import asinh, dist, exp, log, sqrt
from operator import mul

from msgspec import Struct

SQUEEZE = 1.5
WIDTH = 1.0
MOST_POINTS = 400


class Sphere(Struct, frozen=True):
    axes: list[list[float]]  # each as long as there are misses: all the quick ones, then all the slow ones
    points: list[list[float]]
    weights: list[float]
    surface: float  # the similarity of a point on the surface

    def __post_init__(self) -> None:
        if {len(row) for row in (*self.axes, *self.points)} != {len(self.axes)}:
            raise ValueError("the sphere's axes and points differ in length")
        if not 0 < len(self.points) == len(self.weights) <= MOST_POINTS or min(*self.weights, self.surface) <= 0:
            raise ValueError(f"the sphere needs 1 to {MOST_POINTS} points, each with a weight above 0")

    def distance(self, misses: Sequence[float]) -> float:
        squeezed = [SQUEEZE * asinh(miss / SQUEEZE) for miss in misses]
        place = [sum(map(mul, axis, squeezed)) for axis in self.axes]
        exponents = [dist(place, point) ** 2 / (2 * WIDTH**2) for point in self.points]
        nearest = min(exponents)
        similarity = sum(map(mul, self.weights, [exp(nearest - each) for each in exponents]))
        return sqrt(max(0.0, 2 * WIDTH**2 * (nearest + log(self.surface / similarity))))

    def distances(self, columns: Sequence[Sequence[float]]) -> list[float]:
        """`columns` has a list for each miss."""
        return [self.distance(misses) for misses in zip(*columns, strict=True)]
