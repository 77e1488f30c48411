"""A water level against last month, last year, and the same month of all earlier years."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, tzinfo
from statistics import fmean

import numpy as np

from station_agent.config.schema import Config
from station_agent.forecasting.daily import day_of
from station_agent.forecasting.long_range.message import Month as Standing
from station_agent.forecasting.long_range.standing import ranked
from station_agent.store import annotations, queries
from station_agent.store.changes import PRUNED_MS
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS, HOUR_MS
from station_deploy.office.levels import is_level, stated_way_up, way_up_of
from station_deploy.office.report.channels import Days, days_in_store
from station_deploy.office.report.figures import ChannelMonth, Level
from station_deploy.office.report.months import Month

_MOST_YEARS = 150


def levels(db: sqlite3.Connection, config: Config, channels: Sequence[ChannelMonth], month: Month) -> list[Level]:
    """Earlier months are taken as they are now, even approved ones: a later correction may have moved the datum."""
    stored = queries.channels(db)
    chosen = [each for each in channels if each.aggregate != "sum" and is_level(config, each.name, each.unit)]
    if not chosen:
        return []
    earlier = [month.plus(-12 * years) for years in range(1, _years_of_record(db, month) + 1)]
    history = {
        each: _days(db, [stored[channel.name] for channel in chosen], each, config.zone)
        for each in (month.plus(-1), *earlier)
    }
    found = []
    for channel in chosen:
        way_up = way_up_of(config, channel.name, channel.unit)
        own = {day: value for day, value in zip(month.days, channel.daily, strict=True) if value is not None}
        dips = _dips(db, stored[channel.name], month, config.zone)
        # A well that is only dipped has no readings to be short of.
        days = dips | own
        mean = _mean(days) if channel.enough or (channel.interval_is == "unknown" and not own) else None
        last_month, *years = (by_name.get(channel.name, {}) for by_name in history.values())
        standing = None
        if mean is not None and way_up:
            others = np.array([_mean(each) for each in years if each], np.float64)
            standing = ranked(Standing(month=str(month), value=mean, years=1), others, -1 if way_up == "depth" else 1)
        found.append(
            Level(
                channel=channel.name,
                way_up=way_up,
                way_up_guessed=bool(way_up) and not stated_way_up(config, channel.name),
                mean=mean,
                days=len(days),
                last_month=_mean(last_month),
                last_month_days=len(last_month),
                last_year=_mean(years[0]),
                last_year_days=len(years[0]),
                standing=standing,
            )
        )
    return found


def _years_of_record(db: sqlite3.Connection, month: Month) -> int:
    """How far to look back, at least one year. Summaries outlive the readings that retention has deleted."""
    sql = f"""SELECT min(time) FROM (SELECT min(time) AS time FROM raw_readings UNION ALL SELECT min(time) FROM dips
        UNION ALL SELECT (SELECT min(hour) FROM hourly WHERE channel = id) * {HOUR_MS} FROM channels)"""
    first_ms = db.execute(sql).fetchone()[0]
    years = 0 if first_ms is None else (month.bounds(UTC)[0] - first_ms) // (365 * DAY_MS)
    return min(max(years + 1, 1), _MOST_YEARS)


def _mean(days: Days) -> float | None:
    return float(f"{fmean(days.values()):.12g}") if days else None


def _days(db: sqlite3.Connection, channels: list[StoredChannel], month: Month, zone: tzinfo) -> dict[str, Days]:
    """Dips stand in on days without readings, and hourly summaries where retention has deleted the readings."""
    start_ms, stop_ms = month.bounds(zone)
    first_ms = queries.oldest_ms(db, start_ms)
    measured = days_in_store(db, channels, month, zone) if first_ms is not None and first_ms < stop_ms else {}
    summarised = start_ms, min(stop_ms, PRUNED_MS.read(db))
    return {
        each.name: _dips(db, each, month, zone) | measured.get(each.name, {}) | _summaries(db, each, summarised, zone)
        for each in channels
    }


def _dips(db: sqlite3.Connection, channel: StoredChannel, month: Month, zone: tzinfo) -> Days:
    return _day_means([dip[:2] for dip in annotations.dips(db, channel.id, month.bounds(zone))], zone)


def _summaries(db: sqlite3.Connection, channel: StoredChannel, period: tuple[int, int], zone: tzinfo) -> Days:
    if period[0] >= period[1]:
        return {}
    sql = f"SELECT hour * {HOUR_MS}, mean FROM hourly WHERE channel = ? AND hour >= ? AND hour < ? AND used"
    return _day_means(db.execute(sql, (channel.id, *(-(-each // HOUR_MS) for each in period))).fetchall(), zone)


def _day_means(points: Sequence[tuple[int, float]], zone: tzinfo) -> Days:
    days = defaultdict(list)
    for time_ms, value in points:
        days[day_of(time_ms, zone)].append(value)
    return {day: fmean(values) for day, values in days.items()}
