"""Showing a channel's present reading to all that judge it: the alerts about its sensor, its grades and its rules."""

from collections.abc import Mapping

from station_agent.alerts.sensors import SensorAlerts
from station_agent.records import FLAG_BITS, GOOD, MAINTENANCE, TIME_GUESSED, WORST_USABLE, Reading, usable
from station_agent.store import queries
from station_agent.store.store import Store
from station_agent.writer.channel_state import ChannelState, Listener


class Judge:
    def __init__(self, store: Store, channels: Mapping[str, ChannelState], sensors: SensorAlerts) -> None:
        self._store = store
        self._sensors = sensors
        self._held_with: dict[str, list[ChannelState]] = {}  # by held channel: the channels that are derived from it
        for state in channels.values():
            if state.held_by not in (None, state.name):
                self._held_with.setdefault(state.held_by or "", []).append(state)

    def reading(
        self,
        state: ChannelState,
        time_ms: int,
        value: float | None,
        status: int,
        offset: float,
        set_aside: bool,
        listeners: list[Listener],
    ) -> None:
        """Judge a raw value, to which corrections add `offset`. Grades and rules see it only if it is usable."""
        sensor = state.sensor
        sensor.last_ms, sensor.last_status = time_ms, status
        if (listeners or status != GOOD or sensor.failing) and not (set_aside or status & MAINTENANCE):
            flag = status & FLAG_BITS
            if flag > WORST_USABLE or sensor.failing:
                self._sensors.judge(sensor, time_ms, value, flag)
            if flag <= WORST_USABLE:
                corrected = round((value or 0) + offset, 9) if offset else value or 0.0
                for listener in listeners:
                    listener.see(time_ms, corrected, status)
        if status == GOOD or not status & TIME_GUESSED:  # the first test is the quicker
            state.times.append(time_ms)

    def repeat(self, state: ChannelState, time_ms: int, value: float | None, status: int) -> bool:
        """If a held channel's analyser is only saying its last result again, let that result stand and return True.

        A repeat is not stored and is no new sample. It keeps the result fresh, and lets a hold time run.
        """
        flagger = state.flagger
        if not flagger.repeats(time_ms, value, status):
            return False
        result, counts = flagger.last, flagger.repeat_counts(time_ms, status)
        assert result
        self._let_stand(state, time_ms, result, counts)
        if result.status & FLAG_BITS > WORST_USABLE and not (status & MAINTENANCE or state.amendments(time_ms)[1]):
            # If it failed during maintenance, nobody has been told yet.
            self._sensors.judge(state.sensor, time_ms, value, result.status & FLAG_BITS)
        for derived in self._held_with.get(state.name, ()):
            for last in queries.latest(self._store.db, derived.id, 1, before_ms=result.time_ms + 1, raw=True):
                derived.last_ms, derived.sensor.new_ms = max(derived.last_ms, state.last_ms), state.sensor.new_ms
                set_aside = derived.amendments(last.time_ms)[1] or derived.amendments(time_ms)[1]
                self._let_stand(derived, time_ms, last, counts and usable(last.status) and not set_aside)
        return True

    def _let_stand(self, state: ChannelState, time_ms: int, result: Reading, counts: bool) -> None:
        """`counts`: the result is usable, and neither it nor this repeat falls in maintenance."""
        sensor, flag = state.sensor, result.status & FLAG_BITS
        sensor.last_ms, sensor.last_status = time_ms, result.status
        if counts:
            sensor.lacks = None
            state.flagger.checker.stood_until(time_ms)
            if sensor.failing:
                self._sensors.judge(sensor, time_ms, result.value, flag)
            corrected = round((result.value or 0) + state.amendments(time_ms)[0], 9)
            for listener in state.listeners:
                listener.see(time_ms, corrected, result.status, True)
        elif flag <= WORST_USABLE:
            sensor.last_status |= MAINTENANCE
