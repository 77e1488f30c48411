"""Several small networks trained side by side with Adam, as one stack of matrices. Their mean is the answer.

A member has one hidden layer: outputs = h(x W1 + b1) W2 + b2. It minimises Huber's loss, which is the squared error up
to `Recipe.huber` and grows linearly past it, so that a few wild targets do not steer it. Members differ only in their
starting weights.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.models.program import Floats
from station_training.tracing import Value

Singles = NDArray[np.float32]

_BATCH = 128  # rows drawn at random for each step
_LEARNING_RATE = 0.01  # at its highest; see _Adam
_NOISE_ROWS = 2048  # input noise is drawn once, and each step takes a random slice of it
CHECK_EVERY = 25  # steps between two points of the convergence curve
_CHECKED_BATCHES = 3  # the size of the fixed sample on which that curve is measured


class Recipe(Struct, frozen=True, kw_only=True):
    members: int
    hidden: int  # units in each member
    gated: bool  # units of the form a (1 + tanh b), which multiply inputs; otherwise ReLU
    weight_decay: float  # this times a weight is added to its gradient
    noise: float  # the standard deviation of the noise added to the standardised inputs
    huber: float  # errors beyond this count linearly
    output_weights: Sequence[float]  # how much each output counts in the loss
    steps: int


class Ensemble(Struct, frozen=True):
    """The members' mean, as one wide network."""

    gated: bool
    first: Floats  # (inputs + 1, units), the bias last; when gated, the values and then their gates
    second: Floats  # (units, outputs)
    bias: Floats
    losses: list[float]  # on one fixed sample, at even intervals

    def apply(self, x: Value) -> Value:
        sums = x @ self.first[:-1] + self.first[-1]
        units = len(self.second)
        if self.gated:
            hidden = sums.columns(slice(0, units)) * (sums.columns(slice(units, 2 * units)).tanh() + 1)
        else:
            hidden = sums.relu()
        outputs: Value = hidden @ self.second + self.bias
        return outputs


def train_ensemble(x: Floats, y: Floats, recipe: Recipe, rng: np.random.Generator) -> Ensemble:
    """Fit (rows, outputs) targets `y`, in which NaN is a target that is not known."""
    inputs = np.column_stack([x, np.ones(len(x))]).astype(np.float32)
    counts = (~np.isnan(y) * recipe.output_weights / _BATCH).astype(np.float32)
    targets = np.nan_to_num(y).astype(np.float32)
    noise = rng.normal(0, recipe.noise, (_NOISE_ROWS + _BATCH, inputs.shape[1])).astype(np.float32)
    noise[:, -1] = 0
    stack = _Stack(recipe, inputs.shape[1], y.shape[1], rng)
    adam = _Adam(stack.weights, recipe)
    batches = rng.integers(len(x), size=(recipe.steps, _BATCH))
    offsets = rng.integers(_NOISE_ROWS, size=recipe.steps).tolist()
    sample = [part[batches[:_CHECKED_BATCHES].ravel()] for part in (inputs, targets, counts)]
    losses = []
    for step, (rows, offset) in enumerate(zip(batches, offsets, strict=True)):
        if step % CHECK_EVERY == 0:
            losses.append(stack.loss(*sample) / _CHECKED_BATCHES)
            adam.flush_tiny()
        batch = inputs.take(rows, axis=0)
        batch += noise[offset : offset + _BATCH]
        stack.backpropagate(batch, targets.take(rows, axis=0), counts.take(rows, axis=0))
        adam.descend(stack.gradient, step)
    # Half precision loses nothing that matters, and the bundle compresses to a third.
    first, second, bias = (part.astype(np.float16).astype(np.float64) for part in stack.split(stack.weights))
    second = second.transpose(0, 2, 1).reshape(-1, y.shape[1]) / recipe.members
    return Ensemble(recipe.gated, first.T, second, bias.mean(axis=0)[:, 0], losses)


