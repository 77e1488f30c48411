"""The options shared by every command that reads files, declared once."""

from typing import Annotated, Literal

from typer import Option

from station_agent.cli.app import takes
from station_agent.files.table import ReadOptions


def _read_options(
    *,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Zone of the file's times: Asia/Shanghai, +08:00.")
    ] = None,
    dayfirst: Annotated[
        bool | None,
        Option("--dayfirst/--monthfirst", help="Whether 01/02/2024 is 1 February or 2 January.", show_default=False),
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the time.")] = None,
    site: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the site.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="HEADING=NAME[:UNIT]", help="Say what a column is: 'NO3-=no3n:mg/L as NO3'. Repeatable."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, Option(help="The decimal mark, where 1,234 could be either.")
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        timezone=timezone,
        dayfirst=dayfirst,
        sheet=sheet,
        time=time,
        site=site,
        columns=tuple(column or ()),
        decimal=decimal,
    )


reads_files = takes("options", _read_options)
