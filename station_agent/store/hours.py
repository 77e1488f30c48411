"""Hourly values from a station's database, for the trainer and for the station's own forecasts."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from station_agent.forecasting.daily import Point
from station_agent.forecasting.hours import HOURS_NEEDED, MARGIN_MS, HourClock, hourly_values
from station_agent.records import SPIKE, WHOLE_DAY
from station_agent.store import changes, queries
from station_agent.store.changes import PRUNED_MS, SETTLED_MS
from station_agent.store.daily import Days, Kinds, named_channels, station_zone
from station_agent.store.database import snapshot
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import USABLE_SQL
from station_agent.store.state import IDENTITY
from station_agent.times import BEGINNING_MS, DAY_MS, END_OF_TIME_MS, HOUR_MS, now_ms

_STRETCH_MS = 10 * DAY_MS  # read at a time, which bounds the memory


class _Recent(Struct):
    made_for: str = ""
    change: int = 0
    until_ms: int = BEGINNING_MS  # hours that end after this were not final
    hours: dict[str, dict[datetime, float]] = {}


def clock_of(path: Path, trained_in: str | None = None) -> HourClock:
    with snapshot(path) as db:
        return HourClock.of(station_zone(db), trained_in)


def read_hourly(
    path: Path, names: Sequence[str] | None, clock: HourClock, *, with_plans: bool = False
) -> tuple[Days, Kinds]:
    """Every complete hour of these channels, or of all, and each one's unit and aggregate.

    `with_plans` adds the present hour and those after it.
    """
    with snapshot(path) as db:
        channels = named_channels(db, path, names)
        hours = _compute(db, channels, clock, BEGINNING_MS, END_OF_TIME_MS if with_plans else now_ms())
    return hours, {channel.name: (channel.unit, channel.aggregate) for channel in channels}


def recent_hours(path: Path, names: Sequence[str], clock: HourClock, trained_ms: tuple[int, int], last: bytes) -> bytes:
    """The hours that a forecast needs, packed for `unpacked`: the latest, plans, and those of `trained_ms`.

    `trained_ms` is the span of the bundle's own hours, which show whether the datum is the same. `last` is the result
    of the call before, or empty. Only new and changed hours are computed again, and nothing is written to the card.
    """
    with snapshot(path) as db:
        channels = named_channels(db, path, names)
        made_for = repr((IDENTITY.read(db), channels, clock.offset_ms, trained_ms))
        earlier = msgspec.msgpack.decode(last, type=_Recent) if last else _Recent()
        if earlier.made_for != made_for:
            earlier = _Recent()
        touched = changes.changed_spans(db, earlier.change, *(channel.id for channel in channels))
        fresh_ms = min([earlier.until_ms, *(span.start_ms - MARGIN_MS for span in touched)])
        hours: Days = {name: {} for name in names}
        recent_ms = max(now_ms() - HOURS_NEEDED * HOUR_MS, trained_ms[1])
        for start_ms, stop_ms in (trained_ms, (recent_ms, END_OF_TIME_MS)):
            for name, values in earlier.hours.items():
                kept_ms = range(start_ms + 1, min(stop_ms, fresh_ms) + 1)
                hours[name] |= {hour: value for hour, value in values.items() if clock.instant_ms(hour) in kept_ms}
            for name, computed in _compute(db, channels, clock, max(start_ms, fresh_ms), stop_ms).items():
                hours[name] |= computed
        until_ms = min(SETTLED_MS.read(db), now_ms()) - DAY_MS
        packed = {"made_for": made_for, "change": changes.last_change(db), "until_ms": until_ms, "hours": hours}
    return msgspec.msgpack.encode(packed)


def unpacked(recent: bytes) -> Days:
    hours = msgspec.msgpack.decode(recent, type=_Recent).hours
    return {name: dict[date, float](values.items()) for name, values in hours.items()}


def _compute(
    db: sqlite3.Connection, channels: list[StoredChannel], clock: HourClock, after_ms: int, until_ms: int
) -> Days:
    """The hours that end after one instant and by another."""
    hours = {channel.name: _from_summaries(db, channel, clock, after_ms, until_ms) for channel in channels}
    sql = f"""SELECT channel, time, value FROM corrected WHERE time >= ? AND time < ? AND value IS NOT NULL
        AND {USABLE_SQL} AND NOT status & {SPIKE | WHOLE_DAY} AND {changes.channel_filter(c.id for c in channels)}
        ORDER BY time"""
    while after_ms < until_ms and (next_ms := queries.oldest_ms(db, after_ms - HOUR_MS)) is not None:
        after_ms = max(after_ms, next_ms - HOUR_MS)
        stop_ms = min(after_ms + _STRETCH_MS, until_ms)
        points: dict[int, list[Point]] = defaultdict(list)
        for number, time_ms, value in db.execute(sql, (after_ms - MARGIN_MS, stop_ms + DAY_MS)):
            points[number].append((time_ms, value))
        for channel in channels:
            values = hourly_values(points[channel.id], channel.aggregate, clock)
            first, last = clock.at(after_ms), clock.at(max(after_ms, stop_ms))
            hours[channel.name] |= {hour: value for hour, value in values.items() if first < hour <= last}
        after_ms += _STRETCH_MS
    return hours


def _from_summaries(
    db: sqlite3.Connection, channel: StoredChannel, clock: HourClock, after_ms: int, until_ms: int
) -> dict[date, float]:
    """The hours whose readings retention has deleted. Each takes the summary of the UTC hour that ends in it."""
    sql = "SELECT hour + 1, mean, used FROM hourly WHERE channel = ? AND hour + 1 > ? AND hour + 1 <= ? AND used"
    rows = db.execute(sql, (channel.id, after_ms // HOUR_MS, min(until_ms, PRUNED_MS.read(db)) // HOUR_MS))
    return {
        clock.last_complete_hour((end + 1) * HOUR_MS - 1): mean * used if channel.aggregate == "sum" else mean
        for end, mean, used in rows
    }
