"""The newest readings that the station's clock stamped since it was last set, kept so that they can be re-dated."""

from array import array

_MOST_KEPT = 100_000  # 1 MB: 20 channels a minute for three days, or every 15 minutes for seven weeks


class Stamps:
    def __init__(self) -> None:
        self._times = array("q")
        self._channels = array("H")
        self._latest_ms = 0

    def add(self, time_ms: int, channel: int) -> None:
        if len(self._times) >= _MOST_KEPT:
            del self._times[: _MOST_KEPT // 4], self._channels[: _MOST_KEPT // 4]
        self._times.append(time_ms)
        self._channels.append(channel)
        if time_ms > self._latest_ms:
            self._latest_ms = time_ms

    def runs_ahead(self, time_ms: int) -> bool:
        """Whether the clock as it is now set can have given this stamp."""
        return time_ms <= self._latest_ms

    def take(self) -> tuple["array[int]", "array[int]"]:
        """Times and channels. The record starts again, as the clock has."""
        taken = self._times, self._channels
        self._times, self._channels, self._latest_ms = array("q"), array("H"), 0
        return taken
