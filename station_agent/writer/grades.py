"""A [grading.NAME] that follows the readings. Each change of its class or completeness is published at once."""

from collections import deque
from collections.abc import Callable, Mapping
from datetime import tzinfo

import msgspec

from station_agent.alerts.sensors import SensorAlerts
from station_agent.clock import present_ends_ms
from station_agent.grading.live import RECENT_READINGS, Binding, Classifier, Feed, assess
from station_agent.grading.message import GradeMessage
from station_agent.languages import Language
from station_agent.records import NOT_DETECTED, QUALIFIER_BITS, Reading, usable
from station_agent.store import logs, outbox, queries
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, now_ms
from station_agent.uplink import topics
from station_agent.writer.channel_state import ChannelState

_NEWEST_READ = 50  # of each channel, usable or not


class _Indicator:
    """One channel's part in a grade."""

    def __init__(self, grade: "LiveGrade", feed: Feed, state: ChannelState) -> None:
        self.state = state
        self.readings: deque[Reading] = deque(maxlen=RECENT_READINGS + _NEWEST_READ)
        self.seen_ms = BEGINNING_MS  # of its last usable reading or repeat
        self.was_fresh = False  # when the grade was last made
        self._grade = grade
        self._classifier = Classifier(grade.binding.standard, feed)
        self._classes: tuple[int, int] | None = None

    def see(self, time_ms: int, value: float, status: int, repeat: bool = False) -> None:
        self.seen_ms, qualifier = time_ms, status & QUALIFIER_BITS
        if not repeat:
            self.readings.append(Reading(time_ms, None if qualifier == NOT_DETECTED else value, status))
        classes = self._classifier.classes(value, qualifier)
        if classes != self._classes or not self.was_fresh:
            self._classes, self._grade.may_have_changed = classes, True

    def recall(self, store: Store) -> None:
        db, number = store.db, self.state.id
        newest = queries.latest(db, number, _NEWEST_READ, before_ms=present_ends_ms())
        if len(newest) == _NEWEST_READ and sum(usable(each.status) for each in newest) < RECENT_READINGS:
            newest[:0] = queries.latest(db, number, RECENT_READINGS, before_ms=newest[0].time_ms, only_usable=True)
        self.readings.clear()
        self.readings.extend(newest)
        self._classes = None
        last = self.last_usable
        stands = self.state.held_by and last is not None and last is newest[-1]  # its repeats are not stored
        self.seen_ms = self.state.sensor.last_ms if stands else last.time_ms if last else BEGINNING_MS

    @property
    def last_usable(self) -> Reading | None:
        return next((reading for reading in reversed(self.readings) if usable(reading.status)), None)


class LiveGrade:
    def __init__(
        self,
        name: str,
        binding: Binding,
        channels: Mapping[str, ChannelState],
        sensors: SensorAlerts,
        store: Store,
        zone: tzinfo,
        language: Language,
        publish: Callable[[str, bytes], None],
    ) -> None:
        self.name = name
        self.binding = binding
        self.may_have_changed = False
        self._topic = topics.named(topics.GRADES, name)
        saved = outbox.retained(store.db, self._topic).get(self._topic)
        self.published = msgspec.json.decode(saved, type=GradeMessage) if saved else None
        self.indicators = {feed.channel: _Indicator(self, feed, channels[feed.channel]) for feed in binding.feeds}
        self._sensors = sensors
        self._store = store
        self._zone = zone
        self._language = language
        self._publish = publish
        for indicator in self.indicators.values():
            indicator.state.listeners.insert(0, indicator)

    def recall(self, channel: str) -> None:
        """Carry on from the channel's stored readings, if it is one of this grade's."""
        if indicator := self.indicators.get(channel):
            indicator.recall(self._store)

    def is_fresh(self, channel: str) -> bool:
        indicator = self.indicators[channel]
        sensor = indicator.state.sensor
        return (
            not sensor.failing
            and sensor.last_ms - indicator.seen_ms <= sensor.limit_ms
            and self._sensors.is_fresh(channel)
        )

    def tick(self) -> None:
        """Notice an indicator that has gone stale."""
        if any(self.is_fresh(name) != indicator.was_fresh for name, indicator in self.indicators.items()):
            self.may_have_changed = True

    def assess(self) -> GradeMessage:
        readings = {name: indicator.readings for name, indicator in self.indicators.items()}
        fresh = set(filter(self.is_fresh, readings))
        return assess(self.binding, readings, fresh, now_ms(), self._zone, self.published, self._language)

    def publish_if_changed(self) -> None:
        if self.may_have_changed:
            self.may_have_changed = False
            for name, indicator in self.indicators.items():
                indicator.was_fresh = self.is_fresh(name)
            if is_news(grade := self.assess(), self.published):
                self.publish(grade)

    def publish(self, grade: GradeMessage) -> None:
        self.published = grade
        self._publish(self._topic, msgspec.json.encode(grade))
        decided_by = " ".join(grade.decided_by)
        logs.log_grade(self._store, now_ms(), self.name, grade.water_class, grade.score, decided_by, grade.complete)


def is_news(grade: GradeMessage, before: GradeMessage | None) -> bool:
    if before is None:
        return grade.water_class is not None
    return _headline(grade) != _headline(before)


def _headline(grade: GradeMessage) -> object:
    return grade.water_class, grade.class_at_worst, grade.missing, grade.decided_by
