"""The station as its one writer sees it. The daemon holds one; so does a command while the daemon is stopped."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import structs

from station_agent.alerts.builtin import BLIND, CLOCK, FAILED, FLAT, JOB_FAILED, SILENT, UNSKILLED
from station_agent.alerts.state import Alert, AlertState
from station_agent.clock import Clock
from station_agent.config.schema import Config
from station_agent.languages import Text, zh
from station_agent.models.registry import Registry
from station_agent.records import Sample
from station_agent.store import logs, outbox
from station_agent.store.state import COUNTERS, TARGET_IS, TOTALS, Owner
from station_agent.store.store import Store
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_agent.writer.channel_state import ChannelState
from station_agent.writer.deriving import SoftSensors, build_deriver
from station_agent.writer.doubts import Doubts
from station_agent.writer.grades import LiveGrade
from station_agent.writer.pipeline import Pipeline
from station_agent.writer.rule_memory import RuleMemory
from station_agent.writer.rules import Rules
from station_agent.writer.sensors import save_sensors, watch_sensors
from station_agent.writer.stamps import Stamps

log = logging.getLogger(__name__)

_COMPLAIN_EVERY_S = 600


class Links(msgspec.Struct, frozen=True):
    """What only the running daemon knows of its surroundings."""

    started_s: float | None = None  # on the monotonic clock; None: the daemon is not running
    broker_connected: bool | None = None
    problems: list[Text] = []


class Station:
    def __init__(self, config: Config, store: Store) -> None:
        self.clock = Clock(config.station.trust_clock)
        self.stamps = Stamps()
        self.counters = Counter(COUNTERS.read(store.db))
        self.messages_stored = 0  # grows with each message that is put in the outbox
        self.links = Links()
        self.ids: dict[str, int] = {}
        self.channels: dict[str, ChannelState] = {}
        self._watch_begun = False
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
        store.set_owner(Owner(config.station.id, config.station.timezone))
        store.put(TARGET_IS, {name: each.way_up for name, each in config.channels.items() if each.way_up})

        saved = list(_saved_alerts(store))
        self.alerts = AlertState(config.station.id, self.zone, config.station.language, config.alerts, saved, now_ms)
        self._memory = RuleMemory(store)
        self._saved_totals: object = None
        self._recalled = store.revision, store.rewrites
        before, self.channels = (
            self.channels,
            {name: ChannelState(name, self.ids[name], config, store) for name in config.channels},
        )
        self.sensors = watch_sensors(config, store, self.alerts, self.channels, before, self._memory.wrong_clocks)
        for name in self._memory.stuck_at.keys() & (self.channels.keys() - before.keys()):
            self.channels[name].sensor.clock.alive_at_ms = self._memory.stuck_at[name]
        self.grades = {
            name: LiveGrade(
                name, binding, self.channels, self.sensors, store, self.zone, config.station.language, self.publish
            )
            for name, binding in config.bindings.items()
        }
        former = self.rules if before else None
        self.rules: Rules = Rules(
            config, store, self.alerts, self._memory, self.channels, self.grades, self.sensors, former
        )
        deriver = build_deriver(config, self._soft_sensors, store, self.channels)
        self._pipeline = Pipeline(
            store,
            self.clock,
            self.stamps,
            self.channels,
            deriver,
            self.sensors,
            self.rules,
            Doubts(self._memory.doubts, self.channels),
            self.counters,
            self.complain,
        )
        self.rules.review.advance(late_too=True)
        self._clear_removed()

    def take(self, samples: list[Sample]) -> None:
        """Add samples to the open transaction, with the alerts they raise."""
        for source in self._garbled.intersection(sample.source for sample in samples) if self._garbled else ():
            self._garbled.remove(source)
            self.sensors.problems.pop(source, None)
        self._recall_revised()
        self._pipeline.take(samples)

    @property
    def revision(self) -> int:
        """Grows when stored readings or models have changed, so that grades and forecasts must be made again."""
        return self.store.revision + self.registry.revision

    def begin_running(self) -> None:
        """From now on the daemon holds this station, and the status says that it is online."""
        self.links = Links(started_s=time.monotonic())

    def report_links(self, broker_connected: bool | None, problems: list[Text]) -> None:
        self.links = Links(self.links.started_s, broker_connected, problems)

    def tick(self) -> None:
        """Once a second: raise the alerts that time alone brings, and remind of the open ones."""
        self._recall_revised()
        for sensor in self.sensors.tick(clock_verified=self.clock.verified):
            self._pipeline.judge_doubted(self.channels[sensor.name])
        for state in self.channels.values():
            if flat_for := state.channel.checks.flat_for:
                self.sensors.judge_flatness(state.name, state.flagger.checker.flat, flat_for)
        self.rules.tick()
        for grade in self.grades.values():
            grade.tick()
        if not self._watch_begun:  # so that a restart does not give a sensor that was never heard its time again
            self._watch_begun = True
            save_sensors(self.store, self.channels)
        for rule in self.alerts.due_reminders():
            # While the link is down, reminders would only pile up behind the alert itself.
            if not outbox.is_waiting(self.store.db, topics.named(topics.ALERTS, rule)):
                self.alerts.remind(rule)

    def count_on_from(self, counts: Mapping[str, Any]) -> None:
        """Take over imported counters' totals, where they are newer than the live ones."""
        totals = self._pipeline.derived.deriver.state
        for name, count in counts.items():
            if name not in totals or count["last"]["time_ms"] > totals[name]["last"]["time_ms"]:
                totals[name] = count
        self.store.put(TOTALS, totals)
        self._pipeline.derived.deriver = build_deriver(self.config, self._soft_sensors, self.store, self.channels)

    def publish(self, topic: str, payload: bytes, *, retain: bool = True) -> None:
        """Store a message in the open transaction. It is sent after the commit."""
        if retain:
            outbox.retain(self.store, topic, payload)
        if self.config.mqtt:
            outbox.enqueue(self.store, topic, payload, urgent=topics.is_alert(topic), retain=retain)
        self.messages_stored += 1

    def complain(self, source: str, counter: str, problem: Text) -> None:
        """Count bad input, and log it sparingly: the log is on the card too."""
        self.counters[counter] += 1
        self._garbled.add(source)
        self.sensors.problems[source] = Text(
            f"its last message was unusable: {problem}", f"最近一条消息无法使用：{zh(problem)}"
        )
        now_s = time.monotonic()
        if now_s >= self._complained_s.get((source, counter), 0):
            self._complained_s[source, counter] = now_s + _COMPLAIN_EVERY_S
            log.warning("Source %s sent something unusable: %s. More of this is only counted.", source, problem)

    def commit(self) -> None:
        """Commit the readings, the alert state and the outbox in one transaction."""
        self._recall_revised()
        self.rules.settle()
        self._store_alerts()
        for grade in self.grades.values():
            grade.publish_if_changed()
        self._note_stuck_clocks()
        self._memory.save()
        if (totals := self._pipeline.derived.deriver.state) != self._saved_totals:
            self._saved_totals = totals
            self.store.put(TOTALS, totals)
        self.store.commit()

    def save_statistics(self) -> None:
        """Store the counters and the sensors' pace. They change all the time, so they are left out of `commit`."""
        self.store.put(COUNTERS, dict(self.counters))
        save_sensors(self.store, self.channels)

    def _recall_revised(self) -> None:
        """Carry on from the channels whose stored readings have changed by another way than the pipeline."""
        store, (revision, rewrites) = self.store, self._recalled
        if store.revision != revision:
            self._recalled = store.revision, store.rewrites
            for state in self.channels.values():
                if store.rewritten.get(state.id, 0) > rewrites:
                    self.rules.recall(state)
            self.rules.review.advance(late_too=False)

    def _note_stuck_clocks(self) -> None:
        """After a restart, a stuck clock's sensor that comes back to its first value must not pass for a repeat."""
        memory = self._memory
        memory.stuck_at.clear()
        for name in (*memory.wrong_clocks, *memory.doubts):
            if (time_ms := self.channels[name].sensor.clock.alive_at_ms) is not None:
                memory.stuck_at[name] = time_ms

    def _store_alerts(self) -> None:
        outgoing, self.alerts.outgoing = self.alerts.outgoing, []
        for alert, is_state, is_new in outgoing:
            payload = msgspec.json.encode(structs.replace(alert, unsaved=True) if self.store.in_memory else alert)
            self.publish(topics.named(topics.ALERTS, alert.rule), payload, retain=is_state)
            if is_new:
                logs.log_alert(self.store, now_ms(), alert.rule, payload)
                event = "acknowledged" if alert.state == "firing" and alert.acknowledged else alert.state
                level = logging.WARNING if event == "firing" else logging.INFO
                log.log(level, "Alert %s %s: %s", alert.rule, event, alert.message.replace("\n", " "))

    def _clear_removed(self) -> None:
        config = self.config
        jobs = {*config.grading, *config.forecasts, *config.events}
        flat = [name for name, channel in config.channels.items() if channel.checks.flat_for]
        subjects: dict[str, Iterable[str]] = {
            SILENT: config.sources,
            CLOCK: config.sources,
            FAILED: config.channels,
            FLAT: flat,
            BLIND: config.alerts,
            UNSKILLED: jobs,
            JOB_FAILED: jobs,
        }
        configured = {*config.alerts, *(kind + name for kind, names in subjects.items() for name in names)}
        removed = [
            rule
            for rule in self.alerts.current
            if rule not in configured and ("." not in rule or rule.startswith(tuple(subjects)))
        ]
        for rule in removed:
            self.alerts.resolve(rule, self.alerts.say("removed"))
            del self.alerts.current[rule]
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
