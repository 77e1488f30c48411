"""The rows above the data: which one holds the headings, and what the others say about units and zone."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from station_agent.files import dates, headings, values, vendors
from station_agent.files.indicators import STATED_BASIS, indicator_key
from station_agent.files.roles import Roles, find_roles
from station_agent.files.table import ReadOptions
from station_agent.files.text import COMMENT, Row
from station_agent.files.zones import known_zone
from station_agent.units import same_unit

_MOST_HEADER_ROWS = 6
_LONGEST_PREAMBLE_LINE = 2000
_STATED_ZONE = r"^(?:# ?)?(?:time ?zone|时区) ?[:：= ] *(.+)"
_ZONE_IN_HEADING = re.compile(
    r"(?:UTC|GMT) ?[+-] ?[\d:]+|(?<=[(\[])[^()\[\]]+|(?<![a-z])(?:utc|gmt)(?![a-z]| ?\d)|\b[A-Z]{3,4}$", re.I
)
_UNIT_IN_TITLE = re.compile(r"(?:单位|units?) ?[:：] ?([mµμu]g/l)(.*)", re.IGNORECASE)
_NOT_CONCENTRATIONS = re.compile(
    r"ph|temp|ec|turbidity|colour|odour|visible|salinity|orp|level|rain|evap|flow|pumping|.*coliform|colony.*|gross.*"
)


class Header(Struct, kw_only=True):
    written: list[str]  # the row of headings, to know it when it comes again
    headings: list[str]  # each different; empty over a column that has none
    names: list[str]
    units: list[str | None]
    roles: Roles
    vendor: str
    zone: str | None  # as the file states it
    order: dates.Order | None  # of day and month, where a date in the preamble proves it


def is_data(cells: Sequence[str]) -> bool:
    """Headings may be numbers, such as well numbers, but then one of them heads the time."""
    if not any(map(values.is_value, cells)):
        return any(map(dates.is_date, cells))
    first = next(cell for cell in cells if cell.strip())
    return any(map(dates.is_date, cells)) or not (headings.is_time(first) and first[-1] != ":")


def known_headings(cells: Sequence[str]) -> int:
    parts = (headings.SITE, headings.PARAMETER, headings.VALUE)
    named = sum(headings.find(part, cells) is not None for part in parts)
    return named + any(map(headings.is_time, cells)) + sum(map(headings.is_indicator, cells))


def read_header(
    above: Sequence[Row], samples: Sequence[list[str]], options: ReadOptions
) -> tuple[Header, range] | None:
    """The header among the rows above some data, and which of those rows it takes up."""
    rows = [[cell.strip() for cell in cells] for _, cells in above]
    preamble = "\n".join(" ".join(filter(None, cells))[:_LONGEST_PREAMBLE_LINE] for cells in rows)
    vendor = vendors.recognise(preamble)
    channels = vendor.channels(preamble) if vendor.channels else []
    if channels and re.search(r"(?i)\[data\]\s*\d*$", preamble):  # the preamble stands in for a row of headings
        split_time = len(samples[0]) > 1 and dates.is_clock(samples[0][1])
        rows.append([*(["Date", "Time"] if split_time else ["Date/time"]), *(name for name, _ in channels)])
    at = _heading_row(_without_closing_comments(rows, samples), samples)
    if at is None:
        return None
    width = max(len(rows[at]), len(samples[0]) if not any(samples[0][len(rows[at]) :]) else 0)
    near = [(cells + [""] * width)[:width] for cells in rows[max(0, at - _MOST_HEADER_ROWS) :]]
    titles, in_rows, used = _combine(near, min(at, _MOST_HEADER_ROWS), vendor)
    stated = {name.lower(): unit for name, unit in channels}
    units = [unit or stated.get(title.lower()) for title, unit in zip(titles, in_rows, strict=True)]
    header = make_header(titles, units, samples, options, preamble, vendor)
    header.written = rows[at]
    return header, range(at, at + used)


def _without_closing_comments(rows: list[list[str]], samples: Sequence[list[str]]) -> list[list[str]]:
    """Comments may stand between the headings and the data, though the headings may also be a comment."""
    end = len(rows)
    while end and COMMENT.match(rows[end - 1][0]) and known_headings(rows[end - 1]) < 2:
        end -= 1
    return rows[:end] if end and len(rows[end - 1]) == len(samples[0]) and known_headings(rows[end - 1]) else rows


def _heading_row(rows: Sequence[list[str]], samples: Sequence[list[str]]) -> int | None:
    filled = max(sum(map(bool, map(str.strip, cells))) for cells in samples)

    def merit(at: int) -> tuple[bool, bool, int, int]:
        names = [cell for cell in dict.fromkeys(rows[at]) if cell and not headings.is_unit(headings.bare_unit(cell))]
        return 2 * len(names) > filled, len(names) > 1 and known_headings(names) > 0, len(names), at

    candidates = [at for at in range(len(rows))[-_MOST_HEADER_ROWS:] if any(rows[at]) and not is_data(rows[at])]
    if not candidates:
        return None
    best = max(candidates, key=merit)
    # Of two full rows of names, the one that heads the time is the row of headings.
    timed = [at for at in candidates if merit(at)[0] and merit(at)[2] > 1 and any(map(headings.is_time, rows[at]))]
    return max(timed, key=lambda at: (known_headings(rows[at]), merit(at))) if timed else best


def _combine(rows: list[list[str]], at: int, vendor: vendors.Vendor) -> tuple[list[str], list[str], int]:
    """Headings and units from the row of headings and its neighbours, and how many rows from it down they take."""
    titles, units = list(rows[at]), [""] * len(rows[at])
    for cells in rows[:at]:
        if headings.find(headings.UNIT, cells[:1]) is not None and sum(map(bool, cells)) > 2:
            units = ["", *cells[1:]]
    if at and sum(map(bool, rows[at - 1])) > 1 and not is_data(rows[at - 1]):
        titles = [title or upper for title, upper in zip(titles, rows[at - 1], strict=True)]
    used = 1
    for cells in rows[at + 1 :]:
        by_vendor = used <= vendor.rows_under_headings and not is_data(cells)
        own = [cell if cell != title else "" for cell, title in zip(cells, titles, strict=True)]
        if vendor.units_under_headings and used == 1 if by_vendor else _is_unit_row(own):
            units = [headings.bare_unit(cell) for cell in own]
        elif not by_vendor and any(map(headings.is_indicator, own)):
            titles = [lower or title for title, lower in zip(titles, own, strict=True)]
        elif not by_vendor:
            break
        used += 1
    return titles, units, used


def _is_unit_row(cells: Sequence[str]) -> bool:
    written = [headings.bare_unit(cell) for cell in cells if cell.strip("-/")]
    labelled = headings.find(headings.UNIT, written[:1]) is not None
    return any(cells) and (labelled or 3 * sum(map(headings.is_unit, written)) >= len(written))


def make_header(
    titles: list[str],
    units: Sequence[str | None],
    samples: Sequence[list[str]],
    options: ReadOptions,
    preamble: str,
    vendor: vendors.Vendor = vendors.TABLE,
) -> Header:
    roles = find_roles(titles, samples, options, vendor)
    shared_unit = _shared_unit(preamble)
    described = [_describe(title, unit, shared_unit, vendor) for title, unit in zip(titles, units, strict=True)]
    seen: Counter[str] = Counter()
    distinct, names = [], []
    for title, (name, _) in zip(titles, described, strict=True):
        seen[title] += 1
        suffix = f" #{seen[title]}" if title and seen[title] > 1 else ""
        distinct.append(title + suffix)
        names.append(name + suffix)
    about_time = [text for at in roles.time_columns() for text in (titles[at], f"({units[at] or ''})")]
    saved_on = re.findall(vendor.saved_on, preamble, re.IGNORECASE | re.MULTILINE) if vendor.saved_on else []
    return Header(
        written=titles,
        headings=distinct,
        names=names,
        units=[unit for _, unit in described],
        roles=roles,
        vendor=vendor.name,
        zone=_stated_zone(about_time, preamble, vendor),
        order=next(iter(dates.proofs(saved_on)), None),
    )


def _shared_unit(preamble: str) -> str | None:
    """The unit that a title gives all concentrations, unless it goes on to name another for some."""
    found = _UNIT_IN_TITLE.search(preamble)
    return found[1] if found and not re.search(r"(?i)g/l|pp[mb]|克", found[2]) else None


def _describe(title: str, unit: str | None, shared_unit: str | None, vendor: vendors.Vendor) -> tuple[str, str | None]:
    if vendor.units_under_headings:
        return _describe_variable(title, unit)
    name, own_unit = headings.split_unit(title, always_bracketed=vendor.units_in_brackets)
    unit = own_unit or (unit if unit and unit.strip("-/") else None)
    if unit is None and (key := indicator_key(name)) and not _NOT_CONCENTRATIONS.fullmatch(key):
        unit = shared_unit
    if unit and STATED_BASIS.search(name):
        return headings.split_unit(f"{name} [{unit}]")
    return name, unit and unit.replace("\ufffdC", "°C")


def _describe_variable(title: str, unit: str | None) -> tuple[str, str | None]:
    """A logger program's name for a variable may end in anything, so that is its unit only if the stated one agrees."""
    stem = title.removesuffix("_Avg")
    name, suffix = headings.split_unit(stem)
    if suffix and (not unit or same_unit(suffix, unit)):
        return name + title.removeprefix(stem), unit or suffix
    return title, unit or None


def _stated_zone(time_headings: Sequence[str], preamble: str, vendor: vendors.Vendor) -> str | None:
    for heading in time_headings:
        for name in _ZONE_IN_HEADING.findall(heading.replace("（", "(").replace("）", ")")):
            if known_zone(name):
                return str(name)
    found = re.findall(vendor.zone or _STATED_ZONE, preamble, re.IGNORECASE | re.MULTILINE)
    return found[-1].strip() if found else None
