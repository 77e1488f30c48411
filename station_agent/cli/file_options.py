"""The options shared by every command that reads files, declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Option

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


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the file options. It receives them as its keyword-only parameter `options`."""
    shared = inspect.signature(_read_options).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        options = _read_options(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
