"""Hours, days, months and years as consecutive integers, so that a series is an array without holes.

Wherever a `date` names a period, an hour is a zoneless `datetime` on the model's clock: see `hours`.
"""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from station_agent.errors import InputError
from station_agent.models.manifest import Period

PER_YEAR: dict[Period, float] = {"hour": 8765.82, "day": 365.2425, "month": 12, "year": 1}
LONGEST_HORIZONS: dict[Period, int] = {"hour": 72, "day": 30, "month": 30, "year": 30}
LONGEST_HORIZON = max(LONGEST_HORIZONS.values())
LONGEST_RECORD_YEARS = 200


def ordinal(day: date, period: Period) -> int:
    """The number of the period that holds `day`."""
    if period == "hour":
        return 24 * day.toordinal() + (day.hour if isinstance(day, datetime) else 0)
    if period == "day":
        return day.toordinal()
    return day.year * 12 + day.month - 1 if period == "month" else day.year


def first_day(number: int, period: Period) -> date:
    if period == "hour":
        return datetime.fromordinal(number // 24).replace(hour=number % 24)
    if period == "day":
        return date.fromordinal(number)
    return date(number // 12, number % 12 + 1, 1) if period == "month" else date(number, 1, 1)


def last_day(day: date, period: Period) -> date:
    """The last date of the period that holds `day`."""
    return first_day(ordinal(day, period) + 1, period) - timedelta(days=1)


def days_in(number: int, period: Period) -> int:
    return (first_day(number + 1, period) - first_day(number, period)).days


def parse_day(text: str, option: str) -> date:
    """A date typed on the command line. A month or a year means its first day."""
    if found := re.fullmatch(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ]00:00(?::00)?)?)?)?", text.strip()):
        with suppress(ValueError):
            return date(*(int(part or 1) for part in found.groups()))
    raise InputError(f"{option}: '{text}' is not a date. Write it like 2024-05-01.")


def parse_period(text: str, option: str, period: Period | None) -> date:
    """A date typed on the command line or, for a model of hours, a time."""
    if period == "hour" and ":" in text:
        try:
            return datetime.fromisoformat(text.strip())
        except ValueError:
            raise InputError(f"{option}: '{text}' is not a time. Write it like 2024-05-01T08:00.") from None
    return parse_day(text, option)


def counted(count: int, period: Period) -> str:
    return f"{count:,} {period}{'' if count == 1 else 's'}"
