"""Forecasts for every period of a series, each from what was known then.

The daemon, the `forecast` command and the trainer's validation all go through `replay`. It starts from the bundle's
warm-up each time, so the rolling correction has no state to lose.
"""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.forecasting import between_dips, intervals
from station_agent.forecasting.auto import dip_levels
from station_agent.forecasting.datum import datum_offset, over_warm_up
from station_agent.forecasting.glitches import screen
from station_agent.forecasting.hours import BLOCK
from station_agent.forecasting.known import Known
from station_agent.forecasting.message import LOWER, UPPER
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note, note
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Period


class Score(Struct, frozen=True, kw_only=True):
    """How the forecasts at one horizon turned out. Errors are in the target's unit."""

    horizon: int
    count: int
    skill: float  # 1 - MSE / MSE of persistence; NaN when there is nothing to judge by
    rmse: float
    mae: float
    coverage: float  # of the 90% interval


class Replay(Struct, frozen=True, kw_only=True):
    """Forecasts and what came true: a row for each period of issue, and a column for each horizon."""

    period: Period
    issued: NDArray[np.intp]
    level: Floats  # the last that was measured, which is persistence's forecast
    present: Floats  # the level in the period of issue: the same, or between dips an estimate
    value: Floats
    quantiles: Floats  # (rows, horizon, message.PROBABILITIES)
    observed: Floats  # NaN until verified
    uncorrected: Floats  # the trained weights' own forecast
    filled: NDArray[np.bool_]  # (rows, drivers): where climatology stood in
    unforecast: NDArray[np.bool_]  # (rows,): where a weather forecast that the model takes was missing
    notes: list[Note] = []

    @property
    def lower(self) -> Floats:
        return self.quantiles[:, :, LOWER]

    @property
    def upper(self) -> Floats:
        return self.quantiles[:, :, UPPER]

    def dates(self) -> list[date]:
        return [first_day(number, self.period) for number in self.issued.tolist()]

    def between(self, start: int, end: float = np.inf) -> "Replay":
        """The forecasts issued from period `start` up to, but not in, period `end`."""
        return self.rows((start <= self.issued) & (self.issued < end))

    def rows(self, kept: NDArray[np.bool_] | NDArray[np.intp]) -> "Replay":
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


_ARRAYS = ("issued", "level", "present", "value", "quantiles", "observed", "uncorrected", "filled", "unforecast")


def joined(parts: Sequence[Replay]) -> Replay:
    """The parts' rows in time order, and their notes, each once."""
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    notes = {each.text(): each for part in parts for each in part.notes}
    return Replay(period=parts[0].period, notes=list(notes.values()), **arrays).rows(np.argsort(arrays["issued"]))


def replay(model: Model, series: PeriodSeries, since: date | None = None) -> Replay:
    """The forecasts issued from `since` on; by default only the latest. Glitches are left out, with a note."""
    observed = series.observed()
    if not len(observed):
        raise InputError(f"'{series.names[0]}' has no values.")
    last = model.last_issue(series)
    first = last if since is None else min(max(ordinal(since, model.period), int(observed[0])), last)
    screened, parts = screen(model, series), []
    if len(screened.without_wild.observed()) and model.last_issue(screened.without_wild) >= first:
        usual = _replay_from(model, screened.without_wild, first)
        parts.append(usual.rows(~np.isin(usual.issued, screened.wild)))
    if (screened.wild >= first).any():
        parts.append(_from_wild_levels(_replay_from(model, screened.with_wild, first), screened.wild))
    whole = joined(parts)
    return structs.replace(whole, notes=[*whole.notes, *screened.notes])


def _from_wild_levels(replayed: Replay, wild: NDArray[np.intp]) -> Replay:
    """The rows issued from a wild level. They are scored only while it stays wild: if it ends, it was a glitch."""
    part = replayed.rows(np.isin(replayed.issued, wild))
    targets = part.issued[:, None] + np.arange(1, part.value.shape[1] + 1)
    return structs.replace(part, observed=np.where(np.isin(targets, wild), part.observed, np.nan))


def _replay_from(model: Model, series: PeriodSeries, first: int) -> Replay:
    """The forecasts issued from period `first` on, from a series that has been screened."""
    last = model.last_issue(series)
    # The last period of training is the first from which the model looks at days it has not seen.
    unseen = model.trained_until - 1
    parts = []
    if first < unseen:
        parts += [_in_sample(model, run).between(*span) for run, span in _runs(model, series, first, unseen)]
    if last >= unseen:
        offset = datum_offset(model, series)
        series = over_warm_up(model, series.between(model.warm_up.start, series.end)).raised(-offset)
        runs = _runs(model, series, max(first, unseen), last + 1)
        parts += [_out_of_sample(model, run, offset).between(*span) for run, span in runs]
    return joined(parts)


