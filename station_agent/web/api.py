"""The JSON API, the CSV download, /healthz and /metrics. docs/api.md describes them."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import tzinfo
from typing import Any

import msgspec
from bottle import HTTPError, request, response

from station_agent.commands.alerts import ShowStatus
from station_agent.commands.request import Request
from station_agent.config.schema import Config
from station_agent.errors import InputError, StationError, suggestion
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.station import health
from station_agent.store import export, history, logs, queries
from station_agent.store.changes import Span, stop_after
from station_agent.times import DAY_MS, HOUR_MS, Duration, now_ms, parse_instant
from station_agent.uplink.status import Status
from station_agent.web import metrics
from station_agent.web.chart import History, chart
from station_agent.web.description import Description, describe
from station_agent.web.reader import Reader

Execute = Callable[[Request], Future[Any]]

_STATUS_KEPT_S = 1.0
_ANSWER_WITHIN_S = 5.0
_POINTS, _MOST_POINTS = 600, 2000
_ALERTS, _MOST_ALERTS = 50, 1000
_SLICE_ROWS = 4000
_FARTHEST_MS = 300 * 365 * DAY_MS  # from 1970


class Api:
    def __init__(self, config: Config, execute: Execute, reader: Reader) -> None:
        self._reader = reader
        self._config = config
        self._execute = execute
        self._asking = threading.Lock()
        self._answer: Future[Status] | None = None
        self._asked_s = 0.0
        self._downloading = threading.Lock()

    def status(self) -> Status:
        """Only the writer knows it, and it is asked once a second at most, however many are looking."""
        with self._asking:
            if self._answer is None or (self._answer.done() and time.monotonic() > self._asked_s + _STATUS_KEPT_S):
                self._answer, self._asked_s = self._execute(ShowStatus()), time.monotonic()
            answer = self._answer
        try:
            return answer.result(_ANSWER_WITHIN_S)
        except TimeoutError:
            raise StationError("The agent is not answering. `station-agent doctor` looks for the cause.") from None

    def station(self) -> Description:
        return describe(self._config)

    def grades(self) -> dict[str, GradeMessage]:
        with self._reader.snapshot() as db:
            return health.grades(self._config, db)

    def forecasts(self) -> dict[str, Forecast]:
        with self._reader.snapshot() as db:
            return health.forecasts(self._config, db)

    def alerts(self) -> list[msgspec.Raw]:
        _allow("count")
        with self._reader.snapshot() as db:
            return [msgspec.Raw(each) for each in logs.alert_history(db, _count("count", _ALERTS, _MOST_ALERTS))]

    def history(self) -> History:
        _allow("channel", "from", "until", "last", "points")
        with self._reader.snapshot() as db:
            channels, name = queries.channels(db), request.query.getunicode("channel", "")
            if name not in channels:
                raise InputError(f"channel: there is no channel '{name}'. {suggestion(name, channels)}")
            start_ms, stop_ms = _period(self._config.zone, lambda: history.first_ms(db, channels[name].id))
            most = _count("points", _POINTS, _MOST_POINTS)
            return chart(db, self._config, channels[name], start_ms, stop_ms, most, self._reader.give_way)

    def download(self) -> Iterator[bytes]:
        _allow("channel", "from", "until", "last")
        with self._reader.snapshot() as db:
            start_ms, stop_ms = _period(self._config.zone, lambda: queries.oldest_ms(db))
            span = export.span_of(db, start_ms, stop_ms, request.query.decode().getall("channel"))
            plain = all(f"{each.name}{each.unit}".isascii() for each in queries.channels(db).values())
        # One at a time, so that downloads over a slow link cannot take every thread.
        if not self._downloading.acquire(blocking=False):
            raise HTTPError(429, "Another download is running. Try again when it has finished.", Retry_After="10")
        try:
            response.content_type = "text/csv; charset=utf-8"
            response.set_header("Content-Disposition", f'attachment; filename="{self._config.station.id}-readings.csv"')
            # Without a byte order mark, Excel reads UTF-8 in the computer's legacy encoding.
            yield from self._slices(span, "" if plain else "\ufeff")
        finally:
            self._downloading.release()

    def healthz(self) -> str:
        """It needs no password, so it gives no reasons."""
        try:
            healthy = self.status().disk.writable
        except StationError:
            healthy = False
        response.status = 200 if healthy else 503
        response.content_type = "text/plain; charset=utf-8"
        return "ok\n" if healthy else "failing\n"

    def metrics(self) -> str:
        status = self.status()
        try:
            results = self.grades(), self.forecasts()
        except StationError:  # the rest matters most when the database is in trouble
            results = {}, {}
        response.content_type = metrics.CONTENT_TYPE
        return metrics.exposition(status, {name: rule.severity for name, rule in self._config.alerts.items()}, *results)

    def _slices(self, span: Span, mark: str) -> Iterator[bytes]:
        """No transaction is open while a slice travels: it would keep the writer from checkpointing its log."""
        start_ms = span.start_ms
        while start_ms < span.stop_ms:
            with self._reader.snapshot() as db:
                part = Span(start_ms, stop_after(db, start_ms, span.stop_ms, _SLICE_ROWS), span.channels)
                heading, *lines = export.readings_csv(db, part, self._config.zone)
            yield "".join([mark, heading, *lines] if start_ms == span.start_ms else lines).encode()
            start_ms = part.stop_ms


def _allow(*known: str) -> None:
    """A misspelt parameter would otherwise give the default's answer without a word."""
    try:
        given = request.query.decode()
    except UnicodeError:
        raise InputError("The query is not UTF-8.") from None
    for name in given:
        if name not in known:
            raise InputError(f"There is no parameter '{name}'. {suggestion(name, known)}")


def _count(name: str, default: int, most: int) -> int:
    text = request.query.getunicode(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise InputError(f"{name}: write a whole number from 1 to {most}.")
    return int(text)


def _period(zone: tzinfo, first_ms: Callable[[], int | None]) -> tuple[int, int]:
    start, stop, last = (request.query.getunicode(name) for name in ("from", "until", "last"))
    if start and last:
        raise InputError("Give `from` or `last`, not both.")
    stop_ms = _instant(stop, zone) if stop else now_ms() + 1
    if start:
        start_ms = _instant(start, zone)
    elif last == "all":
        first = first_ms()
        start_ms = min(stop_ms if first is None else first, stop_ms - HOUR_MS)
    else:
        start_ms = stop_ms - Duration.parse(last or "1d").ms
    if start_ms >= stop_ms:
        raise InputError("The period ends before it begins. Check `from`, `until` and `last`.")
    if max(-start_ms, stop_ms) > _FARTHEST_MS:
        raise InputError("The period must lie between the years 1700 and 2250.")
    return start_ms, stop_ms


def _instant(text: str, zone: tzinfo) -> int:
    """In a query an unescaped + reads as a space, and people paste times with their offset."""
    return parse_instant(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text), zone)
