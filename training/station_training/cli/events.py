"""station-train events"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.models.manifest import check_name
from station_agent.terminal.file_options import reads_files
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS
from station_training.cli.forecast_options import listed
from station_training.cli.outputs import BundleName, BundlePath, ReportPath, check_outputs
from station_training.cli.running import start_record

if TYPE_CHECKING:
    from station_agent.events.from_files.tables import History


@reads_files
def events(
    context: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A table of a station's readings, or its database.")],
    out: BundlePath,
    until: Annotated[str | None, Option(metavar="TIME", help="Rows of this time or later are not used.")] = None,
    channels: Annotated[
        list[str] | None, Option(metavar="A,B", help="The columns to use. Default: every numeric one.")
    ] = None,
    normal: Annotated[
        list[str] | None, Option(metavar="FROM..UNTIL", help="A period whose water was normal after all. Repeatable.")
    ] = None,
    update: Annotated[
        Path | None, Option(metavar="BUNDLE", help="Keep this model, and only take in what was called normal.")
    ] = None,
    name: BundleName = None,
    report: ReportPath = None,
    *,
    options: ReadOptions,
) -> None:
    """Learn a station's normal water from its own history, and write a detector of anything else as a bundle.

    It needs no labels and no standard. Prints the largest events of the history, and how often it would have alarmed.

    \b
    Example:
      station-train events sonde.csv --out water.bundle --report water.html
    """
    from station_agent.events.from_files.bundles import load_model
    from station_agent.store.event_history import open_history
    from station_training.events import summary, train
    from station_training.events.channels import choose

    check_outputs(data, out=out, report=report)
    record = start_record(context)
    if update and channels:
        raise InputError("--update keeps the model's channels. Leave out --channels, or train a new model.")
    old = load_model(update, "numpy") if update else None
    check_name(name := name or (old.bundle.manifest.name if old else out.stem))
    history = open_history(data, options, record.remark)
    until_ms = history.instant(until) if until else END_OF_TIME_MS
    if until_ms <= (first_ms := int(history.times_ms.min())):
        raise InputError(f"{data}: its first row is of {history.when(first_ms)}. Give a later --until.")
    periods = [each for each in history.normal if each[0] < until_ms] + [
        _period(each, history) for each in normal or ()
    ]
    if old:
        whole = history.record(old.bundle.manifest.inputs)
        used = {name: each.between(BEGINNING_MS, until_ms) for name, each in whole.items()}
        trained = train.update(old, used, name, periods, zoned=history.zoned)
    else:
        trained = train.train(
            choose(history, listed(channels), until_ms, record.warn), name, periods, zoned=history.zoned
        )
    version = trained.save(out).version

    times, count = trained.missed.times, len(trained.episodes)
    print(
        f"Normal water of {trained.missed.days} days, {history.when(int(times[0]))} to {history.when(int(times[-1]))}."
    )
    summary.channels(trained).show()
    if count:
        summary.episodes(trained, history.when, 5).show()
    print(f"\nAlarms in this history: {count}, or {summary.per_month(trained, count):g} a month.")
    if trained.taken_in or old:
        print(f"Episodes taken in as normal: {len(trained.taken_in)}.")
    record.warn(*summary.warnings(trained, history.when))
    print(f"Wrote {out}: model '{name}', version {version}.")
    if report:
        from station_training.reports.events import write_events_report

        record.describe_data(data, f"{len(times):,} times", [history.when(int(each)) for each in times[[0, -1]]])
        record.name_sites([history.site])
        write_events_report(report, trained, history, record)
        print(f"Wrote {report}.")


def _period(text: str, history: History) -> tuple[int, int]:
    start, _, stop = text.partition("..")
    if not stop or (period := (history.instant(start), history.instant(stop)))[0] > period[1]:
        raise InputError(f"--normal '{text}' is not a period. Write it like 2026-05-01T08:00..2026-05-01T12:00.")
    return period
