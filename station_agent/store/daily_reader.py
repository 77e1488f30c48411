"""A run of daily values, reading as few rows as will give what `daily_values` gives for all of them.

Readings are keyed by time first, so reading one channel passes over the rows of all. A day on which a sensor reported
steadily is therefore added up from the hourly roll-ups. For any other, the roll-ups say which hours are worth reading.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta, tzinfo
from itertools import chain, compress
from math import fsum
from typing import Any

from station_agent.forecasting.daily import (
    LATEST_STAMP_MS,
    Point,
    counted_at_ms,
    day_bounds,
    day_of,
    day_value,
    days_of,
)
from station_agent.records import ABOVE, FLAG_BITS, QUALIFIER_BITS, SPIKE, SUSPECT, WHOLE_DAY
from station_agent.store import changes, queries
from station_agent.store.changes import PRUNED_MS, ROLLED_UP
from station_agent.store.database import schema_version
from station_agent.store.queries import StoredChannel
from station_agent.store.rollups import TO_REMAKE
from station_agent.store.schema import USABLE_SQL
from station_agent.store.state import SPIKES_MARKED_FROM_MS
from station_agent.store.summary import QUALIFIED_SQL, ChannelRows, Summary
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS

MARGIN_DAYS = 2  # a day's value depends on the readings this near it

_STRETCH_DAYS = 16  # read at a time, which bounds the memory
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


def unmarked_spikes(
    db: sqlite3.Connection, channels: Sequence[int], start_ms: int, stop_ms: int
) -> list[tuple[int, int]]:
    """The time and channel of each reading that schema 1 stored, and that counts as a spike though it has no mark."""
    sql = f"""SELECT time, channel FROM corrected r WHERE time >= ? AND time < ? AND {changes.channel_filter(channels)}
        AND status & {FLAG_BITS} = {SUSPECT} AND {USABLE_SQL} AND {_UNMARKED_SPIKE}"""
    return db.execute(sql, (start_ms, min(stop_ms, SPIKES_MARKED_FROM_MS.read(db)))).fetchall()


def stretches(
    db: sqlite3.Connection, zone: tzinfo, day_starts: str, first: date, last: date
) -> Iterator["DailyReader"]:
    """Readers for the days from `first` to `last`, passing over those that no reading is near."""
    margin = timedelta(days=MARGIN_DAYS)
    from_ms = BEGINNING_MS if first == date.min else day_bounds(first - margin, zone, day_starts)[0]
    while (next_ms := queries.oldest_ms(db, from_ms)) is not None:
        if (first := max(first, day_of(next_ms, zone, day_starts) - margin)) > last:
            return
        yield DailyReader(db, first, min(_STRETCH_DAYS, (last - first).days + 1), zone, day_starts)
        first += timedelta(days=_STRETCH_DAYS)
        from_ms = day_bounds(first - margin, zone, day_starts)[0]


class DailyReader:
    def __init__(self, db: sqlite3.Connection, first: date, count: int, zone: tzinfo, day_starts: str) -> None:
        self._db, self._zone, self._day_starts = db, zone, day_starts
        self._marked_from_ms = SPIKES_MARKED_FROM_MS.read(db)
        # The readings between two times that count for a day's value.
        self._usable = f"""FROM corrected r WHERE time >= ? AND time < ? AND {USABLE_SQL} AND NOT status & {SPIKE}
            AND (status & {FLAG_BITS} != {SUSPECT} OR time >= {self._marked_from_ms} OR {_UNMARKED_SPIKE} IS NOT 1)"""
        self._used = f"{self._usable} AND value IS NOT NULL"
        self._days = [first + timedelta(offset) for offset in range(-MARGIN_DAYS, count + MARGIN_DAYS + 2)]
        self._starts_ms = [day_bounds(day, zone, day_starts)[0] for day in self._days]
        self._places = range(MARGIN_DAYS, MARGIN_DAYS + count)  # of its own days in those lists
        table_rows = [self._table_rows_at(day) for day in self._days]
        self._near_table_rows = [set[int]().union(*table_rows[place : place + 3]) for place in range(len(table_rows))]

    def values(self, channels: Sequence[StoredChannel]) -> dict[str, dict[date, float]]:
        return {
            name: {day: each.value for day, each in days.items() if each.value is not None}
            for name, days in self._summarise(channels, {}).items()
        }

    def summaries(self, channels: Sequence[StoredChannel]) -> dict[str, dict[date, Summary]]:
        """The same values with their counts, extremes and qualifiers, for every day that has a usable reading."""
        return self._summarise(channels, self._marked_hours(channels))

    def _summarise(
        self, channels: Sequence[StoredChannel], marked: Mapping[int, set[int]]
    ) -> dict[str, dict[date, Summary]]:
        """`marked` gives, by channel, the hours whose roll-ups will not do."""
        found: dict[str, dict[date, Summary]] = {channel.name: {} for channel in channels}
        unsteady: dict[StoredChannel, set[date]] = defaultdict(set)
        readers: dict[int, set[int]] = defaultdict(set)  # by hour, the channels that need its rows
        judged = self._hours(self._places.start - 1, self._places.stop)
        for channel in channels:
            hours = _Hours(self._db, channel.id, range(judged.start, judged.stop + 1))
            qualified = set()
            for hour in {*marked.get(channel.id, ()), *hours.suspect_before(self._marked_from_ms)}:
                if hours.has_roll_up(hour):
                    rows = self._read({hour: {channel.id}})[channel.id]
                    hours.replace(hour, [value for _, value in rows.points])
                    if channel.id in marked and (rows.undetected_ms or any(rows.qualifiers)):
                        qualified.add(hour)
            to_read: set[int] = set()
            for place in self._places:
                span = self._hours(place, place + 1)
                if self._is_steady(channel, hours, place) and not (
                    qualified and qualified.intersection(range(span.start, span.stop + 1))
                ):
                    found[channel.name][self._days[place]] = self._steady_day(channel, hours, place)
                else:
                    unsteady[channel].add(self._days[place])
                    to_read.update(self._hours(place - MARGIN_DAYS, place + 1 + MARGIN_DAYS))
            for hour in qualified.union(filter(hours.may_have_readings, to_read)) & to_read:
                readers[hour].add(channel.id)
        read = self._read(readers)
        for channel, wanted in unsteady.items():
            days = self._from_rows(channel, read[channel.id])
            found[channel.name] |= {day: summary for day, summary in days if day in wanted}
        return {name: dict(sorted(days.items())) for name, days in found.items()}

    def _from_rows(self, channel: StoredChannel, rows: ChannelRows) -> Iterator[tuple[date, Summary]]:
        whole_days_ms, zone = self._whole_days_ms(channel), self._zone
        undetected = Counter(
            day_of(time_ms, zone, "00:00" if time_ms in whole_days_ms else self._day_starts)
            for time_ms in rows.undetected_ms
        )
        for day, (places, value) in days_of(
            rows.points, channel.aggregate, zone, self._day_starts, whole_days_ms
        ).items():
            yield day, rows.summary(places, value, undetected.pop(day, 0), channel.aggregate)
        for day, count in undetected.items():
            yield day, rows.summary([], None, count, channel.aggregate)

    def _marked_hours(self, channels: Sequence[StoredChannel]) -> dict[int, set[int]]:
        """By channel, the hours that have a spike or a qualified reading."""
        marked: dict[int, set[int]] = {channel.id: set() for channel in channels}
        hours, ids = self._hours(0, -1), ",".join(map(str, marked))
        sql = f"""SELECT channel, hour FROM hourly_extra WHERE channel IN ({ids}) AND hour >= ? AND hour < ?
            AND (spikes OR undetected OR marks & {ABOVE})"""
        found = self._db.execute(sql, (hours.start, hours.stop)).fetchall()
        # The roll-ups of schema 1 do not say which hours those are.
        is_old = schema_version(self._db) == 1
        start_ms, stop_ms = (BEGINNING_MS, ROLLED_UP.read(self._db).until_ms) if is_old else TO_REMAKE.read(self._db)
        sql = f"""SELECT channel, time FROM raw_readings WHERE time >= ? AND time < ?
            AND status & {QUALIFIER_BITS | SPIKE} AND +channel IN ({ids})"""
        rows = self._db.execute(sql, (max(start_ms, hours.start * HOUR_MS), min(stop_ms, hours.stop * HOUR_MS)))
        for number, hour in chain(found, ((number, time_ms // HOUR_MS) for number, time_ms in rows)):
            marked[number].add(hour)
        return marked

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
        if channel.id in self._near_table_rows[place]:
            return False
        span = self._hours(place - 1, place + 1)
        counts: list[int] = sorted(hours.counts[hours.places(span.start, span.stop + 1)])
        if counts[0] in (0, counts[-1]):
            return counts[0] > 0
        usual = counts[(len(counts) - 1) // 2]
        return sum(abs(count - usual) for count in counts) <= _UNEVENNESS * 24 * usual

    def _steady_day(self, channel: StoredChannel, hours: "_Hours", place: int) -> Summary:
        start_ms, end_ms = self._starts_ms[place : place + 2]
        if channel.aggregate == "sum":
            start_ms, end_ms = self._past_late_totals(channel, start_ms), self._past_late_totals(channel, end_ms)
        first, stop = -(-start_ms // HOUR_MS), end_ms // HOUR_MS
        whole = hours.places(first, stop)
        ends = [value for _, value in self._rows(channel, start_ms, first * HOUR_MS)]
        ends += [value for _, value in self._rows(channel, stop * HOUR_MS, end_ms)]
        count = sum(hours.counts[whole]) + len(ends)
        if channel.aggregate == "last":
            value = self._last_before(channel, end_ms)[1]
        else:
            value = day_value(fsum(hours.totals[whole] + ends), count, channel.aggregate)
        return Summary(value, count, min(hours.lows[whole] + ends), max(hours.highs[whole] + ends))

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

    def _read(self, readers: dict[int, set[int]]) -> dict[int, ChannelRows]:
        rows: dict[int, ChannelRows] = defaultdict(ChannelRows)
        for hour, ids in sorted(readers.items()):
            sql = f"SELECT {QUALIFIED_SQL} {self._usable} AND {changes.channel_filter(ids)} ORDER BY time"
            for number, time_ms, value, qualifier in self._db.execute(sql, (hour * HOUR_MS, (hour + 1) * HOUR_MS)):
                rows[number].add(time_ms, value, qualifier)
        return rows


class _Hours:
    """A channel's roll-ups, as lists with a place for each hour. One that may not match its rows has a count of 0."""

    def __init__(self, db: sqlite3.Connection, channel: int, hours: range) -> None:
        cursor = ROLLED_UP.read(db)
        changed = changes.changed_spans(db, cursor.change, channel)
        stale_ms = [span.start_ms for span in changed if span.stop_ms > hours.start * HOUR_MS]
        self._first = hours.start
        self._current = range(
            max(hours.start, PRUNED_MS.read(db) // HOUR_MS),
            min(hours.stop, min([cursor.until_ms, *stale_ms]) // HOUR_MS),
        )
        sql = f"""SELECT hour, used, mean * used, coalesce(low, mean), coalesce(high, mean), flags & {1 << SUSPECT}
            FROM hourly WHERE channel = ? AND hour >= ? AND hour < ? AND used"""
        rows = db.execute(sql, (channel, self._current.start, self._current.stop)).fetchall()
        if len(rows) < len(hours):
            by_hour = {row[0]: row for row in rows}
            rows = [by_hour.get(hour) or (hour, 0, 0.0, 0.0, 0.0, 0) for hour in hours]
        columns: list[list[Any]] = list(map(list, zip(*rows, strict=True)))
        self._numbers, self.counts, self.totals, self.lows, self.highs, self._suspect = columns

    def places(self, first: int, stop: int) -> slice:
        return slice(first - self._first, stop - self._first)

    def suspect_before(self, time_ms: int) -> list[int]:
        return [hour for hour in compress(self._numbers, self._suspect) if hour * HOUR_MS < time_ms]

    def replace(self, hour: int, values: list[float]) -> None:
        at = hour - self._first
        self.counts[at], self.totals[at] = len(values), fsum(values)
        self.lows[at], self.highs[at] = min(values, default=0.0), max(values, default=0.0)

    def has_roll_up(self, hour: int) -> bool:
        return hour in self._current

    def may_have_readings(self, hour: int) -> bool:
        return hour not in self._current or self.counts[hour - self._first] > 0
