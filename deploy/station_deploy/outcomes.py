"""Whether a command that a station has run did all that was asked."""

import re

from station_agent.languages import Text
from station_agent.remote.office_time import difference
from station_agent.remote.protocol import LONGEST_OUTCOME, Outcome
from station_agent.times import MINUTE_MS
from station_deploy.health import instant_ms

# A station that does not send `not_taken` gives its counts only in words, at the end of the message.
_COUNTS = re.compile(r"Readings: [\d,]+ added, [\d,]+ duplicate, ([\d,]+) conflicting, ([\d,]+) rejected")

# How the first release refuses what came after it.
_TOO_OLD = {
    "This station-agent does not know the command (Invalid value": Text(
        "Its station-agent is too old for this command, and nothing was changed. Upgrade it.",
        "该站的 station-agent 版本过旧，不支持此操作，未作任何更改。请升级该站程序。",
    ),
    "[channels] cannot be changed from the office": Text(
        "Its station-agent is too old to take channels from the office, and nothing was changed. Upgrade it.",
        "该站的 station-agent 版本过旧，不支持远程修改通道，未作任何更改。请升级该站程序。",
    ),
}


def words_of(outcome: Outcome) -> Text:
    """What the station said, in Chinese too if it gave that."""
    too_old = (text for start, text in _TOO_OLD.items() if outcome.message.startswith(start))
    return next(too_old, Text(outcome.message, outcome.message_zh or outcome.message))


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
