"""station-train forecast"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.daily import parse_day_starts
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.forecasting.periods import counted, parse_period
from station_agent.models.manifest import check_name
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_training.cli import forecast_options as shared
from station_training.cli.forecast_options import Repeated
from station_training.cli.outputs import BundleName, BundlePath, ReportPath, check_outputs
from station_training.cli.running import record_series, start_record
from station_training.forecasting.settings import Descent, RecipeChoice, Settings
from station_training.listing import Listing

if TYPE_CHECKING:
    from station_training.forecasting.train import Trained


@reads_files
def forecast(
    context: Context,
    data: shared.Data,
    target: shared.Target,
    out: BundlePath,
    until: Annotated[str | None, Option(metavar="DATE", help="Rows of this date or later are not used.")] = None,
    method: Annotated[str, Option(metavar="M", help="auto, ga-bp, bp, mlr, gm11 or markov-gm11.")] = "auto",
    horizon: shared.Horizon = None,
    drivers: shared.Drivers = None,
    unit: Annotated[Repeated, Option(metavar="NAME=UNIT", help="An input's unit; a bare UNIT is the target's.")] = None,
    aggregate: Annotated[Repeated, Option(metavar="NAME=HOW", help="How readings make a day: mean, sum, last.")] = None,
    day_starts: Annotated[str, Option(metavar="HH:MM", help="The station time at which a day begins.")] = "00:00",
    late: shared.Late = None,
    known: shared.KnownAhead = None,
    future: Annotated[
        Path | None,
        Option(metavar="TABLE", help="An archive of forecasts (issued,date,DRIVER), or more drivers known ahead."),
    ] = None,
    period: shared.PeriodOption = None,
    target_is: Annotated[
        TargetIs | None, Option(help="Which way is up, for plans and outlooks. Default: by the channel or the heading.")
    ] = None,
    recipe: Annotated[RecipeChoice, Option(help="A paper's own inputs and settings, for its methods.")] = "default",
    trainer: Annotated[Descent, Option(help="How bp and ga-bp descend.")] = "lm",
    hidden: shared.Hidden = None,
    name: BundleName = None,
    seed: shared.Seed = 0,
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
    from station_agent.forecasting.long_range.fitted import may_have_long_range
    from station_training.forecasting.data import load
    from station_training.forecasting.methods import trainer as find_method
    from station_training.forecasting.train import train

    check_outputs(data, future, out=out, report=report)
    record = start_record(context)
    check_name(name := name or out.stem)
    find_method(method := method.lower())
    if method == "auto" and (recipe != "default" or hidden is not None):
        raise InputError("--recipe and --hidden are for the papers' methods. Add --method, such as --method ga-bp.")
    if period == "hour" and method != "auto":
        raise InputError("The papers' methods step by days, months or years. With --period hour, leave out --method.")
    chosen = Settings(
        target=target,
        drivers=shared.named_drivers(drivers),
        method=method,
        horizon=horizon or (24 if period == "hour" else 7),
        until=parse_period(until, "--until", period) if until else None,
        seed=seed,
        period=period,
        day_starts=f"{parse_day_starts(day_starts):%H:%M}",
        units=shared.stated_units(unit, target),
        aggregates=shared.stated_aggregates(aggregate),
        late=shared.late_days(late),
        known=shared.listed(known),
        target_is=target_is,
        recipe=recipe,
        trainer=trainer,
        hidden=hidden,
    )
    series, settings = load(
        data, chosen, options, future, record.remark, training_only=True, found_sites=record.name_sites
    )
    try:
        trained = train(series, settings, name, record.warn, note)
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    if may_have_long_range(method, series.period):
        from station_training.forecasting.long_range.fitting import with_long_range  # SciPy takes half a second

        trained = with_long_range(trained, series, settings, record.warn)
    version = trained.save(out).version
    _print_results(trained)
    record.warn(*_warnings(trained))
    print(f"\nWrote {out}: model '{name}', version {version}.")
    if report:
        from station_training.reports.forecast import write_forecast_report

        record_series(record, data, trained.series)
        write_forecast_report(report, trained, record)
        print(f"Wrote {report}.")


def _print_results(trained: Trained) -> None:
    model, series = trained.model, trained.series
    first, *_, last = series.dates()
    print(
        f"{model.manifest.method} on '{series.names[0]}', {counted(len(series), series.period)} from {first} to {last}."
    )
    for sentence in trained.fit.notes:
        print(sentence)
    if expected := model.details.expected:
        reaches = ", ".join(f"{name} {counted(steps, series.period)} ahead" for name, steps in expected.reach.items())
        print(f"It takes weather forecasts: {reaches}. Each is scored as it was issued.")
    for table in trained.fit.tables:
        table.show()
    scores = trained.validation.scores()
    if not scores[0].count:
        return
    Listing(
        f"Skill against persistence, by rolling origin from {trained.validation.dates()[0]}",
        ("horizon", "forecasts", "skill", "RMSE", "MAE", "inside 90% interval"),
        [
            (score.horizon, score.count, round(score.skill, 3), score.rmse, score.mae, f"{score.coverage:.0%}")
            for score in scores
            if score.count
            and (series.period != "hour" or score.horizon in (1, 2, 3, len(scores)) or not score.horizon % 6)
        ],
    ).show()


def _warnings(trained: Trained) -> list[str]:
    found, scores = [], trained.validation.scores()
    if foreseen := trained.model.details.foreseen:
        found.append(
            f"This is a scenario, not a forecast: it takes the coming {', '.join(foreseen)} as given. Its scores use "
            "the values that really came, so a plan or a weather forecast will do less well."
        )
    if not scores[0].count:
        short = "archive" if trained.model.archived else "record"
        found.append(f"The {short} is too short to hold any of it back, so the skill is unknown.")
    if losing := [counted(score.horizon, trained.series.period) for score in scores if score.count and score.skill < 0]:
        found.append(f"In validation this model was worse than persistence at {', '.join(losing)}.")
    return found
