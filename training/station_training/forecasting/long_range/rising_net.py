"""A small BP net that learns what the linear part leaves, and cannot reverse the direction of a signal.

    height = straight * t + constant + sum over units u of v[u] * tanh(g[u] * t + W[u] . z + b[u])

t is the linear part and z holds the standardised columns. The bends let water meet a drain or the ground, and let rain
count for more in one season than another. `straight`, v, g and the weights of signed columns have zero as their lower
bound, so the net rises with every such column. The gradient comes from back-propagation, and L-BFGS-B keeps the bounds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from station_agent.forecasting.series import Floats

_UNITS = 4
_DECAY = 0.04  # of W. A tenth of it applies to v and g
_LEAST_STRAIGHT = 0.3  # so that the level keeps moving in a drought or a flood beyond any in training
_ITERATIONS = 80


class RisingNet(NamedTuple):
    straight: Floats  # one number
    constant: Floats  # one number
    outputs: Floats  # v
    slopes: Floats  # g
    biases: Floats  # b
    weights: Floats  # W, as (units, columns)


def fit_net(
    linear: Floats, columns: Floats, signed: NDArray[np.bool_], height: Floats, shares: Floats, rng: np.random.Generator
) -> RisingNet:
    """Fits a standardised `height`. `shares` add up to 1 and say how much each row counts."""

    def unpacked(vector: Floats) -> RisingNet:
        outputs, slopes, biases = vector[2 : 2 + 3 * _UNITS].reshape(3, _UNITS)
        return RisingNet(vector[:1], vector[1:2], outputs, slopes, biases, vector[2 + 3 * _UNITS :].reshape(_UNITS, -1))

    def packed(*parts: Floats | float) -> Floats:
        return np.concatenate([np.ravel(part) for part in parts])

    def loss_and_gradient(vector: Floats) -> tuple[float, Floats]:
        net = unpacked(vector)
        hidden = np.tanh(net.slopes[:, None] * linear + net.biases[:, None] + net.weights @ columns)
        errors = net.straight * linear + net.constant + net.outputs @ hidden - height
        pull = errors * shares
        back = net.outputs[:, None] * (1 - hidden**2) * pull
        gradient = packed(pull @ linear, pull.sum(), hidden @ pull, back @ linear, back.sum(axis=1), back @ columns.T)
        return float(errors @ pull + decay @ vector**2) / 2, gradient + decay * vector

    units, weights = np.ones(_UNITS), np.ones((_UNITS, len(columns)))
    decay = _DECAY * packed(0, 0, 0.1 * units, 0.1 * units, 0 * units, weights)
    lowest = packed(
        _LEAST_STRAIGHT, -np.inf, 0 * units, 0 * units, -np.inf * units, weights * np.where(signed, 0, -np.inf)
    )
    # It starts close to the linear part, with the units' bends spread over the range of the level.
    bends = np.linspace(-1.8, 1.8, _UNITS)
    start = packed(0.6, 0, 0.15 * units, 0.8 * units, bends, abs(rng.normal(0, 0.02, weights.shape)))
    options = {"maxiter": _ITERATIONS}
    return unpacked(
        minimize(loss_and_gradient, start, jac=True, bounds=Bounds(lowest), method="L-BFGS-B", options=options).x
    )
