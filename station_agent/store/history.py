"""A channel over any range, thinned to buckets that keep the lowest and highest reading.

Readings are keyed by time first, so reading one channel passes over the rows of all. A range with few rows is read
from them. Any other comes from `hourly`, and from the rows only where that is out of date. Each bucket is one query:
SQLite then sorts nothing, and works without the GIL.
"""

import sqlite3
from collections.abc import Iterator

from msgspec import Struct

from station_agent.records import ESTIMATED, MAINTENANCE, QUALIFIER_BITS
from station_agent.store.changes import PRUNED_MS, ROLLED_UP, changed_spans
from station_agent.store.queries import oldest_ms
from station_agent.store.schema import USABLE_SQL
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

FLAGS = (1, 2, 3, 4, 9)

_MOST_ROWS_PASSED = 250_000  # a week of 20 channels a minute is 201,600
_MOST_ROWS_USED = 50_000  # a row that is corrected and summed costs ten times one that is passed over
_ALWAYS_RAW_MS = DAY_MS  # 24 points would make no chart
_STEPS_MS = (
    *(count * unit for unit in (SECOND_MS, MINUTE_MS) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR_MS for count in (1, 2, 3, 6)),  # at 12, a daily cycle would become a saw
)

_FROM_ROWS = f"""SELECT min(time), max(time), count(used), total(used), min(used), max(used),
        {" | ".join(f"max(status & 15 = {flag}) * {1 << flag}" for flag in FLAGS)},
        max(status & {QUALIFIER_BITS}) | max(status & {ESTIMATED}) | max(status & {MAINTENANCE})
    FROM (SELECT time, status, iif({USABLE_SQL}, value, NULL) AS used FROM corrected
        WHERE time >= ?2 AND time < ?3 AND +channel = ?1 LIMIT -1)"""
_FROM_HOURS = f"""SELECT min(hour) * {HOUR_MS}, (max(hour) + 1) * {HOUR_MS}, sum(used), total(mean * used),
        min(low), max(high), {" | ".join(f"max(flags & {1 << flag})" for flag in FLAGS)}, max(flags & 1) * {MAINTENANCE}
    FROM hourly WHERE channel = ?1 AND hour >= ?2 / {HOUR_MS} AND hour < ?3 / {HOUR_MS}"""

Range = tuple[int, int]


class Bucket(Struct, gc=False):
    first_ms: int
    last_ms: int
    count: int  # of usable readings, which alone give total, low and high
    total: float
    low: float | None
    high: float | None
    flags: int  # bit n is set if flag n occurs
    marks: int  # status bits that occur; the roll-ups keep only that of maintenance

    def add_later(self, other: "Bucket") -> None:
        self.last_ms = other.last_ms
        self.count += other.count
        self.total += other.total
        self.low = min((each for each in (self.low, other.low) if each is not None), default=None)
        self.high = max((each for each in (self.high, other.high) if each is not None), default=None)
        self.flags |= other.flags
        self.marks |= other.marks


class Thinned(Struct):
    step_ms: int
    buckets: list[Bucket]  # only those that hold a reading
    provisional: bool = False  # the roll-ups are too far behind, after an import or a correction, to make up for


