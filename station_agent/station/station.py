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
from station_agent.alerts.trigger import Holds, Trigger
from station_agent.clock import Clock, present_ends_ms
from station_agent.config.schema import Config
from station_agent.models.registry import Registry
from station_agent.records import Sample
from station_agent.station.deriving import SoftSensors, build_deriver
from station_agent.station.pipeline import Pipeline
from station_agent.station.sensor_alerts import FAILED, SILENT, SensorAlerts
from station_agent.station.stamps import Stamps
from station_agent.station.track import Track
from station_agent.store import messages, queries
from station_agent.store.messages import ALERT, ROUTINE
from station_agent.store.writer import Store
from station_agent.times import now_ms
from station_agent.uplink import topics

log = logging.getLogger(__name__)

UNSKILLED = "unskilled."
JOB_FAILED = "job."
ROLLED_BACK = "rolled_back."
DISK_LOW = "system.disk_low"
UNWRITABLE = "system.unwritable"
DAMAGED = "system.damaged"

_COMPLAIN_EVERY_S = 600


def monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class Links(msgspec.Struct):
    """What only the running daemon knows of its surroundings."""

    started_s: float | None = None  # on the monotonic clock; None: the daemon is not running
    broker_connected: bool | None = None
    problems: list[str] = []


class Station:
    def __init__(self, config: Config, store: Store) -> None:
        self.clock = Clock(config.station.trust_clock)
        self.stamps = Stamps()
        self.counters = Counter(store.get("counters", dict[str, int], {}))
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
        store.put("station", {"id": config.station.id, "timezone": config.station.timezone})

        saved = list(_saved_alerts(store))
        self.board = Board(config.station.id, self.zone, config.station.language, config.alerts, saved, now_ms)
        self._holds = {name: hold for name, hold in store.get("holds", Holds, {}).items() if name in config.alerts}
        self._saved: dict[str, bytes] = {}
        self.tracks = {name: self._track(name) for name in config.channels}
        self.sensors = SensorAlerts(
            self.board, self.tracks.values(), monotonic_ms(), store.get("arrivals_ms", dict[str, int], {})
        )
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
        self.store.put("derived", state)
        self.pipeline.deriver = build_deriver(self.config, self._soft_sensors, self.store, self.tracks)
        self.revised()

    def trigger(self, rule: str, gap_ms: Callable[[], float]) -> Trigger:
        return Trigger(rule, self.config.alerts[rule], self.board, self._holds, gap_ms)

    def publish(self, topic: str, payload: bytes, *, retain: bool = True) -> None:
        """Store a message in the open transaction. It is sent after the commit."""
        if retain:
            messages.retain(self.store, topic, payload)
        if self.config.mqtt:
            priority = ALERT if topic.startswith(topics.ALERTS) else ROUTINE
            messages.enqueue(self.store, topic, payload, priority=priority, retain=retain)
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
        for key, value in (("holds", self._holds), ("derived", self.pipeline.deriver.state)):
            if (encoded := msgspec.json.encode(value)) != self._saved.get(key):
                self._saved[key] = encoded
                self.store.put(key, value)
        self.store.commit()

    def save_statistics(self) -> None:
        """What changes all the time and matters little is written now and then."""
        self.store.put("counters", dict(self.counters))
        self.store.put("arrivals_ms", self.sensors.learnt_ms())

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
            messages.log_alert(self.store, now_ms(), alert.rule, payload)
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
            gone |= messages.retained(self.store.db, kind).keys() - {topics.named(kind, name) for name in names}
        for topic in sorted(gone):
            self.publish(topic, b"")


def _saved_alerts(store: Store) -> Iterator[Alert]:
    for topic, payload in messages.retained(store.db, topics.ALERTS).items():
        try:
            yield msgspec.json.decode(payload, type=Alert)
        except msgspec.ValidationError:  # the card has garbled it; its rule fires anew
            messages.retain(store, topic, b"")
