"""The state that every optimiser shares: the bounds, the random numbers, the budget and the best point so far."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station_agent.models.program import Floats

Fitness = Callable[[Floats], ArrayLike]
Indices = NDArray[np.intp]

_WORST = 1e150  # the score of a point whose fitness is NaN or infinite; finite, so that scores can be subtracted


class Result(NamedTuple):
    best: Floats
    fitness: float
    history: list[float]  # the best so far: at the start, then after each iteration
    evaluations: int


class Search:
    """One run of an optimiser. A point's score is its fitness, and lower is better.

    Optimisers see each range scaled to 0..1, so their constants do not depend on the problem's units.
    """

    def __init__(
        self,
        fitness: Fitness,
        lower: ArrayLike,
        upper: ArrayLike,
        rng: np.random.Generator,
        population: int,
        iterations: int,
    ) -> None:
        self._fitness = fitness
        self._lower, self._upper = np.broadcast_arrays(np.asarray(lower, float), np.asarray(upper, float))
        self._span = self._upper - self._lower
        if self._span.ndim != 1 or not (np.isfinite(self._span) & (self._span >= 0)).all():
            raise ValueError("each dimension needs finite bounds, the lower one first")
        if population < 2 or iterations < 0:
            raise ValueError("the population must be at least 2, and the iterations at least 0")
        self.rng, self.population, self.iterations = rng, population, iterations
        self.shape = (population, len(self._span))
        self.best: Floats = np.zeros(len(self._span))
        self.best_score = np.inf
        self._history: list[float] = []

    def start(self) -> tuple[Floats, Floats]:
        """A random population and its scores."""
        points = self.rng.random(self.shape)
        return points, self.evaluate(points)

    def progress(self) -> Iterator[float]:
        """The share of the run that is over, once for each iteration."""
        return (iteration / self.iterations for iteration in range(self.iterations))

    def evaluate(self, points: Floats) -> Floats:
        """Move `points` inside the bounds, in place, and score them."""
        points.clip(0, 1, out=points)
        scores = np.asarray(self._fitness(self._in_bounds(points)), dtype=np.float64).reshape(self.population)
        scores = np.where(abs(scores) < _WORST, scores, _WORST)
        winner = scores.argmin()
        if scores[winner] < self.best_score:
            self.best, self.best_score = points[winner].copy(), float(scores[winner])
        self._history.append(self.best_score if self.best_score < _WORST else np.inf)
        return scores

    def keep_better(self, points: Floats, scores: Floats, rivals: Floats, rival_scores: Floats) -> None:
        """Replace each of `points`, in place, by its rival if that scores better."""
        better = rival_scores < scores
        points[better], scores[better] = rivals[better], rival_scores[better]

    def anyone(self) -> Indices:
        """Draw a partner for each member of the population: as many random row numbers as there are members."""
        return self.rng.integers(self.population, size=self.population)

    def result(self) -> Result:
        return Result(
            self._in_bounds(self.best), self._history[-1], self._history, len(self._history) * self.population
        )

    def _in_bounds(self, points: Floats) -> Floats:
        scaled: Floats = np.minimum(self._lower + points * self._span, self._upper)  # rounding can overshoot
        return scaled
