"""station-agent forecast"""

from __future__ import annotations

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.app import note
from station_agent.cli.file_options import reads_files
from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.periods import counted, first_day, ordinal, parse_day

if TYPE_CHECKING:
    from station_agent.forecasting.message import Forecast
    from station_agent.forecasting.model import Model
    from station_agent.forecasting.series import Series


@reads_files
def forecast(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of the target and its drivers.")],
    model: Annotated[Path, Option(metavar="BUNDLE", help="A bundle from station-train forecast.")],
    since: Annotated[
        str | None, Option("--from", metavar="DATE", help="Issue a forecast on every day from this one.")
    ] = None,
    scenario: Annotated[
        Path | None, Option(metavar="PLAN", help="Compare a table of planned driver values with the baseline.")
    ] = None,
    future: Annotated[
        Path | None, Option(metavar="TABLE", help="Coming values of the drivers that the model knows ahead.")
    ] = None,
    below: Annotated[
        float | None, Option(metavar="X", help="Give the last forecast's chance of going below X.")
    ] = None,
    above: Annotated[
        float | None, Option(metavar="X", help="Give the last forecast's chance of going above X.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Forecast from a table, exactly as a station would.

    Prints CSV: issued, horizon, target, value, and the 90% interval as lower and upper. Without --from, only the
    forecast made on the last day. A scenario adds the columns baseline and difference.

    \b
    Example:
      station-agent forecast well.csv --model level.bundle --from 2024-01-01
    """
    from station_agent.forecasting.loading import load_model
    from station_agent.forecasting.tables import open_second_table, open_table, series_for

    start = parse_day(since, "--from") if since else None
    loaded = load_model(model, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    if future and not loaded.details.foreseen:
        raise InputError(f"{model} knows no driver ahead. Train it with --known or --future, or use --scenario.")
    if scenario and (below, above) != (None, None):
        raise InputError("--below and --above judge a forecast, not a scenario. Leave them out.")
    coming = open_second_table(future, options, note) if future else None
    series = series_for(loaded, open_table(file, options, note), coming)
    if scenario:
        _print_scenario(loaded, series, scenario, start, options)
        return
    latest = _print_replay(loaded, series, start, file)
    _print_chances(latest, below, above)


def _print_replay(model: Model, series: Series, start: date | None, file: Path) -> Forecast:
    from station_agent.forecasting.issue import describe
    from station_agent.forecasting.replay import replay

    last = int(series.observed()[-1])
    first = ordinal(start, model.period) if start else last
    if first > last:
        raise InputError(
            f"{file}: the last '{series.names[0]}' is of {first_day(last, model.period)}. Give an earlier --from."
        )
    whole = replay(model, series, first_day(min(first, model.trained_until - 1), model.period))
    shown = whole.between(first)
    days = {number: str(first_day(number, model.period)) for number in range(shown.issued[0], last + model.horizon + 1)}
    print("issued,horizon,target,value,lower,upper")
    columns = (shown.issued, shown.value, shown.lower, shown.upper)
    sys.stdout.writelines(
        f"{days[issued]},{horizon},{days[issued + horizon]},{value},{lower},{upper}\n"
        for issued, *steps in zip(*(column.tolist() for column in columns), strict=True)
        for horizon, (value, lower, upper) in enumerate(zip(*steps, strict=True), 1)
    )
    latest = describe(model, series, whole)
    for sentence in latest.notes:
        note(sentence)
    if not start and series.end > last + 1 and not model.details.foreseen:
        note(f"'{latest.target}' is stale: the table goes on, but its last value is of {latest.issued}.")
    for name, count in zip(series.names[1:], shown.filled[:-1].sum(axis=0).tolist(), strict=True):
        if count:
            note(f"Degraded: '{name}' was missing on {counted(count, model.period)}; climatology stood in.")
    if skill := latest.skill:
        verdict = " The model has become worse than persistence: retrain it." if skill.worse_than_persistence else ""
        figure = "none, because the level has not moved" if skill.value is None else f"{skill.value:.2f}"
        note(f"Skill against persistence over the last {counted(skill.count, model.period)}: {figure}.{verdict}")
    return latest


def _print_chances(latest: Forecast, below: float | None, above: float | None) -> None:
    from station_agent.forecasting.message import crossing

    for side, threshold in (("below", below), ("above", above)):
        if threshold is not None and (outlook := crossing(latest, **{side: threshold})):
            when = f", first likely on {outlook.first_likely}" if outlook.first_likely else ""
            note(f"Chance of going {side} {threshold:g} by {latest.steps[-1].target}: {outlook.probability:.0%}{when}.")


def _print_scenario(model: Model, series: Series, path: Path, start: date | None, options: ReadOptions) -> None:
    from station_agent.forecasting.scenario import compare
    from station_agent.forecasting.tables import open_second_table, plan_for

    plan = plan_for(model, open_second_table(path, options, note))
    try:
        result = compare(model, series, plan, ordinal(start, model.period) if start else None)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    print("issued,horizon,target,value,lower,upper,baseline,difference")
    difference = model.rounded(result.value - result.baseline)
    columns = (result.value, result.lower, result.upper, result.baseline, difference)
    for horizon, numbers in enumerate(zip(*(column.tolist() for column in columns), strict=True), 1):
        issued, target = (first_day(result.issued + steps, model.period) for steps in (0, horizon))
        print(issued, horizon, target, *numbers, sep=",")
    for sentence in result.notes:
        note(sentence)
