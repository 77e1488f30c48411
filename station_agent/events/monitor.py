"""A detector that follows a store, in which readings may come late or be revised.

It keeps copies of the detector as it stood at the start of recent blocks. Each pass goes back to the newest copy that
no change has touched, and judges everything from there again. So the order in which readings came makes no difference.
"""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from math import isnan
from typing import NamedTuple

from station_agent.events.detector import MEMORY_MS, Detector, Readings, Record, carries_on
from station_agent.events.episodes import LONGEST_MS, SETTLED_MS, Episode
from station_agent.events.model import Details
from station_agent.events.past import BLOCK_MS
from station_agent.times import BEGINNING_MS, DAY_MS

KNOWN_MS = 7 * DAY_MS  # for so long back, episodes are known
READ_MS = KNOWN_MS + MEMORY_MS
_BLOCKS_KEPT = 3  # of older copies, one a day is kept


class _Checkpoint(NamedTuple):
    start_ms: int
    detector: Detector
    ended: tuple[Episode, ...]


class Monitor:
    def __init__(self, details: Details, alarms_per_month: float, zone: tzinfo) -> None:
        self.details = details
        self.episodes: list[Episode] = []  # oldest first, as of the last pass
        self.judged_ms = BEGINNING_MS  # the time of the last row
        self.heard_ms: dict[str, int] = {}  # by channel: the time of its last usable reading
        self._settings = alarms_per_month, zone
        self._checkpoints: list[_Checkpoint] = []
        self._last_block: tuple[int, Record] | None = None

    def changed_from(self, time_ms: int) -> None:
        while self._checkpoints and self._checkpoints[-1].start_ms > time_ms:
            self._checkpoints.pop()

    def judge(
        self, read: Callable[[int, int], Record], now_ms: int, stop_ms: int, *, read_is_whole: bool = True
    ) -> Iterator[int]:
        """One pass, up to `stop_ms`. After each block it yields the number of readings judged, so that it can pause.

        `read` gives the readings of a span. Unless `read_is_whole`, those of the last pass are added to them.
        """
        self.changed_from(stop_ms - 1)  # the clock may have been set back
        scored_from_ms = now_ms - KNOWN_MS - LONGEST_MS - SETTLED_MS
        start_ms, detector = (now_ms - READ_MS) // DAY_MS * DAY_MS, None
        ended: tuple[Episode, ...] = ()
        if self._checkpoints and self._checkpoints[-1].start_ms >= start_ms:
            start_ms, detector, ended = self._checkpoints[-1]
            detector = detector.copy()
        still_open: list[Episode] = []
        for block_ms in range(start_ms, stop_ms, BLOCK_MS):
            record = read(block_ms, min(block_ms + BLOCK_MS, stop_ms))
            if not read_is_whole and self._last_block and self._last_block[0] == block_ms:
                record = {name: _joined(self._last_block[1][name], each) for name, each in record.items()}
            if not (firsts := [each.times[0] for each in record.values() if each.times]):
                continue
            rate, zone = self._settings
            detector = detector or Detector(self.details, rate, carries_on=carries_on(self.details, min(firsts), zone))
            self._keep(_Checkpoint(block_ms, detector.copy(), ended), scored_from_ms)
            self._last_block = block_ms, record
            rows = detector.channels.rows(record)
            if block_ms >= scored_from_ms:
                found = detector.score(rows, record).episodes
                still_open = [each for each in found if not each.ending]
                ended = (
                    *(each for each in ended if each.last_ms >= scored_from_ms),
                    *(each for each in found if each.ending),
                )
            self.judged_ms = rows.times[-1] if rows.times else self.judged_ms
            for name, (times, values) in record.items():
                self.heard_ms |= {name: times[-1]} if values and not isnan(values[-1]) else {}
            yield sum(len(each.times) for each in record.values())
        self.episodes = [*ended, *still_open]

    def _keep(self, checkpoint: _Checkpoint, oldest_ms: int) -> None:
        earlier = [each for each in self._checkpoints if oldest_ms <= each.start_ms < checkpoint.start_ms]
        daily = {each.start_ms // DAY_MS: each for each in reversed(earlier[:-_BLOCKS_KEPT])}
        self._checkpoints = [*reversed(daily.values()), *earlier[-_BLOCKS_KEPT:], checkpoint]


def _joined(old: Readings, new: Readings) -> Readings:
    both = dict(zip(*old, strict=True)) | dict(zip(*new, strict=True))
    times = sorted(both)
    return Readings(times, [both[time_ms] for time_ms in times])
