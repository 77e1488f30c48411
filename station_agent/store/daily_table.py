"""A station's database in the place of a forecaster's table."""

from collections.abc import Container
from datetime import date
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files.measurements import rename
from station_agent.files.reader import missing_columns
from station_agent.files.table import Column, ReadOptions, Table
from station_agent.forecasting.from_files.tables import Remark, TimedTable, open_table
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.message import dipped_channel
from station_agent.forecasting.model import Model
from station_agent.records import Aggregate
from station_agent.store import queries
from station_agent.store.daily import dip_days, is_database, read_daily
from station_agent.store.database import snapshot
from station_agent.store.hours import clock_of, read_hourly
from station_agent.units import conversion


class DailyTable(TimedTable):
    """Its days are those that the station itself forecasts from, so hourly summaries count and today does not."""

    def __init__(
        self, path: Path, options: ReadOptions, remark: Remark, known_ahead: Container[str], dipped: str | None = None
    ) -> None:
        """`known_ahead` names the drivers whose planned days count too, and `dipped` the input whose dips do."""
        self._dipped = dipped
        with snapshot(path) as db:
            self._channels = queries.channels(db)
        columns = [Column.empty(each.name, each.name, each.unit or None) for each in self._channels.values()]
        rename(columns, options, keep_units=True)
        self.table = Table(path=str(path), lines=[], times=[], columns=columns, labels={})
        self.path, self.remark, self._known_ahead = str(path), remark, known_ahead
        if missing := missing_columns(self.table, options):
            raise InputError(
                f"{path}: --column names '{missing[0]}', but the channels are {', '.join(self._channels)}."
            )
        if options.timezone:
            raise InputError(f"{path}: a station's days are those of its own zone. Leave out --timezone.")

    def days(
        self, column: Column, unit: str | None, aggregate: Aggregate, day_starts: str, remark: Remark | None = None
    ) -> dict[date, float]:
        factor, offset = self._conversion(column, unit, aggregate)
        with_plans = column.name in self._known_ahead
        days, _ = read_daily(Path(self.path), [column.heading], day_starts, with_plans=with_plans)
        dips = dip_days(Path(self.path), column.heading, day_starts) if column.name == self._dipped else {}
        return {day: value * factor + offset for day, value in (dips | days[column.heading]).items()}

    def clock(self, trained_in: str | None = None) -> HourClock:
        return clock_of(Path(self.path), trained_in)

    def hours(self, column: Column, unit: str | None, aggregate: Aggregate, clock: HourClock) -> dict[date, float]:
        factor, offset = self._conversion(column, unit, aggregate)
        hours, _ = read_hourly(Path(self.path), [column.heading], clock, with_plans=column.name in self._known_ahead)
        return {hour: value * factor + offset for hour, value in hours[column.heading].items()}

    def _conversion(self, column: Column, unit: str | None, aggregate: Aggregate) -> tuple[float, float]:
        channel = self._channels[column.heading]
        if (channel.aggregate == "sum") != (aggregate == "sum"):
            raise InputError(
                f"{self.path}: channel '{channel.name}' has aggregate = \"{channel.aggregate}\", but the model takes "
                f'its "{aggregate}". Train the model on this database.'
            )
        try:
            return conversion(channel.unit, unit) if channel.unit and unit else (1.0, 0.0)
        except InputError as error:
            raise InputError(f"{self.path}: channel '{channel.name}': {error}") from None


def open_history(path: Path, remark: Remark, model: Model, options: ReadOptions) -> TimedTable:
    """What a model forecasts from: a table, or a station's database."""
    if path.is_file() and is_database(path):
        return DailyTable(path, options, remark, model.details.foreseen, dipped=dipped_channel(model.manifest))
    return open_table(path, options, remark)
