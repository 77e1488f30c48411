"""What scheduled grades and forecasts share: one run at a time, and what happens when the model fails."""

from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from station_agent.alerts.own import JOB_FAILED, ROLLED_BACK
from station_agent.child import ChildStopped, run_child
from station_agent.errors import StationError
from station_agent.station.station import Station
from station_agent.tasks import OneAtATime, Task, Tasks, awaiting

T = TypeVar("T")

LIMIT_S, _MEMORY_MB = 300, 512


def in_child(function: str, result: type[T], bundle: Path, **arguments: Any) -> T:
    """Call a function of model_runs.py, within a model's limits of time and memory."""
    target = f"station_agent.jobs.model_runs:{function}"
    return run_child(target, result, limit_s=LIMIT_S, memory_mb=_MEMORY_MB, bundle=bundle, **arguments)


class ModelJob(OneAtATime):
    def __init__(self, name: str, station: Station, tasks: Tasks) -> None:
        super().__init__(tasks)
        self.name = name
        self.station = station

    def run_model(self, model: str, function: str, result: type[T], **arguments: Any) -> Task[T | None]:
        """Run the active version in a child. One that fails is rolled back, which brings on another run."""
        station, board = self.station, self.station.board
        bundle = None
        try:
            bundle = station.registry.active_path(model)
            if bundle is None:
                return None
            answer = yield from awaiting(partial(in_child, function, result, bundle, **arguments))
        except ChildStopped as error:
            self.failed(error)
        except StationError as error:
            self.roll_back(model, error, bundle.stem if bundle else None)
        else:
            board.resolve(JOB_FAILED + self.name, board.say("job_done", name=self.name))
            return answer
        return None

    def failed(self, error: Exception) -> None:
        board = self.station.board
        if JOB_FAILED + self.name not in board.firing:
            self.station.check_wanted = True  # jobs read parts of the database that the writer never does
        board.fire(JOB_FAILED + self.name, board.say("job_failed", name=self.name, cause=str(error).rstrip(".")))

    def roll_back(self, model: str, error: Exception, failed: str | None = None) -> None:
        """`failed` is the version that was run; by default the active one."""
        station, board = self.station, self.station.board
        try:
            failed = failed or station.registry.history(model).active or ""
            earlier = station.registry.mark_failed(model, failed)
        except StationError:
            earlier = None
        if earlier is None:
            self.failed(error)
            return
        cause = str(error).rstrip(".")
        board.resolve(ROLLED_BACK + model, board.say("replaced", name=model, active=earlier.version))
        board.fire(
            ROLLED_BACK + model,
            board.say("rolled_back", name=model, failed=failed, active=earlier.version, cause=cause),
        )
        station.revised()
