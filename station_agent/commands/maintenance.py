"""Marking a probe, or the station, as being serviced. Times are absolute, so a request may arrive late."""

from station_agent.commands.request import Request
from station_agent.config.lineage import derived_from, named_channel
from station_agent.errors import InputError
from station_agent.store import maintenance
from station_agent.store.maintenance import Period
from station_agent.times import DAY_MS, now_ms
from station_agent.writer.station import Station

_FURTHEST_AHEAD_DAYS = 366


class StartMaintenance(Request, frozen=True):
    start_ms: int
    stop_ms: int
    channels: tuple[str, ...] = ()  # none: the whole station
    note: str = ""

    def run(self, station: Station) -> Period:
        for name in self.channels:
            named_channel(station.config, name)
        if self.stop_ms <= self.start_ms:
            raise InputError("The maintenance ends before it begins. Check --from and --until.")
        if self.stop_ms > max(now_ms(), self.start_ms) + _FURTHEST_AHEAD_DAYS * DAY_MS:
            raise InputError(f"Maintenance silences alerts, so it may run at most {_FURTHEST_AHEAD_DAYS} days ahead.")
        names = list(dict.fromkeys([*self.channels, *derived_from(station.config, self.channels)]))
        for period in maintenance.periods(station.store.db):
            if (period.start_ms, period.stop_ms, period.channels) == (self.start_ms, self.stop_ms, names):
                return period
        ids = [station.ids[name] for name in names]
        number = maintenance.add(station.store, self.start_ms, self.stop_ms, ids, self.note)
        station.stamps.add_period(number, self.start_ms)
        return Period(number, self.start_ms, self.stop_ms, names, self.note)


class EndMaintenance(Request, frozen=True):
    at_ms: int
    channels: tuple[str, ...] = ()  # the periods that cover any of these; none: every open period

    def run(self, station: Station) -> list[Period]:
        for name in self.channels:
            named_channel(station.config, name)
        running = [each for each in maintenance.periods(station.store.db) if each.start_ms <= self.at_ms < each.stop_ms]
        ended = [each for each in running if not self.channels or set(self.channels) & set(each.channels)]
        if not ended:
            only = f" Only {'; '.join(each.subject for each in running)} is: leave out the channel." if running else ""
            raise InputError(f"{', '.join(self.channels) or 'The station'} is not under maintenance.{only}")
        for period in ended:
            maintenance.cut_short(station.store, period.id, self.at_ms)
            period.stop_ms = self.at_ms
        return ended


class UndoMaintenance(Request, frozen=True):
    id: int

    def run(self, station: Station) -> Period:
        period = next((each for each in maintenance.periods(station.store.db) if each.id == self.id), None)
        if period is None:
            raise InputError(f"There is no maintenance period {self.id}. `station-agent maintenance` lists them.")
        maintenance.remove(station.store, period.id)
        return period
