"""A [forecasts.NAME] on its schedule, and the rules that watch it."""

import time
import zlib
from datetime import date
from functools import partial
from math import inf

import msgspec
from msgspec import structs

from station_agent.alerts.own import UNSKILLED
from station_agent.alerts.sentences import amount
from station_agent.alerts.trigger import Trigger
from station_agent.child import run_child
from station_agent.errors import StationError
from station_agent.forecasting.daily import day_bounds, last_complete_day
from station_agent.forecasting.message import Crossing, Forecast, Threshold, crossing, first_day_needed
from station_agent.jobs.calendar import DailyTime
from station_agent.jobs.model_job import LIMIT_S, ModelJob
from station_agent.models.manifest import Manifest
from station_agent.station.model_fit import check_fit
from station_agent.station.station import Station
from station_agent.store import changes, logs, outbox, queries
from station_agent.store.daily import Days
from station_agent.tasks import Task, Tasks, awaiting
from station_agent.times import DAY_MS, now_ms
from station_agent.uplink import topics

_LATE_DATA_S = 30  # how often to look whether readings of past days have come in
_RETRY_S = 3600


class ForecastJob(ModelJob):
    """Runs at each start, which makes up for a run missed while off, and again whenever its input or model changes."""

    def __init__(self, name: str, station: Station, tasks: Tasks) -> None:
        super().__init__(name, station, tasks)
        self._table = station.config.forecasts[name]
        self._topic = topics.named(topics.FORECASTS, name)
        rules = station.config.alerts.items()
        self._triggers = [station.trigger(rule, lambda: inf) for rule, each in rules if each.forecast == name]
        for trigger in self._triggers:
            trigger.last_ms = now_ms()
        self._revision: int | None = None
        self._schedule: DailyTime | None = None
        self._scheduled_ms = 0
        self._days_end_ms = 0
        self._seen: tuple[int, int | None] = (0, None)
        self._look_s = self._retry_s = inf

    def tick(self) -> None:
        if self.busy or not self.station.store.path:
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
        self._look_s = time.monotonic() + _LATE_DATA_S
        db = self.station.store.db
        (change, newest_ms), self._seen = self._seen, self._data_mark()
        rewritten = any(span.start_ms <= self._days_end_ms for _, span in changes.changes_since(db, change))
        return rewritten or newest_ms != self._seen[1]

    def _data_mark(self) -> tuple[int, int | None]:
        db = self.station.store.db
        return changes.last_change(db), queries.newest_ms(db, self._days_end_ms)

    def _run(self) -> Task[None]:
        station, model = self.station, self._table.model
        try:
            manifest = station.registry.active(model)
            if manifest is None:
                return
            since = first_day_needed(manifest)
        except (StationError, KeyError, ValueError) as error:
            self.roll_back(model, error)
            return
        try:
            check_fit(manifest, station.config)
            last_days = self._plan(manifest)
            days = yield from self._read_days(manifest, since)
        except StationError as error:
            self.failed(error)
            return
        if forecast := (yield from self.run_model(model, "forecast", Forecast, days=days, last_days=last_days)):
            self._retry_s = inf
            self._announce(forecast, manifest)

    def _plan(self, manifest: Manifest) -> list[date]:
        """The newest complete day, and before the scheduled time the day before it, in case input is still to come."""
        zone = self.station.zone
        self._schedule = DailyTime(self._table.time_of_day(manifest.day_starts), zone)
        self._scheduled_ms = self._schedule.last_ms(now_ms())
        days = {last_complete_day(time_ms, zone, manifest.day_starts) for time_ms in (now_ms(), self._scheduled_ms)}
        self._days_end_ms = day_bounds(max(days), zone, manifest.day_starts)[1]
        self.station.store.settle()
        self._seen, self._look_s = self._data_mark(), time.monotonic() + _LATE_DATA_S
        return sorted(days, reverse=True)

    def _read_days(self, manifest: Manifest, since: date) -> Task[Days]:
        """In a process of its own, so that trouble with the database is not blamed on the model."""
        config = self.station.config
        yield None  # the child reads only what is committed
        read = partial(
            run_child,
            "station_agent.store.daily:cached_daily",
            Days,
            limit_s=10 * LIMIT_S,
            path=config.database,
            names=[each.name for each in manifest.inputs],
            day_starts=manifest.day_starts,
            since=since,
            cache_file=config.station.data_dir / "cache" / f"days-{zlib.crc32(self.name.encode()):08x}.json",
        )
        return (yield from awaiting(read))

    def _announce(self, forecast: Forecast, manifest: Manifest) -> None:
        station, board = self.station, self.station.board
        forecast = structs.replace(forecast, unit=station.config.channels[manifest.inputs[0].name].unit)
        saved = outbox.retained(station.store.db, self._topic).get(self._topic)
        again = saved is not None and msgspec.json.decode(saved, type=Forecast).issued == forecast.issued
        thresholds = {}
        for trigger in self._triggers:
            if outlook := _outlook(forecast, trigger, None):
                rule = trigger.rule
                thresholds[trigger.name] = Threshold(below=rule.below, above=rule.above, **structs.asdict(outlook))
                self._check(trigger, forecast, outlook, again)
        payload = msgspec.json.encode(structs.replace(forecast, thresholds=thresholds))
        if payload != saved:
            station.publish(self._topic, payload)
            steps = [(step.horizon, step.target, step.value, step.lower, step.upper) for step in forecast.steps]
            logs.log_forecast(station.store, self.name, forecast.issued, f"{forecast.model} {forecast.version}", steps)
        if forecast.skill and forecast.skill.worse_than_persistence:
            message = board.say("unskilled", name=self.name, count=forecast.skill.count)
            board.fire(UNSKILLED + self.name, message, value=forecast.skill.value, threshold=0)
        elif not forecast.stale:
            board.resolve(UNSKILLED + self.name, board.say("skilled", name=self.name))

    def _check(self, trigger: Trigger, forecast: Forecast, outlook: Crossing, again: bool) -> None:
        rule, board = trigger.rule, self.station.board
        at_clear = _outlook(forecast, trigger, rule.clear) or outlook
        breached, uncleared = (
            each.probability >= rule.probability if rule.probability else each.crosses for each in (outlook, at_clear)
        )
        turn = trigger.step(now_ms(), breached=breached, cleared=not uncleared, repeat=again)
        limit = rule.below if rule.below is not None else rule.above
        words = {
            "name": self.station.config.label(forecast.target),
            "limit": amount(limit or 0, forecast.unit),
            "value": amount(round(outlook.extreme, 3), forecast.unit),
            "chance": f"{outlook.probability:.0%}",
            "day": outlook.first_likely or outlook.likeliest,
        }
        if turn == "resolve":
            board.resolve(trigger.name, board.say("forecast_clear", **words), value=outlook.extreme)
        elif turn == "fire":
            message = board.say("forecast_below" if rule.below is not None else "forecast_above", **words)
            if self.station.config.channels[forecast.target].is_depth:
                message += " " + board.say("water_high" if rule.below is not None else "water_low")
            board.fire(trigger.name, message, value=outlook.extreme, threshold=limit, unit=forecast.unit)


def _outlook(forecast: Forecast, trigger: Trigger, instead: float | None) -> Crossing | None:
    """For the rule's limit, or for another level on the same side."""
    rule = trigger.rule
    below, above = (limit if limit is None or instead is None else instead for limit in (rule.below, rule.above))
    within_days = rule.within.ms / DAY_MS if rule.within else None
    return crossing(forecast, below=below, above=above, within_days=within_days, likely=rule.probability or 0.5)
