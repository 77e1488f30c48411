"""What `station-agent forecast` prints for --scenario and --solve."""

import csv
import math
from typing import TextIO

from station_agent.errors import InputError
from station_agent.forecasting.from_files.tables import Remark
from station_agent.forecasting.long_range.solve import Goal, solve
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import first_day, last_day
from station_agent.forecasting.scenario import compare
from station_agent.forecasting.series import Days, PeriodSeries


def goal_of(
    driver: str | None, keep_above: float | None, keep_below: float | None, probability: float | None
) -> Goal | None:
    """What the options ask --solve for. None without --solve."""
    limits = [limit for limit in (keep_above, keep_below) if limit is not None]
    if driver is None:
        if limits or probability is not None:
            raise InputError("--keep-above, --keep-below and --probability go with --solve, as in --solve pumping.")
        return None
    if len(limits) != 1 or not math.isfinite(limits[0]):
        raise InputError("--solve needs one limit for the level: --keep-above X or --keep-below X.")
    if probability is not None and not 0.01 <= probability <= 0.99:
        raise InputError("--probability lies between 0.01 and 0.99, like 0.9. No record is long enough to show more.")
    return Goal(level=limits[0], above=keep_above is not None, probability=probability or 0.9)


def write_scenario(
    out: TextIO,
    note: Remark,
    model: Model,
    series: PeriodSeries,
    plan: dict[str, Days],
    issued: int | None,
    below: float | None,
    above: float | None,
) -> None:
    result = compare(model, series, plan, issued)
    print("issued,horizon,target,value,lower,upper,baseline,difference", file=out)
    difference = model.rounded(result.value - result.baseline)
    columns = (result.value, result.lower, result.upper, result.baseline, difference)
    origin, *targets = (first_day(result.issued + steps, model.period) for steps in range(len(difference) + 1))
    for horizon, row in enumerate(zip(targets, *(column.tolist() for column in columns), strict=True), 1):
        print(origin, horizon, *row, sep=",", file=out)
    for sentence in result.notes:
        note(sentence)
    for side, threshold in (("below", below), ("above", above)):
        if threshold is not None:
            chances = result.chances(threshold, below=side == "below")
            when = f", first likely on {targets[(chances >= 0.5).argmax()]}" if chances[-1] >= 0.5 else ""
            until = last_day(targets[-1], model.period)
            note(f"Chance of going {side} {threshold:g} by {until}: {chances[-1]:.0%}{when}.")


def write_solution(
    out: TextIO,
    note: Remark,
    model: Model,
    series: PeriodSeries,
    driver: str,
    goal: Goal,
    years: int,
    plan: dict[str, Days],
    issued: int | None,
) -> None:
    found = solve(model, series, driver, goal, years=years, plan_days=plan, issued=issued)
    unit = next(each.unit for each in model.manifest.inputs if each.name == found.driver) or ""
    first, last = first_day(found.first, model.period), last_day(first_day(found.last, model.period), model.period)
    rate, bound = f"{found.rate:.12g}", "most" if found.is_most else "least"
    csv.writer(out, lineterminator="\n").writerows(
        [
            ("driver", "rate", "unit", "bound", "from", "until", "probability"),
            (found.driver, rate, unit, bound, first, last, round(found.probability, 3)),
        ]
    )
    note(
        f"A steady '{found.driver}' of at {bound} {f'{rate} {unit}'.strip()} keeps '{model.manifest.inputs[0].name}' "
        f"{goal} from {first} to {last}, with a chance of {found.probability:.0%}. It says nothing of later dates."
    )
    for sentence in found.notes:
        note(sentence)
