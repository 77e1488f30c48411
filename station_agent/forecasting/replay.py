"""Forecasts for every period of a series, each from what was known then.

The daemon, the `forecast` command and the trainer's validation all go through `replay`. It starts from the bundle's
warm-up each time, so the rolling correction has no state to lose.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.forecasting import intervals
from station_agent.forecasting.known import Known
from station_agent.forecasting.message import LOWER, UPPER
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.series import Floats, Series
from station_agent.models.manifest import Period


class Score(Struct, frozen=True, kw_only=True):
    horizon: int
    count: int
    skill: float  # 1 - MSE / MSE of persistence; NaN when there is nothing to judge by
    rmse: float
    mae: float
    coverage: float  # of the 90% interval


class Replay(Struct, frozen=True, kw_only=True):
    """A row for each period that has a level, and a column for each horizon."""

    period: Period
    issued: NDArray[np.intp]
    level: Floats
    value: Floats
    quantiles: Floats  # (rows, horizon, message.PROBABILITIES)
    observed: Floats  # NaN until verified
    uncorrected: Floats  # the trained weights' own forecast
    filled: NDArray[np.bool_]  # (rows, drivers): where climatology stood in
    notes: list[str] = []

    @property
    def lower(self) -> Floats:
        return self.quantiles[:, :, LOWER]

    @property
    def upper(self) -> Floats:
        return self.quantiles[:, :, UPPER]

    def dates(self) -> list[date]:
        return [first_day(number, self.period) for number in self.issued.tolist()]

    def between(self, start: int, end: float = np.inf) -> "Replay":
        kept = (start <= self.issued) & (self.issued < end)
        return Replay(period=self.period, notes=self.notes, **{name: getattr(self, name)[kept] for name in _ARRAYS})

    def scores(self) -> list[Score]:
        return [self._score(step) for step in range(self.value.shape[1])]

    def _score(self, step: int) -> Score:
        rows = ~np.isnan(self.observed[:, step])
        observed, count = self.observed[rows, step], int(rows.sum())
        errors, changes = observed - self.value[rows, step], observed - self.level[rows]
        inside = (self.lower[rows, step] <= observed) & (observed <= self.upper[rows, step])
        return Score(
            horizon=step + 1,
            count=count,
            skill=1 - float(errors @ errors) / (float(changes @ changes) or np.nan),
            rmse=(float(errors @ errors) / (count or np.nan)) ** 0.5,
            mae=float(abs(errors).sum()) / (count or np.nan),
            coverage=float(inside.sum()) / (count or np.nan),
        )


_ARRAYS = ("issued", "level", "value", "quantiles", "observed", "uncorrected", "filled")


def joined(parts: Sequence[Replay]) -> Replay:
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    return Replay(period=parts[0].period, notes=[note for part in parts for note in part.notes], **arrays)


def replay(model: Model, series: Series, since: date | None = None) -> Replay:
    """The forecasts issued from `since` on; by default only the latest."""
    observed = series.observed()
    if not len(observed):
        raise InputError(f"'{series.names[0]}' has no values.")
    last = int(observed[-1])
    first = last if since is None else min(max(ordinal(since, model.period), int(observed[0])), last)
    # The last period of training is the first from which the model looks at days it has not seen.
    unseen = model.trained_until - 1
    parts = []
    if first < unseen:
        parts.append(_in_sample(model, series).between(first, unseen))
    if last >= unseen:
        parts.append(_out_of_sample(model, series).between(max(first, unseen)))
    return joined(parts)


def _out_of_sample(model: Model, series: Series) -> Replay:
    series = model.over_warm_up(series.between(model.warm_up.start, series.end))
    offset = model.datum_offset(series)
    known = model.know(series.raised(-offset))
    levels = _predicted(model, known)
    # The weights have seen the warm-up, so their errors there would flatter them. Validation's forecasts stand in.
    seen = known.index < model.trained_until - 1
    hindcasts = model.bundle.arrays["hindcasts"][known.index[seen] - model.warm_up.start]
    levels[seen] = known.level[seen, None] + hindcasts
    note = (
        f"'{series.names[0]}' reads {offset:+.4g} from the training data, which is taken to be another datum. "
        "If it is another unit or convention, or another site, train the model again."
    )
    return _finished(model, known, levels, offset, [note] if offset else [])


def _in_sample(model: Model, series: Series) -> Replay:
    known = model.know(series)
    note = (
        f"The model was trained on the days before {model.manifest.trained_until}, "
        "so its forecasts of those days look better than real ones would."
    )
    return _finished(model, known, _predicted(model, known), 0.0, [note])


def _predicted(model: Model, known: Known) -> Floats:
    levels = forecaster(model.manifest.method).predict(model, known)
    return np.where(np.isfinite(levels) & ~np.isnan(known.level[:, None]), levels, known.level[:, None])


def _finished(model: Model, known: Known, levels: Floats, offset: float, notes: list[str]) -> Replay:
    """Corrected, with intervals, and raised by `offset` from the model's datum to the series' own."""
    correct = forecaster(model.manifest.method).correct
    values = correct(model, known, levels) if correct else levels
    rain = np.zeros(len(known))
    for name, mean in model.details.rain.items():
        rain += np.maximum(known.drivers[:, known.names.index(name)], 0) / (mean * len(model.details.rain))
    tested = np.where(np.isnan(levels), np.nan, values)
    quantiles = intervals.quantiles(known, values, tested, rain, model.details.usual_change)
    rows = ~np.isnan(known.level)
    floor = model.floor(known.level)[:, None]
    values, quantiles = np.maximum(values, floor), np.maximum(quantiles, floor[:, :, None])
    return Replay(
        period=known.period,
        issued=known.index[rows],
        level=known.level[rows] + offset,
        value=model.rounded(values[rows] + offset),
        quantiles=model.rounded(quantiles[rows] + offset),
        observed=known.later()[rows] + offset,
        uncorrected=levels[rows] + offset,
        filled=known.filled[rows],
        notes=notes,
    )
