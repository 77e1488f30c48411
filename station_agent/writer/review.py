"""Judging what the rules could not judge as it came: late readings, and those that met a rate window not yet loaded.

The stretches are noted in the commit that stores their readings. Once a backlog pauses, they are read back from the
store in one pass, a slice at a time, and each watch's `Replay` tells what it finds.
"""

from collections.abc import Iterator, Mapping

from station_agent.alerts import cadence
from station_agent.alerts.conditions import Rate
from station_agent.alerts.late import OLDEST_TOLD_MS, LateTeller, Replay, told_around
from station_agent.alerts.watch import Watch
from station_agent.store import queries
from station_agent.store.changes import Span, stop_after
from station_agent.store.store import Store
from station_agent.times import END_OF_TIME_MS, HOUR_MS, now_ms
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.misdated import Misdated
from station_agent.writer.rule_memory import RuleMemory, Spans

SLICE_ROWS = 4000
_SLICES_AT_ONCE = 3  # enough for a small station, which then needs no task
_HURRIED_ADVANCES = 10  # 120,000 rows
_FEW_REPLAYS = 100  # beginning more than these is work enough for one turn
_LONGEST_WAIT_TICKS = 10  # for a backlog to pause
_LONGEST_BACKLOG_TICKS = 600  # then the breaches held back so far are summarised, though more may follow
_JOINED_WITHIN_MS = HOUR_MS
_MOST_SPANS = 50  # of a channel; more are joined into one


