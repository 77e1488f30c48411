"""The JSON API, /healthz and /metrics. docs/api.md describes them."""

import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ClassVar, get_args

import msgspec
from bottle import request, response
from msgspec import Struct

from station_agent.alerts.rules import Severity
from station_agent.commands.request import Request
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.jobs.standing import Standing, standing
from station_agent.store import episodes, logs, queries
from station_agent.store.channel_record import ChannelRecord
from station_agent.store.database import snapshot
from station_agent.uplink.status import Status
from station_agent.web import metrics, parameters
from station_agent.web.chart import History, chart
from station_agent.web.description import Description, describe
from station_agent.web.download import Downloads
from station_agent.web.reader import Reader
from station_agent.web.refusals import Refusal
from station_agent.web.sketches import Sketch, sketches
from station_agent.writer.station import Station

Execute = Callable[[Request], Future[Any]]

STATUS_KEPT_S = 1.0
ANSWER_WITHIN_S = 5.0
_POINTS, _MOST_POINTS = 600, 2000
_ALERTS, _MOST_ALERTS = 50, 1000


class Now(Struct):
    """All that the page needs for one refresh."""

    standing: Standing
    station: int  # changes when the answer of /api/station does
    last_alert: int  # changes when the answer of /api/episodes does


class Look(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    def run(self, station: Station) -> tuple[Standing, int]:
        return standing(station), episodes.last_logged(station.store.db)


def health_answer(word: str) -> str:
    """What /healthz says. With `?strict`, any word but "ok" is an error to a monitor."""
    strict = "strict" in request.query
    response.status = 503 if word == "failing" or (strict and word != "ok") else 200
    response.content_type = "text/plain; charset=utf-8"
    return f"{word}\n"


class Api(ABC):
    """What a station's page reads, from the station's database or from a copy of it."""

    def __init__(self, config: Config, reader: Reader, downloading: "threading.Lock") -> None:
        self.downloads = Downloads(config, reader, downloading)
        self._reader = reader
        self._config = config
        self._station_tag = zlib.crc32(msgspec.json.encode(describe(config)))

    @abstractmethod
    def now(self) -> Now:
        """The present state, which no database holds."""

    def status(self) -> Status:
        return self.now().standing.status

    def grades(self) -> dict[str, GradeMessage]:
        return self.now().standing.grades

    def forecasts(self) -> dict[str, Forecast]:
        return self.now().standing.forecasts

    def station(self) -> Description:
        return describe(self._config)

    def alerts(self) -> list[msgspec.Raw]:
        parameters.allow("count")
        count = parameters.count("count", _ALERTS, _MOST_ALERTS)
        with self._reader.snapshot() as db:
            return [msgspec.Raw(each) for each in logs.alert_history(db, count)]

    def episodes(self) -> list[episodes.Episode]:
        parameters.allow("count", "search", "severity", "state")
        count = parameters.count("count", _ALERTS, _MOST_ALERTS)
        severity = parameters.choice("severity", get_args(Severity))
        only = [alert.episode for alert in self.status().open_alerts] if parameters.choice("state", ["open"]) else None
        with self._reader.snapshot() as db:
            return episodes.episodes(db, count, parameters.text("search").strip(), severity, only)

    def sketches(self) -> dict[str, Sketch]:
        with self._reader.snapshot() as db:
            return sketches(db, self._config)

    def history(self) -> History:
        parameters.allow("channel", "from", "until", "last", "points", "day_starts")
        with self._reader.snapshot() as db:
            channel = parameters.stored_channel(db, parameters.text("channel"))
            period = parameters.period(self._config.zone, ChannelRecord(db, channel.id).first_ms)
            most = parameters.count("points", _POINTS, _MOST_POINTS)
            return chart(db, self._config, channel, period, most, parameters.day_starts(), self._reader.give_way)


class LiveApi(Api):
    """The API on the station itself."""

    def __init__(self, config: Config, execute: Execute, reader: Reader) -> None:
        super().__init__(config, reader, threading.Lock())
        self._execute = execute
        self._asking = threading.Lock()
        self._answer: Future[tuple[Standing, int]] | None = None
        self._asked_s = 0.0

    def now(self) -> Now:
        """Ask the writer, which alone knows the present state: once a second at most, however many are looking."""
        with self._asking:
            if self._answer is None or (self._answer.done() and time.monotonic() > self._asked_s + STATUS_KEPT_S):
                self._answer, self._asked_s = self._execute(Look()), time.monotonic()
            answer = self._answer
        try:
            present, last_alert = answer.result(ANSWER_WITHIN_S)
        except TimeoutError:
            raise Refusal("no_answer") from None
        return Now(present, self._station_tag, last_alert)

    def healthz(self) -> str:
        """One word on the whole station. It needs no password, so it gives no reasons."""
        try:
            present = self.now().standing
            with snapshot(self._config.database) as db:  # not the reader's, which may be busy with a long chart
                queries.newest_ms(db)
            word = "failing" if not present.status.disk.writable else "attention" if present.needs_attention else "ok"
        except (Refusal, StationError):
            word = "failing"
        return health_answer(word)

    def metrics(self) -> str:
        present = self.now().standing
        response.content_type = metrics.CONTENT_TYPE
        return metrics.exposition(present, {name: rule.severity for name, rule in self._config.alerts.items()})
