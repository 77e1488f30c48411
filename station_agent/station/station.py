"""The station as its one writer sees it. The daemon holds one; so does a command while the daemon is stopped."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import structs

from station_agent.alerts.board import Alert, Board
from station_agent.alerts.channel_rules import watch_channel
from station_agent.alerts.own import FAILED, JOB_FAILED, SILENT, UNSKILLED
from station_agent.alerts.trigger import Trigger
from station_agent.clock import Clock, present_ends_ms
from station_agent.config.schema import Config
from station_agent.models.registry import Registry
from station_agent.records import Sample
from station_agent.station.deriving import SoftSensors, build_deriver
from station_agent.station.pipeline import Pipeline
from station_agent.station.sensor_alerts import SensorAlerts
from station_agent.station.stamps import Stamps
from station_agent.station.track import Track
from station_agent.store import logs, outbox, queries
from station_agent.store.state import COUNTERS, HOLDS, OWNER, TOTALS, Entry, Owner
from station_agent.store.writer import Store
from station_agent.times import monotonic_ms, now_ms
from station_agent.uplink import topics

log = logging.getLogger(__name__)

_ARRIVALS_MS = Entry("arrivals_ms", dict[str, int], {})
_COMPLAIN_EVERY_S = 600


class Links(msgspec.Struct):
    """What only the running daemon knows of its surroundings."""

    started_s: float | None = None  # on the monotonic clock; None: the daemon is not running
    broker_connected: bool | None = None
    problems: list[str] = []


class Station:
    def __init__(self, config: Config, store: Store) -> None:
        self.clock = Clock(config.station.trust_clock)
        self.stamps = Stamps()
        self.counters = Counter(COUNTERS.read(store.db))
        self.published = False  # whether a message was stored since the daemon last looked
        self.revision = 0  # grows when a command has changed what grades and forecasts are made from
        self.reload_wanted = False  # asks the daemon to read the configuration again
        self.check_wanted = False  # asks for the database to be checked for damage
        self.links = Links()
        self.ids: dict[str, int] = {}
        self._garbled: set[str] = set()  # sources whose last message was unusable
        self._complained_s: dict[tuple[str, str], float] = {}
        self.use(config, store)

    def use(self, config: Config, store: Store) -> None:
        """Start afresh from what the store holds, as after a restart."""
        old_ids, self.ids = self.ids, store.register_channels(config.units_and_aggregates)
        if not old_ids.items() <= self.ids.items():
            self.stamps.forget()
        self.config, self.store, self.zone = config, store, config.zone
        self.clock.trust = config.station.trust_clock
        self.registry = Registry(config.models_folder)
        self._soft_sensors = SoftSensors(self.registry, config.units)
        store.put(OWNER, Owner(config.station.id, config.station.timezone))

        saved = list(_saved_alerts(store))
        self.board = Board(config.station.id, self.zone, config.station.language, config.alerts, saved, now_ms)
        self._holds = {name: hold for name, hold in HOLDS.read(store.db).items() if name in config.alerts}
        self._saved: object = None  # the holds and totals that the store has
        self.tracks = {name: self._track(name) for name in config.channels}
        self.sensors = SensorAlerts(self.board, self.tracks.values(), monotonic_ms(), _ARRIVALS_MS.read(store.db))
        deriver = build_deriver(config, self._soft_sensors, store, self.tracks)
        self.pipeline = Pipeline(
            store, self.clock, self.stamps, self.tracks, deriver, self.sensors, self.counters, self.complain
        )
        self._clear_removed()

    def take(self, samples: list[Sample]) -> None:
        """Add samples to the open transaction, with the alerts they raise."""
        for source in self._garbled.intersection(sample.source for sample in samples) if self._garbled else ():
            self._garbled.remove(source)
            self.sensors.problems.pop(source, None)
        self.pipeline.take(samples)

    def revised(self) -> None:
        """Call after changing stored readings, corrections, maintenance periods or models."""
        self.revision += 1
        self._soft_sensors.forget()
        self.pipeline.store_changed()

    def imported(self, channels: Iterable[str], counts: Mapping[str, Any]) -> None:
        """Carry on from imported readings and counter totals, where they are newer than the live ones."""
        self.store.flush()
        for track in (self.tracks[name] for name in channels):
            newest = queries.latest(self.store.db, track.id, 1, before_ms=present_ends_ms())
            if newest and newest[0].time_ms > track.last_ms:
                track.prime(self.store.db)
        state = self.pipeline.deriver.state
        for name, count in counts.items():
            if name not in state or count["last"]["time_ms"] > state[name]["last"]["time_ms"]:
                state[name] = count
        self.store.put(TOTALS, state)
        self.pipeline.deriver = build_deriver(self.config, self._soft_sensors, self.store, self.tracks)
        self.revised()

    def trigger(self, rule: str, gap_ms: Callable[[], float]) -> Trigger:
        return Trigger(rule, self.config.alerts[rule], self.board, self._holds, gap_ms)

    def publish(self, topic: str, payload: bytes, *, retain: bool = True) -> None:
        """Store a message in the open transaction. It is sent after the commit."""
        if retain:
            outbox.retain(self.store, topic, payload)
        if self.config.mqtt:
            outbox.enqueue(self.store, topic, payload, urgent=topics.is_alert(topic), retain=retain)
        self.published = True

    def complain(self, source: str, counter: str, problem: str) -> None:
        """Count bad input, and log it sparingly: the log is on the card too."""
        self.counters[counter] += 1
        self._garbled.add(source)
        self.sensors.problems[source] = f"its last message was unusable: {problem}"
        now_s = time.monotonic()
        if now_s >= self._complained_s.get((source, counter), 0):
            self._complained_s[source, counter] = now_s + _COMPLAIN_EVERY_S
            log.warning("Source %s sent something unusable: %s. More of this is only counted.", source, problem)

    def commit(self) -> None:
        """Readings, alert state and outbox reach the disk together, or not at all."""
        self._store_alerts()
        totals = self.pipeline.deriver.state
        if (self._holds, totals) != self._saved:
            self._saved = dict(self._holds), totals
            self.store.put(HOLDS, self._holds)
            self.store.put(TOTALS, totals)
        self.store.commit()

    def save_statistics(self) -> None:
        """What changes all the time and matters little is written now and then."""
        self.store.put(COUNTERS, dict(self.counters))
        self.store.put(_ARRIVALS_MS, self.sensors.learnt_ms())

    def _track(self, name: str) -> Track:
        track = Track(name, self.ids[name], self.config)
        for rule_name, rule in self.config.alerts.items():
            if rule.channel == name:
                trigger = self.trigger(rule_name, track.gap_ms)
                track.watches.append(
                    watch_channel(trigger, track.label, track.channel.unit, is_depth=track.channel.is_depth)
                )
        track.prime(self.store.db)
        return track

    def _store_alerts(self) -> None:
        alerts, self.board.outgoing = self.board.outgoing, []
        for alert in alerts:
            payload = msgspec.json.encode(alert if self.store.path else structs.replace(alert, unsaved=True))
            logs.log_alert(self.store, now_ms(), alert.rule, payload)
            self.publish(topics.named(topics.ALERTS, alert.rule), payload)
            event = "acknowledged" if alert.state == "firing" and alert.acknowledged else alert.state
            level = logging.WARNING if event == "firing" else logging.INFO
            log.log(level, "Alert %s %s: %s", alert.rule, event, alert.message.replace("\n", " "))

    def _clear_removed(self) -> None:
        config = self.config
        jobs = {*config.grading, *config.forecasts}
        rules = {*config.alerts, *self.sensors.rules()} | {
            kind + job for kind in (UNSKILLED, JOB_FAILED) for job in jobs
        }
        follow_configuration = (SILENT, FAILED, UNSKILLED, JOB_FAILED)
        removed = [
            rule
            for rule in self.board.current
            if rule not in rules and ("." not in rule or rule.startswith(follow_configuration))
        ]
        for rule in removed:
            self.board.resolve(rule, self.board.say("removed"))
            del self.board.current[rule]
        self._store_alerts()
        gone = {topics.named(topics.ALERTS, rule) for rule in removed}
        for kind, names in ((topics.GRADES, config.grading), (topics.FORECASTS, config.forecasts)):
            gone |= outbox.retained(self.store.db, kind).keys() - {topics.named(kind, name) for name in names}
        for topic in sorted(gone):
            self.publish(topic, b"")


def _saved_alerts(store: Store) -> Iterator[Alert]:
    for topic, payload in outbox.retained(store.db, topics.ALERTS).items():
        try:
            yield msgspec.json.decode(payload, type=Alert)
        except msgspec.ValidationError:  # the card has garbled it; its rule fires anew
            outbox.retain(store, topic, b"")