def _runs(model: Model, series: PeriodSeries, first: int, end: int) -> Iterator[tuple[PeriodSeries, tuple[int, int]]]:
    """Each stretch of the series to replay, and the span of the forecasts to keep from it.

    Days, months and years are few enough for one run. Hours go by blocks, so that a station's work stays bounded.
    """
    if model.period != "hour":
        yield series, (first, end)
        return
    observed = series.observed()
    wanted = observed[(first <= observed) & (observed < end)]
    for start in np.unique(wanted - (wanted - model.trained_until + 1) % BLOCK).tolist():
        stop = min(start + BLOCK, end)
        # The rows after the block verify its last forecasts, and hold the plans for them.
        yield series.between(start + 1 - BLOCK, stop + model.horizon), (max(start, first), stop)


def _out_of_sample(model: Model, series: PeriodSeries, offset: float) -> Replay:
    """Replays a series that begins with the warm-up and is on its datum, as a station does."""
    known = model.know(series)
    notes = [note("other_datum", name=series.names[0], offset=offset)] if offset else []
    if model.details.dip_days:
        return _between_dips(model, known, offset, notes)
    levels = _predicted(model, known)
    # The weights have seen the warm-up, so their errors there would flatter them. Validation's forecasts stand in.
    seen = known.index < model.trained_until - 1
    hindcasts = model.bundle.arrays["hindcasts"][known.index[seen] - model.warm_up.start]
    levels[seen] = known.level[seen, None] + hindcasts
    return _finished(model, known, levels, offset, notes)


def _in_sample(model: Model, series: PeriodSeries) -> Replay:
    """Replays the series by itself, for dates inside the training period."""
    known = model.know(series)
    notes = [note("in_sample", day=model.manifest.trained_until)]
    if model.details.dip_days:
        return _between_dips(model, known, 0.0, notes)
    return _finished(model, known, _predicted(model, known), 0.0, notes)


def _predicted(model: Model, known: Known) -> Floats:
    """The trained weights' forecast levels, with persistence wherever the method gives none."""
    levels = forecaster(model.manifest.method).predict(model, known)
    return np.where(np.isfinite(levels) & ~np.isnan(known.level[:, None]), levels, known.level[:, None])


def _finished(model: Model, known: Known, levels: Floats, offset: float, notes: list[Note]) -> Replay:
    """Corrects the levels, adds the intervals, and raises both by `offset` to the series' own datum."""
    correct = forecaster(model.manifest.method).correct
    values = correct(model, known, levels) if correct else levels
    rain = np.zeros(len(known))
    for name, mean in model.details.rain.items():
        rain += np.maximum(known.drivers[:, known.names.index(name)], 0) / (mean * len(model.details.rain))
    tested = np.where(np.isnan(levels), np.nan, values)
    quantiles = intervals.quantiles(known, values, tested, rain, model.details.usual_change, model.widening(known))
    whole = _as_replay(model, known, values, quantiles, offset)
    return structs.replace(whole, uncorrected=levels + offset, notes=notes).rows(~np.isnan(known.level))


def _between_dips(model: Model, known: Known, offset: float, notes: list[Note]) -> Replay:
    """As `_finished`, with a row for every day."""
    levels, deviations = dip_levels(model, known)
    whole = _as_replay(
        model,
        known,
        levels[:, 1:],
        between_dips.quantiles(known, levels[:, 1:], deviations[:, 1:] * model.widening(known)),
        offset,
    )
    estimate = model.rounded(np.maximum(levels[:, 0], model.floor(known.held)) + offset)
    return structs.replace(whole, present=np.where(np.isnan(known.level), estimate, whole.level), notes=notes)


def _as_replay(model: Model, known: Known, values: Floats, quantiles: Floats, offset: float) -> Replay:
    floor = model.floor(known.held)[:, None]
    return Replay(
        period=known.period,
        issued=known.index,
        level=known.held + offset,
        present=known.held + offset,
        value=model.rounded(np.maximum(values, floor) + offset),
        quantiles=model.rounded(np.maximum(quantiles, floor[:, :, None]) + offset),
        observed=known.later() + offset,
        uncorrected=values + offset,
        filled=known.filled,
        unforecast=np.any([np.zeros(len(known)), *(~given[:, 0] for given in known.forecast.values())], axis=0),
    )
