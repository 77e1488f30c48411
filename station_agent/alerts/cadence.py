"""How long a channel may be quiet before something is wrong."""

from collections.abc import Iterable
from itertools import pairwise
from math import inf

from station_agent.times import HOUR_MS, SECOND_MS

STALE_AFTER = 2.5  # expected intervals
TIMES_KEPT = 17

_SHORTEST_LEARNT_MS = 30 * SECOND_MS  # so that a burst does not teach a pace that no sensor keeps up
_UNTIL_LEARNT_MS = HOUR_MS


def usual_interval_ms(times_ms: Iterable[int]) -> float | None:
    """The second longest recent interval, which allows for a sender that works in bursts but ignores one outage."""
    intervals = sorted(later - earlier for earlier, later in pairwise(times_ms) if later > earlier)
    if len(intervals) < 3:
        return max([_UNTIL_LEARNT_MS / STALE_AFTER, *intervals]) if intervals else None
    return intervals[-2]


def stale_after_ms(expected_ms: int | None, times_ms: Iterable[int]) -> float:
    if expected_ms:
        return STALE_AFTER * expected_ms
    usual_ms = usual_interval_ms(times_ms)
    return _UNTIL_LEARNT_MS if usual_ms is None else max(STALE_AFTER * usual_ms, _SHORTEST_LEARNT_MS)


def gap_ms(expected_ms: int | None, times_ms: Iterable[int]) -> float:
    """The pause that restarts a hold time. While nothing is known of a channel's pace, no pause does."""
    times = list(times_ms)
    return stale_after_ms(expected_ms, times) if expected_ms or len(times) > 1 else inf
