"""Running a remote command, by the local requests that it stands for. Running one twice changes nothing more."""

from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from station_agent.child import Child
from station_agent.commands.alerts import Acknowledge
from station_agent.commands.events import CallNormal
from station_agent.commands.importing import ImportFiles
from station_agent.commands.models import Activate, RollBack
from station_agent.errors import InputError
from station_agent.importing.report import ImportOptions, describe
from station_agent.remote.maintenance import maintain
from station_agent.remote.office_time import difference, station_behind_ms
from station_agent.remote.payloads import add_bulletin, add_bundle, unpack_table
from station_agent.remote.protocol import (
    Ack,
    Command,
    Configure,
    Correct,
    Dip,
    ListEdits,
    Maintenance,
    Normal,
    Pull,
    Push,
    Reject,
    Rollback,
    Send,
    Undo,
    Weather,
)
from station_agent.remote.pull.description import describe as describe_station
from station_agent.remote.pull.reply import Setting, next_reply
from station_agent.remote.reconfigure import change_overlay
from station_agent.tasks import COMMIT, Task, awaiting
from station_agent.times import MINUTE_MS, now_ms
from station_agent.writer.station import Station

_CHILD = Child(limit_s=600)
_SMALL_BUNDLE_BYTES = 256 * 1024  # a larger one is checked in a child, or the daemon would keep the memory it took


class Result(Struct, frozen=True):
    message: str
    reply: bytes = b""
    not_taken: int | None = None
    clock_behind_ms: int | None = None


def perform(
    station: Station, command_id: str, command: Command, payload: Path, age_ms: int | None, may_write: bool
) -> Task[Result]:
    """`age_ms` is how long ago the office sent the command, or None if it has waited for an unknown time.

    `may_write` is what a pull tells the office of its key.
    """
    config = station.config
    match action := command.action:
        case Push():
            if command.payload and command.payload.size > _SMALL_BUNDLE_BYTES:
                yield from _CHILD.task(add_bundle, payload, command.payload, action, config.models_folder)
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
        case Normal():
            request = CallNormal(rule=action.rule, at=action.at, normal=action.normal)
            return Result((yield from request.as_task(station)))
        case Maintenance():
            return (yield from _maintain(station, action, command.issued_ms, age_ms))
        case Correct() | Reject() | Dip() | Undo():
            from station_agent.remote.edits import edit  # most stations run for months without one

            return Result((yield from edit(station, action, command.issued_ms, waited=age_ms is None)))
        case ListEdits():
            from station_agent.remote.edits import list_edits

            yield COMMIT
            return Result("Sent the list.", (yield from _CHILD.task(list_edits, config.database, action.kind)))
        case Send():
            table = yield from _CHILD.task(unpack_table, payload, command.payload, action.file_name)
            return (yield from _import(station, action, Path(table)))
        case Weather():
            yield from _CHILD.task(add_bulletin, payload, command.payload, config.weather_folder)
            return Result("The weather forecast is stored.")
        case Configure():
            changing = _CHILD.task(change_overlay, payload, command.payload, config.path, action.change, command_id)
            return Result((yield from changing))
        case Pull():
            station.store.settle()
            yield COMMIT  # the child reads only what is committed
            setting = Setting(description=describe_station(config), weather=config.weather_folder, may_write=may_write)
            reply = yield from _CHILD.task(next_reply, config.database, config.models_folder, action.holdings, setting)
            return Result(f"Sent {len(reply)} bytes of history.", reply)


def _maintain(station: Station, action: Maintenance, issued_ms: int, age_ms: int | None) -> Task[Result]:
    arrived_ms, verified = now_ms() - (age_ms or 0), station.clock.verified
    behind_ms = station_behind_ms(issued_ms, arrived_ms, waited=age_ms is None, verified=verified)
    if not behind_ms and action.start_ms and arrived_ms < action.start_ms <= issued_ms < action.start_ms + MINUTE_MS:
        action = structs.replace(action, start_ms=arrived_ms)  # it means "now", by a clock that is a little ahead
    periods = yield from maintain(station, action, behind_ms)
    sentences = [f"Maintenance {period.id}: {period.describe(station.zone)}." for period in periods]
    if behind_ms:
        sentences.insert(
            0, f"The station's unverified clock is {difference(behind_ms)} the office's, which is allowed for."
        )
    elif age_ms is None and not verified:
        sentences.insert(0, "The command had waited, so the station's unverified clock was taken to be right.")
    return Result(" ".join(sentences), clock_behind_ms=behind_ms)


def _import(station: Station, action: Send, table: Path) -> Task[Result]:
    options = ImportOptions(
        read=action.options, revise=action.revise, only_sites=action.only_sites, totals=action.totals
    )
    folder = f"{table.parent}/"  # means nothing in the office
    try:
        report = yield from ImportFiles(paths=(str(table),), options=options).as_task(station)
    except InputError as error:
        raise InputError(str(error).replace(folder, "")) from None
    # The counts go first, because a long message is cut off.
    lines = sorted(describe(report), key=lambda line: not line.startswith("Readings:"))
    message = " ".join(f"{line.strip().rstrip('.')}." for line in lines).replace(folder, "")
    return Result(message, not_taken=report.conflicting + report.rejected)
