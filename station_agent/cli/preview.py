"""station-agent preview: what the file reader sees."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files


@reads_files
def preview(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A CSV, TSV or Excel file, a logger's own, or a station's database.")
    ],
    no_times: Annotated[
        bool, Option("--no-times", help="Print the times as written, for a file that is only to be graded.")
    ] = False,
    *,
    options: ReadOptions,
) -> None:
    """Show the readings in a file, as import, grade and forecast will read them.

    Prints CSV: time, column, value, unit, qualifier. What was left out, and why, goes to standard error.

    \b
    Example:
      station-agent preview well.xle --timezone +08:00
    """
    from station_agent.files.listing import Summary, write_readings
    from station_agent.files.reader import read_blocks

    summary = Summary()
    for block in read_blocks(file, options, need_times=not no_times):
        write_readings(sys.stdout, block, with_headings=not summary.blocks, as_written=no_times)
        summary.add(block)
    for line in summary.describe():
        note(line)
