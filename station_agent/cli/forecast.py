"""station-agent forecast"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files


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
    from station_agent.forecasting.from_files.answer import Question, answer
    from station_agent.store.daily_table import open_history

    question = Question(
        since=since,
        scenario=scenario,
        future=future,
        below=below,
        above=above,
        solve=solve,
        keep_above=keep_above,
        keep_below=keep_below,
        probability=probability,
        years=years,
    )
    answer(sys.stdout, note, partial(open_history, file, note), model, question, options)
