"""The quantiles of each forecast, learnt from the errors of the verified ones. Every method's come from here.

    quantile(p) = forecast + shape(p) * size * stretch

size     The expected size of this forecast's error, in the target's unit. A day after heavy rain is much harder to
         forecast than a dry one.
shape    The p quantile of the verified errors, each divided by its own size.
stretch  A factor that grows after each miss and shrinks after each hit, which holds the 90% interval at 90%. It follows
         adaptive conformal inference (arXiv:2106.00170), but acts on the width.

The constants were chosen on the series in docs/accuracy.md.
"""

import numpy as np

from station_agent.forecasting.known import Known, seasonal_terms
from station_agent.forecasting.message import LOWER, PROBABILITIES, UPPER
from station_agent.forecasting.running_ridge import fading_mean, recent_mean, running_ridge, typical_change, verified
from station_agent.forecasting.series import Floats

# Student's t with 4 degrees of freedom, whose mean size is 1: the shape assumed until errors have been seen.
PRIOR_SHAPE = np.array([-3.747, -2.132, -1.190, -0.569, 0.0, 0.569, 1.190, 2.132, 3.747])
_PRIOR_COUNT = 20  # how many errors that assumed shape is worth
_WINDOW = 730  # periods of errors that give the shape; also the half-life of the regression for the size
_REFIT_EVERY = {"hour": 48, "day": 14}  # periods
_LEAST_REACH = 0.1  # of the 90% interval on either side of the forecast, in sizes
_MISS_RATE = 1 - (PROBABILITIES[UPPER] - PROBABILITIES[LOWER])
_FEEDBACK = 0.03  # a miss widens the one-step interval by about this share
_LEAST_STRETCH, _MOST_STRETCH = 0.3, 5.0

_USUAL_HALF_LIFE = 365  # periods, of the mean error and the typical change
_FIRST_SIZE = 0.7  # the mean error that is assumed at first, in typical changes
_SIZE_PENALTY = 8.0  # of the ridge regression for the size
_SIZE_FLOOR = 0.2  # added to a relative error before its logarithm, as an error can be zero
_SIZE_GAIN = 1.2  # makes up for the floor and the penalty, which both flatten the regression
_LOG_SIZE_RANGE = (-2.5, 3)  # so a size is from 0.08 to 20 times the usual error


def quantiles(
    known: Known, values: Floats, tested: Floats, rain: Floats, usual_change: float, widening: Floats | float = 1.0
) -> Floats:
    """The quantiles of the forecast `values`, as (rows, horizon, PROBABILITIES).

    `tested` is `values` with NaN in the rows that the weights were fitted on. `rain` is each period's, over its mean.
    `usual_change` is the root mean square change in one period of training. `widening` multiplies the sizes.
    """
    errors = known.later() - tested
    size = widening * _error_size(known, values, errors / widening, rain, usual_change)
    ratios = verified(errors / size)
    shape = _shape(ratios, refit_every=_REFIT_EVERY.get(known.period, 1))
    # The interval always holds the forecast itself, however one-sided the errors have been.
    shape[:, :, : LOWER + 1] = np.minimum(shape[:, :, : LOWER + 1], -_LEAST_REACH)
    shape[:, :, UPPER:] = np.maximum(shape[:, :, UPPER:], _LEAST_REACH)
    widths = size * _stretch(errors / size, shape)
    return np.asarray(values[:, :, None] + np.sort(shape, axis=2) * widths[:, :, None])


