import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from station_training.networks.network import ACTIVATIONS, Network
from station_training.networks.sizing import hidden_sizes, search_hidden
from station_training.networks.swarm import PopulationError, starting_weights
from station_training.networks.training import FIRST_DAMPING, train
from station_training.optimizers import OPTIMIZERS

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (200, 3))
Y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2  # the third input plays no part
NET = Network(3, 6, hidden_activation="tanh")
START = NET.random_weights(RNG)
SHAPES = [Network(3, 4, 2, *names) for names in itertools.product(ACTIVATIONS, ["linear", "sigmoid"])]


def mse(net, weights, x=X, y=Y):
    return np.mean((net.predict(weights, x) - y.reshape(len(x), -1)) ** 2)


def test_sizes_are_those_of_the_papers():
    assert Network(4, 9).size == 55
    assert Network(9, 15).size == 166
    assert hidden_sizes(6, 1) == range(4, 14)


@pytest.mark.parametrize("net", SHAPES, ids=str)
def test_population_program_and_plain_pass_agree(net):
    rng = np.random.default_rng(1)
    population, y = rng.normal(size=(101, net.size)), rng.normal(size=(200, 2))
    residuals = np.array([net.program(weights).run(X) - y for weights in population])
    np.testing.assert_allclose(residuals[0] + y, net.predict(population[0], X), atol=1e-12)
    np.testing.assert_allclose(PopulationError(net, X, y)(population), (residuals**2).mean((1, 2)), rtol=1e-4)
    np.testing.assert_allclose(PopulationError(net, X, y, "mae")(population), abs(residuals).mean((1, 2)), rtol=1e-4)


@pytest.mark.parametrize("net", SHAPES, ids=str)
def test_a_descent_step_follows_the_numerical_gradient(net):
    start, y = net.random_weights(np.random.default_rng(2)), X[:, :2] ** 2
    fit = train(net, start, X, y, "gd", iterations=1, learning_rate=1e-3, weight_decay=0.01)
    expected = approx_fprime(start, lambda w: mse(net, w, X, y) + 0.01 * w @ w)
    np.testing.assert_allclose((start - fit.weights) / 1e-3, expected, atol=1e-5)


@pytest.mark.parametrize("net", SHAPES, ids=str)
def test_a_levenberg_marquardt_step_follows_the_numerical_jacobian(net):
    start, y = net.random_weights(np.random.default_rng(2)), X[:, :2] ** 2
    jacobian = approx_fprime(start, lambda w: net.predict(w, X).ravel())
    gradient = 2 * (jacobian.T @ (net.predict(start, X) - y).ravel() / y.size + 0.5 * start)
    curvature = 2 * jacobian.T @ jacobian / y.size + (1 + FIRST_DAMPING) * np.eye(net.size)
    fit = train(net, start, X, y, iterations=1, weight_decay=0.5)
    np.testing.assert_allclose(fit.weights, start - np.linalg.solve(curvature, gradient), atol=1e-5)


@pytest.mark.parametrize("output", ["linear", "sigmoid"])
def test_levenberg_marquardt_recovers_a_known_network(output):
    net, rng = Network(3, 2, 2, "tanh", output), np.random.default_rng(3)
    truth, x = rng.normal(size=net.size), rng.normal(size=(1500, 3))
    fit = train(net, truth + 0.2 * rng.normal(size=net.size), x, net.predict(truth, x), iterations=25)
    np.testing.assert_allclose(fit.weights, truth, atol=1e-6)


def test_momentum_beats_descent_and_levenberg_marquardt_beats_both():
    gd, momentum, lm = (train(NET, START, X, Y, method, iterations=100) for method in ("gd", "momentum", "lm"))
    assert lm.error < momentum.error / 10 < gd.error / 10 < gd.history[0] / 10
    assert lm.error == pytest.approx(mse(NET, lm.weights))
    assert (gd.iterations, len(gd.history)) == (100, 101)


def test_training_stops_at_the_goal():
    fit = train(NET, START, X, Y, goal=1e-3)
    assert fit.history[-1] <= 1e-3 < fit.history[-2]


def test_validation_and_decay_each_curb_overfitting():
    noisy = Y + np.random.default_rng(4).normal(0, 0.3, len(Y))
    free = train(NET, START, X[:35], noisy[:35])
    stopped = train(NET, START, X[:35], noisy[:35], validation=(X[35:70], noisy[35:70]))
    decayed = train(NET, START, X[:35], noisy[:35], weight_decay=3e-3)
    assert stopped.iterations < free.iterations
    assert max(mse(NET, stopped.weights), mse(NET, decayed.weights)) < mse(NET, free.weights) / 2


def test_samples_of_no_weight_are_ignored():
    spoilt = np.where(np.arange(200) < 50, 99, Y)
    fit = train(NET, START, X, spoilt, iterations=5, sample_weights=np.arange(200) >= 50)
    np.testing.assert_allclose(fit.weights, train(NET, START, X[50:], Y[50:], iterations=5).weights, atol=1e-6)


def test_divergence_returns_the_best_weights_seen():
    fit = train(NET, START, X, Y, "gd", learning_rate=100)
    assert fit.error <= fit.history[0]
    assert np.isfinite(fit.history).all()


def test_gaps_in_the_data_are_refused():
    with pytest.raises(ValueError, match="gaps"):
        train(NET, START, X, Y * np.nan)


def test_an_unused_input_gets_no_weight():
    shares = NET.indicator_weights(train(NET, START, X, Y, weight_decay=1e-4).weights)
    assert shares.sum() == pytest.approx(1)
    assert shares[2] < 0.05 < shares[:2].min()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_swarm_starts_closer_than_the_mean_does(optimizer):
    result = starting_weights(NET, X, Y, optimizer, seed=0, bound=2, population=30, iterations=80)
    assert result.fitness == pytest.approx(mse(NET, result.best), rel=1e-4)
    assert result.fitness < Y.var() / 3
    assert abs(result.best).max() <= 2


def test_the_size_search_finds_that_a_wiggly_curve_needs_more_units():
    x = np.random.default_rng(5).uniform(-2, 2, (150, 1))
    y = np.sin(5 * x)
    best, errors = search_hidden(
        Network(1, 1, 1, "tanh"), x[:100], y[:100], (x[100:], y[100:]), seed=0, runs=1, patience=30
    )
    assert list(errors) == list(range(2, 12))
    assert errors[best.hidden] < errors[2] / 10
