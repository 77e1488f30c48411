"""What a plan for the drivers would do to the level, against a baseline in which they go on as usual.

Within the model's horizon the answer is the station's own forecast, given the plan wherever the forecaster takes coming
values. So a plan has one answer, whether `--future` or `--scenario` carries it. Beyond the horizon a projection takes
over, with no jump.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.datum import datum_offset, disagreement
from station_agent.forecasting.from_files.tables import AHEAD
from station_agent.forecasting.glitches import screen, screen_days, screen_drivers
from station_agent.forecasting.long_range.stepwise import Stepwise
from station_agent.forecasting.long_range.weather_years import WeatherYears
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note
from station_agent.forecasting.periods import PER_YEAR, counted, first_day
from station_agent.forecasting.replay import Replay, replay
from station_agent.forecasting.series import Days, Floats, PeriodSeries, from_days

MOST_YEARS = 50
ANNUAL_STEPS = 10
# Each weather year is paired with errors from several parts of the validation, to give about this many paths.
_PATHS, _PATHS_OF_A_LONG_PLAN, _LONG_STEPS = 400, 150, 4000
_STEP_HALF_LIFE = 4  # horizons after which half of the step between forecast and projection is left


class Outcome(Struct, frozen=True, kw_only=True):
    """The level under one plan. Each array has a row for every step."""

    value: Floats
    lower: Floats  # of the 90% interval
    upper: Floats
    paths: Floats  # (steps, paths): equally likely courses, of which nine in ten lie inside the interval at each step

    def chances(self, threshold: float, *, below: bool) -> Floats:
        """The chance that the level has been below the threshold, or above it, by each step."""
        past = self.paths < threshold if below else self.paths > threshold
        return np.asarray(np.logical_or.accumulate(past).mean(axis=1))


class Scenario(Outcome, frozen=True, kw_only=True):
    issued: int
    baseline: Floats
    notes: list[str]


class Projection:
    """The `steps` periods after period `issued`, which has a level, under any plan."""

    def __init__(self, model: Model, series: PeriodSeries, issued: int, steps: int) -> None:
        self._model, self._past = model, series.between(series.start, issued + 1)
        self._forecast, screened = replay(model, self._past), screen(model, self._past).latest
        self.engine: WeatherYears | Stepwise = (
            WeatherYears(model, screened, steps)
            if model.details.long_range or model.details.no_long_range
            else Stepwise(model, screened, steps, self._forecast)
        )
        self._nothing = np.full((steps, len(series.names) - 1), np.nan)
        self._usual = self.engine.levels(self._nothing)
        paths = _PATHS if steps <= _LONG_STEPS else _PATHS_OF_A_LONG_PLAN
        self._errors = self.engine.errors(paths - paths % self._usual.shape[1])
        self._disagreement = disagreement(model, screened)
        self.level_range = np.add(model.details.level_range, datum_offset(model, screened))
        foreseen = {
            *model.details.foreseen,
            *model.archived,
            *(name.removesuffix(AHEAD) for name in model.details.foreseen),
        }
        self._foreseen = np.array([name in foreseen for name in series.names[1:]], dtype=bool)

    def doubts(self) -> list[Note]:
        return [*filter(None, [self._disagreement]), *self._forecast.notes, *self.engine.doubts()]

    def under(self, given: Floats) -> Outcome:
        """The outcome if the drivers take these (steps, drivers) values. NaN leaves a driver as usual."""
        horizon = self._model.horizon
        forecast, levels = self._forecast_with(given), self._levels(given)
        beyond = np.maximum(np.arange(1, len(given) + 1) - horizon, 0)
        held = np.minimum(np.arange(len(given)), horizon - 1)
        # The forecast's share: all within the horizon, and half as much after each further one. As both shares are
        # positive, the order of two plans carries over from the forecast and the projection to their blend.
        share = 0.5 ** (beyond / horizon)
        usual, effect = self._usual.mean(axis=1), levels.mean(axis=1) - self._usual.mean(axis=1)
        near_effect = effect
        if forecast is not self._forecast:
            unforeseen = self._levels(np.where(self._foreseen, np.nan, given)).mean(axis=1) - usual
            near_effect = (forecast.value[-1] - self._forecast.value[-1])[held] + unforeseen
        step = (self._forecast.value[-1] - usual[:horizon])[held] * 0.5 ** (beyond / (_STEP_HALF_LIFE * horizon))
        value = usual + step + share * near_effect + (1 - share) * effect

        weather = levels - levels.mean(axis=1, keepdims=True)
        departures = self._errors + np.tile(weather, self._errors.shape[1] // weather.shape[1])
        own = np.maximum(np.quantile(departures, (0.05, 0.95), axis=1) * [[-1], [1]], 1e-12)
        near = np.array([forecast.value[-1] - forecast.lower[-1], forecast.upper[-1] - forecast.value[-1]])
        reach = share * near[:, held] + (1 - share) * own
        departures *= np.where(departures < 0, *(reach / own)[:, :, None])
        floor = self._model.floor(self._forecast.level[-1:])
        value, lower, upper = self._model.rounded(np.maximum([value, value - reach[0], value + reach[1]], floor))
        return Outcome(value=value, lower=lower, upper=upper, paths=np.maximum(value[:, None] + departures, floor))

    def _levels(self, given: Floats) -> Floats:
        return self._usual if np.isnan(given).all() else self.engine.levels(given)

    def _forecast_with(self, given: Floats) -> Replay:
        """The station's forecast, if it were given the plan's values of the drivers that it knows ahead."""
        horizon, past = self._model.horizon, self._past
        coming = np.where(self._foreseen, given[:horizon], np.nan)
        if np.isnan(coming).all():
            return self._forecast
        longer = past.between(past.start, past.end + horizon)
        longer.values[-horizon:, 1:] = coming
        for name in self._model.archived:  # the plan takes the place of the latest weather forecast
            column = past.names.index(name)
            planned = Archive(past.end - 1, coming[None, :, column - 1], issued=(past.end - 1,))
            forecasts = longer.forecasts | {name: planned.over(longer.forecasts.get(name, planned))}
            longer = structs.replace(longer, forecasts=forecasts)
            longer.values[-horizon:, column] = np.nan
        return replay(self._model, longer, first_day(past.end - 1, past.period))


def compare(model: Model, series: PeriodSeries, plan_days: Mapping[str, Days], issued: int | None = None) -> Scenario:
    """Projects the level under a plan and under the baseline, up to the plan's last date.

    It starts from period `issued`, or else from the last level before the plan ends.
    """
    plan, notes = screened_plan(model, plan_days)
    issued = origin(series, plan, issued)
    steps = steps_until(model, issued, max(plan.end - 1, issued + (ANNUAL_STEPS if model.period == "year" else 0)))
    projection = Projection(model, series, issued, steps)
    measured = measured_after(model, series, issued, steps, until=plan.start)
    given = plan.between(issued + 1, issued + 1 + steps).values[:, 1:]
    if isinstance(projection.engine, Stepwise):
        projection.engine.check_directions(given)
    given = np.where(np.isnan(given), measured, given)
    baseline, outcome = projection.under(measured).value, projection.under(given)
    notes = [*(each.text() for each in projection.doubts()), *notes, projection.engine.account()]
    notes += [*remarks_on(model, projection, given, plan), *range_warning(projection, outcome.value)]
    if np.array_equal(outcome.value, baseline):
        notes.append("The plan changes nothing: the level is the same as in the baseline.")
    arrays = {name: getattr(outcome, name) for name in Outcome.__struct_fields__}
    return Scenario(issued=issued, baseline=baseline, notes=notes, **arrays)


def screened_plan(model: Model, plan_days: Mapping[str, Days]) -> tuple[PeriodSeries, list[str]]:
    """The plan as a series without its glitches, and a sentence on each."""
    plan_days, day_notes = screen_days(plan_days, model.manifest.inputs, model.period)
    plan, notes = screen_drivers(model, from_days(plan_days, model.manifest.inputs, model.period), plan_days)
    return plan, [f"In the plan: {each.text()}" for each in (*day_notes, *notes)]


def origin(series: PeriodSeries, plan: PeriodSeries, asked: int | None) -> int:
    """The period from which to project."""
    observed = series.observed()
    latest = observed[-1] if asked is None else asked
    if asked is None and plan.end - 1 <= latest:
        latest = plan.start - 1  # a plan for the past: what would have happened
    if latest < observed[0]:
        raise InputError(f"there is no level on or before {first_day(latest, series.period)} to start the plan from.")
    found = int(observed[observed <= latest][-1])
    if plan.end - 1 <= found:
        raise InputError(f"the plan has no dates after {first_day(found, series.period)}. Give an earlier --from.")
    return found


def steps_until(model: Model, issued: int, last: int) -> int:
    """The number of steps from period `issued` to period `last`, and at least the horizon."""
    if last - issued >= (MOST_YEARS + 1) * PER_YEAR[model.period]:
        raise InputError(
            f"the plan ends {counted(last - issued, model.period)} after the last level, of "
            f"{first_day(issued, model.period)}; the limit is {MOST_YEARS} years. Shorten it, or bring the record up "
            "to date."
        )
    return max(last - issued, model.horizon)


def measured_after(model: Model, series: PeriodSeries, issued: int, steps: int, until: int) -> Floats:
    """The series' own drivers after period `issued` and before period `until`, as (steps, drivers)."""
    later, _ = screen_drivers(model, series.between(issued + 1, until), model.details.foreseen)
    return later.between(issued + 1, issued + 1 + steps).values[:, 1:]


