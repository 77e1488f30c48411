"""Which columns hold the time, the site and, in a long table, the parameter and its value."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from station_agent.files import dates, headings, values, zones
from station_agent.files.indicators import fold
from station_agent.files.table import ReadOptions
from station_agent.files.vendors import Vendor
from station_agent.units import quantity

_SECONDS_PER_COUNT = {"ms": 0.001, "100ms": 0.1, "timefractsec": 1.0, "fractsec": 1.0}
_WHEN_SAMPLED = re.compile(r"sampl|collect|obs|mesure|prelev|采样|监测|取样", re.IGNORECASE)
_SOME_OTHER_DAY = re.compile(
    r"analy|receiv|report|updat|modif|chang|creat|install|prep|serie|分析|检测|报告|接收|更新", re.IGNORECASE
)
_DATE_LAYOUT = re.compile(r"(?<![a-z])(?:yymmdd|(?:mmdd|ddmm)(?:yy){1,2})(?![a-z])", re.IGNORECASE)
_CLOCK_LAYOUT = re.compile(r"(?<![a-z])hhmm(?:ss)?(?![a-z])", re.IGNORECASE)
_UNIVERSAL_TIME = re.compile(r"(?:utc|gmt)(?![+ -]*\d)", re.IGNORECASE)
_ENDS_IN_UNIT = re.compile(r"(?:units?|uom|einheit|eenheid|unité|单位)$", re.IGNORECASE)
_ENDS_IN_FLAG = re.compile(r"(?:qual(?:ifier)?|flag|remark|sign|operator|符号)$", re.IGNORECASE)
_HALVES = ({"AM"}, {"PM"}, {"AM", "PM"})
DAY_OF_YEAR = "year and day"
UNKNOWN_LAYOUT = "unknown"


class Roles(Struct, kw_only=True):
    """Indexes of columns."""

    date: tuple[int, ...] = ()  # one column, or year, month and day
    date_layout: str | None = None  # of dates without separators, such as "mmddyy"; or one of the two above
    clock: tuple[int, ...] = ()  # one column, or hour and minute
    clock_digits: int = 0  # of clock times without separators, where the heading says: 4 for HHMM
    fraction: tuple[int, float] | None = None  # a column of parts of a second, and the seconds in each
    half_day: int | None = None  # a column of AM and PM
    zone: int | None = None
    dated: bool = False  # the first rows had dates, not labels
    site: int | None = None
    sample: int | None = None
    parameter: tuple[int, ...] = ()
    variants: tuple[int, ...] = ()  # such as the fraction, which makes dissolved iron another series than total iron
    media: tuple[int, ...] = ()  # these may say that a row is of air or sediment
    value: int | None = None  # set only in a long table
    unit: int | None = None
    qualifier: int | None = None
    detection_limit: int | None = None
    limit_unit: int | None = None
    basis: int | None = None  # "as N"
    standing: tuple[int, ...] = ()  # these may mark a result as rejected, or as a blank
    units_beside: dict[int, int] = field(default_factory=dict)  # in a wide table: measurement -> its column of units
    signs_beside: dict[int, int] = field(default_factory=dict)  # and its column of marks such as "<"

    def is_day(self, cell: str) -> bool:
        """Whether a cell of the first date column could be a date."""
        return dates.could_be_date(cell) or (self.date_layout is not None and cell.strip().isdecimal())

    def of_a_result(self) -> set[int | None]:
        """In a long table, the columns that describe one result and not its whole sample."""
        limit = (self.detection_limit, self.limit_unit)
        return {*self.parameter, *self.variants, self.value, self.unit, self.basis, self.qualifier, *limit}

    def time_columns(self) -> tuple[int, ...]:
        return self.date + self.clock + (self.fraction[:1] if self.fraction else ())

    def taken(self) -> set[int | None]:
        return {*self.time_columns(), self.half_day, self.zone, self.site, self.sample}


def find_roles(
    titles: Sequence[str],
    units: Sequence[str | None],
    samples: Sequence[list[str]],
    options: ReadOptions,
    vendor: Vendor,
) -> Roles:
    """`units` is the row under the headings, where a logger may say how it writes dates."""
    columns = [[text for row in samples if at < len(row) and (text := row[at].strip())] for at in range(len(titles))]
    described = [f"{title} {unit or ''}" for title, unit in zip(titles, units, strict=True)]
    roles = Roles(sample=headings.find(headings.SAMPLE, titles))
    roles.date = _date_columns(titles, described, columns, options)
    if roles.date:
        roles.date_layout = _date_layout(roles.date, described, columns, options)
        roles.dated = _mostly(roles.is_day, columns[roles.date[0]])
        roles.clock = _clock_columns(titles, columns, roles)
        if len(roles.clock) == 1 and (layout := _CLOCK_LAYOUT.search(described[roles.clock[0]])):
            roles.clock_digits = len(layout[0])
        counts = [(at, _SECONDS_PER_COUNT.get(fold(title))) for at, title in enumerate(titles)]
        roles.fraction = next(((at, seconds) for at, seconds in counts if seconds and roles.clock), None)
        after = max(roles.time_columns()) + 1
        if (
            len(roles.clock) == 1
            and {cell.upper() for cells in columns[after : after + 1] for cell in cells} in _HALVES
        ):
            roles.half_day = after
        roles.zone = _zone_column(titles, columns, roles)
    chosen = headings.named(options.site, titles) if options.site else [headings.find(headings.SITE, titles)]
    roles.site = next(iter(chosen), None)
    if (
        roles.site is None
        and not options.site
        and fold(titles[0]) == "id"
        and len(columns[0]) > 2 * len(set(columns[0])) - 1 > 0
    ):
        roles.site = 0  # the number of a record would not repeat
    _find_long_columns(roles, titles, columns, options, vendor)
    media = (headings.find([pattern], titles) for pattern in headings.MEDIUM + headings.SAMPLE_KIND)
    roles.media = tuple(at for at in media if at is not None and at not in (roles.site, *roles.parameter))
    if roles.value is None:
        roles.units_beside = _units_beside(roles, titles, columns)
        if flags := [at for at, title in enumerate(titles) if _ENDS_IN_FLAG.search(title)]:
            owners = {fold(headings.split_unit(title)[0]): at for at, title in enumerate(titles)}
            stems = {fold(_ENDS_IN_FLAG.sub("", titles[at])): at for at in flags}
            roles.signs_beside = {owners[stem]: at for stem, at in stems.items() if stem and stem in owners}
    return roles


def _are_units(cells: Sequence[str]) -> bool:
    """Whether a column holds units whatever its heading. Capitals and words such as F and "none" may be flags."""
    return bool(cells) and all(
        quantity(cell) not in (None, "none") and (len(cell) > 2 or cell in ("m", "cm", "mm", "ft", "°C", "℃"))
        for cell in set(cells)
    )


def _units_beside(roles: Roles, titles: Sequence[str], columns: Sequence[list[str]]) -> dict[int, int]:
    """A column of units serves the unitless measurement that it names, the nearest before it, or the only one."""
    taken = roles.taken()
    holders = [
        at
        for at, title in enumerate(titles)
        if at not in taken
        and (_are_units(columns[at]) or (_ENDS_IN_UNIT.search(title) and any(map(headings.is_unit, columns[at]))))
    ]  # fmt: skip
    figures = [
        at
        for at, title in enumerate(titles if holders else ())
        if at not in taken and at not in holders
        and not (headings.is_identifying(title) or headings.split_unit(title)[1]) and values.holds_values(columns[at])
        and (columns[at] or headings.is_indicator(title))
    ]  # fmt: skip
    found: dict[int, int] = {}
    for holder in holders:
        if before := [at for at in figures if at < holder or len(figures) == 1]:
            named = [at for at in figures if fold(titles[at]) == fold(_ENDS_IN_UNIT.sub("", titles[holder]))]
            found.setdefault((named or before)[-1], holder)
    if len(holders) == 1:  # the least, mean and greatest of one quantity share it
        found |= {at: holders[0] for at in figures if headings.find(headings.STATISTIC, [titles[at]]) is not None}
    return found


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def _date_columns(
    titles: Sequence[str], described: Sequence[str], columns: Sequence[list[str]], options: ReadOptions
) -> tuple[int, ...]:
    calendar: list[int] = []
    for part in headings.CALENDAR:
        at = headings.find([part], titles)
        if at is None or not _mostly(str.isdecimal, columns[at]):
            break
        calendar.append(at)
    if len(calendar) == 1 and (day := headings.find(headings.DAY_OF_YEAR, titles)) is not None:
        calendar.append(day)
    if options.time:
        chosen = headings.named(options.time, headings.numbered(titles))[:1]
        return tuple(calendar if chosen == calendar[:1] else chosen)
    measured = [headings.is_unit(headings.split_unit(title)[1] or "") for title in titles]  # "Rain to date (mm)"
    headed = [at for at, title in enumerate(titles) if headings.is_time(title) and not measured[at]]
    written = [at for at, cells in enumerate(columns) if _mostly(dates.is_date, cells[:6])]
    if not written and titles[0] == "column 1" and _mostly(dates.is_date_in_digits, columns[0]):
        return (0,)
    counted = [
        at
        for at in headed
        if at not in calendar and not _holds_clock_times(described[at], columns[at])
        and (_mostly(dates.could_be_date, columns[at]) or _is_packed(described[at], columns[at]))
    ]  # fmt: skip

    def merit(at: int) -> tuple[bool, bool, bool, bool, int]:
        title = titles[at]
        has_clock = any(dates.split_stamp(cell)[1] for cell in columns[at])
        return at in headed, not _SOME_OTHER_DAY.search(title), bool(_WHEN_SAMPLED.search(title)), has_clock, -at

    if written or counted:
        return (max(written + counted, key=merit),)
    return tuple(calendar or [at for at in headed if not _mostly(values.is_value, columns[at])][:1])


def _holds_clock_times(heading: str, cells: Sequence[str]) -> bool:
    """Whether numbers are times of day, though 103000 and 2000 could be read as a spreadsheet's date and a year."""
    if headings.find(headings.CLOCK, [heading]) is None or not all(
        cell.isdecimal() and len(cell) <= 6 for cell in cells
    ):
        return False
    round_times = all(cell[-1] in "05" and dates.read_clock(cell) for cell in cells)
    return bool(_CLOCK_LAYOUT.search(heading)) or (round_times and len(set(cells)) > 1)


