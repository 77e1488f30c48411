"""station-agent import"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import stored
from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import OnlySites, Revise, Totals, reads_files
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import printable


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

    Safe to repeat. Nothing changes if any file is refused, and no alert is raised. Exits with 1 if some
    readings were rejected or conflicting; the others are stored.

    \b
    Example:
      station-agent import well.xle --column LEVEL=pressure --timezone +08:00
    """
    from station_agent.commands.control import submit
    from station_agent.commands.importing import ApplyImport, FinishImports
    from station_agent.importing import staging_file
    from station_agent.importing.report import ImportOptions, describe
    from station_agent.importing.stage import stage
    from station_agent.store.state import OWNER

    loaded = load(config)
    asked = ImportOptions(read=options, revise=revise, only_sites=tuple(only_site or ()), totals=totals)
    if dry_run:
        report = stage(loaded, files, asked, None)
    else:
        # The files are compared with the store, so the writer first takes up a new time zone, as any request makes it.
        zones = stored(loaded, lambda db: [OWNER.read(db).timezone])
        if any(staging_file.abandoned(loaded.station.data_dir)) or set(zones) - {loaded.station.timezone}:
            submit(loaded, FinishImports(), type(None))
        with staging_file.new_file(loaded.station.data_dir) as staged:
            report = stage(loaded, files, asked, staged)
            report.settle(submit(loaded, ApplyImport(name=staged.name), staging_file.Progress))
    if as_json:
        print_json(report)
    else:
        for line in describe(report):
            print(printable(line))
        if dry_run:
            print("This was a dry run: nothing was changed.")
    if (not_taken := report.conflicting + report.rejected) and not dry_run:
        note(f"Not taken: {not_taken:,} rejected or conflicting. Any others are stored.")
        raise Exit(1)
