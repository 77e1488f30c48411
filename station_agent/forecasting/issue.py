"""The station's forecast: the last row of a replay, with what an operator should know about it."""

from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from msgspec import structs

from station_agent.forecasting.loading import load_model
from station_agent.forecasting.message import LOWER, UPPER, Forecast, Skill, Step
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import counted, first_day, ordinal
from station_agent.forecasting.replay import Replay, replay
from station_agent.forecasting.series import Days, Series, from_days
from station_agent.models.manifest import Period

# How many verified forecasts the running skill covers, and how many a verdict needs.
_SKILL_WINDOW: dict[Period, int] = {"day": 90, "month": 36, "year": 15}
_ENOUGH_TO_JUDGE: dict[Period, int] = {"day": 14, "month": 9, "year": 5}
_WORSE_BELOW = -0.1
_STANDARD_ERRORS = 2.0
# A gap older than this no longer marks the forecast as degraded.
_RECENT: dict[Period, int] = {"day": 7, "month": 2, "year": 1}


def issue(bundle_path: Path, daily: Mapping[str, Days], last_day: date) -> Forecast:
    """The forecast made once `last_day` is complete. Later days count only for the drivers that are known ahead."""
    model = load_model(bundle_path)
    due = ordinal(last_day + timedelta(days=1), model.period) - 1
    end = first_day(due + 1, model.period)
    kept = {
        name: {day: value for day, value in days.items() if day < end or name in model.details.foreseen}
        for name, days in daily.items()
    }
    series = model.over_warm_up(from_days(kept, model.manifest.inputs, model.period))
    series.values[max(0, due + 1 - series.start) :, 0] = np.nan
    observed = series.observed()
    if not len(observed) or observed[-1] < due:
        return _stale(model, due, int(observed[-1]) if len(observed) else None)
    since = first_day(min(due, model.trained_until - 1), model.period)
    return describe(model, series, replay(model, series, since))


def describe(model: Model, series: Series, replayed: Replay) -> Forecast:
    """The message for the last row of a replay that reaches back to the end of training."""
    issued = int(replayed.issued[-1])
    steps = [
        Step(
            horizon=horizon,
            target=str(first_day(issued + horizon, model.period)),
            value=value,
            lower=quantiles[LOWER],
            upper=quantiles[UPPER],
            quantiles=quantiles,
        )
        for horizon, (value, quantiles) in enumerate(
            zip(replayed.value[-1].tolist(), replayed.quantiles[-1].tolist(), strict=True), 1
        )
    ]
    gaps = _gaps(model, model.over_warm_up(series), issued)
    return structs.replace(
        _heading(model, issued),
        level=float(replayed.level[-1]),
        steps=steps,
        skill=running_skill(replayed.between(model.trained_until - 1)),
        degraded=list(gaps),
        notes=[*replayed.notes, *gaps.values(), *_assumptions(model)],
    )


def running_skill(replayed: Replay) -> Skill | None:
    """One freak day cannot make the verdict "worse": the days must agree, as a paired t test asks."""
    rows = np.flatnonzero(~np.isnan(replayed.observed[:, 0]))[-_SKILL_WINDOW[replayed.period] :]
    if not len(rows):
        return None
    score = replayed.between(replayed.issued[rows[0]]).scores()[0]
    observed = replayed.observed[rows, 0]
    excess = (observed - replayed.value[rows, 0]) ** 2 - (observed - replayed.level[rows]) ** 2
    clearly = excess.mean() > _STANDARD_ERRORS * excess.std() / len(rows) ** 0.5
    return Skill(
        value=None if np.isnan(score.skill) else round(score.skill, 4),
        count=score.count,
        coverage=round(score.coverage, 4),
        worse_than_persistence=bool(
            len(rows) >= _ENOUGH_TO_JUDGE[replayed.period] and score.skill < _WORSE_BELOW and clearly
        ),
    )


def _heading(model: Model, issued: int) -> Forecast:
    manifest = model.manifest
    return Forecast(
        issued=str(first_day(issued, model.period)),
        model=manifest.name,
        version=manifest.version,
        target=manifest.inputs[0].name,
        unit=manifest.inputs[0].unit,
        period=model.period,
    )


def _stale(model: Model, due: int, last: int | None) -> Forecast:
    heading = _heading(model, due)
    latest = f"its latest is for {first_day(last, model.period)}" if last else "the model was trained after that"
    note = f"No forecast: '{heading.target}' is stale. It has no value for {heading.issued}; {latest}."
    return structs.replace(heading, stale=True, degraded=[heading.target], notes=[note])


def _gaps(model: Model, series: Series, issued: int) -> dict[str, str]:
    """A sentence for each input that is missing where it matters most."""
    recent, gaps = _RECENT[model.period], {}
    for column, wanted in enumerate(model.manifest.inputs):
        end = issued + 1 - wanted.delay
        missing = int(np.isnan(series.between(end - recent, end).values[:, column]).sum())
        unplanned = 0
        if wanted.name in model.details.foreseen:
            unplanned = int(np.isnan(series.between(end, end + model.horizon).values[:, column]).sum())
        spans = [
            *([f"{missing} of the last {counted(recent, model.period)}"] if missing else []),
            *([f"{unplanned} of the next {counted(model.horizon, model.period)}"] if unplanned else []),
        ]
        if spans:
            stand_in = "climatology" if column else "a straight line"
            gaps[wanted.name] = f"Degraded: '{wanted.name}' is missing for {' and '.join(spans)}; {stand_in} stands in."
    return gaps


def _assumptions(model: Model) -> list[str]:
    if not model.details.foreseen:
        return []
    return [f"A scenario, not a pure forecast: it takes the coming {', '.join(model.details.foreseen)} as given."]
