"""What rate windows and holds need of the readings that a wrong clock dated elsewhere in the store.

They are kept by the time of their arrival, as of which they were judged. Of those that come within a hundredth of the
window, only the one from which the move is largest is kept, so that a clock can stay wrong for a year.

A clock that is only hours behind soon passes its channel's newest reading. Its readings are then judged by their own
times, so holds and windows move back to those, and forward again when the clock is put right.
"""

from collections.abc import Mapping

from station_agent.alerts.conditions import Rate
from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.alerts.sensor import ON_ARRIVAL
from station_agent.alerts.watch import Watch
from station_agent.clock import SKEW_MS
from station_agent.records import MAINTENANCE, TIME_GUESSED, TIME_UNVERIFIED, usable
from station_agent.times import BEGINNING_MS, monotonic_ms
from station_agent.writer.channel_state import ChannelState

Point = tuple[int, float]  # a time and a value

_STEPS = 100  # of a window
_MOST_KEPT = 2 * _STEPS


class Misdated:
    def __init__(
        self, kept: dict[str, list[Point]], holds: dict[str, int], channels: Mapping[str, ChannelState]
    ) -> None:
        """The writer saves `kept` and `holds`.

        `kept` has raw values by channel, direction and window. `holds` has, by channel, the arrival of the last reading
        after which a hold was running.
        """
        self._kept = kept
        self._holds = holds
        self._channels = channels
        self._windows = {
            _key(watch): (state, watch.condition)
            for state in channels.values()
            for watch in state.watches
            if isinstance(watch.condition, Rate)
        }
        self._watches_by_root: dict[str, list[Watch]] = {}  # by the measured channel whose clock dates their readings
        for state in channels.values():
            root = state
            while root.sensor.inputs:
                root = channels[root.sensor.inputs[0]]
            self._watches_by_root.setdefault(root.name, []).extend(state.watches)
        for key in kept.keys() - self._windows.keys():
            del kept[key]
        for name in holds.keys() - channels.keys():
            del holds[name]

    def add(self, state: ChannelState, arrived_ms: int, value: float | None, status: int) -> None:
        if not usable(status) or status & (MAINTENANCE | TIME_GUESSED):
            return
        if any(watch.trigger.key in watch.trigger.holds for watch in state.watches):
            self._holds[state.name] = arrived_ms
        for key, (its_state, _) in self._windows.items():
            if its_state is state:
                self._keep(key, arrived_ms, value or 0.0)

    def follow_clock(self, state: ChannelState, time_ms: int, arrived_ms: int, now_ms: int) -> None:
        """Before a wrong clock's reading is taken, keep the rules' earlier readings at their true distance from it."""
        if time_ms <= state.last_ms:
            return
        lag_ms = _lag_made_up_ms(state, time_ms, now_ms)
        for watch in self._watches_by_root.get(state.name, ()):
            if lag_ms:
                watch.clock_set(lag_ms)
                self._keep_window(watch, after_ms=state.last_ms)
            elif time_ms <= watch.newest_ms < arrived_ms:
                watch.clock_set(time_ms - arrived_ms)

    def forget_stale(self, now_ms: int) -> None:
        """Forget what no late reading can need, and what a window drops when its channel's times go back."""
        for key, points in list(self._kept.items()):
            state, rate = self._windows[key]
            if state.sensor.new_ms is not None:
                _drop_from(points, state.sensor.new_ms)
            if not points or points[-1][0] + rate.within.ms < now_ms - OLDEST_TOLD_MS:
                del self._kept[key]
        for name in [name for name in self._holds if self._channels[name].sensor.new_ms not in (None, ON_ARRIVAL)]:
            del self._holds[name]

    def held_until_ms(self, watch: Watch) -> int:
        """The arrival of the last misdated reading in the watch's running hold."""
        is_running = watch.trigger.key in watch.trigger.holds
        return self._holds.get(watch.channel, BEGINNING_MS) if is_running else BEGINNING_MS

    def of(self, watch: Watch) -> list[Point]:
        """Those of a watch's window, corrected and in order."""
        state, found = self._channels[watch.channel], []
        for time_ms, value in self._kept.get(_key(watch), ()) if self._kept else ():
            offset, set_aside = state.amendments(time_ms)
            if not set_aside:
                found.append((time_ms, round(value + offset, 9)))
        return found

    def _keep(self, key: str, time_ms: int, value: float) -> None:
        points, rate = self._kept.setdefault(key, []), self._windows[key][1]
        step_ms = max(1, rate.within.ms // _STEPS)
        _drop_from(points, time_ms)
        if len(points) > 1 and points[-2][0] // step_ms == points[-1][0] // step_ms:
            del points[-1 if rate.sign * points[-1][1] > rate.sign * points[-2][1] else -2]
        points.append((time_ms, value))
        del points[:-_MOST_KEPT]

    def _keep_window(self, watch: Watch, after_ms: int) -> None:
        """Keep the part of a window that has been moved to where the store has no readings."""
        state, rate = self._channels[watch.channel], watch.condition
        if isinstance(rate, Rate):
            for time_ms, low in rate.lows:
                if time_ms > after_ms:
                    self._keep(_key(watch), time_ms, rate.sign * low - state.amendments(time_ms)[0])


def _lag_made_up_ms(state: ChannelState, time_ms: int, now_ms: int) -> int:
    """How far the clock was behind, if its readings were judged by their own times and it has now jumped to ours."""
    sensor, run = state.sensor, state.sensor.clock.run
    by_own_time = sensor.last_ms == state.last_ms and sensor.last_status & TIME_UNVERIFIED
    if not (run and by_own_time and sensor.clock.fault == "behind" and time_ms >= now_ms - SKEW_MS):
        return 0
    lag_ms, jump_ms = now_ms - (monotonic_ms() - run.heard_ms) - run.said_ms, time_ms - state.last_ms
    # A backlog that catches up makes no jump.
    return min(lag_ms, jump_ms - 1) if jump_ms > max(state.gap_ms(), lag_ms - SKEW_MS) else 0


def _key(watch: Watch) -> str:
    """It leaves out the rule's name and limit, so that a change of those loses nothing."""
    rate = watch.condition
    return f"{watch.channel}\n{rate.sign}\n{rate.within.ms}" if isinstance(rate, Rate) else ""


def _drop_from(points: list[Point], time_ms: int) -> None:
    while points and points[-1][0] >= time_ms:
        points.pop()
