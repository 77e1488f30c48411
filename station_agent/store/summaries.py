"""A station's hours, days and months, with their counts and extremes. The values are those that forecasts use."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby

from station_agent.forecasting.hours import MARGIN_MS, HourClock, hours_of
from station_agent.records import SPIKE, WHOLE_DAY
from station_agent.store import changes, queries
from station_agent.store.daily import station_zone
from station_agent.store.daily_reader import stretches
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import USABLE_SQL
from station_agent.store.summary import QUALIFIED_SQL, ChannelRows, Summary, month_of
from station_agent.times import DAY_MS, HOUR_MS

__all__ = ["by_day", "daily", "hourly", "month_of", "monthly"]

Days = dict[str, dict[date, Summary]]  # by channel. A day with no usable reading is absent

_STRETCH_MS = 10 * DAY_MS  # of hours, read at a time


def by_day(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], first: date, last: date, day_starts: str = "00:00"
) -> Days:
    """The days from `first` to `last`, both included, in the station's zone."""
    days: Days = {channel.name: {} for channel in channels}
    for part in daily(db, channels, first, last, day_starts):
        for name, own in part.items():
            days[name] |= own
    return days


def daily(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], first: date, last: date, day_starts: str = "00:00"
) -> Iterator[Days]:
    """As `by_day`, a few days at a time."""
    for stretch in stretches(db, station_zone(db), day_starts, first, last):
        yield stretch.summaries(channels)


def monthly(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], first: date, last: date, day_starts: str = "00:00"
) -> Days:
    """Those days as months, each under the date of its first day."""
    days = by_day(db, channels, first, last, day_starts)
    return {
        channel.name: {
            month: month_of(dict(own), channel.aggregate)
            for month, own in groupby(days[channel.name].items(), lambda item: item[0].replace(day=1))
        }
        for channel in channels
    }


def hourly(
    db: sqlite3.Connection, channels: Sequence[StoredChannel], after_ms: int, until_ms: int
) -> Iterator[dict[str, dict[int, Summary]]]:
    """The hours that end after one instant and by another, each under its end, a few days at a time."""
    clock = HourClock.of(station_zone(db))
    sql = f"""SELECT {QUALIFIED_SQL} FROM corrected WHERE time >= ? AND time < ? AND {USABLE_SQL}
        AND NOT status & {SPIKE | WHOLE_DAY} AND {changes.channel_filter(each.id for each in channels)} ORDER BY time"""
    while after_ms < until_ms and (next_ms := queries.oldest_ms(db, after_ms - HOUR_MS)) is not None:
        after_ms = max(after_ms, next_ms - HOUR_MS)
        stop_ms = min(after_ms + _STRETCH_MS, until_ms)
        rows: dict[int, ChannelRows] = defaultdict(ChannelRows)
        for number, *row in db.execute(sql, (after_ms - MARGIN_MS, stop_ms + DAY_MS)):
            rows[number].add(*row)
        yield {
            channel.name: {
                end_ms: summary
                for end_ms, summary in _hours(rows[channel.id], channel, clock)
                if after_ms < end_ms <= stop_ms
            }
            for channel in channels
        }
        after_ms += _STRETCH_MS


def _hours(rows: ChannelRows, channel: StoredChannel, clock: HourClock) -> Iterator[tuple[int, Summary]]:
    undetected = Counter(time_ms + -(time_ms + clock.offset_ms) % HOUR_MS for time_ms in rows.undetected_ms)
    for end_ms, places, value in hours_of(rows.points, channel.aggregate, clock):
        yield end_ms, rows.summary(places, value, undetected.pop(end_ms, 0), channel.aggregate)
    for end_ms, count in undetected.items():
        yield end_ms, rows.summary([], None, count, channel.aggregate)
