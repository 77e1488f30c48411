"""What every signed command does around its own errands: connect, find the stations, report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer
from msgspec import Struct

from station_agent.errors import InputError, StationError, suggestion
from station_agent.mqtt.broker import Broker
from station_agent.remote.protocol import AnyAction, RemoteState
from station_agent.terminal.app import note
from station_agent.terminal.tables import printable
from station_deploy.cli.options import Dispatch, print_json
from station_deploy.command_client import CommandClient, Result, just
from station_deploy.connection import Office
from station_deploy.fleet import no_station, read_statuses
from station_deploy.health import Report, read_report
from station_deploy.keys import Signer


class Session(Struct, frozen=True):
    client: CommandClient
    stations: list[str]
    reports: dict[str, Report]  # of those that have a status
    states: dict[str, RemoteState]


@contextmanager
def session(broker: Broker, dispatch: Dispatch) -> Iterator[Session]:
    if not (dispatch.stations or dispatch.every_station):
        raise InputError("Name a station with --station ID, or all of them with --all.")
    signer = Signer(dispatch.key, dispatch.expires.ms)
    with Office(broker) as office:
        reports = {each: read_report(status) for each, status in read_statuses(office, dispatch.stations).items()}
        stations = dispatch.stations or sorted(reports)
        if not stations:
            raise StationError(no_station(broker))
        if unknown := [station for station in stations if station not in reports]:
            known = read_statuses(office, None)
            for station in sorted(set(unknown) - known.keys()):
                hint = suggestion(station, known)
                note(f"'{station}' has no status on this broker.{f' {hint}' if hint.endswith('?') else ''}")
        client = CommandClient(office, signer, dispatch.timeout.seconds)
        yield Session(client, stations, reports, client.open(dispatch.stations))


def tell_each(broker: Broker, dispatch: Dispatch, action: AnyAction, payload: bytes = b"") -> None:
    with session(broker, dispatch) as fleet:
        report(fleet.client.run({(each, ""): just(action, payload) for each in fleet.stations}), fleet, dispatch)


def report(results: Iterable[Result], fleet: Session, dispatch: Dispatch, done: str = "done") -> None:
    """Print a line for each result as it comes. Exits with 1 unless all are done."""
    width = max(map(len, fleet.stations))
    rows = []
    for result in results:
        state = done if result.state == "done" else result.state
        rows.append({"station": result.station, "subject": result.subject, "state": state, "message": result.message})
        if not dispatch.as_json:
            subject = f"{result.subject}: " if result.subject and result.state != "done" else ""
            print(printable(f"{result.station:<{width}}  {state:<7}  {subject}{result.message}"), flush=True)
    counts = Counter(row["state"] for row in rows)
    if dispatch.as_json:
        print_json(rows)
    elif len(rows) > 1:
        note(", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    if counts[done] < len(rows):
        raise typer.Exit(1)
