"""station-deploy correct, dip and reject"""

from datetime import tzinfo
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from typer import Option

from station_agent.clock import SKEW_MS
from station_agent.errors import InputError, StationError
from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import new_app, note
from station_agent.terminal.edit_options import (
    HEADINGS,
    NONE_YET,
    TAKES_NEGATIVE_NUMBERS,
    Typed,
    corrects,
    dips,
    listed,
    rejects,
    row_of,
)
from station_agent.terminal.tables import print_table, printable
from station_agent.times import instant_on_record, iso, now_ms, parse_zone
from station_deploy.cli.options import Dispatch, has_offset, print_json, signs, zone_for

if TYPE_CHECKING:
    from station_agent.remote.protocol import AnyEdit
    from station_agent.store.edit_log import Edit, Kind
    from station_deploy.command_client import Errand

_Copies = Annotated[
    Path | None,
    Option("--folder", metavar="FOLDER", help="The pulled copies: list from there, and undo the edit that is there."),
]
_AT_ONCE = 32
_FURTHEST_AHEAD = parse_zone("+14:00")
_Lists = dict[str, "tuple[list[Edit], tzinfo]"]  # by station


@signs
@corrects
def correct(folder: _Copies = None, *, typed: Typed, broker: Broker, dispatch: Dispatch) -> None:
    """Apply a dated offset or drift to a station's channel. With no options, list the corrections.

    A time without an offset is read in the station's zone.

    \b
    Example:
      station-deploy correct depth --offset 0.03 --from 2026-05-01T10:00 --note "cable slipped" --station spring-01
    """
    _run("correction", typed, folder, broker, dispatch)


@signs
@rejects
def reject(folder: _Copies = None, *, typed: Typed, broker: Broker, dispatch: Dispatch) -> None:
    """Mark a station's stored readings as wrong. With no options, list the rejections.

    A time without an offset is read in the station's zone.

    \b
    Example:
      station-deploy reject ph --from 2026-05-01 --until 2026-05-04T10:00 --note "fouled" --station river-07
    """
    _run("rejection", typed, folder, broker, dispatch)


dip = new_app(
    """Record a tape reading on a station, and compare it with the sensor. With no value, list the dips.

    A time without an offset is read in the station's zone.

    \b
    Example:
      station-deploy dip depth 12.78 --time 2026-05-01T10:10 --station spring-01
    """,
    runs_alone=True,
)


@dip.callback(context_settings=TAKES_NEGATIVE_NUMBERS, subcommand_metavar="")
@signs
@dips
def _dip(folder: _Copies = None, *, typed: Typed, broker: Broker, dispatch: Dispatch) -> None:
    _run("dip", typed, folder, broker, dispatch)


def _run(kind: "Kind", typed: Typed, folder: Path | None, broker: Broker, dispatch: Dispatch) -> None:
    from station_deploy.cli.session import report, session
    from station_deploy.command_client import Result, just

    if typed.undo is None and not (typed.channel and typed.start):
        _list(kind, typed.channel, folder, broker, dispatch)
        return
    if (typed.undo is not None or kind == "dip") and len(dispatch.stations or ()) != 1:
        what = "A dip is taken at" if kind == "dip" else "An edit's number belongs to"
        raise InputError(f"{what} one station. Name it with --station ID.")
    if folder and dispatch.stations and typed.undo is not None and typed.undo < 0:
        _undo_lost(kind, typed.undo, typed, _copy_in(folder, dispatch.stations[0]), dispatch)
        return
    typed_ms, times = now_ms(), [text for text in (typed.start, typed.until) if text]
    made_ms = None if typed.undo is None or not folder else _made_ms(kind, typed.undo, folder, dispatch)

    # Mistakes are told before the broker is asked for the stations' zones. In the zone that is furthest ahead, a time
    # that is past anywhere is past. One with an offset and one without can be compared only in the true zone.
    if len({has_offset(text) for text in times}) < 2:
        _action(kind, typed, typed_ms, _FURTHEST_AHEAD, made_ms)

    with session(broker, dispatch) as fleet:
        errands, unsent = {}, []
        for station in fleet.stations:
            try:
                zone = zone_for(times, fleet.reports.get(station))
            except StationError as error:
                unsent.append(Result(station, "", "failed", str(error)))
            else:
                errands[station, ""] = just(_action(kind, typed, typed_ms, zone, made_ms))
        report(chain(unsent, fleet.client.run(errands)), fleet, dispatch)


