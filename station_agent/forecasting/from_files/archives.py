"""A table with the columns `issued,date,<driver>`, as an archive of forecasts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from math import isfinite
from pathlib import Path

from msgspec import structs

from station_agent.errors import InputError
from station_agent.files.reader import read_table
from station_agent.files.table import Column, ReadOptions, Table
from station_agent.forecasting.archive import Archive, Issues
from station_agent.forecasting.daily import Point, daily_values, day_of
from station_agent.forecasting.from_files.tables import TimedTable, input_days, usual_aggregate
from station_agent.forecasting.hours import LONGEST_STEP_MS, HourClock, hourly_values
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import LONGEST_RECORD_YEARS, first_day
from station_agent.forecasting.series import PeriodSeries
from station_agent.models.manifest import Input, Period
from station_agent.times import HOUR_MS, to_ms
from station_agent.units import conversion

_ISSUED = {"issued", "issued at", "issue", "issue date", "issue time", "发布日期", "发布时间", "起报时间"}


def issued_heading(table: TimedTable) -> str | None:
    """The column that says when each row was issued, which makes a table an archive."""
    # A spreadsheet's serial dates look like a column of measurements.
    headings = [*table.table.labels, *(column.heading for column in table.table.columns)]
    return next((each for each in headings if each.casefold().replace("_", " ").strip() in _ISSUED), None)


class ArchiveTable:
    def __init__(self, table: TimedTable, options: ReadOptions, zone: tzinfo | None) -> None:
        """`zone` is that of the main record. If it states none, it is taken to be the archive's."""
        self._table = table
        heading = issued_heading(table)
        if table.table.time_heading == heading:
            raise InputError(f"{table.path}: an archive needs the columns '{heading}' and 'date' (or 'time').")
        options = structs.replace(options, sheet=None, time=heading, site=None, parameter=None, columns=())
        self._issued = _times_by_line(read_table(Path(table.path), options))
        for line in table.table.lines:
            if line not in self._issued:
                raise InputError(
                    f"{table.path}: line {line} has no date in '{heading}'. Fill it in, or remove the row."
                )
        years = [moment.year for moment in self._issued.values()]
        if max(years) - min(years) > LONGEST_RECORD_YEARS:
            raise InputError(f"{table.path}: '{heading}' runs from {min(years)} to {max(years)}. Correct the date.")
        self._zone = zone or next(iter(self._issued.values())).tzinfo or table.zone
        self._are_dates = all(moment.time() == time() for moment in self._issued.values())

    def archives(
        self, drivers: Sequence[Input], period: Period, horizon: int, day_starts: str, trained_in: str | None
    ) -> dict[str, Archive]:
        """The forecasts of those of the drivers that have a column."""
        table, clock = self._table, HourClock.of(self._zone, trained_in)
        found = {
            driver.name: Archive.of(self._issues(column, driver, period, day_starts, clock), period, horizon)
            for driver in drivers
            if (column := table.find(driver.name))
        }
        if not found:
            names = ", ".join(driver.name for driver in drivers) or "there is none"
            raise InputError(
                f"{table.path}: no column is named as a driver is ({names}). A forecast needs the driver's own record "
                "beside it, under the same name."
            )
        table.list_unused([*found, issued_heading(table) or ""])
        return found

    def _issues(self, column: Column, driver: Input, period: Period, day_starts: str, clock: HourClock) -> Issues:
        aggregate = driver.aggregate or usual_aggregate(driver.name, driver.unit)
        groups = self._by_issue(column, driver.unit)
        are_days = all(moment is None or moment.time() == time() for moment in self._table.table.times)
        if period == "hour":
            steps_ms = [points[1][0] - points[0][0] for points in groups.values() if len(points) > 1]
            if are_days or min(steps_ms, default=0) > LONGEST_STEP_MS:
                raise InputError(f"{self._table.path}: a model of hours needs forecasts of each hour.")
            return [(self._hour(at, clock), hourly_values(points, aggregate, clock)) for at, points in groups.items()]
        starts = "00:00" if are_days else day_starts
        return [
            (
                at.date() if self._are_dates else day_of(self._ms(at), self._zone, day_starts),
                _named_days(points, self._zone) if are_days else daily_values(points, aggregate, self._zone, starts),
            )
            for at, points in groups.items()
        ]

    def _by_issue(self, column: Column, unit: str | None) -> dict[datetime, list[Point]]:
        table = self._table.table
        try:
            factor, offset = conversion(column.unit, unit) if column.unit and unit else (1.0, 0.0)
        except InputError as error:
            raise InputError(f"{table.path}: column '{column.heading}': {error}") from None
        if column.unreadable:
            self._table.remark(
                f"{table.path}: '{column.heading}' has {len(column.unreadable)} cells that are not numbers: gaps."
            )
        groups: dict[datetime, dict[int, float]] = defaultdict(dict)
        for line, moment, value in zip(table.lines, table.times, column.values, strict=True):
            if moment and isfinite(value):
                converted = value * factor + offset
                if groups[self._issued[line]].setdefault(self._ms(moment), converted) != converted:
                    raise InputError(
                        f"{table.path}: line {line} gives a second value of '{column.heading}' for the same issue and "
                        "date. Remove the one that is wrong, or add the time of day at which each was issued."
                    )
        return {issued: sorted(groups[issued].items()) for issued in sorted(groups, key=self._ms)}

    def _ms(self, moment: datetime) -> int:
        return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=self._zone))

    def _hour(self, issued: datetime, clock: HourClock) -> datetime:
        """The first hour by whose end it had been issued. A bare date may mean any time of that day."""
        latest = issued + timedelta(days=1) if self._are_dates else issued
        return clock.last_complete_hour(self._ms(latest) + HOUR_MS - 1)


def _times_by_line(table: Table) -> dict[int, datetime]:
    return {line: moment for line, moment in zip(table.lines, table.times, strict=True) if moment}


def _named_days(points: list[Point], zone: tzinfo) -> dict[date, float]:
    # Noon, so that a date that was read in another zone keeps its name.
    return {day_of(time_ms + 12 * HOUR_MS, zone): value for time_ms, value in points}


def with_forecasts(
    model: Model, series: PeriodSeries, main: TimedTable, future: TimedTable, options: ReadOptions
) -> PeriodSeries:
    """The series with the forecasts in `future`. A plain table of dates is taken as issued with the last level."""
    expected, clock = model.details.expected, main.clock(model.details.zone)
    if expected is None:
        if issued_heading(future):
            raise InputError(
                f"{future.path} is an archive of forecasts, and the model was not trained on one. "
                f"Train it with --future {future.path}."
            )
        return series
    drivers = [each for each in model.manifest.inputs if each.name in expected.reach]
    if issued_heading(future):
        table = ArchiveTable(future, options, clock.zone)
        found = table.archives(drivers, model.period, model.horizon, model.manifest.day_starts, model.details.zone)
    else:
        today = first_day(model.last_issue(series), model.period)
        found = {
            each.name: Archive.of([(today, input_days(future, column, each, model))], model.period, model.horizon)
            for each in drivers
            if (column := future.find(each.name))
        }
        if found:
            future.remark(f"{future.path} has no column 'issued', so it is taken as issued on {clock.text(today)}.")
    return structs.replace(series, forecasts=found)
