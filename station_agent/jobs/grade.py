"""A [grading.NAME] on its schedule, and the rules that watch it."""

from math import inf

import msgspec

from station_agent.alerts import cadence
from station_agent.alerts.sentences import amount
from station_agent.alerts.trigger import Trigger
from station_agent.clock import present_ends_ms
from station_agent.grading.live import RECENT_READINGS, assess
from station_agent.grading.message import GradeMessage, IndicatorState
from station_agent.jobs.model_job import ModelJob
from station_agent.records import Reading
from station_agent.station import health
from station_agent.station.station import Station
from station_agent.store import logs, queries
from station_agent.tasks import Task, Tasks
from station_agent.times import DAY_MS, monotonic_ms, now_ms
from station_agent.uplink import topics

_NEWEST_READ = 50  # of each channel, valid or not; enough to show its cadence


class GradeJob(ModelJob):
    def __init__(self, name: str, station: Station, tasks: Tasks) -> None:
        super().__init__(name, station, tasks)
        self._table, self._binding = station.config.grading[name], station.config.bindings[name]
        self._topic = topics.named(topics.GRADES, name)
        self._last = health.grades(station.config, station.store.db).get(name)
        self._triggers = [
            station.trigger(rule, lambda: inf) for rule, each in station.config.alerts.items() if each.grade == name
        ]
        for trigger in self._triggers:
            trigger.last_ms = now_ms()
        self._ran_for: tuple[int, int] | None = None
        self._awaited: dict[str, int] = {}  # channels without a fresh value -> the time of their last reading

    def tick(self) -> None:
        """Grade at each round time, and as soon as a missing indicator is back."""
        occasion = (now_ms() // self._table.every.ms, self.station.revision)
        tracks = self.station.tracks
        news = any(tracks[name].last_ms != last_ms for name, last_ms in self._awaited.items())
        if occasion == self._ran_for and not news:
            return
        scheduled, self._ran_for = occasion != self._ran_for, occasion
        grade = self._assess()
        awaited = {
            grade.indicators[key].channel: tracks[grade.indicators[key].channel].last_ms for key in grade.missing
        }
        completed, self._awaited = awaited.keys() < self._awaited.keys(), awaited
        if not (scheduled or completed or self._last is None) or (grade.water_class is None and self._last is None):
            return
        self._last = grade
        self._check_class(grade)
        if not (self._table.model and self.station.store.path):
            self._publish(grade)
        elif not self.busy:
            self.start(self._add_model(self._table.model, grade))

    def _assess(self) -> GradeMessage:
        station = self.station
        station.store.flush()
        readings = {name: self._recent(name) for name in self._binding.channels}
        fresh_for_ms = {name: self._fresh_for_ms(name, recent) for name, recent in readings.items()}
        return assess(self._binding, readings, fresh_for_ms, now_ms(), station.zone, self._last)

    def _recent(self, channel: str) -> list[Reading]:
        db, number, before_ms = self.station.store.db, self.station.ids[channel], present_ends_ms()
        newest = queries.latest(db, number, _NEWEST_READ, before_ms=before_ms)
        if len(newest) < _NEWEST_READ:
            return newest
        return queries.latest(db, number, RECENT_READINGS, before_ms=newest[0].time_ms, only_usable=True) + newest

    def _fresh_for_ms(self, name: str, recent: list[Reading]) -> float:
        track, sensors = self.station.tracks[name], self.station.sensors
        if track.failing:
            return -inf
        if track.channel.held and sensors.is_heard(name, monotonic_ms()):
            return DAY_MS  # equal results are stored once, so the last row can be older than the last analysis
        by_readings_ms = cadence.stale_after_ms(
            track.expected_ms, [each.time_ms for each in recent[-cadence.TIMES_KEPT :]]
        )
        return max(by_readings_ms, sensors.limit_ms(name)) if track.channel.source else by_readings_ms

    def _add_model(self, model: str, grade: GradeMessage) -> Task[None]:
        with_model = yield from self.run_model(
            model, "grade", GradeMessage, standard=self._binding.standard, message=grade
        )
        self._publish(with_model or grade)
        if with_model and with_model.unfamiliar is not None:
            self._check_familiar(with_model, model)
        if self._last is not grade:
            self._ran_for = None  # a newer grade was made meanwhile

    def _publish(self, grade: GradeMessage) -> None:
        self.station.publish(self._topic, msgspec.json.encode(grade))
        decided_by = " ".join(grade.decided_by)
        logs.log_grade(
            self.station.store, now_ms(), self.name, grade.water_class, grade.score, decided_by, grade.complete
        )

    def _check_class(self, grade: GradeMessage) -> None:
        standard, board = self._binding.standard, self.station.board
        for trigger in self._triggers:
            if trigger.rule.worse_than is None or grade.water_class is None:
                continue
            limit = standard.class_of(trigger.rule.worse_than)
            bad = grade.water_class > limit
            if not bad and not grade.complete:
                continue  # "this class or worse" is no evidence either way
            beyond = standard.label(grade.water_class).removeprefix("worse than ")
            label = board.say("class" if beyond == grade.label else "beyond_class", label=beyond)
            turn = trigger.step(now_ms(), breached=bad, cleared=not bad)
            if turn == "resolve":
                board.resolve(trigger.name, board.say("better", label=label), value=grade.water_class)
            elif turn == "fire":
                self._fire(trigger, grade, label, limit)

    def _fire(self, trigger: Trigger, grade: GradeMessage, label: str, limit: int) -> None:
        board = self.station.board
        deciding = [grade.indicators[key] for key in grade.decided_by]
        causes = ", ".join(f"{self.station.config.label(each.channel)} {_result(each)}" for each in deciding)
        or_worse = "" if grade.complete else board.say("or_worse", missing=", ".join(grade.missing))
        limit_label = self._binding.standard.label(limit)
        message = board.say("worse", label=label, or_worse=or_worse, limit=limit_label, causes=causes)
        board.fire(trigger.name, message, value=grade.water_class, threshold=limit, unit="class")

    def _check_familiar(self, grade: GradeMessage, model: str) -> None:
        board = self.station.board
        for trigger in self._triggers:
            if trigger.rule.unfamiliar:
                turn = trigger.step(
                    now_ms(), breached=bool(grade.unfamiliar), cleared=grade.complete and not grade.unfamiliar
                )
                if turn == "fire":
                    board.fire(trigger.name, board.say("unfamiliar", name=model))
                elif turn == "resolve":
                    board.resolve(trigger.name, board.say("familiar", name=model))


def _result(state: IndicatorState) -> str:
    return state.qualifier + ("" if state.value is None else amount(state.value, state.unit))
