"""The time of each row, from the columns that hold it."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import repeat

from msgspec import Struct, field

from station_agent.errors import InputError
from station_agent.files import dates, values, zones
from station_agent.files.cells import is_packed
from station_agent.files.header import Header
from station_agent.files.roles import DAY_OF_YEAR, UNKNOWN_LAYOUT, Roles
from station_agent.files.sections import Chunk
from station_agent.files.table import ReadOptions, Table
from station_agent.files.vendors import BY_NAME
from station_agent.times import parse_zone

Columns = Sequence[Sequence[str]]

_ORDER_IN_HEADING: dict[dates.Order, re.Pattern[str]] = {
    "day first": re.compile(r"\b(?:dd?|tt|gg|jj)([-/.])m+[-/.][yja]", re.IGNORECASE),
    "month first": re.compile(r"\bmm?([-/.])dd?[-/.]y", re.IGNORECASE),
    "year first": re.compile(r"\byy([-/.])mm[-/.]d", re.IGNORECASE),
}
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d{4}")
_CHINESE = re.compile("[一-鿿]")


class Timing(Struct):
    """What earlier rows have settled."""

    order: dates.Order | None = None
    row_order: zones.RowOrder = field(default_factory=zones.RowOrder)
    any_read: bool = False
    clock_digits: int = 0  # the most in a clock time without separators: 15 is a quarter past midnight beside 1030
    zoneless: bool | None = None
    notes: list[str] = field(default_factory=list)


def as_written(header: Header, columns: Columns) -> list[str]:
    """Each row's time, with its columns joined."""
    days, clocks = _joined(header.roles.date, columns, "-"), _joined(header.roles.clock, columns, ":")
    return [f"{day} {clock}".strip() for day, clock in zip(days, clocks, strict=True)] if clocks else days


def _joined(indexes: Sequence[int], columns: Columns, mark: str) -> list[str]:
    if len(indexes) == 1:
        return list(map(str.strip, columns[indexes[0]]))
    parts = zip(*(columns[at] for at in indexes), strict=True)
    return [mark.join(cell.strip().zfill(2) for cell in cells) for cells in parts]


def _days(roles: Roles, columns: Columns) -> list[str]:
    """Each row's date, with any time of day that is in the same cell."""
    if roles.date_layout == DAY_OF_YEAR:
        return list(map(cache(dates.from_day_of_year), *(map(str.strip, columns[at]) for at in roles.date)))
    days = _joined(roles.date, columns, "-")
    if roles.date_layout in (None, UNKNOWN_LAYOUT):
        return days
    return list(map(cache(dates.from_digits), days, repeat(roles.date_layout)))


def _clocks(roles: Roles, columns: Columns, timing: Timing) -> list[str]:
    """The column of clock times, if there is one, with the leading zeros that numbers have lost."""
    clocks = _joined(roles.clock, columns, ":")
    if roles.half_day is not None:
        clocks = list(map(" ".join, zip(clocks, columns[roles.half_day], strict=True)))
    wholes = ((text, text.removesuffix(".0")) for text in set(clocks))
    if not (numbers := {text: digits for text, digits in wholes if digits.isdecimal() and len(digits) <= 6}):
        return clocks
    longest = max(map(len, numbers.values()))
    timing.clock_digits = max(timing.clock_digits, roles.clock_digits, longest + longest % 2)
    padded = {text: digits.zfill(timing.clock_digits) for text, digits in numbers.items()}
    return list(map(padded.get, clocks, clocks))


def _split(stamps: Sequence[str]) -> tuple[list[str], list[str]]:
    parts = list(map(cache(dates.split_stamp), stamps))
    return [day for day, _ in parts], [clock for _, clock in parts]


