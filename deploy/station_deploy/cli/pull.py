"""station-deploy pull"""

from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.mqtt.broker import Broker
from station_deploy.cli.options import Dispatch, signs

_AT_ONCE = 32  # bounds the replies held in memory, here and on the broker


@signs
def pull(
    out: Annotated[Path, Option(metavar="FOLDER", help="Gets <id>.db and <id>.models/.")] = Path("pulled"),
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Fetch stations' readings, corrections and active models. Only what is new travels, and a cut pull resumes.

    \b
    Example:
      station-deploy pull --out pulled --broker mqtts://hub --all --key keys/deploy.key
    """
    from station_deploy.cli.session import report, session
    from station_deploy.pull import fetch

    with session(broker, dispatch) as fleet:
        out.mkdir(parents=True, exist_ok=True)
        # Those that are online first: each of the others holds its place until the timeout.
        stations = sorted(fleet.stations, key=lambda each: not (each in fleet.reports and fleet.reports[each].online))
        report(fleet.client.run({(each, ""): fetch(each, out) for each in stations}, _AT_ONCE), fleet, dispatch)
