"""Population optimisers behind one interface. A new one is a module with a `run` function and a line in the table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from station_training.optimizers import brain_storm, genetic, krill_herd, particle_swarm
from station_training.optimizers.search import Fitness, Result, Search

__all__ = ["OPTIMIZERS", "Result", "minimize"]


class Optimizer(NamedTuple):
    title: str
    run: Callable[[Search], None]
    population: int  # the defaults are the papers' settings
    iterations: int


OPTIMIZERS = {
    "kha": Optimizer("krill herd", krill_herd.run, 30, 200),
    "bso": Optimizer("brain storm", brain_storm.run, 100, 500),
    "ga": Optimizer("genetic algorithm", genetic.run, 40, 100),
    "pso": Optimizer("particle swarm", particle_swarm.run, 30, 200),
    "ipso": Optimizer("improved particle swarm", particle_swarm.run_improved, 20, 50),
}


def minimize(
    name: str,
    fitness: Fitness,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    seed: int | np.random.Generator,
    population: int | None = None,
    iterations: int | None = None,
) -> Result:
    """Look for the point within the bounds where `fitness` is lowest.

    `fitness` takes a point a row and returns a number a row. It is called once for the starting population and
    once an iteration. NaN and infinity count as worse than any number.
    """
    optimizer = OPTIMIZERS[name]
    search = Search(
        fitness,
        lower,
        upper,
        np.random.default_rng(seed),
        optimizer.population if population is None else population,
        optimizer.iterations if iterations is None else iterations,
    )
    optimizer.run(search)
    return search.result()
