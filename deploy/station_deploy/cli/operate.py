"""station-deploy ack, maintenance, send and config"""

import zlib
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.errors import InputError, StationError, suggestion
from station_agent.files.table import ReadOptions
from station_agent.mqtt.broker import Broker
from station_agent.terminal.file_options import OnlySites, Revise, Totals, reads_files
from station_agent.terminal.normal_options import Normal, NormalAt, check_normal
from station_agent.times import DAY_MS, Duration, iso, now_ms, parse_instant
from station_deploy.cli.options import Dispatch, signs, zone_for

if TYPE_CHECKING:
    from station_deploy.command_client import Errand
    from station_deploy.health import Report

_FURTHEST_MS = 50 * 365 * DAY_MS


@signs
def ack(
    rule: Annotated[str, Argument(metavar="RULE")],
    normal: Normal = None,
    at: NormalAt = None,
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Acknowledge an open alert, which stops its reminders. With --all: wherever it is open.

    \b
    Example:
      station-deploy ack low_level --broker mqtts://hub --station spring-01 --key keys/deploy.key
    """
    from station_agent.remote import protocol
    from station_agent.remote.protocol import Ack
    from station_deploy.cli.session import report, session
    from station_deploy.command_client import just
    from station_deploy.fleet import read_fleet

    def acknowledge(episodes: dict[str, str]) -> "Errand":
        if rule not in episodes:
            raise StationError(f"No alert '{rule}' is open. {suggestion(rule, episodes)}")
        return (yield from just(Ack(rule=rule, episode=episodes[rule])))

    check_normal(normal, at)
    if normal is not None and not dispatch.stations:
        raise InputError("Whether water was normal is a matter of one place. Name the station with --station.")
    with session(broker, dispatch) as fleet:
        if normal is not None:
            call = protocol.Normal(rule=rule, at=at or iso(now_ms()), normal=normal)
            report(fleet.client.run({(each, ""): just(call) for each in fleet.stations}), fleet, dispatch)
            return
        episodes = {
            station: {alert.rule: alert.episode for alert in seen.report.open_alerts}
            for station, seen in read_fleet(fleet.client.office, fleet.stations).items()
        }
        stations = dispatch.stations or [station for station in episodes if rule in episodes[station]]
        if not stations:
            raise StationError(
                f"No alert '{rule}' is open on any station. `station-deploy status` lists the open ones."
            )
        report(fleet.client.run({(each, ""): acknowledge(episodes[each]) for each in stations}), fleet, dispatch)


@signs
def maintenance(
    channels: Annotated[list[str] | None, Argument(metavar="CHANNEL...", help="[default: the whole station]")] = None,
    length: Annotated[str | None, Option("--for", metavar="DURATION", help="How long: 30m, 2h.")] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="When it begins. [default: now]")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="When it ends, or 'now'.")] = None,
    end: Annotated[bool, Option("--end", help="End it now, earlier than planned.")] = False,
    remark: Annotated[str, Option("--note", metavar="TEXT", help="What is being done.", show_default=False)] = "",
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Mark a period whose readings are kept but raise no alert and feed no model; or end it early.

    A time without an offset is read in each station's own zone.

    \b
    Example:
      station-deploy maintenance ph do --for 3h --broker mqtts://hub --station spring-01 --key keys/deploy.key
    """
    from station_agent.remote.protocol import Maintenance
    from station_deploy.cli.session import report, session
    from station_deploy.command_client import Order
    from station_deploy.outcomes import unallowed_clock_error

    if [bool(length), bool(until), end].count(True) != 1 or (start and end):
        raise InputError(
            "Say when it ends, with one of --for 2h, --until TIME and --end. --from goes with the first two."
        )
    now, length_ms = now_ms(), Duration.parse(length).ms if length else 0
    start, until = (None if not text or text.strip().lower() == "now" else text for text in (start, until))
    for text in filter(None, (start, until)):
        if abs(parse_instant(text, UTC) - now) > _FURTHEST_MS:
            raise InputError(f"'{text}' is too far from now. Check the year.")

    def errand(status: "Report | None") -> "Errand":
        start_ms = parse_instant(start, zone_for([start], status)) if start else now
        stop_ms = parse_instant(until, zone_for([until], status)) if until else start_ms + length_ms if length else now
        action = Maintenance(
            start_ms=None if end else start_ms, stop_ms=stop_ms, channels=tuple(channels or ()), note=remark
        )
        sent_ms = now_ms()
        outcome = (yield Order(action)).outcome
        if problem := unallowed_clock_error(outcome, sent_ms, now_ms()):
            if not (start or end):
                raise StationError(
                    f"{problem} Upgrade it, or give its own time: --from {outcome.time}. {outcome.message}"
                )
            return f"{problem} {outcome.message}"
        return outcome.message

    with session(broker, dispatch) as fleet:
        errands = {(station, ""): errand(fleet.reports.get(station)) for station in fleet.stations}
        report(fleet.client.run(errands), fleet, dispatch)


@signs
@reads_files
def send(
    file: Annotated[Path, Argument(metavar="FILE", help="Any table that `station-agent import` reads.")],
    revise: Revise = False,
    only_site: OnlySites = None,
    totals: Totals = None,
    *,
    options: ReadOptions,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Import an office table, such as yesterday's pumping or a lab sheet, on a station.

    Exits with 1 if some readings were rejected or conflicting; the others are stored.

    \b
    Example:
      station-deploy send pumping.csv --broker mqtts://hub --station spring-01 --key keys/deploy.key
    """
    from msgspec import structs

    from station_agent.files.reader import kind_of, naming, read_blocks
    from station_agent.files.table import check_encoding
    from station_agent.remote.protocol import LARGEST_PAYLOAD_BYTES, LARGEST_TABLE_BYTES, Send
    from station_deploy.cli.session import tell_each

    with naming(file):
        if (kind := kind_of(file)) == "database":
            raise InputError("a database is not sent whole. Send what `station-agent export --db FILE` writes.")
        with file.open("rb") as opened:
            content = opened.read(LARGEST_TABLE_BYTES + 1)
        if options.encoding and kind != "workbook" and len(content) <= LARGEST_TABLE_BYTES:
            check_encoding(options.encoding)
            # A station of any release reads UTF-8 with a byte order mark rightly.
            content = content.decode(options.encoding, "replace").encode("utf-8-sig")
    if len(content) > LARGEST_TABLE_BYTES or len(packed := zlib.compress(content)) > LARGEST_PAYLOAD_BYTES:
        raise InputError(
            f"{file}: a table may have {LARGEST_TABLE_BYTES >> 20} MiB, and {LARGEST_PAYLOAD_BYTES >> 20} MiB once "
            "compressed. Send it in pieces."
        )
    # Read here first, because a station that is offline might refuse it only days from now.
    for _ in read_blocks(file, structs.replace(options, default_zone="UTC")):
        pass
    action = Send(
        file_name=file.name,
        options=structs.replace(options, encoding=None),
        revise=revise,
        only_sites=tuple(only_site or ()),
        totals=totals,
        needs=("parameter",) if options.parameter else (),
    )
    tell_each(broker, dispatch, action, packed)


@signs
def config(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="TOML: tables of channels, alerts, grading, forecasts, events.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last change.")] = False,
    reset: Annotated[bool, Option("--reset", help="Take back all changes, leaving the station's own file.")] = False,
    *,
    broker: Broker,
    dispatch: Dispatch,
) -> None:
    """Change a station's channels, alert rules, grades and forecasts.

    Each table in FILE takes the place of the one with its name; `remove = ["alerts.NAME"]` removes one. A
    channel's table changes only the keys that it gives, and `unset = ["scale"]` in it takes one away.

    \b
    Example:
      station-deploy config dry-season.toml --broker mqtts://hub --all --key keys/deploy.key
    """
    from station_agent.config.convert import at
    from station_agent.config.load import check_tables, parse_toml
    from station_agent.config.overlay import changes_in
    from station_agent.remote.protocol import LARGEST_PAYLOAD_BYTES, Configure
    from station_deploy.cli.session import tell_each

    if [bool(file), undo, reset].count(True) != 1:
        raise InputError("Give one of FILE, --undo and --reset.")
    if file is None:
        tell_each(broker, dispatch, Configure(change="undo" if undo else "reset"))
        return
    with file.open("rb") as opened, at(f"{file}:"):
        content = opened.read(LARGEST_PAYLOAD_BYTES)
        check_tables(changes_in(parse_toml(content)))
    tell_each(broker, dispatch, Configure(change="apply"), content)
