"""A sample's way into the transaction: calibrate, drop repeats, flag, store, derive, and show it to the rules.

A reading that is newer than its channel's last is of the present, and the rules judge it at once. An older one is
late: it is stored and left to `review.py`. Only while a source's clock is known to be wrong are older readings
judged too, as of their arrival. `doubts.py` keeps those that came before that was known.
"""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct, structs

from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.alerts.sensor import ON_ARRIVAL
from station_agent.alerts.sensors import SensorAlerts
from station_agent.clock import SKEW_MS, Clock
from station_agent.languages import Text
from station_agent.quality.channel import status_point
from station_agent.quality.derived.deriver import ChannelReading, Deriver
from station_agent.quality.flags import NotANumber
from station_agent.records import (
    MAINTENANCE,
    SPIKE,
    TIME_GUESSED,
    TIME_UNVERIFIED,
    Reading,
    Sample,
    usable,
)
from station_agent.store import gaps, queries
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, DAY_MS, now_ms
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.doubts import Doubt, Doubts, TakenFor
from station_agent.writer.judging import Judge
from station_agent.writer.rules import Rules
from station_agent.writer.stamps import Stamps


class _Moment(Struct, gc=False):
    """The readings of one time. Sources polled at one round time are derived from together."""

    time_ms: int
    stored: dict[int, float | None]  # what the store already holds for this time, by channel
    device_time: bool
    arrived_ms: int | None = None  # where the source's clock is wrong: the time as of which older readings are judged
    again: bool = False  # its readings were stored earlier, before the clock was known to be wrong
    retained: bool = False
    taken_for: TakenFor | None = None  # of its last sample, if that held a reading that is not of the present
    present: list[ChannelReading] | None = None  # for the deriver, by how each reading was judged
    late: list[ChannelReading] | None = None
    arrived: list[ChannelReading] | None = None


