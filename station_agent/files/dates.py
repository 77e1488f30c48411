"""Dates and clock times as people and loggers write them. The order of day and month is proved, never guessed."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Literal, cast

from station_agent.files.zones import known_zone

Order = Literal["day first", "month first", "year first"]

_MONTHS = {
    name: number
    for number, names in enumerate(
        ["jan", "feb", "mar mär mrt", "apr", "may mai mei", "jun", "jul", "aug", "sep", "oct okt", "nov", "dec dez"], 1
    )
    for name in names.split()
}
_HALF_DAY = r"[ap]\.? ?m\.?|[fe]m|上午|下午"
_CLOCK_START = re.compile(
    r"(?:^|[ T_,]|(?<=日))(?=(?:[上下]午 ?)?\d\d?(?:[:：时点]|h\d\d| ?[APap][Mm]$))|(?<=\d)T(?=\d)"
)
_OTHER_STAMP = re.compile(  # 20240305 0830, and the clock time before the date
    r"(?P<digits>\d{8})[ _](?P<hhmm>\d{4}(?:\d\d)?)|(?P<clock>\d\d?:[\d:]+(?: ?[APap][Mm])?),? +(?P<day>\d+[-/.].+)"
)
_CLOCK = re.compile(
    rf"(?P<before>[上下]午)? ?(?P<h>\d\d?)(?:[:时点h]?(?:(?P<m>\d\d)[:分]?(?:(?P<s>\d\d(?:[.,]\d+)?)秒?)?)?)"
    rf" ?(?P<after>{_HALF_DAY})? ?(?P<zone>(?:utc|gmt)?[+-]\d\d?:?(?:\d\d)?|[a-z]{{1,5}})?",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4}) ?(?:[-/.年] ?(\d\d?) ?(?:[-/.月] ?(?:(\d\d?) ?[日号.]?)?)?|年|\.0)?")
_DIGITS_ONLY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:\.0)?")
_YEAR_LAST = re.compile(r"\s*(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\.?\s*")
_MONTH_YEAR = re.compile(r"(\d\d?)[-/](\d{4})")
_WITH_MONTH_NAME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:(\d{1,4})(?:st|nd|rd|th|\.)?[ /-]?)?([a-zä]{3})[a-z]{0,6}\.?"
    r"[ /-]?(\d{1,4})(?:st|nd|rd|th)?(?:,?[ /-](\d{2,4}))?"
)
_BARE_NUMBER = re.compile(r"\s*\d+(?:[.,]\d*)?(?:[eE]\+?\d\d?)?\s*")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1800, 2200)
_YEAR = attrgetter("year")
_LONGEST_STAMP = 60


def split_stamp(text: str) -> tuple[str, str]:
    """The date and the clock time in a cell; either may be empty."""
    found = _CLOCK_START.search(text)
    if found and (start := found.start()):
        return text[:start], text[found.end() :]
    if other := _OTHER_STAMP.fullmatch(text):
        return other["digits"] or other["day"], other["hhmm"] or other["clock"]
    return ("", text[found.end() :]) if found else (text, "")


def is_date(text: str) -> bool:
    """Whether a cell can be nothing but a date. A bare number is one only under a heading that says so."""
    return not _BARE_NUMBER.fullmatch(text[:_LONGEST_STAMP]) and could_be_date(text)


def is_date_in_digits(text: str) -> bool:
    """Whether a number reads as a year, month and day, such as 20240305 or 20240305083000."""
    found = _DIGITS_ONLY.fullmatch(text.strip())
    return bool(found and found[3] and 1 <= int(found[2]) <= 12 and could_be_date(text))


def could_be_date(text: str) -> bool:
    if len(text) > _LONGEST_STAMP:
        return False
    day, clock = split_stamp(text.strip())
    return bool((read_date(day, "day first") or read_date(day, "month first")) and read_clock(clock))


def is_clock(text: str) -> bool:
    day, clock = split_stamp(text.strip())
    return bool(clock and not day and read_clock(clock))


def read_date(text: str, order: Order | None) -> datetime | None:
    plain = unicodedata.normalize("NFKC", text[: _LONGEST_STAMP + 1]).lower().strip(" ,\t")
    try:
        moment = _read_date(plain, order)
    except (ValueError, OverflowError):
        return None
    return moment if moment and moment.year in _YEARS else None


def _read_date(text: str, order: Order | None) -> datetime | None:
    if found := _YEAR_LAST.fullmatch(text):
        a, b, c = map(int, found.groups())
        if order is None and a != b:
            return None
        year, month, day = (a, b, c) if order == "year first" else (c, a, b) if order == "month first" else (c, b, a)
        return datetime(_full_year(year), month, day)
    if found := _YEAR_FIRST.fullmatch(text):
        return datetime(int(found[1]), int(found[2] or 1), int(found[3] or 1))
    if found := _MONTH_YEAR.fullmatch(text):
        return datetime(int(found[2]), int(found[1]), 1)
    if _BARE_NUMBER.fullmatch(text):
        return _read_number(text)
    if (found := _WITH_MONTH_NAME.fullmatch(text)) and found[2] in _MONTHS:
        numbers = [int(number) for number in (found[1], found[3], found[4]) if number]
        if len(numbers) == 1:
            return datetime(numbers[0], _MONTHS[found[2]], 1)
        day, year = reversed(numbers) if numbers[0] > 31 else numbers
        return datetime(_full_year(year), _MONTHS[found[2]], day)
    return None


def _read_number(text: str) -> datetime | None:
    """The time that a number means: 20240131, a spreadsheet's count of days, or Unix seconds or milliseconds."""
    if (found := _DIGITS_ONLY.fullmatch(text)) and 1 <= int(found[2]) <= 12:
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups())
        return datetime(year, month, day if found[3] else 1) + timedelta(hours=hour, minutes=minute, seconds=second)
    if text.startswith("0"):  # 031421 is a date without its separators, or a clock time
        return None
    number = float(text.replace(",", "."))
    if 10_000 <= number < 80_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * 86400))
    if 1e8 <= number < 5e9 or 1e11 <= number < 5e12:
        return _UNIX_EPOCH + timedelta(milliseconds=round(number * 1000 if number < 5e9 else number))
    return None


