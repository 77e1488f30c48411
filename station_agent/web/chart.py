"""What /api/history answers: a channel's thinned readings, their gaps, and what operators have noted on them."""

import sqlite3
from collections.abc import Callable
from datetime import tzinfo

from msgspec import Struct

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.config.schema import Config
from station_agent.forecasting.daily import day_value
from station_agent.records import Aggregate, marks_of
from station_agent.store import annotations, history
from station_agent.store.channel_record import ChannelRecord, Range
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS, SECOND_MS, iso, now_ms
from station_agent.web.events import Event, Expected, events_of, expected_of
from station_agent.web.gaps import gaps
from station_agent.web.precision import decimals

_DATED_MS = range(-62_104_060_800_000, 253_370_764_800_000)  # the years 2 to 9998. An open end lies beyond them


class Point(Struct, gc=False):
    time: str  # midway between its first and last reading
    start: str  # of its interval
    stop: str
    value: float | None  # the mean of the measured, usable readings, or their sum where the aggregate is `sum`
    low: float | None
    high: float | None
    count: int  # of the measured, usable readings, as are `low` and `high`
    undetected: int  # usable readings below the detection limit, which are in none of the figures above
    detection_limit: float | None  # the highest of theirs
    flags: list[int]  # every flag that occurs
    marks: list[str]  # every qualifier and remark that occurs


class Gap(Struct):
    start: str
    stop: str


class NotedPeriod(Struct):
    start: str | None
    stop: str | None
    note: str


class Correction(NotedPeriod):
    offset: float
    drift: float


class Dip(Struct):
    time: str
    value: float
    sensor_value: float | None
    note: str


class History(Struct, kw_only=True):
    channel: str
    unit: str
    aggregate: Aggregate
    decimals: int | None  # that the sensor reports
    start: str
    stop: str
    record_start: str | None  # the channel has no reading before this
    deleted_until: str | None  # retention has left only hourly summaries before this
    step_s: int  # the length of the intervals, which are round by the station's clock
    hourly: bool  # read from the roll-ups, so a point's `time` is good only to the hour
    provisional: bool  # an import or a correction is still being rolled up
    to_the_hour: bool  # the ends of some intervals are good only to the hour
    points: list[Point]
    gaps: list[Gap]
    maintenance: list[NotedPeriod]
    rejections: list[NotedPeriod]
    corrections: list[Correction]
    dips: list[Dip]
    events: list[Event]  # the event detector's episodes in which this channel moved
    expected: list[Expected]  # the detector's band, for periods of up to 31 days


def chart(
    db: sqlite3.Connection,
    config: Config,
    channel: StoredChannel,
    period: Range,
    most: int,
    day_starts: str,
    give_way: Callable[[], None],
) -> History:
    zone, record = config.zone, ChannelRecord(db, channel.id)
    thinned = history.thinned(db, channel, period, most, zone, day_starts)
    readings = [interval.readings for interval in thinned.intervals]
    points = []
    for interval in thinned.intervals:
        give_way()
        points.append(_point(interval, channel.aggregate, zone))
    shortest_ms = max(thinned.step_ms, _allowed_pause_ms(config, channel.name))
    outages = gaps(record, period, [(each.first_ms, each.last_ms) for each in readings], shortest_ms, now_ms())

    def dated(time_ms: int | None) -> str | None:
        return iso(time_ms, zone) if time_ms is not None and time_ms in _DATED_MS else None

    def set_aside(*, rejected: bool) -> list[NotedPeriod]:
        found = annotations.set_aside(db, channel.id, period, rejected=rejected)
        return [NotedPeriod(dated(start), dated(stop), note) for start, stop, note in found]

    return History(
        channel=channel.name,
        unit=channel.unit,
        aggregate=channel.aggregate,
        decimals=decimals(value for each in readings for value in (each.low, each.high)),
        start=iso(period[0], zone),
        stop=iso(period[1], zone),
        record_start=dated(record.first_ms()),
        deleted_until=dated(record.pruned_ms),
        step_s=thinned.step_ms // SECOND_MS,
        hourly=thinned.hourly,
        provisional=thinned.provisional,
        to_the_hour=thinned.to_the_hour,
        points=points,
        gaps=[Gap(iso(start, zone), iso(stop, zone)) for start, stop in outages],
        maintenance=set_aside(rejected=False),
        rejections=set_aside(rejected=True),
        corrections=[
            Correction(dated(start), dated(stop), note, offset, drift)
            for start, stop, note, offset, drift in annotations.corrections(db, channel.id, period)
        ],
        dips=[
            Dip(iso(time_ms, zone), value, sensor_value, note)
            for time_ms, value, sensor_value, note in annotations.dips(db, channel.id, period)
        ],
        events=events_of(db, config, channel.name, period),
        expected=expected_of(db, config, channel, period, thinned.step_ms, give_way),
    )


def _point(interval: history.Interval, aggregate: Aggregate, zone: tzinfo) -> Point:
    bucket = interval.readings
    value = day_value(bucket.total, bucket.count, aggregate) if bucket.count else None
    undetected = ["ND" if bucket.detection_limit is None else "<"] if bucket.undetected else []
    return Point(
        time=iso((bucket.first_ms + bucket.last_ms) // 2, zone),
        start=iso(interval.start_ms, zone),
        stop=iso(interval.stop_ms, zone),
        value=bucket.low if bucket.count == 1 and bucket.total == bucket.low else value,
        low=bucket.low,
        high=bucket.high,
        count=bucket.count,
        undetected=bucket.undetected,
        detection_limit=bucket.detection_limit,
        flags=bucket.flags,
        marks=undetected + marks_of(bucket.marks),
    )


def _allowed_pause_ms(config: Config, name: str) -> float:
    if name not in config.channels:
        return 0
    # An analyser's repeated result is stored once, so a long pause in its rows is no outage.
    return DAY_MS if config.held_by(name) else STALE_AFTER * (config.expected_ms(name) or 0)
