"""station-agent export"""

import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import InputError
from station_agent.terminal.app import note

_TEXT_SUFFIXES = (".csv", ".txt", "")


def export(
    config: ConfigPath = None,
    database: Annotated[
        list[Path] | None,
        Option("--db", metavar="FILE", help="Any station's database, in place of the configuration's. Repeatable."),
    ] = None,
    channel: Annotated[list[str] | None, Option(metavar="NAME", help="Only this channel. Repeatable.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to, and not including, this time.")] = None,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="[default: the station's]")] = None,
    wide: Annotated[bool, Option("--wide", help="A row for each time and a column for each channel.")] = False,
    every: Annotated[
        str | None, Option(metavar="1h|1d|1mo", help="Hourly, daily or monthly values, with their counts.")
    ] = None,
    day_starts: Annotated[
        str | None, Option(metavar="HH:MM", help="When a day begins, such as 08:00. [default: 00:00]")
    ] = None,
    conflicts: Annotated[bool, Option("--conflicts", help="The conflicting and superseded figures instead.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .xlsx file. [default: standard output]")] = None,
) -> None:
    """Write the stored readings as CSV or a workbook, with their units and flags. The agent may be running.

    \b
    Examples:
      station-agent export --channel level --from 2026-05-01 --out level.csv
      station-agent export --db north.db --db south.db --wide --every 1d --out days.xlsx
    """
    from station_agent.exporting import layouts, output
    from station_agent.exporting.selection import Asked, check_database, select
    from station_agent.store.database import snapshot
    from station_agent.store.export import readings_csv

    if database and config:
        raise InputError("--db and --config each name a database. Give one of them.")
    if conflicts and (wide or every):
        raise InputError("--conflicts lists single figures. Leave out --wide and --every.")
    for path in database or ():
        check_database(path)
    if not database:
        loaded = load(config)
        database, timezone = [loaded.database], timezone or (None if every else loaded.station.timezone)
    if out:
        for path in database:
            _check_output(out, path)
    asked = Asked(
        channels=channel or (), start=start, until=until, timezone=timezone, every=every, day_starts=day_starts
    )
    # Each remark is made once, though a workbook's rows are gone through twice.
    selection = select(database, asked, cache(note), named=len(database) > 1)
    sheet = layouts.wide(selection) if wide else layouts.long(selection, conflicts=conflicts)
    if out and out.suffix.lower() == ".xlsx":
        output.as_workbook(out, "conflicts" if conflicts else "readings", sheet)
        return
    # A spreadsheet needs the byte order mark to see that the file is UTF-8.
    with out.open("w", encoding="utf-8-sig", newline="") if out else nullcontext(sys.stdout) as stream:
        if wide or every or conflicts or selection.named:
            output.as_csv(stream, sheet)
            return
        (station,) = selection.stations
        with snapshot(station.path) as db:  # the same lines, three times as fast
            stream.writelines(readings_csv(db, station.span, station.zone))


def _check_output(out: Path, database: Path) -> None:
    suffix = out.suffix.lower()
    beside_database = out.resolve().is_relative_to(database.resolve().parent)
    if out.resolve() == database.resolve() or (beside_database and suffix not in (".csv", ".xlsx")):
        raise InputError(f"{out} is among the station's own files. Write the export somewhere else, as .csv or .xlsx.")
    if suffix not in (*_TEXT_SUFFIXES, ".xlsx"):
        raise InputError(f"{out}: an export cannot be written as {out.suffix}. End the name in .csv or .xlsx.")