def _is_packed(heading: str, cells: Sequence[str]) -> bool:
    """Whether numbers under a heading of dates are days, months and two-digit years without separators."""
    if not (cells and all(map(str.isdecimal, cells))) or headings.find(headings.CLOCK, [heading]) is not None:
        return False
    return bool(_DATE_LAYOUT.search(heading)) or any(len(cell) == 6 and not dates.could_be_date(cell) for cell in cells)


def _date_layout(
    date: tuple[int, ...], described: Sequence[str], columns: Sequence[list[str]], options: ReadOptions
) -> str | None:
    if len(date) > 1:
        return DAY_OF_YEAR if headings.find(headings.DAY_OF_YEAR, [described[date[1]]]) is not None else None
    if not _is_packed(described[date[0]], columns[date[0]]):
        return None
    if stated := _DATE_LAYOUT.search(described[date[0]]):
        return stated[0].lower()
    return UNKNOWN_LAYOUT if options.dayfirst is None else "ddmmyy" if options.dayfirst else "mmddyy"


def _clock_columns(titles: Sequence[str], columns: Sequence[list[str]], roles: Roles) -> tuple[int, ...]:
    date = roles.date
    stamps = [] if roles.date_layout else list(map(dates.split_stamp, columns[date[0]]))
    in_date_column, clocks = [dates.read_date(day, None) for day, _ in stamps], [clock for _, clock in stamps]
    if any(clock.strip("0:") for clock in clocks) or any(day and (day.hour or day.tzinfo) for day in in_date_column):
        return ()
    others = sorted(set(range(len(titles))) - set(date), key=lambda at: (abs(at - date[-1]), -at))
    others = [at for at in others if at == date[-1] + 1 or not _SOME_OTHER_DAY.search(titles[at])]
    for at in others:
        if (headings.is_time(titles[at]) or at == date[-1] + 1) and _mostly(dates.is_clock, columns[at]):
            return (at,)
    for at in others if not any(clocks) else ():
        if headings.find(headings.CLOCK, [titles[at]]) is not None and (
            not columns[at] or _mostly(_could_be_clock, columns[at])
        ):
            with_minute = headings.find(headings.MINUTE, titles[at + 1 : at + 2]) is not None
            return (at, at + 1) if with_minute and re.match(headings.HOUR, fold(titles[at])) else (at,)
    return ()


