"""The table and the remarks that `station-agent forecast` and `station_agent.forecast` give."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import TextIO

from msgspec import Struct, structs

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.from_files import plans
from station_agent.forecasting.from_files.archives import issued_heading, with_forecasts
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.forecasting.from_files.tables import Remark, TimedTable, open_second_table, plan_for, series_for
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.issue import describe, first_scored
from station_agent.forecasting.message import Forecast, crossing
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import counted, first_day, ordinal, parse_period
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import PeriodSeries


class Question(Struct, frozen=True, kw_only=True):
    """The command's options. With none, the question is what follows the last day."""

    since: str | None = None
    scenario: Path | None = None
    future: Path | None = None
    below: float | None = None
    above: float | None = None
    solve: str | None = None
    keep_above: float | None = None
    keep_below: float | None = None
    probability: float | None = None
    years: int | None = None


def answer(
    out: TextIO,
    note: Remark,
    open_history: Callable[[Model, ReadOptions], TimedTable],
    model: Path,
    asked: Question,
    options: ReadOptions,
) -> None:
    """Write the answer to `out` as CSV."""
    scenario, future, solve = asked.scenario, asked.future, asked.solve
    loaded = load_model(model, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    start = parse_period(asked.since, "--from", loaded.period) if asked.since else None
    goal = plans.goal_of(solve, asked.keep_above, asked.keep_below, asked.probability)
    if asked.years and (scenario or not solve):
        raise InputError("--years goes with --solve. With --scenario, the plan's dates say for how long.")
    if (scenario or solve) and loaded.period == "hour":
        raise InputError(f"{model} is a model of hours, and plans need one of days. Train one without --period hour.")
    options = structs.replace(options, default_zone=options.default_zone or loaded.details.zone)
    if future and not (loaded.details.foreseen or loaded.archived):
        raise InputError(f"{model} knows no driver ahead. Train it with --known or --future, or use --scenario.")
    if solve and (asked.below, asked.above) != (None, None):
        raise InputError("With --solve, give the limit as --keep-above or --keep-below. Leave out --below and --above.")
    coming = open_second_table(future, options, note) if future else None
    table = open_history(loaded, options)
    series = series_for(loaded, table, None if coming and issued_heading(coming) else coming)
    if coming:
        series = with_forecasts(loaded, series, table, coming, options)
    elif loaded.archived and not (scenario or solve):
        note(f"{model} was trained on an archive of weather forecasts. Give it one with --future.")
    if scenario or solve:
        plan = plan_for(loaded, open_second_table(scenario, options, note)) if scenario else {}
        if coming and plan and not issued_heading(coming):
            plan = {name: {**days, **plan.get(name, {})} for name, days in (plan | plan_for(loaded, coming)).items()}
        issued = ordinal(start, loaded.period) if start else None
        try:
            if solve and goal:
                plans.write_solution(out, note, loaded, series, solve, goal, asked.years or 1, plan, issued)
            else:
                plans.write_scenario(out, note, loaded, series, plan, issued, asked.below, asked.above)
        except InputError as error:
            raise InputError(f"{scenario} with {model}: {error}" if scenario else f"{model}: {error}") from None
        return
    latest = _write_replay(out, note, loaded, series, start, table.path, table.clock(loaded.details.zone))
    _tell_chances(note, latest, asked.below, asked.above)


def _write_replay(
    out: TextIO, note: Remark, model: Model, series: PeriodSeries, start: date | None, file: str, clock: HourClock
) -> Forecast:
    last = model.last_issue(series)
    if start and model.period == "hour":
        start = clock.typed(start)
    first = ordinal(start, model.period) if start else last
    if first > last:
        raise InputError(
            f"{file}: the last '{series.names[0]}' is of {first_day(last, model.period)}. Give an earlier --from."
        )
    whole = replay(model, series, first_day(min(first, first_scored(model, last)), model.period))
    shown = whole.between(first)
    days = {
        number: clock.text(first_day(number, model.period))
        for number in range(shown.issued[0], last + model.horizon + 1)
    }
    has_dips = bool(model.details.dip_days)
    print("issued,horizon,target,value,lower,upper" + (",level" if has_dips else ""), file=out)
    ends = [f",{level}" if has_dips else "" for level in shown.present.tolist()]
    columns = (shown.value, shown.lower, shown.upper)
    out.writelines(
        f"{days[issued]},{horizon},{days[issued + horizon]},{value},{lower},{upper}{end}\n"
        for issued, end, *steps in zip(shown.issued.tolist(), ends, *columns, strict=True)
        for horizon, (value, lower, upper) in enumerate(zip(*(each.tolist() for each in steps), strict=True), 1)
    )
    latest = describe(model, series, whole, clock=clock)
    for sentence in latest.notes:
        note(sentence)
    if latest.last_measured not in (None, latest.issued):
        note(f"'{latest.target}' is about {latest.level} on {latest.issued}. Last measured: {latest.last_measured}.")
    if not start and series.end > last + 1 and not model.details.foreseen:
        note(f"'{latest.target}' is stale: the table goes on, but its last value is of {latest.issued}.")
    for name, count in zip(series.names[1:], shown.filled[:-1].sum(axis=0).tolist(), strict=True):
        if count:
            note(f"Degraded: '{name}' was missing on {counted(count, model.period)}; climatology stood in.")
    if count := int(shown.unforecast[:-1].sum()):
        note(f"Degraded: there was no weather forecast on {counted(count, model.period)}; climatology stood in.")
    _tell_skill(note, latest)
    return latest


def _tell_skill(note: Remark, latest: Forecast) -> None:
    skill, validated = latest.skill, latest.validated_skill

    def span(count: int) -> str:
        return f"{count:,} measurements" if latest.last_measured else counted(count, latest.period)

    if skill and skill.enough:
        verdict = " The model has become worse than persistence: retrain it." if skill.worse_than_persistence else ""
        figure = "none, because the level has not moved" if skill.value is None else f"{skill.value:.2f}"
        note(f"Skill against persistence over the last {span(skill.count)}: {figure}.{verdict}")
    elif validated:
        note(
            f"Skill against persistence in validation, over {span(validated.count)}: "
            f"{validated.value:.2f}. Too few forecasts have been verified since training to give a running skill."
        )
    else:
        note("The skill is unknown: too few forecasts have been verified, in training or since.")


def _tell_chances(note: Remark, latest: Forecast, below: float | None, above: float | None) -> None:
    for side, threshold in (("below", below), ("above", above)):
        if threshold is not None and (outlook := crossing(latest, **{side: threshold})):
            when = f", first likely on {outlook.first_likely}" if outlook.first_likely else ""
            note(f"Chance of going {side} {threshold:g} by {outlook.until}: {outlook.probability:.0%}{when}.")
