"""The jobs that a configuration asks for."""

from typing import Protocol

from station_agent.importing.watching import WatchJob
from station_agent.jobs.events import EventsJob
from station_agent.jobs.forecast import ForecastJob
from station_agent.jobs.grade import GradeJob
from station_agent.jobs.home_assistant import HomeAssistantJob
from station_agent.jobs.review import ReviewJob
from station_agent.jobs.unfinished import UnfinishedWork
from station_agent.jobs.upkeep import Upkeep
from station_agent.jobs.weather import WeatherJob
from station_agent.tasks import Tasks
from station_agent.writer.station import Station


class Job(Protocol):
    def tick(self) -> None:
        """Called once a second, inside the writer's transaction. Anything slow is started as a task."""


def jobs_for(station: Station, tasks: Tasks) -> list[Job]:
    config, upkeep = station.config, Upkeep(station, tasks)
    return [
        *(GradeJob(name, station, tasks, upkeep.check_soon) for name in config.grading),
        *(ForecastJob(name, station, tasks, upkeep.check_soon) for name in config.forecasts),
        *(EventsJob(name, station, tasks, upkeep.check_soon) for name in config.events),
        *(WatchJob(name, station, tasks) for name, source in config.sources.items() if source.is_watched),
        ReviewJob(station.rules.review, tasks),
        UnfinishedWork(station, tasks),
        WeatherJob(station, tasks),
        upkeep,
        HomeAssistantJob(station),
    ]
