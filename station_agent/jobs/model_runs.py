"""The model runs themselves. Each is made in a child process, which alone loads NumPy, and changes nothing."""

from datetime import date
from pathlib import Path

from msgspec import structs

from station_agent.child import Child
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.message import Forecast
from station_agent.grading.live import with_model
from station_agent.grading.message import GradeMessage
from station_agent.grading.standards import Standard
from station_agent.store.daily import Days
from station_agent.store.hours import unpacked
from station_agent.weather.for_models import Bulletins
from station_agent.weather.open_meteo import CREDIT

MODEL_CHILD = Child(limit_s=300, memory_mb=512)


def try_out(bundle: Path) -> None:
    """Run the bundle's stored vectors in every runtime, and check that this release knows how to run the model."""
    from station_agent.events.from_files import bundles as detectors
    from station_agent.forecasting.from_files.bundles import load_model
    from station_agent.grading.model import read_grader
    from station_agent.models.bundle import self_test

    kind = self_test(bundle).kind
    if kind == "forecaster":
        load_model(bundle)
    elif kind == "grader":
        read_grader(bundle)
    elif kind == "detector":
        detectors.load_model(bundle)


def check_runtimes() -> None:
    """Run a tiny model that is known to be good, on NumPy and on onnxruntime where that is installed."""
    from station_agent.models.known_good import check

    check()


def forecast(
    bundle: Path, days: Days | bytes, last_days: list[date], language: str, clock: HourClock, bulletins: Bulletins
) -> Forecast:
    """Issue a forecast from the first of `last_days` whose input is there. Hours come packed, as they were read."""
    from station_agent.forecasting.from_files.bundles import load_model
    from station_agent.forecasting.issue import issue

    model = load_model(bundle)
    for last_day in last_days:
        weather = bulletins.issues(model.manifest, clock, last_day)
        message = issue(model, unpacked(days) if isinstance(days, bytes) else days, last_day, language, clock, weather)
        if not message.stale:
            return structs.replace(message, notes=[*message.notes, CREDIT]) if any(weather.values()) else message
    return message


def grade(bundle: Path, standard: Standard, message: GradeMessage) -> GradeMessage:
    """Add the grader's answer to the standard's."""
    from station_agent.grading.model import read_grader

    grader = read_grader(bundle, standard)
    return with_model(message, grader, grader.bundle.manifest.name)
