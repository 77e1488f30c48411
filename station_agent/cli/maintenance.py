"""station-agent maintenance"""

from typing import Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import instant, print_rows, stored
from station_agent.errors import InputError
from station_agent.terminal.edit_options import Note
from station_agent.terminal.json_output import AsJson
from station_agent.times import Duration, iso, now_ms


def maintenance(
    channels: Annotated[list[str] | None, Argument(metavar="CHANNEL...", help="[default: the whole station]")] = None,
    config: ConfigPath = None,
    length: Annotated[str | None, Option("--for", metavar="DURATION", help="How long: 30m, 2h.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="When it began. [default: now]")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="When it ends, or 'now'.")] = None,
    end: Annotated[bool, Option("--end", help="End it now, earlier than planned.")] = False,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a period back altogether.")] = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Mark probes, or the station, as being serviced. With no options, list the periods.

    Readings from such a period are kept, and left out of alerts, grades, forecasts and training.

    \b
    Example:
      station-agent maintenance ph do --for 2h --note "calibration"
    """
    from station_agent.commands.control import submit
    from station_agent.commands.maintenance import EndMaintenance, StartMaintenance, UndoMaintenance
    from station_agent.store.maintenance import Period, periods

    loaded, names = load(config), tuple(channels or ())
    if sum((bool(length), bool(until), end, undo is not None)) > 1 or (start and (end or undo is not None)):
        raise InputError("Give only one of --for, --until, --end and --undo. --from goes with the first two.")
    if undo is not None:
        done, found = "Took back maintenance", [submit(loaded, UndoMaintenance(id=undo), Period)]
    elif end:
        done, found = "Ended maintenance", submit(loaded, EndMaintenance(at_ms=now_ms(), channels=names), list[Period])
    elif length or until:
        start_ms = instant(loaded, start)
        stop_ms = start_ms + Duration.parse(length).ms if length else instant(loaded, until)
        request = StartMaintenance(start_ms=start_ms, stop_ms=stop_ms, channels=names, note=note)
        done, found = "Maintenance", [submit(loaded, request, Period)]
    elif names or start or note:
        raise InputError("Maintenance must end by itself. Say when, with --for 2h or --until TIME.")
    else:
        done, found = "", stored(loaded, periods)
    if done and not as_json:
        print("\n".join(f"{done} {period.id}: {period.describe(loaded.zone)}." for period in found))
        return
    rows: list[tuple[object, ...]] = [
        (
            each.id,
            each.subject,
            iso(each.start_ms, loaded.zone),
            iso(each.stop_ms, loaded.zone),
            "over" if each.stop_ms <= now_ms() else "open" if each.start_ms <= now_ms() else "planned",
            each.note,
        )
        for each in found
    ]
    print_rows(
        ("Id", "Channels", "From", "Until", "State", "Note"), rows, "There has been no maintenance.", as_json=as_json
    )
