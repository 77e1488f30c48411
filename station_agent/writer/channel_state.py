"""One channel's running state, rebuilt from the store at each start."""

from collections import deque
from typing import Protocol

from station_agent.alerts import cadence
from station_agent.alerts.conditions import Subject
from station_agent.alerts.sensor import Sensor
from station_agent.alerts.watch import Watch
from station_agent.clock import present_ends_ms
from station_agent.config.schema import Config
from station_agent.config.spans import possible_span
from station_agent.quality.derived.kinds import Counter, Model
from station_agent.quality.flags import Flagger
from station_agent.records import MAINTENANCE, SET_ASIDE, TIME_GUESSED, Reading
from station_agent.store import queries, recent
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, monotonic_ms, now_ms


class Listener(Protocol):
    def see(self, time_ms: int, value: float, status: int, repeat: bool = False) -> None:
        """Take the channel's next usable reading, corrected. A bare non-detect comes as 0."""


def subject_of(config: Config, name: str) -> Subject:
    channel = config.channels[name]
    return Subject(config.label(name), channel.unit, channel.is_depth, config.station.language)


class ChannelState:
    __slots__ = (
        "_rewrites",
        "_store",
        "amended_until_ms",
        "channel",
        "flagger",
        "held_by",
        "id",
        "last_ms",
        "listeners",
        "missing_ms",
        "name",
        "plain",
        "sensor",
        "times",
        "watches",
    )

    def __init__(self, name: str, number: int, config: Config, store: Store) -> None:
        channel = config.channels[name]
        self.name = name
        self.id = number
        self.channel = channel
        self.held_by = config.held_by(name)
        self.plain = not (channel.calibrated or channel.status)  # a number is then stored as it comes
        self.flagger = Flagger(channel, possible_span(config, name), self._is_set_aside, held=bool(self.held_by))
        self.sensor = Sensor(
            name,
            subject_of(config, name),
            source=channel.source,
            inputs=channel.derive.inputs if channel.derive else (),
            model=channel.derive.model if isinstance(channel.derive, Model) else None,
            held=bool(self.held_by),
            expected_ms=config.expected_ms(name),
        )
        self.watches: list[Watch] = []
        self.listeners: list[Listener] = []  # its grades, and then its watches
        self.last_ms = BEGINNING_MS  # a reading that is not after this is late
        self.missing_ms = BEGINNING_MS  # of a derived channel: no value after this is missing
        self.times: deque[int] = deque(maxlen=cadence.TIMES_KEPT)
        self.amended_until_ms = BEGINNING_MS
        self._store = store
        self._rewrites = 0  # of the store, when the readings were last recalled

    @property
    def is_counted(self) -> bool:
        """Whether each value is the amount that a counter has added since the one before."""
        return isinstance(self.channel.derive, Counter)

    def gap_ms(self) -> float:
        """The pause that restarts a hold. The reading being judged is not yet in `times`, so cannot lengthen it."""
        return cadence.gap_ms(self.sensor.expected_ms, self.times)

    def amendments(self, time_ms: int) -> tuple[float, bool]:
        """What the corrections add to a reading at this time, and whether an operator has set it aside."""
        return queries.amendments(self._store.db, self.id, time_ms) if time_ms < self.amended_until_ms else (0.0, False)

    def read_amendments(self) -> None:
        self.amended_until_ms = queries.amended_until_ms(self._store.db, self.id)

    def recall(self, before: "ChannelState | None" = None) -> list[Reading]:
        """Carry on from the stored readings, without judging them again. Returns the last few, uncorrected.

        `before` is the channel's state until a reload. If its checks still hold, they need not read their history.
        """
        self.read_amendments()
        self.flagger = flagger = Flagger(self.channel, self.flagger.span, self._is_set_aside, held=bool(self.held_by))
        db, self._rewrites = self._store.db, self._store.rewrites
        if before and self._checks_like(before):
            flagger.checker = before.flagger.checker
            stored = recent.for_checks(db, self.id, cadence.TIMES_KEPT, 0, present_ends_ms())
        else:
            count, span_ms = flagger.checker.history
            stored = recent.for_checks(db, self.id, max(count, cadence.TIMES_KEPT), span_ms, present_ends_ms())
            for reading in stored:
                flagger.recall(reading)
        if self.held_by:  # only its next repeat can show for how long the last result has stood
            flagger.checker.forget_flatness()
        stored = stored[-cadence.TIMES_KEPT :]
        self.times.clear()
        self.times.extend(reading.time_ms for reading in stored if not reading.status & TIME_GUESSED)
        self.sensor.recall([reading.time_ms for reading in stored], now_ms(), monotonic_ms())
        if stored:
            self._carry_on_from(stored[-1])
        return stored

    def _checks_like(self, before: "ChannelState") -> bool:
        """Whether the same checks have seen the very readings that are stored, and no held repeats besides."""
        same_readings = before._store is self._store and self._store.rewritten.get(self.id, 0) <= before._rewrites
        same_checks = (before.channel, before.flagger.span) == (self.channel, self.flagger.span)
        return same_readings and same_checks and not (self.held_by or before.held_by)

    def _carry_on_from(self, last: Reading) -> None:
        sensor = self.sensor
        if last.time_ms > self.last_ms or not self.held_by:  # a held channel's repeats are newer than its rows
            self.last_ms = last.time_ms
        self.missing_ms = self.last_ms
        if last.time_ms > sensor.last_ms:
            sensor.last_ms, sensor.last_status = last.time_ms, last.status
            if self._is_set_aside(last.time_ms):  # a rule stays blind after that only if the result is held
                sensor.last_status = MAINTENANCE if self.held_by else last.status & ~SET_ASIDE

    def _is_set_aside(self, time_ms: int) -> bool:
        return self.amendments(time_ms)[1]