def thinned(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int, most: int, offset_ms: int) -> Thinned:
    """About `most` buckets at most. They start at round times of a zone that is `offset_ms` ahead of UTC."""
    wanted_ms = (stop_ms - start_ms) / most
    step_ms = next((step for step in _STEPS_MS if step >= wanted_ms), int(-(-wanted_ms // DAY_MS)) * DAY_MS)
    pieces, provisional = [(_FROM_ROWS, start_ms, stop_ms)], False
    pruned_ms = PRUNED_MS.read(db)  # retention keeps the roll-ups alone
    if start_ms < pruned_ms or (stop_ms - start_ms > _ALWAYS_RAW_MS and _is_dense(db, channel, start_ms, stop_ms)):
        start_ms, stop_ms = _whole_hours(start_ms, stop_ms)
        step_ms, offset_ms = max(step_ms, HOUR_MS), offset_ms // HOUR_MS * HOUR_MS
        outdated = _outdated(db, channel, max(start_ms, pruned_ms), stop_ms)
        affordable = _affordable(db, outdated)
        pieces, provisional = list(_pieces(start_ms, stop_ms, affordable)), affordable != outdated
    buckets: dict[int, Bucket] = {}
    for sql, from_ms, until_ms in pieces:
        for edge_ms in range(from_ms - (from_ms + offset_ms) % step_ms, until_ms, step_ms):
            row = db.execute(sql, (channel, max(edge_ms, from_ms), min(edge_ms + step_ms, until_ms))).fetchone()
            if row[0] is None:
                continue
            if edge_ms in buckets:
                buckets[edge_ms].add_later(Bucket(*row))
            else:
                buckets[edge_ms] = Bucket(*row)
    return Thinned(step_ms, list(buckets.values()), provisional)


def first_ms(db: sqlite3.Connection, channel: int) -> int | None:
    """The channel has no reading before this time, which is seldom much earlier than it need be."""
    cursor = ROLLED_UP.read(db)
    starts = [span.start_ms for span in changed_spans(db, cursor.change, channel)]
    starts += db.execute(f"SELECT min(hour) * {HOUR_MS} FROM hourly WHERE channel = ?", (channel,)).fetchone()
    return min((start for start in (*starts, oldest_ms(db, cursor.until_ms)) if start is not None), default=None)


def maintenance(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int) -> list[tuple[int, int, str]]:
    """Start, stop and note of each period that touches the range."""
    sql = """SELECT start, stop, note FROM maintenance
        WHERE stop > ?2 AND start < ?3 AND coalesce(channel, ?1) = ?1 ORDER BY start"""
    return db.execute(sql, (channel, start_ms, stop_ms)).fetchall()


def dips(
    db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int
) -> list[tuple[int, float, float | None, str]]:
    """Time, measured value, the sensor's value and note."""
    sql = "SELECT time, value, sensor_value, note FROM dips WHERE channel = ? AND time >= ? AND time < ? ORDER BY time"
    return db.execute(sql, (channel, start_ms, stop_ms)).fetchall()


def _whole_hours(start_ms: int, stop_ms: int) -> Range:
    return start_ms // HOUR_MS * HOUR_MS, -(-stop_ms // HOUR_MS) * HOUR_MS


def _rows(db: sqlite3.Connection, start_ms: int, stop_ms: int, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM raw_readings WHERE time >= ? AND time < ? LIMIT ?)"
    return int(db.execute(sql, (start_ms, stop_ms, most)).fetchone()[0])


def _is_dense(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int) -> bool:
    sql = "SELECT total(used) FROM hourly WHERE channel = ? AND hour BETWEEN ? AND ?"
    used = db.execute(sql, (channel, start_ms // HOUR_MS, stop_ms // HOUR_MS)).fetchone()[0]
    return bool(used > _MOST_ROWS_USED or _rows(db, start_ms, stop_ms, _MOST_ROWS_PASSED) == _MOST_ROWS_PASSED)


def _outdated(db: sqlite3.Connection, channel: int, start_ms: int, stop_ms: int) -> list[Range]:
    """Whole hours whose roll-ups are missing or out of date, in order and apart."""
    cursor = ROLLED_UP.read(db)
    spans = changed_spans(db, cursor.change, channel)
    ranges: list[Range] = []
    for each in sorted([(cursor.until_ms, stop_ms), *((span.start_ms, span.stop_ms) for span in spans)]):
        from_ms, until_ms = _whole_hours(max(each[0], start_ms), min(each[1], stop_ms))
        if from_ms >= until_ms:
            continue
        if ranges and from_ms <= ranges[-1][1]:
            ranges[-1] = (ranges[-1][0], max(ranges[-1][1], until_ms))
        else:
            ranges.append((from_ms, until_ms))
    return ranges


def _affordable(db: sqlite3.Connection, ranges: list[Range]) -> list[Range]:
    """The newest part of the ranges, as far back as can be read from the rows in good time."""
    kept: list[Range] = []
    left = _MOST_ROWS_PASSED
    for start_ms, stop_ms in reversed(ranges):
        sql = "SELECT time FROM raw_readings WHERE time >= ? AND time < ? ORDER BY time DESC LIMIT 1 OFFSET ?"
        if beyond := db.execute(sql, (start_ms, stop_ms, left)).fetchone():
            kept.append(((beyond[0] // HOUR_MS + 1) * HOUR_MS, stop_ms))
            break
        left -= _rows(db, start_ms, stop_ms, left)
        kept.append((start_ms, stop_ms))
    return kept[::-1]


def _pieces(start_ms: int, stop_ms: int, from_rows: list[Range]) -> Iterator[tuple[str, int, int]]:
    for from_ms, until_ms in from_rows:
        yield _FROM_HOURS, start_ms, from_ms
        yield _FROM_ROWS, from_ms, until_ms
        start_ms = until_ms
    yield _FROM_HOURS, start_ms, stop_ms
