"""A grade's routine message at each round time, with its model's answer. The writer publishes the changes between."""

from collections.abc import Callable

from station_agent.grading.message import GradeMessage
from station_agent.jobs import model_runs
from station_agent.jobs.model_job import ModelJob
from station_agent.tasks import Task, Tasks
from station_agent.times import now_ms
from station_agent.writer.grades import is_news
from station_agent.writer.station import Station


class GradeJob(ModelJob):
    def __init__(self, name: str, station: Station, tasks: Tasks, check_database: Callable[[], None]) -> None:
        super().__init__(name, station, tasks, check_database)
        self._table, self._grade = station.config.grading[name], station.grades[name]
        self._rules = station.rules.on_familiarity(name)
        self._ran_for: object = None
        self._was_complete = False

    def tick(self) -> None:
        """Publish at each round time, after a change of model or stored readings, and when first complete."""
        station, model, published = self.station, self._table.model, self._grade.published
        self._was_complete = self._was_complete or bool(published and published.complete)
        occasion = (now_ms() // self._table.every.ms, station.revision, model and (bool(published), self._was_complete))
        if occasion == self._ran_for or self.busy:
            return
        self._ran_for = occasion
        self._watch_installed(model)
        grade = self._grade.assess()
        if grade.water_class is None and published is None:
            return
        if model and not station.store.in_memory:
            self.start(self._add_model(model, grade))
        else:
            self._grade.publish(grade)

    def _watch_installed(self, model: str | None) -> None:
        blindness = self.station.rules.blindness
        for rule in self._rules:
            if model and self.lacks(model):
                blindness.cannot_see(rule.name, "no_model", model=model)
            else:
                blindness.sees(rule.name)

    def _add_model(self, model: str, grade: GradeMessage) -> Task[None]:
        with_model = yield from self.run_model(model, model_runs.grade, self._grade.binding.standard, grade)
        if with_model and with_model.unfamiliar is not None:
            for rule in self._rules:
                rule.see(now_ms(), with_model)
        if is_news(self._grade.assess(), grade):  # the water has changed meanwhile, and that has been published
            self._ran_for = None
        else:
            self._grade.publish(with_model or grade)
