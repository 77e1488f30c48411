"""Rolling correction: improves the nets' forecasts with regressions that keep learning from verified periods.

Five experts each forecast the change in level from period t to t + h:

    persistence       0
    nets              the trained networks' change
    ridge             a running ridge regression of the change on the features
    slow correction   nets + a running ridge regression of the nets' error, with a long memory
    quick correction  the same with a short memory, on the level's own course and the last errors only

    change = trust * sum(w[i] * expert[i]) / sum(w[i])

`_blend` gives the weights w and `_trust` the factor. Changes are in the target's unit. Errors are measured in "typical
changes", the recent root mean square change at that horizon, so no constant here has a unit but periods. The recipe
is this project's own. Its constants were chosen on the series in docs/accuracy.md and are the same for every site.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.forecasting.features import Layout
from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.running_ridge import (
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
    """How fast the correction learns, for data in hours, days, months or years."""

    half_life: float  # periods after which a verified forecast counts half
    penalty: float  # of the ridge: about how many periods of evidence move a coefficient halfway from zero
    refit_every: int  # periods
    trusted_after: float  # periods of record at which a one-step forecast starts with half its change
    # Multiplies the largest change and error that are learnt from. A storm is far more unusual among hours than days.
    reach: float = 1
    sharpness: float = 15  # of `_blend`: at 15, an expert whose squared error is 5% above the best gets half its weight


class _Learner(Struct, frozen=True, kw_only=True):
    """One regression's settings, as multiples of those in `Pace`."""

    half_life: float
    penalty: float
    refit_every: float


PACES: dict[Period, Pace] = {
    "hour": Pace(half_life=3000, penalty=100, refit_every=24, trusted_after=300, reach=4, sharpness=4),
    "day": Pace(half_life=500, penalty=150, refit_every=7, trusted_after=100),
    "month": Pace(half_life=300, penalty=40, refit_every=1, trusted_after=6),
    "year": Pace(half_life=60, penalty=15, refit_every=1, trusted_after=4),
}
_RIDGE = _Learner(half_life=3, penalty=0.4, refit_every=1.4)
_SLOW = _Learner(half_life=1, penalty=1, refit_every=1)
_QUICK = _Learner(half_life=0.25, penalty=0.4, refit_every=0.5)

# The largest change, and error of the nets, that a regression learns from, in typical changes.
_LARGEST_CHANGE, _LARGEST_ERROR = 10, 2.5
_INPUT_GAIN = 2  # brings the nets' forecast and the mean error to about the spread of a standardised feature
_MEAN_ERROR_HALF_LIFE = 7  # periods
_UNREST_HALF_LIFE = 10  # periods
_USUAL_UNREST = 0.6  # the mean size of a change in ordinary times, in typical changes

_PRIORS = np.array([0.2, 0.5, 0.7, 1.5, 1.0])  # the experts' weights while their errors are equal, in the order above
_LARGEST_SQUARED_ERROR = 100  # in typical changes squared, so that one flood does not decide the weights
_FIRST_SQUARED_ERROR, _FIRST_COUNT = 0.5, 2  # each expert starts as if it had made this error this many times
_PENALTY_PER_DOUBT = 5  # see `_trust`


