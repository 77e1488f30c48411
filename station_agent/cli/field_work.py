"""station-agent maintenance, dip and correct"""

import math
import shlex
import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from station_agent.cli.app import new_app
from station_agent.cli.config_option import AsJson, ConfigPath, load, print_json
from station_agent.cli.tables import print_table
from station_agent.errors import InputError
from station_agent.times import SECOND_MS, Duration, iso, now_ms, parse_instant

if TYPE_CHECKING:
    from station_agent.commands.corrections import Dipped
    from station_agent.config.schema import Config
    from station_agent.store.corrections import Correction

T = TypeVar("T")

Note = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]


def _instant(config: "Config", text: str | None) -> int:
    return now_ms() // SECOND_MS * SECOND_MS if text in (None, "now") else parse_instant(text or "", config.zone)


def _stored(config: "Config", read: Callable[[sqlite3.Connection], list[T]]) -> list[T]:
    from station_agent.store.database import snapshot

    if not config.database.exists():
        return []
    with snapshot(config.database) as db:
        return read(db)


def _list(headings: tuple[str, ...], rows: list[tuple[object, ...]], nothing: str, *, as_json: bool) -> None:
    if as_json:
        print_json([dict(zip(map(str.lower, headings), row, strict=True)) for row in rows])
    elif rows:
        print_table(headings, rows)
    else:
        print(nothing)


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
        start_ms = _instant(loaded, start)
        stop_ms = start_ms + Duration.parse(length).ms if length else _instant(loaded, until)
        request = StartMaintenance(start_ms=start_ms, stop_ms=stop_ms, channels=names, note=note)
        done, found = "Maintenance", [submit(loaded, request, Period)]
    elif names or start or note:
        raise InputError("Maintenance must end by itself. Say when, with --for 2h or --until TIME.")
    else:
        done, found = "", _stored(loaded, periods)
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
    _list(("Id", "Channels", "From", "Until", "State", "Note"), rows, "There has been no maintenance.", as_json=as_json)