def remarks_on(model: Model, projection: Projection, given: Floats, plan: PeriodSeries) -> Iterator[str]:
    """What the plan leaves out, and where the model knows nothing of what it asks."""
    columns = zip(model.manifest.inputs[1:], model.details.climates, given.T, plan.values[:, 1:].T, strict=True)
    for driver, climate, values, planned in columns:
        planned = planned[~np.isnan(planned)]
        if driver.name in projection.engine.without_effect:
            if len(planned):
                yield (
                    f"Warning: no effect of '{driver.name}' could be learnt from the record, so the model gives it "
                    "none. It may still have one."
                )
            continue
        if left := int(np.isnan(values).sum()):
            yield f"The plan leaves out '{driver.name}' for {counted(left, model.period)}: it is as in the baseline."
        if len(planned) and (planned.min() < climate.lowest or planned.max() > climate.highest):
            yield (
                f"Warning: the plan's '{driver.name}' ({planned.min():g} to {planned.max():g}) lies outside the "
                f"training data ({climate.lowest:g} to {climate.highest:g}), so its effect is an extrapolation."
            )


def range_warning(projection: Projection, value: Floats) -> Iterator[str]:
    lowest, highest = projection.level_range
    if value.min() < lowest or value.max() > highest:
        yield f"Warning: the level leaves the range seen in training ({lowest:g} to {highest:g})."
