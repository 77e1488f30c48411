"""The papers' search for the size of the hidden layer."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from station_training.networks.network import Network
from station_training.networks.training import train


def hidden_sizes(inputs: int, outputs: int) -> range:
    """The sizes to try, by the papers' rule of thumb: sqrt(inputs + outputs), plus 1 to 10."""
    root = round(math.sqrt(inputs + outputs))
    return range(root + 1, root + 11)


def search_hidden(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    validation: tuple[ArrayLike, ArrayLike],
    *,
    seed: int,
    runs: int = 3,
    **training: Any,
) -> tuple[Network, dict[int, float]]:
    """`net` with the hidden size that does best on `validation`, and each size's median error there."""
    rng = np.random.default_rng(seed)
    held_x, held_y = net.examples(*validation)

    def error(sized: Network) -> float:
        fit = train(sized, sized.random_weights(rng), x, y, validation=validation, **training)
        return float(np.mean((sized.predict(fit.weights, held_x) - held_y) ** 2))

    errors = {
        hidden: float(np.median([error(replace(net, hidden=hidden)) for _ in range(runs)]))
        for hidden in hidden_sizes(net.inputs, net.outputs)
    }
    return replace(net, hidden=min(errors, key=errors.__getitem__)), errors
