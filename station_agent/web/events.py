"""What an event detector adds to a channel's chart: its episodes, and the band in which readings were expected."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from math import isnan

from msgspec import Struct

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.events.band import Read, expected_band, past_at
from station_agent.events.detector import Readings
from station_agent.events.episodes import Kind
from station_agent.events.model import Watched, details_of
from station_agent.events.past import Past
from station_agent.models.registry import Registry
from station_agent.store import changes
from station_agent.store.channel_record import Range
from station_agent.store.event_notes import NORMAL, NOTES
from station_agent.store.event_readings import read_record
from station_agent.store.queries import StoredChannel
from station_agent.store.state import IDENTITY
from station_agent.times import DAY_MS, iso, now_ms

_LONGEST_BAND_MS = 31 * DAY_MS + DAY_MS // 24  # over longer periods it would be thinner than the line, and slow to find
_PASTS_KEPT = 16
# A chart is asked for again and again, and its past takes weeks of readings to find. Each is kept with the store's last
# change. Only the holder of the page's one snapshot comes here.
_pasts: dict[tuple[str, Watched, int], tuple[int, Past]] = {}


class Event(Struct):
    start: str
    stop: str
    kind: Kind
    normal: bool  # an operator has called it so


class Expected(Struct, gc=False):
    time: str
    low: float | None  # None: nothing was expected, or nothing was read
    high: float | None


def events_of(db: sqlite3.Connection, config: Config, channel: str, period: Range) -> list[Event]:
    normal = {first_ms for first_ms, _ in NORMAL.read(db)}
    noted = {each.first_ms: each for notes in NOTES.read(db).values() for each in notes.episodes}
    return [
        Event(iso(first_ms, config.zone), iso(min(each.until_ms, now_ms()), config.zone), each.kind, first_ms in normal)
        for first_ms, each in sorted(noted.items())
        if channel in each.channels and first_ms < period[1] and each.until_ms >= period[0]
    ]


def expected_of(
    db: sqlite3.Connection,
    config: Config,
    channel: StoredChannel,
    period: Range,
    step_ms: int,
    pause: Callable[[], None],
) -> list[Expected]:
    """The widest band in each of the chart's steps."""
    if period[1] - period[0] > _LONGEST_BAND_MS or not (watched := _watched(config, channel.name)):
        return []

    def read(start_ms: int, stop_ms: int) -> Readings:
        pause()
        return read_record(db, {channel.name: channel.id}, start_ms, stop_ms)[channel.name]

    found, last_ms = [], period[1]
    past = _past(db, watched, channel.id, read, period[0] // DAY_MS * DAY_MS)
    band = (each for each in expected_band(watched, read, *period, past) if not isnan(each[1]))
    for _, step in groupby(band, lambda each: each[0] // step_ms):
        times, lows, highs = zip(*step, strict=True)
        if times[0] - last_ms > STALE_AFTER * max(step_ms, watched.interval_ms):
            found.append(Expected(iso(last_ms + 1, config.zone), None, None))
        found.append(Expected(iso((times[0] + times[-1]) // 2, config.zone), min(lows), max(highs)))
        last_ms = times[-1]
    return found


def _past(db: sqlite3.Connection, watched: Watched, channel: int, read: Read, day_ms: int) -> Past:
    change, past = _pasts.pop(key := (IDENTITY.read(db), watched, day_ms), (0, None))
    if past is None or any(span.start_ms < day_ms for span in changes.changed_spans(db, change, channel)):
        past = past_at(watched, read, day_ms)
    if changes.SETTLED_MS.read(db) >= day_ms:  # or a write before that day would not be logged
        _pasts[key] = changes.last_change(db), past
        for old in list(_pasts)[:-_PASTS_KEPT]:
            del _pasts[old]
    return past


def _watched(config: Config, channel: str) -> Watched | None:
    for table in config.events.values():
        with suppress(StationError, OSError):  # the rule says that its model cannot run; the chart does without
            if manifest := Registry(config.models_folder).active(table.model):
                for each in details_of(manifest).channels:
                    if each.name == channel:
                        return each
    return None
