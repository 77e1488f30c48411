"""The zones that files state, and wall-clock times placed in a zone that has summer time."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import chain, pairwise
from zoneinfo import available_timezones

from msgspec import Struct, field

from station_agent.errors import InputError
from station_agent.times import parse_zone

# Abbreviations that name several zones, and the offsets that each may mean.
_AMBIGUOUS = {"cst": (-6, 8), "ist": (5.5, 1, 2), "ast": (-4, 3)}
_ABBREVIATIONS = {
    "utc": 0, "ut": 0, "gmt": 0, "z": 0, "awst": 8, "acst": 9.5, "acdt": 10.5, "sast": 2, "hkt": 8, "sgt": 8,
    "wet": 0, "bst": 1, "cet": 1, "met": 1, "mez": 1, "met/cet": 1, "cest": 2, "mesz": 2,
    "eet": 2, "eest": 3, "北京时间": 8, "bjt": 8, "china standard time": 8, "中国标准时间": 8, "jst": 9, "kst": 9,
    "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "adt": -3, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7,
    "pdt": -7, "pst": -8, "akdt": -8, "akst": -9, "hst": -10,
}  # fmt: skip
_WITH_SUMMER_TIME = {
    "edt/est": "America/New_York",
    "cdt/cst": "America/Chicago",
    "mdt/mst": "America/Denver",
    "pdt/pst": "America/Los_Angeles",
    "bst/gmt": "Europe/London",
    "cest/cet": "Europe/Berlin",
}
_OFFSET = re.compile(r"(?:(?:utc|gmt) ?(?=[+-]))?([+-]|(?=\d\d:\d\d:00)) ?(\d\d?)(?::?([0-5]\d))?(?::00)?")


class RowOrder(Struct):
    """What the rows so far say about which of the two repeated hours the next one is in."""

    trend: int = 0  # steps forward in time, less steps back
    # By series: its first and last times in the repeated hour, and whether the clock has jumped yet.
    repeats: dict[str, tuple[datetime, datetime, bool]] = field(default_factory=dict)


def known_zone(name: str) -> tzinfo | None:
    """The zone of an abbreviation, an offset or a region's name. None unless the name settles the offset."""
    plain = name.strip().lower()
    if plain in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[plain]))
    if (found := _OFFSET.fullmatch(plain)) and int(found[2]) <= 14:
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    region = _WITH_SUMMER_TIME.get("/".join(sorted(plain.split("/"))), name.strip())
    try:
        return parse_zone(region) if re.fullmatch(r"[A-Z][a-z]+(?:/[\w+-]+)+", region) else None
    except InputError:
        return None


def zone_among(text: str) -> tzinfo | None:
    """The zone in a phrase such as "Eastern Standard Time (EST)". None unless all that it names agree."""
    if zone := known_zone(text):
        return zone
    if re.match(r"\((?:UTC|GMT)[^)]*\) *\w", text):  # Windows' name, which does not say whether summer time applied
        return None
    names = re.findall(
        r"(?:UTC|GMT) ?[+-] ?\d[\d:]*|[A-Z][a-z]+(?:/[\w+-]+)+|\b[A-Z]{2,4}(?:/[A-Z]{3,4})?\b|北京时间", text
    )
    found = {zone for name in names if (zone := known_zone(name))}
    local = re.search(r"(?i)\b(?:local|daylight|summer|dst)\b", text) and found == {UTC}
    return found.pop() if len(found) == 1 and not local else None


def meaning_near(name: str, near: tzinfo) -> tzinfo | None:
    """What an ambiguous abbreviation such as CST means at a place whose own zone is `near`."""
    own = {near.utcoffset(datetime(2024, month, 1)) for month in (1, 7)}
    offsets = (timedelta(hours=hours) for hours in _AMBIGUOUS.get(name.strip().lower(), ()))
    return next((timezone(offset) for offset in offsets if offset in own), None)


def region_of(times: Sequence[datetime], likely: str | None) -> tzinfo | None:
    """The zone of times that each state their offset. Where that changes with the season, it is a region's.

    In the first row's offset alone, the midnights of the other season would fall on the wrong day.
    """
    first = times[0].tzinfo
    if not isinstance(first, timezone) or all(moment.tzinfo == first for moment in times):
        return first
    changes = [each for pair in pairwise(times) if pair[0].tzinfo != pair[1].tzinfo for each in pair]
    telling = [moment for moment in (*changes[:400], *times[:: len(times) // 400 + 1]) if moment.tzinfo]
    for zone in map(parse_zone, chain([likely] if likely else [], sorted(available_timezones()))):
        if all(moment.astimezone(zone).utcoffset() == moment.utcoffset() for moment in telling):
            return zone
    return first


def place(
    times: Sequence[datetime | None], zone: tzinfo, naming: Sequence[Sequence[str]], order: RowOrder
) -> list[datetime | None]:
    """Give zoneless times a zone. One that the clocks skipped becomes None. `naming` columns tell series apart."""
    combine = datetime.combine  # several times quicker than replace()
    placed = [moment if not moment or moment.tzinfo else combine(moment, moment.time(), zone) for moment in times]
    if isinstance(zone, timezone):
        return placed
    zoneless = [moment for moment in times if moment and not moment.tzinfo]
    order.trend += sum((after > before) - (after < before) for before, after in pairwise(zoneless[:500]))
    changes = {day for day in set(map(datetime.date, zoneless)) if _clocks_change(day, zone)}
    for row, moment in enumerate(times if changes else ()):
        if moment and not moment.tzinfo and moment.date() in changes:
            placed[row] = _near_change(moment, zone, "\t".join(column[row] for column in naming), order)
    return placed


def _clocks_change(day: date, zone: tzinfo) -> bool:
    end = datetime.combine(day, time.max.replace(fold=1))
    return zone.utcoffset(datetime.combine(day, time.min)) != zone.utcoffset(end)


def _near_change(moment: datetime, zone: tzinfo, series: str, order: RowOrder) -> datetime | None:
    before, after = (zone.utcoffset(moment.replace(fold=fold)) or timedelta() for fold in (0, 1))
    if before < after and moment.time() != time.min:  # a bare date stands even where midnight is skipped
        return None
    if before <= after:
        order.repeats.pop(series, None)
        return moment.replace(tzinfo=zone)
    newest_first = order.trend < 0
    first, last, jumped = order.repeats.get(series, (moment, None, False))
    if last is None or last.date() != moment.date():
        first, jumped = moment, False
    else:
        jumped = jumped or (moment > last if newest_first else moment < last) or moment == last == first
    order.repeats[series] = (first, moment, jumped)
    # A fixed offset, because Python counts the two 02:30s of one zone as equal.
    return moment.replace(tzinfo=timezone(after if jumped != newest_first else before))
