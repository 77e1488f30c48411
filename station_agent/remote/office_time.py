"""Comparing the station's clock with the office's, for a command that carries times.

A command that is delivered as soon as it is given shows the difference: it is its time of issue less the station's
time at its arrival. Of one that has waited, only this is sure: a clock which shows an earlier time is behind.
"""

from station_agent.clock import SKEW_MS, STEP_MS
from station_agent.errors import InputError
from station_agent.times import MINUTE_MS, rough_age

_SLOWEST_DELIVERY_MS = 2 * MINUTE_MS  # over a link that stalls without breaking


def station_behind_ms(issued_ms: int, arrived_ms: int, *, waited: bool, verified: bool) -> int:
    """What to take from the command's times to put them on the station's clock. It is negative if that is ahead.

    Raises InputError where the clocks are known to differ, but not which is wrong or by how much.
    """
    behind_ms = issued_ms - arrived_ms
    if waited and behind_ms <= _SLOWEST_DELIVERY_MS:
        return 0
    if verified and abs(behind_ms) > SKEW_MS:
        raise InputError(
            f"The office computer's clock is {difference(-behind_ms)} the station's, which is verified, so this would "
            "cover the wrong time. Set the clock that is wrong, and give the command again."
        )
    if verified:
        return 0
    if waited:
        raise InputError(
            f"The station's unverified clock is at least {rough_age(behind_ms)} behind, and the command has waited for "
            "an unknown time, so its times cannot be placed. Give it again while the station is online."
        )
    return 0 if -_SLOWEST_DELIVERY_MS <= behind_ms <= STEP_MS else behind_ms


def difference(behind_ms: int) -> str:
    """Such as "3h behind" or "2d ahead of"."""
    return f"{rough_age(abs(behind_ms))} {'behind' if behind_ms > 0 else 'ahead of'}"
