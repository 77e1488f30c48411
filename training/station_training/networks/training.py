"""Training a network from given weights w, on a loss L with gradient g.

    gd         w -= learning_rate g
    momentum   w += step, where step = momentum step - learning_rate g      (Rumelhart, Hinton and Williams 1986)
    lm         w -= solve(H + damping I, g)                                 (Levenberg-Marquardt; Hagan and Menhaj 1994)

H is the Gauss-Newton approximation of the curvature of L. Much damping gives a short step down the gradient, and little
gives Newton's step.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from station_agent.models.program import Floats
from station_training.networks.network import ACTIVATIONS, Network

Method = Literal["gd", "momentum", "lm"]

DEFAULT_ITERATIONS: dict[Method, int] = {"gd": 2000, "momentum": 2000, "lm": 100}
# Damping starts at the first and never falls under the second. At the third no step helps, and training ends.
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-3, 1e-12, 1e10
SAMPLES_AT_ONCE = 512  # the Jacobian is built in blocks of this many, so that memory does not grow with the data


class Fit(NamedTuple):
    weights: Floats
    error: float  # their mean squared error on the training data
    history: list[float]  # that error at the start, then after each iteration
    iterations: int


class _Point(NamedTuple):
    weights: Floats
    hidden: Floats  # (units, samples)
    outputs: Floats  # (outputs, samples)
    error: float
    loss: float  # the error plus the weight decay


def train(
    net: Network,
    weights: Floats,
    x: ArrayLike,
    y: ArrayLike,
    method: Method = "lm",
    *,
    iterations: int | None = None,
    learning_rate: float = 0.1,
    momentum: float = 0.9,
    goal: float = 0.0,
    weight_decay: float = 0.0,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    patience: int = 6,
    sample_weights: ArrayLike | None = None,
) -> Fit:
    """Minimise the mean squared error plus `weight_decay` times the sum of squared weights.

    Training ends at `iterations`, at an error of `goal`, when no step helps, or when the error on `validation` has
    been above its lowest for `patience` iterations. The best weights seen are returned: best on `validation`, if any.
    """
    # A descent needs only the gradient's direction, and single precision makes it three times as fast.
    precision = np.float64 if method == "lm" else np.float32
    surface = _Surface(net, x, y, sample_weights, weight_decay, precision)
    held_out = _Surface(net, *validation, None, 0.0, precision) if validation else None
    best = point = surface.at(np.array(weights, dtype=np.float64))
    lowest = held_out.at(best.weights).error if held_out else best.loss
    history, best_iteration = [point.error], 0
    if method == "lm":
        steps = _levenberg_marquardt(surface, point)
    else:
        steps = _descend(surface, point, learning_rate, momentum if method == "momentum" else 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        for point in islice(steps, DEFAULT_ITERATIONS[method] if iterations is None else iterations):
            if not np.isfinite(point.loss):  # the learning rate is too high
                break
            history.append(point.error)
            score = held_out.at(point.weights).error if held_out else point.loss
            if score <= lowest:
                best, lowest, best_iteration = point, score, len(history) - 1
            if point.error <= goal or (held_out and len(history) - 1 - best_iteration >= patience):
                break
    return Fit(best.weights, best.error, history, len(history) - 1)


class _Surface:
    """The loss as a function of the weights, with its derivatives.

    Samples run along the last axis, which gives NumPy long contiguous loops. A row of ones adds the first biases.
    """

    def __init__(
        self, net: Network, x: ArrayLike, y: ArrayLike, sample_weights: ArrayLike | None, decay: float, precision: type
    ) -> None:
        self.net, self.decay = net, decay
        inputs, targets = net.examples(x, y)
        self.x: Floats = np.vstack([inputs.T, np.ones(len(inputs))]).astype(precision, order="C")
        self.y: Floats = targets.T.astype(precision, order="C")
        importance = np.ones(len(inputs)) if sample_weights is None else np.asarray(sample_weights, dtype=np.float64)
        self.shares: Floats = (importance / (importance.sum() * net.outputs)).astype(precision)
        self.hidden, self.output = ACTIVATIONS[net.hidden_activation], ACTIVATIONS[net.output_activation]

    def at(self, weights: Floats) -> _Point:
        first, second = self.net.matrices(weights.astype(self.x.dtype))
        hidden = self.hidden.function(first.T @ self.x)
        outputs = self.output.function(second[:-1].T @ hidden + second[-1:].T)
        error = float((self.shares * (outputs - self.y) ** 2).sum())
        return _Point(weights, hidden, outputs, error, error + self.decay * float(weights @ weights))

    def gradient(self, point: _Point) -> Floats:
        """The gradient of the loss, by back-propagation."""
        at_output = self.shares * (point.outputs - self.y) * self.output.slope(point.outputs)
        # np.dot, because matmul is several times slower when there is only one output.
        at_hidden = np.dot(self.net.layers(point.weights)[2].astype(self.x.dtype), at_output)
        at_hidden *= self.hidden.slope(point.hidden)
        parts = self.x @ at_hidden.T, point.hidden @ at_output.T, at_output.sum(axis=1)
        half: Floats = np.concatenate(parts, axis=None) + self.decay * point.weights
        return 2 * half

    def curvature(self, point: _Point) -> Floats:
        """Gauss and Newton's approximation of the Hessian: twice J'J, summed over the outputs.

        One output's Jacobian is the shared terms of `_products`, with the first layer's columns scaled by that
        output's weights. Linear outputs differ in nothing else, so the costly product is made once for all of them.
        """
        net, total = self.net, self.decay * np.eye(self.net.size)
        first, second = net.matrices(np.arange(net.size))
        for output, weights in enumerate(net.layers(point.weights)[2].T):
            if output == 0 or net.output_activation != "linear":
                products = self._products(point, output)
            scale = np.concatenate([np.tile(weights, net.inputs + 1), np.ones(net.hidden + 1)])
            places = np.concatenate([first, second[:, output]], axis=None)
            total[np.ix_(places, places)] += products * np.outer(scale, scale)
        return 2 * total

    def _products(self, point: _Point, output: int) -> Floats:
        """Compute T T', the part of J'J that does not depend on the output layer's weights.

        T has a column for each sample: each input times each hidden unit's slope, then the hidden values, then 1.
        """
        products = np.zeros(((self.net.inputs + 2) * self.net.hidden + 1,) * 2)
        for start in range(0, len(self.shares), SAMPLES_AT_ONCE):
            part = slice(start, start + SAMPLES_AT_ONCE)
            scale = np.sqrt(self.shares[part]) * self.output.slope(point.outputs[output, part])
            hidden = point.hidden[:, part]
            by_input = self.x[:, None, part] * (scale * self.hidden.slope(hidden))
            terms = np.vstack([by_input.reshape(-1, len(scale)), scale * hidden, scale])
            products += terms @ terms.T
        return products


def _descend(surface: _Surface, point: _Point, learning_rate: float, momentum: float) -> Iterator[_Point]:
    step = np.zeros_like(point.weights)
    while True:
        step = momentum * step - learning_rate * surface.gradient(point)
        point = surface.at(point.weights + step)
        yield point


def _levenberg_marquardt(surface: _Surface, point: _Point) -> Iterator[_Point]:
    """Newton's step, damped tenfold more until it lowers the loss, and tenfold less after it has."""
    damping, identity = FIRST_DAMPING, np.eye(len(point.weights))
    while True:
        gradient, curvature = surface.gradient(point), surface.curvature(point)
        # Damping that is lost in the rounding of the curvature would leave it singular.
        damping = max(damping, LEAST_DAMPING * max(1.0, curvature.diagonal().max()))
        while True:
            trial = surface.at(point.weights - np.linalg.solve(curvature + damping * identity, gradient))
            if trial.loss < point.loss:
                break
            damping *= 10
            if damping > MOST_DAMPING:
                return
        point, damping = trial, damping / 10
        yield point
