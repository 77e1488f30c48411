"""The arguments and options of correct, dip and reject, and their lists, for the station and the office alike."""

import getpass
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated

from msgspec import Struct
from typer import Argument, Option

from station_agent.errors import InputError
from station_agent.terminal.app import takes
from station_agent.times import iso

if TYPE_CHECKING:
    from station_agent.store.edit_log import Edit, Kind

Note = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]
_By = Annotated[str | None, Option(metavar="NAME", help="Who, for the record. [default: your login]")]
_Channel = Annotated[str | None, Argument(metavar="CHANNEL")]

# For a command that is a group of its own. They let a level below the datum be typed as it is: -3.2.
TAKES_NEGATIVE_NUMBERS = {"ignore_unknown_options": True, "allow_interspersed_args": True}

HEADINGS: "dict[Kind, tuple[str, ...]]" = {
    "correction": ("Id", "Channel", "From", "Until", "Offset", "Drift", "Followers", "State", "Note", "By"),
    "rejection": ("Id", "Channels", "From", "Until", "Note", "By"),
    "dip": ("Time", "Channel", "Tape", "Sensor", "Difference", "Note", "By"),
}
NONE_YET: "dict[Kind, str]" = {
    "correction": "There is no correction.",
    "rejection": "No reading has been rejected.",
    "dip": "There is no dip.",
}


class Typed(Struct, frozen=True, kw_only=True):
    """One of the three commands as it was typed. With neither `start` nor `undo`, it asks for the list."""

    channel: str | None
    start: str | None  # of a dip, its time
    until: str | None = None
    undo: int | None = None
    note: str
    by: str
    offset: float = 0.0
    drift: float = 0.0
    value: float = 0.0
    depth: bool = False
    top: float | None = None


def _correction(
    *,
    channel: _Channel = None,
    offset: Annotated[float | None, Option(metavar="AMOUNT", help="Add this, in the channel's unit.")] = None,
    drift: Annotated[
        float | None, Option(metavar="AMOUNT", help="Add an amount that grows from 0 at --from to this at --until.")
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on, or 'now'.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time. [default: for good]")] = None,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a correction back.")] = None,
    note: Note = "",
    by: _By = None,
) -> Typed:
    applying = any(each is not None for each in (offset, drift, start, until))
    if undo is not None and applying:
        raise InputError("--undo takes a correction back whole. Give the new one in a second command.")
    if applying and not (channel and start):
        raise InputError("Say which channel and from when: correct CHANNEL --offset 0.03 --from TIME (or 'now').")
    offset, drift = offset or 0.0, drift or 0.0
    _check_finite(offset, drift)
    return Typed(
        channel=channel, start=start, until=until, undo=undo, note=note, by=author(by), offset=offset, drift=drift
    )


def _rejection(
    *,
    channel: _Channel = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on.")] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Up to, and not including, this time. [default: now]")
    ] = None,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a rejection back.")] = None,
    note: Note = "",
    by: _By = None,
) -> Typed:
    if undo is not None and (start or until):
        raise InputError("--undo takes a rejection back whole. Give the new one in a second command.")
    if undo is None and (start or until or note) and not (channel and start):
        raise InputError('Say which channel, from when and why: reject CHANNEL --from TIME --note "fouled".')
    until = None if until == "now" else until
    return Typed(channel=channel, start=start, until=until, undo=undo, note=note, by=author(by))


def _dip(
    *,
    channel: _Channel = None,
    value: Annotated[float | None, Argument(metavar="VALUE", help="In the channel's unit.")] = None,
    time: Annotated[str | None, Option("--time", metavar="TIME", help="When it was taken. [default: now]")] = None,
    depth: Annotated[
        bool, Option("--depth", help="VALUE is the depth below the measuring point, and CHANNEL an elevation.")
    ] = False,
    top: Annotated[
        float | None,
        Option(metavar="ELEVATION", help="That of the measuring point. [default: the channel's reference]"),
    ] = None,
    note: Note = "",
    by: _By = None,
) -> Typed:
    _check_finite(value or 0, top or 0)
    start = None if value is None else time or "now"
    return Typed(channel=channel, start=start, note=note, by=author(by), value=value or 0.0, depth=depth, top=top)


corrects, rejects, dips = (takes("typed", options) for options in (_correction, _rejection, _dip))


def author(given: str | None) -> str:
    """The name that goes on record. Under sudo, it is that of the person and not of the service's account."""
    with suppress(KeyError, OSError):  # an account without a name, as in a container
        return (given or os.environ.get("SUDO_USER") or getpass.getuser()).strip()
    return ""


def _check_finite(*numbers: float) -> None:
    if not math.isfinite(sum(numbers)):
        raise InputError("Write the amount as an ordinary number, like 0.03.")


def listed(edits: "Iterable[Edit]", kind: "Kind", channel: str | None) -> "list[Edit]":
    """Those that the command lists. An undone correction stays in its list, and an undone rejection does not."""
    own = (each for each in edits if each.kind == kind and each.concerns(channel))
    return [each for each in own if kind != "rejection" or each.undone_ms is None]


def row_of(edit: "Edit", zone: tzinfo) -> tuple[object, ...]:
    """The cells under `HEADINGS`."""
    from station_agent.store.corrections import Dip

    start, stop = iso(edit.start_ms, zone), None if edit.stop_ms is None else iso(edit.stop_ms, zone)
    if edit.kind == "dip":
        difference = Dip(edit.channel, edit.start_ms, edit.value or 0.0, edit.sensor_value, edit.note).difference
        return start, edit.channel, edit.value, edit.sensor_value, difference, edit.note, edit.by
    if edit.kind == "rejection":
        return edit.id, ", ".join([edit.channel, *edit.followers]), start, stop, edit.note, edit.by
    state, followers = "in force" if edit.undone_ms is None else "undone", ", ".join(edit.followers)
    return edit.id, edit.channel, start, stop, edit.offset, edit.drift, followers, state, edit.note, edit.by
