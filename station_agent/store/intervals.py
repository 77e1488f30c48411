"""Cutting a period into the round intervals of a chart, by the station's clock and its days."""

from datetime import date, datetime, time, timedelta, timezone, tzinfo

from station_agent.forecasting.daily import day_bounds, day_of
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, from_ms, to_ms

_STEPS_MS = (
    *(count * unit for unit in (SECOND_MS, MINUTE_MS) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR_MS for count in (1, 2, 3, 6)),  # at 12, a daily cycle would become a saw
)
_EPOCH_DAY = date(1970, 1, 1).toordinal()


def step_for(length_ms: int, most: int) -> int:
    """The shortest round step that cuts this length into about `most` intervals or fewer."""
    wanted_ms = length_ms / most
    if wanted_ms <= _STEPS_MS[-1]:
        return next(step for step in _STEPS_MS if step >= wanted_ms)
    # The hour that a change of the clocks adds must not turn single days into pairs.
    return max(1, -(-(length_ms - HOUR_MS) // (most * DAY_MS))) * DAY_MS


def edges(start_ms: int, stop_ms: int, step_ms: int, zone: tzinfo, day_starts: str = "00:00") -> list[int]:
    """The start, each round time within the period, and the stop. A day keeps its 23 or 25 hours."""
    if step_ms <= HOUR_MS:
        offset_ms = _offset(stop_ms, zone) // timedelta(milliseconds=1)
        round_ms = list(range(start_ms - (start_ms + offset_ms) % step_ms, stop_ms, step_ms))
    elif step_ms < DAY_MS:
        hours = [time(hour) for hour in range(0, 24, step_ms // HOUR_MS)]
        days = _days(start_ms, stop_ms, 1, zone, "00:00")
        round_ms = [to_ms(datetime.combine(day, hour, zone)) for day in days for hour in hours]
    else:
        days = _days(start_ms, stop_ms, step_ms // DAY_MS, zone, day_starts)
        round_ms = [day_bounds(day, zone, day_starts)[0] for day in days]
    return [start_ms, *sorted({each for each in round_ms if start_ms < each < stop_ms}), stop_ms]


def in_whole_hours(zone: tzinfo, time_ms: int) -> tzinfo:
    """The zone itself, or for one such as India's the nearest whose hours begin when those of UTC do."""
    offset = _offset(time_ms, zone)
    odd = offset % timedelta(hours=1)
    return timezone(offset - odd) if odd else zone


def _offset(time_ms: int, zone: tzinfo) -> timedelta:
    return from_ms(time_ms, zone).utcoffset() or timedelta()


def _days(start_ms: int, stop_ms: int, every: int, zone: tzinfo, day_starts: str) -> list[date]:
    """Every so many days, counted from 1970 so that they stay the same as the period moves."""
    first, last = (day_of(each, zone, day_starts).toordinal() for each in (start_ms, stop_ms))
    return [date.fromordinal(day) for day in range(first - (first - _EPOCH_DAY) % every, last + 1, every)]
