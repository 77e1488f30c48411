"""The newest readings that the station's clock stamped, kept so that they can be re-dated when it is set."""

from array import array
from collections import deque

_MOST_KEPT = 100_000  # 1 MB: 20 channels a minute for three days, or every 15 minutes for seven weeks
_STRETCHES_KEPT = 4  # a boot may go from 1970 to a saved time, and only then to the true one


class Stretch:
    """Readings stamped between two settings of the clock."""

    def __init__(self) -> None:
        self.times = array("q")
        self.channels = array("H")
        self.behind_ms = 0  # how far their times are behind the clock as it is now set


class Stamps:
    def __init__(self) -> None:
        self.earlier: deque[Stretch] = deque(maxlen=_STRETCHES_KEPT)
        self._current = Stretch()
        self._latest_ms = 0

    def add(self, time_ms: int, channel: int) -> None:
        current = self._current
        if len(current.times) >= _MOST_KEPT:
            del current.times[: _MOST_KEPT // 4], current.channels[: _MOST_KEPT // 4]
        current.times.append(time_ms)
        current.channels.append(channel)
        if time_ms > self._latest_ms:
            self._latest_ms = time_ms

    def runs_ahead(self, time_ms: int) -> bool:
        """Whether the clock as it is now set can have given this stamp."""
        return time_ms <= self._latest_ms

    def clock_set(self, by_ms: int) -> None:
        if self._current.times:
            self.earlier.append(self._current)
        self._current, self._latest_ms = Stretch(), 0
        for stretch in self.earlier:
            stretch.behind_ms += by_ms

    def forget(self) -> None:
        """The readings so far keep their times."""
        self.earlier.clear()
        self._current = Stretch()
