"""station-deploy watch"""

import hashlib
import os
import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from station_agent.errors import InputError, StationError
from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import note
from station_agent.terminal.json_output import AsJson
from station_agent.times import Duration
from station_deploy.cli.options import Stations, checked, connects

if TYPE_CHECKING:
    from station_deploy.forwarding import Target

NOTIFY_VARIABLE = "STATION_NOTIFY"

Notify = Annotated[
    str | None, Option(metavar="FILE", help=f"Forward to the Apprise addresses in it. Or set {NOTIFY_VARIABLE}.")
]
Grace = Annotated[str, Option(metavar="DURATION", help="How long a station may be offline.")]


@connects
def watch(
    stations: Stations = None,
    notify: Notify = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Where to remember what was seen and what is unsent.")
    ] = None,
    grace: Grace = "10m",
    as_json: AsJson = False,
    *,
    broker: Broker,
) -> None:
    """Print alerts as they come, each once, and notice a station that goes silent.

    With --notify or --state, a restart loses nothing and repeats nothing. Without, it starts with the open alerts.

    \b
    Example:
      station-deploy watch --broker mqtts://hub --notify notify.txt
    """
    import sqlite3

    from station_deploy.journal import Journal, in_words
    from station_deploy.watch import Settings, keep_watch

    stations, grace_s, targets = checked(stations), Duration.parse(grace).seconds, notify_targets(notify)
    if targets and state is None:
        whose = repr((broker.address, broker.username, sorted(stations or ()), notify and str(Path(notify).absolute())))
        state = Path(typer.get_app_dir("station-deploy"), f"watch-{hashlib.sha256(whose.encode()).hexdigest()[:12]}.db")
        note(f"What was seen, and what is still to be forwarded, is kept in {state}.")
    settings = Settings(stations=stations, grace_s=grace_s, as_json=as_json, lasting=state is not None)
    try:
        with closing(Journal(state)) as journal:
            keep_watch(broker, journal, targets, settings, stop_signal())
    except sqlite3.Error as error:
        raise StationError(f"{state}: {in_words(error)}. The broker keeps the alerts until this runs again.") from None


def stop_signal() -> Callable[[], bool]:
    """A function that says whether SIGINT or SIGTERM has come."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    return lambda: bool(signals)


def notify_targets(file: str | None) -> "list[Target]":
    if file is None and not os.environ.get(NOTIFY_VARIABLE):
        return []
    from station_deploy.forwarding import read_targets

    if file is None:
        return read_targets(os.environ[NOTIFY_VARIABLE], NOTIFY_VARIABLE)
    if "://" in file:
        raise InputError(
            "--notify takes a file, because an address holds a secret and anyone can read a command line. "
            f"Put the address in a file, or in {NOTIFY_VARIABLE}."
        )
    try:
        return read_targets(Path(file).read_text(encoding="utf-8-sig"), file)
    except UnicodeError:
        raise InputError(f"{file}: it is not UTF-8. Save it with that encoding.") from None