def correct(
    channel: Annotated[str | None, Argument(metavar="CHANNEL")] = None,
    config: ConfigPath = None,
    offset: Annotated[float | None, Option(metavar="AMOUNT", help="Add this, in the channel's unit.")] = None,
    drift: Annotated[
        float | None, Option(metavar="AMOUNT", help="Add an amount that grows from 0 at --from to this at --until.")
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on, or 'now'.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time. [default: for good]")] = None,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a correction back.")] = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Apply a dated offset or drift to a channel. With no options, list the corrections.

    The raw values stay as they are. Corrections that overlap add up.

    \b
    Example:
      station-agent correct depth --offset 0.03 --from 2026-05-01T10:00
    """
    from station_agent.commands.control import submit
    from station_agent.commands.corrections import Correct, Corrected, UndoCorrection
    from station_agent.station.lineage import named_channel
    from station_agent.store.corrections import Correction, corrections

    loaded = load(config)
    applying = any(each is not None for each in (offset, drift, start, until))
    if undo is not None and applying:
        raise InputError("--undo takes a correction back whole. Give the new one in a second command.")
    if undo is not None:
        found = [submit(loaded, UndoCorrection(id=undo), Correction)]
        lines = [f"Took back correction {undo}: {_in_words(loaded, found[0])}."]
    elif applying:
        if channel is None or start is None:
            raise InputError("Say which channel and from when: correct CHANNEL --offset 0.03 --from TIME (or 'now').")
        _finite(offset or 0, drift or 0)
        request = Correct(
            channel=channel,
            start_ms=_instant(loaded, start),
            stop_ms=_instant(loaded, until) if until else None,
            offset=offset or 0,
            drift=drift or 0,
            note=note,
        )
        result = submit(loaded, request, Corrected)
        found = [result.correction]
        lines = [f"Correction {found[0].id}: {_in_words(loaded, found[0])}."]
        lines += [_following(name, slope, channel) for name, slope in result.slopes.items() if slope != 0]
    else:
        if channel:
            named_channel(loaded, channel)
        found = [each for each in _stored(loaded, corrections) if channel in (None, each.channel, *each.followers)]
        lines = []
    if lines and not as_json:
        print("\n".join(lines))
        return
    headings = ("Id", "Channel", "From", "Until", "Offset", "Drift", "Followers", "State", "Note")
    _list(headings, [_correction_row(loaded, each) for each in found], "There is no correction.", as_json=as_json)


def _finite(*numbers: float) -> None:
    if not math.isfinite(sum(numbers)):
        raise InputError("Write the amount as an ordinary number, like 0.03.")


def _correction_row(config: "Config", each: "Correction") -> tuple[object, ...]:
    times = iso(each.start_ms, config.zone), None if each.stop_ms is None else iso(each.stop_ms, config.zone)
    state = "undone" if each.undone else "in force"
    return each.id, each.channel, *times, each.offset, each.drift, ", ".join(each.followers), state, each.note


def _in_words(config: "Config", correction: "Correction") -> str:
    unit = f" {config.units.get(correction.channel, '')}".rstrip()
    parts = [f"{correction.offset:+g}{unit}"] * bool(correction.offset)
    parts += [f"a drift that grows to {correction.drift:+g}{unit}"] * bool(correction.drift)
    until = "on" if correction.stop_ms is None else f"until {iso(correction.stop_ms, config.zone)}"
    return f"{correction.channel} gets {' and '.join(parts)} from {iso(correction.start_ms, config.zone)} {until}"


def _following(name: str, slope: float | None, channel: str) -> str:
    if slope is None:
        return (
            f"{name} does NOT follow: it is no linear function of {channel}, and is still derived from the raw values."
        )
    size = "as much" if abs(slope) == 1 else f"{abs(slope):g} times as much"
    return f"{name} follows, by {size}{' the other way' * (slope < 0)}."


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
    from station_agent.station.lineage import named_channel
    from station_agent.store.corrections import dips

    loaded = load(config)
    if channel:
        named_channel(loaded, channel)
    if channel is None or value is None:
        found = [each for each in _stored(loaded, dips) if channel in (None, each.channel)]
    else:
        _finite(value, top or 0)
        if (time_ms := _instant(loaded, time)) > present_ends_ms():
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
    _list(("Time", "Channel", "Tape", "Sensor", "Difference", "Note"), rows, "There is no dip.", as_json=as_json)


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
    from station_agent.quality.derived.kinds import Elevation
    from station_agent.units import conversion

    taken, zone = result.dip, config.zone
    name, channel, amount = taken.channel, config.channels[taken.channel], taken.difference
    unit = f" {channel.unit}".rstrip()
    recorded = f"Recorded a dip of {name} at {iso(taken.time_ms, zone)}: {taken.value:.9g}{unit}."
    if amount is None or result.compared_ms is None:
        return [recorded, "The sensor has no usable reading near that time. Once it is imported, enter the dip again."]
    lines = [recorded, f"The sensor reads {taken.sensor_value:.7g}{unit}. Tape minus sensor: {amount:+g}{unit}."]
    if not amount:
        return lines
    lines.append(f"The water stands {'lower' if (amount > 0) == channel.is_depth else 'higher'} than the sensor says.")
    if isinstance(channel.derive, Elevation) and channel.derive.depth:  # correct the depth, and both are right
        name = channel.derive.depth
        amount = round(-amount * conversion(channel.unit, config.units[name])[0], 6)
    command, since = f"  station-agent correct {shlex.quote(name)}{config_option}", iso(result.compared_ms, zone)
    lines += ["To remove the difference from then on:", f"{command} --offset {amount:g} --from {since}"]
    if result.previous_ms is not None and result.previous_ms < result.compared_ms:
        lines += [
            "If it crept in since the last dip, also:",
            f"{command} --drift {amount:g} --from {iso(result.previous_ms, zone)} --until {since}",
        ]
    return lines
