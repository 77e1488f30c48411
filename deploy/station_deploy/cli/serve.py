"""station-deploy serve"""

import io
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Argument, Option

from station_agent.errors import InputError, StationError
from station_agent.mqtt.broker import Broker
from station_agent.terminal.json_output import AsJson
from station_agent.times import DAY_MS, SECOND_MS, Duration
from station_deploy.cli.options import Key, connects
from station_deploy.cli.watch import Grace, Notify, notify_targets, stop_signal

_VALID_FOR_MS = 30 * DAY_MS


class _Log(io.FileIO):
    """A log on a full disk, or a reader that has gone, must not end the watch. What cannot be written is dropped."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError:
            return len(content)


def _forgiving(stream: TextIO) -> TextIO:
    log = io.BufferedWriter(_Log(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(log, stream.encoding, stream.errors, line_buffering=True)


@connects
def serve(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Gets <id>.db for every station. It may have office.toml.")
    ],
    *,
    key: Key,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where the page is served.")] = "127.0.0.1:8090",
    every: Annotated[str, Option(metavar="DURATION", help="How often each station is pulled.")] = "5m",
    notify: Notify = None,
    grace: Grace = "10m",
    as_json: AsJson = False,
    broker: Broker,
) -> None:
    """Run the office: keep a copy of every station current, watch and notify, and serve the network's page.

    A key in the stations' read_keys is enough. Notices go to standard output, as those of `watch` do.

    \b
    Example:
      station-deploy serve office --broker mqtts://hub --key keys/deploy.key
    """
    import sqlite3

    from station_deploy.journal import in_words
    from station_deploy.keys import Signer
    from station_deploy.office.service import JOURNAL, Options, Service

    options = Options(listen=listen, every=Duration.parse(every), grace=Duration.parse(grace), as_json=as_json)
    if options.every.ms < SECOND_MS:
        raise InputError("--every must be 1s or longer.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder, which is made if it does not exist.")
    service = Service(folder, broker, Signer(key, _VALID_FOR_MS), notify_targets(notify), options)
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)
    try:
        service.run(stop_signal())
    except sqlite3.Error as error:
        place = service.folder.own / JOURNAL
        raise StationError(f"{place}: {in_words(error)}. The broker keeps the alerts until this runs again.") from None
