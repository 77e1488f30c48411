"""Adding the values that are derived from a moment's readings, and those that a late input completes."""

from collections.abc import Callable

from station_agent.alerts.sensors import SensorAlerts
from station_agent.quality.derived.deriver import ChannelReading, Deriver
from station_agent.records import (
    MAINTENANCE,
    usable,
)
from station_agent.store import gaps
from station_agent.store.store import Store
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.timeline import Moment, Timeline


class DerivedValues:
    def __init__(
        self,
        store: Store,
        timeline: Timeline,
        channels: dict[str, ChannelState],
        deriver: Deriver,
        sensors: SensorAlerts,
        add: Callable[[ChannelState, float | None, int, Moment], None],
    ) -> None:
        """`add` takes a derived value the way of any other reading."""
        self.deriver = deriver
        self._store = store
        self._timeline = timeline
        self._channels = channels
        self._sensors = sensors
        self._add = add
        self._second_input_of: dict[str, list[ChannelState]] = {}
        for state in channels.values():
            for name in state.sensor.inputs[1:]:
                self._second_input_of.setdefault(name, []).append(state)
        self._fillable: dict[ChannelState, tuple[int, int]] = {}  # derived values that a new input may complete

    def passed_on(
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

    def derive(self, moment: Moment) -> None:
        """Add the moment's other channels, now that all its readings are in."""
        late, present, arrived = moment.late, moment.present, moment.arrived
        if late:
            self._add_derived(self.deriver.feed(moment.time_ms, late, late=True), moment)
        if present:
            self._add_derived(self.deriver.feed(moment.time_ms, present), moment)
        if arrived and moment.arrived_ms is not None:
            self._add_derived(self.deriver.feed(moment.arrived_ms, arrived), moment)

    def fill_gaps(self) -> None:
        while self._fillable:
            self._fill(*self._fillable.popitem())

    def _add_derived(self, readings: list[ChannelReading], moment: Moment) -> None:
        for name, value, status in readings:
            state = self._channels[name]
            judged_ms = state.sensor.last_ms
            # A clock that was set back runs over its own readings, and an amount must not be lost to the one there.
            displaced = value and moment.arrived_ms and state.id in moment.stored and state.is_counted
            self._add(state, value, status, self._timeline.free_moment(state, moment) if displaced else moment)
            if state.sensor.last_ms != judged_ms:
                state.sensor.lacks = None
                if value is None and not (status & MAINTENANCE or state.amendments(state.sensor.last_ms)[1]):
                    self._sensors.judge_missing(state.sensor, self.deriver.lacked[name])
            if value is None:
                state.missing_ms = max(state.missing_ms, moment.time_ms)

    def _fill(self, derived: ChannelState, inputs_ms: tuple[int, int]) -> None:
        """Work out the values that were missing for want of a second input, which has now come."""
        assert derived.channel.derive
        first = self._channels[derived.channel.derive.inputs[0]]
        until_ms = inputs_ms[1] + derived.channel.derive.max_age.ms
        for reading in gaps.inputs_of_missing(self._store.db, derived.id, first.id, inputs_ms[0], until_ms):
            moment = self._timeline.at(reading.time_ms)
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
