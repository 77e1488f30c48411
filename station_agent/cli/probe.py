"""station-agent probe"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import StationError
from station_agent.terminal.app import note
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import print_table, printable
from station_agent.times import Duration

if TYPE_CHECKING:
    from station_agent.commands.probing import Probed
    from station_agent.config.schema import Config

_HEADINGS = ("Channel", "Raw", "Value", "Unit", "Remark")


def probe(
    source: Annotated[str, Argument(metavar="SOURCE")],
    config: ConfigPath = None,
    wait: Annotated[str, Option(metavar="DURATION", help="How long to listen to an MQTT source.")] = "1m",
    as_json: AsJson = False,
) -> None:
    """Read a source now, and show the raw bytes, each decoding and the final value.

    Nothing is stored. The agent may be running, and holding the port.

    \b
    Example:
      station-agent probe well
    """
    from station_agent.commands.probing import channel_rows

    loaded = load(config)
    probed = _ask(loaded, source, Duration.parse(wait))
    rows = channel_rows(loaded, source, probed) if probed.values else []
    if as_json:
        channels = [dict(zip(map(str.lower, _HEADINGS), row, strict=True)) for row in rows]
        print_json({"trace": probed.trace, "channels": channels, "problem": probed.problem})
    else:
        for line in probed.trace:
            print(printable(line))
        if rows:
            print()
            print_table(_HEADINGS, rows, right=("Raw", "Value"))
    if probed.problem or not rows:
        raise StationError(printable(probed.problem or f"Source {source} has no reading yet."))


def _ask(config: "Config", name: str, wait: Duration) -> "Probed":
    from station_agent.commands.control import NotRunning, ask_daemon
    from station_agent.commands.probe import Probe, fingerprint, named_source, poll_once
    from station_agent.commands.probing import Probed, listen_once, read_once

    source = named_source(config, name)
    if source.is_watched:
        return read_once(config, name)
    if source.is_subscribed:
        note(f"Listening on {source.settings.topic} for up to {wait}.")
        return listen_once(config, name, wait)
    try:
        return ask_daemon(config, Probe(source=name, settings=fingerprint(source)), Probed)
    except NotRunning:
        return poll_once(source)
