"""A channel's counts and its daily and monthly values."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Sequence
from datetime import date, tzinfo
from math import fsum
from operator import itemgetter
from statistics import fmean

import numpy as np

from station_agent.config.schema import Config
from station_agent.forecasting.daily import daily_values, day_value
from station_agent.records import (
    BELOW,
    FLAG_BITS,
    MAINTENANCE,
    MISSING,
    NOT_DETECTED,
    QUALIFIER_BITS,
    REJECTED,
    SPIKE,
    WHOLE_DAY,
)
from station_agent.store.changes import ROLLED_UP
from station_agent.store.channel_record import ChannelRecord
from station_agent.store.daily_reader import DailyReader
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import USABLE_SQL
from station_agent.store.totals import cut_ms
from station_deploy.office.report.figures import ChannelMonth
from station_deploy.office.report.months import Month
from station_deploy.office.report.readings import (
    DailyExtremes,
    Readings,
    Rows,
    Series,
    around,
    is_large,
    is_valid,
    rows_of,
)
from station_deploy.office.report.settings import Rules

Days = dict[date, float]

_LARGE_STRETCH_DAYS = 2  # read at a time, with their margins, where there are many readings


def days_in_store(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], month: Month, zone: tzinfo
) -> dict[str, Days]:
    """A month's daily values, by the station's own rule: from the roll-ups if there are any, which is quicker."""
    period = month.bounds(zone)
    large = is_large(db, around(period))
    if ROLLED_UP.read(db).until_ms < period[1] and not large:
        found = zip(channels, rows_of(db, channels, around(period)), strict=True)
        return {each.name: _days_in_rows(each, rows, month, zone) for each, rows in found}
    days: dict[str, Days] = {each.name: {} for each in channels}
    dates = month.days
    stretch, groups = (_LARGE_STRETCH_DAYS, [[each] for each in channels]) if large else (len(dates), [list(channels)])
    for first in range(0, len(dates), stretch):
        reader = DailyReader(db, dates[first], len(dates[first : first + stretch]), zone, "00:00")
        for group in groups:
            for name, values in reader.values(group).items():
                days[name] |= values
    return days


def _days_in_rows(channel: StoredChannel, rows: Rows, month: Month, zone: tzinfo) -> Days:
    used = rows[is_valid(rows["status"]) & (rows["status"] & SPIKE == 0) & ~np.isnan(rows["value"])]
    points = zip(used["time"].tolist(), used["value"].tolist(), strict=True)
    whole_days_ms = set(used["time"][used["status"] & WHOLE_DAY != 0].tolist())
    days = daily_values(points, channel.aggregate, zone, "00:00", whole_days_ms)
    return {day: value for day, value in days.items() if Month.of(day) == month}


class Tally:
    """Adds up a channel's month."""

    def __init__(self, series: Series) -> None:
        self._series = series
        self._around: Rows | None = None
        self._counts = Counter[str]()
        self._filled_received, self._filled_valid, self._daily_valid = np.zeros((3, series.day_count))
        self._extremes = DailyExtremes(series)
        self._daily_sums: list[float] = []
        self._lows: list[tuple[float, int]] = []  # of each part, with the time
        self._highs: list[tuple[float, int]] = []
        self._digest = hashlib.sha256()

    def add(self, readings: Readings) -> None:
        valid, received = readings.valid, readings.status & FLAG_BITS != MISSING
        numbered = valid & ~np.isnan(readings.values)
        rejected = received & readings.marked(REJECTED)
        serviced = received & readings.marked(MAINTENANCE) & ~rejected
        qualifiers = readings.status & QUALIFIER_BITS
        kinds = {
            "received": received,
            "valid": valid,
            "numbered": numbered,
            "failed": received & ~valid & ~rejected & ~serviced,
            "maintenance": serviced,
            "rejected": rejected,
            "spikes": valid & readings.marked(SPIKE),
            "non_detects": valid & ((qualifiers == BELOW) | (qualifiers == NOT_DETECTED)),
        }
        self._counts.update({kind: int(np.count_nonzero(chosen)) for kind, chosen in kinds.items()})
        self._around = readings.around
        self._filled_received += readings.filled(received)
        self._filled_valid += readings.filled(valid)
        self._daily_valid += readings.by_day(valid)
        self._digest.update(_canonical(readings))
        times, days, values = readings.times[numbered], readings.day[numbered], readings.values[numbered]
        if len(values):
            self._extremes.add(days, values)
            self._daily_sums += [fsum(day.tolist()) for day in np.split(values, np.flatnonzero(np.diff(days)) + 1)]
            self._lows.append((float(values.min()), int(times[values.argmin()])))
            self._highs.append((float(values.max()), int(times[values.argmax()])))

    def result(self, db: sqlite3.Connection, config: Config, month: Month, rules: Rules) -> ChannelMonth:
        series, channel, counts = self._series, self._series.channel, self._counts
        if self._around is None:
            days = days_in_store(db, [channel], month, config.zone)[channel.name]
        else:
            days = _days_in_rows(channel, self._around, month, config.zone)
        daily = [days.get(day) for day in month.days]
        if channel.aggregate == "sum":
            value = _total(db, series, daily, config.zone)
            enough = len(days) >= min(len(daily), series.due or len(daily))
        else:
            in_order = [each for each in daily if each is not None]
            value = None if not days else in_order[-1] if channel.aggregate == "last" else fmean(in_order)
            enough = int(series.valid_days(self._filled_valid, rules).sum()) >= series.days_needed(rules)
        low, low_ms = min(self._lows, key=itemgetter(0)) if self._lows else (None, None)
        high, high_ms = max(self._highs, key=itemgetter(0)) if self._highs else (None, None)
        return ChannelMonth(
            name=channel.name,
            label=config.label(channel.name),
            unit=channel.unit,
            aggregate=channel.aggregate,
            interval_ms=series.interval_ms,
            interval_is=series.interval_is,
            due=series.due,
            received=counts["received"],
            valid=counts["valid"],
            due_received=series.of_due(self._filled_received),
            due_valid=series.of_due(self._filled_valid),
            failed=counts["failed"],
            maintenance=counts["maintenance"],
            rejected=counts["rejected"],
            spikes=counts["spikes"],
            non_detects=counts["non_detects"],
            low=low,
            mean=fsum(self._daily_sums) / counts["numbered"] if counts["numbered"] else None,
            high=high,
            low_ms=low_ms,
            high_ms=high_ms,
            value=value,
            enough=enough,
            daily=daily,
            daily_valid=[int(count) for count in self._daily_valid],
            daily_low=self._extremes.lows,
            daily_high=self._extremes.highs,
            alert_limits=_alert_limits(config, channel.name),
            digest=self._digest.hexdigest()[:16],
        )


