"""What a plan for the drivers would do to the level, against a baseline in which they follow their climatology."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError
from station_agent.forecasting.known import know
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import counted, first_day
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import Days, Floats, Series, from_days

MOST_STEPS = 1100
ANNUAL_STEPS = 10


class Scenario(Struct, frozen=True, kw_only=True):
    """Each array has an entry for every period after `issued`."""

    issued: int
    value: Floats  # under the plan
    lower: Floats
    upper: Floats
    baseline: Floats
    notes: list[str]


def compare(model: Model, series: Series, plan_days: Mapping[str, Days], issued: int | None = None) -> Scenario:
    """Project from `issued`, or else the last level before the plan ends, to the plan's last date."""
    plan = from_days(plan_days, model.manifest.inputs, model.period)
    issued = _origin(series, plan, issued)
    steps = max(plan.end - 1 - issued, model.horizon, ANNUAL_STEPS if model.period == "year" else 0)
    if steps > MOST_STEPS:
        raise InputError(
            f"the plan ends {counted(steps, model.period)} after the last level, of {first_day(issued, model.period)}; "
            f"the limit is {MOST_STEPS:,}. Shorten it, or bring the record up to date."
        )
    past = series.between(series.start, issued + 1)
    forecast = replay(model, past)
    offset = 0.0
    if issued >= model.trained_until - 1:
        offset = model.datum_offset(past)
        past = model.over_warm_up(past).between(model.warm_up.start, issued + 1).raised(-offset)
    usual = _usual_drivers(model, past, steps)
    given = plan.between(issued + 1, issued + 1 + steps).values[:, 1:]
    projected = _projected(model, past, usual)
    effect = _projected(model, past, np.where(np.isnan(given), usual, given)) - projected
    projected = projected + offset

    # Within its horizon the baseline is the forecast itself, and beyond it the projection takes over smoothly.
    beyond = np.arange(1, steps - model.horizon + 1)
    step_at_join = (forecast.value[0, -1] - projected[model.horizon - 1]) * 0.5 ** (beyond / (4 * model.horizon))
    baseline = np.concatenate([forecast.value[0], projected[model.horizon :] + step_at_join])
    widening = _widening(past.values[:, 0], model.horizon, steps)
    below, above = (
        np.maximum.accumulate(np.concatenate([reach, reach.max() * widening]))
        for reach in (forecast.value[0] - forecast.lower[0], forecast.upper[0] - forecast.value[0])
    )
    value, floor = baseline + effect, model.floor(forecast.level)
    return Scenario(
        issued=issued,
        value=model.rounded(np.maximum(value, floor)),
        lower=model.rounded(np.maximum(value - below, floor)),
        upper=model.rounded(np.maximum(value + above, floor)),
        baseline=model.rounded(np.maximum(baseline, floor)),
        notes=[*forecast.notes, *_notes(model, given, effect, value - offset)],
    )


def _origin(series: Series, plan: Series, asked: int | None) -> int:
    observed = series.observed()
    latest = observed[-1] if asked is None else asked
    if asked is None and plan.end - 1 <= latest:
        latest = plan.start - 1  # a plan for the past: what would have happened
    if latest < observed[0]:
        raise InputError(f"there is no level on or before {first_day(latest, series.period)} to start the plan from.")
    origin = int(observed[observed <= latest][-1])
    if plan.end - 1 <= origin:
        raise InputError(f"the plan has no dates after {first_day(origin, series.period)}. Give an earlier --from.")
    return origin


def _usual_drivers(model: Model, past: Series, steps: int) -> Floats:
    inputs = [structs.replace(each, delay=0) for each in model.manifest.inputs]
    return np.asarray(know(past, inputs, model.details.climates, steps).ahead[-1])


def _projected(model: Model, past: Series, drivers: Floats) -> Floats:
    method, steps = forecaster(model.manifest.method), len(drivers)
    coming = np.column_stack([np.full(steps, past.values[-1, 0]), drivers])
    known = model.know(structs.replace(past, values=np.vstack([past.values, coming])))
    if method.project:
        return method.project(model, known, steps)
    for row in range(len(known) - steps, len(known)):
        level = method.predict(model, known.head(row))[-1, 0]
        known.level[row] = known.held[row] = level if np.isfinite(level) else known.held[row - 1]
    return known.level[-steps:]


def _widening(level: Floats, horizon: int, steps: int) -> Floats:
    """Past the horizon there are no verified errors, so intervals grow as the level's own changes do."""
    spreads = np.zeros(steps - horizon + 1)
    for position, lag in enumerate(range(horizon, min(steps, len(level) // 2) + 1)):
        changes = level[lag:] - level[:-lag]
        changes = changes[~np.isnan(changes)]
        spreads[position] = np.sqrt(np.mean(changes**2)) if len(changes) else 0
    if not spreads[0]:
        return np.sqrt(np.arange(horizon + 1, steps + 1) / horizon)
    return np.asarray(np.maximum.accumulate(spreads)[1:] / spreads[0])


def _notes(model: Model, given: Floats, effect: Floats, value: Floats) -> list[str]:
    notes = ["A scenario, not a forecast. In the baseline every driver returns from its last value to its climatology."]
    for driver, climate, values in zip(model.manifest.inputs[1:], model.details.climates, given.T, strict=True):
        planned = values[~np.isnan(values)]
        if len(planned) < len(values):
            left = counted(len(values) - len(planned), model.period)
            notes.append(f"The plan leaves out '{driver.name}' for {left}: climatology stands in.")
        if len(planned) and (planned.min() < climate.lowest or planned.max() > climate.highest):
            notes.append(
                f"Warning: the plan's '{driver.name}' ({planned.min():g} to {planned.max():g}) lies outside the "
                f"training data ({climate.lowest:g} to {climate.highest:g}), so its effect is an extrapolation."
            )
    lowest, highest = model.details.level_range
    if value.min() < lowest or value.max() > highest:
        notes.append(f"Warning: the level leaves the range seen in training ({lowest:g} to {highest:g}).")
    if not model.rounded(effect).any():
        notes.append("The plan changes nothing: the model found no effect of these drivers on the level.")
    return notes
