"""station-train forecast"""

from __future__ import annotations

from enum import StrEnum
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Option

from station_agent.cli.app import note
from station_agent.cli.file_options import reads_files
from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.daily import parse_day_starts
from station_agent.forecasting.periods import counted, parse_day
from station_agent.models.manifest import check_name
from station_agent.times import DAY_MS, Duration
from station_training.cli.outputs import BundlePath, ReportPath
from station_training.forecasting.settings import Settings
from station_training.listing import Listing

if TYPE_CHECKING:
    from station_training.forecasting.train import Trained

Period = StrEnum("Period", "day month year")
Recipe = StrEnum("Recipe", "default paper spring depth")
Descent = StrEnum("Descent", "gd momentum lm")
Repeated = list[str] | None


@reads_files
def forecast(
    data: Annotated[Path, Argument(metavar="DATA", help="A table, or a station's database.")],
    target: Annotated[str, Option(metavar="NAME", help="The column or channel to forecast.")],
    out: BundlePath,
    until: Annotated[str | None, Option(metavar="DATE", help="Rows of this date or later are not used.")] = None,
    method: Annotated[str, Option(metavar="M", help="auto, ga-bp, bp, mlr, gm11 or markov-gm11.")] = "auto",
    horizon: Annotated[int, Option(metavar="N", help="How many days, months or years ahead.")] = 7,
    drivers: Annotated[
        Repeated, Option(metavar="A,B", help="The drivers to use, or none. Default: every other numeric column.")
    ] = None,
    unit: Annotated[Repeated, Option(metavar="NAME=UNIT", help="An input's unit; a bare UNIT is the target's.")] = None,
    aggregate: Annotated[Repeated, Option(metavar="NAME=HOW", help="How readings make a day: mean, sum, last.")] = None,
    day_starts: Annotated[str, Option(metavar="HH:MM", help="The station time at which a day begins.")] = "00:00",
    late: Annotated[Repeated, Option(metavar="NAME=1d", help="A driver that reaches the station late.")] = None,
    known: Annotated[Repeated, Option(metavar="NAME", help="A driver whose coming values are known.")] = None,
    future: Annotated[
        Path | None, Option(metavar="TABLE", help="Dates and values of more drivers that are known ahead.")
    ] = None,
    period: Annotated[Period | None, Option(help="The step of the forecast. Default: the table's own.")] = None,
    recipe: Annotated[
        Recipe, Option(help="A paper's own inputs and settings, for the papers' methods.")
    ] = Recipe.default,
    trainer: Annotated[Descent, Option(help="How bp and ga-bp descend.")] = Descent.lm,
    hidden: Annotated[
        int | None, Option(min=0, max=200, metavar="N", help="Hidden units of bp and ga-bp; 0 searches.")
    ] = None,
    name: Annotated[str | None, Option(help="What model = refers to. Default: the output file's stem.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed repeats a run.")] = 0,
    report: ReportPath = None,
    *,
    options: ReadOptions,
) -> None:
    """Train a forecaster and write it as a bundle.

    Prints its skill against persistence ("tomorrow equals today"), from rolling-origin validation.

    \b
    Example:
      station-train forecast well.csv --target level --out level.bundle --late pumping=1d
    """
    from station_training.forecasting.data import load
    from station_training.forecasting.methods import trainer as find_method
    from station_training.forecasting.train import check_horizon, train

    check_name(name := name or out.stem)
    check_horizon(horizon)
    find_method(method := method.lower())
    if method == "auto" and (recipe != Recipe.default or hidden is not None):
        raise InputError("--recipe and --hidden are for the papers' methods. Add --method, such as --method ga-bp.")
    chosen = {
        "target": target,
        "drivers": None if drivers is None else [each for each in listed(drivers) if each.lower() != "none"],
        "method": method,
        "horizon": horizon,
        "until": parse_day(until, "--until") if until else None,
        "seed": seed,
        "period": period and period.value,
        "day_starts": f"{parse_day_starts(day_starts):%H:%M}",
        "units": _pairs("--unit", [each if "=" in each else f"{target}={each}" for each in listed(unit)], "level=m"),
        "aggregates": _aggregates(aggregate),
        "late": late_days(late),
        "known": listed(known),
        "recipe": recipe.value,
        "trainer": trainer.value,
        "hidden": hidden,
    }
    series, settings = load(data, msgspec.convert(chosen, Settings), options, future, note, training_only=True)
    try:
        trained = train(series, settings, name, note)
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    version = trained.save(out).version
    _print_results(trained)
    print(f"\nWrote {out}: model '{name}', version {version}.")
    if report:
        from station_training.reports.forecast import write_forecast_report

        write_forecast_report(report, trained)
        print(f"Wrote {report}.")


def listed(values: Repeated) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def late_days(values: Repeated) -> dict[str, int]:
    delays = _pairs("--late", values, "pumping=1d")
    try:
        return {name: ceil(Duration.parse(text).ms / DAY_MS) for name, text in delays.items()}
    except InputError as error:
        raise InputError(f"--late: {error}") from None


def _pairs(option: str, values: Repeated, example: str) -> dict[str, str]:
    pairs = {}
    for pair in listed(values):
        key, _, value = (part.strip() for part in pair.rpartition("="))
        if not key or not value:
            raise InputError(f"{option}: cannot read '{pair}'. Write it like {option} {example}.")
        pairs[key] = value
    return pairs


def _aggregates(values: Repeated) -> dict[str, str]:
    aggregates = {name: how.lower() for name, how in _pairs("--aggregate", values, "rain=sum").items()}
    if unknown := set(aggregates.values()) - {"mean", "sum", "last"}:
        raise InputError(f"--aggregate: '{unknown.pop()}' is not one of mean, sum and last.")
    return aggregates


def _print_results(trained: Trained) -> None:
    model, series = trained.model, trained.series
    first, *_, last = series.dates()
    print(
        f"{model.manifest.method} on '{series.names[0]}', {counted(len(series), series.period)} from {first} to {last}."
    )
    for sentence in trained.fit.notes:
        print(sentence)
    for table in trained.fit.tables:
        table.show()
    if model.details.foreseen:
        print(f"A scenario, not a pure forecast: it takes the coming {', '.join(model.details.foreseen)} as given.")
    scores = trained.validation.scores()
    if not scores[0].count:
        print("The record is too short to hold any of it back, so the skill is unknown.")
        return
    Listing(
        f"Skill against persistence, by rolling origin from {trained.validation.dates()[0]}",
        ("horizon", "forecasts", "skill", "RMSE", "MAE", "inside 90% interval"),
        [
            (score.horizon, score.count, round(score.skill, 3), score.rmse, score.mae, f"{score.coverage:.0%}")
            for score in scores
            if score.count
        ],
    ).show()
    if scores[0].skill < 0:
        note("Warning: in validation this model was worse than persistence.")
