"""A table or a station database as a series, and the settings that the data decide."""

from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError, suggestion
from station_agent.files.table import Column, ReadOptions
from station_agent.forecasting.from_files.archives import ArchiveTable, issued_heading
from station_agent.forecasting.from_files.tables import (
    AHEAD,
    Remark,
    TimedTable,
    open_second_table,
    open_table,
    usual_aggregate,
    whole_periods,
)
from station_agent.forecasting.glitches import screen_days
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.long_range.way_up import from_heading
from station_agent.forecasting.periods import LONGEST_HORIZONS, counted, first_day, ordinal
from station_agent.forecasting.roles import looks_like_rain, named_role
from station_agent.forecasting.series import Days, PeriodSeries, from_days, step_days
from station_agent.models.manifest import Input, Period
from station_agent.records import Aggregate
from station_agent.store.daily import dip_days, is_database, read_daily
from station_agent.store.database import snapshot
from station_agent.store.hours import clock_of, read_hourly
from station_agent.store.state import OWNER, TARGET_IS
from station_agent.units import canonical, same_unit
from station_training.forecasting.settings import Settings

MOST_DRIVERS = 24

_Choice = TypeVar("_Choice")


class _Record(Struct, frozen=True):
    name: str
    days: Days
    unit: str | None
    aggregate: Aggregate | None  # None: the data do not say, so a station's channel may have any


def load(
    path: Path,
    settings: Settings,
    options: ReadOptions,
    future: Path | None = None,
    remark: Remark = lambda _: None,
    *,
    training_only: bool = False,
    found_sites: Callable[[Iterable[str]], None] = lambda _: None,
) -> tuple[PeriodSeries, Settings]:
    """Read a table or a database as a series. `found_sites` is given the name that it has for the site.

    The series runs past `settings.until`, to test on. With `training_only`, a table's later rows are not read.
    """
    clock = None
    if is_database(path):
        clock = clock_of(path) if settings.period == "hour" else None
        zone = clock_of(path).zone
        records = _from_database(path, settings, clock)
        with snapshot(path) as db:
            found_sites([OWNER.read(db).id or ""])
            stated, heading = TARGET_IS.read(db).get(settings.target), ""
    else:
        timed = open_table(path, options, remark, settings.until if training_only else None)
        clock = timed.clock() if settings.period == "hour" else None
        zone = timed.clock().zone
        records = _from_table(timed, settings)
        found_sites(timed.table.labels.get(timed.table.site_heading or "", ()))
        stated, heading = None, timed.column(settings.target).heading
    if not settings.target_is:
        named = from_heading(f"{heading} {records[0].name} {records[0].unit or ''}")
        settings = structs.replace(
            settings, target_is=stated or named, target_is_by="its channel" if stated else "its name"
        )
    if clock:
        until = clock.typed(settings.until) if settings.until else None
        settings = structs.replace(settings, until=until, zone=str(clock.zone) if clock.zone else None)
        options = structs.replace(options, default_zone=settings.zone)
    known = list(settings.known)
    second = open_second_table(future, options, remark) if future else None
    archive = ArchiveTable(second, options, zone) if second and issued_heading(second) else None
    if second and not archive:
        coming = _from_future(second, settings, [each.name for each in records])
        records, known = records + coming, known + [each.name for each in coming]
    settings = _renamed(path, structs.replace(settings, known=tuple(known)), [each.name for each in records])
    target, *drivers = records
    records = [target, *_informative(path, drivers, settings, remark)]
    step = step_days(_before(target.days, settings.until))
    daily_drivers = [each for each in records[1:] if step_days(_before(each.days, settings.until)) == 1]
    period = settings.period or _period(path, target.name, step, settings.method == "auto" and bool(daily_drivers))
    if period == "day" and step > 1 and settings.method == "auto":
        settings = structs.replace(settings, dip_days=step)
        for name in (each.name for each in records[1:] if each not in daily_drivers):
            remark(f"{path}: '{name}' is left out, because only a daily driver can carry the level between its values.")
        records = [target, *daily_drivers]
    if settings.horizon > LONGEST_HORIZONS[period]:
        raise InputError(
            f"--horizon: a forecast reaches {counted(LONGEST_HORIZONS[period], period)} at most. "
            "Give fewer, or a longer --period."
        )
    if period in ("hour", "day"):
        _tell_of_gaps(path, _before(target.days, settings.until), records[1:], period, remark)
    aggregates = {
        each.name: each.aggregate or usual_aggregate(each.name, each.unit)
        for each in records
        if each.aggregate or period != "day"
    }
    daily = {each.name: each.days for each in records} | {target.name: whole_periods(target.days, period)}
    inputs = [Input(name=each.name, unit=each.unit, aggregate=aggregates.get(each.name)) for each in records]
    daily, glitches = screen_days(daily, inputs, period)
    for glitch in glitches:
        remark(glitch.text())
    series = from_days(daily, inputs, period)
    if archive:
        if period not in ("hour", "day") or settings.method != "auto":
            raise InputError(f"{future}: an archive of forecasts is for the method auto, by the day or the hour.")
        forecasts = archive.archives(inputs[1:], period, settings.horizon, settings.day_starts, settings.zone)
        if both := [name for name in forecasts if name in settings.known]:
            raise InputError(f"'{both[0]}' has an archive of forecasts, so it is not known ahead. Leave out --known.")
        series = structs.replace(series, forecasts=forecasts)
    return series, structs.replace(
        settings,
        target=target.name,
        drivers=tuple(daily)[1:],
        until=_whole_until(settings.until, target.days, period),
        period=period,
        units={each.name: each.unit for each in records if each.unit},
        aggregates=aggregates,
        known=tuple(name for name in settings.known if name in daily),
    )


