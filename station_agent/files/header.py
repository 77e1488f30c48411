"""The rows above the data: which one holds the headings, and what the others say about units and zone."""

import re
from collections.abc import Sequence
from itertools import compress, pairwise

from msgspec import Struct, field

from station_agent.files import dates, headings, preamble, values, vendors
from station_agent.files.indicators import STATED_BASIS, indicator_key
from station_agent.files.roles import Roles, find_roles
from station_agent.files.table import ReadOptions
from station_agent.files.text import COMMENT, Row
from station_agent.files.zones import known_zone
from station_agent.units import quantity, same_unit

_MOST_HEADER_ROWS = 6
_LONGEST_PREAMBLE_LINE = 2000
_ZONE_IN_HEADING = re.compile(
    r"(?:UTC|GMT) ?[+-] ?[\d:]+|(?<=[(\[])[^()\[\]]+|(?<![a-z])(?:utc|gmt)(?![a-z]| ?\d)|(?<![a-z])[a-z]{3,4}$"
    r"|(?<=time)(?:utc|gmt)$",
    re.I,
)
_TIME_LAYOUT = re.compile(r"(?:[ymdhs]{1,4}[-/.: ]?){2,6}", re.IGNORECASE)  # in a row of units
_UNDER_A_HEADING = re.compile(r"|Mean|Min|Max|Total|Point|Inst|Qual")  # as Hydstra writes them
_QUANTITIES = {"level": "length", "rain": "length", "evap": "length", "flow": "flow", "temp": "temperature"}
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
    headless: bool = False  # the file has no row of headings, so they are "column 1" and so on
    named_above: bool = False  # it is a table of one series, which the preamble names
    site: str | None = None  # as the preamble names it, unless a column does
    metadata_line: int | None = None  # where dated rows above it begin, which were not taken for readings
    no_value: tuple[float, ...] = ()  # the codes that the preamble gives for a gap
    codes: dict[int, dict[str, str]] = field(default_factory=dict)  # by column: cells that the preamble explains


def is_data(cells: Sequence[str]) -> bool:
    """Whether a row holds dates or values. Numbers after a heading of time are headings too, such as well numbers."""
    if not any(map(values.is_value, cells)):
        return any(map(dates.is_date, cells))
    first = next(cell for cell in cells if cell.strip())
    of_units = "UTC" in cells and all(cell == "1" for cell in cells if values.is_value(cell))  # 1 is "no unit"
    return any(map(dates.is_date, cells)) or not (of_units or (headings.is_time(first) and first[-1] != ":"))


def known_headings(cells: Sequence[str]) -> int:
    parts = (headings.SITE, headings.PARAMETER, headings.VALUE)
    named = sum(headings.find(part, cells) is not None for part in parts)
    return named + any(map(headings.is_time, cells)) + sum(map(headings.is_indicator, cells))


