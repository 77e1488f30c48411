"""Each remote command as the local requests it stands for. Running one twice does no more than running it once."""

from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from station_agent.child import run_child
from station_agent.commands.alerts import Acknowledge
from station_agent.commands.importing import ImportFiles
from station_agent.commands.maintenance import EndMaintenance, StartMaintenance
from station_agent.commands.models import Activate, RollBack
from station_agent.commands.remote.payloads import add_bundle
from station_agent.commands.remote.protocol import Ack, Command, Configure, Maintenance, Pull, Push, Rollback, Send
from station_agent.errors import InputError
from station_agent.station.importing.report import ImportOptions, describe
from station_agent.station.station import Station
from station_agent.tasks import Task, awaiting

T = TypeVar("T")

_ADD_BUNDLE = "station_agent.commands.remote.payloads:add_bundle"
_UNPACK_TABLE = "station_agent.commands.remote.payloads:unpack_table"
_CHANGE_OVERLAY = "station_agent.commands.remote.reconfigure:change_overlay"
_NEXT_REPLY = "station_agent.store.pull:next_reply"
_LIMIT_S = 600
_SMALL_BUNDLE_BYTES = 256 * 1024  # not worth a process; a larger one would leave the daemon larger


class Result(Struct, frozen=True):
    message: str
    reply: bytes = b""


def perform(station: Station, command_id: str, command: Command, payload: Path) -> Task[Result]:
    config = station.config
    signed = {"path": payload, "blob": command.payload}
    match action := command.action:
        case Push():
            if command.payload and command.payload.size > _SMALL_BUNDLE_BYTES:
                yield from _in_child(_ADD_BUNDLE, type(None), push=action, to=config.models_folder, **signed)
            else:
                yield from awaiting(partial(add_bundle, payload, command.payload, action, config.models_folder))
            yield from Activate(name=action.name, version=action.version).as_task(station)
            return Result(f"Model '{action.name}' is at version {action.version}.")
        case Rollback():
            yield from RollBack(name=action.name, version=action.version).as_task(station)
            return Result(f"Model '{action.name}' is back at version {action.version}.")
        case Ack():
            yield from Acknowledge(rule=action.rule, episode=action.episode).as_task(station)
            return Result(f"Alert '{action.rule}' is acknowledged.")
        case Maintenance():
            return (yield from _maintain(station, action))
        case Send():
            table = yield from _in_child(_UNPACK_TABLE, str, file_name=action.file_name, **signed)
            return (yield from _import(station, action, Path(table)))
        case Configure():
            arguments = {"config_path": config.path, "change": action.change, "command_id": command_id}
            return Result((yield from _in_child(_CHANGE_OVERLAY, str, **arguments, **signed)))
        case Pull():
            station.store.settle()
            yield None  # the child reads only what is committed
            places = {"database": config.database, "models": config.models_folder}
            reply = yield from _in_child(_NEXT_REPLY, bytes, holdings=action.holdings, **places)
            return Result(f"Sent {len(reply)} bytes of history.", reply)


def _maintain(station: Station, action: Maintenance) -> Task[Result]:
    if action.start_ms is None:
        periods = yield from EndMaintenance(at_ms=action.stop_ms, channels=action.channels).as_task(station)
    else:
        start = StartMaintenance(
            start_ms=action.start_ms, stop_ms=action.stop_ms, channels=action.channels, note=action.note
        )
        periods = [(yield from start.as_task(station))]
    return Result(" ".join(f"Maintenance {period.id}: {period.describe(station.zone)}." for period in periods))


def _import(station: Station, action: Send, table: Path) -> Task[Result]:
    options = ImportOptions(
        read=action.options, revise=action.revise, only_sites=action.only_sites, totals=action.totals
    )
    folder = f"{table.parent}/"  # means nothing in the office
    try:
        report = yield from ImportFiles(paths=(str(table),), options=options).as_task(station)
    except InputError as error:
        raise InputError(str(error).replace(folder, "")) from None
    return Result(" ".join(f"{line.strip().rstrip('.')}." for line in describe(report)).replace(folder, ""))


def _in_child(function: str, result: type[T], **arguments: Any) -> Task[T]:
    return awaiting(partial(run_child, function, result, limit_s=_LIMIT_S, **arguments))
