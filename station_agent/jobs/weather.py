"""Fetching the weather forecast, for a station that has a [weather] table."""

import time
from pathlib import Path

from station_agent.alerts.builtin import NO_WEATHER
from station_agent.child import Child
from station_agent.errors import InputError, StationError
from station_agent.languages import clause
from station_agent.tasks import OneAtATime, Task, Tasks
from station_agent.times import HOUR_MS, now_ms
from station_agent.weather import bulletin
from station_agent.weather.open_meteo import Service
from station_agent.weather.settings import WeatherSettings
from station_agent.writer.station import Station

_CHILD = Child(limit_s=180, memory_mb=512)
_FIRST_RETRY_S = 300  # it doubles with each failure, up to `every`
_GRACE_MS = 6 * HOUR_MS  # how long a forecast may be overdue before a failure is told


def fetch(service: Service, folder: Path) -> int:
    """Fetch a forecast, keep it, and return when it was issued."""
    fetched = service.forecast()
    bulletin.keep(folder, fetched)
    return fetched.issued_ms


class WeatherJob(OneAtATime):
    """A restart fetches nothing while the last forecast is fresh."""

    def __init__(self, station: Station, tasks: Tasks) -> None:
        super().__init__(tasks)
        self._station = station
        self._due_s, self._failures = 0.0, 0

    def tick(self) -> None:
        station = self._station
        if station.config.weather is None:
            if NO_WEATHER in station.alerts.firing:
                station.alerts.resolve(NO_WEATHER, station.alerts.say("weather_off"))
        elif not self.busy and not station.store.in_memory and time.monotonic() >= self._due_s:
            self.start(self._run(station.config.weather))

    def _run(self, settings: WeatherSettings) -> Task[None]:
        config, alerts = self._station.config, self._station.alerts
        self._due_s = time.monotonic() + settings.every.seconds
        newest_ms = max(
            (each for each in bulletin.issue_times_ms(config.weather_folder) if each <= now_ms()), default=0
        )
        if (overdue_ms := now_ms() - newest_ms - settings.every.ms) < 0:
            self._due_s = time.monotonic() - overdue_ms / 1000
        else:
            latitude, longitude = config.station.latitude or 0, config.station.longitude or 0
            service = Service(latitude=latitude, longitude=longitude, url=settings.url, key_file=settings.key_file)
            try:
                yield from _CHILD.task(fetch, service, config.weather_folder)
            except StationError as error:
                is_final = isinstance(error, InputError)
                if not is_final:
                    self._due_s = time.monotonic() + min(_FIRST_RETRY_S * 2**self._failures, settings.every.seconds)
                    self._failures = min(self._failures + 1, 10)
                if is_final or overdue_ms > _GRACE_MS:
                    alerts.fire(NO_WEATHER, alerts.say("no_weather", cause=clause(error)))
                return
        self._failures = 0
        alerts.resolve(NO_WEATHER, alerts.say("weather_back"))
