"""The station's forecast: the last row of a replay, with what an operator should know about it."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import compress
from math import isfinite
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from station_agent.forecasting.archive import FRESH_FOR, Archive, Issues
from station_agent.forecasting.datum import disagreement, over_warm_up
from station_agent.forecasting.glitches import screen, screen_days
from station_agent.forecasting.hours import SKILL_WINDOW, HourClock
from station_agent.forecasting.known import believed
from station_agent.forecasting.long_range.message import MOST_MONTHS
from station_agent.forecasting.long_range.outlook import outlook
from station_agent.forecasting.message import LOWER, UPPER, Forecast, ForecastStep, Skill, ValidatedSkill
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note, Span, note
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.replay import Replay, replay
from station_agent.forecasting.series import Days, PeriodSeries, from_days
from station_agent.models.manifest import Period

# How many verified forecasts the running skill covers, and how many a verdict needs.
_SKILL_WINDOW: dict[Period, int] = {"hour": SKILL_WINDOW, "day": 90, "month": 36, "year": 15}
_ENOUGH_TO_JUDGE: dict[Period, int] = {"hour": 168, "day": 14, "month": 9, "year": 5}
_WORSE_BELOW = -0.1  # the skill under which a model may be called worse than persistence
_STANDARD_ERRORS = 2.0  # the t statistic that this also needs
# A gap older than this no longer marks the forecast as degraded.
_RECENT: dict[Period, int] = {"hour": 24, "day": 7, "month": 2, "year": 1}
# Between dips, after this many usual intervals without one, the forecast is degraded, and then stale.
_DIPS_MISSED_TO_DOUBT, _DIPS_MISSED_TO_STOP = 2.5, 6
_NO_ZONE = HourClock()


def issue(
    model: Model,
    daily: Mapping[str, Days],
    last_day: date,
    language: str = "en",
    clock: HourClock = _NO_ZONE,
    weather: Mapping[str, Issues] | None = None,
) -> Forecast:
    """The forecast made once `last_day`, or that hour, is complete. Later ones count only for drivers known ahead."""
    due = ordinal(last_day + (timedelta(hours=1) if model.period == "hour" else timedelta(days=1)), model.period) - 1
    end = first_day(due + 1, model.period)
    kept = {
        name: {day: value for day, value in days.items() if day < end or name in model.details.foreseen}
        for name, days in daily.items()
    }
    screened, glitches = screen_days(kept, model.manifest.inputs, model.period)
    own = from_days(screened, model.manifest.inputs, model.period)
    forecasts = {name: Archive.of(issues, model.period, model.horizon) for name, issues in (weather or {}).items()}
    own = structs.replace(own, forecasts=forecasts)
    series = over_warm_up(model, own)
    series.values[max(0, due + 1 - series.start) :, 0] = np.nan
    observed = series.observed()
    last = int(observed[-1]) if len(observed) else None
    if not last or due - last > _DIPS_MISSED_TO_STOP * (model.details.dip_days or 0):
        return _stale(model, due, last, language, clock)
    if model.details.dip_days:
        series = series.between(series.start, due + 1 + (model.horizon if model.details.foreseen else 0))
        if model.last_issue(series) < due:
            why = note("no_drivers", names=", ".join(series.names[1:]), day=first_day(due, "day"))
            stale = _stale(model, due, last, language, clock)
            return structs.replace(stale, degraded=list(series.names[1:]), notes=[why.text(language)])
    replayed = replay(model, series, first_day(first_scored(model, due), model.period))
    message = describe(model, own, structs.replace(replayed, notes=[*replayed.notes, *glitches]), language, clock)
    if model.details.long_range and model.period != "year":
        return structs.replace(message, outlook=outlook(model, series, MOST_MONTHS, language))
    return message


def first_scored(model: Model, issued: int) -> int:
    """The period from which a replay must run to give the running skill of the forecast issued in this one."""
    first = min(issued, model.trained_until - 1)
    return max(first, issued - SKILL_WINDOW) if model.period == "hour" else first


def describe(
    model: Model, series: PeriodSeries, replayed: Replay, language: str = "en", clock: HourClock = _NO_ZONE
) -> Forecast:
    """The message for the last row of `replayed`, which must reach back to `first_scored`."""
    issued = int(replayed.issued[-1])
    steps = [
        ForecastStep(
            horizon=horizon,
            target=clock.text(first_day(issued + horizon, model.period)),
            value=value,
            lower=quantiles[LOWER],
            upper=quantiles[UPPER],
            quantiles=quantiles,
        )
        for horizon, (value, quantiles) in enumerate(
            zip(replayed.value[-1].tolist(), replayed.quantiles[-1].tolist(), strict=True), 1
        )
    ]
    latest = screen(model, series).latest
    whole = over_warm_up(model, latest)
    measured = int(max(whole.between(whole.start, issued + 1).observed(), default=issued))
    doubts = _gaps(model, whole, issued)
    if model.details.dip_days and issued - measured > _DIPS_MISSED_TO_DOUBT * model.details.dip_days:
        doubts.append(note("dip_overdue", name=series.names[0], days=issued - measured, usual=model.details.dip_days))
    doubts += _weather_gaps(model, whole, issued)
    named = {doubt.facts["name"] for doubt in doubts}
    doubts += [each for each in _recent_glitches(series, latest, issued) if each.facts["name"] not in named]
    if disagrees := disagreement(model, latest):
        doubts.insert(0, disagrees)
    return structs.replace(
        _heading(model, issued, clock),
        level=float(replayed.present[-1]),
        last_measured=str(first_day(measured, model.period)) if model.details.dip_days else None,
        steps=steps,
        skill=running_skill(replayed.between(max(model.trained_until - 1, first_scored(model, issued)))),
        degraded=list(dict.fromkeys(doubt.facts["name"] for doubt in doubts)),
        levels_disagree=disagrees is not None,
        notes=[each.text(language) for each in (*doubts, *replayed.notes, *_assumptions(model))],
    )


def running_skill(replayed: Replay) -> Skill | None:
    """Scores the latest verified one-step forecasts against persistence.

    The verdict "worse" also needs a paired t test on the squared errors, so one freak day cannot bring it about.
    """
    rows = np.flatnonzero(~np.isnan(replayed.observed[:, 0]))[-_SKILL_WINDOW[replayed.period] :]
    if not len(rows):
        return None
    score = replayed.between(replayed.issued[rows[0]]).scores()[0]
    observed = replayed.observed[rows, 0]
    excess = (observed - replayed.value[rows, 0]) ** 2 - (observed - replayed.level[rows]) ** 2
    clearly = excess.mean() > _STANDARD_ERRORS * excess.std() / len(rows) ** 0.5
    enough = len(rows) >= _ENOUGH_TO_JUDGE[replayed.period]
    return Skill(
        value=None if np.isnan(score.skill) else round(score.skill, 4),
        count=score.count,
        coverage=round(score.coverage, 4),
        worse_than_persistence=bool(enough and score.skill < _WORSE_BELOW and clearly),
        enough=enough,
    )


def _validated_skill(model: Model) -> ValidatedSkill | None:
    """The one-step score that the trainer wrote into the bundle, if it rests on enough forecasts to judge by."""
    horizons = model.manifest.backtest.get("horizons")
    try:
        score = msgspec.convert(horizons, list[dict[str, Any]])[0]
        skill = msgspec.convert(score | {"value": score.get("skill")}, ValidatedSkill)
    except (msgspec.ValidationError, IndexError):
        return None
    if skill.count < _ENOUGH_TO_JUDGE[model.period] or not isfinite(skill.value):
        return None
    return ValidatedSkill(value=round(skill.value, 4), count=skill.count, coverage=round(skill.coverage, 4))


def _heading(model: Model, issued: int, clock: HourClock) -> Forecast:
    """A message without steps: which model it is of, and for which period."""
    manifest = model.manifest
    return Forecast(
        issued=clock.text(first_day(issued, model.period)),
        model=manifest.name,
        version=manifest.version,
        target=manifest.inputs[0].name,
        unit=manifest.inputs[0].unit,
        period=model.period,
        day_starts=manifest.day_starts,
        validated_skill=_validated_skill(model),
    )


def _stale(model: Model, due: int, last: int | None, language: str, clock: HourClock) -> Forecast:
    heading = _heading(model, due, clock)
    if last:
        why = note("stale", name=heading.target, day=heading.issued, latest=clock.text(first_day(last, model.period)))
    else:
        why = note("trained_later", name=heading.target, day=heading.issued)
    return structs.replace(heading, stale=True, degraded=[heading.target], notes=[why.text(language)])


def _gaps(model: Model, series: PeriodSeries, issued: int) -> list[Note]:
    """A note for each input that is missing in the latest periods, or in the coming ones if it is known ahead."""
    recent, notes = _RECENT[model.period], []
    for column, wanted in enumerate(model.manifest.inputs):
        if model.details.dip_days and not column:
            continue
        end = issued + 1 - wanted.delay
        windows = {"driver_gap" if column else "target_gap": series.between(end - recent, end)}
        if wanted.name in model.details.foreseen:
            windows["plan_gap"] = series.between(end, end + model.horizon)
        for kind, window in windows.items():
            if missing := int(np.isnan(window.values[:, column]).sum()):
                notes.append(note(kind, name=wanted.name, missing=missing, span=Span(len(window), model.period)))
    return notes


def _weather_gaps(model: Model, series: PeriodSeries, issued: int) -> Iterator[Note]:
    """A note for each driver whose weather forecast is missing, short or old."""
    for name, reach in model.details.expected.reach.items() if model.details.expected else ():
        archive, climate = series.forecasts.get(name), model.details.climates[series.names.index(name) - 1]
        given = believed(archive, climate, issued, issued + 1, model.horizon)[0, :reach]
        newest = max((each for each in archive.issued if each <= issued), default=issued) if archive else issued
        if np.isnan(given).all():
            yield note("no_weather", name=name)
        elif issued - newest > FRESH_FOR[model.period]:
            yield note("old_weather", name=name, span=Span(issued - newest, model.period))
        elif missing := int(np.isnan(given).sum()):
            yield note("plan_gap", name=name, missing=missing, span=Span(reach, model.period))


def _recent_glitches(given: PeriodSeries, kept: PeriodSeries, issued: int) -> list[Note]:
    """A note for each input with a glitch in the latest periods, even where the training data fill its gap."""
    recent = _RECENT[given.period]
    before, after = (np.isnan(each.between(issued + 1 - recent, issued + 1).values) for each in (given, kept))
    names = compress(given.names, (after & ~before).sum(axis=0).tolist())
    return [note("recent_glitch", name=name, span=Span(recent, given.period)) for name in names]


def _assumptions(model: Model) -> list[Note]:
    return [note("scenario", names=", ".join(model.details.foreseen))] if model.details.foreseen else []
