"""A file's columns as daily values, by the rule a station applies to its readings."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from math import inf
from pathlib import Path
from statistics import median_low

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from station_agent.errors import InputError, suggestion
from station_agent.files.gap_codes import suspected
from station_agent.files.reader import read_table
from station_agent.files.several_series import telling_heading
from station_agent.files.table import Column, ReadOptions, Table
from station_agent.files.zones import region_of
from station_agent.forecasting.daily import Point, daily_values, day_bounds
from station_agent.forecasting.glitches import screen_days
from station_agent.forecasting.hours import LONGEST_STEP_MS, HourClock, hourly_values
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import LONGEST_RECORD_YEARS, first_day, ordinal
from station_agent.forecasting.roles import is_net_amount, named_role
from station_agent.forecasting.series import Days, PeriodSeries, from_days, step_days
from station_agent.models.manifest import Input, Period
from station_agent.quality.qartod import Checker, Checks
from station_agent.records import Aggregate
from station_agent.times import HOUR_MS, from_ms, parse_zone, rough_age, to_ms
from station_agent.units import conversion

Remark = Callable[[str], None]

# A driver's forecast may bear the name of the driver's own record; as an input it then gets this ending.
AHEAD = "_ahead"


class TimedTable:
    """One site's table, in time order, without the rows dated `until` or later."""

    def __init__(self, table: Table, options: ReadOptions, remark: Remark, until: date | None = None) -> None:
        self.table, self.path, self.remark = table, table.path, remark
        times = [moment for moment in table.times if moment]
        if not times:
            raise InputError(f"{self.path}: there are no dated rows.")
        self._check_one_site()
        self._check_span(times)
        zone = parse_zone(options.timezone) if options.timezone else region_of(times, options.default_zone)
        self.zone: tzinfo = zone or UTC
        stamps = (to_ms(moment if moment.tzinfo else moment.replace(tzinfo=self.zone)) for moment in times)
        self.has_zone = bool(options.timezone or times[0].tzinfo)
        end_ms = _instant_ms(until, self.zone) if until else inf
        self._times_ms = np.fromiter(stamps, np.int64)  # in the file's order
        order = np.argsort(self._times_ms, kind="stable")
        self._rows = order[self._times_ms[order] < end_ms]
        for note in table.notes:
            remark(f"{self.path}: {note}")
        if table.rejected:
            line, reason = table.rejected[0]
            remark(f"{self.path}: left out {len(table.rejected)} of the rows; the first is line {line}: {reason}")

    def find(self, name: str) -> Column | None:
        wanted = name.casefold()
        for matches in (
            lambda column: column.name == name,
            lambda column: wanted in (column.name.casefold(), column.heading.casefold()),
        ):
            found = [column for column in self.table.columns if matches(column)]
            if len(found) > 1:
                headings = " and ".join(f"'{column.heading}'" for column in found)
                raise InputError(f"{self.path}: {headings} are both '{name}'. Rename one with --column HEADING=NAME.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> Column:
        if found := self.find(name):
            return found
        hint = suggestion(name, [column.name for column in self.table.columns])
        raise InputError(f"{self.path}: there is no numeric column '{name}'. {hint} --column HEADING=NAME renames one.")

    def list_unused(self, names: list[str]) -> None:
        used = [self.find(name) for name in names]
        if unused := [column.heading for column in self.table.columns if all(column is not each for each in used)]:
            self.remark(f"{self.path}: columns not used: {', '.join(unused)}")

    def is_sub_daily(self, column: Column) -> bool:
        gaps_ms = np.diff(self._times_ms[self._rows_of(column)])
        gaps_ms = np.sort(gaps_ms[gaps_ms > 0])
        return bool(len(gaps_ms) and gaps_ms[(len(gaps_ms) - 1) // 2] < 20 * HOUR_MS)

    def clock(self, trained_in: str | None = None) -> HourClock:
        return HourClock.of(self.zone if self.has_zone else None, trained_in)

    def days(
        self, column: Column, unit: str | None, aggregate: Aggregate, day_starts: str, remark: Remark | None = None
    ) -> dict[date, float]:
        """A column's daily values in `unit`. What is left out is told to `remark`, or else to the table's own."""
        readings = self._usable(column, unit, aggregate, remark or self.remark)
        return daily_values(readings, aggregate, self.zone, day_starts)

    def hours(self, column: Column, unit: str | None, aggregate: Aggregate, clock: HourClock) -> dict[date, float]:
        """A column's hourly values in `unit`, without a last hour that the table stops in the middle of."""
        readings = self._usable(column, unit, aggregate, self.remark)
        if not readings:
            return {}
        step_ms = median_low([later[0] - earlier[0] for earlier, later in pairwise(readings)] or [0])
        if step_ms > LONGEST_STEP_MS:
            raise InputError(
                f"{self.path}: '{column.heading}' has a value about every {rough_age(step_ms)}, and a model of hours "
                "needs one each hour. Train a model of days, or leave that driver out with --drivers."
            )
        last = clock.at(readings[-1][0] + step_ms - 1)
        return {hour: value for hour, value in hourly_values(readings, aggregate, clock).items() if hour <= last}

    def _rows_of(self, column: Column) -> NDArray[np.intp]:
        """The rows in which a column has a value, in time order."""
        return np.compress(np.isfinite(np.asarray(column.values)[self._rows]), self._rows)

    def _usable(self, column: Column, unit: str | None, aggregate: Aggregate, remark: Remark) -> list[Point]:
        try:
            factor, offset = conversion(column.unit, unit) if column.unit and unit else (1.0, 0.0)
        except InputError as error:
            raise InputError(f"{self.path}: column '{column.heading}': {error}") from None
        if aggregate == "sum" and named_role(column.name) == "rain":
            # Negative rain is left out later as a glitch, which also marks the forecast as degraded.
            for row, text in list(column.unreadable.items()):
                if (code := suspected(text)) and code < 0:
                    column.values[row] = code
                    del column.unreadable[row]
        for unreadable in self.table.unreadable(column):
            remark(f"{self.path}: {unreadable}")
        self._check_one_series(column)
        is_sub_daily = self.is_sub_daily(column)
        readings = self._readings(column, repeats_allowed=is_sub_daily)
        if is_sub_daily:
            readings = self._without_faults(column, readings, aggregate, remark)
        return [(time_ms, value * factor + offset) for time_ms, value in readings]

    def _without_faults(self, column: Column, readings: list[Point], how: Aggregate, remark: Remark) -> list[Point]:
        """Without the readings that a station keeps out of a day's value: lone spikes, and negative rain."""
        if how != "sum":
            faults, kind = _spikes(readings), "lone spikes"
        elif named_role(column.name) in ("rain", None):
            faults, kind = _negative_amounts(readings), "impossible, being negative"
        else:
            return readings
        if not faults:
            return readings
        time_ms, value = readings[min(faults)]
        remark(
            f"{self.path}: left out {len(faults):,} of the readings of '{column.heading}' as {kind}; "
            f"the first is {value:g} at {from_ms(time_ms, self.zone):%Y-%m-%d %H:%M}."
        )
        return [reading for at, reading in enumerate(readings) if at not in faults]

    def _readings(self, column: Column, *, repeats_allowed: bool) -> list[Point]:
        """A column's times and values, with a repeated row counted once.

        Two values for one time are refused unless `repeats_allowed`: a logger may repeat an hour each autumn.
        """
        rows = self._rows_of(column)
        times_ms, values = self._times_ms[rows], np.asarray(column.values)[rows]
        same_time, same_value = np.diff(times_ms, prepend=np.nan) == 0, np.diff(values, prepend=np.nan) == 0
        if not repeats_allowed and len(clashes := np.flatnonzero(same_time & ~same_value)):
            one, other = rows[clashes[0] - 1 : clashes[0] + 1].tolist()
            raise InputError(
                f"{self.path}: lines {self.table.lines[one]} and {self.table.lines[other]} have the same date, "
                f"{self.table.times[other]:%Y-%m-%d}, and different values of '{column.heading}' "
                f"({column.values[one]:g} and {column.values[other]:g}). Remove the duplicate that is wrong."
            )
        kept = ~(same_time & same_value)
        return list(zip(times_ms[kept].tolist(), values[kept].tolist(), strict=True))

    def _check_one_site(self) -> None:
        sites = sorted({site for site in self.table.labels.get(self.table.site_heading or "", ()) if site})
        if len(sites) > 1:
            raise InputError(
                f"{self.path}: column '{self.table.site_heading}' names {len(sites)} sites "
                f"({', '.join(sites[:3])}...), and a forecaster is for one. Give it that site's rows alone."
            )

    def _check_one_series(self, column: Column) -> None:
        rows = np.sort(self._rows_of(column)).tolist()
        if heading := telling_heading(self.table, column, rows, [column.heading]):
            raise InputError(
                f"{self.path}: column '{heading}' parts '{column.heading}' into several series. Give it the rows "
                f"of one or, if they are different measurements, pass --parameter '{heading}'."
            )

    def _check_span(self, times: list[datetime]) -> None:
        years = [moment.year for moment in times]
        if max(years) - min(years) > LONGEST_RECORD_YEARS:
            middle = median_low(years)
            row = max(range(len(years)), key=lambda row: abs(years[row] - middle))
            raise InputError(
                f"{self.path}: line {self.table.lines[row]} is dated {years[row]}, so the record would span more than "
                f"{LONGEST_RECORD_YEARS} years. Correct the date."
            )


def _instant_ms(moment: date, zone: tzinfo) -> int:
    if isinstance(moment, datetime):
        return to_ms(moment.replace(tzinfo=moment.tzinfo or zone))
    return day_bounds(moment, zone)[0]


def _spikes(readings: list[Point]) -> set[int]:
    """The positions of the lone spikes, by the check that a channel has unless it is configured otherwise."""
    check = Checker(Checks()).check
    spikes_ms = {check(time_ms, value)[1] for time_ms, value in readings}
    return {at for at, (time_ms, _) in enumerate(readings) if time_ms in spikes_ms}


def _negative_amounts(readings: list[Point]) -> set[int]:
    values = np.array([value for _, value in readings])
    return set() if is_net_amount(values) else set(np.flatnonzero(values < 0).tolist())


def open_table(path: Path, options: ReadOptions, remark: Remark, until: date | None = None) -> TimedTable:
    return TimedTable(read_table(path, options), options, remark, until)


def open_second_table(path: Path, options: ReadOptions, remark: Remark) -> TimedTable:
    """Opens a plan or a table of coming values, without the options that name the main table's sheet and columns."""
    return open_table(
        path, structs.replace(options, sheet=None, time=None, site=None, parameter=None, columns=()), remark
    )


def usual_aggregate(name: str, unit: str | None) -> Aggregate:
    """How a driver's readings make a day unless the user says: amounts add up, and rates and states are averaged."""
    role = named_role(name)
    if unit and "/" in unit:
        return "mean"
    return "sum" if role in ("rain", "evaporation") or (role == "pumping" and unit) else "mean"


def whole_periods(days: Days, period: Period) -> Days:
    """The days, without those of a last month or year that the record stops in the middle of."""
    if period in ("hour", "day") or len(days) < 2:
        return days
    last = max(days)
    number = ordinal(last, period)
    if last + timedelta(days=step_days(days) * 1.5) >= first_day(number + 1, period):
        return days
    return {day: value for day, value in days.items() if ordinal(day, period) < number}


def input_days(table: TimedTable, column: Column, wanted: Input, model: Model) -> dict[date, float]:
    aggregate = wanted.aggregate or usual_aggregate(wanted.name, wanted.unit)
    if model.period == "hour":
        return table.hours(column, wanted.unit, aggregate, table.clock(model.details.zone))
    return table.days(column, wanted.unit, aggregate, model.manifest.day_starts)


def series_for(model: Model, table: TimedTable, future: TimedTable | None = None) -> PeriodSeries:
    """A model's inputs from a table. `future` adds dates to the drivers that are known ahead."""
    manifest, foreseen = model.manifest, model.details.foreseen
    daily: dict[str, Days] = {}
    for wanted in manifest.inputs:
        coming = None
        if future and wanted.name in foreseen:
            coming = future.find(wanted.name) or future.find(wanted.name.removesuffix(AHEAD))
        days = input_days(future, coming, wanted, model) if future and coming else {}
        column = table.find(wanted.name) if wanted.name in foreseen else table.column(wanted.name)
        daily[wanted.name] = days | (input_days(table, column, wanted, model) if column else {})
    period, target = model.period, manifest.inputs[0].name
    if (
        period in ("day", "month")
        and not model.details.dip_days
        and step_days(daily[target]) > {"day": 27, "month": 300}[period]
    ):
        raise InputError(
            f"{table.path}: '{target}' has a value about every {step_days(daily[target])} days, but the model steps "
            f"by the {period}. Train one on this table."
        )
    daily[target] = whole_periods(daily[target], period)
    if not daily[target]:
        raise InputError(f"{table.path}: '{target}' has no whole {period} to forecast from.")
    table.list_unused([wanted.name for wanted in manifest.inputs])
    daily, glitches = screen_days(daily, manifest.inputs, period)
    for glitch in glitches:
        table.remark(glitch.text())
    return from_days(daily, manifest.inputs, period)


def plan_for(model: Model, plan: TimedTable) -> dict[str, Days]:
    """The daily values that a plan gives for any of the model's drivers."""
    drivers = model.manifest.inputs[1:]
    daily: dict[str, Days] = {
        driver.name: days
        for driver in drivers
        if (column := plan.find(driver.name) or plan.find(driver.name.removesuffix(AHEAD)))
        and (days := input_days(plan, column, driver, model))
    }
    if not daily:
        names = ", ".join(driver.name for driver in drivers)
        cure = f"Give it a column for any of: {names}." if drivers else "Train a model that has some."
        raise InputError(f"{plan.path}: the plan has no values for the model's drivers. {cure}")
    plan.list_unused([spelling for name in daily for spelling in (name, name.removesuffix(AHEAD))])
    return daily
