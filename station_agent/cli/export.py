"""station-agent export"""

import csv
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import InputError
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, parse_instant, parse_zone

_TEXT_SUFFIXES = (".csv", ".txt", "")
_NUMBER_COLUMNS = ("value", "flag", "uncorrected")


def export(
    config: ConfigPath = None,
    database: Annotated[
        Path | None, Option("--db", metavar="FILE", help="Any station's database, in place of the configuration's.")
    ] = None,
    channel: Annotated[list[str] | None, Option(metavar="NAME", help="Only this channel. Repeatable.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to, and not including, this time.")] = None,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="[default: the station's]")] = None,
    conflicts: Annotated[bool, Option("--conflicts", help="The conflicting and superseded figures instead.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .xlsx file. [default: standard output]")] = None,
) -> None:
    """Write the stored readings as CSV or a workbook, with their units and flags. The agent may be running.

    \b
    Example:
      station-agent export --channel level --from 2026-05-01 --out level.csv
    """
    from station_agent.files.reader import kind_of
    from station_agent.files.spreadsheet import write_workbook
    from station_agent.store import export as rows
    from station_agent.store.database import snapshot
    from station_agent.store.state import OWNER

    if database and config:
        raise InputError("--db and --config each name a database. Give one of them.")
    if database and not database.is_file():
        raise InputError(f"{database}: there is no such file.")
    if database and kind_of(database) != "database":
        raise InputError(f"{database}: it is not a station's database. Give one such as `backup` or `pull` writes.")
    loaded = None if database else load(config)
    path = loaded.database if loaded else database
    assert path is not None
    if out:
        _check_output(out, path)
    with snapshot(path) as db:
        zone = loaded.zone if loaded and not timezone else parse_zone(timezone or OWNER.read(db).timezone)
        start_ms = parse_instant(start, zone) if start else BEGINNING_MS
        stop_ms = parse_instant(until, zone) if until else END_OF_TIME_MS
        lines = (rows.conflicts_csv if conflicts else rows.readings_csv)(
            db, rows.span_of(db, start_ms, stop_ms, channel), zone
        )
        if out and out.suffix.lower() == ".xlsx":
            write_workbook(out, "conflicts" if conflicts else "readings", _cells(lines))
            return
        # A spreadsheet needs the byte order mark to see that the file is UTF-8.
        with out.open("w", encoding="utf-8-sig", newline="") if out else nullcontext(sys.stdout) as stream:
            stream.writelines(lines)


def _check_output(out: Path, database: Path) -> None:
    suffix = out.suffix.lower()
    beside_database = out.resolve().is_relative_to(database.resolve().parent)
    if out.resolve() == database.resolve() or (beside_database and suffix not in (".csv", ".xlsx")):
        raise InputError(f"{out} is among the station's own files. Write the export somewhere else, as .csv or .xlsx.")
    if suffix not in (*_TEXT_SUFFIXES, ".xlsx"):
        raise InputError(f"{out}: an export cannot be written as {out.suffix}. End the name in .csv or .xlsx.")


def _cells(pieces: Iterable[str]) -> Iterator[list[str | float | None]]:
    """The export's rows for a workbook: numbers as numbers, and text without the apostrophe that CSV needs."""
    rows = csv.reader(line for piece in pieces for line in io.StringIO(piece))
    headings = next(rows)
    yield list(headings)
    for row in rows:
        yield [
            None if not text else float(text) if heading in _NUMBER_COLUMNS else text.removeprefix("'")
            for heading, text in zip(headings, row, strict=True)
        ]
