"""station-agent dip"""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import Note, check_finite, instant, print_rows, stored
from station_agent.errors import InputError
from station_agent.terminal.app import new_app
from station_agent.terminal.json_output import AsJson
from station_agent.times import iso

if TYPE_CHECKING:
    from station_agent.commands.corrections import Dipped
    from station_agent.config.schema import Config


dip = new_app(
    """Record a tape reading and compare it with the sensor. With no value, list the dips.

    \b
    Example:
      station-agent dip depth 12.78
    """,
    runs_alone=True,
)


# A group of its own only for these settings, which let a level below the datum be typed as it is: -3.2.
@dip.callback(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": True}, subcommand_metavar="")
def _dip(
    channel: Annotated[str | None, Argument(metavar="CHANNEL")] = None,
    value: Annotated[float | None, Argument(metavar="VALUE", help="In the channel's unit.")] = None,
    config: ConfigPath = None,
    time: Annotated[str | None, Option("--time", metavar="TIME", help="When it was taken. [default: now]")] = None,
    depth: Annotated[
        bool, Option("--depth", help="VALUE is the depth below the measuring point, and CHANNEL an elevation.")
    ] = False,
    top: Annotated[
        float | None,
        Option(metavar="ELEVATION", help="That of the measuring point. [default: the channel's reference]"),
    ] = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    from station_agent.clock import present_ends_ms
    from station_agent.commands.control import submit
    from station_agent.commands.corrections import Dipped, RecordDip
    from station_agent.config.lineage import named_channel
    from station_agent.store.corrections import dips

    loaded = load(config)
    if channel:
        named_channel(loaded, channel)
    if channel is None or value is None:
        found = [each for each in stored(loaded, dips) if channel in (None, each.channel)]
    else:
        check_finite(value, top or 0)
        if (time_ms := instant(loaded, time)) > present_ends_ms():
            raise InputError(f"--time {iso(time_ms, loaded.zone)} is in the future.")
        if depth or top is not None:
            value = round(_measuring_point(loaded, channel, top) - value, 9)
        result = submit(loaded, RecordDip(channel=channel, time_ms=time_ms, value=value, note=note), Dipped)
        found = [result.dip]
        if not as_json:
            print("\n".join(_verdict(loaded, result, f" -c {shlex.quote(str(config))}" if config else "")))
            return
    rows: list[tuple[object, ...]] = [
        (iso(each.time_ms, loaded.zone), each.channel, each.value, each.sensor_value, each.difference, each.note)
        for each in found
    ]
    print_rows(("Time", "Channel", "Tape", "Sensor", "Difference", "Note"), rows, "There is no dip.", as_json=as_json)


def _measuring_point(config: "Config", name: str, top: float | None) -> float:
    from station_agent.quality.derived.kinds import Elevation

    channel = config.channels[name]
    if channel.is_depth:
        raise InputError(f"{name} is a depth already. Leave out --depth and --top.")
    if top is not None:
        return top
    if isinstance(channel.derive, Elevation) and channel.derive.depth:
        return channel.derive.reference
    raise InputError(f"The configuration does not tell how high the measuring point is on {name}'s scale. Give --top.")


def _verdict(config: "Config", result: "Dipped", config_option: str) -> list[str]:
    from station_agent.quality.derived.kinds import Barometric, Depth, Elevation
    from station_agent.units import conversion, without_zero

    taken, zone = result.dip, config.zone
    name, channel, amount = taken.channel, config.channels[taken.channel], taken.difference
    unit = f" {channel.unit}".rstrip()
    recorded = f"Recorded a dip of {name} at {iso(taken.time_ms, zone)}: {taken.value:.9g}{unit}."
    if amount is None or result.compared_ms is None:
        return [recorded, "The sensor has no usable reading near that time. Once it is imported, enter the dip again."]
    lines = [recorded, f"The sensor reads {taken.sensor_value:.7g}{unit}. Tape minus sensor: {amount:+g}{unit}."]
    if not amount:
        return lines
    if channel.measures or isinstance(channel.derive, Barometric | Depth | Elevation):  # else up and down are unknown
        side = "lower" if (amount > 0) == channel.is_depth else "higher"
        lines.append(f"The water stands {side} than the sensor says.")
    if isinstance(channel.derive, Elevation) and channel.derive.depth:  # correct the depth, and both are right
        name = channel.derive.depth
        amount = round(-amount * conversion(without_zero(channel.unit), config.units[name])[0], 6)
    command, since = f"  station-agent correct {shlex.quote(name)}{config_option}", iso(result.compared_ms, zone)
    lines += ["To remove the difference from then on:", f"{command} --offset {amount:g} --from {since}"]
    if result.previous_ms is not None and result.previous_ms < result.compared_ms:
        lines += [
            "If it crept in since the last dip, also:",
            f"{command} --drift {amount:g} --from {iso(result.previous_ms, zone)} --until {since}",
        ]
    return lines
