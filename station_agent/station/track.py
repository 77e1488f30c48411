"""One channel's running state, rebuilt from the store at each start."""

import sqlite3
from collections import deque

from station_agent.alerts import cadence
from station_agent.alerts.channel_rules import ChannelWatch
from station_agent.clock import present_ends_ms
from station_agent.config.schema import Config
from station_agent.quality.qartod import Checker
from station_agent.records import MAINTENANCE, Reading, usable
from station_agent.store import queries
from station_agent.times import BEGINNING_MS

MOST_PRIMING_READINGS = 5000


class Track:
    __slots__ = (
        "amended_until_ms",
        "channel",
        "checker",
        "expected_ms",
        "failing",
        "heard",
        "id",
        "label",
        "last",
        "last_ms",
        "name",
        "plain",
        "times",
        "watches",
    )

    def __init__(self, name: str, number: int, config: Config) -> None:
        channel = config.channels[name]
        self.name = name
        self.id = number
        self.channel = channel
        self.label = config.label(name)
        self.expected_ms = config.expected_ms(name)
        self.plain = not (channel.calibrated or channel.held or channel.status)
        self.watches: list[ChannelWatch] = []
        self.last_ms = BEGINNING_MS  # of the last reading that the rules saw
        self.last: Reading | None = None  # a held channel's last stored reading
        self.times: deque[int] = deque(maxlen=cadence.TIMES_KEPT)
        self.amended_until_ms = BEGINNING_MS
        self.heard = False  # since the silence watch last looked
        self.failing = False

    def gap_ms(self) -> float:
        """The reading being judged has not been added to `times` yet, so a gap does not lengthen the limit."""
        return cadence.gap_ms(self.expected_ms, self.times)

    def prime(self, db: sqlite3.Connection) -> None:
        """Carry on from the stored readings, without judging them again."""
        channel = self.channel
        self.checker = Checker(channel.checks, channel.valid, totals=channel.aggregate == "sum")
        self.times.clear()
        count, span_ms = self.checker.history
        recent = self._recent(db, max(count, cadence.TIMES_KEPT), span_ms, raw=True)
        if not recent:
            return
        for reading in recent:
            if not reading.status & MAINTENANCE:
                self.checker.check(reading.time_ms, reading.value)
        self.last, self.last_ms = recent[-1], recent[-1].time_ms
        self.times.extend(reading.time_ms for reading in recent)
        for watch in self.watches:
            within = watch.trigger.rule.within
            readings = self._recent(db, cadence.TIMES_KEPT, within.ms if within else 0, raw=False)
            watch.prime(
                [(each.time_ms, each.value) for each in readings if usable(each.status) and each.value is not None]
            )

    def _recent(self, db: sqlite3.Connection, count: int, span_ms: int, *, raw: bool) -> list[Reading]:
        """At least `count` readings, reaching `span_ms` back. A plan for the days ahead is not recent."""
        before_ms = present_ends_ms()
        recent = queries.latest(db, self.id, count, before_ms=before_ms, raw=raw)
        if recent and recent[-1].time_ms - recent[0].time_ms < span_ms and len(recent) == count:
            since_ms = recent[-1].time_ms - span_ms
            return queries.latest(db, self.id, MOST_PRIMING_READINGS, before_ms=before_ms, since_ms=since_ms, raw=raw)
        return recent
