import numpy as np
import pytest

from station_training.networks.ensemble import Recipe, train_ensemble
from station_training.tracing import trace


@pytest.mark.parametrize("gated", [False, True])
def test_an_ensemble_learns_a_product_despite_missing_targets(gated):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 3))
    y = np.column_stack([x[:, 0] * np.tanh(x[:, 1]), x[:, 2] + 1])
    recipe = Recipe(
        members=2, hidden=12, gated=gated, weight_decay=1e-4, noise=0, huber=2, output_weights=[1, 1], steps=600
    )
    ensemble = train_ensemble(x, np.where(rng.random(y.shape) < 0.2, np.nan, y), recipe, rng)
    assert np.mean((trace(3, ensemble.apply).run(x) - y) ** 2) < 0.02
    assert ensemble.losses[-1] < ensemble.losses[0] / 10
