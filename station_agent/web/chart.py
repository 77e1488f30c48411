"""What /api/history answers: a channel's thinned readings with their gaps, maintenance periods and dips."""

import sqlite3
from collections.abc import Callable
from datetime import timedelta
from itertools import pairwise
from statistics import median_low

from msgspec import Struct

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.config.schema import Config
from station_agent.records import Aggregate, marks_of
from station_agent.store import history
from station_agent.store.history import Bucket
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS, SECOND_MS, from_ms, iso, now_ms

_NEIGHBOURS = 4
_LAST_MS = 253_370_764_800_000  # the year 9999 begins: maintenance without an end lasts longer than a date can say


class Point(Struct, gc=False):
    time: str  # midway between its first and last reading
    value: float | None  # the mean of the usable readings, or their sum where the channel's aggregate is `sum`
    low: float | None
    high: float | None
    count: int
    flags: list[int]
    marks: list[str]


class Gap(Struct):
    start: str
    stop: str


class Maintenance(Struct):
    start: str
    stop: str | None
    note: str


class Dip(Struct):
    time: str
    value: float
    sensor_value: float | None
    note: str


class History(Struct, kw_only=True):
    channel: str
    unit: str
    aggregate: Aggregate
    start: str
    stop: str
    step_s: int
    provisional: bool
    points: list[Point]
    gaps: list[Gap]
    maintenance: list[Maintenance]
    dips: list[Dip]


def chart(
    db: sqlite3.Connection,
    config: Config,
    channel: StoredChannel,
    start_ms: int,
    stop_ms: int,
    most: int,
    give_way: Callable[[], None],
) -> History:
    zone = config.zone
    offset_ms = (from_ms(stop_ms, zone).utcoffset() or timedelta()) // timedelta(milliseconds=1)
    thinned = history.thinned(db, channel.id, start_ms, stop_ms, most, offset_ms)
    shortest_ms = max(thinned.step_ms, _allowed_pause_ms(config, channel.name))
    points = []
    for bucket in thinned.buckets:
        give_way()
        points.append(_point(bucket, iso((bucket.first_ms + bucket.last_ms) // 2, zone), channel.aggregate))
    return History(
        channel=channel.name,
        unit=channel.unit,
        aggregate=channel.aggregate,
        start=iso(start_ms, zone),
        stop=iso(stop_ms, zone),
        step_s=thinned.step_ms // SECOND_MS,
        provisional=thinned.provisional,
        points=points,
        gaps=[
            Gap(iso(start, zone), iso(stop, zone))
            for start, stop in _gaps(thinned.buckets, shortest_ms, min(stop_ms, now_ms()))
        ],
        maintenance=[
            Maintenance(iso(start, zone), iso(stop, zone) if stop < _LAST_MS else None, note)
            for start, stop, note in history.maintenance(db, channel.id, start_ms, stop_ms)
        ],
        dips=[
            Dip(iso(time_ms, zone), value, sensor_value, note)
            for time_ms, value, sensor_value, note in history.dips(db, channel.id, start_ms, stop_ms)
        ],
    )


def _point(bucket: Bucket, time: str, aggregate: Aggregate) -> Point:
    value = bucket.low
    if bucket.count > 1:
        value = float(f"{bucket.total / (1 if aggregate == 'sum' else bucket.count):.12g}")
    flags = [flag for flag in history.FLAGS if bucket.flags >> flag & 1]
    return Point(time, value, bucket.low, bucket.high, bucket.count, flags, marks_of(bucket.marks))


def _allowed_pause_ms(config: Config, name: str) -> float:
    if name not in config.channels:
        return 0
    # An analyser's repeated result is stored once, so a long pause in its rows is no outage.
    return DAY_MS if config.channels[name].held else STALE_AFTER * (config.expected_ms(name) or 0)


def _gaps(buckets: list[Bucket], shortest_ms: float, end_ms: int) -> list[tuple[int, int]]:
    """Pauses far longer than those around them: the pace of a record changes over the years."""
    if not buckets:
        return []
    pauses = [(earlier.last_ms, later.first_ms) for earlier, later in pairwise(buckets)]
    pauses.append((buckets[-1].last_ms, end_ms))
    lengths = [stop - start for start, stop in pauses]
    between = lengths[:-1]

    def usual_ms(at: int) -> int:
        return median_low(between[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1] or [0])

    return [
        pause
        for at, pause in enumerate(pauses)
        if lengths[at] > shortest_ms and lengths[at] > STALE_AFTER * usual_ms(at)
    ]
