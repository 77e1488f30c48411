"""The options shared by every command that reads files, declared once."""

from typing import Annotated, Literal

from typer import Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import takes

Revise = Annotated[bool, Option("--revise", help="Supersede stored figures that differ. They are kept.")]
OnlySites = Annotated[
    list[str] | None, Option(metavar="NAME", help="Only this site's rows, of a file with several. Repeatable.")
]
Totals = Annotated[
    Literal["start", "end"] | None, Option(help="Which end of its interval the time of a total, such as rain, is.")
]


def _read_options(
    *,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Zone of the file's times: Asia/Shanghai, +08:00.")
    ] = None,
    dayfirst: Annotated[
        bool | None,
        Option("--dayfirst/--monthfirst", help="Whether 01/02/2024 is 1 February or 2 January.", show_default=False),
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The encoding of a text file whose headings look garbled: gbk, cp1252.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the time.")] = None,
    site: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the site.")] = None,
    parameter: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that says what each row's value measures.")
    ] = None,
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
        encoding=encoding,
        sheet=sheet,
        time=time,
        site=site,
        parameter=parameter,
        columns=tuple(column or ()),
        decimal=decimal,
    )


reads_files = takes("options", _read_options)
