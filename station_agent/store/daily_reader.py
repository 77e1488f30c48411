"""A run of daily values, reading as few rows as will give what `daily_values` gives for all of them.

Readings are keyed by time first, so reading one channel passes over the rows of all. A day on which a sensor reported
steadily is therefore added up from the hourly roll-ups. For any other, the roll-ups say which hours are worth reading.
"""

import sqlite3
from collections import defaultdict
from datetime import date, timedelta, tzinfo
from math import fsum
from statistics import median_low

from station_agent.forecasting.daily import (
    LATEST_STAMP_MS,
    Point,
    counted_at_ms,
    daily_values,
    day_bounds,
    day_value,
)
from station_agent.records import FLAG_BITS, SPIKE, SUSPECT, WHOLE_DAY
from station_agent.store import changes
from station_agent.store.changes import PRUNED_MS, ROLLED_UP
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import USABLE_SQL
from station_agent.store.state import SPIKES_MARKED_FROM_MS
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS

MARGIN_DAYS = 2  # a day's value depends on the readings this near it

_UNEVENNESS = 0.05  # the share of its readings that a steady day may lack or have too many
_NEIGHBOUR = f"""SELECT value FROM corrected WHERE time {{}} AND +channel = r.channel AND value IS NOT NULL
    AND {USABLE_SQL} ORDER BY time {{}} LIMIT 1"""
# A spike of schema 1, as near as can be told: a suspect reading after which the channel comes back to within a tenth of
# the jump. Totals such as rain peak by nature, and so does what starts from zero, such as a pump.
_UNMARKED_SPIKE = f"""(SELECT aggregate != 'sum' AND earlier != 0 AND later != 0
        AND abs(later - earlier) < 0.1 * abs(r.value - earlier)
    FROM (SELECT ({_NEIGHBOUR.format(f"BETWEEN r.time - {DAY_MS} AND r.time - 1", "DESC")}) AS earlier,
        ({_NEIGHBOUR.format(f"BETWEEN r.time + 1 AND r.time + {DAY_MS}", "ASC")}) AS later), channels
    WHERE id = r.channel)"""


