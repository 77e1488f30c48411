"""The configured rules, bound to the station's channels and grades, and carried on from what the store holds."""

from collections.abc import Iterator, Mapping
from math import inf

from station_agent.alerts.blind import Blindness
from station_agent.alerts.conditions import Condition, Limit, Rate
from station_agent.alerts.event_rules import EventRule
from station_agent.alerts.forecast_rules import ForecastRule
from station_agent.alerts.grade_rules import ClassLimit, GradeRule, IndicatorWatch, UnfamiliarRule
from station_agent.alerts.late import LateTeller
from station_agent.alerts.outlook_rules import OutlookRule
from station_agent.alerts.rules import Rule
from station_agent.alerts.sensors import SensorAlerts
from station_agent.alerts.state import AlertState, ms_of
from station_agent.alerts.trigger import BREACH, CLEAR, Trigger
from station_agent.alerts.watch import Told, Watch
from station_agent.config.schema import Config
from station_agent.records import Reading, usable
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.store.verdicts import PREFIX, StoredLedger
from station_agent.times import BEGINNING_MS, now_ms
from station_agent.writer.channel_state import ChannelState, subject_of
from station_agent.writer.grades import LiveGrade
from station_agent.writer.misdated import Misdated
from station_agent.writer.monitoring import Monitoring
from station_agent.writer.review import Review
from station_agent.writer.rule_memory import RuleMemory

_MEANINGS = Entry(f"{PREFIX}meanings", dict[str, str], {})  # of each rule, to notice a change


def conditions_of(config: Config, rule: Rule) -> Iterator[tuple[str, Condition]]:
    """The channels whose readings a rule judges, each with its condition."""
    if rule.channel:
        yield rule.channel, (Limit if rule.change is None else Rate)(rule, subject_of(config, rule.channel))
    elif rule.grade and rule.worse_than is not None:
        standard = config.bindings[rule.grade].standard
        for feed in config.bindings[rule.grade].feeds:
            if feed.counted:
                yield (
                    feed.channel,
                    ClassLimit(standard, feed, standard.class_of(rule.worse_than), subject_of(config, feed.channel)),
                )