def _error_size(known: Known, values: Floats, errors: Floats, rain: Floats, usual_change: float) -> Floats:
    """The expected size of each forecast's error, as (rows, horizon).

        size = usual * exp(gain * b . x)

    `usual` is the recent mean absolute error. b is a running ridge regression of log(|error| / usual + floor) on x: the
    errors of the last 1, 7 and 30 periods, the last changes, the forecast rise and fall, the rain and the season.
    """
    change = known.later() - known.level[:, None]
    typical = typical_change(change, _USUAL_HALF_LIFE, usual_change)
    # The caps keep one wild value from widening the intervals for years.
    sizes = np.minimum(abs(errors), 100 * typical)
    usual = recent_mean(verified(sizes), _USUAL_HALF_LIFE, _FIRST_SIZE * typical, prior_count=3)
    last_errors = np.minimum(verified(sizes)[:, 0] / usual[:, 0], 10)
    last_changes = np.minimum(verified(abs(change))[:, 0] / typical[:, 0], 10)
    moves = np.nan_to_num(values - known.level[:, None])[:, [0, -1]] / typical[:, [0, -1]]
    predictors = [
        *(np.log(recent_mean(last_errors, half_life, 1.0, 0.5) + 0.1) for half_life in (1, 7, 30)),
        np.log(recent_mean(last_changes, 2, 0.6, 0.2) + 0.1),
        np.log1p(3 * np.maximum(moves, 0)),
        np.log1p(3 * np.maximum(-moves, 0)),
        np.log1p(rain),
        np.arcsinh(rain / 4),
        seasonal_terms(known.index, known.period, 0 if known.period in ("hour", "year") else 1),
    ]
    if known.period == "hour":  # an hour's rain is still on its way for many more
        predictors += [np.log1p(fading_mean(rain, half_life)) for half_life in (2, 8)]
    x = np.column_stack(predictors)
    outcome = np.log(sizes / usual + _SIZE_FLOOR)
    refit_every = _REFIT_EVERY.get(known.period, 1)
    harder = running_ridge(
        x, outcome, penalty=np.full(x.shape[1], _SIZE_PENALTY), half_life=_WINDOW, refit_every=refit_every
    )
    return np.asarray(usual * np.exp(np.clip(_SIZE_GAIN * harder, *_LOG_SIZE_RANGE)))


def _shape(ratios: Floats, refit_every: int) -> Floats:
    """The quantiles of the latest verified error `ratios`, drawn toward the prior shape while they are few."""
    rows, horizon = ratios.shape
    shape = np.empty((rows, horizon, len(PROBABILITIES)))
    current = np.tile(PRIOR_SHAPE, (horizon, 1))
    for start in range(0, rows, refit_every):
        window = np.sort(ratios[max(0, start + 1 - _WINDOW) : start + 1].T, axis=1)
        counts = (~np.isnan(window)).sum(axis=1, keepdims=True)
        # A long outage empties the window; the last shape then stands.
        ranks = np.clip(np.round((counts + 1) * np.array(PROBABILITIES)) - 1, 0, np.maximum(counts - 1, 0))
        seen = np.nan_to_num(np.take_along_axis(window, ranks.astype(int), axis=1))
        current = np.where(counts > 0, (counts * seen + _PRIOR_COUNT * PRIOR_SHAPE) / (counts + _PRIOR_COUNT), current)
        shape[start : start + refit_every] = current
    return shape


def _stretch(ratios: Floats, shape: Floats) -> Floats:
    """The factor on each interval's width, as (rows, horizon).

    A verified miss multiplies it by exp(0.9 g) and a hit by exp(-0.1 g), with g = feedback / sqrt(h). So it is steady
    when one forecast in ten misses. `needed` is the factor at which an interval would just have held the level.
    """
    needed = np.maximum(ratios / shape[:, :, LOWER], ratios / shape[:, :, UPPER])
    stretch = np.empty_like(ratios)
    for step in range(ratios.shape[1]):
        gain = _FEEDBACK / np.sqrt(step + 1)
        miss, hit = float(np.exp(gain * (1 - _MISS_RATE))), float(np.exp(-gain * _MISS_RATE))
        used = [1.0] * (step + 1)
        for issued, need in enumerate(needed[:, step].tolist()):
            factor = miss if need > used[issued] else hit if need >= 0 else 1.0
            new = used[-1] * factor
            used.append(_LEAST_STRETCH if new < _LEAST_STRETCH else _MOST_STRETCH if new > _MOST_STRETCH else new)
        stretch[:, step] = used[: len(ratios)]
    return stretch
