"""The readings of a rate window that the store cannot give back, because a wrong clock dated them elsewhere.

They are kept by the time of their arrival, as of which they were judged. Of those that come within a hundredth of the
window, only the one from which the move is largest is kept, so that a clock can stay wrong for a year.
"""

from collections.abc import Mapping

from station_agent.alerts.conditions import Rate
from station_agent.alerts.late import OLDEST_TOLD_MS
from station_agent.alerts.watch import Watch
from station_agent.records import MAINTENANCE, TIME_GUESSED, usable
from station_agent.writer.channel_state import ChannelState

Point = tuple[int, float]  # a time and a value

_STEPS = 100  # of a window
_MOST_KEPT = 2 * _STEPS


class Misdated:
    def __init__(self, kept: dict[str, list[Point]], channels: Mapping[str, ChannelState]) -> None:
        """The writer saves `kept`, which holds raw values by channel, direction and window."""
        self._kept = kept
        self._channels = channels
        self._windows = {
            _key(watch): (state, watch.condition)
            for state in channels.values()
            for watch in state.watches
            if isinstance(watch.condition, Rate)
        }
        for key in kept.keys() - self._windows.keys():
            del kept[key]

    def add(self, state: ChannelState, arrived_ms: int, value: float | None, status: int) -> None:
        if not usable(status) or status & (MAINTENANCE | TIME_GUESSED):
            return
        for key, (its_state, rate) in self._windows.items():
            if its_state is state:
                points, step_ms = self._kept.setdefault(key, []), max(1, rate.within.ms // _STEPS)
                _drop_from(points, arrived_ms)
                if len(points) > 1 and points[-2][0] // step_ms == points[-1][0] // step_ms:
                    del points[-1 if rate.sign * points[-1][1] > rate.sign * points[-2][1] else -2]
                points.append((arrived_ms, value or 0.0))
                del points[:-_MOST_KEPT]

    def forget_stale(self, now_ms: int) -> None:
        """Forget what no late reading can need, and what a window drops when its channel's times go back."""
        for key, points in list(self._kept.items()):
            state, rate = self._windows[key]
            if state.sensor.new_ms is not None:
                _drop_from(points, state.sensor.new_ms)
            if not points or points[-1][0] + rate.within.ms < now_ms - OLDEST_TOLD_MS:
                del self._kept[key]

    def of(self, watch: Watch) -> list[Point]:
        """Those of a watch's window, corrected and in order."""
        state, found = self._channels[watch.channel], []
        for time_ms, value in self._kept.get(_key(watch), ()) if self._kept else ():
            offset, set_aside = state.amendments(time_ms)
            if not set_aside:
                found.append((time_ms, round(value + offset, 9)))
        return found


def _key(watch: Watch) -> str:
    """It leaves out the rule's name and limit, so that a change of those loses nothing."""
    rate = watch.condition
    return f"{watch.channel}\n{rate.sign}\n{rate.within.ms}" if isinstance(rate, Rate) else ""


def _drop_from(points: list[Point], time_ms: int) -> None:
    while points and points[-1][0] >= time_ms:
        points.pop()