def wall_times(
    chunk: Chunk, options: ReadOptions, timing: Timing, continental: bool, whole_file: Callable[[], Iterable[Chunk]]
) -> list[datetime | None]:
    """Times as the cells give them. `whole_file` is read only if this chunk leaves day and month unproved."""
    header, roles, columns = chunk.header, chunk.header.roles, chunk.cells
    if not roles.date:
        raise InputError(
            "no column holds dates. Name the one that holds the time with --time COLUMN. If none does, as when the "
            "days run across the page, save the table with a row for each time and a column headed 'date'."
        )
    if roles.clock and len(roles.date) == 2 and not roles.date_layout:
        raise InputError("there are columns for the year, the month and the hour, but none for the day. Head it 'day'.")
    _check_one_date(header, columns, options)
    is_one_column = len(roles.time_columns()) == 1 and not roles.date_layout
    own = columns[roles.date[0]]
    if is_one_column and (is_packed(own) or roles.value is not None) and (read := _each_iso_once(own)):
        timing.any_read = True
        return read
    stamps, clocks = _days(roles, columns), _clocks(roles, columns, timing)
    if roles.date_layout == UNKNOWN_LAYOUT:
        raise InputError(
            f"line {chunk.lines[0]}: '{stamps[0]}' does not show which digits are the day. Pass --dayfirst or "
            "--monthfirst or, if the year is first, head the column YYMMDD."
        )
    times = dates.read_iso(stamps, clocks or None)
    if times is None:
        days, own_clocks = _split(stamps)
        clock_texts = clocks or own_clocks
        if example := dates.needs_order(dict.fromkeys(days)):
            timing.order = timing.order or _told_order(header, example, options)
            timing.order = timing.order or _year_first(days, clock_texts, chunk)
            _settle_order(chunk, days, timing, whole_file)
            if timing.order is None:
                if not (continental and _DOTTED.match(example)) or BY_NAME[header.vendor].any_date_order:
                    raise InputError(
                        f"line {chunk.lines[days.index(example)]}: '{example}' could be day first or month first, and "
                        "no date in the file settles it. Pass --dayfirst or --monthfirst."
                    )
                timing.order = "day first"
                timing.notes.append(
                    f"'{example}' is read day first, as that notation means. --monthfirst overrides it."
                )
        times = dates.read_stamps(days, clock_texts, timing.order or "day first")
    if not (timing.any_read or any(times)):
        raise _not_times(chunk, as_written(header, columns)[0])
    timing.any_read = True
    return _with_fractions(times, columns[roles.fraction[0]], roles.fraction[1]) if roles.fraction else times


def _each_iso_once(cells: Sequence[str]) -> list[datetime | None] | None:
    """`dates.read_iso` for a column in which times may repeat, as they do in a long table."""
    distinct = cells.distinct() if is_packed(cells) else list(dict.fromkeys(cells))
    if not (read := dates.read_iso(distinct, None)):
        return None
    if is_packed(cells):
        return cells.for_each_row(read)
    return list(map(dict(zip(distinct, read, strict=True)).get, cells))


def _check_one_date(header: Header, columns: Columns, options: ReadOptions) -> None:
    """Refuse tables that stand side by side with times of their own."""
    for at in () if options.time else header.roles.time_columns():
        if (again := f"{header.headings[at]} #2") in header.headings[at + 2 : -1]:
            other = columns[header.headings.index(again)]
            if any(second.strip() not in ("", first.strip()) for first, second in zip(columns[at], other, strict=True)):
                raise InputError(
                    f"it has two tables side by side, and '{again}' differs from '{header.headings[at]}'. Read each "
                    "with its own --time COLUMN, leaving out the other's columns with --column 'HEADING=-'."
                )


def _told_order(header: Header, example: str, options: ReadOptions) -> dates.Order | None:
    if options.dayfirst is not None:
        return "day first" if options.dayfirst else "month first"
    if header.order:
        return header.order
    at = header.roles.date[0]
    for order, pattern in _ORDER_IN_HEADING.items():
        # A heading that does not even have the dates' separator was not written for them.
        if (found := pattern.search(f"{header.headings[at]} {header.units[at]}")) and found[1] in example:
            return order
    return None


def _year_first(days: Sequence[str], clocks: Sequence[str], chunk: Chunk) -> dates.Order | None:
    if not dates.could_be_year_first(days):
        return None
    if dates.last_part_runs_fastest(days):
        if len(set(zip(days, clocks, strict=True))) > 2 * len(set(days)):  # no logger skips a year at each midnight
            return "year first"
    elif not _CHINESE.search("".join(chunk.header.headings)):  # in Chinese, 24-03-05 is no proof of a 24th day
        return None
    raise InputError(
        f"line {chunk.lines[0]}: '{days[0]}' may begin or end with its year. Write the years in full or, if the year "
        "is last, pass --dayfirst or --monthfirst."
    )


