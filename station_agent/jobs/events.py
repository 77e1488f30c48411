"""Running an event detector on the stored readings, in the daemon itself, whenever there are new ones."""

import logging
import sqlite3
import time
from collections.abc import Callable

from station_agent.alerts.builtin import JOB_FAILED
from station_agent.clock import present_ends_ms
from station_agent.errors import InputError, StationError
from station_agent.events.detector import Record
from station_agent.events.model import details_of
from station_agent.events.monitor import KNOWN_MS, READ_MS, Monitor
from station_agent.events.past import BLOCK_MS
from station_agent.importing import staging_file
from station_agent.jobs.model_job import ModelJob
from station_agent.languages import clause
from station_agent.store import changes, corrections, queries
from station_agent.store.event_notes import LAST_IMPORT, NORMAL, NOTES, Notes
from station_agent.store.event_readings import read_record
from station_agent.store.state import IDENTITY
from station_agent.tasks import COMMIT, Task, Tasks
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, monotonic_ms, now_ms
from station_agent.writer.channel_state import subject_of
from station_agent.writer.model_fit import check_fit
from station_agent.writer.monitoring import Monitoring
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

_SLICE_READINGS = 2000
_LONGEST_WAIT_TICKS = 5  # for the other channels' readings of the same moment, or for a backlog to pause
_IDLE_TICKS = 45  # between passes that nothing has asked for: a late reading may have come without a sign
_REST_FACTOR, _LONGEST_REST_TICKS = 100, 30  # after a pass, it rests this many times the CPU that the pass took
_RETRY_TICKS = 600


