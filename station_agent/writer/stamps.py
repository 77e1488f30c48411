"""The newest readings that the station's clock stamped, kept so that they can be re-dated when it is set."""

from array import array
from collections import deque

from station_agent.clock import SKEW_MS, STEP_MS
from station_agent.times import now_ms

_NOW_WITHIN_MS = 30_000  # from typing a command until the writer has it
_MOST_KEPT = 100_000  # 1 MB: 20 channels a minute for three days, or every 15 minutes for seven weeks
_STRETCHES_KEPT = 4  # a boot may go from 1970 to a saved time, and only then to the true one


class StampRun:
    """Readings stamped between two settings of the clock."""

    def __init__(self) -> None:
        self.times = array("q")
        self.channels = array("H")
        self.periods: dict[int, int] = {}  # by id: the start of each maintenance that was begun by this clock
        self.behind_ms = 0  # how far their times are behind the clock as it is now set


class Stamps:
    def __init__(self) -> None:
        self.earlier: deque[StampRun] = deque(maxlen=_STRETCHES_KEPT)
        self._current = StampRun()
        self._latest_ms = 0
        self._reserved = range(0)  # where the stamps of a burst will lie once they are re-dated

    def add(self, time_ms: int, channel: int) -> None:
        current = self._current
        if len(current.times) >= _MOST_KEPT:
            del current.times[: _MOST_KEPT // 4], current.channels[: _MOST_KEPT // 4]
        current.times.append(time_ms)
        current.channels.append(channel)
        if time_ms > self._latest_ms:
            self._latest_ms = time_ms

    def add_period(self, number: int, start_ms: int) -> None:
        """Take note of a maintenance period. If it starts now, its times are this clock's, and will move with it."""
        if abs(start_ms - now_ms()) <= _NOW_WITHIN_MS:
            self._current.periods[number] = start_ms

    def stamped_channels(self) -> set[int]:
        """The channels that the clock has stamped since it was last set."""
        return set(self._current.channels)

    def runs_ahead(self, time_ms: int) -> bool:
        """Whether the clock as it is now set can have given this stamp."""
        return time_ms <= self._latest_ms

    def reserve(self, from_ms: int, until_ms: int) -> None:
        """Keep the times up to `until_ms` for readings being re-dated: a burst's stamps run ahead of the clock."""
        self._reserved = range(from_ms - STEP_MS, until_ms + 1) if from_ms <= until_ms < from_ms + SKEW_MS else range(0)

    def unreserved(self, time_ms: int) -> int:
        return self._reserved.stop if time_ms in self._reserved else time_ms

    def clock_set(self, by_ms: int) -> None:
        if self._current.times or self._current.periods:
            self.earlier.append(self._current)
        self._current, self._latest_ms = StampRun(), 0
        for stretch in self.earlier:
            stretch.behind_ms += by_ms

    def forget(self) -> None:
        """Leave the readings stamped so far where they are, whatever the clock does later."""
        self.earlier.clear()
        self._current = StampRun()
