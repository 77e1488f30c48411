import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_training.optimizers import OPTIMIZERS, minimize

# Each has its minimum of 0 at the origin. The tests move it, so that a pull toward the centre earns nothing.
FUNCTIONS = {
    "sphere": (5.12, lambda x: (x**2).sum(1)),
    "rosenbrock": (2.0, lambda x: (100 * (x[:, 1:] + 1 - (x[:, :-1] + 1) ** 2) ** 2 + x[:, :-1] ** 2).sum(1)),
    "rastrigin": (5.12, lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(1)),
    "ackley": (
        32.0,
        lambda x: 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - np.exp(np.cos(2 * np.pi * x).mean(1)),
    ),
}
OFFSET = np.array([0.5, -0.3, 0.4, -0.6, 0.2, 0.55, -0.45, 0.35])
each_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)


@each_optimizer
@pytest.mark.parametrize("function", FUNCTIONS)
def test_beats_random_search_on_the_same_budget(name, function):
    bound, centred = FUNCTIONS[function]
    upper = np.full(len(OFFSET), bound)

    def fitness(points):
        return centred(points - OFFSET * bound)

    runs = [minimize(name, fitness, -upper, upper, seed=seed, population=30, iterations=150) for seed in range(5)]
    guesses = np.random.default_rng(0).uniform(-upper, upper, (5, runs[0].evaluations, len(upper)))
    assert np.median([run.fitness for run in runs]) < np.median([fitness(each).min() for each in guesses]) / 2


@each_optimizer
def test_finds_a_negative_optimum_between_very_unequal_bounds(name):
    result = minimize(name, lambda x: ((x / [70, 0.002] - 1) ** 2).sum(1) - 5, [0.01, 0], [100, 0.01], seed=0)
    np.testing.assert_allclose(result.best, [70, 0.002], rtol=0.01)


@each_optimizer
@settings(max_examples=15)
@given(seed=st.integers(0, 99), population=st.integers(2, 9), iterations=st.integers(0, 8), width=st.integers(1, 3))
def test_stays_in_bounds_repeats_and_accounts_for_its_budget(name, seed, population, iterations, width):
    lower, upper, seen = np.array([0.1, -3, 7])[:width], np.array([0.3, 5, 7])[:width], []

    def fitness(points):
        seen.append(points.copy())
        return -points.sum(1)

    result, again = (
        minimize(name, fitness, lower, upper, seed=seed, population=population, iterations=iterations) for _ in "12"
    )
    points = np.array(seen[: len(seen) // 2])
    assert points.shape == (iterations + 1, population, width)
    assert ((points >= lower) & (points <= upper)).all()
    assert result.evaluations == population * (iterations + 1)
    assert result.history == again.history == list(np.minimum.accumulate(-points.sum(2).max(1)))
    assert result.fitness == -result.best.sum()


@each_optimizer
@pytest.mark.filterwarnings("error")
def test_copes_with_plateaus_and_failed_evaluations(name):
    def run(fitness):
        return minimize(name, fitness, [0, 0], [1, 1], seed=0, population=20, iterations=40)

    assert run(lambda x: np.zeros(len(x))).fitness == 0
    assert run(lambda x: np.full(len(x), np.nan)).fitness == np.inf
    assert run(lambda x: np.where(x[:, 0] < 0.5, np.nan, x[:, 0])).fitness == pytest.approx(0.5, abs=0.02)


def test_reversed_bounds_are_refused():
    with pytest.raises(ValueError, match="lower one first"):
        minimize("pso", np.sum, [1], [0], seed=0)