class Pipeline:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        stamps: Stamps,
        channels: dict[str, ChannelState],
        deriver: Deriver,
        sensors: SensorAlerts,
        rules: Rules,
        doubts: Doubts,
        counters: Counter[str],
        complain: Callable[[str, str, Text], None],
    ) -> None:
        self.deriver = deriver
        self._store = store
        self._clock = clock
        self._stamps = stamps
        self._channels = channels
        self._sensors = sensors
        self._judge = Judge(store, channels, sensors)
        self._rules = rules
        self._doubts = doubts
        self._judged_as_late: set[int] = set()  # the times of those, among the doubted samples being judged
        self._counters = counters
        self._complain = complain
        self._now_ms = 0
        self._newest_ms = BEGINNING_MS  # nothing later is stored, so a later time needs no look-up
        self._rewrites = -1  # of the store, when that was last read from it
        self._second_input_of: dict[str, list[ChannelState]] = {}
        for state in channels.values():
            for name in state.sensor.inputs[1:]:
                self._second_input_of.setdefault(name, []).append(state)
        self._fillable: dict[ChannelState, tuple[int, int]] = {}  # derived values that a new input may complete

    def take(self, samples: list[Sample]) -> None:
        self._catch_up()
        wrong_clocks, doubts = self._sensors.wrong_clocks, self._doubts.kept
        newest_ms = {each.source: each.time_ms for each in sorted(samples, key=_time_of)} if wrong_clocks else {}
        moment: _Moment | None = None
        for sample in samples:
            if (
                wrong_clocks
                and sample.device_time
                and not (sample.retained or wrong_clocks.keys().isdisjoint(sample.values))
            ):
                # The newest of a batch is of the present, and the others keep their distance from it.
                arrived_ms = self._now_ms - (newest_ms[sample.source] - sample.time_ms)
                moment = self._take_on_arrival(sample, arrived_ms, moment)
                continue
            if doubts and not doubts.keys().isdisjoint(sample.values):
                moment = self._judge_stand_ins(sample, moment)
            moment = self._take(sample, moment)
            if moment.taken_for and not sample.retained:
                doubt = Doubt(self._now_ms, moment.taken_for, sample)
                self._doubts.add(self._states_of(sample)[0], doubt, len(samples))
        self._finish(moment)

    def judge_doubted(self, state: ChannelState) -> None:
        """Judge what came from a sensor while it was not yet known that its clock is wrong."""
        self._catch_up()
        self._rules.review.advance(late_too=True)  # first, so that what it tells is not told again
        self._judge_again(self._doubts.of_wrong_clock(state))

    def _judge_stand_ins(self, sample: Sample, moment: _Moment | None) -> _Moment | None:
        """Before a sample moves its channels on, judge what came in place of the readings that it follows."""
        for state in self._states_of(sample):
            moves_on = state.name in self._doubts.kept and sample.time_ms > state.last_ms
            if moves_on and (stand_ins := self._doubts.stand_ins(state, sample.time_ms, self._now_ms)):
                self._finish(moment)
                self._judge_again(stand_ins)
                moment = None
        return moment

    def _judge_again(self, doubts: list[Doubt]) -> None:
        self._judged_as_late = {doubt.sample.time_ms for doubt in doubts if doubt.taken_for == "late"}
        for doubt in doubts:
            self._finish(self._take_on_arrival(doubt.sample, doubt.arrived_ms, None, again=True))

    def _catch_up(self) -> None:
        """Take note of readings, corrections and maintenance periods that were written by another way."""
        self._now_ms = now_ms()
        if self._rewrites != self._store.rewrites:
            self._rewrites = self._store.rewrites
            self._newest_ms = max(self._newest_ms, queries.newest_ms(self._store.db) or BEGINNING_MS)
            for state in self._channels.values():
                state.read_amendments()

    def _finish(self, moment: _Moment | None) -> None:
        if moment:
            self._end(moment)
        while self._fillable:
            self._fill(*self._fillable.popitem())

    def _take_on_arrival(self, sample: Sample, arrived_ms: int, moment: _Moment | None, again: bool = False) -> _Moment:
        """Take a sample from a wrong clock. It keeps its own time, unless that clock is stuck."""
        states = self._states_of(sample)
        marks = sample.status | TIME_UNVERIFIED
        for state in states:
            state.sensor.clock.shows(sample.time_ms)
        if any(state.sensor.clock.alive_at_ms == sample.time_ms for state in states):
            for state in states:
                state.sensor.old_ms = sample.time_ms
            return self._take(Sample(sample.source, arrived_ms, sample.values, False, marks), moment)
        if sample.time_ms < self._now_ms - SKEW_MS:
            sample = Sample(sample.source, sample.time_ms, sample.values, True, marks)
        return self._take(sample, moment, arrived_ms, again)

    def _take(
        self, sample: Sample, moment: _Moment | None, arrived_ms: int | None = None, again: bool = False
    ) -> _Moment:
        """Add a sample to `moment` if their times agree, else end that and begin another. Returns the open moment."""
        device_time = sample.device_time
        time_ms = sample.time_ms if device_time else self._free_time(sample)
        if moment and moment.time_ms != time_ms:
            self._end(moment)
            moment = None
        if time_ms > self._newest_ms:
            self._newest_ms, stored = time_ms, {}
        else:
            stored = self._store.values_at(time_ms)
        if moment:
            moment.stored, moment.device_time = stored, device_time
            moment.retained, moment.taken_for = sample.retained, None
            moment.arrived_ms = moment.arrived_ms if arrived_ms is None else arrived_ms
        else:
            moment = _Moment(time_ms, stored, device_time, arrived_ms, again, sample.retained)

        marks = sample.status if device_time or self._clock.verified else sample.status | TIME_UNVERIFIED
        for name, raw in sample.values.items():
            state = self._channels.get(name)
            if state is None:
                continue  # a status word, which is read with its value
            if state.plain and not isinstance(raw, str):
                self._add(state, raw, marks, moment)
                continue
            try:
                value, own_marks = state.flagger.read(raw, sample.values.get(status_point(name)))
            except NotANumber:
                self._complain(
                    sample.source,
                    "bad_values",
                    Text(f"{name} is {raw!r}, not a number", f"{name} 的值为 {raw!r}，不是数字"),
                )
            else:
                self._add(state, value, marks | own_marks, moment)

        if not device_time and sample.status & TIME_UNVERIFIED:
            for state in self._states_of(sample):
                state.sensor.untimed = True
        return moment

    def _add(self, state: ChannelState, value: float | None, status: int, moment: _Moment) -> None:
        """Store one reading, and pass it on. `status` holds its marks, and any flag that it cannot improve on."""
        time_ms = moment.time_ms
        if state.id in moment.stored or not (
            time_ms > state.last_ms or not moment.device_time or self._is_ahead(state, time_ms)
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
        if state.name in self.deriver.inputs:
            moment.present = self._passed_on(moment.present, state, time_ms, value, status)

    def _add_older(self, state: ChannelState, value: float | None, status: int, moment: _Moment) -> None:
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
        if moment.again and time_ms in self._judged_as_late:
            told = [watch for watch in state.watches if watch.has_told(time_ms, self._judged_as_late)]
            listeners = [listener for listener in listeners if listener not in told]
        self._judge.reading(state, moment.arrived_ms, value, status, offset, set_aside, listeners)
        if state.name in self.deriver.inputs:
            moment.arrived = [*(moment.arrived or ()), (state.name, value, status)]

    def _add_late(self, state: ChannelState, value: float | None, status: int, moment: _Moment) -> None:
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
            moment.taken_for = "unjudged" if time_ms < self._now_ms - OLDEST_TOLD_MS else "late"
        if value is None:
            state.missing_ms = max(state.missing_ms, time_ms)
        if state.name in self.deriver.inputs:
            moment.late = self._passed_on(moment.late, state, time_ms, value, status)

    def _store_repeat(self, state: ChannelState, after_ms: int) -> None:
        """Store a held channel's newest repeat, if a late result would otherwise become its latest reading."""
        result, time_ms = state.flagger.last, max(state.last_ms, after_ms + 1)
        moment = _Moment(time_ms, self._store.values_at(time_ms), device_time=True)
        if result is None or result.time_ms > after_ms or state.id in moment.stored:
            return
        status = result.status | (MAINTENANCE if state.amendments(result.time_ms)[1] else 0)
        self._store.add(time_ms, state.id, result.value, status)
        state.flagger.last, state.last_ms = Reading(time_ms, result.value, status), time_ms
        if state.name in self.deriver.inputs:
            self._add_derived(self.deriver.feed(time_ms, [(state.name, result.value, status)], late=True), moment)

    def _write(
        self,
        state: ChannelState,
        value: float | None,
        status: int,
        moment: _Moment,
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

    def _count_again(self, state: ChannelState, value: float | None, status: int, moment: _Moment) -> bool:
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

    def _passed_on(
        self, readings: list[ChannelReading] | None, state: ChannelState, time_ms: int, value: float | None, status: int
    ) -> list[ChannelReading]:
        """Add a reading to those for the deriver, and note the missing values that it may complete."""
        for derived in self._second_input_of.get(state.name, ()):
            if time_ms <= derived.missing_ms and usable(status):
                first_ms, last_ms = self._fillable.get(derived, (time_ms, time_ms))
                self._fillable[derived] = min(first_ms, time_ms), max(last_ms, time_ms)
        readings = readings or []
        readings.append((state.name, value, status))
        return readings

    def _end(self, moment: _Moment) -> None:
        """Derive the moment's other channels, and let the grade rules speak now that all its readings are in."""
        late, present, arrived = moment.late, moment.present, moment.arrived
        if late:
            self._add_derived(self.deriver.feed(moment.time_ms, late, late=True), moment)
        if present:
            self._add_derived(self.deriver.feed(moment.time_ms, present), moment)
        if arrived and moment.arrived_ms is not None:
            self._add_derived(self.deriver.feed(moment.arrived_ms, arrived), moment)
        if self._rules.unsettled:
            self._rules.settle()

    def _add_derived(self, readings: list[ChannelReading], moment: _Moment) -> None:
        for name, value, status in readings:
            state = self._channels[name]
            judged_ms = state.sensor.last_ms
            # A clock that was set back runs over its own readings, and an amount must not be lost to the one there.
            displaced = value and moment.arrived_ms and state.id in moment.stored and state.is_counted
            self._add(state, value, status, self._free_moment(state, moment) if displaced else moment)
            if state.sensor.last_ms != judged_ms:
                state.sensor.lacks = None
                if value is None and not (status & MAINTENANCE or state.amendments(state.sensor.last_ms)[1]):
                    self._sensors.judge_missing(state.sensor, self.deriver.lacked[name])
            if value is None:
                state.missing_ms = max(state.missing_ms, moment.time_ms)

    def _free_moment(self, state: ChannelState, moment: _Moment) -> _Moment:
        time_ms = moment.time_ms
        while state.id in (stored := self._store.values_at(time_ms)):
            time_ms += 1
        self._newest_ms = max(self._newest_ms, time_ms)
        return structs.replace(moment, time_ms=time_ms, stored=stored)

    def _fill(self, derived: ChannelState, inputs_ms: tuple[int, int]) -> None:
        """Work out the values that were missing for want of a second input, which has now come."""
        assert derived.channel.derive
        first = self._channels[derived.channel.derive.inputs[0]]
        until_ms = inputs_ms[1] + derived.channel.derive.max_age.ms
        for reading in gaps.inputs_of_missing(self._store.db, derived.id, first.id, inputs_ms[0], until_ms):
            moment = _Moment(reading.time_ms, self._store.values_at(reading.time_ms), device_time=True)
            for name, value, status in self.deriver.feed(
                reading.time_ms, [(first.name, reading.value, reading.status)], late=True
            ):
                state = self._channels[name]
                if value is not None and moment.stored.get(state.id, 0.0) is None:
                    gaps.remove(self._store, state.id, reading.time_ms)
                    del moment.stored[state.id]
                    if state.last_ms == reading.time_ms:  # it is the present value, and no rule has seen it
                        state.last_ms -= 1
                        state.sensor.lacks = None
                    self._add(state, value, status, moment)

    def _states_of(self, sample: Sample) -> list[ChannelState]:
        return [self._channels[name] for name in sample.values if name in self._channels]

    def _free_time(self, sample: Sample) -> int:
        """The station's stamp, or the next millisecond at which none of the sample's channels has a reading."""
        states = self._states_of(sample)
        time_ms, ids = self._stamps.unreserved(sample.time_ms), [state.id for state in states]
        # In a burst the stamps run a little ahead of the clock. Carry on from there, so that order is kept.
        for state in states:
            if state.last_ms >= time_ms and (
                self._stamps.runs_ahead(state.last_ms)
                or (state.sensor.last_status & TIME_GUESSED and state.last_ms - time_ms < SKEW_MS)  # before a restart
            ):
                time_ms = state.last_ms + 1
        while time_ms <= self._newest_ms and self._store.values_at(time_ms).keys() & ids:
            time_ms += 1
        return time_ms

    def _is_ahead(self, state: ChannelState, time_ms: int) -> bool:
        """Whether the channel's last reading is dated in the future, and this one, which is of now, is the true one."""
        return state.last_ms > self._now_ms + SKEW_MS and abs(time_ms - self._now_ms) <= SKEW_MS


def _amended(state: ChannelState, status: int, moment: _Moment) -> tuple[float, bool, int]:
    """What corrections add to a present reading, whether an operator has set it aside, and its status.

    A wrong clock dates a reading outside the maintenance in which it was made, so the status must then say so.
    """
    if moment.arrived_ms is None:
        return *state.amendments(moment.time_ms), status
    offset, set_aside = state.amendments(moment.arrived_ms)
    return offset, set_aside, status | MAINTENANCE if set_aside else status


def _time_of(sample: Sample) -> int:
    return sample.time_ms
