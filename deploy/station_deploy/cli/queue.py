"""station-deploy queue"""

from typing import Annotated

from typer import Option

from station_agent.errors import InputError, StationError
from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import note
from station_agent.terminal.json_output import AsJson
from station_agent.times import iso
from station_deploy.cli.options import Stations, checked, connects, print_json

_SHORT_ID = 8
_FLUSH_S = 60
_HEADINGS = ("station", "id", "command", "issued", "state", "message")


@connects
def queue(
    stations: Stations = None,
    cancel: Annotated[list[str] | None, Option(metavar="ID", help="Withdraw a queued command. Repeatable.")] = None,
    as_json: AsJson = False,
    *,
    broker: Broker,
) -> None:
    """List the commands that wait for a station, and what became of the latest ones.

    \b
    Example:
      station-deploy queue --broker mqtts://hub --station spring-01
    """
    from station_agent.remote.protocol import action_name, command_id
    from station_agent.terminal.tables import print_table
    from station_deploy.connection import Office
    from station_deploy.outcomes import shortfall
    from station_deploy.queue import clear, entries, read_queues, remote_states, update_lists

    stations = checked(stations)
    with Office(broker) as office:
        found = read_queues(office, stations)
        held = entries(found)
        waiting = [(command_id(entry.message)[:_SHORT_ID], entry) for entry in held if entry.outcome is None]
        if unknown := set(cancel or ()) - {key for key, _ in waiting}:
            raise InputError(f"--cancel: no command {min(unknown)} is queued. Without --cancel, this lists them.")
        withdrawn = [entry for key, entry in waiting if key in (cancel or ())]
        changes: dict[str, dict[str, bool]] = {}
        for entry in withdrawn:
            clear(office, entry.topic, entry.message)
            changes.setdefault(entry.station, {})[entry.id] = False
        update_lists(office, changes)
        office.flush(_FLUSH_S)
    if not all(office.confirmed(entry.topic) for entry in withdrawn):
        raise StationError("The broker has not confirmed the withdrawal. Run this again.")

    rows: list[tuple[str, str, str | None, str, str, str]] = [
        (
            station,
            each.id[:_SHORT_ID],
            each.action,
            iso(each.issued_ms) if each.issued_ms else "",
            "partial" if each.state == "done" and shortfall(each) else each.state,
            each.message,
        )
        for station, state in remote_states(found).items()
        for each in state.outcomes
    ]
    for key, entry in waiting:
        state = "withdrawn" if entry in withdrawn else "expired" if entry.is_spent else "queued"
        if command := entry.command:
            what = action_name(command.action), iso(command.issued_ms)
            rows.append((entry.station, key, *what, state, f"Valid until {iso(command.expires_ms)}."))
        else:
            rows.append((entry.station, key, None, "", state, "This is not a command."))
    rows.sort(key=lambda row: (row[0], row[3]))
    if as_json:
        print_json([dict(zip(_HEADINGS, row, strict=True)) for row in rows])
    elif rows:
        print_table(_HEADINGS, rows)
    else:
        cure = "" if stations else " On a broker such as AWS IoT Core, name each station with --station ID."
        note(f"Nothing is queued, and no station has reported a command.{cure}")
