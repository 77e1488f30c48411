"""Which alerts a true timeline of readings must give, worked out from the manual's words and nothing of the agent's.

A timeline is a dict of minute -> value, holding the usable readings of a channel that reports once a minute.
"""

from dataclasses import dataclass

GAP = 2.5  # minutes without a reading that restart a hold


@dataclass
class Breach:
    first: int
    last: int  # its last reading that was not clear
    over: bool = False


@dataclass(frozen=True)
class Rule:
    channel: str
    limit: float
    clear: float | None = None
    hold: int = 0
    within: int | None = None  # then the limit is on the rise in this time

    def measure(self, timeline, minute):
        if self.within is None:
            return timeline[minute]
        earlier = [each for each in timeline if each < minute]
        window = [each for each in earlier if each >= minute - self.within]
        if window:
            return max(0, timeline[minute] - min(timeline[each] for each in window))
        if not earlier:
            return None
        return max(0, timeline[minute] - timeline[max(earlier)]) * self.within / (minute - max(earlier))

    def is_breached(self, timeline, minute):
        return minute in timeline and (self.measure(timeline, minute) or 0) > self.limit

    def breaches(self, timeline):
        found, since, previous = [], None, None
        for minute in sorted(timeline):
            if (value := self.measure(timeline, minute)) is None:
                continue
            if found and not found[-1].over:
                if value <= (self.limit if self.clear is None else self.clear):
                    found[-1].over = True
                else:
                    found[-1].last = minute
            elif value > self.limit:
                since = minute if since is None or minute - previous > GAP else since
                if minute - since >= self.hold:
                    found.append(Breach(since, minute))
                    since = None
            else:
                since = None
            previous = minute
        return found
