"""Days, months and years as consecutive integers, so that a series is an array without holes."""

import re
from contextlib import suppress
from datetime import date

from station_agent.errors import InputError
from station_agent.models.manifest import Period

PER_YEAR: dict[Period, float] = {"day": 365.2425, "month": 12, "year": 1}
LONGEST_HORIZON = 30  # periods
LONGEST_RECORD_YEARS = 200


def ordinal(day: date, period: Period) -> int:
    """The number of the period that holds `day`."""
    if period == "day":
        return day.toordinal()
    return day.year * 12 + day.month - 1 if period == "month" else day.year


def first_day(number: int, period: Period) -> date:
    if period == "day":
        return date.fromordinal(number)
    return date(number // 12, number % 12 + 1, 1) if period == "month" else date(number, 1, 1)


def days_in(number: int, period: Period) -> int:
    return (first_day(number + 1, period) - first_day(number, period)).days


def parse_day(text: str, option: str) -> date:
    """A date typed on the command line. A month or a year means its first day."""
    if found := re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ]00:00(?::00)?)?)?)?", text.strip()):
        with suppress(ValueError):
            return date(*(int(part or 1) for part in found.groups()))
    raise InputError(f"{option}: '{text}' is not a date. Write it like 2024-05-01.")


def counted(count: int, period: Period) -> str:
    return f"{count:,} {period}{'' if count == 1 else 's'}"
