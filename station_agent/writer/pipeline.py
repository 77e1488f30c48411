"""A turn's samples: each gets its time, is read into values, and goes to `recorder.py` one reading at a time.

A sample from a clock that is known to be wrong is taken as of its arrival. `doubts.py` keeps those that came before
that was known.
"""

from collections import Counter
from collections.abc import Callable

from station_agent.alerts.sensors import SensorAlerts
from station_agent.clock import SKEW_MS, Clock
from station_agent.languages import Text
from station_agent.quality.channel import status_point
from station_agent.quality.derived.deriver import Deriver
from station_agent.quality.flags import NotANumber
from station_agent.records import (
    TIME_UNVERIFIED,
    Sample,
)
from station_agent.store import queries
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, now_ms
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.doubts import Doubt, Doubts
from station_agent.writer.recorder import Recorder
from station_agent.writer.rules import Rules
from station_agent.writer.stamps import Stamps
from station_agent.writer.timeline import Moment, Timeline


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
        self._timeline = Timeline(store, stamps)
        self._recorder = Recorder(store, stamps, self._timeline, channels, deriver, sensors, rules, counters)
        self.derived = self._recorder.derived
        self._store = store
        self._clock = clock
        self._channels = channels
        self._sensors = sensors
        self._rules = rules
        self._doubts = doubts
        self._complain = complain
        self._rewrites = -1  # of the store, when its newest time was last read

    def take(self, samples: list[Sample]) -> None:
        self._catch_up()
        wrong_clocks, doubts = self._sensors.wrong_clocks, self._doubts.kept
        if wrong_clocks and samples:
            self._rules.review.hurry_windows()
        newest_ms = {each.source: each.time_ms for each in sorted(samples, key=_time_of)} if wrong_clocks else {}
        moment: Moment | None = None
        for sample in samples:
            if (
                wrong_clocks
                and sample.device_time
                and not (sample.retained or wrong_clocks.keys().isdisjoint(sample.values))
            ):
                # The newest of a batch is of the present, and the others keep their distance from it.
                arrived_ms = self._timeline.now_ms - (newest_ms[sample.source] - sample.time_ms)
                moment = self._take_on_arrival(sample, arrived_ms, moment)
                continue
            if doubts and not doubts.keys().isdisjoint(sample.values):
                moment = self._judge_stand_ins(sample, moment)
            moment = self._take(sample, moment)
            if moment.taken_for and not sample.retained:
                doubt = Doubt(self._timeline.now_ms, moment.taken_for, sample)
                self._doubts.add(self._states_of(sample)[0], doubt, len(samples))
        self._finish(moment)
        self._rules.misdated.forget_stale(self._timeline.now_ms)

    def judge_doubted(self, state: ChannelState) -> None:
        """Judge what came from a sensor while it was not yet known that its clock is wrong."""
        self._catch_up()
        self._rules.review.advance(late_too=True)  # first, so that what it tells is not told again
        self._judge_again(self._doubts.of_wrong_clock(state))

    def _judge_stand_ins(self, sample: Sample, moment: Moment | None) -> Moment | None:
        """Before a sample moves its channels on, judge what came in place of the readings that it follows."""
        for state in self._states_of(sample):
            moves_on = state.name in self._doubts.kept and sample.time_ms > state.last_ms
            if moves_on and (stand_ins := self._doubts.stand_ins(state, sample.time_ms, self._timeline.now_ms)):
                self._finish(moment)
                self._judge_again(stand_ins)
                moment = None
        return moment

    def _judge_again(self, doubts: list[Doubt]) -> None:
        self._rules.review.hurry_windows()
        self._recorder.judged_as_late = {doubt.sample.time_ms for doubt in doubts if doubt.taken_for == "late"}
        for doubt in doubts:
            self._finish(self._take_on_arrival(doubt.sample, doubt.arrived_ms, None, again=True))

    def _catch_up(self) -> None:
        """Take note of readings, corrections and maintenance periods that were written by another way."""
        self._timeline.now_ms = now_ms()
        if self._rewrites != self._store.rewrites:
            self._rewrites = self._store.rewrites
            self._timeline.newest_ms = max(self._timeline.newest_ms, queries.newest_ms(self._store.db) or BEGINNING_MS)
            for state in self._channels.values():
                state.read_amendments()

    def _finish(self, moment: Moment | None) -> None:
        if moment:
            self.derived.derive(moment)
            self._rules.settle()
        self.derived.fill_gaps()

    def _take_on_arrival(self, sample: Sample, arrived_ms: int, moment: Moment | None, again: bool = False) -> Moment:
        """Take a sample from a wrong clock. It keeps its own time, unless that clock is stuck."""
        states = self._states_of(sample)
        marks = sample.status | TIME_UNVERIFIED
        for state in states:
            state.sensor.clock.shows(sample.time_ms)
        if any(state.sensor.clock.alive_at_ms == sample.time_ms for state in states):
            for state in states:
                state.sensor.old_ms = sample.time_ms
            return self._take(Sample(sample.source, arrived_ms, sample.values, False, marks), moment)
        for state in states:
            self._rules.misdated.follow_clock(state, sample.time_ms, arrived_ms, self._timeline.now_ms)
        if sample.time_ms < self._timeline.now_ms - SKEW_MS:
            sample = Sample(sample.source, sample.time_ms, sample.values, True, marks)
        return self._take(sample, moment, arrived_ms, again)

    def _take(
        self, sample: Sample, moment: Moment | None, arrived_ms: int | None = None, again: bool = False
    ) -> Moment:
        """Add a sample to `moment` if their times agree, else end that and begin another. Returns the open moment."""
        device_time = sample.device_time
        time_ms = sample.time_ms if device_time else self._timeline.free_time(sample.time_ms, self._states_of(sample))
        if moment and moment.time_ms != time_ms:
            if moment.present or moment.late or moment.arrived:
                self.derived.derive(moment)
            if self._rules.unsettled:  # grade rules speak once all the readings of a moment are in
                self._rules.tell_news()
            moment = None
        if time_ms > self._timeline.newest_ms:
            self._timeline.newest_ms, stored = time_ms, {}
        else:
            stored = self._store.values_at(time_ms)
        if moment:
            moment.stored, moment.device_time = stored, device_time
            moment.retained, moment.taken_for = sample.retained, None
            moment.arrived_ms = moment.arrived_ms if arrived_ms is None else arrived_ms
        else:
            moment = Moment(time_ms, stored, device_time, arrived_ms, again, sample.retained)

        recorder = self._recorder
        marks = sample.status if device_time or self._clock.verified else sample.status | TIME_UNVERIFIED
        for name, raw in sample.values.items():
            state = self._channels.get(name)
            if state is None:
                continue  # a status word, which is read with its value
            if state.plain and not isinstance(raw, str):
                recorder.add(state, raw, marks, moment)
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
                recorder.add(state, value, marks | own_marks, moment)

        if not device_time and sample.status & TIME_UNVERIFIED:
            for state in self._states_of(sample):
                state.sensor.untimed = True
        return moment

    def _states_of(self, sample: Sample) -> list[ChannelState]:
        return [self._channels[name] for name in sample.values if name in self._channels]


def _time_of(sample: Sample) -> int:
    return sample.time_ms
