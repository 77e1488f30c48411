"""What a reading is, from the source to the store."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# A reading's status is one integer. The low four bits are its QARTOD flag.
GOOD = 1
NOT_EVALUATED = 2
SUSPECT = 3
FAIL = 4
MISSING = 9
FLAG_BITS = 0x0F
FLAG_WORDS = {GOOD: "good", NOT_EVALUATED: "not evaluated", SUSPECT: "suspect", FAIL: "failed", MISSING: "missing"}

# The next two bits qualify the value: it is a detection limit, a range limit, or absent because nothing was detected.
BELOW = 0x10
ABOVE = 0x20
NOT_DETECTED = 0x30
QUALIFIER_BITS = 0x30
QUALIFIERS = {0: "", BELOW: "<", ABOVE: ">", NOT_DETECTED: "ND"}

TIME_UNVERIFIED = 0x40  # stamped by a clock that may have been wrong; the commonest mark, so it fits in one byte
ESTIMATED = 0x80  # computed by a model, not measured
MAINTENANCE = 0x100  # the instrument, or an operator, said it was being serviced
WHOLE_DAY = 0x200  # a row of a daily table: the value of the date it bears, not of that midnight
MARKS = {ESTIMATED: "estimated", TIME_UNVERIFIED: "time_unverified", MAINTENANCE: "maintenance", WHOLE_DAY: "whole_day"}

Words = Annotated[str, Meta(max_length=500)]  # a user's own text that every message repeats

Aggregate = Literal["mean", "sum", "last"]

# A number as the sensor gave it, a status word, or None where the sensor answered that it has no value.
RawValue = float | str | None


class Sample(Struct, gc=False):
    """What one source delivered for one moment, before calibration."""

    source: str
    time_ms: int
    values: dict[str, RawValue]  # by point name; a point that was not heard from is left out
    device_time: bool = False  # False when the station's clock stamped it
    status: int = 0  # bits that all its readings get


class Reading(Struct, array_like=True, gc=False):
    """One stored value of one channel."""

    time_ms: int
    value: float | None
    status: int


def marks_of(status: int) -> list[str]:
    """All that a status says besides its flag, in words."""
    qualifier = QUALIFIERS[status & QUALIFIER_BITS]
    return [qualifier] * bool(qualifier) + [mark for bit, mark in MARKS.items() if status & bit]


def usable(status: int) -> bool:
    """Whether a reading says something about the water, so that alerts, grades and forecasts may use it."""
    return status & FLAG_BITS <= SUSPECT and not status & MAINTENANCE