class Review:
    def __init__(
        self,
        store: Store,
        channels: Mapping[str, ChannelState],
        memory: RuleMemory,
        misdated: Misdated,
        teller: LateTeller,
    ) -> None:
        self._store = store
        self._channels = channels
        self._memory = memory
        self._misdated = misdated
        self._teller = teller
        self._replays: list[Replay] = []
        self._reopening: list[Watch] = []
        self._reopened: set[Replay] = set()
        self._windows: dict[str, int] = {}  # those being loaded
        self._cursor_ms = 0
        self._noted = False
        self._waited = 0
        self._backlog_ticks = 0
        for name, spans in memory.under_review.items():  # cut off by a kill, or judged while the disk was out
            for span in spans:
                _add_span(memory.late, name, *span)
        memory.under_review.clear()

    @property
    def busy(self) -> bool:
        return bool(self._replays)

    def note(self, state: ChannelState, first_ms: int, last_ms: int) -> None:
        """Readings of this stretch have come late."""
        if state.watches:
            self._noted = True
            _add_span(self._memory.late, state.name, first_ms, last_ms)

    def load_windows(self, state: ChannelState) -> None:
        """Empty the channel's rate windows, to be filled from the store. Until then they can fire but not resolve."""
        for watch in state.watches:
            if isinstance(watch.condition, Rate) and watch.trigger.rule.within and state.times:
                watch.condition.lows.clear()
                watch.condition.recall(self._misdated.of(watch))
                watch.condition.whole_from_ms = state.last_ms + watch.trigger.rule.within.ms
                self._memory.short_windows.setdefault(state.name, state.last_ms)
                self._windows.pop(state.name, None)

    def hurry_windows(self) -> None:
        """Fill the windows now. A reading that is judged as of its arrival cannot be judged again from the store."""
        for _ in range(_HURRIED_ADVANCES):
            if self._memory.short_windows and not self._store.in_memory:
                self.advance(late_too=False)

    def reopen(self, watch: Watch) -> None:
        """Have a changed rule judge the present reading."""
        self._reopening.append(watch)

    def tick(self) -> None:
        """Once a second: begin when late readings pause or have come for long enough, and summarise when they end."""
        self._waited = self._waited + 1 if self._memory.late else 0
        noted, self._noted = self._noted, False
        self.advance(late_too=not noted or self._waited >= _LONGEST_WAIT_TICKS)
        self._backlog_ticks = self._backlog_ticks + 1 if noted or self._memory.late or self.busy else 0
        if not 0 < self._backlog_ticks < _LONGEST_BACKLOG_TICKS:
            self._teller.summarise()

    def advance(self, *, late_too: bool) -> None:
        """Begin a pass if none is under way, and do its next few slices."""
        if not self._replays:
            self._begin(late_too)
        for _ in range(_SLICES_AT_ONCE if len(self._replays) <= _FEW_REPLAYS else 0):
            self.step()

    def step(self) -> None:
        """Read one slice, and conclude the replays that have got far enough."""
        if not self._replays:
            return
        db = self._store.db
        start_ms = max(self._cursor_ms, min(replay.read_from_ms for replay in self._replays))
        self._cursor_ms = stop_ms = stop_after(db, start_ms, END_OF_TIME_MS, SLICE_ROWS)
        readers: dict[int, tuple[int, list[Replay]]] = {}
        for replay in self._replays:
            if replay.read_from_ms < stop_ms:
                state = self._channels[replay.watch.channel]
                replay.expect(self._misdated.of(replay.watch))
                readers.setdefault(state.id, (state.last_ms, []))[1].append(replay)
        for time_ms, number, value, status, _ in queries.in_span(db, Span(start_ms, stop_ms, tuple(readers))):
            last_ms, replays = readers[number]
            for replay in replays if time_ms <= last_ms else ():
                if time_ms >= replay.read_from_ms and not replay.done:
                    replay.see(time_ms, value, status)
        self._replays = [replay for replay in self._replays if not self._concluded(replay, stop_ms)]
        if not self._replays:
            self._end()

    def _concluded(self, replay: Replay, stop_ms: int) -> bool:
        state = self._channels[replay.watch.channel]
        at_present = state.last_ms < stop_ms and not replay.done
        if not (at_present or replay.done or replay.is_past_news()):
            return False
        if at_present:
            replay.hold_until(state.last_ms)
        # A watch that judges by the time of arrival is not at the point where the stored readings end.
        in_step = max(state.sensor.last_ms, self._misdated.held_until_ms(replay.watch)) <= state.last_ms
        replay.conclude(
            self._teller,
            at_present=at_present and in_step,
            whole=not self._store.in_memory,
            as_late=replay not in self._reopened,
        )
        if at_present and not self._store.in_memory:
            replay.hand_over_window()
        return True

    def _begin(self, late_too: bool) -> None:
        memory, self._cursor_ms = self._memory, -END_OF_TIME_MS
        for name in list(memory.late) if late_too else ():
            self._waited = 0
            for first_ms, last_ms in memory.late.pop(name):
                if name in self._channels:
                    _add_span(memory.under_review, name, first_ms, last_ms)
                    self._replays += self._of_late(self._channels[name], first_ms, last_ms)
        if not self._store.in_memory:  # which holds too few readings to fill a window
            self._windows = dict(memory.short_windows)
            for name, since_ms in self._windows.items():
                if state := self._channels.get(name):
                    rates = [watch for watch in state.watches if isinstance(watch.condition, Rate)]
                    self._replays += self._replays_of(state, rates, since_ms + 1, END_OF_TIME_MS)
        while self._reopening:
            state = self._channels[(watch := self._reopening.pop()).channel]
            reopened = list(self._replays_of(state, [watch], state.last_ms, state.last_ms)) if state.times else []
            self._reopened.update(reopened)
            self._replays[:0] = reopened
        if not self._replays:
            self._end()

    def _of_late(self, state: ChannelState, first_ms: int, last_ms: int) -> Iterator[Replay]:
        oldest_ms = now_ms() - OLDEST_TOLD_MS
        if last_ms >= oldest_ms:
            yield from self._replays_of(state, state.watches, max(first_ms, oldest_ms), last_ms, oldest_ms)
        elif any(
            (within := watch.trigger.rule.within) and last_ms + within.ms >= state.last_ms for watch in state.watches
        ):
            self.load_windows(state)  # too old to tell, yet a rate is still measured from it

    def _replays_of(
        self, state: ChannelState, watches: list[Watch], first_ms: int, last_ms: int, oldest_ms: int = -END_OF_TIME_MS
    ) -> Iterator[Replay]:
        """A replay for each watch. It begins early enough to learn the pace, and to see a whole hold or told breach."""
        starts: dict[tuple[int, int], int] = {}
        for watch in watches:
            rule = watch.trigger.rule
            before_ms, count = key = first_ms - rule.hold.ms, rule.samples + cadence.TIMES_KEPT
            if key not in starts:
                earlier = queries.latest(self._store.db, state.id, count, before_ms=before_ms, since_ms=oldest_ms)
                starts[key] = earlier[0].time_ms if earlier else before_ms
            from_ms = starts[key]
            for told in reversed(told_around(watch, from_ms, from_ms) if last_ms != END_OF_TIME_MS else []):
                if told.channel == state.name and told.first_ms < from_ms <= told.at_ms:
                    from_ms = told.first_ms
            yield Replay(
                watch, (first_ms, last_ms), max(from_ms, oldest_ms), state.sensor.expected_ms, held=bool(state.held_by)
            )

    def _end(self) -> None:
        if not self._store.in_memory:  # else they are judged again with all the readings, once the disk is back
            self._memory.under_review.clear()
        for name in self._windows:
            del self._memory.short_windows[name]
        self._windows, self._reopened = {}, set()


def _add_span(spans_by_channel: Spans, channel: str, first_ms: int, last_ms: int) -> None:
    spans = spans_by_channel.setdefault(channel, [])
    for at in reversed(range(len(spans))):
        if spans[at][0] - _JOINED_WITHIN_MS <= last_ms and first_ms <= spans[at][1] + _JOINED_WITHIN_MS:
            other = spans.pop(at)
            first_ms, last_ms = min(first_ms, other[0]), max(last_ms, other[1])
    spans.append((first_ms, last_ms))
    if len(spans) > _MOST_SPANS:
        spans[:] = [(min(first for first, _ in spans), max(last for _, last in spans))]
