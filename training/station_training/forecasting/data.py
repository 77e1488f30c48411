"""A table or a station database as a series, and the settings that the data decide."""

from datetime import date
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError, suggestion
from station_agent.files.table import Column, ReadOptions
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.roles import looks_like_rain, named_role
from station_agent.forecasting.series import Days, Series, from_days, step_days
from station_agent.forecasting.tables import (
    AHEAD,
    Remark,
    TimedTable,
    open_second_table,
    open_table,
    usual_aggregate,
    whole_periods,
)
from station_agent.models.manifest import Input, Period
from station_agent.records import Aggregate
from station_agent.store.daily import is_database, read_daily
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
) -> tuple[Series, Settings]:
    """The series runs past `settings.until`, to test on. With `training_only`, a table's later rows are not read."""
    if is_database(path):
        records = _from_database(path, settings)
    else:
        records = _from_table(open_table(path, options, remark, settings.until if training_only else None), settings)
    known = list(settings.known)
    if future:
        coming = _from_future(open_second_table(future, options, remark), settings, [each.name for each in records])
        records, known = records + coming, known + [each.name for each in coming]
    settings = _renamed(path, structs.replace(settings, known=tuple(known)), [each.name for each in records])
    target, *drivers = records
    records = [target, *_informative(path, drivers, settings, remark)]
    period = settings.period or _period(path, target, settings.until)
    if period == "day":
        _tell_of_gaps(path, _before(target.days, settings.until), records[1:], remark)
    aggregates = {
        each.name: each.aggregate or usual_aggregate(each.name, each.unit)
        for each in records
        if each.aggregate or period != "day"
    }
    daily = {each.name: each.days for each in records} | {target.name: whole_periods(target.days, period)}
    inputs = [Input(name=name, aggregate=aggregates.get(name)) for name in daily]
    return from_days(daily, inputs, period), structs.replace(
        settings,
        target=target.name,
        drivers=tuple(daily)[1:],
        until=_whole_until(settings.until, target.days, period),
        period=period,
        units={each.name: each.unit for each in records if each.unit},
        aggregates=aggregates,
        known=tuple(name for name in settings.known if name in daily),
    )


def _from_database(path: Path, settings: Settings) -> list[_Record]:
    names = None if settings.drivers is None else list(dict.fromkeys([settings.target, *settings.drivers]))
    daily, kinds = read_daily(path, names, settings.day_starts)
    if settings.target not in kinds:
        raise InputError(f"{path}: there is no channel '{settings.target}'. {suggestion(settings.target, kinds)}")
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
    stated = _stated(settings.units, name)
    unit = canonical(stated) if stated else column.unit
    sub_daily, role = table.is_sub_daily(column), named_role(name)
    aggregate = _stated(settings.aggregates, name)
    if not aggregate and not sub_daily:
        days = table.days(column, unit, "sum" if role in ("rain", "evaporation") else "mean", settings.day_starts)
        is_target = name.casefold() == settings.target.casefold()
        return _Record(name, days, unit, "sum" if role == "rain" else "mean" if is_target else None)
    aggregate = aggregate or usual_aggregate(name, unit)
    days = table.days(column, unit, aggregate, settings.day_starts)
    if not role and unit in (None, "mm", "in") and not _stated(settings.aggregates, name) and _is_rain(days, settings):
        return _Record(name, table.days(column, unit, "sum", settings.day_starts), unit, "sum")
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


def _tell_of_gaps(path: Path, target: Days, drivers: list[_Record], remark: Remark) -> None:
    for driver in drivers:
        if (missing := sum(day not in driver.days for day in target)) > 0.1 * len(target):
            why = " A day's total needs reports all through it, dry or not." if driver.aggregate == "sum" else ""
            remark(
                f"{path}: '{driver.name}' has no value on {missing:,} of {len(target):,} days; "
                f"climatology stands in.{why}"
            )


def _period(path: Path, target: _Record, until: date | None) -> Period:
    step = step_days(_before(target.days, until))
    if step == 1:
        return "day"
    if 28 <= step <= 35:
        return "month"
    if 330 <= step <= 400:
        return "year"
    raise InputError(
        f"{path}: the sampling is irregular or coarse: '{target.name}' has a value about every {step} days, and "
        f"forecasts step by days, months or years. Add --period {'month' if step < 28 else 'year'} to use its means."
    )


def _before(days: Days, until: date | None) -> Days:
    return {day: value for day, value in days.items() if day < until} if until else days


def _whole_until(until: date | None, days: Days, period: Period) -> date | None:
    """A month or year is left out if any of it is dated `until` or later."""
    if until and any(day >= until and ordinal(day, period) == ordinal(until, period) for day in days):
        return first_day(ordinal(until, period), period)
    return until
