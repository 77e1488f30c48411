"""Rolling correction: regressions that keep learning from verified days, blended by their recent errors."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.forecasting.features import Layout
from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.memory import (
    fading_mean,
    fading_sum,
    recent_mean,
    running_ridge,
    typical_change,
    verified,
)
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period


class Pace(Struct, frozen=True):
    """How fast to learn, in periods."""

    half_life: float  # of the regression on the nets' error; the others are multiples of it
    penalty: float
    refit_every: int
    trusted_after: float  # with a record this long, a forecast moves half as far as the blend says


PACES: dict[Period, Pace] = {
    "day": Pace(500, 150, 7, 100),
    "month": Pace(300, 40, 1, 6),
    "year": Pace(60, 15, 1, 4),
}
# Persistence, the nets, ridge on the change, and the nets with a slow and a quick correction.
_PRIORS = np.array([0.2, 0.5, 0.7, 1.5, 1.0])
_SHARPNESS = 15


def corrected(known: Known, x: Floats, nets: Floats, layout: Layout, relevance: Floats, trained_on: int) -> Floats:
    """(rows, horizon) changes, from the nets' out-of-sample ones, which are NaN where there are none."""
    pace = PACES[known.period]
    change = known.later() - known.level[:, None]
    typical = typical_change(change, pace.half_life, layout.change)
    change = np.clip(change, -10 * typical, 10 * typical)
    error = np.clip(change - nets, -2.5 * typical, 2.5 * typical)
    tested, nets = ~np.isnan(nets), np.nan_to_num(nets)
    opinion = 2 * np.arcsinh(nets / typical)[:, [0, -1]]
    last_error = np.nan_to_num(lagged(error[:, 0], 1)) / typical[:, 0]
    # Restless spells would otherwise decide every coefficient.
    calm = 2 / (1 + recent_mean(verified(abs(change))[:, 0] / typical[:, 0], 10, 0.6, 0.5) / 0.6)

    def learn(columns: list[Floats], outcome: Floats, penalty: float | Floats, memory: float, refit: float) -> Floats:
        inputs = np.column_stack([*columns, np.ones(len(x))])
        return running_ridge(
            inputs,
            outcome,
            penalty=pace.penalty * np.broadcast_to(penalty, inputs.shape[1]),
            half_life=pace.half_life * memory,
            refit_every=max(1, round(pace.refit_every * refit)),
            weights=calm,
        )

    recent_errors = [last_error, lagged(last_error, 1, 0), 2 * fading_mean(last_error, 7)]
    experts = [
        np.zeros_like(nets),
        nets,
        learn([x], change, 0.4 / np.append(relevance, 1), memory=3, refit=1.4),
        nets + learn([x, opinion], error, 1 / np.append(relevance, [1, 1, 1]), memory=1, refit=1),
        nets + learn([x[:, : layout.own], opinion, *recent_errors], error, 0.4, memory=0.25, refit=0.5),
    ]
    outcome = np.where(tested, change / typical, np.nan)
    blend = _blend(np.stack(experts, axis=2) / typical[:, :, None], outcome, pace)
    seen = np.maximum(trained_on, np.cumsum(~np.isnan(known.level)))
    return blend * typical * _trust(blend, outcome, seen, pace)


def _blend(experts: Floats, outcome: Floats, pace: Pace) -> Floats:
    """Each expert counts by its prior and a high power of its recent verified error."""
    squared = verified(np.minimum((experts - outcome[:, :, None]) ** 2, 100))
    error = recent_mean(squared, pace.half_life / 2, 0.5, 2)
    weights = _PRIORS * (error.min(axis=2, keepdims=True) / error) ** _SHARPNESS
    return np.asarray((weights * experts).sum(axis=2) / weights.sum(axis=2))


def _trust(blend: Floats, outcome: Floats, seen: NDArray[np.intp], pace: Pace) -> Floats:
    """The share of the forecast change to keep: what has lately come true, and little while the record is short."""
    steps = np.arange(1, blend.shape[1] + 1)
    earned = seen[:, None] ** 2 / (seen[:, None] ** 2 + pace.trusted_after**2 * np.sqrt(steps))
    came_true, claimed = (
        fading_sum(np.nan_to_num(verified(products)), pace.half_life / 2)
        for products in (blend * outcome, np.where(np.isnan(outcome), np.nan, blend**2))
    )
    doubt = pace.penalty / 5 * steps
    return np.asarray(np.clip((came_true + doubt * earned) / (claimed + doubt), 0, 1))
