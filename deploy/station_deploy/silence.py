"""Noticing that a station, or the broker, has gone silent or has come back."""

from datetime import tzinfo
from math import inf

from msgspec import structs

from station_agent.times import SECOND_MS, rough_age
from station_deploy.health import Report
from station_deploy.journal import Journal
from station_deploy.notices import BROKER, OFFLINE, SILENT, Notice, own_notice


class Silence:
    """`now_s` is on the monotonic clock. A station's own clock is believed only where it is verified."""

    def __init__(self, journal: Journal, grace_s: float, zone: tzinfo) -> None:
        self._journal = journal
        self._grace_s = grace_s
        self._zone = zone
        self._missing = journal.missing()
        self._due: dict[str, tuple[float, str]] = {}  # by station: when it counts as silent, and what to say then
        self._offline: set[str] = set()
        self._connected = True

    def hear(self, station: str, report: Report, now_s: float, now_ms: int, *, retained: bool) -> list[Notice]:
        """Take in a status, and note when the next one is due."""
        if not report.online:
            return self._went_offline(station, now_s, now_ms)
        self._offline.discard(station)
        limit_s = report.silent_after_s or inf
        age_s = max(0, report.age_ms(now_ms) or 0) / SECOND_MS if retained and report.clock_verified else 0
        why = f"It has gone silent: no status for {rough_age(min(limit_s, 1e12) * SECOND_MS)}."
        self._due[station] = (now_s + limit_s - age_s, why)
        # A retained status of unknown age may be the very one that it fell silent after.
        fresh = age_s < limit_s and (report.clock_verified or not retained)
        return self._back(station, "It is heard again.", now_ms) if fresh else []

    def has_no_status(self, station: str, now_s: float) -> None:
        """A station that is named, or was heard before, counts as silent unless a status comes within the grace."""
        why = "It has no status on the broker: it is retired, or has not connected since the broker lost its messages."
        self._due.setdefault(station, (now_s + self._grace_s, why))

    def retire(self, station: str) -> None:
        self._due.pop(station, None)

    def link_is(self, connected: bool, now_s: float, now_ms: int) -> list[Notice]:
        """Note whether the broker can be reached. While it cannot, the stations' silence says nothing about them."""
        if connected == self._connected:
            return self._back(BROKER, "The broker can be reached again.", now_ms) if connected else []
        self._connected = connected
        if connected:
            del self._due[BROKER]
            self._due = {station: (max(due, now_s + self._grace_s), why) for station, (due, why) in self._due.items()}
        else:
            self._due[BROKER] = (now_s + self._grace_s, "The broker cannot be reached, so no alert can be heard.")
        return []

    def overdue(self, now_s: float, now_ms: int) -> list[Notice]:
        watched = self._due.items() if self._connected else [(BROKER, self._due[BROKER])]
        late = [(station, why) for station, (due_s, why) in watched if due_s <= now_s and station not in self._missing]
        for station, _ in late:
            self._missing.add(station)
            self._journal.set_missing(station, True)
        return [own_notice(station, SILENT, "firing", why, now_ms, self._zone) for station, why in late]

    def _went_offline(self, station: str, now_s: float, now_ms: int) -> list[Notice]:
        """Start the grace. This is worth a line but no alert yet, since mobile links drop all the time."""
        if station in self._offline:
            return []
        self._offline.add(station)
        self._due[station] = (now_s + self._grace_s, "It has gone silent: it is offline and has not come back.")
        if station in self._missing:
            return []
        message = f"It is offline. It counts as silent unless it is back in {rough_age(self._grace_s * SECOND_MS)}."
        return [structs.replace(own_notice(station, "link", OFFLINE, message, now_ms, self._zone), severity="info")]

    def _back(self, station: str, message: str, now_ms: int) -> list[Notice]:
        if station not in self._missing:
            return []
        self._missing.remove(station)
        self._journal.set_missing(station, False)
        return [own_notice(station, SILENT, "resolved", message, now_ms, self._zone)]