def corrected(known: Known, x: Floats, nets: Floats, layout: Layout, relevance: Floats, trained_on: int) -> Floats:
    """The corrected forecasts of change, as (rows, horizon).

    `x` holds the features, and `relevance` how freely a regression may use each. `nets` holds the nets' forecasts of
    change, and NaN in rows that they were fitted on. `trained_on` is the length of the training record in periods.
    """
    pace = PACES[known.period]
    change = known.later() - known.level[:, None]
    typical = typical_change(change, pace.half_life, layout.change)
    reach = pace.reach * typical
    change = np.clip(change, -_LARGEST_CHANGE * reach, _LARGEST_CHANGE * reach)
    error = np.clip(change - nets, -_LARGEST_ERROR * reach, _LARGEST_ERROR * reach)
    tested, nets = ~np.isnan(nets), np.nan_to_num(nets)
    # The nets' first and last step are inputs too, so that a regression can learn that they overshoot.
    opinion = _INPUT_GAIN * np.arcsinh(nets / typical)[:, [0, -1]]
    last_error = np.nan_to_num(lagged(error[:, 0], 1)) / typical[:, 0]
    # A row weighs 1 in ordinary times and less in a restless spell, which would otherwise decide every coefficient.
    unrest = recent_mean(verified(abs(change))[:, 0] / typical[:, 0], _UNREST_HALF_LIFE, _USUAL_UNREST, prior_count=0.5)
    calm = 2 / (1 + unrest / _USUAL_UNREST)

    def learn(learner: _Learner, columns: list[Floats], outcome: Floats, freedom: Floats) -> Floats:
        """`freedom` divides the penalty of the leading columns."""
        inputs = np.column_stack([*columns, np.ones(len(x))])
        freedom = np.append(freedom, np.ones(inputs.shape[1] - len(freedom)))
        return running_ridge(
            inputs,
            outcome,
            penalty=pace.penalty * (learner.penalty / freedom),
            half_life=pace.half_life * learner.half_life,
            refit_every=max(1, round(pace.refit_every * learner.refit_every)),
            weights=calm,
        )

    errors = [last_error, lagged(last_error, 1, 0), _INPUT_GAIN * fading_mean(last_error, _MEAN_ERROR_HALF_LIFE)]
    experts = [
        np.zeros_like(nets),
        nets,
        learn(_RIDGE, [x], change, relevance),
        nets + learn(_SLOW, [x, opinion], error, relevance),
        nets + learn(_QUICK, [x[:, : layout.own], opinion, *errors], error, np.ones(layout.own)),
    ]
    outcome = np.where(tested, change / typical, np.nan)
    blend = _blend(np.stack(experts, axis=2) / typical[:, :, None], outcome, pace)
    seen = np.maximum(trained_on, np.cumsum(~np.isnan(known.level)))
    return blend * typical * _trust(blend, outcome, seen, pace)


def _blend(experts: Floats, outcome: Floats, pace: Pace) -> Floats:
    """The weighted mean of the (rows, horizon, experts) forecasts.

        w[i] = prior[i] * (min(E) / E[i]) ** sharpness

    E[i] is the expert's mean squared error in verified forecasts, which fade with half of the pace's half-life.
    """
    squared = verified(np.minimum((experts - outcome[:, :, None]) ** 2, _LARGEST_SQUARED_ERROR * pace.reach**2))
    error = recent_mean(squared, pace.half_life / 2, _FIRST_SQUARED_ERROR, _FIRST_COUNT)
    weights = _PRIORS * (error.min(axis=2, keepdims=True) / error) ** pace.sharpness
    return np.asarray((weights * experts).sum(axis=2) / weights.sum(axis=2))


def _trust(blend: Floats, outcome: Floats, seen: NDArray[np.intp], pace: Pace) -> Floats:
    """The share of the blend's change to keep, from 0 to 1: the slope of what came true on what was forecast.

        trust  = (sum(blend * outcome) + doubt * earned) / (sum(blend ** 2) + doubt)
        earned = n ** 2 / (n ** 2 + trusted_after ** 2 * sqrt(h))
        doubt  = h * penalty / 5

    The sums are over verified forecasts, and fade as in `_blend`. Until they outweigh `doubt`, trust stays near
    `earned`, which is small while the record of n periods is short, and smaller at a far horizon h.
    """
    steps = np.arange(1, blend.shape[1] + 1)
    earned = seen[:, None] ** 2 / (seen[:, None] ** 2 + pace.trusted_after**2 * np.sqrt(steps))
    came_true, claimed = (
        fading_sum(np.nan_to_num(verified(products)), pace.half_life / 2)
        for products in (blend * outcome, np.where(np.isnan(outcome), np.nan, blend**2))
    )
    doubt = pace.penalty / _PENALTY_PER_DOUBT * steps
    return np.asarray(np.clip((came_true + doubt * earned) / (claimed + doubt), 0, 1))
