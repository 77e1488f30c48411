"""Rules on a grade. `worse_than` is a watch on each indicator, and one alert that is open while any of them fires."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

from station_agent.alerts.conditions import Subject
from station_agent.alerts.sentences import amount, sentence
from station_agent.alerts.state import AlertState, Finding
from station_agent.alerts.trigger import BREACH, CLEAR, DEADBAND, Trigger, Verdict
from station_agent.alerts.watch import Ledger, Watch
from station_agent.grading.live import Classifier, Feed
from station_agent.grading.message import GradeMessage, IndicatorState
from station_agent.grading.standards import Standard
from station_agent.languages import Language, zh_unit
from station_agent.records import QUALIFIER_BITS

# By rule: the channels that keep it open, each with the class that the operator knows of. The writer saves it.
Raised = dict[str, dict[str, int]]


class ClassLimit:
    """The condition that one indicator is worse than a class."""

    def __init__(self, standard: Standard, feed: Feed, limit: int, subject: Subject) -> None:
        self.water_class = 0  # of the last reading judged
        self._standard, self._feed, self._limit, self._subject = standard, feed, limit, subject
        self._classifier = Classifier(standard, feed)

    def judge(self, time_ms: int, value: float, status: int) -> Verdict | None:
        water_class, at_worst = self._classifier.classes(value, status & QUALIFIER_BITS)
        if not water_class or water_class <= self._limit < at_worst:  # such as ">0.15", with a limit of 0.2
            return None
        self.water_class = water_class
        return BREACH if water_class > self._limit else CLEAR

    def excess(self, value: float) -> float:
        return self._classifier.position(value)

    def describe(self, value: float, status: int, verdict: Verdict) -> Finding:
        label, unit, _, language = self._subject
        if verdict != BREACH:
            return _better(self._standard, self.water_class, language)
        cause = f"{label} {amount(value, unit, status & QUALIFIER_BITS, exact=True)}"
        return _worse(self._standard, self.water_class, self._limit, cause, "", language)

    def fresh_copy(self) -> Self:
        return copy(self)


class IndicatorWatch(Watch):
    """Watches one indicator of a grade. Its `GradeRule` sends the messages, once all readings of a moment are in."""

    condition: ClassLimit

    def __init__(
        self, rule: "GradeRule", channel: str, condition: ClassLimit, trigger: Trigger, ledger: Ledger
    ) -> None:
        super().__init__(rule.name, channel, condition, trigger, rule.alerts, ledger)
        self.settled_class = 0  # its class when the rule last spoke
        self._rule = rule

    def open(self, time_ms: int, finding: Finding, *, late: bool) -> None:
        super().open(time_ms, finding, late=late)
        self.condition.water_class = int(finding.value or 0)
        self._rule.unsettle(time_ms)

    def siblings(self) -> Sequence[Watch]:
        return self._rule.watches

    def _has_news(self) -> bool:
        return self.condition.water_class != self.settled_class

    def _restate(self, time_ms: int, value: float, status: int) -> None:
        self._rule.outdated_ms = time_ms

    def _tell(self, time_ms: int, value: float, status: int, verdict: Verdict) -> None:
        self._rule.unsettle(time_ms)

    def _tell_end(self, time_ms: int, finding: Finding) -> None:
        self._rule.unsettle(time_ms)


class GradeRule:
    def __init__(
        self,
        name: str,
        standard: Standard,
        limit: int,
        alerts: AlertState,
        raised: Raised,
        assess: Callable[[], GradeMessage],
        label: Callable[[str], str],
        unsettled: dict["GradeRule", int],
    ) -> None:
        """`assess` gives the present grade. A rule with something to tell enters itself in `unsettled`."""
        self.name = name
        self.alerts = alerts
        self.watches: list[IndicatorWatch] = []
        # Of a reading that changes only the words. Those take a whole grade to make, so they wait for the batch's end.
        self.outdated_ms: int | None = None
        self._standard, self._limit = standard, limit
        self._raised = raised
        self._assess = assess
        self._label = label
        self._unsettled = unsettled

    def unsettle(self, time_ms: int) -> None:
        self._unsettled[self] = time_ms

    def settle(self, time_ms: int) -> None:
        """Fire, fire again or resolve, as the indicators' watches now stand."""
        alerts, known, self.outdated_ms = self.alerts, self._raised.pop(self.name, {}), None
        for watch in self.watches:
            watch.settled_class = watch.condition.water_class
        classes = {watch.channel: watch.condition.water_class for watch in self.watches if watch.trigger.firing}
        if not classes:
            back = [each for watch in self.watches if 0 < (each := watch.condition.water_class) <= self._limit]
            finding = _better(self._standard, max(back, default=self._limit), alerts.language)
            alerts.resolve(self.name, finding.message, time_ms=time_ms, value=finding.value)
            return
        finding, alert = self._describe(max(classes.values())), alerts.open_alert(self.name)
        if alert and alert.acknowledged:
            known = known or dict.fromkeys(classes, int(alert.value or 0))  # the first release kept only the class
            worse = any(water_class > known.get(channel, 0) for channel, water_class in classes.items())
            if not worse:
                classes = {channel: known[channel] for channel in classes}
        else:
            worse = alert is not None and (finding.value or 0) > (alert.value or 0)
        self._raised[self.name] = classes
        alerts.fire_for(self.name, finding, time_ms, again=worse)

    def _describe(self, at_least: int) -> Finding:
        grade, language = self._assess(), self.alerts.language
        deciding = [grade.indicators[key] for key in grade.decided_by]
        causes = ", ".join(f"{self._label(each.channel)} {_result(each, language)}" for each in deciding)
        missing = [self._label(grade.indicators[key].channel) for key in grade.missing if key not in grade.decided_by]
        water_class = max(grade.water_class or 0, at_least)
        may_be_worse = missing and water_class < self._standard.worst_class
        or_worse = sentence(language, "or_worse", missing=", ".join(missing)) if may_be_worse else ""
        return _worse(self._standard, water_class, self._limit, causes, or_worse, language)


