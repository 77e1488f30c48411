"""One reading's way into the transaction: drop a repeat, flag it, store it, and show it to the rules.

A reading that is newer than its channel's last is of the present, and the rules judge it at once. An older one is
late: it is stored and left to `review.py`. Only while a source's clock is known to be wrong are older readings
judged too, as of their arrival.
"""

from collections import Counter

from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.alerts.sensor import ON_ARRIVAL
from station_agent.alerts.sensors import SensorAlerts
from station_agent.quality.derived.deriver import Deriver
from station_agent.records import (
    MAINTENANCE,
    SPIKE,
    Reading,
)
from station_agent.store import queries
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, DAY_MS
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.derived_values import DerivedValues
from station_agent.writer.judging import Judge
from station_agent.writer.rules import Rules
from station_agent.writer.stamps import Stamps
from station_agent.writer.timeline import Moment, Timeline


class Recorder:
    def __init__(
        self,
        store: Store,
        stamps: Stamps,
        timeline: Timeline,
        channels: dict[str, ChannelState],
        deriver: Deriver,
        sensors: SensorAlerts,
        rules: Rules,
        counters: Counter[str],
    ) -> None:
        self.derived = DerivedValues(store, timeline, channels, deriver, sensors, self.add)
        self.judged_as_late: set[int] = set()  # the times of those, among the doubted samples being judged
        self._store = store
        self._stamps = stamps
        self._timeline = timeline
        self._inputs = deriver.inputs
        self._judge = Judge(store, channels, sensors)
        self._rules = rules
        self._counters = counters

    def add(self, state: ChannelState, value: float | None, status: int, moment: Moment) -> None:
        """Store one reading, and pass it on. `status` holds its marks, and any flag that it cannot improve on."""
        time_ms = moment.time_ms
        if state.id in moment.stored or not (
            time_ms > state.last_ms or not moment.device_time or self._timeline.is_ahead(state, time_ms)
        ):
            self._add_older(state, value, status, moment)
            return
        state.last_ms = time_ms
        state.sensor.new_ms = time_ms if moment.device_time else ON_ARRIVAL
        offset, set_aside = 0.0, False
        if time_ms < state.amended_until_ms:
            offset, set_aside, status = _amended(state, status, moment)
        if state.channel.held and self._judge.repeat(state, time_ms, value, status):
            return
        status = self._write(state, value, status, moment, set_aside)
        self._judge.reading(state, time_ms, value, status, offset, set_aside, state.listeners)
        if state.name in self._inputs:
            moment.present = self.derived.passed_on(moment.present, state, time_ms, value, status)

    def _add_older(self, state: ChannelState, value: float | None, status: int, moment: Moment) -> None:
        """A reading that does not move its channel on: a repeat, a conflict, a late one, or one with a wrong time."""
        time_ms, sensor = moment.time_ms, state.sensor
        if moment.device_time and not (moment.retained or sensor.inputs):
            sensor.old_ms = max(time_ms, sensor.old_ms or BEGINNING_MS)
        is_stored = state.id in moment.stored
        if is_stored and not moment.again:
            differs = self._count_again(state, value, status, moment)
            # A clock that was put back runs over its own readings, so an equal value can be a new one.
            if moment.arrived_ms is None or not (differs or sensor.clock.has_advanced or sensor.inputs):
                return
        if moment.arrived_ms is None:
            self._add_late(state, value, status, moment)
            return
        sensor.new_ms = ON_ARRIVAL
        offset, set_aside, status = _amended(state, status, moment)
        if state.channel.held and self._judge.repeat(state, moment.arrived_ms, value, status):
            return
        if is_stored:
            status = state.flagger.flag(time_ms, value, status, set_aside)[0]
        else:
            status = self._write(state, value, status, moment, set_aside)
        listeners = state.listeners
        if moment.again and time_ms in self.judged_as_late:
            told = [watch for watch in state.watches if watch.has_told(time_ms, self.judged_as_late)]
            listeners = [listener for listener in listeners if listener not in told]
        self._judge.reading(state, moment.arrived_ms, value, status, offset, set_aside, listeners)
        self._rules.misdated.add(state, moment.arrived_ms, value, status)
        if state.name in self._inputs:
            moment.arrived = [*(moment.arrived or ()), (state.name, value, status)]

    def _add_late(self, state: ChannelState, value: float | None, status: int, moment: Moment) -> None:
        time_ms = moment.time_ms
        if state.channel.held:
            before = queries.latest(self._store.db, state.id, 1, before_ms=time_ms, since_ms=time_ms - DAY_MS, raw=True)
            if before and state.flagger.repeats(time_ms, value, status, before[0]):
                self._rules.review.note(state, time_ms, time_ms)  # it may complete a hold time
                return
            self._store_repeat(state, after_ms=time_ms)
        status = self._write(state, value, status, moment, state.amendments(time_ms)[1], late=True)
        self._rules.review.note(state, time_ms, time_ms)
        if moment.taken_for != "unjudged":
            moment.taken_for = "unjudged" if time_ms < self._timeline.now_ms - OLDEST_TOLD_MS else "late"
        if value is None:
            state.missing_ms = max(state.missing_ms, time_ms)
        if state.name in self._inputs:
            moment.late = self.derived.passed_on(moment.late, state, time_ms, value, status)

    def _store_repeat(self, state: ChannelState, after_ms: int) -> None:
        """Store a held channel's newest repeat, if a late result would otherwise become its latest reading."""
        result, time_ms = state.flagger.last, max(state.last_ms, after_ms + 1)
        moment = self._timeline.at(time_ms)
        if result is None or result.time_ms > after_ms or state.id in moment.stored:
            return
        status = result.status | (MAINTENANCE if state.amendments(result.time_ms)[1] else 0)
        self._store.add(time_ms, state.id, result.value, status)
        state.flagger.last, state.last_ms = Reading(time_ms, result.value, status), time_ms
        if state.name in self._inputs:
            moment.late = [(state.name, result.value, status)]
            self.derived.derive(moment)

    def _write(
        self,
        state: ChannelState,
        value: float | None,
        status: int,
        moment: Moment,
        set_aside: bool,
        late: bool = False,
    ) -> int:
        """Flag a reading and add it to the transaction. Returns its status."""
        status, spike_ms = state.flagger.flag(moment.time_ms, value, status, set_aside, late)
        if spike_ms is not None:
            self._store.mark_suspect(spike_ms, state.id, SPIKE)
        self._store.add(moment.time_ms, state.id, value, status)
        if not moment.device_time:
            self._stamps.add(moment.time_ms, state.id)
        return status

    def _count_again(self, state: ChannelState, value: float | None, status: int, moment: Moment) -> bool:
        """The same time again is a duplicate or, if it differs, a conflict, which is kept beside the first."""
        time_ms, differs = moment.time_ms, moment.stored[state.id] != value
        kept = differs and self._store.keep_conflict(
            state.id, Reading(time_ms, value, state.flagger.of_conflict(value, status))
        )
        self._counters["conflicts" if kept else "duplicates"] += 1
        clock = state.sensor.clock
        if differs and not moment.retained and (time_ms in (state.last_ms, clock.said_ms) or clock.fault == "stuck"):
            clock.alive_at_ms = time_ms
        is_news = differs or clock.alive_at_ms == time_ms  # a stuck clock's sensor may come back to the first value
        moment.taken_for = "unjudged" if is_news else moment.taken_for or "duplicate"
        return differs


def _amended(state: ChannelState, status: int, moment: Moment) -> tuple[float, bool, int]:
    """What corrections add to a present reading, whether an operator has set it aside, and its status.

    A wrong clock dates a reading outside the maintenance in which it was made, so the status must then say so.
    """
    if moment.arrived_ms is None:
        return *state.amendments(moment.time_ms), status
    offset, set_aside = state.amendments(moment.arrived_ms)
    return offset, set_aside, status | MAINTENANCE if set_aside else status
