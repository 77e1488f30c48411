"""The jobs that a configuration asks for."""

from typing import Protocol

from station_agent.jobs.forecast import ForecastJob
from station_agent.jobs.grade import GradeJob
from station_agent.jobs.home_assistant import HomeAssistantJob
from station_agent.jobs.unfinished import UnfinishedWork
from station_agent.jobs.upkeep import Upkeep
from station_agent.jobs.watch import WatchJob
from station_agent.station.station import Station
from station_agent.tasks import Tasks


class Job(Protocol):
    def tick(self) -> None:
        """Called once a second, inside the writer's transaction. Anything slow is started as a task."""


def jobs_for(station: Station, tasks: Tasks) -> list[Job]:
    config = station.config
    return [
        *(GradeJob(name, station, tasks) for name in config.grading),
        *(ForecastJob(name, station, tasks) for name in config.forecasts),
        *(WatchJob(name, station, tasks) for name, source in config.sources.items() if source.type == "file"),
        UnfinishedWork(station, tasks),
        Upkeep(station, tasks),
        HomeAssistantJob(station),
    ]
