"""What maintenance, dip, correct and reject share."""

import math
import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from station_agent.errors import InputError
from station_agent.terminal.json_output import print_json
from station_agent.terminal.tables import print_table
from station_agent.times import SECOND_MS, now_ms, parse_instant, to_ms

if TYPE_CHECKING:
    from station_agent.config.schema import Config


T = TypeVar("T")

_EARLIEST_MS, _LATEST_MS = (to_ms(datetime(year, 1, 1, tzinfo=UTC)) for year in (1800, 2200))

Note = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]


def instant(config: "Config", text: str | None) -> int:
    """A time that goes on record, where a mistyped year would stay."""
    if text is None or text == "now":
        return now_ms() // SECOND_MS * SECOND_MS
    if not _EARLIEST_MS <= (time_ms := parse_instant(text, config.zone)) < _LATEST_MS:
        raise InputError(f"'{text}' is too far from now. Check the year.")
    return time_ms


def stored(config: "Config", read: Callable[[sqlite3.Connection], list[T]]) -> list[T]:
    from station_agent.store.database import snapshot

    if not config.database.exists():
        return []
    with snapshot(config.database) as db:
        return read(db)


def print_rows(headings: tuple[str, ...], rows: list[tuple[object, ...]], nothing: str, *, as_json: bool) -> None:
    if as_json:
        print_json([dict(zip(map(str.lower, headings), row, strict=True)) for row in rows])
    elif rows:
        print_table(headings, rows)
    else:
        print(nothing)


def check_finite(*numbers: float) -> None:
    if not math.isfinite(sum(numbers)):
        raise InputError("Write the amount as an ordinary number, like 0.03.")