def from_digits(text: str, layout: str) -> str:
    """A date without separators, such as 031421 in the layout "mmddyy", as ISO 8601. Other text is left as it is."""
    if not (text.isdecimal() and len(layout) - 1 <= len(text) <= len(layout)):
        return text
    digits = text.zfill(len(layout))  # a spreadsheet drops a leading zero
    year, month, day = (digits[layout.index(letter) : layout.rindex(letter) + 1] for letter in "ymd")
    return f"{_full_year(int(year))}-{month}-{day}"


def from_day_of_year(year: str, day: str) -> str:
    """As ISO 8601, or as they are written if the year has no such day."""
    if year.isdecimal() and day.isdecimal() and len(year) == 4 and len(day) <= 3 and int(year) in _YEARS:
        moment = datetime(int(year), 1, 1) + timedelta(days=int(day) - 1)
        if moment.year == int(year):
            return moment.date().isoformat()
    return f"day {day} of {year}"


def _full_year(year: int) -> int:
    return year if year >= 100 else year + (1900 if year >= 69 else 2000)


@lru_cache(maxsize=2048)  # every minute of a day
def read_clock(text: str) -> tuple[timedelta, tzinfo | None] | None:
    """The time since midnight and the zone written after it. Also 830, and a spreadsheet's fraction of a day."""
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    if re.fullmatch(r"(?:0[.,]\d+)?", plain):
        return timedelta(seconds=round(float(plain.replace(",", ".") or 0) * 86400)), None
    found = _CLOCK.fullmatch(plain)
    if not found:
        return None
    hour, minute, second = int(found["h"]), int(found["m"] or 0), float((found["s"] or "0").replace(",", "."))
    if (half := (found["before"] or found["after"] or "").lower()) and hour <= 12:
        hour = hour % 12 + (12 if half[0] in "pe下" else 0)
    zone = known_zone(found["zone"]) if found["zone"] else None
    since_midnight = timedelta(seconds=hour * 3600 + minute * 60 + second)
    if minute > 59 or second >= 60 or since_midnight.total_seconds() > 86400 or (found["zone"] and not zone):
        return None
    return since_midnight, zone


def needs_order(days: Iterable[str]) -> str | None:
    """The first date that cannot be read without knowing the order."""
    return next((day for day in days if (found := _YEAR_LAST.fullmatch(day)) and int(found[1]) != int(found[2])), None)


def proofs(days: Iterable[str]) -> dict[Order, str]:
    """For each order, the first date that can be read in that order and not in the other."""
    proved: dict[Order, str] = {}
    for day in dict.fromkeys(days):
        if _YEAR_LAST.fullmatch(day) and not (read_date(day, "day first") and read_date(day, "month first")):
            order: Order = "day first" if read_date(day, "day first") else "month first"
            if read_date(day, order):
                proved.setdefault(order, day)
    return proved


def _three_parts(days: Iterable[str]) -> list[tuple[str, ...]]:
    return [found.groups() for day in dict.fromkeys(days) if (found := _YEAR_LAST.fullmatch(day))]


def could_be_year_first(days: Iterable[str]) -> bool:
    return all(len(c) == 2 == len(a) and read_date(f"{a}/{b}/{c}", "year first") for a, b, c in _three_parts(days))


def last_part_runs_fastest(days: Iterable[str]) -> bool:
    """Whether dates such as 24/03/01, 24/03/02 look year first: read otherwise, they are whole years apart."""
    parts = _three_parts(days)
    whole_years = sum(before[:2] == after[:2] for before, after in pairwise(parts))
    return whole_years > 0 and 2 * whole_years >= len(parts) - 1


def read_iso(days: Sequence[str], clocks: Sequence[str] | None) -> list[datetime | None] | None:
    """Read times the quick way. None unless every row is ISO 8601."""
    stamps = days if clocks is None else map(" ".join, zip(days, clocks, strict=True))
    if days[0][4:5] != "-" or (clocks and ":" not in clocks[0]):
        return None
    try:
        moments = list(map(datetime.fromisoformat, stamps))
    except ValueError:
        return None
    return cast(list[datetime | None], moments) if all(year in _YEARS for year in set(map(_YEAR, moments))) else None


def read_stamps(days: Sequence[str], clocks: Sequence[str], order: Order | None) -> list[datetime | None]:
    dates = {text: read_date(text, order) for text in set(days)}
    times = {text: read_clock(text) for text in set(clocks)}
    return [
        (day + clock[0] if clock[1] is None else (day + clock[0]).replace(tzinfo=clock[1])) if day and clock else None
        for day, clock in zip(map(dates.get, days), map(times.get, clocks), strict=True)
    ]