def _total(db: sqlite3.Connection, series: Series, daily: list[float | None], zone: tzinfo) -> float | None:
    """The days' totals, and what was measured on the days with too little for one: a storm may have caused the gap."""
    record = ChannelRecord(db, series.channel.id)
    sql = f"""SELECT value FROM corrected WHERE time >= ? AND time < ? AND +channel = ? AND value IS NOT NULL
        AND {USABLE_SQL} AND NOT status & {SPIKE | WHOLE_DAY}"""
    amounts = [total for total in daily if total is not None]
    for day in (day for day, total in enumerate(daily) if total is None):
        cuts_ms = [cut_ms(record, edge_ms, zone) for edge_ms in series.edges_ms[day : day + 2]]
        amounts += [value for (value,) in db.execute(sql, (*cuts_ms, series.channel.id))]
    return day_value(fsum(amounts), 1, "sum") if amounts else None


def _alert_limits(config: Config, name: str) -> list[float]:
    rules = [rule for rule in config.alerts.values() if rule.channel == name]
    return sorted({limit for rule in rules for limit in (rule.below, rule.above) if limit is not None})


def _canonical(readings: Readings) -> bytes:
    """The same bytes for the same readings, on any machine."""
    values = np.where(np.isnan(readings.values), np.inf, readings.values) + 0.0
    return np.column_stack((readings.times, values, readings.status)).astype("<f8").tobytes()