class UnfamiliarRule:
    """`unfamiliar = true`: the grade's model has never seen such water."""

    def __init__(self, name: str, trigger: Trigger, alerts: AlertState) -> None:
        self.name = name
        self._trigger = trigger
        self._alerts = alerts

    def see(self, time_ms: int, grade: GradeMessage) -> None:
        """Take a grade that bears a model's answer. One with a dead sensor can fire the rule but not resolve it."""
        verdict: Verdict = BREACH if grade.unfamiliar else CLEAR if grade.complete else DEADBAND
        turn, alerts = self._trigger.step(time_ms, verdict), self._alerts
        if turn == "fire":
            alerts.fire(self.name, alerts.say("unfamiliar", name=grade.model))
        elif turn == "resolve":
            alerts.resolve(self.name, alerts.say("familiar", name=grade.model))


def _worse(standard: Standard, water_class: int, limit: int, causes: str, or_worse: str, language: Language) -> Finding:
    label = _class_in_words(standard, water_class, language)
    message = sentence(language, "worse", label=label, or_worse=or_worse, limit=standard.label(limit), causes=causes)
    return Finding(message, water_class, limit, "class")


def _better(standard: Standard, water_class: int, language: Language) -> Finding:
    return Finding(sentence(language, "better", label=_class_in_words(standard, water_class, language)), water_class)


def _class_in_words(standard: Standard, water_class: int, language: Language) -> str:
    if standard.is_unnamed(water_class):
        return sentence(language, "beyond_class", label=standard.label(water_class - 1))
    return sentence(language, "class", label=standard.label(water_class))


def _result(state: IndicatorState, language: Language) -> str:
    unit = zh_unit(state.unit) if language == "zh" else state.unit
    return state.qualifier + ("" if state.value is None else amount(state.value, unit, exact=True))
