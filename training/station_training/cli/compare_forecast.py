"""station-train compare forecast."""

import sys
from typing import Annotated, Literal

from typer import Context, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.periods import parse_day
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_training.cli import forecast_options as shared
from station_training.cli.outputs import ReportPath, check_outputs
from station_training.cli.running import record_series, start_record
from station_training.forecasting.settings import Settings

Recipe = Literal["default", "paper"]
Paper = Literal["spring", "depth"]


@reads_files
def forecast(
    context: Context,
    data: shared.Data,
    *,
    target: shared.Target,
    until: Annotated[
        str | None, Option(metavar="DATE", help="Train before this date and test from it. Default: the last quarter.")
    ] = None,
    horizon: shared.Horizon = 1,
    drivers: shared.Drivers = None,
    late: shared.Late = None,
    known: shared.KnownAhead = None,
    period: shared.PeriodOption = None,
    recipe: Annotated[Recipe, Option(help="paper uses each paper's own inputs and settings.")] = "default",
    only: Annotated[Paper | None, Option(help="Only the spring paper's six models, or the depth paper's five.")] = None,
    runs: Annotated[int, Option(min=1, max=200, metavar="N", help="How often each network is trained.")] = 20,
    hidden: shared.Hidden = None,
    seed: shared.Seed = 0,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Processes to use. Default: one a core.")] = None,
    json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    report: ReportPath = None,
    options: ReadOptions,
) -> None:
    """Compare the forecasting methods on your series.

    Runs the spring paper's six networks (BP and GA-BP, each trained three ways) and the depth paper's five models
    (MLR, GM(1,1), Markov-GM, BP, GA-BP), beside persistence and auto. All are scored on the same later rows,
    --horizon steps ahead.

    \b
    Example:
      station-train compare forecast well.csv --target level --until 2022-01-01 --report methods.html
    """
    from station_training.forecasting.data import load
    from station_training.forecasting.papers import comparison_text as text
    from station_training.forecasting.papers.comparison import compare

    check_outputs(data, report=report)
    if period == "hour":
        raise InputError("The papers' methods step by days, months or years. Leave out --period hour.")
    record = start_record(context)
    chosen = Settings(
        target=target,
        drivers=shared.named_drivers(drivers),
        horizon=horizon or 1,
        until=parse_day(until, "--until") if until else None,
        seed=seed,
        period=period,
        late=shared.late_days(late),
        known=shared.listed(known),
        recipe=recipe,
        hidden=hidden,
    )
    series, settings = load(data, chosen, options, remark=record.remark, found_sites=record.name_sites)
    try:
        comparison = compare(series, settings, only=only, runs=runs, jobs=jobs, progress=_progress)
    except InputError as error:
        raise InputError(f"{data}: {error}") from None
    if json:
        print(text.as_json(comparison))
    else:
        print(text.setting(comparison))
        for title, models in text.groups(comparison).items():
            text.summary(comparison, title, models).show()
        print("", *text.conclusions(comparison), sep="\n")
    record.warn(*text.warnings(comparison))
    if report:
        from station_training.reports.forecast_comparison import write_comparison

        record_series(record, data, series)
        write_comparison(report, comparison, record)
        note(f"Wrote {report}.")


def _progress(task: str, done: int = 0, total: int = 0) -> None:
    """Show progress. A count is redrawn in place on a terminal, and logged at each quarter elsewhere."""
    if not total:
        note(task)
    elif sys.stderr.isatty():
        print(f"\r{task}: run {done} of {total}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif 4 * done // total > 4 * (done - 1) // total:
        note(f"{task}: run {done} of {total}")
