"""The jobs that a configuration asks for. One that it does not ask for is not imported, which saves memory."""

from collections.abc import Iterator
from typing import Protocol

from station_agent.alerts.builtin import NO_WEATHER
from station_agent.jobs.home_assistant import HomeAssistantJob
from station_agent.jobs.review import ReviewJob
from station_agent.jobs.unfinished import UnfinishedWork
from station_agent.jobs.upkeep import Upkeep
from station_agent.tasks import Tasks
from station_agent.writer.station import Station


class Job(Protocol):
    def tick(self) -> None:
        """Called once a second, inside the writer's transaction. Anything slow is started as a task."""


def jobs_for(station: Station, tasks: Tasks) -> Iterator[Job]:
    config, upkeep = station.config, Upkeep(station, tasks)
    if config.grading:
        from station_agent.jobs.grade import GradeJob

        yield from (GradeJob(name, station, tasks, upkeep.check_soon) for name in config.grading)
    if config.forecasts:
        from station_agent.jobs.forecast import ForecastJob

        yield from (ForecastJob(name, station, tasks, upkeep.check_soon) for name in config.forecasts)
    if config.events:
        from station_agent.jobs.events import EventsJob

        yield from (EventsJob(name, station, tasks, upkeep.check_soon) for name in config.events)
    if watched := [name for name, source in config.sources.items() if source.is_watched]:
        from station_agent.importing.watching import WatchJob

        yield from (WatchJob(name, station, tasks) for name in watched)
    yield ReviewJob(station.rules.review, tasks)
    yield UnfinishedWork(station, tasks)
    if config.weather or NO_WEATHER in station.alerts.firing:
        from station_agent.jobs.weather import WeatherJob

        yield WeatherJob(station, tasks)
    yield upkeep
    yield HomeAssistantJob(station)
