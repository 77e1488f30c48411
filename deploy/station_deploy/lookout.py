"""From the fleet's messages to notices: each alert once, and each station that goes silent or comes back."""

import hashlib
from datetime import tzinfo
from math import inf

from msgspec import Struct, structs

from station_agent.mqtt.client import Message
from station_agent.times import SECOND_MS, iso, rough_age
from station_agent.uplink import topics
from station_deploy.health import read_report
from station_deploy.journal import Journal
from station_deploy.office import decoded, station_and_topic

SILENT = "system.silent"
OFFLINE = "offline"  # a state that is printed and not forwarded
BROKER = "(broker)"  # in place of a station; no id looks like it


class Notice(Struct, kw_only=True):
    """An alert as a station sends it, or one of the lookout's own."""

    id: str = ""
    episode: str = ""
    station: str = ""
    rule: str = ""
    state: str
    severity: str = "warning"
    time: str = ""
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None
    message: str = ""
    acknowledged: bool = False
    reminder: int = 0

    @property
    def thread(self) -> str:
        return f"{self.station}/{self.rule}"


class Lookout:
    """Times are on the monotonic clock, passed in; a station's own clock is believed only where it is verified."""

    def __init__(self, journal: Journal, grace_s: float, zone: tzinfo, stations: list[str] | None) -> None:
        self._stations = stations
        self._journal = journal
        self._grace_s = grace_s
        self._zone = zone
        self._missing = journal.missing()
        self._due: dict[str, tuple[float, str]] = {}  # by station: when it counts as silent, and what to say then
        self._offline: set[str] = set()
        self._connected = True

    def hear(self, message: Message, now_s: float, now_ms: int) -> list[Notice]:
        station, topic = station_and_topic(message)
        if self._stations and station not in self._stations:  # the broker keeps an earlier run's subscriptions
            return []
        if topic == topics.STATUS:
            return self._hear_status(station, message, now_s, now_ms)
        if not (topic.startswith(topics.ALERTS) and message.payload):
            return []
        notice = decoded(message, Notice) or Notice(state="firing", message="It sent an alert that cannot be read.")
        notice.station, notice.rule = station, (notice.rule or topic.removeprefix(topics.ALERTS))[:200]
        # An alert that ended before anyone watched is no news.
        history = message.retained and notice.state != "firing" and not self._journal.knows(notice.thread)
        message_id = notice.id[:64] or hashlib.sha256(message.payload).hexdigest()
        return [notice] if self._journal.is_new(notice.thread, message_id) and not history else []

    def link_is(self, connected: bool, now_s: float, now_ms: int) -> list[Notice]:
        """While the broker is out of reach, the stations' silence says nothing about them."""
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
        return [self._notice(station, "firing", why, now_ms) for station, why in late]

    def _hear_status(self, station: str, message: Message, now_s: float, now_ms: int) -> list[Notice]:
        if not message.payload:  # the station was retired
            self._due.pop(station, None)
            return []
        report = read_report(message)
        if not report.online:
            return self._went_offline(station, now_s, now_ms)
        self._offline.discard(station)
        limit_s = report.silent_after_s or inf
        age_s = max(0, report.age_ms(now_ms) or 0) / SECOND_MS if message.retained and report.clock_verified else 0
        why = f"It has gone silent: no status for {rough_age(min(limit_s, 1e12) * SECOND_MS)}."
        self._due[station] = (now_s + limit_s - age_s, why)
        # A retained status of unknown age may be the very one that it fell silent after.
        fresh = age_s < limit_s and (report.clock_verified or not message.retained)
        return self._back(station, "It is heard again.", now_ms) if fresh else []

    def _went_offline(self, station: str, now_s: float, now_ms: int) -> list[Notice]:
        """Worth a line, but no alert yet: mobile links drop all the time."""
        if station in self._offline:
            return []
        self._offline.add(station)
        self._due[station] = (now_s + self._grace_s, "It has gone silent: it is offline and has not come back.")
        if station in self._missing:
            return []
        message = f"It is offline. It counts as silent unless it is back in {rough_age(self._grace_s * SECOND_MS)}."
        return [structs.replace(self._notice(station, OFFLINE, message, now_ms), rule="link", severity="info")]

    def _back(self, station: str, message: str, now_ms: int) -> list[Notice]:
        if station not in self._missing:
            return []
        self._missing.remove(station)
        self._journal.set_missing(station, False)
        return [self._notice(station, "resolved", message, now_ms)]

    def _notice(self, station: str, state: str, message: str, now_ms: int) -> Notice:
        time = iso(now_ms - now_ms % SECOND_MS, self._zone)
        return Notice(station=station, rule=SILENT, state=state, severity="critical", time=time, message=message)
