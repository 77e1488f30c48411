"""A channel over any period, thinned to intervals that keep their lowest and highest reading.

A period with few rows is read from them. Any other comes from the hourly roll-ups, and from the rows only for the hours
whose roll-ups are out of date and those that an interval's edge splits.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator
from datetime import timedelta, tzinfo
from functools import reduce
from itertools import accumulate, pairwise

from msgspec import Struct

from station_agent.forecasting.daily import ENOUGH_FOR_A_TOTAL, day_bounds, day_of
from station_agent.records import WHOLE_DAY
from station_agent.store import buckets, intervals, totals
from station_agent.store.buckets import Bucket
from station_agent.store.changes import stop_after
from station_agent.store.channel_record import ChannelRecord, Range, merged, whole_hours
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import USABLE_SQL
from station_agent.times import DAY_MS, HOUR_MS


class Effort(Struct, frozen=True):
    """How many rows one chart may read."""

    passed: int = 250_000  # rows of any channel. A week of 20 channels a minute is 201,600
    used: int = 50_000  # of the channel itself. A row that is corrected and summed costs ten times one passed over
    for_detail: int = 1_000_000  # where the roll-ups are too coarse: for a chart of a day, and in split hours


class Interval(Struct, gc=False):
    start_ms: int
    stop_ms: int
    readings: Bucket


class Thinned(Struct):
    step_ms: int
    intervals: list[Interval]  # only those that hold a reading
    hourly: bool  # read from the roll-ups
    provisional: bool  # after an import or a correction, more roll-ups are out of date than could be made up for
    to_the_hour: bool  # some hour that an edge splits was counted whole, because its rows are deleted or too many


_USUAL_EFFORT = Effort()


def thinned(
    db: sqlite3.Connection,
    channel: StoredChannel,
    period: Range,
    most: int,
    zone: tzinfo,
    day_starts: str = "00:00",
    effort: Effort = _USUAL_EFFORT,
) -> Thinned:
    """The period in about `most` intervals or fewer, which begin at round times of the station's clock."""
    record, is_sum = ChannelRecord(db, channel.id), channel.aggregate == "sum"
    step_ms, clock = intervals.step_for(period[1] - period[0], most), zone
    rolled_up = period[0] < record.pruned_ms or _is_dense(record, *period, effort)
    if rolled_up:
        step_ms = max(step_ms, HOUR_MS)
        if step_ms < DAY_MS and not is_sum:
            clock = intervals.in_whole_hours(zone, period[1])  # these edges split no hour
    edges = intervals.edges(*period, step_ms, clock, day_starts)
    source = _Source(record, is_sum, zone)
    if rolled_up:
        source.use_roll_ups(edges, effort)
    found = [
        Interval(*ends, bucket)
        for ends, cuts in zip(pairwise(edges), pairwise(source.cuts(edges)), strict=True)
        if (bucket := source.bucket(*cuts))
    ]
    if is_sum:
        for interval in found:
            if interval.readings.marks & WHOLE_DAY:
                _count_days_once(record, zone, interval)
    return Thinned(step_ms, found, rolled_up, source.provisional, source.to_the_hour)