def read_header(
    above: Sequence[Row], samples: Sequence[list[str]], options: ReadOptions
) -> tuple[Header, range] | None:
    """The header among the rows above some data, and which of those rows it takes up."""
    rows = [[cell.strip() for cell in cells] for _, cells in above]
    lines = list(map(_as_line, rows))
    text = "\n".join(lines)
    vendor = vendors.recognise(text)
    text = vendor.in_plain_words(text) if vendor.in_plain_words else text
    channels = vendor.channels(text) if vendor.channels else []
    if channels and re.search(r"(?i)\[data\]\s*\d*$", text):  # the preamble stands in for a row of headings
        split_time = len(samples[0]) > 1 and dates.is_clock(samples[0][1])
        rows.append([*(["Date", "Time"] if split_time else ["Date/time"]), *(name for name, _ in channels)])
    dated = _begin_with_dates(samples)
    at = _heading_row(_without_closing_comments(rows, samples), samples, dated=dated)
    if dated and (at is None or vendor.in_plain_words or not _heads(rows[at:], samples[0])):
        titles = [f"column {number + 1}" for number in range(max(map(len, samples)))]
        header = make_header(titles, [None] * len(titles), samples, options, text, vendor, headless=True)
        return header, range(len(rows), len(rows))
    if at is None:
        return None
    _head_the_clock(rows[at:], samples[0])
    beside = _facts_beside(rows[at], samples) + _units_in_small_tables(rows[:at])
    width = max(len(rows[at]), len(samples[0]) if not any(samples[0][len(rows[at]) :]) else 0)
    near = [(cells + [""] * width)[:width] for cells in rows[max(0, at - _MOST_HEADER_ROWS) :]]
    titles, in_rows, used = _combine(near, min(at, _MOST_HEADER_ROWS), vendor)
    stated = {name.lower(): unit for name, unit in channels}
    units = [unit or stated.get(title.lower()) for title, unit in zip(titles, in_rows, strict=True)]
    if not preamble.concentration_unit("".join(lines[at : at + 1])):
        text = "\n".join(lines[:at] + lines[at + 1 :])
    titles = ["" if title in beside else title for title in titles]
    header = make_header(titles, units, samples, options, "\n".join([text, *beside]).strip(), vendor)
    header.written = rows[at]
    return header, range(at, at + used)


def _head_the_clock(rows: Sequence[list[str]], sample: list[str]) -> None:
    """Add a heading for the clock time to "Timestamp Level", where a space parts it from its date."""
    at = next((at for at, cell in enumerate(sample[1:3], 1) if dates.is_clock(cell)), None)
    if at and len(rows[0]) == len(sample) - 1 and not any(map(headings.is_time, rows[0][at : at + 1])):
        for number, cells in enumerate(rows):
            if len(cells) == len(sample) - 1:
                cells.insert(at, "" if number else "Time")


def _facts_beside(titles: Sequence[str], samples: Sequence[list[str]]) -> list[str]:
    """Facts such as "Station: Weir" that are written in the row of headings, to the right of the table."""
    beyond = [title for title in titles[max(map(len, samples)) :] if title]
    return beyond if any(": " in title for title in beyond) else []


def _units_in_small_tables(rows: Sequence[list[str]]) -> list[str]:
    """As facts, the units that stand under a heading "Unit" in a table of metadata."""
    return [
        f"unit: {under[at]}"
        for titles, under in pairwise(rows[-_MOST_HEADER_ROWS:])
        if (at := headings.find(headings.UNIT, titles)) and len(titles) == len(under) and quantity(under[at])
    ]


def _as_line(cells: Sequence[str]) -> str:
    """A row as text. A comment that was cut at its commas gets them back."""
    in_prose = COMMENT.match(cells[0]) and len(cells[0].split()) > 2
    return (", " if in_prose else " ").join(filter(None, cells))[:_LONGEST_PREAMBLE_LINE]


def _begin_with_dates(samples: Sequence[list[str]]) -> bool:
    """Whether several rows each have a date in the same place, and figures beside it."""
    tests = [(0, dates.is_date_in_digits), *((at, dates.is_date) for at in range(3))]
    return len(samples) > 1 and any(
        all(len(cells) > max(at, 1) and is_date(cells[at]) for cells in samples[:5])
        and any(values.is_value(cell) for cells in samples for cell in (*cells[:at], *cells[at + 1 :]))
        for at, is_date in tests
    )


def _heads(rows: Sequence[list[str]], sample: list[str]) -> bool:
    """Whether the first of the rows above some dated data is their headings, not a title or an earlier block's."""
    first, *rest = rows[0]
    is_title = not any(rest) and not (headings.is_time(first) and len(first) < 20)
    names_time = any(map(dates.could_be_date, compress(sample, map(headings.is_time, rows[0]))))
    between = (cell for cells in rows[1:] for cell in (cells[:1] if names_time else cells))
    return not is_title and not any(map(dates.is_date, between))


