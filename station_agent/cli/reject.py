"""station-agent reject"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import Note, instant, print_rows, stored
from station_agent.errors import InputError
from station_agent.terminal.json_output import AsJson
from station_agent.times import iso

if TYPE_CHECKING:
    from station_agent.config.schema import Config
    from station_agent.store.maintenance import Period


def reject(
    channel: Annotated[str | None, Argument(metavar="CHANNEL")] = None,
    config: ConfigPath = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on.")] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Up to, and not including, this time. [default: now]")
    ] = None,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a rejection back.")] = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Mark a channel's stored readings as wrong. With no options, list the rejections.

    They are kept with flag 4, and left out of grades, forecasts and training, as is all that was derived from them.

    \b
    Example:
      station-agent reject ph --from 2026-05-01 --until 2026-05-04T10:00 --note "fouled"
    """
    from station_agent.commands.control import submit
    from station_agent.commands.rejections import Reject, UndoRejection
    from station_agent.config.lineage import named_channel
    from station_agent.store.maintenance import Period, periods

    loaded, done = load(config), ""
    if undo is not None:
        if start or until:
            raise InputError("--undo takes a rejection back whole. Give the new one in a second command.")
        done, found = "Took back rejection", [submit(loaded, UndoRejection(id=undo), Period)]
    elif start or until or note:
        if not (channel and start):
            raise InputError('Say which channel, from when and why: reject CHANNEL --from TIME --note "fouled".')
        stop_ms = None if until in (None, "now") else instant(loaded, until)
        request = Reject(channel=channel, start_ms=instant(loaded, start), stop_ms=stop_ms, note=note)
        done, found = "Rejection", [submit(loaded, request, Period)]
    else:
        if channel:
            named_channel(loaded, channel)
        found = [
            each for each in stored(loaded, lambda db: periods(db, rejected=True)) if channel in (None, *each.channels)
        ]
    if done and not as_json:
        print(f"{done} {found[0].id}: {found[0].describe(loaded.zone)}.", *_reach(loaded, found[0]), sep="\n")
        return
    rows: list[tuple[object, ...]] = [
        (each.id, each.subject, iso(each.start_ms, loaded.zone), iso(each.stop_ms, loaded.zone), each.note)
        for each in found
    ]
    print_rows(("Id", "Channels", "From", "Until", "Note"), rows, "No reading has been rejected.", as_json=as_json)


def _reach(config: "Config", period: "Period") -> list[str]:
    """How many readings the period holds, which shows a mistyped time, and what it cannot reach."""
    from station_agent.store import queries
    from station_agent.store.changes import PRUNED_MS
    from station_agent.store.database import snapshot

    with snapshot(config.database) as db:
        name, pruned_ms = period.channels[0], PRUNED_MS.read(db)
        count = queries.count(db, queries.channels(db)[name].id, period.start_ms, period.stop_ms)
    lines = [f"Readings of {name} in that time: {count:,}.{'' if count else ' Check the times.'}"]
    if period.start_ms < pruned_ms:
        lines.append(
            f"Retention has deleted the readings before {iso(pruned_ms, config.zone)}, so their hourly summaries "
            "stay as they are. The office's copy follows in full."
        )
    return lines
