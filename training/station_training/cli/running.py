"""Starting a run's record: the options that it was given, and the data that it read."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Context

from station_agent.files.table import Table
from station_agent.forecasting.periods import counted, first_day
from station_training.run_record import RunRecord

if TYPE_CHECKING:
    from station_agent.forecasting.series import PeriodSeries


def start_record(context: Context) -> RunRecord:
    """A record that holds the command line, and the defaults of the options that are not on it."""
    given: list[str] = []
    defaults: list[str] = []
    for parameter in context.command.params:
        name = parameter.name or ""
        value, source = context.params.get(name), context.get_parameter_source(name)
        words = defaults if source is None or source.name == "DEFAULT" else given
        option = [] if parameter.param_type_name == "argument" else parameter.opts[:1]
        if isinstance(value, bool):
            words += (option if value else parameter.secondary_opts) if words is given else []
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [*option, _quoted(str(each))]
    return RunRecord(command=" ".join([context.command_path, *given]), defaults=" ".join(defaults))


def record_samples(record: RunRecord, table: Table, rows: Iterable[int], extent: str = "samples") -> None:
    """Note the file, the period and the sites of these rows of a table."""
    from station_agent.grading.from_files.sites import rows_by_site

    used = set(rows)
    times = (time.isoformat() for row in used if (time := table.times[row]))
    record.describe_data(table.path, f"{len(used):,} {extent}", times)
    record.name_sites(site for site, own in rows_by_site(table).items() if not used.isdisjoint(own))


def record_series(record: RunRecord, path: Path, series: "PeriodSeries") -> None:
    """Note the file and the period of a forecaster's record."""
    from station_training.reports.forecast_charts import period_label

    observed = series.observed()
    ends = (period_label(first_day(int(number), series.period), series.period) for number in observed[[0, -1]])
    record.describe_data(path, f"{counted(len(observed), series.period)} with a value of {series.names[0]}", ends)


def _quoted(word: str) -> str:
    """As a shell needs it. shlex alone would also quote every Chinese name."""
    return word if word and all(letter.isalnum() or letter in "_-+=:,./" for letter in word) else shlex.quote(word)
