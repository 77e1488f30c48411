"""The BP (back-propagation) network of all the papers, with one hidden layer:

    outputs = g(f(x W1 + b1) W2 + b2)

x is a row of inputs, f the hidden activation and g the output's. All the weights are kept in one flat vector, so that
an optimiser can treat a network as a point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station_agent.models.program import UNARY, Floats, Program
from station_training.tracing import Value, trace

ActivationName = Literal["sigmoid", "tanh", "relu", "linear"]


class Activation(NamedTuple):
    function: Callable[[Any], Any]
    slope: Callable[[Floats], Any]  # the derivative, computed from the function's result
    traced: Callable[[Value], Value]


ACTIVATIONS: dict[ActivationName, Activation] = {
    "sigmoid": Activation(UNARY["sigmoid"], lambda y: y * (1 - y), Value.sigmoid),
    "tanh": Activation(np.tanh, lambda y: 1 - y * y, Value.tanh),
    "relu": Activation(lambda x: np.maximum(x, 0), lambda y: y > 0, Value.relu),
    "linear": Activation(lambda x: x, np.ones_like, lambda value: value),
}


@dataclass(frozen=True)
class Network:
    """A network's shape. Its weights are two matrices laid end to end, each with the biases as its last row."""

    inputs: int
    hidden: int
    outputs: int = 1
    hidden_activation: ActivationName = "sigmoid"
    output_activation: ActivationName = "linear"

    @property
    def size(self) -> int:
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * self.outputs

    def random_weights(self, rng: np.random.Generator) -> Floats:
        """Draw starting weights within ±sqrt(6 / (rows + columns)) of each matrix (Glorot and Bengio 2010).

        They suit inputs of about unit size.
        """
        weights = rng.uniform(-1, 1, self.size)
        for matrix in self.matrices(weights):
            matrix *= np.sqrt(6 / sum(matrix.shape))
        return weights

    def matrices(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Views of the two matrices, for one vector of weights or for a row each of a population."""
        split, members = (self.inputs + 1) * self.hidden, weights.shape[:-1]
        return (
            weights[..., :split].reshape(*members, self.inputs + 1, self.hidden),
            weights[..., split:].reshape(*members, self.hidden + 1, self.outputs),
        )

    def layers(self, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The hidden layer's weights and biases, then the output layer's."""
        first, second = self.matrices(weights)
        return first[:-1], first[-1], second[:-1], second[-1]

    def predict(self, weights: Floats, x: ArrayLike) -> Floats:
        w1, b1, w2, b2 = self.layers(weights)
        hidden = ACTIVATIONS[self.hidden_activation].function(np.asarray(x) @ w1 + b1)
        return np.asarray(ACTIVATIONS[self.output_activation].function(hidden @ w2 + b2))

    def apply(self, weights: Floats, value: Value) -> Value:
        """The network as part of a traced program."""
        w1, b1, w2, b2 = self.layers(weights)
        hidden = ACTIVATIONS[self.hidden_activation].traced(value @ w1 + b1)
        return ACTIVATIONS[self.output_activation].traced(hidden @ w2 + b2)

    def program(self, weights: Floats) -> Program:
        return trace(self.inputs, lambda value: self.apply(weights, value))

    def indicator_weights(self, weights: Floats) -> Floats:
        """Each input's share of the connection weights that lead to the outputs (Garson 1991).

        Input i gets the sum over hidden units j of |W2[j]| |W1[i, j]| / sum(|W1[:, j]|), scaled so that all sum to 1.
        """
        w1, _, w2, _ = map(np.abs, self.layers(weights))
        shares: Floats = w1 / np.maximum(w1.sum(axis=0), np.finfo(float).tiny) @ w2.sum(axis=1)
        return shares / shares.sum() if shares.any() else np.full(self.inputs, 1 / self.inputs)

    def examples(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Training data as two matrices, checked against this shape."""
        inputs, targets = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
        if inputs.shape[1:] != (self.inputs,) or not len(inputs) or targets.size != len(inputs) * self.outputs:
            raise ValueError(f"data of shapes {inputs.shape} and {targets.shape} does not fit {self}")
        if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
            raise ValueError("training data must have no gaps")
        return inputs, targets.reshape(len(inputs), self.outputs)
