"""A station's water level, and where it stands for the season."""

import sqlite3
from collections import defaultdict
from datetime import date, timedelta, tzinfo
from statistics import fmean

import numpy as np
from msgspec import Struct

from station_agent.clock import present_ends_ms
from station_agent.config.schema import Config
from station_agent.forecasting.daily import day_bounds, day_of
from station_agent.forecasting.long_range.message import Month
from station_agent.forecasting.long_range.standing import ranked
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.records import SPIKE, Reading
from station_agent.store import annotations, queries
from station_agent.store.channel_record import ChannelRecord, Range
from station_agent.store.schema import USABLE_SQL
from station_agent.times import DAY_MS, HOUR_MS, from_ms
from station_agent.web.precision import decimals
from station_deploy.office.levels import is_level, way_up_of

_RECENT = 16  # readings, which tell how many decimals the sensor reports
_MOST_YEARS = 150


class Level(Struct, frozen=True, kw_only=True):
    channel: str
    way_up: TargetIs | None  # None: it cannot be told, so the level is not ranked
    last: Reading | None  # that was usable
    decimals: int | None
    season: Month | None  # the month of `last`, up to its day, among the same days of the other years


def level_of(db: sqlite3.Connection, config: Config) -> Level | None:
    stored = queries.channels(db)
    name = _level_channel(config)
    if name is None or name not in stored:
        return None
    way_up = way_up_of(config, name, config.channels[name].unit)
    recent = queries.latest(db, stored[name].id, _RECENT, before_ms=present_ends_ms(), only_usable=True)
    season = None
    if recent and way_up:
        season = _season(ChannelRecord(db, stored[name].id), recent[-1].time_ms, config.zone, way_up)
    return Level(
        channel=name,
        way_up=way_up,
        last=recent[-1] if recent else None,
        decimals=decimals(each.value for each in recent),
        season=season,
    )


def _level_channel(config: Config) -> str | None:
    """Of several, the one that is furthest derived: a level above a datum says more than the column that gave it."""

    def merit(name: str) -> tuple[bool, bool, bool]:
        channel = config.channels[name]
        return bool(channel.way_up), channel.measures != "water_column", bool(channel.derive)

    return max((name for name, unit in config.units.items() if is_level(config, name, unit)), key=merit, default=None)


def _season(record: ChannelRecord, last_ms: int, zone: tzinfo, way_up: TargetIs) -> Month | None:
    """As an outlook ranks the present month: a month that has only begun is compared with the same days."""
    last = day_of(last_ms, zone)

    def mean(year: int) -> float | None:
        first = date(year, last.month, 1)
        days = (first + timedelta(last.day - 1), first + timedelta(last.day - 2))  # 29 February is not in every year
        until = next(day for day in days if day.month == last.month)
        return _mean(record, (day_bounds(first, zone)[0], day_bounds(until, zone)[1]))

    if (value := mean(last.year)) is None:
        return None
    dips = annotations.dips(record.db, record.channel, (last_ms - _MOST_YEARS * 365 * DAY_MS, last_ms))
    first_ms = min([record.first_ms() or last_ms, *(dip[0] for dip in dips)])
    years = range(max(from_ms(first_ms, zone).year, last.year - _MOST_YEARS), last.year)
    others = np.array([each for each in map(mean, years) if each is not None], np.float64)
    return ranked(Month(month=f"{last:%Y-%m}", value=value, years=1), others, -1 if way_up == "depth" else 1)


def _mean(record: ChannelRecord, period: Range) -> float | None:
    """The mean of the days' means, from the roll-ups where they are current. A dip stands in on a day without any."""
    db, channel = record.db, record.channel
    sql = "SELECT hour, mean FROM hourly WHERE channel = ? AND hour >= ? AND hour < ? AND used"
    hours = dict(db.execute(sql, (channel, *(each // HOUR_MS for each in period))))
    from_rows = f"""SELECT time / {HOUR_MS}, avg(value) FROM corrected WHERE time >= ? AND time < ? AND +channel = ?
        AND {USABLE_SQL} AND NOT status & {SPIKE} AND value IS NOT NULL GROUP BY 1"""
    for start_ms, stop_ms in record.outdated(*period):
        hours = {hour: value for hour, value in hours.items() if not start_ms <= hour * HOUR_MS < stop_ms}
        hours.update(db.execute(from_rows, (start_ms, stop_ms, channel)))
    measured = defaultdict(list)
    for hour, value in hours.items():
        measured[max(0, hour * HOUR_MS - period[0]) // DAY_MS].append(value)
    dipped = {(dip[0] - period[0]) // DAY_MS: [dip[1]] for dip in annotations.dips(db, channel, period)}
    days = dipped | measured
    return float(f"{fmean(map(fmean, days.values())):.9g}") if days else None
