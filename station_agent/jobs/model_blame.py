"""Telling a model that is broken from a machine on which no model can run.

A failure alone does not say which it is: NumPy, onnxruntime, the memory or the card may be at fault, or the job's data.
So a model is blamed only where something else, tried in the same way, works.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from station_agent.child import ChildHindered, ChildStopped
from station_agent.errors import StationError
from station_agent.jobs.model_runs import MODEL_CHILD, check_runtimes, try_out
from station_agent.models.archive import read_manifest
from station_agent.tasks import Task


def points_at_machine(error: Exception, bundle: Path | None = None) -> bool:
    """Whether the failure is for want of a library, memory or time, or because an existing file cannot be read."""
    if isinstance(error, ChildHindered | ChildStopped):
        return True
    try:
        if bundle:
            with bundle.open("rb") as file:
                while file.read(1 << 16):
                    pass
    except OSError as cause:
        return not isinstance(cause, FileNotFoundError)
    return False


def runtime_fault() -> Task[StationError | None]:
    """What goes wrong with a tiny model that is known to be good, if anything does."""
    return _failure(MODEL_CHILD.task(check_runtimes))


def works_instead(earlier: Path, failed: Path, job: Callable[[Path], Task[Any]]) -> Task[bool]:
    """Whether an earlier version does the job. If it needs other data than the job has, its self-test must do."""
    try:
        own = read_manifest(earlier)
    except StationError:
        return False
    try:
        same_job = read_manifest(failed).inputs == own.inputs
    except StationError:
        same_job = False
    return (yield from _failure(job(earlier) if same_job else MODEL_CHILD.task(try_out, earlier))) is None


def _failure(task: Task[Any]) -> Task[StationError | None]:
    try:
        yield from task
    except StationError as error:
        return error
    return None
