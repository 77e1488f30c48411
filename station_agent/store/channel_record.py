"""Where one channel's readings lie in time.

Readings are keyed by time first, so looking for one channel passes over the rows of all. The hourly roll-ups say which
hours are worth looking in, except where they are out of date.
"""

import heapq
import sqlite3
from collections.abc import Iterable

from station_agent.store.changes import PRUNED_MS, ROLLED_UP, changed_spans
from station_agent.store.queries import oldest_ms
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, HOUR_MS

Range = tuple[int, int]


class ChannelRecord:
    def __init__(self, db: sqlite3.Connection, channel: int) -> None:
        self.db, self.channel = db, channel
        self.pruned_ms = PRUNED_MS.read(db)  # before this, retention has left only the roll-ups
        cursor = ROLLED_UP.read(db)
        self._rolled_until_ms = cursor.until_ms
        self._changed = [(span.start_ms, span.stop_ms) for span in changed_spans(db, cursor.change, channel)]

    def first_ms(self) -> int | None:
        """The channel has no reading before this time, which is seldom much earlier than its first."""
        sql = f"SELECT min(hour) * {HOUR_MS} FROM hourly WHERE channel = ?"
        starts = [self.db.execute(sql, (self.channel,)).fetchone()[0]]
        starts += [oldest_ms(self.db, start_ms) for start_ms, _ in self.outdated(BEGINNING_MS, END_OF_TIME_MS)[:1]]
        return min((start for start in starts if start is not None), default=None)

    def outdated(self, start_ms: int, stop_ms: int) -> list[Range]:
        """The whole hours in this range whose roll-ups are missing or out of date."""
        ranges = [(self._rolled_until_ms, stop_ms), *self._changed]
        clipped = [(max(start, start_ms, self.pruned_ms), min(stop, stop_ms)) for start, stop in ranges]
        return merged(whole_hours(start, stop) for start, stop in clipped if start < stop)

    def before(self, time_ms: int, count: int, within_ms: int = END_OF_TIME_MS) -> list[Range]:
        """The last readings before this time, oldest first, each as its time twice. A deleted hour stands for one."""
        return self._nearest(max(time_ms - within_ms, BEGINNING_MS), time_ms, count, backward=True)[::-1]

    def after(self, time_ms: int, count: int, within_ms: int = END_OF_TIME_MS) -> list[Range]:
        """The first readings from this time on, given as by `before`."""
        return self._nearest(time_ms, min(time_ms + within_ms, END_OF_TIME_MS), count, backward=False)

    def _nearest(self, start_ms: int, stop_ms: int, count: int, *, backward: bool) -> list[Range]:
        order = "DESC" if backward else "ASC"
        outdated = self.outdated(start_ms, stop_ms)
        hours = self.db.execute(
            f"""SELECT hour * {HOUR_MS}, (hour + 1) * {HOUR_MS} FROM hourly
            WHERE channel = ? AND hour BETWEEN ? AND ? ORDER BY hour {order}""",
            (self.channel, start_ms // HOUR_MS, (stop_ms - 1) // HOUR_MS),
        )
        current = (hour for hour in hours if not any(start <= hour[0] < stop for start, stop in outdated))
        sql = f"""SELECT time, time FROM raw_readings WHERE time >= ? AND time < ? AND +channel = ?
            ORDER BY time {order} LIMIT ?"""
        found: list[Range] = []
        for start, stop in heapq.merge(sorted(outdated, reverse=backward), current, reverse=backward):
            part = max(start, start_ms), min(stop, stop_ms)
            found += (
                [part] if stop <= self.pruned_ms else self.db.execute(sql, (*part, self.channel, count - len(found)))
            )
            if len(found) == count:
                break
        return found


def whole_hours(start_ms: int, stop_ms: int) -> Range:
    return start_ms // HOUR_MS * HOUR_MS, -(-stop_ms // HOUR_MS) * HOUR_MS


def merged(ranges: Iterable[Range]) -> list[Range]:
    """The same times as ranges that are in order and do not touch."""
    apart: list[Range] = []
    for start, stop in sorted(ranges):
        if apart and start <= apart[-1][1]:
            apart[-1] = (apart[-1][0], max(apart[-1][1], stop))
        else:
            apart.append((start, stop))
    return apart