def _settle_order(chunk: Chunk, days: Sequence[str], timing: Timing, whole_file: Callable[[], Iterable[Chunk]]) -> None:
    if timing.order == "year first":
        return
    proved = dates.proofs(days)
    for other in whole_file() if not (proved or timing.order) else ():
        if other.lines and other.header.roles.date:
            more = _split(_days(other.header.roles, other.cells))[0]
            if found := dates.proofs(more):
                timing.order = next(iter(found))
                break
    timing.order = timing.order or next(iter(proved), None)
    for order, day in proved.items():
        if order != timing.order:
            raise InputError(
                f"line {chunk.lines[days.index(day)]}: '{day}' is {order}, but the dates are being read "
                f"{timing.order}. Correct that date or, if all are {order}, pass --{order.replace(' ', '')}."
            )


def _not_times(chunk: Chunk, example: str) -> InputError:
    heading = chunk.header.headings[chunk.header.roles.date[0]]
    yearless = re.fullmatch(r"\d\d?[-/月]\d\d?日?", dates.split_stamp(example)[0])
    fault = "has no year" if yearless else "is not a date"
    return InputError(
        f"line {chunk.lines[0]}: '{example[:60]}' in column '{heading}' {fault}. "
        "Write dates like 2026-05-01, or name another column with --time COLUMN."
    )


def _with_fractions(times: list[datetime | None], cells: Sequence[str], seconds_each: float) -> list[datetime | None]:
    counts = {text: cell.value for text in set(cells) if (cell := values.read_cell(text.replace(",", ".")))}
    steps = {text: timedelta(seconds=n * seconds_each) for text, n in counts.items() if 0 < n * seconds_each < 1}
    return [
        moment + steps[text] if moment and text in steps and not moment.microsecond else moment
        for moment, text in zip(times, cells, strict=True)
    ]


def zoned(
    times: list[datetime | None], header: Header, columns: Columns, options: ReadOptions, timing: Timing
) -> tuple[list[datetime | None], list[str]]:
    """The times in their zone, where one is known, and what the user should be told about it."""
    roles = header.roles
    fallback = parse_zone(options.default_zone) if options.default_zone else None
    asked = parse_zone(options.timezone) if options.timezone else None
    stated = _named_zone(header.zone, header, asked or fallback) if header.zone else None
    zone = asked or stated or fallback
    notes = list(timing.notes)
    if roles.zone is not None:
        by_name = {name: _named_zone(name, header, zone) for name in set(columns[roles.zone])}
        pairs = list(zip(times, columns[roles.zone], strict=True))
        unsettled = (name for moment, name in pairs if moment and not (moment.tzinfo or by_name[name]))
        if not asked and (name := next((name for name in unsettled if not values.is_blank(name)), None)):
            doubt = f"'{name[:40]}' in column '{header.headings[roles.zone]}' does not settle the offset."
            if zone is not None:
                raise InputError(f"{doubt} Give the zone of such rows with --timezone.")
            notes.append(f"{doubt} Pass --timezone to give it.")
        times = [
            moment.replace(tzinfo=by_name[name]) if moment and not moment.tzinfo else moment for moment, name in pairs
        ]
    if header.zone and not stated and not options.timezone:
        notes.append(f"The file's zone, '{header.zone}', does not settle the offset. Pass --timezone to give it.")
    elif stated and stated != zone:
        notes.append(f"The file says its times are in {header.zone}; they are read in {options.timezone}, as asked.")
    if zone is None:
        return times, notes
    naming = [columns[at] for at in (roles.site, *roles.parameter) if at is not None]
    return zones.place(times, zone, naming, timing.row_order), notes


def _named_zone(name: str, header: Header, near: tzinfo | None) -> tzinfo | None:
    """The zone that a file means by a name or a number of hours. `near` is the zone that it is thought to be from."""
    name = name.strip()
    if re.fullmatch(r"[+-]?(?:\d|1[0-4])(?:\.(?:0+|50?|75))?", name):
        return timezone(timedelta(hours=float(name)))
    zone = zones.zone_among(BY_NAME[header.vendor].zone_names.get(name, name))
    return zone or (zones.meaning_near(name, near) if near else None)


def check_one_kind(table: Table, timing: Timing) -> None:
    """Refuse a file in which some times have a zone and some have none, for they cannot be put in order."""
    zoneless = [moment is None or moment.tzinfo is None for moment in table.times]
    if timing.zoneless is None and zoneless:
        timing.zoneless = zoneless[0]
    if (not timing.zoneless) in zoneless:
        line = table.lines[zoneless.index(not timing.zoneless)]
        raise InputError(f"line {line}: some times have a zone and some have none. Give theirs with --timezone.")
