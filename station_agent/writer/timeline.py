"""Where readings go in the record: the moment that they share, and the times that are still free."""

from msgspec import Struct, structs

from station_agent.clock import SKEW_MS
from station_agent.quality.derived.deriver import ChannelReading
from station_agent.records import (
    TIME_GUESSED,
)
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.doubts import TakenFor
from station_agent.writer.stamps import Stamps


class Moment(Struct, gc=False):
    """The readings of one time. Sources polled at one round time are derived from together."""

    time_ms: int
    stored: dict[int, float | None]  # what the store already holds for this time, by channel
    device_time: bool
    arrived_ms: int | None = None  # where the source's clock is wrong: the time as of which older readings are judged
    again: bool = False  # its readings were stored earlier, before the clock was known to be wrong
    retained: bool = False
    taken_for: TakenFor | None = None  # of its last sample, if that held a reading that is not of the present
    present: list[ChannelReading] | None = None  # for the deriver, by how each reading was judged
    late: list[ChannelReading] | None = None
    arrived: list[ChannelReading] | None = None


class Timeline:
    def __init__(self, store: Store, stamps: Stamps) -> None:
        self.now_ms = 0  # of the turn
        self.newest_ms = BEGINNING_MS  # nothing later is stored, so a later time needs no look-up
        self._store = store
        self._stamps = stamps

    def at(self, time_ms: int) -> Moment:
        return Moment(time_ms, self._store.values_at(time_ms), device_time=True)

    def free_time(self, stamp_ms: int, states: list[ChannelState]) -> int:
        """The station's stamp, or the next millisecond at which none of these channels has a reading."""
        time_ms, ids = self._stamps.unreserved(stamp_ms), [state.id for state in states]
        # In a burst the stamps run a little ahead of the clock. Carry on from there, so that order is kept.
        for state in states:
            if state.last_ms >= time_ms and (
                self._stamps.runs_ahead(state.last_ms)
                or (state.sensor.last_status & TIME_GUESSED and state.last_ms - time_ms < SKEW_MS)  # before a restart
            ):
                time_ms = state.last_ms + 1
        while time_ms <= self.newest_ms and self._store.values_at(time_ms).keys() & ids:
            time_ms += 1
        return time_ms

    def free_moment(self, state: ChannelState, moment: Moment) -> Moment:
        """The same moment, at the next millisecond at which the channel has no reading."""
        time_ms = moment.time_ms
        while state.id in (stored := self._store.values_at(time_ms)):
            time_ms += 1
        self.newest_ms = max(self.newest_ms, time_ms)
        return structs.replace(moment, time_ms=time_ms, stored=stored)

    def is_ahead(self, state: ChannelState, time_ms: int) -> bool:
        """Whether the channel's last reading is dated in the future, and this one, which is of now, is the true one."""
        return state.last_ms > self.now_ms + SKEW_MS and abs(time_ms - self.now_ms) <= SKEW_MS
