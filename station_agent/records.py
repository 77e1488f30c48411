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
SPIKE = 0x400  # a lone peak or dropout: suspect, and seen by the rules, but no part of a day's value
TIME_GUESSED = 0x800  # it waited at a broker without a time of its own, so it is older than its stamp
REJECTED = 0x1000  # an operator said that it is wrong
OUTDATED = 0x2000  # in the office's copy: derived before a correction, and deleted on the station before it was pulled
MARKS = {
    ESTIMATED: "estimated",
    TIME_UNVERIFIED: "time_unverified",
    MAINTENANCE: "maintenance",
    WHOLE_DAY: "whole_day",
    SPIKE: "spike",
    TIME_GUESSED: "time_guessed",
    REJECTED: "rejected",
    OUTDATED: "outdated",
}

# The one definition of "usable": a flag no worse than this, and none of these marks. The store's SQL is built from it.
WORST_USABLE = SUSPECT
SET_ASIDE = MAINTENANCE | REJECTED | OUTDATED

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
    retained: bool = False  # the broker kept its message from before the subscription, so it may be of any age


class Reading(Struct, array_like=True, gc=False):
    """One stored value of one channel."""

    time_ms: int
    value: float | None
    status: int


def marks_of(status: int) -> list[str]:
    """All that a status says besides its flag, in words."""
    qualifier = QUALIFIERS[status & QUALIFIER_BITS]
    return ([qualifier] if qualifier else []) + [mark for bit, mark in MARKS.items() if status & bit]


def usable(status: int) -> bool:
    """Whether a reading says something about the water, so that alerts, grades and forecasts may use it."""
    return status & FLAG_BITS <= WORST_USABLE and not status & SET_ASIDE


def shown_flag(status: int) -> int:
    """The flag that users are given. It is under 4 exactly when the reading is usable."""
    return status & FLAG_BITS if usable(status) else max(status & FLAG_BITS, FAIL)
