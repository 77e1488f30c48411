"""The commands for corrections, rejections and dips, checked as far as the office can.

A station that is offline might refuse one only days later. Every time in them is fixed, so one that waits still does
what was meant.
"""

import secrets
from typing import Literal, TypedDict

from msgspec import Struct

from station_agent.commands.corrections import check_correction
from station_agent.commands.rejections import rejection_end_ms
from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.remote.protocol import LONGEST_AUTHOR, LONGEST_NOTE, Correct, Dip, Reject, Undo


class _Common(TypedDict):
    key: str
    by: str
    note: str


class Signed(Struct, frozen=True):
    """Who makes an edit, and why."""

    by: str
    note: str

    def fields(self) -> _Common:
        if len(self.by) > LONGEST_AUTHOR or len(self.note) > LONGEST_NOTE:
            raise InputError(
                Text(
                    f"A name may have {LONGEST_AUTHOR} characters, and a note {LONGEST_NOTE:,}. Shorten it.",
                    f"姓名至多 {LONGEST_AUTHOR} 个字符，原因至多 {LONGEST_NOTE} 个字符。",
                )
            )
        return {"key": secrets.token_hex(16), "by": self.by, "note": self.note}


def correct(signed: Signed, channel: str, start_ms: int, stop_ms: int | None, offset: float, drift: float) -> Correct:
    check_correction(start_ms, stop_ms, offset, drift)
    return Correct(**signed.fields(), channel=channel, start_ms=start_ms, stop_ms=stop_ms, offset=offset, drift=drift)


def reject(signed: Signed, channel: str, start_ms: int, stop_ms: int | None, typed_ms: int) -> Reject:
    """It ends when it was typed at the latest, so it never covers readings that nobody had seen."""
    stop_ms = rejection_end_ms(start_ms, stop_ms, signed.note, typed_ms)
    return Reject(**signed.fields(), channel=channel, start_ms=start_ms, stop_ms=stop_ms)


def dip(signed: Signed, channel: str, time_ms: int, value: float, top: float | None, *, depth: bool) -> Dip:
    return Dip(**signed.fields(), channel=channel, time_ms=time_ms, value=value, depth=depth, top=top)


def undo(
    signed: Signed, kind: Literal["correction", "rejection"], number: int, channel: str | None, made_ms: int | None
) -> Undo:
    if number < 0:
        raise InputError(
            f"The station lost this {kind} in a restore. To take it back in the office's copy, give --folder."
        )
    return Undo(**signed.fields(), kind=kind, id=number, channel=channel, made_ms=made_ms)
