"""Fitting the default method, with one recipe for every site.

Four ensembles of four small networks learn the level's change at every horizon h, divided by its root mean square:

    change[h] = s * mean(short-range nets) + (1 - s) * mean(long-range nets),    s = 0.8 / h ** 0.7

The constants were chosen on the series in docs/accuracy.md.
"""

import msgspec
import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.forecasting.auto import PROGRAM, Auto
from station_agent.forecasting.features import features, lay_out
from station_agent.forecasting.known import Known
from station_agent.forecasting.periods import counted
from station_agent.forecasting.series import Floats
from station_training.forecasting.methods import Fit, Trainer
from station_training.forecasting.settings import Settings
from station_training.networks.ensemble import CHECK_EVERY, Recipe, train_ensemble
from station_training.tracing import Value, trace

_FEWEST_CHANGES = {"hour": 336, "day": 28, "month": 18, "year": 9}
# Multiplies the weight decay. Neighbouring days repeat each other more than months do, so days need more of it.
_DECAY = {"hour": 1.0, "day": 1.0, "month": 0.3, "year": 0.2}


def _fit(known: Known, settings: Settings) -> Fit:
    if settings.dip_days:
        from station_training.forecasting.between_dips import fit_between_dips  # it alone needs SciPy

        return fit_between_dips(known, settings)
    change = known.later() - known.level[:, None]
    if (found := int((~np.isnan(change[:, 0])).sum())) < _FEWEST_CHANGES[known.period]:
        raise InputError(
            f"too little data: '{settings.target}' has {counted(found, known.period)} with a value on the next one "
            f"too, and the method needs {_FEWEST_CHANGES[known.period]}. Give it a longer record."
        )
    layout = lay_out(known)
    steps = np.arange(1, known.horizon + 1)
    counts = (~np.isnan(change)).sum(axis=0)
    scales = np.sqrt((np.nansum(change**2, axis=0) + layout.change**2 * steps) / (counts + 1))
    rows = ~np.isnan(change).all(axis=1)
    x, y = features(known, layout)[rows], change[rows] / scales
    rng = np.random.default_rng(settings.seed)
    recipes = _recipes(len(x) / _DECAY[known.period], steps)
    if known.period == "hour":
        recipes |= {name: _for_hours(recipe) for name, recipe in recipes.items() if name.startswith("Short")}
    ensembles = {name: train_ensemble(x, y, recipe, rng) for name, recipe in recipes.items()}

    def committee(inputs: Value) -> Value:
        near, near_gated, far, far_gated = (ensemble.apply(inputs) for ensemble in ensembles.values())
        near_share: Floats = 0.8 / steps**0.7
        return (near + near_gated) * (near_share / 2) + (far + far_gated) * ((1 - near_share) / 2)

    program, plans = trace(x.shape[1], committee), []
    if layout.planned:
        from station_training.forecasting.planned import fit_plans  # it needs SciPy

        errors = change - program.run(features(known, layout)) * scales
        plans = fit_plans(known, layout.planned, errors, settings.target_is)
    auto = Auto(
        layout=layout,
        change_scales=scales.tolist(),
        relevance=_relevance(x, y[:, 0]).tolist(),
        trained_on=found,
        plans=plans,
    )
    roles = ", ".join(f"{name} as {role}" for name, role in zip(known.names, layout.roles, strict=True))
    return Fit(
        programs={PROGRAM: program},
        samples={PROGRAM: x},
        details=msgspec.to_builtins(auto),
        convergence={f"{name}, every {CHECK_EVERY} steps": ensemble.losses for name, ensemble in ensembles.items()},
        notes=[f"Drivers were treated by their role: {roles}."] if roles else [],
        iterations=max(recipe.steps for recipe in recipes.values()),
    )


def _recipes(rows: float, steps: NDArray[np.intp]) -> dict[str, Recipe]:
    """How each ensemble is trained.

    Tomorrow's change has much signal, so the short-range nets weigh horizon h by 1 / h ** 2 and are lightly
    regularised. Next week's is mostly weather to come, so the long-range nets weigh all horizons alike and are heavily
    regularised. Weight decay falls as the number of rows grows, and levels off at about 10,000.
    """
    near, far = (1.0 / steps**2).tolist(), [7 / len(steps)] * len(steps)

    def recipe(gated: bool, decay: float, noise: float, huber: float, output_weights: list[float]) -> Recipe:
        return Recipe(
            members=4,
            hidden=8 if gated else 16,
            gated=gated,
            weight_decay=decay * (1 / rows + 1 / 10_000),
            noise=noise,
            huber=huber,
            output_weights=output_weights,
            steps=int(np.clip(rows / 4, 300, 600)),
        )

    return {
        "Short-range ReLU nets": recipe(False, 20, 0.1, 2.0, near),
        "Short-range gated nets": recipe(True, 30, 0.1, 2.0, near),
        "Long-range ReLU nets": recipe(False, 160, 0.2, 1.5, far),
        "Long-range gated nets": recipe(True, 260, 0.2, 1.5, far),
    }


def _for_hours(recipe: Recipe) -> Recipe:
    """The next hours follow closely from rain that has fallen, but in few rows: train longer, and heed large errors."""
    return structs.replace(
        recipe, weight_decay=0.3 * recipe.weight_decay, huber=3 * recipe.huber, steps=2 * recipe.steps
    )


def _relevance(x: Floats, y: Floats) -> Floats:
    """How much each feature matters to the one-step change, as a factor about 1 (automatic relevance determination).

    A ridge regression is fitted six times. Each time a feature's penalty becomes noise / size, where its size is its
    expected squared coefficient, drawn a fifth of the way to the mean of all. The added 0.1 shuts no feature out.
    """
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    gram, moments = x.T @ x, x.T @ y
    penalties = np.full(x.shape[1], 60.0)
    for _ in range(6):
        covariance = np.linalg.inv(gram + np.diag(penalties))
        coefficients = covariance @ moments
        noise = np.mean((y - x @ coefficients) ** 2) + 1e-3
        sizes = coefficients**2 + noise * np.diag(covariance)
        penalties = noise / (0.8 * sizes + 0.2 * sizes.mean())
    return np.asarray(sizes / sizes.mean() + 0.1)


AUTO = Trainer(_fit)
