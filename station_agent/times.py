"""Durations, zones and instants as users write and read them. Instants are UTC milliseconds everywhere else."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, sub
from zoneinfo import ZoneInfo

from station_agent.errors import InputError

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
END_OF_TIME_MS = 2**62
BEGINNING_MS = -END_OF_TIME_MS

# The years 1800 to 2200, within which a typed time may go on record.
EARLIEST_TYPED_MS, LATEST_TYPED_MS = -5_364_662_400_000, 7_258_118_400_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_MS = timedelta(milliseconds=1)
_UNIT_MS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS, "ms": 1}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smhd])\s*"
_LONGEST_MS = 100 * 366 * DAY_MS


class Duration:
    """A length of time, written 30s, 15m, 6h, 2d or 1h30m."""

    __slots__ = ("ms",)

    def __init__(self, ms: int) -> None:
        self.ms = ms

    @classmethod
    def parse(cls, text: str) -> "Duration":
        spelled = text.strip().lower()
        if re.fullmatch(f"(?:{_DURATION_PART})+", spelled):
            ms = round(sum(float(number) * _UNIT_MS[unit] for number, unit in re.findall(_DURATION_PART, spelled)))
            if ms <= _LONGEST_MS:
                return cls(ms)
        raise InputError(f"'{text}' is not a duration. Write it like 30s, 15m, 6h or 2d.")

    @property
    def seconds(self) -> float:
        return self.ms / SECOND_MS

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and other.ms == self.ms

    def __hash__(self) -> int:
        return hash(self.ms)

    def __repr__(self) -> str:
        unit = next(unit for unit, size in _UNIT_MS.items() if self.ms % size == 0)
        return f"{self.ms // _UNIT_MS[unit]}{unit}" if self.ms else "0s"


def rough_age(ms: float) -> str:
    """A span rounded for reading: 45s, 12m, 3h, 9d."""
    unit = next((unit for unit in "dhm" if ms >= 2 * _UNIT_MS[unit]), "s")
    return f"{max(0, round(ms / _UNIT_MS[unit]))}{unit}"


@lru_cache(32)
def parse_zone(name: str) -> tzinfo:
    """An IANA name such as Asia/Shanghai, or a fixed offset such as +08:00 or UTC-5."""
    if fixed := re.fullmatch(r"(?:UTC|GMT)?\s*([+-])([01]?\d)(?::?([0-5]\d))?", name.strip(), re.IGNORECASE):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(-offset if fixed[1] == "-" else offset)
    try:
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"'{name}' is not a time zone. Write a name like Asia/Shanghai or an offset like +08:00."
        ) from None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


def to_ms(moment: datetime) -> int:
    """`moment` must carry a zone."""
    return (moment - _EPOCH) // _ONE_MS


def all_to_ms(moments: Sequence[datetime]) -> list[int]:
    """`to_ms` of each. It is three times as fast where they share a zone and an offset, which is then added once."""
    zones = set(map(attrgetter("tzinfo"), moments))
    if len(zones) != 1 or len(set(map(zones.pop().utcoffset, moments))) != 1:
        return list(map(to_ms, moments))
    start = moments[0].replace(microsecond=0)
    start_ms, steps = to_ms(start), map(sub, moments, repeat(start))
    return [start_ms + step.days * DAY_MS + step.seconds * SECOND_MS + step.microseconds // 1000 for step in steps]


def from_ms(time_ms: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + time_ms * _ONE_MS).astimezone(zone)


def iso(time_ms: int, zone: tzinfo = UTC) -> str:
    """ISO 8601 with an offset, and milliseconds only where there are some."""
    return from_ms(time_ms, zone).isoformat(timespec="milliseconds" if time_ms % SECOND_MS else "seconds")


def parse_instant(text: str, zone: tzinfo) -> int:
    """A date or time typed on the command line, or `now`; without an offset it is in `zone`."""
    if text.strip().lower() == "now":
        return now_ms()
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"'{text}' is not a time. Write it like 2026-05-01 or 2026-05-01T08:30.") from None
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def instant_on_record(text: str, zone: tzinfo, typed_ms: int) -> int:
    """As `parse_instant`, for a time that goes on record, where a mistyped year would stay. `now` is `typed_ms`."""
    if text.strip().lower() == "now":
        return typed_ms // SECOND_MS * SECOND_MS
    if not EARLIEST_TYPED_MS <= (time_ms := parse_instant(text, zone)) < LATEST_TYPED_MS:
        raise InputError(f"'{text}' is too far from now. Check the year.")
    return time_ms
