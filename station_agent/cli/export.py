"""station-agent export"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import InputError
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, parse_instant, parse_zone


def export(
    config: ConfigPath = None,
    channel: Annotated[list[str] | None, Option(metavar="NAME", help="Only this channel. Repeatable.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to, and not including, this time.")] = None,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="[default: the station's]")] = None,
    conflicts: Annotated[bool, Option("--conflicts", help="The conflicting and superseded figures instead.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="[default: standard output]")] = None,
) -> None:
    """Write the stored readings as CSV, with their units and flags. The agent may be running.

    \b
    Example:
      station-agent export --channel level --from 2026-05-01 --out level.csv
    """
    from station_agent.store import export as rows
    from station_agent.store.database import snapshot

    loaded = load(config)
    zone = parse_zone(timezone) if timezone else loaded.zone
    start_ms = parse_instant(start, zone) if start else BEGINNING_MS
    stop_ms = parse_instant(until, zone) if until else END_OF_TIME_MS
    if out and out.resolve().is_relative_to(loaded.station.data_dir.resolve()) and out.suffix != ".csv":
        raise InputError(f"{out} is among the station's own files. Write the export somewhere else.")
    with snapshot(loaded.database) as db:
        lines = (rows.conflicts_csv if conflicts else rows.readings_csv)(
            db, rows.span_of(db, start_ms, stop_ms, channel), zone
        )
        # A spreadsheet needs the byte order mark to see that the file is UTF-8.
        with out.open("w", encoding="utf-8-sig", newline="") if out else nullcontext(sys.stdout) as stream:
            stream.writelines(lines)
