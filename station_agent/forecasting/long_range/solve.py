"""The steady rate of one driver at which the level keeps to a limit: how much may be pumped, or must be recharged."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from station_agent.errors import InputError, StationError, suggestion
from station_agent.forecasting import scenario
from station_agent.forecasting.long_range.fitted import LongRange, long_range_of
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Days, PeriodSeries

_FURTHEST = 16  # times the highest rate of the record; the search gives up there
_HALVINGS = 12
_DIGITS = 4


class Goal(Struct, frozen=True, kw_only=True):
    level: float
    above: bool  # the number is to stay above `level`, or else below
    probability: float  # that it does so at every step

    def __str__(self) -> str:
        return f"{'above' if self.above else 'below'} {self.level:g}"


class Solution(Struct, frozen=True, kw_only=True):
    driver: str
    rate: float
    is_most: bool  # the rate is the most that is allowed, or else the least that is needed
    probability: float  # of keeping to the limit at that rate
    first: int  # the periods for which the rate holds
    last: int
    notes: list[str]


def solve(
    model: Model,
    series: PeriodSeries,
    driver: str,
    goal: Goal,
    *,
    years: float = 1,
    plan_days: Mapping[str, Days] | None = None,
    issued: int | None = None,
) -> Solution:
    """Finds the rate by bisection, over the dates of a plan for the other drivers or else over so many years."""
    fitted = long_range_of(model)
    column = _column(series, driver, fitted)
    driver, target = series.names[1 + column], series.names[0]
    if plan_days:
        plan, notes = scenario.screened_plan(model, plan_days)
    else:
        start = 1 + (int(series.observed()[-1]) if issued is None else issued)
        plan, notes = series.between(start, start + max(1, round(years * PER_YEAR[model.period]))), []
        plan.values[:] = np.nan
    issued = scenario.origin(series, plan, issued)
    steps, first = scenario.steps_until(model, issued, plan.end - 1), max(plan.start, issued + 1)
    projection = scenario.Projection(model, series, issued, steps)
    given = plan.between(issued + 1, issued + 1 + steps).values[:, 1:]
    given = np.where(np.isnan(given), scenario.measured_after(model, series, issued, steps, until=first), given)
    span = slice(first - issued - 1, plan.end - issued - 1)

    def chance(rate: float) -> float:
        given[span, column] = rate
        paths = projection.under(given).paths[span]
        return float((paths >= goal.level if goal.above else paths <= goal.level).all(axis=0).mean())

    climate = model.details.climates[column]
    highest = max(climate.lowest, climate.highest, key=abs)  # some sources write pumping as negative amounts
    raises_number = _sign(fitted, column) * fitted.hydrology.up * highest > 0
    is_most = raises_number != goal.above
    # The rate with the best chance, and one that fails.
    safe, unsafe = (0.0, _FURTHEST * highest) if is_most else (_FURTHEST * highest, 0.0)
    if (best := chance(safe)) < goal.probability:
        raise StationError(
            f"No rate of '{driver}' keeps '{target}' {goal} with a chance of {goal.probability:.0%}: at {safe:g} the "
            f"chance is {best:.0%}. The last level is {series.values[issued - series.start, 0]:g}. Ask for less, or "
            "give a --scenario plan whose dates begin later."
        )
    if chance(unsafe) >= goal.probability:
        if is_most:
            raise InputError(
                f"'{target}' stays {goal} even at {_FURTHEST} times the highest '{driver}' of the record, where the "
                "model knows nothing. Check the limit and its unit."
            )
        safe = 0.0
        notes.append(f"None is needed: '{target}' stays {goal} without any '{driver}'.")
    else:
        for trial in (highest, 4 * highest):  # most answers lie near the record's rates
            if min(safe, unsafe) < trial < max(safe, unsafe):
                safe, unsafe = (trial, unsafe) if chance(trial) >= goal.probability else (safe, trial)
        for _ in range(_HALVINGS):
            trial = float(f"{(safe + unsafe) / 2:.{_DIGITS}g}")
            safe, unsafe = (trial, unsafe) if chance(trial) >= goal.probability else (safe, trial)
    reached = chance(safe)
    plan.values[:, 1 + column] = safe
    notes = [*(each.text() for each in projection.doubts()), *notes, projection.engine.account()]
    notes += [each for each in scenario.remarks_on(model, projection, given, plan) if each.startswith("Warning")]
    notes += scenario.range_warning(projection, projection.under(given).value)
    return Solution(
        driver=driver, rate=safe, is_most=is_most, probability=reached, first=first, last=plan.end - 1, notes=notes
    )


def _column(series: PeriodSeries, driver: str, fitted: LongRange) -> int:
    """The driver's column, if a rate of it can be solved for."""
    names = [name.casefold() for name in series.names[1:]]
    if driver.casefold() not in names:
        raise InputError(f"--solve: the model has no driver '{driver}'. {suggestion(driver, series.names[1:])}")
    column = names.index(driver.casefold())
    if fitted.roles[column] in (None, "rain", "evaporation", "temperature", "river"):
        raise InputError(f"--solve: '{driver}' is not a rate that anyone sets. Try values of it with --scenario.")
    if series.names[1 + column] in fitted.without_effect:
        raise InputError(
            f"--solve: no effect of '{driver}' could be learnt from the record, so no rate can be given. "
            "It takes a record in which the rate varied, and the level with it."
        )
    if not fitted.explains:
        raise InputError(
            f"--solve: the drivers do not explain this site (NSE {fitted.nse:.2f} in validation), so a rate would be "
            "a guess. Train with the driver that is missing, or on the years since the site last changed."
        )
    return column


def _sign(fitted: LongRange, column: int) -> float:
    """Positive if a higher number of this driver is more water."""
    return sum(blend.factors.get(column, 0) for blend in fitted.hydrology.forcing.direct)
