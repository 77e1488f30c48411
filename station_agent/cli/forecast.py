"""station-agent forecast"""

from __future__ import annotations

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import structs
from typer import Argument, Option

from station_agent.cli import plans
from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.periods import counted, first_day, ordinal, parse_period
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files

if TYPE_CHECKING:
    from station_agent.forecasting.hours import HourClock
    from station_agent.forecasting.message import Forecast
    from station_agent.forecasting.model import Model
    from station_agent.forecasting.series import PeriodSeries


@reads_files
def forecast(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A table of the target and its drivers, or a station's database.")
    ],
    model: Annotated[Path, Option(metavar="BUNDLE", help="A bundle from station-train forecast.")],
    since: Annotated[
        str | None, Option("--from", metavar="DATE", help="Issue a forecast on every day, or hour, from this one.")
    ] = None,
    scenario: Annotated[
        Path | None, Option(metavar="PLAN", help="Compare a table of planned driver values with the baseline.")
    ] = None,
    future: Annotated[
        Path | None, Option(metavar="TABLE", help="Coming values of drivers, or an archive of their forecasts.")
    ] = None,
    below: Annotated[
        float | None,
        Option(metavar="X", help="Give the chance of going below X, in the last forecast or the scenario."),
    ] = None,
    above: Annotated[float | None, Option(metavar="X", help="Give the chance of going above X, likewise.")] = None,
    solve: Annotated[
        str | None,
        Option(metavar="DRIVER", help="Find the steady rate of this driver that keeps the level to a limit."),
    ] = None,
    keep_above: Annotated[float | None, Option(metavar="X", help="With --solve: keep the number above X.")] = None,
    keep_below: Annotated[float | None, Option(metavar="X", help="With --solve: keep the number below X.")] = None,
    probability: Annotated[
        float | None, Option(metavar="P", help="With --solve: the chance of keeping it there throughout. Default: 0.9.")
    ] = None,
    years: Annotated[
        int | None, Option(min=1, max=50, metavar="N", help="With --solve and no plan: for how long. Default: 1.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Forecast from a table, exactly as a station would.

    Prints CSV: issued, horizon, target, value, and the 90% interval as lower and upper. Without --from, only the
    forecast made on the last day. A scenario adds the columns baseline and difference. --solve prints one row, with
    the rate.

    \b
    Example:
      station-agent forecast well.csv --model level.bundle --from 2024-01-01
    """
    from station_agent.forecasting.from_files.archives import issued_heading, with_forecasts
    from station_agent.forecasting.from_files.bundles import load_model
    from station_agent.forecasting.from_files.tables import open_second_table, open_table, plan_for, series_for
    from station_agent.forecasting.message import dipped_channel
    from station_agent.store.daily import is_database
    from station_agent.store.daily_table import DailyTable

    loaded = load_model(model, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    start = parse_period(since, "--from", loaded.period) if since else None
    goal = plans.goal_of(solve, keep_above, keep_below, probability)
    if years and (scenario or not solve):
        raise InputError("--years goes with --solve. With --scenario, the plan's dates say for how long.")
    if (scenario or solve) and loaded.period == "hour":
        raise InputError(f"{model} is a model of hours, and plans need one of days. Train one without --period hour.")
    options = structs.replace(options, default_zone=options.default_zone or loaded.details.zone)
    if future and not (loaded.details.foreseen or loaded.archived):
        raise InputError(f"{model} knows no driver ahead. Train it with --known or --future, or use --scenario.")
    if solve and (below, above) != (None, None):
        raise InputError("With --solve, give the limit as --keep-above or --keep-below. Leave out --below and --above.")
    coming = open_second_table(future, options, note) if future else None
    stored = file.is_file() and is_database(file)
    table = (
        DailyTable(file, options, note, loaded.details.foreseen, dipped=dipped_channel(loaded.manifest))
        if stored
        else open_table(file, options, note)
    )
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
                plans.print_solution(loaded, series, solve, goal, years or 1, plan, issued)
            else:
                plans.print_scenario(loaded, series, plan, issued, below, above)
        except InputError as error:
            raise InputError(f"{scenario} with {model}: {error}" if scenario else f"{model}: {error}") from None
        return
    latest = _print_replay(loaded, series, start, file, table.clock(loaded.details.zone))
    _print_chances(latest, below, above)


def _print_replay(model: Model, series: PeriodSeries, start: date | None, file: Path, clock: HourClock) -> Forecast:
    from station_agent.forecasting.issue import describe, first_scored
    from station_agent.forecasting.replay import replay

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
    print("issued,horizon,target,value,lower,upper" + (",level" if has_dips else ""))
    ends = [f",{level}" if has_dips else "" for level in shown.present.tolist()]
    columns = (shown.value, shown.lower, shown.upper)
    sys.stdout.writelines(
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
    _print_skill(latest)
    return latest


def _print_skill(latest: Forecast) -> None:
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


def _print_chances(latest: Forecast, below: float | None, above: float | None) -> None:
    from station_agent.forecasting.message import crossing

    for side, threshold in (("below", below), ("above", above)):
        if threshold is not None and (outlook := crossing(latest, **{side: threshold})):
            when = f", first likely on {outlook.first_likely}" if outlook.first_likely else ""
            note(f"Chance of going {side} {threshold:g} by {outlook.until}: {outlook.probability:.0%}{when}.")