def _without_closing_comments(rows: list[list[str]], samples: Sequence[list[str]]) -> list[list[str]]:
    """The rows without any comments between the headings and the data. The headings may be a comment themselves."""
    end = len(rows)
    while end and COMMENT.match(rows[end - 1][0]) and known_headings(rows[end - 1]) < 2:
        end -= 1
    return rows[:end] if end and len(rows[end - 1]) == len(samples[0]) and known_headings(rows[end - 1]) else rows


def _heading_row(rows: Sequence[list[str]], samples: Sequence[list[str]], *, dated: bool) -> int | None:
    filled = max(sum(map(bool, map(str.strip, cells))) for cells in samples)

    def merit(at: int) -> tuple[bool, bool, int, int]:
        names = [cell for cell in dict.fromkeys(rows[at]) if cell and not headings.is_unit(headings.bare_unit(cell))]
        return 2 * len(names) > filled, len(names) > 1 and known_headings(names) > 0, len(names), at

    candidates = [at for at in range(len(rows))[-_MOST_HEADER_ROWS:] if any(rows[at]) and not is_data(rows[at])]
    if dated:
        candidates = [at for at in candidates if sum(map(bool, rows[at])) > 3 or not preamble.is_fact(rows[at])]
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
            # A later row, such as a rule of dashes, only adds to the units.
            stated = (unit if unit.strip("-=") and unit != "1" else "" for unit in map(headings.bare_unit, own))
            units = [new or old for new, old in zip(stated, units, strict=True)]
        elif not by_vendor and any(map(headings.is_indicator, own)):
            titles = [lower or title for title, lower in zip(titles, own, strict=True)]
        elif not by_vendor and all(_UNDER_A_HEADING.fullmatch(cell) for cell in own):
            titles = [title or lower for title, lower in zip(titles, own, strict=True)]
        elif not by_vendor:
            break
        used += 1
    return titles, units, used


def _is_unit_row(cells: Sequence[str]) -> bool:
    written = [headings.bare_unit(cell) for cell in cells if cell.strip("-/=")]
    labelled = headings.find(headings.UNIT, written[:1]) is not None
    known = sum(headings.is_unit(text) or text == "UTC" or bool(_TIME_LAYOUT.fullmatch(text)) for text in written)
    return any(cells) and (labelled or 3 * known >= len(written))


def make_header(
    titles: list[str],
    units: Sequence[str | None],
    samples: Sequence[list[str]],
    options: ReadOptions,
    above: str,
    vendor: vendors.Vendor = vendors.TABLE,
    *,
    headless: bool = False,
) -> Header:
    """`above` is the text of the lines above the headings."""
    roles = find_roles(titles, units, samples, options, vendor)
    shared_unit = preamble.concentration_unit(above)
    described = [_describe(title, unit, shared_unit, vendor) for title, unit in zip(titles, units, strict=True)]
    distinct = headings.numbered(titles)
    saved_on = re.findall(vendor.saved_on, above, re.IGNORECASE | re.MULTILINE) if vendor.saved_on else []
    header = Header(
        written=titles,
        headings=distinct,
        names=[
            name + heading.removeprefix(title)
            for (name, _), heading, title in zip(described, distinct, titles, strict=True)
        ],
        units=[unit for _, unit in described],
        roles=roles,
        vendor=vendor.name,
        zone=None,
        order=next(iter(dates.proofs(saved_on)), None),
        headless=headless,
    )
    legend = preamble.legend(above) if not vendor.channels else {}
    entries = {at: entry for at, title in enumerate(titles) if (entry := legend.get(title.lower().lstrip("# ")))}
    about_time = [text for at in roles.time_columns() for text in (titles[at], f"({units[at] or ''})")]
    explained = [entries[at].description for at in roles.time_columns() if at in entries]
    header.zone = _stated_zone(about_time, explained, above, vendor)
    _apply_legend(header, entries, vendor)
    _apply_facts(header, samples, above)
    return header


