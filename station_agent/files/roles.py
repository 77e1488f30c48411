"""Which columns hold the time, the site and, in a long table, the parameter and its value."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from station_agent.files import dates, headings, values
from station_agent.files.indicators import fold
from station_agent.files.table import ReadOptions
from station_agent.files.vendors import Vendor

_SECONDS_PER_COUNT = {"ms": 0.001, "100ms": 0.1, "timefractsec": 1.0, "fractsec": 1.0}
_WHEN_SAMPLED = re.compile(r"sampl|collect|采样|监测|取样", re.IGNORECASE)
_SOME_OTHER_DAY = re.compile(r"analy|receiv|report|updat|creat|install|分析|检测|报告|接收|更新", re.IGNORECASE)


class Roles(Struct, kw_only=True):
    """Indexes of columns."""

    date: tuple[int, ...] = ()  # one column, or year, month and day
    clock: tuple[int, ...] = ()  # one column, or hour and minute
    fraction: tuple[int, float] | None = None  # a column of parts of a second, and the seconds in each
    zone: int | None = None
    dated: bool = False  # the first rows had dates, not labels
    site: int | None = None
    sample: int | None = None
    parameter: tuple[int, ...] = ()
    value: int | None = None  # set only in a long table
    unit: int | None = None
    qualifier: int | None = None
    detection_limit: int | None = None

    def time_columns(self) -> tuple[int, ...]:
        return self.date + self.clock + (self.fraction[:1] if self.fraction else ())

    def taken(self) -> set[int | None]:
        return {*self.time_columns(), self.zone, self.site, self.sample}


def find_roles(titles: Sequence[str], samples: Sequence[list[str]], options: ReadOptions, vendor: Vendor) -> Roles:
    columns = [[text for row in samples if at < len(row) and (text := row[at].strip())] for at in range(len(titles))]
    roles = Roles(sample=headings.find(headings.SAMPLE, titles))
    roles.date = _date_columns(titles, columns, options)
    if roles.date:
        roles.dated = _mostly(dates.could_be_date, columns[roles.date[0]])
        roles.clock = _clock_columns(titles, columns, roles.date)
        counts = [(at, _SECONDS_PER_COUNT.get(fold(title))) for at, title in enumerate(titles)]
        roles.fraction = next(((at, seconds) for at, seconds in counts if seconds and roles.clock), None)
        roles.zone = headings.find(headings.ZONE, titles)
    chosen = headings.named(options.site, titles) if options.site else [headings.find(headings.SITE, titles)]
    roles.site = next(iter(chosen), None)
    _find_long_columns(roles, titles, vendor)
    return roles


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def _date_columns(titles: Sequence[str], columns: Sequence[list[str]], options: ReadOptions) -> tuple[int, ...]:
    calendar: list[int] = []
    for part in headings.CALENDAR:
        at = headings.find([part], titles)
        if at is None or not _mostly(str.isdecimal, columns[at]):
            break
        calendar.append(at)
    if options.time:
        chosen = headings.named(options.time, titles)[:1]
        return tuple(calendar if chosen == calendar[:1] else chosen)
    measured = [headings.is_unit(headings.split_unit(title)[1] or "") for title in titles]  # "Rain to date (mm)"
    headed = [at for at, title in enumerate(titles) if headings.is_time(title) and not measured[at]]
    written = [at for at, cells in enumerate(columns) if _mostly(dates.is_date, cells[:6])]
    counted = [at for at in headed if at not in calendar and _mostly(dates.could_be_date, columns[at])]

    def merit(at: int) -> tuple[bool, bool, bool, bool, int]:
        title = titles[at]
        has_clock = any(dates.split_stamp(cell)[1] for cell in columns[at])
        return at in headed, not _SOME_OTHER_DAY.search(title), bool(_WHEN_SAMPLED.search(title)), has_clock, -at

    if written or counted:
        return (max(written + counted, key=merit),)
    return tuple(calendar or [at for at in headed if not _mostly(values.is_value, columns[at])][:1])


def _clock_columns(titles: Sequence[str], columns: Sequence[list[str]], date: tuple[int, ...]) -> tuple[int, ...]:
    in_date_column = [dates.read_date(day, None) for day, _ in map(dates.split_stamp, columns[date[0]])]
    clocks = [dates.split_stamp(cell)[1] for cell in columns[date[0]]]
    if any(clock.strip("0:") for clock in clocks) or any(day and (day.hour or day.tzinfo) for day in in_date_column):
        return ()
    others = sorted(set(range(len(titles))) - set(date), key=lambda at: (abs(at - date[-1]), -at))
    for at in others:
        if (headings.is_time(titles[at]) or at == date[-1] + 1) and _mostly(dates.is_clock, columns[at]):
            return (at,)
    for at in others if not any(clocks) else ():
        readable = not columns[at] or _mostly(lambda cell: dates.read_clock(cell) is not None, columns[at])
        if readable and headings.find(headings.CLOCK, [titles[at]]) is not None:
            minute = headings.find(headings.MINUTE, titles)
            return (at,) if minute is None else (at, minute)
    return ()


def _find_long_columns(roles: Roles, titles: Sequence[str], vendor: Vendor) -> None:
    value = headings.find(vendor.value or headings.VALUE, titles)
    parameter = [headings.find([pattern], titles) for pattern in vendor.parameter or headings.PARAMETER]
    unit = headings.find(vendor.unit or headings.UNIT, titles)
    if value is None:  # as in "Result (mg/L)"
        value = headings.find(headings.VALUE, [headings.split_unit(title)[0] for title in titles])
    roles.parameter = tuple(at for at in parameter if at is not None and at != roles.site)
    if value is not None and (roles.parameter or unit is not None):
        roles.value, roles.unit = value, unit
        roles.qualifier = headings.find(vendor.qualifier or headings.QUALIFIER, titles)
        roles.detection_limit = headings.find(headings.DETECTION_LIMIT, titles)
