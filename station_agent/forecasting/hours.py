"""Readings to hourly values, by one rule for a station's store and for a table. No NumPy.

An hour is named for its end, so a row of an hourly table is the value of the time it bears, and the forecast issued at
10:00 uses the readings up to 10:00.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import groupby
from math import fsum

from msgspec import Struct

from station_agent.forecasting.daily import (
    ENOUGH_FOR_A_TOTAL,
    Point,
    counted_at_ms,
    day_value,
    intervals_ms,
    usual_step_ms,
)
from station_agent.records import Aggregate
from station_agent.times import DAY_MS, HOUR_MS, from_ms, parse_zone, to_ms

MARGIN_MS = 2 * DAY_MS  # an hour's value depends on the readings this near it
LONGEST_STEP_MS = 1.5 * HOUR_MS  # a sensor that usually reports less often has no hourly values

# A forecast replays the hours before it from the start of a block, so its cost does not grow with the model's age.
# Blocks are counted from the end of training, and each is replayed after a run-in of the same length.
BLOCK = 90 * 24
SKILL_WINDOW = 30 * 24  # hours that the running skill covers
HOURS_NEEDED = 2 * BLOCK + 2 * SKILL_WINDOW

_EPOCH = datetime(1970, 1, 1)
_ONE_MS = timedelta(milliseconds=1)


class HourClock(Struct, frozen=True):
    """Converts between instants and a model's hours, which are zoneless times on a clock without summer time."""

    offset_ms: int = 0  # of that clock from UTC
    zone: tzinfo | None = None  # in which times are shown and typed; None for a table that states none

    @classmethod
    def of(cls, zone: tzinfo | None, trained_in: str | None = None) -> "HourClock":
        """The standard time of the zone that the model was trained in, or else of the data's own."""
        now = datetime.now(parse_zone(trained_in) if trained_in else zone or UTC)
        return cls(((now.utcoffset() or timedelta()) - (now.dst() or timedelta())) // _ONE_MS, zone)

    def at(self, time_ms: int) -> datetime:
        return _EPOCH + (time_ms + self.offset_ms) * _ONE_MS

    def instant_ms(self, moment: datetime) -> int:
        return (moment - _EPOCH) // _ONE_MS - self.offset_ms

    def last_complete_hour(self, now_ms: int) -> datetime:
        return self.at(now_ms - (now_ms + self.offset_ms) % HOUR_MS)

    def typed(self, moment: date) -> datetime:
        """A date or time as a user gave it."""
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        zone = moment.tzinfo or self.zone
        return self.at(to_ms(moment.replace(tzinfo=zone))) if zone else moment

    def text(self, moment: date) -> str:
        """A date, or an hour with its offset where the zone is known, in ISO 8601."""
        if isinstance(moment, datetime) and self.zone:
            moment = from_ms(self.instant_ms(moment), self.zone)
        return moment.isoformat()


def hourly_values(readings: Iterable[Point], aggregate: Aggregate, clock: HourClock) -> dict[date, float]:
    """Each hour's value from usable readings in time order. A total needs readings over 90% of its hour.

    A reading that is stamped a little after the hour, as when it was polled on the hour, closes the hour before.
    """
    hours = hours_of(list(readings), aggregate, clock)
    return {clock.at(end_ms): value for end_ms, _, value in hours if value is not None}


def hours_of(
    points: Sequence[Point], aggregate: Aggregate, clock: HourClock
) -> Iterator[tuple[int, list[int], float | None]]:
    """For each hour that has readings, its end, their positions, and the value of `hourly_values` or None."""
    times_ms = [time_ms for time_ms, _ in points]
    before_ms = intervals_ms(times_ms)
    # The interval before a reading may be an outage, so its pace is the shorter of two.
    paces_ms = map(min, before_ms, [*before_ms[1:2], *before_ms])
    counted_ms = (counted_at_ms(*each) + clock.offset_ms for each in zip(times_ms, paces_ms, strict=False))
    ends_ms = [(time_ms // HOUR_MS + 1) * HOUR_MS - clock.offset_ms for time_ms in counted_ms]
    for places, step_ms in _with_steps(ends_ms, before_ms):
        for end_ms, group in groupby(places, ends_ms.__getitem__):
            own = list(group)
            if aggregate == "sum" and not _is_covered([times_ms[at] for at in own], end_ms, step_ms):
                yield end_ms, own, None
                continue
            numbers = [points[at][1] for at in own]
            value = numbers[-1] if aggregate == "last" else day_value(fsum(numbers), len(numbers), aggregate)
            yield end_ms, own, value


def _with_steps(ends_ms: list[int], before_ms: list[int]) -> Iterator[tuple[list[int], int]]:
    """The readings' positions a day at a time, with the sensor's usual interval on that day and the one before."""
    last_day, last_gaps_ms = 0, list[int]()
    for day, group in groupby(range(len(ends_ms)), lambda at: ends_ms[at] // DAY_MS):
        places = list(group)
        own_ms = [before_ms[at] for at in places if before_ms[at] < DAY_MS]
        recent_ms = (last_gaps_ms if day == last_day + 1 else []) + own_ms
        yield places, usual_step_ms(recent_ms or [before_ms[places[0] + 1]])
        last_day, last_gaps_ms = day, own_ms


def _is_covered(times_ms: list[int], end_ms: int, step_ms: int) -> bool:
    """Whether totals stamped at these times account for their hour. An interval of nearly two steps has lost one."""
    if step_ms > LONGEST_STEP_MS:
        return False
    spans_ms = [later - earlier for earlier, later in zip([end_ms - HOUR_MS, *times_ms], times_ms, strict=False)]
    lost_ms = sum(span_ms - step_ms for span_ms in spans_ms if span_ms > 1.9 * step_ms)
    if (tail_ms := end_ms - times_ms[-1]) > 0.95 * step_ms:
        lost_ms += tail_ms
    return 1 - lost_ms / HOUR_MS >= ENOUGH_FOR_A_TOTAL