def unit_for_bare_column(header: Header, remark: str) -> tuple[str, str] | None:
    """A column with no unit, and a unit that would fit it, if a remark under the table speaks of units."""
    stated = (
        re.findall(r"[^\s,;:：，。一-鿿]+|[厘毫]?米", remark)
        if re.search(r"(?i)单位|\bunits?\b|einheit", remark)
        else ()
    )
    for heading, name, unit in zip(header.headings, header.names, header.units, strict=False):
        wanted = None if unit else _QUANTITIES.get(indicator_key(name) or "")
        if wanted and (fitting := [each for each in stated if each != "in" and quantity(each.rstrip(".")) == wanted]):
            return heading, fitting[0].rstrip(".")
    return None


def _apply_legend(header: Header, entries: dict[int, preamble.Entry], vendor: vendors.Vendor) -> None:
    for at, entry in entries.items():
        if header.units[at] is None and entry.unit is not None:
            header.units[at] = entry.unit
            if vendor.names_from_legend:
                header.names[at] = entry.name
        if entry.trace:
            header.codes[at] = {entry.trace: "0"}
    if vendor.names_from_legend:
        header.names = headings.numbered(header.names)


def _apply_facts(header: Header, samples: Sequence[list[str]], above: str) -> None:
    """Give the columns the unit, the name and the codes for a gap that the preamble states for the whole table."""
    if not above:
        return
    taken = header.roles.taken() | set(header.roles.parameter)
    measured = [
        at
        for at, heading in enumerate(header.headings)
        if heading and at not in taken and not headings.is_identifying(heading)
        and values.holds_values([cells[at] for cells in samples if at < len(cells)])
    ]  # fmt: skip
    codes = map(values.read_cell, preamble.facts(preamble.NO_VALUE, above))
    header.no_value = tuple(code.value for code in codes if code and code.value == code.value)
    keys = {at: indicator_key(header.names[at]) or "" for at in measured}
    by_name = preamble.units_by_name(above)
    for at in measured:
        header.units[at] = header.units[at] or by_name.get(keys[at])
    vague = headings.VALUE + headings.STATISTIC
    nameless = [at for at in measured if header.headless or headings.find(vague, [header.names[at]]) is not None]
    if unit := preamble.unit(above):
        bare = [at for at in measured if header.units[at] is None]
        fitting = [at for at in bare if _QUANTITIES.get(keys[at], "") == quantity(unit)]
        alone = measured if len(measured) == 1 and quantity(unit) and not keys[measured[0]] else []
        for at in set(bare) & {*nameless, *(fitting if len(fitting) == 1 else alone)}:
            header.units[at] = unit
    header.site = next(iter(preamble.facts(preamble.SITE, above)), None) if header.roles.site is None else None
    if nameless and header.roles.value is None:
        if parameter := preamble.parameter(above):
            name, own_unit = headings.split_unit(parameter)
            header.names[nameless[0]], header.units[nameless[0]] = name, header.units[nameless[0]] or own_unit
        header.named_above = bool(parameter or header.site)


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
    """The name and unit of a logger program's variable. Its ending is a unit only if the stated unit agrees."""
    stem = title.removesuffix("_Avg")
    name, suffix = headings.split_unit(stem)
    if suffix and (not unit or same_unit(suffix, unit)):
        return name + title.removeprefix(stem), unit or suffix
    return title, unit or None


def _stated_zone(
    time_headings: Sequence[str], explained: Sequence[str], above: str, vendor: vendors.Vendor
) -> str | None:
    for heading in time_headings:
        for name in _ZONE_IN_HEADING.findall(heading.replace("（", "(").replace("）", ")")):
            if known_zone(name):
                return str(name)
    for description in explained:
        if universal := re.search(r"\b(?:UTC?|GMT)\b(?: ?[+-] ?[\d:]+)?", description):
            return universal[0]
    found = re.findall(vendor.zone, above, re.IGNORECASE | re.MULTILINE) if vendor.zone else []
    return found[-1].strip() if found else preamble.zone(above)