class _Source:
    """Sums up any range of a channel: from the rows, or after `use_roll_ups` each part from where it is best read."""

    def __init__(self, record: ChannelRecord, is_sum: bool, zone: tzinfo) -> None:
        self.record, self.zone, self._is_sum = record, zone, is_sum
        self._from_rows: list[Range] | None = None
        self.provisional = self.to_the_hour = False

    def use_roll_ups(self, edges: list[int], effort: Effort) -> None:
        """Keep to the rows only where they are needed for these edges, and as far as the effort allows."""
        record = self.record
        outdated = record.outdated(edges[0], edges[-1])
        newest_ms = outdated[-1][1] - 2 * HOUR_MS if outdated else 0  # the open hour is never rolled up
        made_up = _affordable(record.db, outdated, effort.passed)
        made_up = merged([*made_up, *((max(start, newest_ms), stop) for start, stop in outdated if stop > newest_ms)])
        ends = [_hour_of(edge) for edge in (edges[0], edges[-1]) if self._is_sum or edge % HOUR_MS]
        split = [_hour_of(edge) for edge in edges[1:-1] if self._splits(edge)]
        exact = [*ends, *_affordable(record.db, split, effort.for_detail)]
        self._from_rows = merged([*made_up, *(hour for hour in exact if hour[0] >= record.pruned_ms)])
        self.provisional = made_up != outdated
        self.to_the_hour = not all(self._has_rows(start) for start, _ in (*ends, *split))

    def cuts(self, edges: list[int]) -> list[int]:
        """For each edge, the stamp from which readings count for the interval after it."""
        rooms = [DAY_MS, *(later - edge for edge, later in pairwise(edges[1:])), DAY_MS]
        cuts = list(accumulate(map(self.cut, edges, rooms), max))
        if cuts[0] == cuts[-1] and not self._has_rows(edges[-1]):
            cuts[-1] += HOUR_MS  # a period within one deleted hour
        return cuts

    def cut(self, edge_ms: int, room_ms: int = DAY_MS) -> int:
        if not self._has_rows(edge_ms):
            return _hour_of(edge_ms)[0]
        return totals.cut_ms(self.record, edge_ms, self.zone, room_ms) if self._is_sum else edge_ms

    def bucket(self, start_ms: int, stop_ms: int) -> Bucket | None:
        parts = [part for part in self._parts(start_ms, stop_ms) if part]
        return reduce(Bucket.followed_by, parts) if parts else None

    def _parts(self, start_ms: int, stop_ms: int) -> Iterator[Bucket | None]:
        db, channel = self.record.db, self.record.channel
        ranges = [(start_ms, stop_ms)] if self._from_rows is None else self._from_rows
        for at in range(bisect_right(ranges, start_ms, key=lambda each: each[1]), len(ranges)):
            from_ms, until_ms = max(ranges[at][0], start_ms), min(ranges[at][1], stop_ms)
            if from_ms >= stop_ms:
                break
            if start_ms < from_ms:
                yield buckets.from_hours(db, channel, start_ms, from_ms, self._is_sum)
            yield buckets.from_rows(db, channel, from_ms, until_ms, self._is_sum)
            start_ms = until_ms
        if start_ms < stop_ms:
            yield buckets.from_hours(db, channel, *whole_hours(start_ms, stop_ms), self._is_sum)

    def _has_rows(self, time_ms: int) -> bool:
        if self._from_rows is None:
            return True
        at = bisect_right(self._from_rows, time_ms, key=lambda each: each[1])
        return at < len(self._from_rows) and self._from_rows[at][0] <= time_ms

    def _splits(self, edge_ms: int) -> bool:
        """Whether the hour at this edge may count on both sides of it. An hour without rain adds nothing to either."""
        if not (self._is_sum or edge_ms % HOUR_MS):
            return False
        sql = "SELECT low OR high FROM hourly WHERE channel = ? AND hour = ?"
        row = self.record.db.execute(sql, (self.record.channel, edge_ms // HOUR_MS)).fetchone()
        return row is not None and (not self._is_sum or bool(row[0]))


def _count_days_once(record: ChannelRecord, zone: tzinfo, interval: Interval) -> None:
    """Take out of the interval's total what a daily table and a sensor have both given for the same day.

    The sensor's total stands where its readings span the day. Otherwise the table's row adds what the sensor missed.
    """
    bucket = interval.readings
    first, last = day_of(interval.start_ms, zone), day_of(interval.stop_ms - 1, zone)
    days = [day_bounds(first + timedelta(count), zone) for count in range((last - first).days + 1)]
    sql = f"SELECT value FROM corrected WHERE time = ? AND channel = ? AND status & {WHOLE_DAY} AND {USABLE_SQL}"
    rows = {
        day: row[0]
        for day in days
        if day[0] >= interval.start_ms and (row := record.db.execute(sql, (day[0], record.channel)).fetchone())
    }
    if len(rows) == bucket.count and days[-1][1] == interval.stop_ms:
        return
    for (start_ms, stop_ms), value in rows.items():
        if value and record.after(start_ms + 1, 1, stop_ms - start_ms - 1):
            sensor = buckets.from_rows(
                record.db, record.channel, start_ms + 1, totals.cut_ms(record, stop_ms, zone), True
            )
            if sensor and sensor.count:
                spanned_ms = (sensor.last_ms - sensor.first_ms) * sensor.count / max(1, sensor.count - 1)
                whole = spanned_ms >= ENOUGH_FOR_A_TOTAL * (stop_ms - start_ms)
                bucket.total -= value if whole else min(value, sensor.total)


def _hour_of(time_ms: int) -> Range:
    return whole_hours(time_ms, time_ms + 1)


def _rows(db: sqlite3.Connection, start_ms: int, stop_ms: int, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM raw_readings WHERE time >= ? AND time < ? LIMIT ?)"
    return int(db.execute(sql, (start_ms, stop_ms, most)).fetchone()[0])


def _is_dense(record: ChannelRecord, start_ms: int, stop_ms: int, effort: Effort) -> bool:
    """Whether the period has too many rows to read. A short one may have more, since its hours make a poor chart."""
    if stop_ms - start_ms <= 3 * HOUR_MS:
        return False
    if stop_ms - start_ms <= DAY_MS + HOUR_MS:
        return stop_after(record.db, start_ms, stop_ms, effort.for_detail) < stop_ms
    sql = "SELECT total(used) FROM hourly WHERE channel = ? AND hour BETWEEN ? AND ?"
    used = record.db.execute(sql, (record.channel, start_ms // HOUR_MS, stop_ms // HOUR_MS)).fetchone()[0]
    return bool(used > effort.used or stop_after(record.db, start_ms, stop_ms, effort.passed) < stop_ms)


def _affordable(db: sqlite3.Connection, ranges: list[Range], most_rows: int) -> list[Range]:
    """The newest whole hours of the ranges that together hold no more than so many rows."""
    kept: list[Range] = []
    for start_ms, stop_ms in reversed(ranges):
        rows = _rows(db, start_ms, stop_ms, most_rows + 1)
        if rows > most_rows:
            sql = "SELECT time FROM raw_readings WHERE time >= ? AND time < ? ORDER BY time DESC LIMIT 1 OFFSET ?"
            beyond_ms = db.execute(sql, (start_ms, stop_ms, most_rows)).fetchone()[0]
            kept.append((_hour_of(beyond_ms)[1], stop_ms))
            break
        most_rows -= rows
        kept.append((start_ms, stop_ms))
    return [(start_ms, stop_ms) for start_ms, stop_ms in reversed(kept) if start_ms < stop_ms]
