"""A [forecasts.NAME] on its schedule, and the rules that watch it."""

import time
import zlib
from collections.abc import Callable
from datetime import date, datetime
from math import inf

import msgspec
from msgspec import structs

from station_agent.alerts.forecast_rules import watch_skill
from station_agent.child import Child
from station_agent.errors import StationError
from station_agent.forecasting.daily import day_bounds, last_complete_day
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.message import Forecast, dipped_channel, first_day_needed
from station_agent.jobs import model_runs
from station_agent.jobs.calendar import DailyTime, HourlyTime
from station_agent.jobs.model_job import ModelJob
from station_agent.models.manifest import Manifest
from station_agent.store import changes, logs, outbox, queries
from station_agent.store.daily import Days, cached_daily
from station_agent.store.hours import recent_hours
from station_agent.tasks import COMMIT, Task, Tasks
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_agent.weather.for_models import Bulletins
from station_agent.writer.model_fit import check_fit
from station_agent.writer.station import Station

# How often to look whether readings of past days have come in. Past hours get them more often, from any slow link.
_LATE_DATA_S, _LATE_HOURS_S = 30, 120
_LOGGED_HOURS = (1, 2, 3, 6, 12, 24, 48, 72)  # all the steps of every hour would fill 60 MB a year
_RETRY_S = 3600
_READER = Child(limit_s=3000)


