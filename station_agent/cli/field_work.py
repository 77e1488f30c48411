"""What maintenance, dip, correct and reject share."""

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from station_agent.terminal.edit_options import HEADINGS, NONE_YET, listed, row_of
from station_agent.terminal.json_output import print_json
from station_agent.terminal.tables import print_table
from station_agent.times import instant_on_record, now_ms

if TYPE_CHECKING:
    from station_agent.config.schema import Config
    from station_agent.store.edit_log import Edit, Kind


T = TypeVar("T")


def instant(config: "Config", text: str | None) -> int:
    return instant_on_record(text or "now", config.zone, now_ms())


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


def print_edits(
    config: "Config", kind: "Kind", channel: str | None, only: "Callable[[Edit], bool] | None" = None, *, as_json: bool
) -> None:
    """List the edits of this kind and channel, or those of this kind that `only` picks."""
    from station_agent.config.lineage import named_channel
    from station_agent.store.edit_log import edits

    if channel:
        named_channel(config, channel)
    every = stored(config, edits)
    found = [each for each in every if each.kind == kind and only(each)] if only else listed(every, kind, channel)
    print_rows(HEADINGS[kind], [row_of(each, config.zone) for each in found], NONE_YET[kind], as_json=as_json)
