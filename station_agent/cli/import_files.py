"""station-agent import"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from station_agent.cli.config_option import AsJson, ConfigPath, load, print_json
from station_agent.cli.file_options import reads_files
from station_agent.cli.tables import printable
from station_agent.files.table import ReadOptions

Revise = Annotated[bool, Option("--revise", help="Supersede stored figures that differ. They are kept.")]
OnlySites = Annotated[
    list[str] | None, Option(metavar="NAME", help="Only this site's rows, of a file with several. Repeatable.")
]
Totals = Annotated[
    Literal["start", "end"] | None, Option(help="Which end of its interval the time of a total, such as rain, is.")
]


@reads_files
def import_files(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV, TSV or Excel files, or loggers' own.")],
    config: ConfigPath = None,
    revise: Revise = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")] = False,
    only_site: OnlySites = None,
    totals: Totals = None,
    as_json: AsJson = False,
    *,
    options: ReadOptions,
) -> None:
    """Add the readings in files to the store. The agent may be running.

    Safe to repeat. Nothing changes if any file is refused, and no alert is raised.

    \b
    Example:
      station-agent import well.xle --column LEVEL=pressure --timezone +08:00
    """
    from station_agent.commands.control import submit
    from station_agent.commands.importing import ApplyImport, FinishImports
    from station_agent.station.importing.report import ImportOptions, describe
    from station_agent.station.importing.stage import stage
    from station_agent.store import staging

    loaded = load(config)
    asked = ImportOptions(read=options, revise=revise, only_sites=tuple(only_site or ()), totals=totals)
    if dry_run:
        report = stage(loaded, files, asked, None)
    else:
        if any(staging.abandoned(loaded.station.data_dir)):
            submit(loaded, FinishImports(), type(None))
        with staging.new_file(loaded.station.data_dir) as staged:
            report = stage(loaded, files, asked, staged)
            report.settle(submit(loaded, ApplyImport(name=staged.name), staging.Progress))
    if as_json:
        print_json(report)
        return
    for line in describe(report):
        print(printable(line))
    if dry_run:
        print("This was a dry run: nothing was changed.")
