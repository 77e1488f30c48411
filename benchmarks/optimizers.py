"""The optimisers beside niapy, mealpy and pyswarms, choosing the weights of the papers' networks.

    python -m benchmarks.optimizers             CPU time and final error, beside the peers
    python -m benchmarks.optimizers --benefit   what a swarm's starting weights add to gradient training

Every optimiser gets the same number of fitness evaluations. The peers are installed into an environment of their
own, where this script runs again, so that both sides use the same NumPy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.peers import PEERS, python_with
from station_training.networks.network import Network
from station_training.networks.swarm import PopulationError, starting_weights
from station_training.networks.training import train
from station_training.optimizers import OPTIMIZERS

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ["niapy==2.7.1", "mealpy==3.0.2", "pyswarms==1.3.0", "msgspec", f"numpy=={np.__version__}"]
BOUND = 3.0


class Task(NamedTuple):
    net: Network
    x: np.ndarray
    y: np.ndarray
    population: int
    iterations: int

    @property
    def evaluations(self):
        return self.population * (self.iterations + 1)

    def __str__(self):
        return f"{self.net.inputs}-{self.net.hidden}-1, {len(self.x):,} samples, {self.population} x {self.iterations}"


def graded_samples(indicators, classes, each):
    """As the papers draw them: every indicator inside its class's limits, and evenly spaced targets."""
    rng = np.random.default_rng(0)
    limits = np.cumsum(rng.uniform(0.5, 1.5, (classes, indicators)) * 1.6 ** np.arange(classes)[:, None], axis=0)
    limits = np.vstack([np.zeros(indicators), limits / limits[-1]])
    grade = np.repeat(np.arange(classes), each)
    return rng.uniform(limits[grade], limits[grade + 1]), (grade + 1) / (classes + 1)


GROUNDWATER = Task(Network(9, 15, 1, "sigmoid", "sigmoid"), *graded_samples(9, 5, 400), 30, 200)
SEAWATER = Task(Network(4, 5, 1, "sigmoid", "sigmoid"), *graded_samples(4, 4, 100), 100, 500)


def plain_error(task):
    """The fitness as a user of those libraries writes it: one network at a time, in NumPy's default precision."""

    def error(weights):
        w1, b1, w2, b2 = task.net.layers(weights)
        hidden = 1 / (1 + np.exp(-(task.x @ w1 + b1)))
        return float(np.mean((1 / (1 + np.exp(-(hidden @ w2 + b2)))[:, 0] - task.y) ** 2))

    return error


def niapy_krill_herd(task, seed):
    from niapy.algorithms.basic import KrillHerd
    from niapy.problems import Problem
    from niapy.task import Task as Budget

    error = plain_error(task)

    class Weights(Problem):
        def _evaluate(self, weights):
            return error(weights)

    budget = Budget(
        problem=Weights(task.net.size, -BOUND, BOUND), max_evals=task.evaluations, max_iters=task.iterations
    )
    return KrillHerd(population_size=task.population, seed=seed).run(budget)[0]


def mealpy(module, variant):
    def run(task, seed):
        import mealpy

        upper = np.full(task.net.size, BOUND)
        problem = {"obj_func": plain_error(task), "bounds": mealpy.FloatVar(-upper, upper), "log_to": None}
        model = getattr(getattr(mealpy, module), variant)(epoch=task.iterations, pop_size=task.population)
        return model.solve(problem, termination={"max_fe": task.evaluations}, seed=seed).solution

    return run


def pyswarms(task, seed, fitness=None):
    from pyswarms.single import GlobalBestPSO

    np.random.seed(seed)
    upper, error = np.full(task.net.size, BOUND), plain_error(task)
    swarm = GlobalBestPSO(task.population, task.net.size, {"c1": 1.49, "c2": 1.49, "w": 0.729}, bounds=(-upper, upper))
    fitness = fitness or (lambda population: np.array([error(weights) for weights in population]))
    return swarm.optimize(fitness, task.iterations + 1, verbose=False)[1]


def pyswarms_with_our_fitness(task, seed):
    return pyswarms(task, seed, PopulationError(task.net, task.x, task.y))


