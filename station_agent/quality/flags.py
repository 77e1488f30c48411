"""Every decision about one channel's readings: their values, qualifiers and flags, and which only repeat a result.

Live, watched, imported and probed readings all come through a `Flagger`, so they all get the same answer.
"""

from collections.abc import Callable

from station_agent.files.values import read_limit
from station_agent.quality.channel import Channel
from station_agent.quality.qartod import Checker
from station_agent.records import (
    FAIL,
    FLAG_BITS,
    GOOD,
    MAINTENANCE,
    MISSING,
    NOT_DETECTED,
    NOT_EVALUATED,
    QUALIFIER_BITS,
    SUSPECT,
    TIME_GUESSED,
    RawValue,
    Reading,
    usable,
)
from station_agent.times import DAY_MS

Span = tuple[float, float]
Flagged = tuple[int, int | None]  # a reading's status, and the time of the reading before if that was a spike

_NO_NEIGHBOUR = QUALIFIER_BITS | TIME_GUESSED  # a limit is not the water's value, and a guess is not its time


class NotANumber(ValueError):
    """A sensor sent text that is neither a number nor a limit."""


class Flagger:
    """Give it a channel's readings in time order. After a restart, let it `recall` the stored ones."""

    __slots__ = ("_channel", "_held", "_late", "_set_aside", "checker", "last", "span")

    def __init__(
        self,
        channel: Channel,
        span: Span | None,
        set_aside: Callable[[int], bool] = lambda _: False,
        *,
        held: bool = False,
    ) -> None:
        """A value outside `span` has failed. `set_aside` says whether an operator has disowned a time's reading.

        `held`: the channel is derived from a held one, so each of its values stands until the next too.
        """
        self.span = span
        self.checker = Checker(channel.checks, span, totals=channel.aggregate == "sum")
        self.last: Reading | None = None  # of a held channel: the result that its analyser may repeat
        self._channel = channel
        self._held = held or channel.held
        self._set_aside = set_aside
        self._late: Checker | None = None

    def read(self, raw: RawValue, status_word: RawValue = None) -> tuple[float | None, int]:
        """The calibrated value of what a sensor sent, and its qualifier and the instrument's marks as status bits."""
        channel, marks = self._channel, 0
        if isinstance(raw, str):
            if (limit := read_limit(raw)) is None:
                raise NotANumber(raw)
            raw, marks = limit
        return channel.calibrate(raw), marks | (channel.status.marks(status_word) if channel.status else 0)

    def repeats(self, time_ms: int, value: float | None, status: int, last: Reading | None = None) -> bool:
        """Whether a held channel's analyser is only saying its last result again, which is then not stored.

        A usable result that has stood for a day is stored again. `last` is for a late reading: the one before it.
        """
        last = last or self.last
        if last is None or (last.value, last.status & QUALIFIER_BITS) != (value, status & QUALIFIER_BITS):
            return False
        if _out_of_service(status) and not _out_of_service(last.status):
            return False
        return time_ms - last.time_ms < DAY_MS or not self._is_the_water_s(last)

    def repeat_counts(self, time_ms: int, status: int) -> bool:
        """Whether a repeat shows what the water is like. A calibration's result never does, however long it is held."""
        in_service = not (_out_of_service(status) or self._set_aside(time_ms))
        return in_service and self.last is not None and self._is_the_water_s(self.last)

    def flag(
        self, time_ms: int, value: float | None, status: int, set_aside: bool = False, late: bool = False
    ) -> Flagged:
        """Add a reading's flag to its status, which holds its marks and any flag that it cannot improve on.

        `late` readings, which are older than the newest, are checked against each other and leave the rest alone.
        """
        if not (status or set_aside or late or self._held):  # nearly every reading
            return self.checker.check(time_ms, value)
        checker = self._late_checker() if late else self.checker
        floor = status & FLAG_BITS
        spike_ms = None
        if set_aside or status & MAINTENANCE:
            flag = self.by_spans(value, status)
            flag = flag if flag > SUSPECT else NOT_EVALUATED
        elif status & _NO_NEIGHBOUR:
            flag = self.by_spans(value, status)
        else:
            if self._held and not late:
                checker.stood_until(time_ms - 1)
            flag, spike_ms = checker.check(time_ms, None if floor == FAIL else value)
        if floor >= SUSPECT:
            flag = FAIL if floor == FAIL else max(flag, floor)
        status += flag - floor
        if self._held and not late:
            self.last = Reading(time_ms, value, status)
        return status, spike_ms

    def by_spans(self, value: float | None, status: int) -> int:
        """The flag that a reading gets without its neighbours."""
        if status & FLAG_BITS == FAIL:
            return FAIL
        if value is None:
            return GOOD if status & QUALIFIER_BITS == NOT_DETECTED else MISSING
        if self.span and not self.span[0] <= value <= self.span[1]:
            return FAIL
        return GOOD if self.checker.is_usual(value) else SUSPECT

    def of_conflict(self, value: float | None, status: int) -> int:
        """The status of a second figure for a time, which is kept beside the first and is not checked."""
        flag = self.by_spans(value, status)
        return status & ~FLAG_BITS | (flag if flag > SUSPECT else NOT_EVALUATED)

    def recall(self, stored: Reading) -> Flagged:
        """Take note of a stored reading, so that the next is judged as if nothing had come between."""
        instrument_failed = stored.status & FLAG_BITS == FAIL
        marks = stored.status & (_NO_NEIGHBOUR | MAINTENANCE) | (FAIL if instrument_failed else 0)
        return self.flag(stored.time_ms, stored.value, marks, self._set_aside(stored.time_ms))

    def _late_checker(self) -> Checker:
        if self._late is None:
            self._late = self.checker.fresh_copy()
        return self._late

    def _is_the_water_s(self, result: Reading) -> bool:
        return usable(result.status) and not self._set_aside(result.time_ms)


def _out_of_service(status: int) -> bool:
    return bool(status & MAINTENANCE) or status & FLAG_BITS == FAIL