class Rules:
    def __init__(
        self,
        config: Config,
        store: Store,
        alerts: AlertState,
        memory: RuleMemory,
        channels: Mapping[str, ChannelState],
        grades: Mapping[str, LiveGrade],
        sensors: SensorAlerts,
        before: "Rules | None",
    ) -> None:
        """`before` are the rules in force until this reload or change of store. None at a start."""
        self.unsettled: dict[GradeRule, int] = {}  # those with something to tell, and the time of their last reading
        kept = before.monitoring.items() if before else ()
        self.monitoring: dict[str, Monitoring] = {name: each for name, each in kept if name in config.events}
        self._grade_rules: list[GradeRule] = []
        self._config = config
        self._alerts = alerts
        self._memory = memory
        self._channels = channels
        self._grades = grades
        self._sensors = sensors
        self._ledger = StoredLedger(store)
        self._meanings = {name: self._meaning(rule) for name, rule in config.alerts.items()}
        reopened = self._forget_changed(_MEANINGS.read(store.db))
        store.put(_MEANINGS, self._meanings)
        self._watches = [watch for name, rule in config.alerts.items() for watch in self._watches_of(name, rule)]
        for watch in self._watches:
            channels[watch.channel].watches.append(watch)
            channels[watch.channel].listeners.append(watch)
        self.misdated = Misdated(memory.misdated, memory.misdated_holds, channels)
        self.review = Review(store, channels, memory, self.misdated, LateTeller(alerts, memory.quotas, now_ms))
        for watch in self._watches:
            if watch.name in reopened:
                self.review.reopen(watch)
        self._unjudged: set[str] = set()  # channels whose present reading did not come through the pipeline
        for state in channels.values():
            self._carry_on(state, before)
        self.blindness = Blindness(
            alerts, sensors, [(watch, channels[watch.channel].sensor) for watch in self._watches]
        )

    def on_forecast(self, forecast: str) -> list[ForecastRule]:
        rules = [
            name for name, rule in self._config.alerts.items() if rule.forecast == forecast and not rule.percentile
        ]
        return [ForecastRule(name, self._job_trigger(name), self._alerts) for name in rules]

    def on_outlook(self, forecast: str) -> list[OutlookRule]:
        rules = [name for name, rule in self._config.alerts.items() if rule.forecast == forecast and rule.percentile]
        return [OutlookRule(name, self._job_trigger(name), self._alerts) for name in rules]

    def on_familiarity(self, grade: str) -> list[UnfamiliarRule]:
        rules = [name for name, rule in self._config.alerts.items() if rule.grade == grade and rule.unfamiliar]
        return [UnfamiliarRule(name, self._job_trigger(name), self._alerts) for name in rules]

    def on_events(self, events: str) -> list[EventRule]:
        rules, teller = self._config.alerts.items(), LateTeller(self._alerts, self._memory.quotas, now_ms)
        return [EventRule(name, rule, self._alerts, teller) for name, rule in rules if rule.events == events]

    def recall(self, state: ChannelState) -> None:
        """Carry on from a channel whose stored readings have changed: by an import, a correction or a rejection."""
        self._recall(state)
        self.review.load_windows(state)
        for grade in self._grades.values():
            grade.may_have_changed = grade.may_have_changed or state.name in grade.indicators

    def tell_news(self) -> None:
        while self.unsettled:
            rule, time_ms = self.unsettled.popitem()
            rule.settle(time_ms)

    def settle(self) -> None:
        """At the end of a batch of readings: the news, and the words of the grade alerts that stay open."""
        self.tell_news()
        for rule in self._grade_rules:
            if rule.outdated_ms is not None:
                rule.settle(rule.outdated_ms)

    def tick(self) -> None:
        for name in [name for name in self._unjudged if not self._sensors.is_starting(name)]:
            self._unjudged.remove(name)
            self._judge_present(self._channels[name])
        self.review.tick()
        self.settle()
        self.blindness.tick()

    def _meaning(self, rule: Rule) -> str:
        if rule.events:
            return f"{rule.meaning} {self._config.events[rule.events]}"
        if not rule.grade:
            return rule.meaning
        binding = self._config.bindings[rule.grade]
        return f"{rule.meaning} {binding.standard.full_title} {binding.channels}"

    def _forget_changed(self, meanings: dict[str, str]) -> set[str]:
        """End the episodes of rules that have changed, and forget what they knew. Returns those that were open."""
        memory, alerts = self._memory, self._alerts
        changed = {name for name, meaning in meanings.items() if self._meanings.get(name) != meaning}
        were_open = changed & alerts.firing & self._meanings.keys()
        for name in were_open:
            alerts.resolve(name, alerts.say("changed"))
        for name in changed:
            self._ledger.forget(name)
        for kept in (memory.holds, memory.raised, memory.quotas):
            for key in [
                key for key in kept if (name := key.partition("\n")[0]) in changed or name not in self._meanings
            ]:
                del kept[key]
        return were_open

    def _watches_of(self, name: str, rule: Rule) -> list[Watch]:
        alerts, holds, conditions = self._alerts, self._memory.holds, list(conditions_of(self._config, rule))
        if rule.channel:
            trigger = Trigger(name, rule, holds, self._channels[rule.channel].gap_ms, name in alerts.firing)
            return [Watch(name, rule.channel, conditions[0][1], trigger, alerts, self._ledger)]
        if not rule.grade or rule.worse_than is None:
            return []
        grade, raised = self._grades[rule.grade], self._memory.raised
        standard = grade.binding.standard
        limit = standard.class_of(rule.worse_than)
        grade_rule = GradeRule(name, standard, limit, alerts, raised, grade.assess, self._config.label, self.unsettled)
        for channel, condition in conditions:
            assert isinstance(condition, ClassLimit)
            # An alert of the first release does not say which indicators raised it, so each must show that it is back.
            firing = name in alerts.firing and channel in raised.get(name, (channel,))
            trigger = Trigger(f"{name}\n{channel}", rule, holds, self._channels[channel].gap_ms, firing)
            grade_rule.watches.append(IndicatorWatch(grade_rule, channel, condition, trigger, self._ledger))
        self._grade_rules.append(grade_rule)
        return list(grade_rule.watches)

    def _job_trigger(self, name: str) -> Trigger:
        """The trigger of a rule that is judged by a job's runs. No pause between runs restarts its hold."""
        return Trigger(name, self._config.alerts[name], self._memory.holds, lambda: inf, name in self._alerts.firing)

    def _recall(self, state: ChannelState, before: ChannelState | None = None) -> list[Reading]:
        stored = state.recall(before)
        for grade in self._grades.values():
            grade.recall(state.name)
        if any(isinstance(watch, IndicatorWatch) for watch in state.watches):
            self._unjudged.add(state.name)
        return stored

    def _carry_on(self, state: ChannelState, before: "Rules | None") -> None:
        """Restore a channel and its watches from the stored readings, without firing or resolving anything."""
        stored = self._recall(state, before._channels.get(state.name) if before else None)
        if not state.watches:
            return
        readings = [
            (each.time_ms, (each.value or 0.0) + state.amendments(each.time_ms)[0], each.status)
            for each in stored
            if usable(each.status)
        ]
        for watch in state.watches:
            is_rate = isinstance(watch.condition, Rate)
            judged = (each[0] for each in reversed(readings) if is_rate or watch.condition.judge(*each) is not None)
            watch.trigger.last_ms = max(next(judged, BEGINNING_MS), self.misdated.held_until_ms(watch))
            if watch.trigger.firing:
                self._carry_on_firing(watch, bool(stored))
        if not all(self._take_window(watch, state, before) for watch in state.watches):
            self.review.load_windows(state)

    def _carry_on_firing(self, watch: Watch, has_readings: bool) -> None:
        """Give a watch whose alert is open its class and its ledger entry, which the first release did not keep."""
        alert = self._alerts.current[watch.name]
        if isinstance(watch, IndicatorWatch):
            known = self._memory.raised.get(watch.name)
            if known is None and not has_readings:
                watch.trigger.firing = False
                return
            watch.condition.water_class = watch.condition.water_class or (known or {}).get(watch.channel, 0)
        if self._ledger.newest(watch.name, watch.channel) is None:
            at_ms = ms_of(alert.time)
            self._ledger.put(watch.name, Told(watch.channel, at_ms, at_ms, at_ms))

    def _take_window(self, watch: Watch, state: ChannelState, before: "Rules | None") -> bool:
        """Take over a rate rule's window, which the store cannot give while the disk is out. False: there is none."""
        if not isinstance(watch.condition, Rate):
            return True
        if before is None or before._meanings.get(watch.name) != self._meanings[watch.name]:
            return False
        old = next(each for each in before._channels[watch.channel].watches if each.name == watch.name)
        assert isinstance(old.condition, Rate)
        watch.condition.lows, watch.condition.whole_from_ms = old.condition.lows, old.condition.whole_from_ms
        if old.trigger.last_ms > state.last_ms:  # a commit failed, and its readings are about to come again
            watch.condition.whole_from_ms = max(old.condition.whole_from_ms, old.trigger.last_ms + 1)
        return True

    def _judge_present(self, state: ChannelState) -> None:
        """Let grade rules judge the channel's latest usable reading, which an import or field work may have changed."""
        if state.name in self._memory.wrong_clocks or state.sensor.last_ms > state.last_ms:
            return
        for watch in state.watches:
            grade = self._grades.get(watch.trigger.rule.grade or "")
            if grade and (last := grade.indicators[state.name].last_usable):
                verdict = watch.condition.judge(last.time_ms, last.value or 0.0, last.status)
                counts = grade.is_fresh(state.name) or not self._sensors.is_measured(state.name)
                if verdict == CLEAR or (verdict == BREACH and (counts or watch.trigger.firing)):
                    time_ms = max(last.time_ms, watch.trigger.last_ms)
                    watch.see(time_ms, last.value or 0.0, last.status, repeat=last.time_ms <= watch.trigger.last_ms)