def ours(name):
    def run(task, seed):
        sizes = {"population": task.population, "iterations": task.iterations}
        return starting_weights(task.net, task.x, task.y, name, seed=seed, bound=BOUND, **sizes).best

    return run


# Our optimiser, the task, the peer, and how many times faster ours should be.
CONTESTS = [
    ("kha", GROUNDWATER, "niapy KrillHerd", niapy_krill_herd, 8),
    ("bso", SEAWATER, "mealpy OriginalBSO", mealpy("BSO", "OriginalBSO"), 8),
    ("ga", GROUNDWATER, "mealpy BaseGA", mealpy("GA", "BaseGA"), 3),
    ("pso", GROUNDWATER, "mealpy OriginalPSO", mealpy("PSO", "OriginalPSO"), 3),
    ("pso", GROUNDWATER, "pyswarms GlobalBestPSO", pyswarms, 3),
    ("ga", GROUNDWATER, "pyswarms GlobalBestPSO", pyswarms, 3),
    ("pso", GROUNDWATER, "pyswarms, given our fitness function", pyswarms_with_our_fitness, None),
]


def measure(runners, task, runs):
    """Median CPU seconds and final error of each runner. They take turns, so that a slow spell hits them alike."""
    for run in runners:
        run(task._replace(iterations=2), 0)  # imports are not timed
    seconds, errors = np.zeros((2, len(runners), runs))
    for seed in range(runs):
        for place, run in enumerate(runners):
            start = time.process_time()
            weights = run(task, seed)
            seconds[place, seed] = time.process_time() - start
            errors[place, seed] = plain_error(task)(weights)
    return np.median(seconds, axis=1), np.median(errors, axis=1)


def compare(runs):
    print("| Optimiser | Task | Peer | CPU s | Peer's | Ratio | Target | Final MSE | Peer's | Met |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|---|")
    for name, task, peer_name, peer, target in CONTESTS:
        (our_s, peer_s), (our_error, peer_error) = measure([ours(name), peer], task, runs)
        met = "" if target is None else "yes" if peer_s / our_s >= target and our_error <= peer_error else "NO"
        print(
            f"| {OPTIMIZERS[name].title} | {task} | {peer_name} | {our_s:.2f} | {peer_s:.2f} | {peer_s / our_s:.1f}x "
            f"| {f'{target}x' if target else ''} | {our_error:.5f} | {peer_error:.5f} | {met} |",
            flush=True,
        )


def benefit(runs):
    """Median error on held-out samples, before and after gradient training, from each kind of start."""
    print("| Task | Start | Before training | Momentum, 2,000 steps | LM, 100 steps | LM, 300 steps |")
    print("|---|---|--:|--:|--:|--:|")
    for task in (GROUNDWATER, SEAWATER):
        held = np.arange(len(task.x)) % 5 == 0
        net, x, y = task.net, task.x[~held], task.y[~held]
        held_error = plain_error(task._replace(x=task.x[held], y=task.y[held]))
        for name in (None, "kha", "bso", "ga", "pso"):
            errors = []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                start = ours(name)(task._replace(x=x, y=y), seed) if name else net.random_weights(rng)
                fits = [train(net, start, x, y, "momentum")] + [
                    train(net, start, x, y, iterations=n) for n in (100, 300)
                ]
                errors.append([held_error(start)] + [held_error(fit.weights) for fit in fits])
            cells = " | ".join(f"{median(column):.1e}" for column in zip(*errors, strict=True))
            print(f"| {task} | {OPTIMIZERS[name].title if name else 'random'} | {cells} |", flush=True)


def run_beside_peers():
    python = python_with("optimizers", *PACKAGES)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "training")])}
    with tempfile.TemporaryDirectory() as scratch:  # pyswarms leaves a log wherever it runs
        subprocess.run([python, "-m", "benchmarks.optimizers", *sys.argv[1:]], cwd=scratch, env=environment, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--benefit", action="store_true")
    parser.add_argument("--runs", type=int, default=5, help="seeds to take the median of")
    options = parser.parse_args()
    if options.benefit:
        benefit(options.runs)
    elif Path(sys.prefix).resolve() == (PEERS / "optimizers").resolve():
        compare(options.runs)
    else:
        run_beside_peers()


if __name__ == "__main__":
    main()
