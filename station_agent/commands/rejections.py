"""Marking stored readings as wrong. They stay in the store, and are no longer usable."""

from station_agent.clock import present_ends_ms
from station_agent.commands.edit_numbers import next_number
from station_agent.commands.request import Request
from station_agent.config.lineage import derived_from, named_channel
from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.quality.derived.kinds import Counter
from station_agent.store import edit_log, maintenance, queries
from station_agent.store.changes import PRUNED_MS
from station_agent.store.edit_log import LogEntry, Origin
from station_agent.store.maintenance import Period
from station_agent.times import HOUR_MS, now_ms
from station_agent.writer.station import Station


class Reject(Request, frozen=True):
    """A rejection ends at the present at the latest, so it can never hide readings that are yet to come."""

    channel: str
    start_ms: int
    stop_ms: int | None = None
    note: str = ""
    origin: Origin = Origin()

    def run(self, station: Station) -> Period:
        named_channel(station.config, self.channel)
        present_ms = self._present_ms(station)
        stop_ms = rejection_end_ms(self.start_ms, self.stop_ms, self.note, present_ms)
        period = self._reject(station, stop_ms, present_ms)
        edit_log.add(station.store, _entry(period, self.note), self.origin)
        return period

    def _reject(self, station: Station, stop_ms: int, present_ms: int) -> Period:
        names = [self.channel, *derived_from(station.config, [self.channel])]
        for period in maintenance.periods(station.store.db, rejected=True):
            if (period.start_ms, period.stop_ms, period.channels) == (self.start_ms, stop_ms, names):
                return period
        stops_ms = {self.channel: stop_ms}
        for name in names[1:]:
            stops_ms[name] = _spoilt_until_ms(station, name, stops_ms, present_ms)
        by_id = {station.ids[name]: each for name, each in stops_ms.items()}
        number = next_number(station, "maintenance")
        maintenance.add_rejection(station.store, self.start_ms, by_id, self.note, number)
        return Period(number, self.start_ms, stop_ms, names, self.note)

    def _present_ms(self, station: Station) -> int:
        """Now, or just after the newest reading of a sensor whose clock runs a little ahead."""
        now = now_ms()
        ahead = queries.latest(
            station.store.db, station.ids[self.channel], 1, since_ms=now, before_ms=present_ends_ms()
        )
        return ahead[0].time_ms + 1 if ahead else now


def rejection_end_ms(start_ms: int, stop_ms: int | None, note: str, present_ms: int) -> int:
    """When a rejection that is given at `present_ms` ends. Raises InputError for one that makes no sense."""
    if not note.strip():
        raise InputError('Say why the readings are wrong, for the record: --note "probe was out of the water".')
    if stop_ms is not None and stop_ms <= start_ms:
        raise InputError("The rejection ends before it begins. Check --from and --until.")
    if present_ms <= start_ms:
        raise InputError(
            Text(
                "Only past readings can be rejected. For a time to come, use `maintenance`.",
                "只能剔除过去的读数。将来的时段请设为维护。",
            )
        )
    return present_ms if stop_ms is None else min(stop_ms, present_ms)


def _entry(period: Period, note: str, *, undoes: bool = False) -> LogEntry:
    return LogEntry("rejection", period.id, period.channels[0], period.start_ms, period.stop_ms, note, undoes)


def _spoilt_until_ms(station: Station, name: str, stops_ms: dict[str, int], present_ms: int) -> int:
    """When a derived channel no longer rests on the inputs' rejected readings, which end at `stops_ms`.

    A second input, such as a barometer, serves until its next reading. A counter's total is in the next amount too.
    """
    kind, ends_ms = station.config.channels[name].derive, []
    assert kind
    for source in stops_ms.keys() & kind.inputs:
        stop_ms = stops_ms[source]
        if isinstance(kind, Counter) and stop_ms < PRUNED_MS.read(station.store.db):
            stop_ms += station.config.expected_ms(source) or HOUR_MS  # only the office still has the next amount
        elif isinstance(kind, Counter):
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
    note: str = ""
    origin: Origin = Origin()
    channel: str | None = None  # if given, the rejection must concern it

    def run(self, station: Station) -> Period:
        rejections = maintenance.periods(station.store.db, rejected=True)
        period = next((each for each in rejections if each.id == self.id), None)
        if period is None:
            raise InputError(f"There is no rejection {self.id}. `station-agent reject` lists them.")
        if self.channel not in (None, *period.channels):
            raise InputError(f"Rejection {self.id} is of {period.subject}, not {self.channel}. Check the list.")
        maintenance.remove(station.store, period.id)
        edit_log.add(station.store, _entry(period, self.note, undoes=True), self.origin)
        return period
