"""One channel's sensor: how fresh its data are, and whether it works."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from station_agent.alerts import cadence
from station_agent.alerts.clocks import Fault, Run, SensorClock
from station_agent.alerts.conditions import Subject
from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.clock import SKEW_MS
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS

ON_ARRIVAL = END_OF_TIME_MS  # in place of the time of a reading that is of the present whatever it is dated
_BACKLOG_SPEED = 4  # times that advance this much faster than ours belong to one delivery, and teach no pace
_PRESENT_SHARE = 0.55  # of the silence limit: a reading that is older than this on arrival is not of the present


class Saved(NamedTuple):
    """What the store does not show of a sensor. Times are on the wall clock."""

    watched_ms: int  # when it was first expected to send
    fresh_ms: int  # when it was last known to be fresh
    lag_ms: int  # how far its clock was behind ours, within what two good clocks may differ by
    arrivals_ms: tuple[int, ...] = ()  # while they are too few to give a pace
    run: Run | None = None  # the evidence so far that its clock is wrong


class Sensor:
    """What is known of one channel's sensor.

    Silence is timed on the monotonic clock (`now_ms`), so that setting the station's clock (`wall_ms`) neither hides
    nor makes one. `new_ms`, `old_ms` and `last_ms` are the times of readings.
    """

    def __init__(
        self,
        name: str,
        subject: Subject,
        *,
        source: str | None,
        inputs: tuple[str, ...],
        model: str | None,
        held: bool,
        expected_ms: int | None,
    ) -> None:
        self.name = name
        self.subject = subject
        self.source = source
        self.inputs = inputs  # of a derived channel
        self.model = model  # of a soft sensor
        self.held = held
        self.expected_ms = expected_ms
        self.clock = SensorClock()
        # What has come since the last look. The pipeline sets these for every reading, so they are plain attributes.
        self.new_ms: int | None = None  # the own time of the newest reading that moved the channel on
        self.old_ms: int | None = None  # of the newest that did not: late, repeated, or from a wrong clock
        self.untimed = False
        self.failing = False
        self.last_ms = BEGINNING_MS  # the time at which its present reading was judged, and that reading's status
        self.last_status = 0
        self.lacks: tuple[str, ...] | None = None  # while a derived value is missing: the inputs that it lacked
        self.lacking_since_ms: int | None = None
        self.fresh_ms = self.excused_ms = BEGINNING_MS  # silence is counted from the later of the two
        self.limit_ms = cadence.stale_after_ms(expected_ms, ())
        self._arrivals: deque[int] = deque(maxlen=cadence.TIMES_KEPT)
        self._moved: tuple[int, int] | None = None  # the last `new_ms`, and when it came
        self._lag_ms = 0
        self._timed_ms = 0

    def carry_on(
        self, saved: Saved | None, pace_ms: int | None, fault: Fault | None, wall_ms: int, now_ms: int
    ) -> None:
        """Take up what was known before a restart."""
        saved = saved or Saved(wall_ms, BEGINNING_MS, 0)
        self.excused_ms = now_ms - max(0, wall_ms - saved.watched_ms)
        self.fresh_ms = now_ms - max(0, wall_ms - saved.fresh_ms)
        self._lag_ms, self._timed_ms, self.clock.fault = saved.lag_ms, now_ms, fault
        # `fault` is saved with each commit, and `saved` seldom. A proof with no fault is of a clock since put right.
        if saved.run and (fault or not saved.run.shows_a_reset):
            self.clock.run = saved.run.heard_later(now_ms - wall_ms)
        self._arrivals.extend(now_ms - wall_ms + each for each in saved.arrivals_ms if each <= wall_ms and not pace_ms)
        if pace_ms:
            self._arrivals.extend(range(now_ms - 3 * pace_ms, now_ms + 1, pace_ms))
            self.limit_ms = cadence.stale_after_ms(self.expected_ms, self._arrivals)

    def heard(self, time_ms: int) -> None:
        """Take note of a reading that its source delivered by another way than the pipeline."""
        self.new_ms = max(time_ms, self.new_ms or BEGINNING_MS)

    def take_over(self, before: "Sensor") -> None:
        """Keep what the same channel had heard before a reload, or before a change of store."""
        self.new_ms, self.old_ms, self._moved = before.new_ms, before.old_ms, before._moved
        self.lacks = before.lacks if self.inputs == before.inputs else None
        before.clock.fault, self.clock = self.clock.fault, before.clock

    def recall(self, times_ms: Iterable[int], wall_ms: int, now_ms: int) -> None:
        """Take note of the times of the newest stored readings."""
        times = list(times_ms)
        if times:
            self.fresh_ms = max(self.fresh_ms, now_ms - max(0, wall_ms - times[-1] - self._lag_ms))
        if self.pace_ms is None:
            self.limit_ms = max(self.limit_ms, cadence.stale_after_ms(self.expected_ms, times))

    def saved(self, wall_ms: int, now_ms: int) -> Saved:
        to_wall_ms, run = wall_ms - now_ms, self.clock.run
        return Saved(
            self.excused_ms + to_wall_ms,
            max(BEGINNING_MS, self.fresh_ms + to_wall_ms),
            self._lag_ms,
            () if self.pace_ms else tuple(each + to_wall_ms for each in self._arrivals),
            run and run.heard_later(to_wall_ms),
        )

    @property
    def pace_ms(self) -> int | None:
        """The usual time between arrivals, once it has been learnt."""
        learnt = len(self._arrivals) > 3 and not self.expected_ms
        return round(cadence.usual_interval_ms(self._arrivals) or 0) if learnt else None

    def look(self, wall_ms: int, now_ms: int, *, on_arrival: bool) -> bool:
        """Take in what has come since the last look, and say whether any of it moved the channel on.

        `on_arrival`: its clock, or that of its first input, is known to be wrong.
        """
        new_ms, old_ms, self.new_ms, self.old_ms = self.new_ms, self.old_ms, None, None
        if self.untimed:
            self.clock.is_untimed()
        elif new_ms is not None:
            self._timed_ms = now_ms
        if new_ms is not None:
            self.fresh_ms = self._fresh_with(new_ms, wall_ms, now_ms, on_arrival)
            if not self.expected_ms:
                self._learn_pace(new_ms, now_ms)
        own_ms = None if new_ms == ON_ARRIVAL else new_ms
        if own_ms is not None and wall_ms - own_ms <= SKEW_MS + _PRESENT_SHARE * self.limit_ms:
            self._lag_ms = min(max(0, wall_ms - own_ms), SKEW_MS) // 1000 * 1000
            self.clock.is_right()
        elif (said_ms := old_ms if own_ms is None else own_ms) is not None:
            too_old = own_ms is None and wall_ms - said_ms > OLDEST_TOLD_MS
            self.clock.is_old(said_ms, now_ms, self.limit_ms, too_old_to_tell=too_old)
        elif new_ms is not None and not self.untimed:  # the source has no times of its own any more
            self.clock.is_right()
        self.untimed = False
        return new_ms is not None

    def diagnose(self, now_ms: int) -> Fault | None:
        overdue = self.quiet_ms(now_ms) > self.limit_ms
        return self.clock.diagnosis(now_ms, self.limit_ms, overdue=overdue, untimed_for_ms=now_ms - self._timed_ms)

    def is_fresh(self, wall_ms: int, now_ms: int, *, on_arrival: bool) -> bool:
        """Whether its newest reading is recent, by that reading's own time."""
        fresh_ms = self.fresh_ms if self.new_ms is None else self._fresh_with(self.new_ms, wall_ms, now_ms, on_arrival)
        return now_ms - fresh_ms <= self.limit_ms

    def quiet_ms(self, now_ms: int) -> int:
        """How long it has sent nothing fresh. Once its clock is known to be wrong, any message counts."""
        heard_ms = self.clock.heard_ms if self.clock.fault else None
        return now_ms - max(self.fresh_ms, self.excused_ms, BEGINNING_MS if heard_ms is None else heard_ms)

    def _learn_pace(self, new_ms: int, now_ms: int) -> None:
        before, self._moved = self._moved, (new_ms, now_ms)
        if before and new_ms != ON_ARRIVAL and new_ms - before[0] > _BACKLOG_SPEED * (now_ms - before[1]):
            return
        self._arrivals.append(now_ms)
        if len(self._arrivals) > 3:
            self.limit_ms = cadence.stale_after_ms(None, self._arrivals)

    def _fresh_with(self, new_ms: int, wall_ms: int, now_ms: int, on_arrival: bool) -> int:
        return max(self.fresh_ms, now_ms - (0 if on_arrival else max(0, wall_ms - new_ms - SKEW_MS)))
