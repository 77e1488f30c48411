"""Daily values from a station's database, for the trainer and for the station's own forecasts."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta, tzinfo
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from station_agent.durable import write_durably
from station_agent.errors import InputError, suggestion
from station_agent.forecasting.daily import day_bounds, day_of, last_complete_day
from station_agent.languages import Text
from station_agent.records import Aggregate
from station_agent.store import changes, corrections, queries
from station_agent.store.changes import SETTLED_MS
from station_agent.store.daily_reader import MARGIN_DAYS, stretches
from station_agent.store.database import snapshot
from station_agent.store.queries import StoredChannel
from station_agent.store.schema import VERSION
from station_agent.store.state import IDENTITY, OWNER
from station_agent.times import now_ms, parse_zone

Days = dict[str, dict[date, float]]
Kinds = dict[str, tuple[str, Aggregate]]  # each channel's unit and aggregate

_MARGIN = timedelta(days=MARGIN_DAYS)


class _Cache(Struct):
    """Daily values as they stood after a change, valid only for the store and the settings that `made_for` names."""

    made_for: str = ""
    change: int = 0
    until: date = date.min  # days from this one on were not final
    days: Days = {}


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_daily(
    path: Path, names: Sequence[str] | None, day_starts: str, *, with_plans: bool = False
) -> tuple[Days, Kinds]:
    """Every complete day of these channels, or of all, and each one's unit and aggregate.

    `with_plans` adds today and the days after it.
    """
    with snapshot(path) as db:
        channels, zone = named_channels(db, path, names), station_zone(db)
        days = _compute(db, channels, zone, day_starts, None)
    last = date.max if with_plans else last_complete_day(now_ms(), zone, day_starts)
    complete = {name: {day: value for day, value in values.items() if day <= last} for name, values in days.items()}
    return complete, {channel.name: (channel.unit, channel.aggregate) for channel in channels}


def dip_days(path: Path, name: str, day_starts: str) -> dict[date, float]:
    """The mean of a channel's manual dips, on each day that has any."""
    days = defaultdict(list)
    with snapshot(path) as db:
        zone = station_zone(db)
        for dip in corrections.dips(db):
            if dip.channel == name:
                days[day_of(dip.time_ms, zone, day_starts)].append(dip.value)
    return {day: fmean(values) for day, values in days.items()}


def cached_daily(
    path: Path, names: Sequence[str], day_starts: str, since: date, cache_file: Path, dipped: str | None = None
) -> Days:
    """The days from `since` on, today and plans included. Only new and changed days are computed again.

    The `dipped` channel's dips stand in on the days without readings.
    """
    with snapshot(path) as db:
        channels, zone = named_channels(db, path, names), station_zone(db)
        made_for = repr((IDENTITY.read(db), VERSION, channels, str(zone), day_starts, since))
        cache = _read_cache(cache_file, made_for)
        ids = {channel.id for channel in channels}
        touched = [span.start_ms for span in changes.changed_spans(db, cache.change, *ids)]
        floor_ms = day_bounds(since, zone, day_starts)[0]
        first = min(
            [cache.until, *(day_of(max(start_ms, floor_ms), zone, day_starts) - _MARGIN for start_ms in touched)]
        )
        first = max(first, since)
        days = _compute(db, channels, zone, day_starts, first)
        for name, values in cache.days.items():
            days[name] = {day: value for day, value in values.items() if day < first} | days[name]
        final_until = day_of(max(SETTLED_MS.read(db), floor_ms), zone, day_starts) - _MARGIN
        cache = _Cache(made_for, changes.last_change(db), final_until, days)
    with suppress(OSError):  # without it the next run only takes longer
        cache_file.parent.mkdir(exist_ok=True)
        write_durably(cache_file, msgspec.json.encode(cache))
    if dipped:
        days[dipped] = dip_days(path, dipped, day_starts) | days[dipped]
    return days


def _read_cache(path: Path, made_for: str) -> _Cache:
    with suppress(OSError, ValueError):
        cache = msgspec.json.decode(path.read_bytes(), type=_Cache)
        if cache.made_for == made_for:
            return cache
    return _Cache()


def station_zone(db: sqlite3.Connection) -> tzinfo:
    return parse_zone(OWNER.read(db).timezone)


def named_channels(db: sqlite3.Connection, path: Path, names: Sequence[str] | None) -> list[StoredChannel]:
    stored = queries.channels(db)
    for name in names or ():
        if name not in stored:
            raise InputError(
                Text(
                    f"{path} has no channel '{name}'. {suggestion(name, stored)}",
                    f"{path} 中没有通道“{name}”。{suggestion(name, stored).zh}",
                )
            )
    return [stored[name] for name in (stored if names is None else names)]


def _compute(
    db: sqlite3.Connection, channels: list[StoredChannel], zone: tzinfo, day_starts: str, first: date | None
) -> Days:
    days: Days = {channel.name: {} for channel in channels}
    for stretch in stretches(db, zone, day_starts, first or date.min, date.max):
        for name, values in stretch.values(channels).items():
            days[name] |= values
    return days
