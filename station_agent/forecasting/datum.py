"""Whether a series measures its level from the same zero (datum) as the data that a model was trained on.

Only periods that both have can show an offset. Without them, a far level may as well be a flood or a fault, so
nothing is assumed and the operator is told.
"""

import numpy as np

from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note, note
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats, PeriodSeries

# A station's first day or month is only part of one, and a probe may spend it on the bench.
_FEWEST_SHARED = 3
# A level is far from the training data when it lies this many of their ranges outside them. A few months of training
# may not have shown what the level can do.
_FAR_RANGES, _FAR_RANGES_OF_A_SHORT_RECORD = 1, 10


def datum_offset(model: Model, series: PeriodSeries) -> float:
    """How much higher the series reads than the training data, as when a sensor was hung anew. Usually 0."""
    own, trained = _shared(model, series)
    if model.details.dries_up or len(own) < _FEWEST_SHARED:
        return 0.0
    offset = float(np.median(own - trained))
    if abs(offset) <= model.details.usual_change:
        return 0.0
    agreeing = own[abs(own - trained - offset) <= _tolerance(model, trained)]
    if len(agreeing) < _FEWEST_SHARED or 2 * len(agreeing) <= len(own):
        return 0.0
    is_stuck = np.ptp(agreeing) == 0 and np.ptp(trained) > 0  # as a probe out of the water is
    return 0.0 if is_stuck else offset


def over_warm_up(model: Model, series: PeriodSeries) -> PeriodSeries:
    """The series, with the periods that it lacks taken from the end of the training data, on the series' datum."""
    return series.over(model.warm_up.raised(datum_offset(model, series)))


def disagreement(model: Model, series: PeriodSeries) -> Note | None:
    """A note with the cure, if the series' levels do not fit the training data and no offset explains it."""
    name, offset, observed = series.names[0], datum_offset(model, series), series.observed()
    if not len(observed):
        return None
    latest = float(series.values[observed[-1] - series.start, 0])
    lowest, highest = (limit + offset for limit in model.details.level_range)
    has_a_year = len(model.warm_up) >= PER_YEAR[model.period]
    reach = (highest - lowest) * (_FAR_RANGES if has_a_year else _FAR_RANGES_OF_A_SHORT_RECORD)
    floor, ceiling = (limit + offset for limit in model.level_limits())
    if not max(lowest - reach, floor) <= latest <= min(highest + reach, ceiling):
        return note("far_level", name=name, value=latest, lowest=lowest, highest=highest)
    own, trained = _shared(model, series)
    if len(own) >= _FEWEST_SHARED and np.median(abs(own - trained - offset)) > _tolerance(model, trained):
        return note("other_record", name=name)
    return None


def _shared(model: Model, series: PeriodSeries) -> tuple[Floats, Floats]:
    """The series' levels and the training data's, in the periods that both have."""
    warm_up = model.warm_up
    own, trained = series.between(warm_up.start, warm_up.end).values[:, 0], warm_up.values[:, 0]
    both = ~np.isnan(own + trained)
    return own[both], trained[both]


def _tolerance(model: Model, trained: Floats) -> float:
    """How far two sensors in the same water may differ, apart from a steady offset."""
    return max(2 * model.details.usual_change, 0.5 * float(trained.std()))