class ForecastJob(ModelJob):
    """Runs at each start, which makes up for a run missed while off, and again whenever its input or model changes."""

    def __init__(self, name: str, station: Station, tasks: Tasks, check_database: Callable[[], None]) -> None:
        super().__init__(name, station, tasks, check_database)
        self._table = station.config.forecasts[name]
        self._topic = topics.named(topics.FORECASTS, name)
        self._rules, self._outlook_rules = station.rules.on_forecast(name), station.rules.on_outlook(name)
        self._revision: int | None = None
        self._schedule: DailyTime | HourlyTime | None = None
        self._scheduled_ms = 0
        self._days_end_ms = 0
        self._seen: tuple[int, int | None, object] = (0, None, None)
        self._look_s = self._retry_s = inf
        self._look_every_s = _LATE_DATA_S
        self._takes_weather = False
        self._recent_hours = b""  # kept here, and not in a file, to spare the card a write each hour

    def tick(self) -> None:
        if self.busy or self.station.store.in_memory:
            return
        on_schedule = self._schedule is not None and self._schedule.last_ms(now_ms()) != self._scheduled_ms
        if (
            self._revision != self.station.revision
            or on_schedule
            or time.monotonic() > self._retry_s
            or self._late_data()
        ):
            self._revision, self._schedule, self._look_s = self.station.revision, None, inf
            self._retry_s = time.monotonic() + _RETRY_S
            self.start(self._run())

    def _late_data(self) -> bool:
        if time.monotonic() < self._look_s:
            return False
        self._look_s = time.monotonic() + self._look_every_s
        db = self.station.store.db
        (change, *before), self._seen = self._seen, self._data_mark()
        rewritten = any(span.start_ms <= self._days_end_ms for _, span in changes.changes_since(db, change))
        return rewritten or tuple(before) != self._seen[1:]

    def _data_mark(self) -> tuple[int, int | None, object]:
        """What changes with a forecast's input: the last change, the newest reading, the dips and the weather."""
        db = self.station.store.db
        dips = db.execute("SELECT count(*), total(value) FROM dips WHERE time < ?", (self._days_end_ms,)).fetchone()
        folder = self.station.config.weather_folder
        weather = folder.stat().st_mtime_ns if self._takes_weather and folder.is_dir() else None
        return changes.last_change(db), queries.newest_ms(db, self._days_end_ms), (dips, weather)

    def _run(self) -> Task[None]:
        station, model = self.station, self._table.model
        try:
            manifest = station.registry.active(model)
            if manifest is None:
                for rule in [each.name for each in self._rules] + [each.name for each in self._outlook_rules]:
                    station.rules.blindness.cannot_see(rule, "no_model", model=model)
                return
            since = first_day_needed(manifest)
        except (StationError, KeyError, ValueError) as error:
            self.roll_back(model, error)
            return
        try:
            check_fit(manifest, station.config)
            self._takes_weather = bool(manifest.details.get("expected"))
            clock = HourClock.of(station.zone, manifest.details.get("zone"))
            days: Days | bytes
            if manifest.period == "hour":
                last_days = self._plan_hours(clock)
                days = yield from self._read_hours(manifest, clock)
            else:
                last_days = self._plan(manifest)
                days = yield from self._read_days(manifest, since)
        except StationError as error:
            self.failed(error)
            return
        language = station.config.station.language
        bulletins = Bulletins(station.config.weather_folder, station.zone, station.config.units, now_ms())
        if forecast := (
            yield from self.run_model(model, model_runs.forecast, days, last_days, language, clock, bulletins)
        ):
            self._retry_s = inf
            self._announce(forecast, manifest)

    def _plan(self, manifest: Manifest) -> list[date]:
        """The newest complete day, and before the scheduled time the day before it, in case input is still to come."""
        zone = self.station.zone
        self._schedule = DailyTime(self._table.time_of_day(manifest.day_starts), zone)
        self._scheduled_ms = self._schedule.last_ms(now_ms())
        days = {last_complete_day(time_ms, zone, manifest.day_starts) for time_ms in (now_ms(), self._scheduled_ms)}
        self._watch_for_late_data(day_bounds(max(days), zone, manifest.day_starts)[1], _LATE_DATA_S)
        return sorted(days, reverse=True)

    def _plan_hours(self, clock: HourClock) -> list[date]:
        """As `_plan`, for a model of hours. It runs at the minute of `at`."""
        self._schedule = HourlyTime(self._table.time_of_day("00:00").minute, clock.offset_ms)
        self._scheduled_ms = self._schedule.last_ms(now_ms())
        hours = {clock.last_complete_hour(time_ms) for time_ms in (now_ms(), self._scheduled_ms)}
        self._watch_for_late_data(clock.instant_ms(max(hours)), _LATE_HOURS_S)
        return sorted(hours, reverse=True)

    def _watch_for_late_data(self, end_ms: int, every_s: int) -> None:
        self._days_end_ms, self._look_every_s = end_ms, every_s
        self.station.store.settle()
        self._seen, self._look_s = self._data_mark(), time.monotonic() + every_s

    def _read_hours(self, manifest: Manifest, clock: HourClock) -> Task[bytes]:
        yield COMMIT  # the child reads only what is committed
        names = [each.name for each in manifest.inputs]
        first_ms, end_ms = (
            clock.instant_ms(datetime.fromisoformat(text))
            for text in (manifest.details["warm_up_from"], manifest.trained_until or "")
        )
        database, trained_ms = self.station.config.database, (first_ms - 1, end_ms - 1)
        self._recent_hours = yield from _READER.task(
            recent_hours, database, names, clock, trained_ms, self._recent_hours
        )
        return self._recent_hours

    def _read_days(self, manifest: Manifest, since: date) -> Task[Days]:
        """In a process of its own, so that trouble with the database is not blamed on the model."""
        config = self.station.config
        yield COMMIT  # the child reads only what is committed
        names = [each.name for each in manifest.inputs]
        cache = config.station.data_dir / "cache" / f"days-{zlib.crc32(self.name.encode()):08x}.json"
        return (
            yield from _READER.task(
                cached_daily, config.database, names, manifest.day_starts, since, cache, dipped_channel(manifest)
            )
        )

    def _announce(self, forecast: Forecast, manifest: Manifest) -> None:
        station = self.station
        forecast = structs.replace(forecast, unit=station.config.channels[manifest.inputs[0].name].unit)
        saved = outbox.retained(station.store.db, self._topic).get(self._topic)
        again = saved is not None and msgspec.json.decode(saved, type=Forecast).issued == forecast.issued
        label, is_depth = station.config.label(forecast.target), station.config.channels[forecast.target].is_depth
        way_up = station.config.channels[forecast.target].way_up
        if forecast.outlook and way_up not in (None, forecast.outlook.target_is):
            forecast = structs.replace(forecast, outlook=None)  # it would call a drought a flood
        for on_outlook in self._outlook_rules:
            on_outlook.see(now_ms(), forecast, label, repeat=again)
            on_outlook.watch_sight(self.name, forecast, station.rules.blindness)
        thresholds = {}
        for rule in self._rules:
            if threshold := rule.see(now_ms(), forecast, label, is_depth=is_depth, repeat=again):
                thresholds[rule.name] = threshold
            rule.watch_sight(self.name, forecast, station.rules.blindness, judged=threshold is not None)
        payload = msgspec.json.encode(structs.replace(forecast, thresholds=thresholds))
        if payload != saved:
            station.publish(self._topic, payload)
            steps = [
                (step.horizon, step.target, step.value, step.lower, step.upper)
                for step in forecast.steps
                if forecast.period != "hour" or step.horizon in _LOGGED_HOURS
            ]
            logs.log_forecast(station.store, self.name, forecast.issued, f"{forecast.model} {forecast.version}", steps)
        watch_skill(self.name, forecast, station.alerts)