class DailyReader:
    def __init__(self, db: sqlite3.Connection, first: date, count: int, zone: tzinfo, day_starts: str) -> None:
        self._db, self._zone, self._day_starts = db, zone, day_starts
        self._marked_from_ms = SPIKES_MARKED_FROM_MS.read(db)
        # The readings between two times that count for a day's value.
        self._used = f"""FROM corrected r WHERE time >= ? AND time < ? AND value IS NOT NULL AND {USABLE_SQL}
            AND NOT status & {SPIKE}
            AND (status & {FLAG_BITS} != {SUSPECT} OR time >= {self._marked_from_ms} OR {_UNMARKED_SPIKE} IS NOT 1)"""
        self._days = [first + timedelta(offset) for offset in range(-MARGIN_DAYS, count + MARGIN_DAYS + 2)]
        self._starts_ms = [day_bounds(day, zone, day_starts)[0] for day in self._days]
        self._places = range(MARGIN_DAYS, MARGIN_DAYS + count)  # of its own days in those lists
        self._table_rows = [self._table_rows_at(day) for day in self._days]

    def values(self, channels: list[StoredChannel]) -> dict[str, dict[date, float]]:
        values: dict[str, dict[date, float]] = {channel.name: {} for channel in channels}
        unsteady: dict[StoredChannel, set[date]] = defaultdict(set)
        readers: dict[int, set[int]] = defaultdict(set)  # by hour, the channels that need its rows
        for channel in channels:
            hours = _Hours(self._db, channel.id, self._hours(0, -1))
            for hour in hours.suspect:
                if hour * HOUR_MS < self._marked_from_ms:
                    hours.replace(hour, self._rows(channel, hour * HOUR_MS, (hour + 1) * HOUR_MS))
            to_read: set[int] = set()
            for place in self._places:
                if self._is_steady(channel, hours, place):
                    values[channel.name][self._days[place]] = self._steady_value(channel, hours, place)
                else:
                    unsteady[channel].add(self._days[place])
                    to_read.update(self._hours(place - MARGIN_DAYS, place + 1 + MARGIN_DAYS))
            for hour in filter(hours.may_have_readings, to_read):
                readers[hour].add(channel.id)
        points = self._read(readers)
        for channel, days in unsteady.items():
            marked_ms = self._whole_days_ms(channel)
            found = daily_values(points[channel.id], channel.aggregate, self._zone, self._day_starts, marked_ms)
            values[channel.name] |= {day: value for day, value in found.items() if day in days}
        return {name: dict(sorted(days.items())) for name, days in values.items()}

    def _hours(self, first: int, end: int) -> range:
        """The hours from the start of one day to the start of another, each given by its place in `_days`."""
        return range(self._starts_ms[first] // HOUR_MS, -(-self._starts_ms[end] // HOUR_MS))

    def _table_rows_at(self, day: date) -> set[int]:
        """The channels whose reading at midnight, which the roll-up includes, may be a table's row."""
        midnight_ms = day_bounds(day, self._zone)[0]
        at = "SELECT channel FROM corrected WHERE time ="
        sql = f"{at} ?1 EXCEPT {at} ?2 AND {USABLE_SQL} UNION {at} ?1 AND status & {WHOLE_DAY}"
        return {channel for (channel,) in self._db.execute(sql, (midnight_ms, midnight_ms + 12 * HOUR_MS))}

    def _whole_days_ms(self, channel: StoredChannel) -> set[int]:
        midnights = ",".join(str(day_bounds(day, self._zone)[0]) for day in self._days)
        sql = f"SELECT time FROM raw_readings WHERE time IN ({midnights}) AND channel = ? AND status & {WHOLE_DAY}"
        return {time_ms for (time_ms,) in self._db.execute(sql, (channel.id,))}

    def _is_steady(self, channel: StoredChannel, hours: "_Hours", place: int) -> bool:
        """Whether every hour has about its usual count of readings, so that the roll-ups give the day's value.

        That includes the day before, beside which a day is judged, and the hour after, in which a total may be stamped.
        """
        if any(channel.id in channels for channels in self._table_rows[place : place + 3]):
            return False
        span = self._hours(place - 1, place + 1)
        counts = [hours.counts.get(hour, 0) for hour in range(span.start, span.stop + 1)]
        usual = median_low(counts)
        return 0 not in counts and sum(abs(count - usual) for count in counts) <= _UNEVENNESS * 24 * usual

    def _steady_value(self, channel: StoredChannel, hours: "_Hours", place: int) -> float:
        start_ms, end_ms = self._starts_ms[place : place + 2]
        if channel.aggregate == "last":
            return self._last_before(channel, end_ms)[1]
        if channel.aggregate == "sum":
            start_ms, end_ms = self._past_late_totals(channel, start_ms), self._past_late_totals(channel, end_ms)
        whole = range(-(-start_ms // HOUR_MS), end_ms // HOUR_MS)
        ends = self._rows(channel, start_ms, whole.start * HOUR_MS) + self._rows(channel, whole.stop * HOUR_MS, end_ms)
        total = fsum([*(hours.totals[hour] for hour in whole), *(value for _, value in ends)])
        return day_value(total, sum(hours.counts[hour] for hour in whole) + len(ends), channel.aggregate)

    def _past_late_totals(self, channel: StoredChannel, boundary_ms: int) -> int:
        """The time from which totals count for the day that starts at this boundary."""
        cut_ms, previous_ms = boundary_ms, self._last_before(channel, boundary_ms)[0]
        for time_ms, _ in self._rows(channel, boundary_ms, boundary_ms + LATEST_STAMP_MS + 1):
            if counted_at_ms(time_ms, time_ms - previous_ms) < boundary_ms:
                cut_ms = time_ms + 1
            previous_ms = time_ms
        return cut_ms

    def _last_before(self, channel: StoredChannel, end_ms: int) -> Point:
        sql = f"SELECT time, value {self._used} AND +channel = ? ORDER BY time DESC LIMIT 1"
        last: Point = self._db.execute(sql, (BEGINNING_MS, end_ms, channel.id)).fetchone()
        return last

    def _rows(self, channel: StoredChannel, start_ms: int, end_ms: int) -> list[Point]:
        sql = f"SELECT time, value {self._used} AND +channel = ? ORDER BY time"
        return self._db.execute(sql, (start_ms, end_ms, channel.id)).fetchall() if start_ms < end_ms else []

    def _read(self, readers: dict[int, set[int]]) -> dict[int, list[Point]]:
        points: dict[int, list[Point]] = defaultdict(list)
        for hour, ids in sorted(readers.items()):
            sql = f"SELECT channel, time, value {self._used} AND {changes.channel_filter(ids)} ORDER BY time"
            for number, time_ms, value in self._db.execute(sql, (hour * HOUR_MS, (hour + 1) * HOUR_MS)):
                points[number].append((time_ms, value))
        return points


class _Hours:
    """A channel's roll-ups, for the hours in which they match its rows."""

    def __init__(self, db: sqlite3.Connection, channel: int, hours: range) -> None:
        cursor = ROLLED_UP.read(db)
        changed = changes.changed_spans(db, cursor.change, channel)
        stale_ms = [span.start_ms for span in changed if span.stop_ms > hours.start * HOUR_MS]
        self._current = range(
            max(hours.start, PRUNED_MS.read(db) // HOUR_MS),
            min(hours.stop, min([cursor.until_ms, *stale_ms]) // HOUR_MS),
        )
        sql = f"""SELECT hour, used, mean * used, flags & {1 << SUSPECT} FROM hourly
            WHERE channel = ? AND hour >= ? AND hour < ? AND used"""
        rows = db.execute(sql, (channel, self._current.start, self._current.stop)).fetchall()
        self.counts: dict[int, int] = {hour: count for hour, count, _, _ in rows}
        self.totals: dict[int, float] = {hour: total for hour, _, total, _ in rows}
        self.suspect: list[int] = [hour for hour, _, _, suspect in rows if suspect]

    def replace(self, hour: int, points: list[Point]) -> None:
        self.counts[hour], self.totals[hour] = len(points), fsum(value for _, value in points)

    def may_have_readings(self, hour: int) -> bool:
        return hour in self.counts or hour not in self._current
