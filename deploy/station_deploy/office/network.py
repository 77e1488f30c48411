"""The live view of the network. The service writes it, and any thread may read it."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.languages import Text, zh, zh_span
from station_agent.mqtt.client import Message
from station_agent.remote.protocol import AnyAction, Outcome
from station_agent.times import MINUTE_MS, now_ms, rough_age
from station_agent.uplink import topics
from station_deploy.command_client import Errand, Result
from station_deploy.fleet import NO_STATUS, is_state, with_alerts
from station_deploy.health import Need, Report, assess, read_report, urgency
from station_deploy.keys import Signer
from station_deploy.status_json import status_entry

T = TypeVar("T")

_MOST_BYTES_A_STATION = 2**20
_MESSAGE_BYTES = 200  # what holding one costs besides its topic and payload
_OUTCOMES_KEPT = 250
_MISSED_PULLS = 2.5

BROKER_AWAY = Text(
    "The broker cannot be reached, so nothing shown here is current and no alert can be heard.",
    "无法连接消息服务器，因此这里显示的内容都不是最新的，也收不到任何告警。",
)
_UNSEEN = Text("the office cannot reach the broker", "中心无法连接消息服务器")
_NO_COPY = Text("its first pull has not ended yet", "对该站的首次拉取尚未完成")
_TOO_MUCH = Text("it sends more than the office keeps", "该站发送的消息超出了中心保留的上限")


class CopyState(Struct, frozen=True, kw_only=True):
    current_to_ms: int | None = None  # the copy holds all that the station had stored by then. None: no pull has ended
    every_ms: int | None = None  # how often it is pulled, if that is known to differ by station
    problem: Text | None = None  # why its pulls fail
    failing_since_ms: int | None = None
    refused: bool = False  # the problem is that the station refuses them
    may_write: bool | None = None  # whether the station takes commands from the service's key. None: not yet known


class StationView(Struct, frozen=True, kw_only=True):
    """One station at one moment."""

    id: str
    report: Report  # its `open_alerts` are those that are open now
    needs: Need
    reasons: list[str]  # as `status` gives them, and then the office's own, which are Texts
    copy: CopyState
    heard_ms: int | None  # when it last sent something, by the office's clock. None: not since the service began
    messages: dict[str, bytes]  # by topic below the station's: its status and its retained alerts, grades, forecasts

    @property
    def status(self) -> bytes:
        """As the station sent it; empty if it has none."""
        return self.messages.get(topics.STATUS, b"")

    def entry(self) -> dict[str, Any]:
        """As `status --json` lists it."""
        return status_entry(self.id, self.report, self.status, self.needs, [str(each) for each in self.reasons])

    def grades(self) -> dict[str, GradeMessage]:
        return self.published(topics.GRADES, GradeMessage)

    def forecasts(self) -> dict[str, Forecast]:
        return self.published(topics.FORECASTS, Forecast)

    def published(self, kind: str, message: type[T]) -> dict[str, T]:
        """The retained messages of one kind, by name. One that cannot be read is left out."""
        found = {}
        for topic, payload in self.messages.items():
            if topic.startswith(kind):
                with suppress(ValueError, RecursionError):
                    found[topics.name_in(topic)] = msgspec.json.decode(payload, type=message)
        return found


class _Known(Struct):
    messages: dict[str, bytes] = {}  # replaced and never changed, so that a view can keep it
    report: Report | None = None  # None: to be made from the messages
    copy: CopyState = CopyState()
    heard_ms: int | None = None
    overflowed: bool = False


class Network:
    def __init__(self, signer: Signer | None = None) -> None:
        self.broker_connected = False
        self.has_surveyed = False  # the broker's retained statuses and alerts have been read once
        self.pull_every_ms = 300_000  # how often each copy is brought up to date
        self.feeds: dict[str, tuple[Literal["ok", "behind", "failing"], Text]] = {}  # by name; replaced whole
        self.revision = 0  # grows when anything here changes. Ages and silences also change with time alone
        self.errands: SimpleQueue[tuple[str, Errand, Future[Result]]] = SimpleQueue()  # the service takes these ...
        self.pulls_wanted: SimpleQueue[str] = SimpleQueue()  # ... and these
        self.withdrawals: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self._signer = signer
        self._lock = threading.RLock()
        self._stations: dict[str, _Known] = {}
        self._problems: dict[str, Text] = {}
        self._broker_away = BROKER_AWAY
        self._outcomes: dict[str, dict[str, Outcome]] = {}  # by station and command

    def ids(self) -> list[str]:
        """The stations that have been heard, or have a copy."""
        with self._lock:
            return sorted(self._stations)

    def stations(self) -> list[StationView]:
        """In the order of `status`: those that need a visit first."""
        views = [view for station in self.ids() if (view := self.station(station))]
        return sorted(views, key=lambda view: urgency(view.needs))

    def station(self, station: str) -> StationView | None:
        with self._lock:
            if (known := self._stations.get(station)) is None:
                return None
            known.report = report = known.report or _report(known.messages)
            messages, copy, heard_ms = known.messages, known.copy, known.heard_ms
            own = [
                copy.problem,
                report.online and self.lag(copy),
                known.overflowed and _TOO_MUCH,
                not self.broker_connected and _UNSEEN,
            ]
        needs, reasons = assess(report, now_ms())
        reasons += [reason for reason in own if isinstance(reason, Text)]
        needs = "look" if needs == "ok" and reasons else needs
        return StationView(
            id=station, report=report, needs=needs, reasons=reasons, copy=copy, heard_ms=heard_ms, messages=messages
        )

    def lag(self, copy: CopyState) -> Text | None:
        """If the copy is further behind than its pulls explain, a reason that says so."""
        if copy.current_to_ms is None:
            return _NO_COPY
        age_ms = now_ms() - copy.current_to_ms
        if abs(age_ms) <= _MISSED_PULLS * (copy.every_ms or self.pull_every_ms) + MINUTE_MS:
            return None
        age = rough_age(abs(age_ms))
        return Text(f"its copy is {age} behind", f"该站的副本已有 {zh_span(age)}未更新")

    def problems(self) -> dict[str, Text]:
        """What is wrong with the office itself, by name. A page that shows none of these must not look fine."""
        with self._lock:
            return ({} if self.broker_connected else {"broker": self._broker_away}) | self._problems

    def sign(self, station: str, action: AnyAction, payload: bytes = b"") -> bytes:
        """A command for `Order.signed`. A station runs it once, however often it is sent."""
        assert self._signer, "this view has no service behind it"
        return self._signer.sign(station, action, payload)

    def submit(self, station: str, errand: Errand) -> Future[Result]:
        """Run an errand, such as `just(action)`, through the service's connection. It waits while the broker is away.

        If the station does not answer in a minute, the result is `queued`: the command stays on the broker, and
        `outcome` tells when it has run. The station is pulled after every command that it has run.
        """
        future: Future[Result] = Future()
        self.errands.put((station, errand, future))
        return future

    def outcome(self, station: str, command_id: str) -> Outcome | None:
        """What became of a command, if the station has said so."""
        with self._lock:
            return self._outcomes.get(station, {}).get(command_id)

    def withdraw(self, station: str, signed: bytes) -> None:
        """Take a queued command off the broker. If the station has it already, `outcome` will still tell of it."""
        self.withdrawals.put((station, signed))

    def pull_soon(self, station: str) -> None:
        self.pulls_wanted.put(station)

    # The rest is for the service.

    def presence(self) -> dict[str, bool]:
        """Whether each station is online."""
        with self._lock:
            for known in self._stations.values():
                known.report = known.report or _report(known.messages)
            return {station: bool(known.report and known.report.online) for station, known in self._stations.items()}

    def copies(self) -> dict[str, CopyState]:
        with self._lock:
            return {station: known.copy for station, known in self._stations.items()}

    def released(self) -> list[str]:
        """The stations whose status says that they run version 0.1.0."""
        return [view.id for view in self.stations() if view.report.version == "0.1.0"]

    def hear(self, station: str, topic: str, payload: bytes) -> bool:
        """Take a status, or the present state of an alert, a grade or a forecast, and return whether it is news.

        An empty payload removes it.
        """
        with self._lock:
            if not payload and station not in self._stations:
                return False
            known = self._stations.setdefault(station, _Known())
            if topic == topics.STATUS and not payload and known.copy.current_to_ms is None:  # retired, with no copy
                del self._stations[station]
                self.revision += 1
                return True
            if known.messages.get(topic, b"") == payload:
                return False
            messages = {name: each for name, each in (known.messages | {topic: payload}).items() if each}
            size = sum(len(name) + len(each) + _MESSAGE_BYTES for name, each in messages.items())
            # Room is kept for the status, which lists the open alerts too.
            fits = (
                size <= _MOST_BYTES_A_STATION
                or topic == topics.STATUS
                or len(payload) < len(known.messages.get(topic, b""))
            )
            if fits:
                known.messages, known.report = messages, None
            known.overflowed |= not fits
            self.revision += 1
            return fits

    def hear_message(self, station: str, topic: str, message: Message) -> bool:
        is_news = is_state(message) and self.hear(station, topic, message.payload)
        with self._lock:
            if (known := self._stations.get(station)) and not message.retained:
                known.heard_ms = now_ms()
        return is_news

    def hear_outcome(self, station: str, outcome: Outcome) -> bool:
        """Returns whether it is news."""
        with self._lock:
            known = self._outcomes.setdefault(station, {})
            if outcome.id in known:
                return False
            known[outcome.id] = outcome
            if len(known) > _OUTCOMES_KEPT:
                del known[next(iter(known))]
            self.revision += 1
            return True

    def set_copy(self, station: str, **changes: Any) -> None:
        """Change fields of the station's `CopyState`."""
        with self._lock:
            known = self._stations.setdefault(station, _Known())
            known.copy = structs.replace(known.copy, **changes)
            self.revision += 1

    def set_connected(self, connected: bool, why_not: Text | None = None) -> None:
        with self._lock:
            self.revision += connected != self.broker_connected
            self.broker_connected = connected
            self._broker_away = (
                Text(f"{BROKER_AWAY} Cause: {why_not}.", f"{BROKER_AWAY.zh}原因：{zh(why_not)}。")
                if why_not
                else BROKER_AWAY
            )

    def set_problem(self, name: str, text: Text | None) -> None:
        """Raise a problem of the office itself, or with None clear it."""
        with self._lock:
            self.revision += self._problems.pop(name, None) != text
            if text is not None:
                self._problems[name] = text


def _report(messages: dict[str, bytes]) -> Report:
    status = messages.get(topics.STATUS)
    return with_alerts(read_report(status) if status else NO_STATUS, messages)
