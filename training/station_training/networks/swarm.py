"""Choosing a network's starting weights with a population optimiser."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station_agent.models.program import Floats
from station_training.networks.network import ACTIVATIONS, Network
from station_training.optimizers import Result, minimize

Loss = Literal["mse", "mae"]

CACHED_CELLS = 2**16  # hidden values computed at once: few enough to stay in the processor's cache


def starting_weights(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    optimizer: str,
    *,
    seed: int | np.random.Generator,
    bound: float = 3.0,
    loss: Loss = "mse",
    population: int | None = None,
    iterations: int | None = None,
) -> Result:
    """The weights between `-bound` and `bound` with the lowest error that the optimiser finds."""
    upper = np.full(net.size, bound)
    fitness = PopulationError(net, x, y, loss)
    return minimize(optimizer, fitness, -upper, upper, seed=seed, population=population, iterations=iterations)


class PopulationError:
    """The error of every row of weights at once, in float32. Nearly all of a swarm's time is spent here."""

    def __init__(self, net: Network, x: ArrayLike, y: ArrayLike, loss: Loss = "mse") -> None:
        inputs, targets = net.examples(x, y)
        self._net, self._loss = net, loss
        # Samples run along the last axis, which gives NumPy long contiguous loops. The row of ones adds the biases.
        self._inputs = np.vstack([inputs.T, np.ones(len(inputs))]).astype(np.float32, order="C")
        self._targets = targets.T.astype(np.float32, order="C")
        self._members_at_once = max(1, CACHED_CELLS // (net.hidden * len(inputs)))
        self._hidden = np.empty((self._members_at_once, net.hidden, len(inputs)), np.float32)

    def __call__(self, population: Floats) -> Floats:
        errors = self._outputs(population)
        errors -= self._targets
        errors = errors.reshape(len(population), -1)
        total = np.einsum("ij,ij->i", errors, errors) if self._loss == "mse" else np.abs(errors).sum(axis=1)
        return np.asarray(total / errors.shape[1], dtype=np.float64)

    def _outputs(self, population: Floats) -> NDArray[Any]:
        net = self._net
        first, second = (m.transpose(0, 2, 1).astype(np.float32, order="C") for m in net.matrices(population))
        weights, biases = second[..., :-1], second[..., -1:]
        if net.hidden_activation == "sigmoid":
            first *= -1
        elif net.hidden_activation == "tanh":  # tanh(z) = 2 sigmoid(2z) - 1, with the constants moved into the weights
            first *= -2
            biases -= weights.sum(axis=2, keepdims=True)
            weights *= 2
        outputs = np.empty((len(population), *self._targets.shape), np.float32)
        for start in range(0, len(population), self._members_at_once):
            members = slice(start, start + self._members_at_once)
            hidden = np.matmul(first[members], self._inputs, out=self._hidden[: len(population) - start])
            if net.hidden_activation == "relu":
                np.maximum(hidden, 0, out=hidden)
            elif net.hidden_activation != "linear":
                _sigmoid_of_negative(hidden)
            np.matmul(weights[members], hidden, out=outputs[members])
        outputs += biases
        return np.asarray(ACTIVATIONS[net.output_activation].function(outputs))


def _sigmoid_of_negative(values: NDArray[Any]) -> None:
    """Replace each v by 1 / (1 + exp(v)). These three passes take about half the time of one of NumPy's tanh."""
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    np.divide(1, values, out=values)