def _from_database(path: Path, settings: Settings, clock: HourClock | None) -> list[_Record]:
    names = None if settings.drivers is None else list(dict.fromkeys([settings.target, *settings.drivers]))
    daily, kinds = read_hourly(path, names, clock) if clock else read_daily(path, names, settings.day_starts)
    if settings.target not in kinds:
        raise InputError(f"{path}: there is no channel '{settings.target}'. {suggestion(settings.target, kinds)}")
    own = daily.get(settings.target, {})
    if not clock and (len(own) < 2 or step_days(own) > 1):  # it has no sensor, so its dips are its levels
        daily[settings.target] = dip_days(path, settings.target, settings.day_starts) | own
    records = []
    for name in names or dict.fromkeys([settings.target, *kinds]):
        unit, aggregate = kinds[name]
        if not same_unit(settings.units.get(name, unit), unit):
            raise InputError(f"{path}: channel '{name}' is in {unit}, not {settings.units[name]}. Leave out --unit.")
        if settings.aggregates.get(name, aggregate) != aggregate:
            raise InputError(f"{path}: channel '{name}' has aggregate = \"{aggregate}\". Leave out --aggregate.")
        records.append(_Record(name, daily.get(name, {}), unit, aggregate))
    return records


def _from_table(table: TimedTable, settings: Settings) -> list[_Record]:
    wanted = _channel_names(table) if settings.drivers is None else settings.drivers
    records: dict[str, _Record] = {}
    for typed in (settings.target, *wanted):
        column = table.column(typed)
        # A station's channel is more likely spelt as it was typed than as a heading capitalises it.
        name = typed if typed.casefold() == column.name.casefold() else column.name
        if column.name not in records:
            records[column.name] = _record(table, column, name, settings)
    table.list_unused(list(records))
    return list(records.values())


def _from_future(table: TimedTable, settings: Settings, taken: list[str]) -> list[_Record]:
    folded = {name.casefold() for name in taken}
    return [
        _record(table, column, name + (AHEAD if name.casefold() in folded else ""), settings)
        for column, name in zip(table.table.columns, _channel_names(table), strict=True)
    ]


def _channel_names(table: TimedTable) -> list[str]:
    """The columns' names in lower case, as channels usually are, unless only the case tells two apart."""
    lowered = [column.name.lower() for column in table.table.columns]
    return lowered if len(set(lowered)) == len(lowered) else [column.name for column in table.table.columns]


