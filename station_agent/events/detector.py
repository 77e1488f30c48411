"""The whole detector: readings in, scores and episodes out. The daemon, the replay and the trainer all run this."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from datetime import tzinfo
from itertools import chain
from math import inf, isnan, nan
from operator import itemgetter, sub
from typing import NamedTuple

from msgspec import structs

from station_agent.events.episodes import LONGEST_MS, SETTLED_MS, Episodes, Rows, Verdicts
from station_agent.events.misses import SERVICED, Misses, Tracker
from station_agent.events.model import Details
from station_agent.events.past import SCALE_DAYS, SHAPE_DAYS, Past
from station_agent.times import BEGINNING_MS, DAY_MS, from_ms

# No verdict depends on a reading older than this, so a detector can be rebuilt from the store.
MEMORY_MS = (SCALE_DAYS + SHAPE_DAYS + 2) * DAY_MS + LONGEST_MS + SETTLED_MS
STEP_MS = 5_000  # of faster readings, the first in each such step is judged
LARGEST = 1e15  # a number beyond this is a logger's code, and arithmetic on it could overflow
_STANDS_FOR = 1.5  # intervals for which a channel's last miss counts beside other channels' readings
_DIGITS = 4  # of a score, so that the last bits of two runtimes' arithmetic do not show
_NOTHING = (BEGINNING_MS, nan, nan, 0.0, 0.0, inf, inf)  # an item of `Misses` for a channel that is not heard

Distances = Callable[[Sequence[Sequence[float]]], list[float]]


class Readings(NamedTuple):
    """One channel's, in time order. A value may be `misses.SERVICED`."""

    times: list[int]
    values: list[float]

    def between(self, start_ms: int, stop_ms: int) -> "Readings":
        start, stop = bisect_left(self.times, start_ms), bisect_left(self.times, stop_ms)
        return Readings(self.times[start:stop], self.values[start:stop])


Record = Mapping[str, Readings]


def with_service(readings: Readings, serviced_ms: Sequence[int]) -> Readings:
    """The readings, with `SERVICED` at these times."""
    if not serviced_ms:
        return readings
    merged = dict(zip(*readings, strict=True)) | dict.fromkeys(serviced_ms, SERVICED)
    times = sorted(merged)
    return Readings(times, [merged[time_ms] for time_ms in times])


def thinned(readings: Readings) -> Readings:
    if min(map(sub, readings.times[1:], readings.times), default=STEP_MS) >= STEP_MS:
        return readings
    steps = [time_ms // STEP_MS for time_ms in readings.times]
    kept = [at for at, step in enumerate(steps) if not at or step != steps[at - 1] or isnan(readings.values[at])]
    return Readings([readings.times[at] for at in kept], [readings.values[at] for at in kept])


def in_parts(record: Record, span_ms: int) -> Iterator[Record]:
    """The record, cut at the multiples of `span_ms`, without the parts that hold nothing."""
    start_ms = BEGINNING_MS
    while coming := [
        each.times[at] for each in record.values() if (at := bisect_left(each.times, start_ms)) < len(each.times)
    ]:
        stop_ms = (min(coming) // span_ms + 1) * span_ms
        yield {name: each.between(start_ms, stop_ms) for name, each in record.items()}
        start_ms = stop_ms


class Channels:
    """The first half of the detector, which needs no sphere: readings in, rows of misses out."""

    def __init__(self, trackers: Sequence[Tracker]) -> None:
        self.trackers = trackers
        self._last: list[tuple[float, ...]] = [_NOTHING] * len(trackers)

    def copy(self) -> "Channels":
        twin = Channels([each.copy() for each in self.trackers])
        twin._last = self._last
        return twin

    def rows(self, record: Record) -> Rows:
        found = [tracker.feed(*thinned(record[tracker.channel.name])) for tracker in self.trackers]
        times = max((each.times for each in found), key=len)
        if any(each.times != times for each in found):
            times = sorted(set(chain.from_iterable(each.times for each in found)))
        last, self._last = (
            self._last,
            [
                tuple(column[-1] for column in structs.astuple(each)) if each.times else old
                for each, old in zip(found, self._last, strict=True)
            ],
        )
        return Rows(times, list(map(_at_times, found, last, self.trackers, [times] * len(found))), [])


def _at_times(misses: Misses, last: tuple[float, ...], tracker: Tracker, times: list[int]) -> Misses:
    """A channel's latest miss at each of these times. `last` is the one before `misses`."""
    if len(misses.times) == len(times) and misses.times == times:
        return misses
    columns = [[_NOTHING[at], last[at], *column] for at, column in enumerate(structs.astuple(misses))]
    own, stands_ms = [*columns[0], inf], _STANDS_FOR * max(STEP_MS, tracker.channel.interval_ms)
    places, at = [0], 1
    for time_ms in times:
        while own[at + 1] <= time_ms:
            at += 1
        places.append(at if time_ms - own[at] <= stands_ms else 0)
    pick = itemgetter(*places)
    return Misses(*(list(pick(column)[1:]) for column in columns))


class Detector:
    """Its answers are the same however a record is split, if that is at multiples of `past.BLOCK_MS`."""

    def __init__(
        self, details: Details, alarms_per_month: float, *, carries_on: bool, distances: Distances | None = None
    ) -> None:
        """`carries_on`: the readings follow those that it was trained on.

        `distances` is a quicker way to the sphere's own, for many rows. The sphere has the last word near an alarm.
        """
        self.details = details
        pasts = details.pasts if carries_on else [Past() for _ in details.channels]
        self.channels = Channels(list(map(Tracker, details.channels, pasts)))
        self._limit = limit = details.limit_for(alarms_per_month)
        self._episodes = Episodes(details, lambda misses: round(details.sphere.distance(misses) / limit, _DIGITS))
        self._distances = distances or details.sphere.distances
        self._totals: dict[str, float] = {}  # each running total's last reading

    def copy(self) -> "Detector":
        twin = copy(self)
        twin.channels, twin._episodes, twin._totals = self.channels.copy(), copy(self._episodes), dict(self._totals)
        return twin

    def judge(self, record: Record) -> Verdicts:
        return self.score(self.channels.rows(record), record)

    def score(self, rows: Rows, record: Record) -> Verdicts:
        """The second half of `judge`."""
        return self.follow(rows, self._distances(columns_of(rows)) if rows.times else [], record)

    def follow(self, rows: Rows, distances: Sequence[float], record: Record) -> Verdicts:
        """As `score`, for rows whose distances from the sphere are known."""
        limit = self._limit
        scored = Rows(rows.times, rows.channels, [distance / limit for distance in distances])
        return self._episodes.follow(scored, sorted(self._rain(record)))

    def _rain(self, record: Record) -> Iterator[tuple[int, float]]:
        for gauge in self.details.gauges:
            for time_ms, value in zip(*record[gauge.name], strict=True):
                fallen = value
                if gauge.running_total:
                    fallen, self._totals[gauge.name] = value - self._totals.get(gauge.name, value), value
                if fallen > 0:
                    yield time_ms, fallen * gauge.to_mm / len(self.details.gauges)


def columns_of(rows: Rows) -> list[list[float]]:
    """The sphere's inputs: each channel's quick misses, then each one's slow misses."""
    return [each.quick for each in rows.channels] + [each.slow for each in rows.channels]


def carries_on(details: Details, first_ms: int, zone: tzinfo | None) -> bool:
    """Whether a record that begins at this time continues the one that the model was trained on, by the same clock."""
    same_clock = zone is not None if details.zoned else zone is None or not from_ms(first_ms, zone).utcoffset()
    return first_ms > details.until_ms and same_clock