class EventsJob(ModelJob):
    def __init__(self, name: str, station: Station, tasks: Tasks, check_database: Callable[[], None]) -> None:
        super().__init__(name, station, tasks, check_database)
        self._table = station.config.events[name]
        self._rules = station.rules.on_events(name)
        self._monitoring: Monitoring | None = None
        self._loaded_for: int | None = None  # the registry's revision
        self._seen: object = None
        self._judged_for: object = None
        self._unusable: set[str] = set()
        self._excused_ms = BEGINNING_MS  # when maintenance last left it with nothing to judge
        self._ticks = self._waited = self._rest = 0  # since the last pass; since there was news; to rest for

    def tick(self) -> None:
        station = self.station
        self._ticks += 1
        if self.busy:
            return
        if self._loaded_for != station.registry.revision or (not self._monitoring and self._ticks > _RETRY_TICKS):
            self._load()
        if not self._monitoring:
            return
        latest = [station.channels[name].last_ms for name in self._monitoring.monitor.details.names]
        seen, self._seen = self._seen, (latest, station.store.rewrites, changes.last_change(station.store.db))
        self._waited = self._waited + 1 if self._seen != self._judged_for else 0
        paused = self._waited and (seen == self._seen or self._waited > _LONGEST_WAIT_TICKS)
        if self._judged_for is None or self._ticks > _IDLE_TICKS or (paused and self._ticks > self._rest):
            self._judged_for, self._ticks, self._waited = self._seen, 0, 0
            self.start(self._run(self._monitoring))
        else:
            self._watch_channels(self._monitoring.monitor)

    def _load(self) -> None:
        """Take up the active model. What has been judged with it is kept through a reload or a change of store."""
        station, table = self.station, self._table
        self._loaded_for, self._monitoring, self._judged_for, self._ticks = station.registry.revision, None, None, 0
        try:
            if (manifest := station.registry.active(table.model)) is None:
                self._cannot_see("no_model")
                return
            details = details_of(manifest)
        except (StationError, OSError) as error:
            if station.store.in_memory and self.name in station.rules.monitoring:  # the disk is at fault, not the model
                self._monitoring = station.rules.monitoring[self.name]
            else:
                self._cannot_run(error, blame=True)
            return
        try:
            check_fit(manifest, station.config)
        except InputError as error:
            self._cannot_run(error, blame=False)
            return
        made_for = f"{manifest.version} {table.alarms_per_month} {station.config.station.timezone}"
        kept = station.rules.monitoring.get(self.name)
        if kept is None or kept.made_for != made_for:
            kept = Monitoring(made_for, Monitor(details, table.alarms_per_month, station.zone))
        self._monitoring = station.rules.monitoring[self.name] = kept

    def _run(self, monitoring: Monitoring) -> Task[None]:
        station, monitor, store = self.station, monitoring.monitor, self.station.store
        before_ms, basis, count, cpu_s = monitor.judged_ms, self._basis(monitoring), 0, time.thread_time()
        if not store.in_memory:
            self._take_changes(monitoring)
        ids = {name: station.ids[name] for name in monitor.details.names}
        newest_ms = {name: station.channels[name].last_ms for name in ids}

        def read(start_ms: int, stop_ms: int) -> Record:
            return read_record(store.db, ids, start_ms, stop_ms)

        try:
            for judged in monitor.judge(read, now_ms(), present_ends_ms(), read_is_whole=not store.in_memory):
                if (count := count + judged) > _SLICE_READINGS:
                    count = 0
                    store.db.execute(
                        "PRAGMA shrink_memory"
                    )  # or pages that are read once would fill the cache for good
                    yield COMMIT
        except sqlite3.Error:
            raise
        except Exception as error:  # whatever it is, the rule must not go on looking as if it saw
            log.exception("Detector %s failed", self.name)
            self._monitoring = None
            del station.rules.monitoring[self.name]
            self._cannot_run(error, blame=True)
            return
        self._rest = min(_LONGEST_REST_TICKS, int(_REST_FACTOR * (time.thread_time() - cpu_s)))
        station.alerts.resolve(JOB_FAILED + self.name, station.alerts.say("job_done", name=self.name))
        self._tell(monitoring, basis, before_ms)
        self._find_unusable(monitor, newest_ms)
        self._watch_channels(monitor)

    def _take_changes(self, monitoring: Monitoring) -> None:
        """Have the monitor go back to the earliest reading that may differ from what it has judged."""
        store, monitor = self.station.store, monitoring.monitor
        store_id, change, from_ms = monitoring.read_up_to
        spans = changes.changed_spans(store.db, change, *(self.station.ids[name] for name in monitor.details.names))
        starts = [span.start_ms for span in spans if span.stop_ms > now_ms() - READ_MS]
        monitor.changed_from(min([from_ms, *starts]) if store_id == IDENTITY.read(store.db) else -END_OF_TIME_MS)
        # Writes behind the settled time are logged. Kept within the newest block, it makes one block enough to read.
        if store.settled_ms < (queries.newest_ms(store.db, now_ms()) or BEGINNING_MS) // BLOCK_MS * BLOCK_MS + 1:
            store.settle()
        monitoring.read_up_to = IDENTITY.read(store.db), changes.last_change(store.db), store.settled_ms

    def _basis(self, monitoring: Monitoring) -> str:
        """What, if it changes, may bring old episodes to light that are no news of the water."""
        store = self.station.store
        imported = LAST_IMPORT.read(store.db)
        corrected = [(each.id, each.undone) for each in corrections.corrections(store.db)]
        under_way = now_ms() if imported in staging_file.unfinished(store) else ""
        return f"{monitoring.made_for} {imported} {under_way} {len(corrected)} {sum(undone for _, undone in corrected)}"

    def _tell(self, monitoring: Monitoring, basis: str, before_ms: int) -> None:
        station, monitor, store = self.station, monitoring.monitor, self.station.store
        subjects = {each.name: subject_of(station.config, each.name) for each in monitor.details.channels}
        notes = {rule: kept for rule, kept in NOTES.read(store.db).items() if rule in station.config.alerts}
        is_fresh = any(map(station.sensors.is_fresh, subjects))
        for rule in self._rules:
            old = notes.get(rule.name, Notes())
            # On a new basis, only what is going on now is told.
            same = old.basis == basis == self._basis(monitoring)
            episodes = rule.see(
                old.episodes,
                monitor.episodes,
                subjects,
                now_ms=now_ms(),
                late_until_ms=before_ms,
                quiet_until_ms=BEGINNING_MS if same else monitor.judged_ms - (1 if is_fresh else 0),
                may_withdraw=monitoring.has_history and monitor.judged_ms > now_ms() - KNOWN_MS,
            )
            notes[rule.name] = Notes(basis, episodes)
        store.put(NOTES, notes)
        if normal := NORMAL.read(store.db):  # one that was still open when it was called normal has grown since
            ends = {each.first_ms: each.last_ms for each in monitor.episodes if each.ending}
            store.put(NORMAL, [(first_ms, max(last_ms, ends.get(first_ms, last_ms))) for first_ms, last_ms in normal])

    def _find_unusable(self, monitor: Monitor, newest_ms: dict[str, int]) -> None:
        """Note the channels whose readings keep coming, but have long been failed or in maintenance."""
        self._unusable = {
            name
            for name, time_ms in newest_ms.items()
            if time_ms - max(monitor.heard_ms.get(name, BEGINNING_MS), self._excused_ms)
            > self.station.sensors.limit_ms(name)
        }

    def _watch_channels(self, monitor: Monitor) -> None:
        """One channel that is heard is enough to see with. Each lost one has an alert of its own."""
        station, names = self.station, [each.name for each in monitor.details.channels]
        sensors, now = [station.channels[name].sensor for name in names], monotonic_ms()
        lost = self._unusable | set(station.sensors.wrong_clocks)
        if any(each.name not in lost and each.quiet_ms(now) <= each.limit_ms for each in sensors):
            for rule in self._rules:
                station.rules.blindness.sees(rule.name)
        elif any(queries.amendments(station.store.db, station.ids[name], now_ms())[1] for name in names):
            self._excused_ms, self._unusable = now_ms(), set()  # declared maintenance raises nothing
        elif not any(map(station.sensors.is_starting, names)):
            self._cannot_see("detector_starved", names=", ".join(map(station.config.label, names)))

    def _cannot_run(self, error: Exception, *, blame: bool) -> None:
        self._cannot_see("detector_failed", why=clause(error))
        if blame:
            self.roll_back(self._table.model, error)
        else:
            self.failed(error)

    def _cannot_see(self, cause: str, **words: object) -> None:
        for rule in self._rules:
            self.station.rules.blindness.cannot_see(rule.name, cause, model=self._table.model, **words)