def _action(kind: "Kind", typed: Typed, typed_ms: int, zone: tzinfo, made_ms: int | None) -> "AnyEdit":
    from station_deploy import edit_actions

    signed = edit_actions.Signed(typed.by, typed.note)
    if typed.undo is not None and kind != "dip":
        return edit_actions.undo(signed, kind, typed.undo, typed.channel, made_ms)
    assert typed.channel and typed.start
    start_ms = instant_on_record(typed.start, zone, typed_ms)
    stop_ms = instant_on_record(typed.until, zone, typed_ms) if typed.until else None
    if kind == "correction":
        return edit_actions.correct(signed, typed.channel, start_ms, stop_ms, typed.offset, typed.drift)
    if kind == "rejection":
        return edit_actions.reject(signed, typed.channel, start_ms, stop_ms, typed_ms)
    if start_ms > typed_ms + SKEW_MS:
        raise InputError(f"--time {iso(start_ms, zone)} is in the future.")
    return edit_actions.dip(signed, typed.channel, start_ms, typed.value, typed.top, depth=typed.depth)


def _undo_lost(kind: "Kind", number: int, typed: Typed, copy: Path, dispatch: Dispatch) -> None:
    """A negative number is that of an edit that only the copy has, so the station is not asked."""
    from station_deploy.replica import Replica

    said = Replica(copy, copy.stem).undo_lost(kind, number, typed.channel, typed.by, typed.note)
    if dispatch.as_json:
        print_json([{"station": copy.stem, "subject": "", "state": "done", "message": said}])
    else:
        print(printable(said))


def _copy_in(folder: Path, station: str) -> Path:
    if not (path := folder / f"{station}.db").exists():
        raise InputError(f"{path} is not there. `station-deploy pull --out {folder}` fetches it.")
    return path


def _made_ms(kind: "Kind", number: int, folder: Path, dispatch: Dispatch) -> int | None:
    """When the edit of this number in the office's copy was made, by which the station tells it from any other."""
    [(station, (edits, _))] = _from_copies(folder, dispatch).items()
    for edit in edits:
        if (edit.kind, edit.id) == (kind, number):
            return edit.made_ms
    raise InputError(f"{folder}: the copy of {station} has no {kind} {number}. Pull first, or leave out --folder.")


def _list(kind: "Kind", channel: str | None, folder: Path | None, broker: Broker, dispatch: Dispatch) -> None:
    lists, complete = (_from_copies(folder, dispatch), True) if folder else _from_stations(kind, broker, dispatch)
    headings = ("Station", *HEADINGS[kind])
    rows = [
        (station, *row_of(edit, zone))
        for station, (edits, zone) in sorted(lists.items())
        for edit in listed(edits, kind, channel)
    ]
    if dispatch.as_json:
        print_json([dict(zip(map(str.lower, headings), row, strict=True)) for row in rows])
    elif rows:
        print_table(headings, rows)
    elif complete:
        print(NONE_YET[kind] if channel is None else f"There is no {kind} of '{channel}'.")
    if not complete:
        raise typer.Exit(1)


def _from_copies(folder: Path, dispatch: Dispatch) -> _Lists:
    from station_agent.store.database import snapshot
    from station_agent.store.edit_log import edits
    from station_agent.store.state import OWNER

    stations = [path.stem for path in folder.glob("*.db")] if dispatch.every_station else dispatch.stations
    if not stations:
        raise InputError(f"Name a station with --station ID, or with --all every one that has a copy in {folder}.")
    lists = {}
    for station in stations:
        with snapshot(_copy_in(folder, station)) as db:
            lists[station] = edits(db), parse_zone(OWNER.read(db).timezone)
    return lists


def _from_stations(kind: "Kind", broker: Broker, dispatch: Dispatch) -> tuple[_Lists, bool]:
    """The lists of the stations that answer, and whether all did."""
    from station_agent.remote.protocol import ListEdits
    from station_agent.store.edit_log import Edit
    from station_deploy.cli.session import session
    from station_deploy.command_client import Order

    def errand(station: str, zone_name: str | None) -> "Errand":
        reply = (yield Order(ListEdits(kind=kind), reply_wanted=True)).reply
        try:
            edits, zone = msgspec.msgpack.decode(reply or b"", type=list[Edit]), parse_zone(zone_name or "UTC")
            for edit in edits:
                row_of(edit, zone)
        except (ValueError, OverflowError, RecursionError):
            raise StationError("Its list did not arrive whole, or cannot be read.") from None
        lists[station] = edits, zone
        return ""

    lists: _Lists = {}
    with session(broker, dispatch) as fleet:
        zones = {station: report.timezone for station, report in fleet.reports.items()}
        errands = {(station, ""): errand(station, zones.get(station)) for station in fleet.stations}
        for result in fleet.client.run(errands, at_once=_AT_ONCE):
            if result.state != "done":
                note(printable(f"{result.station}: {result.message} --folder lists from a pulled copy."))
    return lists, len(lists) == len(errands)
