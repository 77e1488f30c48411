"""The model runs themselves. This module is imported only in a child process, and changes nothing."""

from datetime import date
from pathlib import Path

from station_agent.forecasting.issue import issue
from station_agent.forecasting.loading import load_model
from station_agent.forecasting.message import Forecast
from station_agent.grading.live import with_model
from station_agent.grading.message import GradeMessage
from station_agent.grading.model import read_grader
from station_agent.grading.standards import Standard
from station_agent.models.bundle import self_test
from station_agent.store.daily import Days


def try_out(bundle: Path) -> None:
    """The stored vectors in every runtime, and whether this release knows how to run the model."""
    kind = self_test(bundle).kind
    if kind == "forecaster":
        load_model(bundle)
    elif kind == "grader":
        read_grader(bundle)


def forecast(bundle: Path, days: Days, last_days: list[date]) -> Forecast:
    """From the first of `last_days` whose input is there."""
    for last_day in last_days:
        message = issue(bundle, days, last_day)
        if not message.stale:
            break
    return message


def grade(bundle: Path, standard: Standard, message: GradeMessage) -> GradeMessage:
    grader = read_grader(bundle, standard)
    return with_model(message, grader, grader.bundle.manifest.name)