def _could_be_clock(cell: str) -> bool:
    cell = cell.removesuffix(".0")
    return any(dates.read_clock(cell.zfill(digits)) for digits in ((0, 4, 6) if cell.isdecimal() else (0,)))


def _zone_column(titles: Sequence[str], columns: Sequence[list[str]], roles: Roles) -> int | None:
    """The nearest after the time that is headed as a zone, or else the very next if it holds zones."""
    if any(_UNIVERSAL_TIME.search(titles[at]) for at in roles.time_columns()):
        return None  # a column of zones is then that of some local time
    after = max(roles.time_columns()) + 1
    for at in sorted(range(len(titles)), key=lambda at: ("end" in headings.words(titles[at]).split(), at < after, at)):
        cells = columns[at]
        if fold(titles[at]) == "zone":  # as often a part of the catchment
            is_zone = any(map(zones.known_zone, cells))
        else:
            holds_zones = (
                at == after and bool(cells) and all(cell[:3].isalpha() and zones.known_zone(cell) for cell in cells)
            )
            is_zone = holds_zones or headings.find(headings.ZONE, [titles[at]]) is not None
        if is_zone:
            return at
    return None


def _find_long_columns(
    roles: Roles, titles: Sequence[str], columns: Sequence[list[str]], options: ReadOptions, vendor: Vendor
) -> None:
    def each(patterns: Sequence[str]) -> tuple[int, ...]:
        found = (headings.find([pattern], titles) for pattern in patterns)
        return tuple(at for at in found if at is not None and at != roles.site)

    if options.parameter:
        roles.parameter = tuple(headings.named(options.parameter, titles)[:1])
        roles.site = None if roles.site in roles.parameter else roles.site
    else:
        roles.parameter = each(vendor.parameter) or each(headings.PARAMETER)[:1]
    if (value := _value_column(roles, titles, columns, options, vendor)) is None:
        return
    if not roles.parameter:
        free = [at for at in range(len(titles)) if at not in roles.taken() and at != value]
        roles.parameter = tuple(at for at in free if _names_indicators(columns[at]))[:1]
    unit = headings.find(vendor.unit or headings.UNIT, titles)
    if unit is None:
        unit = next((at for at, cells in enumerate(columns) if at not in roles.taken() and _are_units(cells)), None)
    if not roles.parameter and (series := each(headings.SERIES)):
        if roles.site is None and unit is None:
            roles.site = series[0]
        elif unit is not None or len(set(columns[series[0]])) > 1:
            roles.parameter = series
    if roles.parameter or unit is not None:
        roles.value, roles.unit, roles.basis = value, unit, headings.find(headings.BASIS, titles)
        roles.variants, roles.standing = each(headings.VARIANTS), each(headings.STANDING)
        roles.qualifier = headings.find(vendor.qualifier or headings.QUALIFIER, titles)
        roles.detection_limit = headings.find(headings.DETECTION_LIMIT, titles)
        roles.limit_unit = headings.find(headings.LIMIT_UNIT, titles)


def _value_column(
    roles: Roles, titles: Sequence[str], columns: Sequence[list[str]], options: ReadOptions, vendor: Vendor
) -> int | None:
    """The column whose heading does not say what it measures."""
    for names in (titles, [headings.split_unit(title)[0] for title in titles]):  # as in "Result (mg/L)"
        if (at := headings.find(vendor.value or headings.VALUE, names)) is not None:
            return at
    if (at := headings.find(headings.STATE, titles)) is not None and headings.find(headings.SERIES, titles) is not None:
        return at if len(titles) <= 4 and any(map(values.is_value, columns[at])) else None
    free = (
        [at for at in range(len(titles)) if at not in (*roles.taken(), *roles.parameter)] if options.parameter else []
    )
    numbers = [at for at in free if _mostly(values.is_value, columns[at]) and not headings.is_identifying(titles[at])]
    return numbers[0] if len(numbers) == 1 else None


def _names_indicators(cells: Sequence[str]) -> bool:
    return len(set(cells)) > 1 and _mostly(headings.is_indicator, list(set(cells)))
