"""A channel's counts and its daily and monthly values."""

import hashlib
import sqlite3
from collections.abc import Sequence
from datetime import date, tzinfo
from math import fsum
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
from station_deploy.office.report.readings import Readings, Rows, around, is_large, is_valid, rows_of
from station_deploy.office.report.settings import Rules

Days = dict[date, float]

MOST_POINTS = 300_000  # that are held as Python objects
_LARGE_STRETCH_DAYS = 4


def days_in_store(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], month: Month, zone: tzinfo
) -> dict[str, Days]:
    """A month's daily values, by the station's own rule: from the roll-ups if there are any, which is quicker."""
    period = month.bounds(zone)
    if ROLLED_UP.read(db).until_ms < period[1] and not is_large(db, period):
        return {
            each.name: _days_in_rows(each, rows, month, zone) for each, rows in rows_of(db, channels, around(period))
        }
    days: dict[str, Days] = {each.name: {} for each in channels}
    stretch = _LARGE_STRETCH_DAYS if ROLLED_UP.read(db).until_ms < period[1] else len(month.days)
    for first in range(0, len(month.days), stretch):
        part = month.days[first : first + stretch]
        for name, found in DailyReader(db, part[0], len(part), zone, "00:00").values(channels).items():
            days[name] |= found
    return days


def _days_in_rows(channel: StoredChannel, rows: Rows, month: Month, zone: tzinfo) -> Days:
    used = rows[is_valid(rows["status"]) & (rows["status"] & SPIKE == 0) & ~np.isnan(rows["value"])]
    points = zip(used["time"].tolist(), used["value"].tolist(), strict=True)
    whole_days_ms = set(used["time"][used["status"] & WHOLE_DAY != 0].tolist())
    days = daily_values(points, channel.aggregate, zone, "00:00", whole_days_ms)
    return {day: value for day, value in days.items() if Month.of(day) == month}


def summarise(db: sqlite3.Connection, config: Config, readings: Readings, month: Month, rules: Rules) -> ChannelMonth:
    channel, valid = readings.channel, readings.valid
    if len(readings.around) > MOST_POINTS:
        days = days_in_store(db, [channel], month, config.zone)[channel.name]
    else:
        days = _days_in_rows(channel, readings.around, month, config.zone)
    received = readings.status & FLAG_BITS != MISSING
    numbered = valid & ~np.isnan(readings.values)
    times, values = readings.times[numbered], readings.values[numbered]
    rejected = received & readings.marked(REJECTED)
    serviced = received & readings.marked(MAINTENANCE) & ~rejected
    daily = [days.get(day) for day in month.days]
    lows, highs = readings.daily_extremes(numbered, readings.values)
    if channel.aggregate == "sum":
        value = _total(db, readings, daily, config.zone)
        enough = len(days) >= min(len(daily), readings.due or len(daily))
    else:
        in_order = [each for each in daily if each is not None]
        value = None if not days else in_order[-1] if channel.aggregate == "last" else fmean(in_order)
        enough = int(readings.valid_days(valid, rules).sum()) >= readings.days_needed(rules)
    return ChannelMonth(
        name=channel.name,
        label=config.label(channel.name),
        unit=channel.unit,
        aggregate=channel.aggregate,
        interval_ms=readings.interval_ms,
        interval_is=readings.interval_is,
        due=readings.due,
        received=int(received.sum()),
        valid=int(valid.sum()),
        due_received=readings.of_due(received),
        due_valid=readings.of_due(valid),
        failed=int((received & ~valid & ~rejected & ~serviced).sum()),
        maintenance=int(serviced.sum()),
        rejected=int(rejected.sum()),
        spikes=int((valid & readings.marked(SPIKE)).sum()),
        non_detects=int((valid & np.isin(readings.status & QUALIFIER_BITS, (BELOW, NOT_DETECTED))).sum()),
        low=float(values.min()) if len(values) else None,
        mean=fsum(values) / len(values) if len(values) else None,
        high=float(values.max()) if len(values) else None,
        low_ms=int(times[values.argmin()]) if len(values) else None,
        high_ms=int(times[values.argmax()]) if len(values) else None,
        value=value,
        enough=enough,
        daily=daily,
        daily_valid=[int(count) for count in readings.by_day(valid)],
        daily_low=lows,
        daily_high=highs,
        alert_limits=_alert_limits(config, channel.name),
        digest=_digest(readings),
    )


def _total(db: sqlite3.Connection, readings: Readings, daily: list[float | None], zone: tzinfo) -> float | None:
    """The days' totals, and what was measured on the days with too little for one: a storm may have caused the gap."""
    record = ChannelRecord(db, readings.channel.id)
    sql = f"""SELECT value FROM corrected WHERE time >= ? AND time < ? AND +channel = ? AND value IS NOT NULL
        AND {USABLE_SQL} AND NOT status & {SPIKE | WHOLE_DAY}"""
    amounts = [total for total in daily if total is not None]
    for day in (day for day, total in enumerate(daily) if total is None):
        cuts_ms = [cut_ms(record, edge_ms, zone) for edge_ms in readings.edges_ms[day : day + 2]]
        amounts += [value for (value,) in db.execute(sql, (*cuts_ms, readings.channel.id))]
    return day_value(fsum(amounts), 1, "sum") if amounts else None


def _alert_limits(config: Config, name: str) -> list[float]:
    rules = [rule for rule in config.alerts.values() if rule.channel == name]
    return sorted({limit for rule in rules for limit in (rule.below, rule.above) if limit is not None})


def _digest(readings: Readings) -> str:
    digest = hashlib.sha256()
    values = np.nan_to_num(readings.values, nan=np.inf) + 0.0
    for column in (readings.times.astype("<i8"), values.astype("<f8"), readings.status.astype("<i4")):
        digest.update(column.tobytes())
    return digest.hexdigest()[:16]
