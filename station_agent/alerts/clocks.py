"""Telling a sensor's wrong clock from its backlog.

Both bring readings that are not of the present. A backlog's times race ahead or run backwards, and present readings
come with it or after it. A wrong clock's times stand still or keep step with ours, for as long as it stays wrong.
"""

from typing import Literal, NamedTuple

Fault = Literal["stuck", "behind", "unusable"]

_EVIDENCE_SHARE = 0.3  # of the silence limit: how long such messages must have kept coming
_RECENT_SHARE = 0.6  # and how lately the last one must have come
_FASTEST_CLOCK = 1.5  # times that advance faster than this, against ours, are a backlog's
_JITTER_MS = 2000
# This many messages that no rule can judge, in step with our clock for this long, prove a reset before any silence.
_RESET_MESSAGES, _RESET_MS = 3, 30_000


class Run(NamedTuple):
    """Messages in a row that were not of the present: the own time and the arrival of the first, and of the last."""

    first_said_ms: int
    first_heard_ms: int
    said_ms: int
    heard_ms: int
    too_old: int = 0  # how many of them were too old to be told as late

    @property
    def shows_a_reset(self) -> bool:
        advance_ms, passed_ms = self.said_ms - self.first_said_ms, self.heard_ms - self.first_heard_ms
        in_step = passed_ms / _FASTEST_CLOCK <= advance_ms <= passed_ms * _FASTEST_CLOCK
        return in_step and self.too_old >= _RESET_MESSAGES and passed_ms >= _RESET_MS

    def heard_later(self, by_ms: int) -> "Run":
        """The same run, with its arrivals on a clock that reads this much more."""
        return self._replace(first_heard_ms=self.first_heard_ms + by_ms, heard_ms=self.heard_ms + by_ms)


class SensorClock:
    """The evidence on whether one channel's own times are right. `now_ms` is on the monotonic clock."""

    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.run: Run | None = None
        self.alive_at_ms: int | None = None  # a time that has come with more than one value
        self.has_advanced = False  # while it is wrong: whether its last time was later than any before
        self._furthest_ms: int | None = None
        self._untimed = 0

    @property
    def said_ms(self) -> int | None:
        """The last time of its own that was not of the present."""
        return self.run.said_ms if self.run else None

    @property
    def heard_ms(self) -> int | None:
        """When that came."""
        return self.run.heard_ms if self.run else None

    def shows(self, said_ms: int) -> None:
        """Take note of a message's time while the clock is known to be wrong."""
        if self._furthest_ms is None:
            self._furthest_ms = said_ms if self.run is None else self.run.said_ms
        self.has_advanced = said_ms > self._furthest_ms
        self._furthest_ms = max(said_ms, self._furthest_ms)

    def is_right(self) -> None:
        """A reading of the present has come."""
        self.fault = self.run = self._furthest_ms = None
        self._untimed, self.has_advanced = 0, False

    def is_old(self, said_ms: int, now_ms: int, limit_ms: float, *, too_old_to_tell: bool) -> None:
        """The newest of the readings that have just come is not of the present. It joins the run, or begins one.

        Times that race ahead, or that resume after a silence, are a backlog's. But readings that are
        `too_old_to_tell` as late leave the rules deaf, so they join the run at any pace.
        """
        run, joins = self.run, False
        if run:
            advance_ms, passed_ms = said_ms - run.first_said_ms, now_ms - run.first_heard_ms
            in_step = advance_ms <= _FASTEST_CLOCK * passed_ms + _JITTER_MS and now_ms - run.heard_ms <= limit_ms
            joins = advance_ms == 0 or (advance_ms > 0 and (in_step or too_old_to_tell))
        if not (run and joins):
            run = Run(said_ms, now_ms, said_ms, now_ms)
        self.run = run._replace(said_ms=said_ms, heard_ms=now_ms, too_old=run.too_old + (1 if too_old_to_tell else 0))

    def is_untimed(self) -> None:
        """A reading has come whose time was absent or impossible."""
        self._untimed += 1

    def diagnosis(self, now_ms: int, limit_ms: float, *, overdue: bool, untimed_for_ms: float) -> Fault | None:
        """What is wrong with the clock, if that is now clear. `overdue`: no reading of the present has come in time."""
        if self._untimed > 2 and untimed_for_ms > limit_ms:
            return "unusable"
        run = self.run
        if run and run.shows_a_reset:
            return "behind"
        if not overdue or run is None:
            return None
        kept_coming = run.heard_ms - run.first_heard_ms >= _EVIDENCE_SHARE * limit_ms
        if not kept_coming or now_ms - run.heard_ms > _RECENT_SHARE * limit_ms:
            return None
        return "stuck" if run.said_ms == run.first_said_ms else "behind"
