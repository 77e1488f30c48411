"""station-deploy push and rollback"""

from pathlib import Path
from typing import Annotated

from msgspec import structs
from typer import Argument, Option

from station_agent.errors import InputError
from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import note
from station_agent.times import Duration
from station_deploy.cli.options import Dispatch, print_json, signs


@signs
def push(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A bundle, or the folder that `fleet` wrote.")],
    canary: Annotated[
        int, Option(metavar="N", min=0, help="Try N stations first, and stop unless all take it.", show_default=False)
    ] = 0,
    soak: Annotated[str, Option(metavar="DURATION", help="How long to watch the canaries for a failed run.")] = "15s",
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Sign a model and make it the active one on stations. Exits with 0 only when it is active on all of them.

    A station that does not answer in time gets it when it next connects.

    \b
    Example:
      station-deploy push level.bundle --broker mqtts://hub --station spring-01 --key keys/deploy.key
    """
    from station_deploy.cli.session import report, session
    from station_deploy.rollout import read_fleet_folder, read_parcel, roll_out

    soak_s = Duration.parse(soak).seconds
    if bundle.is_dir():
        own, common = read_fleet_folder(bundle), []
        if absent := [station for station in dispatch.stations or () if station not in own]:
            raise InputError(
                f"{bundle} has no bundle for {', '.join(absent)}. Leave out --station to push what it has."
            )
        if not own:
            note(f"{bundle} holds no new model, so there is nothing to push.")
            if dispatch.as_json:
                print_json([])
            return
        dispatch = structs.replace(dispatch, stations=dispatch.stations or list(own))
    else:
        own, common = {}, [read_parcel(bundle)]
    with session(broker, dispatch) as fleet:
        parcels = {station: own.get(station, common) for station in fleet.stations}
        online = {station for station, status in fleet.reports.items() if status.online}
        canaries = sorted(parcels, key=lambda station: station not in online)[:canary]
        report(roll_out(fleet.client, parcels, canaries, soak_s), fleet, dispatch, "active")


@signs
def rollback(
    name: Annotated[str, Argument(metavar="NAME", help="The model.")],
    to: Annotated[str | None, Option(metavar="VERSION", help="[default: the one before the active one]")] = None,
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Make an earlier version of a model the active one again.

    \b
    Example:
      station-deploy rollback level --broker mqtts://hub --station spring-01 --key keys/deploy.key
    """
    from station_agent.models.manifest import check_name
    from station_deploy.cli.session import report, session
    from station_deploy.rollout import roll_back

    check_name(name)
    with session(broker, dispatch) as fleet:
        errands = {(station, name): roll_back(name, to, fleet.states.get(station)) for station in fleet.stations}
        report(fleet.client.run(errands), fleet, dispatch, "active")