def _record(table: TimedTable, column: Column, name: str, settings: Settings) -> _Record:
    """A column's days, with the unit and aggregate that the user states or else that its name and values suggest."""
    stated = _stated(settings.units, name)
    unit = canonical(stated) if stated else column.unit
    sub_daily, role = table.is_sub_daily(column), named_role(name)
    aggregate = _stated(settings.aggregates, name)
    if settings.period == "hour":
        if not aggregate and not role and unit in (None, "mm", "in"):
            totals = table.days(column, unit, "sum", settings.day_starts, lambda _: None)
            aggregate = "sum" if looks_like_rain(np.array(list(totals.values()))) else None
        is_target = name.casefold() == settings.target.casefold()
        aggregate = aggregate or ("mean" if is_target and not role else usual_aggregate(name, unit))
        return _Record(name, table.hours(column, unit, aggregate, table.clock(settings.zone)), unit, aggregate)
    if not aggregate and not sub_daily:
        days = table.days(column, unit, "sum" if role in ("rain", "evaporation") else "mean", settings.day_starts)
        is_target = name.casefold() == settings.target.casefold()
        return _Record(name, days, unit, "sum" if role == "rain" else "mean" if is_target else None)
    aggregate = aggregate or usual_aggregate(name, unit)
    remarks: list[str] = []  # held back, as they do not apply if the column turns out to be rain
    days = table.days(column, unit, aggregate, settings.day_starts, remarks.append)
    if not role and unit in (None, "mm", "in") and not _stated(settings.aggregates, name) and _is_rain(days, settings):
        return _Record(name, table.days(column, unit, "sum", settings.day_starts), unit, "sum")
    for remark in remarks:
        table.remark(remark)
    return _Record(name, days, unit, aggregate)


def _is_rain(days: Days, settings: Settings) -> bool:
    return looks_like_rain(np.array(list(_before(days, settings.until).values())))


def _stated(choices: dict[str, _Choice], name: str) -> _Choice | None:
    return next((choice for key, choice in choices.items() if key.casefold() == name.casefold()), None)


def _renamed(path: Path, settings: Settings, names: list[str]) -> Settings:
    """The settings with each name spelt as the data spell it."""

    def spelt(option: str, name: str, among: list[str]) -> str:
        found = next((each for each in among if each.casefold() == name.casefold()), None)
        if found is None:
            raise InputError(
                f"{path}: {option} names '{name}', which is not one it can apply to. {suggestion(name, among)}"
            )
        return found

    for option, stated in (("--unit", settings.units), ("--aggregate", settings.aggregates)):
        for name in stated:
            spelt(option, name, names)
    late = {spelt("--late", name, names[1:]): days for name, days in settings.late.items()}
    known = tuple(dict.fromkeys(spelt("--known", name, names[1:]) for name in settings.known))
    if both := [name for name in known if late.get(name)]:
        raise InputError(f"'{both[0]}' cannot be both late and known ahead. Leave out --late or --known.")
    return structs.replace(settings, late=late, known=known)


def _informative(path: Path, drivers: list[_Record], settings: Settings, remark: Remark) -> list[_Record]:
    kept = []
    for driver in drivers:
        if len(set(_before(driver.days, settings.until).values())) > 1:
            kept.append(driver)
        else:
            remark(f"{path}: '{driver.name}' is left out, because it is empty or constant in the training period.")
    if len(kept) > MOST_DRIVERS:
        raise InputError(f"{path}: {len(kept)} drivers are more than {MOST_DRIVERS}. Choose some with --drivers a,b,c.")
    return kept


def _tell_of_gaps(path: Path, target: Days, drivers: list[_Record], period: Period, remark: Remark) -> None:
    for driver in drivers:
        if (missing := sum(day not in driver.days for day in target)) > 0.1 * len(target):
            why = (
                f" Each {period}'s total needs reports all through it, dry or not." if driver.aggregate == "sum" else ""
            )
            remark(
                f"{path}: '{driver.name}' has no value on {missing:,} of {counted(len(target), period)}; "
                f"climatology stands in.{why}"
            )


def _period(path: Path, target: str, step: int, has_daily_drivers: bool) -> Period:
    if step == 1:
        return "day"
    if 28 <= step <= 35:
        return "month"
    if 330 <= step <= 400:
        return "year"
    if has_daily_drivers and step < 330:
        return "day"
    raise InputError(
        f"{path}: the sampling is irregular or coarse: '{target}' has a value about every {step} days. Only the method "
        f"auto bridges that, given daily drivers. Or add --period {'month' if step < 28 else 'year'} to use its means."
    )


def _before(days: Days, until: date | None) -> Days:
    return {day: value for day, value in days.items() if day < until} if until else days


def _whole_until(until: date | None, days: Days, period: Period) -> date | None:
    """`until`, moved back to the start of its month or year if that period has values dated `until` or later."""
    if (
        until
        and period != "hour"
        and any(day >= until and ordinal(day, period) == ordinal(until, period) for day in days)
    ):
        return first_day(ordinal(until, period), period)
    return until
