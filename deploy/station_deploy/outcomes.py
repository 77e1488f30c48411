"""Whether a command that a station has run did all that was asked."""

import re

from station_agent.remote.office_time import difference
from station_agent.remote.protocol import LONGEST_OUTCOME, Outcome
from station_agent.times import MINUTE_MS
from station_deploy.health import instant_ms

# A station that does not send `not_taken` gives its counts only in words, at the end of the message.
_COUNTS = re.compile(r"Readings: [\d,]+ added, [\d,]+ duplicate, ([\d,]+) conflicting, ([\d,]+) rejected")


def unallowed_clock_error(outcome: Outcome, sent_ms: int, answered_ms: int) -> str | None:
    """What to tell the user about a station that has taken a maintenance's times as they were, on a wrong clock."""
    station_ms = instant_ms(outcome.time)
    if outcome.clock_behind_ms is not None or station_ms is None:
        return None
    behind_ms = min(max(station_ms, sent_ms), answered_ms) - station_ms
    if abs(behind_ms) <= MINUTE_MS:
        return None
    return (
        f"Its clock is {difference(behind_ms)} this computer's, and its version cannot allow for that: the period is "
        "at the wrong time for the readings that it stamps."
    )


def shortfall(outcome: Outcome) -> str | None:
    """What to tell the user about a `send` that left readings out. None for any other outcome."""
    if outcome.action != "send":
        return None
    if outcome.not_taken is not None:
        return outcome.message if outcome.not_taken else None
    if counts := _COUNTS.findall(outcome.message):
        return None if counts[-1] == ("0", "0") else outcome.message
    if len(outcome.message) == LONGEST_OUTCOME:
        return f"Its account is cut off before the counts, so some readings may not have been taken. {outcome.message}"
    return None
