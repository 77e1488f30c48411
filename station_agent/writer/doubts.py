"""Samples that were taken for old news, kept until it is clear whether a wrong clock dated them.

If one did, they were of the present, and the rules judge them as of their arrival. It shows in one of two ways: the
clock is found to be wrong, or it comes right again and they turn out to have filled the places of the missing readings.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from station_agent.alerts import cadence
from station_agent.records import Sample
from station_agent.times import BEGINNING_MS, SECOND_MS
from station_agent.writer.channel_state import ChannelState

# What a sample was taken for. No rule has seen one that is "unjudged": it is a conflict, or too old to be told.
TakenFor = Literal["duplicate", "late", "unjudged"]

_MOST_KEPT = 200  # of a channel
_LONGEST_TRICKLE = 20  # samples in one turn. More are a backlog, whose late readings are judged among each other


class Doubt(Struct, array_like=True):
    arrived_ms: int
    taken_for: TakenFor
    sample: Sample

    @property
    def lag_ms(self) -> int:
        return self.arrived_ms - self.sample.time_ms


class Doubts:
    def __init__(self, kept: dict[str, list[Doubt]], channels: Mapping[str, ChannelState]) -> None:
        """The writer saves `kept`, which is by each sample's first channel."""
        self.kept = kept
        for name in kept.keys() - channels.keys():
            del kept[name]

    def add(self, state: ChannelState, doubt: Doubt, samples_in_turn: int) -> None:
        if doubt.taken_for == "unjudged" or samples_in_turn <= _LONGEST_TRICKLE:
            doubts = self.kept.setdefault(state.name, [])
            doubts.append(doubt)
            del doubts[:-_MOST_KEPT]

    def of_wrong_clock(self, state: ChannelState) -> list[Doubt]:
        """End the doubts of a channel whose clock has proved wrong. Returns those that were of the present.

        A late reading or a duplicate was, if it lags as the clock does. Any other is true old news.
        """
        doubts, clock = self.kept.pop(state.name, []), state.sensor.clock
        lags_ms = [each.lag_ms for each in doubts if clock.fault == "behind" and each.sample.time_ms == clock.said_ms]
        return [
            each
            for each in doubts
            if each.taken_for == "unjudged" or (lags_ms and abs(each.lag_ms - lags_ms[-1]) <= state.sensor.limit_ms)
        ]

    def stand_ins(self, state: ChannelState, time_ms: int, now_ms: int) -> list[Doubt]:
        """End the doubts of a channel whose next reading is of `time_ms`. Returns those that were of the present.

        They came one at a time, at the channel's pace and up to this reading, in places that no other reading has.
        Their arrivals are put on the sensor's clock, so that they lie between its own readings.
        """
        doubts = self.kept.pop(state.name)
        interval_ms = max(SECOND_MS, state.gap_ms() / cadence.STALE_AFTER)
        found: list[Doubt] = []
        next_ms = now_ms
        while doubts and interval_ms / 2 <= next_ms - doubts[-1].arrived_ms <= interval_ms * 1.5:
            doubt = doubts.pop()
            next_ms, dated_ms = doubt.arrived_ms, doubt.arrived_ms + time_ms - now_ms
            before_ms = doubts[-1].arrived_ms if doubts else BEGINNING_MS
            is_alone = min(next_ms - before_ms, dated_ms - state.last_ms) >= interval_ms / 2
            if is_alone and doubt.taken_for == "unjudged":
                found.append(Doubt(dated_ms, doubt.taken_for, doubt.sample))
        return found[::-1]
