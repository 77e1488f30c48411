"""Marking stored readings as wrong. They stay in the store, and are no longer usable."""

from station_agent.clock import present_ends_ms
from station_agent.commands.request import Request
from station_agent.config.lineage import derived_from, named_channel
from station_agent.errors import InputError
from station_agent.quality.derived.kinds import Counter
from station_agent.store import maintenance, queries
from station_agent.store.maintenance import Period
from station_agent.times import now_ms
from station_agent.writer.station import Station


class Reject(Request, frozen=True):
    """A rejection ends at the present at the latest, so it can never hide readings that are yet to come."""

    channel: str
    start_ms: int
    stop_ms: int | None = None
    note: str = ""

    def run(self, station: Station) -> Period:
        named_channel(station.config, self.channel)
        if not self.note.strip():
            raise InputError('Say why the readings are wrong, for the record: --note "probe was out of the water".')
        if self.stop_ms is not None and self.stop_ms <= self.start_ms:
            raise InputError("The rejection ends before it begins. Check --from and --until.")
        present_ms = self._present_ms(station)
        stop_ms = present_ms if self.stop_ms is None else min(self.stop_ms, present_ms)
        if stop_ms <= self.start_ms:
            raise InputError("Only past readings can be rejected. For a time to come, use `station-agent maintenance`.")
        names = [self.channel, *derived_from(station.config, [self.channel])]
        for period in maintenance.periods(station.store.db, rejected=True):
            if (period.start_ms, period.stop_ms, period.channels) == (self.start_ms, stop_ms, names):
                return period
        stops_ms = {self.channel: stop_ms}
        for name in names[1:]:
            stops_ms[name] = _spoilt_until_ms(station, name, stops_ms, present_ms)
        by_id = {station.ids[name]: each for name, each in stops_ms.items()}
        number = maintenance.add_rejection(station.store, self.start_ms, by_id, self.note)
        return Period(number, self.start_ms, stop_ms, names, self.note)

    def _present_ms(self, station: Station) -> int:
        """Now, or just after the newest reading of a sensor whose clock runs a little ahead."""
        now = now_ms()
        ahead = queries.latest(
            station.store.db, station.ids[self.channel], 1, since_ms=now, before_ms=present_ends_ms()
        )
        return ahead[0].time_ms + 1 if ahead else now


def _spoilt_until_ms(station: Station, name: str, stops_ms: dict[str, int], present_ms: int) -> int:
    """When a derived channel no longer rests on the inputs' rejected readings, which end at `stops_ms`.

    A second input, such as a barometer, serves until its next reading. A counter's total is in the next amount too.
    """
    kind, ends_ms = station.config.channels[name].derive, []
    assert kind
    for source in stops_ms.keys() & kind.inputs:
        stop_ms = stops_ms[source]
        if isinstance(kind, Counter):
            following_ms = queries.next_ms(station.store.db, station.ids[source], stop_ms, present_ms)
            stop_ms = stop_ms if following_ms is None else following_ms + 1
        elif source != kind.inputs[0]:
            stale_ms = min(stop_ms + kind.max_age.ms, present_ms)
            following_ms = queries.next_ms(station.store.db, station.ids[source], stop_ms, stale_ms)
            stop_ms = stale_ms if following_ms is None else following_ms
        ends_ms.append(stop_ms)
    return max(ends_ms)


class UndoRejection(Request, frozen=True):
    id: int

    def run(self, station: Station) -> Period:
        rejections = maintenance.periods(station.store.db, rejected=True)
        period = next((each for each in rejections if each.id == self.id), None)
        if period is None:
            raise InputError(f"There is no rejection {self.id}. `station-agent reject` lists them.")
        maintenance.remove(station.store, period.id)
        return period