class _Adam:
    """The Adam optimiser (Kingma and Ba 2015), which moves the weights in place.

        w -= rate mean(g) / sqrt(mean(g²))

    The means of the gradient g fade by 0.9 and 0.99 a step. The rate rises over the first 30 steps and falls to 0 at
    the last. The arrays are small, so the time goes by the number of operations on them.
    """

    def __init__(self, weights: Singles, recipe: Recipe) -> None:
        self.weights, self.recipe = weights, recipe
        # Sums, not means: they are 10 and 100 times as large, which cancels in velocity / sqrt(energy).
        self.velocity, self.energy = np.zeros_like(weights), np.zeros_like(weights)

    def descend(self, gradient: Singles, step: int) -> None:
        """Take one step. `gradient` is used as scratch space."""
        gradient += self.recipe.weight_decay * self.weights
        self.velocity *= 0.9
        self.velocity += gradient
        self.energy *= 0.99
        self.energy += np.square(gradient, out=gradient)
        schedule = min(1, (step + 1) / 30) * (1 - step / self.recipe.steps) * (1 - 0.99 ** (step + 1)) ** 0.5
        move = np.sqrt(self.energy, out=gradient)
        move += 1e-4
        np.divide(self.velocity, move, out=move)
        move *= _LEARNING_RATE * schedule
        self.weights -= move

    def flush_tiny(self) -> None:
        """Set tiny numbers to zero. Unused units decay toward subnormal ones, which are a hundred times slower."""
        for values in (self.weights, self.velocity):
            values[abs(values) < 1e-8] = 0


class _Stack:
    """All members' weights in one vector, so that an optimiser step is a handful of array operations."""

    def __init__(self, recipe: Recipe, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.recipe = recipe
        self.units = recipe.members * recipe.hidden
        self.shapes = [
            (self.units * (2 if recipe.gated else 1), inputs),
            (recipe.members, outputs, recipe.hidden),
            (recipe.members, outputs, 1),
        ]
        spreads = (0.7 / inputs**0.5, 0.1, 0.0)
        starts = [rng.normal(0, spread, shape).ravel() for spread, shape in zip(spreads, self.shapes, strict=True)]
        self.weights = np.concatenate(starts).astype(np.float32)
        self.gradient = np.zeros_like(self.weights)
        self.layers, self.slopes = self.split(self.weights), self.split(self.gradient)

    def split(self, vector: Singles) -> list[Singles]:
        parts = np.split(vector, np.cumsum([np.prod(shape) for shape in self.shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def loss(self, x: Singles, y: Singles, counts: Singles) -> float:
        errors = self._forward(x, y)[-1]
        return float(np.vdot(self._pull(errors, counts), errors)) / self.recipe.members

    def backpropagate(self, x: Singles, y: Singles, counts: Singles) -> None:
        """Fill `gradient` for one batch."""
        second, (first_slope, second_slope, bias_slope) = self.layers[1], self.slopes
        sums, gate, hidden, errors = self._forward(x, y)
        pull = self._pull(errors, counts)
        np.matmul(pull, hidden.transpose(0, 2, 1), out=second_slope)
        np.add.reduce(pull, axis=2, keepdims=True, out=bias_slope)
        back = (second.transpose(0, 2, 1) @ pull).reshape(self.units, -1)
        # The slopes at the first layer take the place of its sums.
        if self.recipe.gated:
            np.multiply(hidden.reshape(self.units, -1), 2 - gate, out=sums[self.units :])
            sums[self.units :] *= back
        np.multiply(back, gate, out=sums[: self.units])
        np.matmul(sums, x, out=first_slope)

    def _forward(self, x: Singles, y: Singles) -> tuple[Singles, Singles, Singles, Singles]:
        """The first layer's sums, the gates, the hidden values and the errors, with the samples on the last axis."""
        first, second, bias = self.layers
        sums = first @ x.T
        gate = np.tanh(sums[self.units :]) + 1 if self.recipe.gated else (sums > 0).astype(np.float32)
        hidden = (sums[: self.units] * gate).reshape(self.recipe.members, self.recipe.hidden, -1)
        errors = second @ hidden
        errors += bias
        errors -= y.T
        return sums, gate, hidden, errors

    def _pull(self, errors: Singles, counts: Singles) -> Singles:
        """The slope of Huber's loss at each error, times how much that target counts (0 if it is unknown)."""
        return np.asarray(errors.clip(-self.recipe.huber, self.recipe.huber) * counts.T)
