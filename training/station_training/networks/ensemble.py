"""Several small networks trained side by side with Adam, as one stack of matrices."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.models.program import Floats
from station_training.tracing import Value

Singles = NDArray[np.float32]

_BATCH = 128
_LEARNING_RATE = 0.01
_NOISE_ROWS = 2048
_CHECK_EVERY = 25
_CHECKED_BATCHES = 3


class Recipe(Struct, frozen=True, kw_only=True):
    members: int
    hidden: int
    gated: bool  # units of the form a (1 + tanh b), which multiply inputs; otherwise ReLU
    weight_decay: float
    noise: float  # added to the standardised inputs
    huber: float  # errors beyond this count linearly
    output_weights: Sequence[float]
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
    velocity, energy = np.zeros_like(stack.weights), np.zeros_like(stack.weights)
    batches = rng.integers(len(x), size=(recipe.steps, _BATCH))
    sample, losses = batches[:_CHECKED_BATCHES].ravel(), []
    for step, offset in enumerate(rng.integers(_NOISE_ROWS, size=recipe.steps).tolist()):
        if step % _CHECK_EVERY == 0:
            losses.append(stack.backpropagate(inputs[sample], targets[sample], counts[sample]) / _CHECKED_BATCHES)
            # Unused units decay toward subnormal numbers, on which a processor is a hundred times slower.
            for values in (stack.weights, velocity):
                values[abs(values) < 1e-8] = 0
        rows = batches[step]
        stack.backpropagate(inputs[rows] + noise[offset : offset + _BATCH], targets[rows], counts[rows])
        gradient = stack.gradient + recipe.weight_decay * stack.weights
        velocity += 0.1 * (gradient - velocity)
        energy += 0.01 * (gradient * gradient - energy)
        rate = _LEARNING_RATE * min(1, (step + 1) / 30) * (1 - step / recipe.steps) * (1 - 0.99 ** (step + 1)) ** 0.5
        stack.weights -= rate * velocity / (np.sqrt(energy) + 1e-5)
    # Half precision loses nothing that matters, and the bundle compresses to a third.
    first, second, bias = (part.astype(np.float16).astype(np.float64) for part in stack.split(stack.weights))
    second = second.transpose(0, 2, 1).reshape(-1, y.shape[1]) / recipe.members
    return Ensemble(recipe.gated, first.T, second, bias.mean(axis=0)[:, 0], losses)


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

    def backpropagate(self, x: Singles, y: Singles, counts: Singles) -> float:
        """Fill `gradient` for one batch and return its loss."""
        (first, second, bias), (first_slope, second_slope, bias_slope) = self.layers, self.slopes
        recipe, units = self.recipe, self.units
        sums = first @ x.T
        gate = np.tanh(sums[units:]) + 1 if recipe.gated else (sums > 0).astype(np.float32)
        hidden = (sums[:units] * gate).reshape(recipe.members, recipe.hidden, -1)
        errors = second @ hidden + bias - y.T
        pull = errors.clip(-recipe.huber, recipe.huber) * counts.T
        np.matmul(pull, hidden.transpose(0, 2, 1), out=second_slope)
        pull.sum(axis=2, keepdims=True, out=bias_slope)
        back = (second.transpose(0, 2, 1) @ pull).reshape(units, -1) * gate
        np.matmul(back, x, out=first_slope[:units])
        if recipe.gated:
            np.matmul(back * sums[:units] * (2 - gate), x, out=first_slope[units:])
        return float(np.vdot(pull, errors)) / recipe.members
