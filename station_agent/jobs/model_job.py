"""What scheduled grades and forecasts share: one run at a time, and what happens when the model fails."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from station_agent.alerts.builtin import JOB_FAILED, ROLLED_BACK
from station_agent.errors import StationError
from station_agent.jobs.model_blame import points_at_machine, works_instead
from station_agent.jobs.model_runs import MODEL_CHILD
from station_agent.languages import clause
from station_agent.tasks import OneAtATime, Task, Tasks
from station_agent.writer.station import Station

P = ParamSpec("P")
T = TypeVar("T")


class ModelJob(OneAtATime):
    def __init__(self, name: str, station: Station, tasks: Tasks, check_database: Callable[[], None]) -> None:
        super().__init__(tasks)
        self._check_database = check_database
        self.name = name
        self.station = station

    def run_model(
        self, model: str, function: Callable[Concatenate[Path, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Task[T | None]:
        """Run the active version in a child, and return None if it gives no answer.

        It is rolled back, which brings on another run, only if an earlier version does the job and it then fails again.
        """
        registry, alerts = self.station.registry, self.station.alerts

        def job(bundle: Path) -> Task[T]:
            return MODEL_CHILD.task(function, bundle, *args, **kwargs)

        try:
            if (bundle := registry.active_path(model)) is None:
                return None
            try:
                answer = yield from job(bundle)
            except StationError as error:
                if points_at_machine(error, bundle) or not (
                    earlier := (yield from self._working_earlier(model, bundle, job))
                ):
                    raise
                try:
                    answer = yield from job(bundle)  # the machine may have been mended meanwhile
                except StationError as again:
                    self.roll_back(model, again, bundle.stem, earlier)
                    return None
        except (StationError, OSError) as error:
            self.failed(error)
            return None
        with suppress(StationError, OSError):
            registry.clear_failure(model, bundle.stem)
        alerts.resolve(JOB_FAILED + self.name, alerts.say("job_done", name=self.name))
        return answer

    def _working_earlier(self, model: str, failed: Path, job: Callable[[Path], Task[T]]) -> Task[str | None]:
        """The newest earlier version that works."""
        registry = self.station.registry
        for version in registry.history(model).earlier:
            if (yield from works_instead(registry.path(model, version), failed, job)):
                return version
        return None

    def lacks(self, model: str) -> bool:
        """Whether no version is installed. A damaged one shows when it is run."""
        try:
            return self.station.registry.active_path(model) is None
        except (StationError, OSError):
            return False

    def failed(self, error: Exception) -> None:
        alerts = self.station.alerts
        if JOB_FAILED + self.name not in alerts.firing:
            self._check_database()  # jobs read parts of the database that the writer never does
        alerts.fire(JOB_FAILED + self.name, alerts.say("job_failed", name=self.name, cause=clause(error)))

    def roll_back(self, model: str, error: Exception, failed: str | None = None, to: str | None = None) -> None:
        """Blame a version and go back to another, unless the error points at the machine.

        By default `failed` is the active version, and `to` is the one before it.
        """
        registry, alerts, earlier = self.station.registry, self.station.alerts, None
        with suppress(StationError, OSError):
            failed = failed or registry.history(model).active or ""
            if not points_at_machine(error, registry.path(model, failed)):
                earlier = registry.mark_failed(model, failed, to)
        if earlier is None:
            self.failed(error)
            return
        cause = clause(error)
        alerts.resolve(ROLLED_BACK + model, alerts.say("replaced", name=model, active=earlier.version))
        alerts.fire(
            ROLLED_BACK + model,
            alerts.say("rolled_back", name=model, failed=failed, active=earlier.version, cause=cause),
        )
