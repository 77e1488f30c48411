"""The edits and acknowledgements that are given on the page, from the click until the station has answered.

Each is signed once and is on disk before it is sent. A station runs a command once however often it comes, so it is
simply sent again until there is an answer. It is not sent to a station that is offline: a broker would queue it for
that station, and it could then no longer be withdrawn for certain.
"""

import sqlite3
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from math import inf
from typing import Literal

import msgspec
from msgspec import Struct, structs

from station_agent.durable import write_durably
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, os_cause, text_of
from station_agent.remote.protocol import Ack, AnyEdit, command_id, read_command
from station_agent.store import edit_log
from station_agent.times import now_ms
from station_deploy.command_client import Errand, Order, Result
from station_deploy.office.duty import Duty, Work
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from station_deploy.outcomes import words_of

State = Literal["waiting", "withdrawn", "done", "refused"]

FILE_NAME = "edits.json"
MOST_OPEN = 500
SEND_AGAIN_S = 60
_ENDED_KEPT = 200
_LOOK_EVERY_S = 0.5

_EXPIRED = Text("The station did not answer before the command expired.", "命令过期前站点一直没有应答。")
_IN_THE_COPY = Text("The station's record has it.", "站点的记录中已有此项。")


class Request(Struct, frozen=True, kw_only=True):
    id: str  # of the command
    station: str
    action: AnyEdit | Ack
    by: str
    given_ms: int
    expires_ms: int
    signed: str
    state: State = "waiting"
    answer: tuple[str, str] = ("", "")  # the station's, in English and Chinese
    ended_ms: int | None = None
    too_late: bool = False  # it was withdrawn, and the station had it already
    dismissed: bool = False

    @property
    def is_open(self) -> bool:
        """Whether it waits, or has come to an end that was not asked for and that nobody has taken note of."""
        return self.state == "waiting" or ((self.state == "refused" or self.too_late) and not self.dismissed)


class _File(Struct, frozen=True):
    format: Literal[1]
    requests: list[Request]


class Edits:
    """Any thread may give, withdraw and list them. One thread calls `advance`."""

    def __init__(self, folder: Folder, network: Network) -> None:
        self.problem: Text | None = None  # why no request can be taken
        self._folder, self._network = folder, network
        self._path = folder.own / FILE_NAME
        self._lock = threading.RLock()
        self._requests: dict[str, Request] = {}
        self._under_way: dict[str, Future[Result]] = {}
        self._sent_s: dict[str, float] = {}  # when each was last left on the broker, in this run
        self._cleared: set[str] = set()  # the withdrawn ones that this run has taken off the broker
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=_File)
            self._requests = {each.id: each for each in stored.requests}
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RecursionError):
            self.problem = Text(
                f"{self._path} cannot be read, so editing is off. Move it away and start the service again. "
                "Edits that waited must then be given again.",
                f"无法读取 {self._path}，因此编辑已关闭。请移走该文件并重启服务。之后需重新提交尚在等待的编辑。",
            )

    def requests(self) -> list[Request]:
        """Oldest first."""
        return list(self._requests.values())

    def give(self, station: str, action: AnyEdit | Ack, by: str) -> Request:
        """Returns once it is on disk. The same again, while the first still waits, is the first."""
        if self.problem:
            raise StationError(self.problem)
        with self._lock:
            for each in self.requests():
                if each.state == "waiting" and each.station == station and _effect(each.action) == _effect(action):
                    return each
            if sum(each.is_open for each in self.requests()) >= MOST_OPEN:
                raise InputError(
                    Text(
                        f"{MOST_OPEN} edits wait or were refused. Withdraw or dismiss some first.",
                        f"已有 {MOST_OPEN} 项编辑在等待或被拒绝。请先撤回或关闭其中一些。",
                    )
                )
            signed = self._network.sign(station, action)
            command = read_command(signed)
            request = Request(
                id=command_id(signed),
                station=station,
                action=action,
                by=by,
                given_ms=command.issued_ms,
                expires_ms=command.expires_ms,
                signed=signed.decode(),
            )
            self._keep(request)
            return request

    def withdraw(self, request_id: str) -> None:
        with self._lock:
            request = self._requests.get(request_id)
            if request is None or request.state not in ("waiting", "withdrawn"):
                raise InputError(Text("It no longer waits: the station has answered.", "站点已经应答，无法撤回。"))
            self._keep(structs.replace(request, state="withdrawn", ended_ms=now_ms()))

    def is_off_the_broker(self, request_id: str) -> bool:
        """Of one that was withdrawn."""
        return request_id in self._cleared and self._network.broker_connected

    def dismiss(self, request_id: str) -> None:
        """Take note of how it ended."""
        with self._lock:
            if (request := self._requests.get(request_id)) and request.state != "waiting":
                self._keep(structs.replace(request, dismissed=True))

    def advance(self, changed: set[str]) -> None:
        """Take the stations' answers and send what is due. `changed` are the stations whose copy has changed."""
        unanswered = [each for each in self.requests() if each.state in ("waiting", "withdrawn")]
        keys = {station: self._keys_in_copy(station) for station in changed & {each.station for each in unanswered}}
        for request in unanswered:
            future = self._under_way.get(request.id)
            result = future.result() if future and future.done() else None
            if outcome := self._network.outcome(request.station, request.id):
                self._end(request.id, outcome.state, words_of(outcome))
            elif not isinstance(request.action, Ack) and request.action.key in keys.get(request.station, ()):
                self._end(request.id, "done", _IN_THE_COPY)  # its outcome came while the service was stopped
            elif result:
                del self._under_way[request.id]
                self._sent_s[request.id] = time.monotonic()
                self._cleared.discard(request.id)  # it may have been put on the broker after it was withdrawn
            elif request.state == "withdrawn":
                self._clear(request)
            elif now_ms() > request.expires_ms:
                self._end(request.id, "refused", _EXPIRED)
            elif future is None and self._is_due(request):
                self._under_way[request.id] = self._network.submit(request.station, self._errand(request.id))

    def _is_due(self, request: Request) -> bool:
        """A station that is online and silent has not got it, as when the broker has lost what it held."""
        view = self._network.station(request.station)
        waited_s = time.monotonic() - self._sent_s.get(request.id, -inf)
        return bool(view and view.report.online) and waited_s >= SEND_AGAIN_S

    def _errand(self, request_id: str) -> Errand:
        """It starts only once the broker can be reached, and the request may have been withdrawn by then."""
        request = self._requests.get(request_id)
        if request is None or request.state != "waiting":
            return ""
        return (yield Order(request.action, signed=request.signed.encode())).message

    def _clear(self, request: Request) -> None:
        if request.id not in self._cleared:
            self._cleared.add(request.id)
            self._network.withdraw(request.station, request.signed.encode())

    def _end(self, request_id: str, state: State, answer: Text) -> None:
        with self._lock:
            if (request := self._requests.get(request_id)) is None:
                return
            if request.state == "withdrawn" and state == "refused":
                request = structs.replace(request, dismissed=True)
            else:
                request = structs.replace(request, too_late=request.state == "withdrawn", dismissed=False)
            self._keep(structs.replace(request, state=state, answer=(str(answer), answer.zh), ended_ms=now_ms()))
        self._clear(request)
        self._under_way.pop(request_id, None)
        self._sent_s.pop(request_id, None)
        self._cleared.discard(request_id)
        if state == "done":
            self._network.pull_soon(request.station)

    def _keys_in_copy(self, station: str) -> set[str]:
        with suppress(StationError, sqlite3.Error), self._folder.copy(station).snapshot() as db:
            return {entry.key for entry in edit_log.entries(db)}
        return set()

    def _keep(self, request: Request) -> None:
        """Write it, and only then let it be seen."""
        requests = self._requests | {request.id: request}
        ended = sorted((each for each in requests.values() if not each.is_open), key=lambda each: each.ended_ms or 0)
        for each in ended[:-_ENDED_KEPT]:
            del requests[each.id]
        try:
            self._path.parent.mkdir(exist_ok=True)
            write_durably(self._path, msgspec.json.encode(_File(1, list(requests.values()))))
        except OSError as error:
            cause = os_cause(error)
            raise StationError(
                Text(f"{self._path} cannot be written ({cause}).", f"无法写入 {self._path}（{cause.zh}）。")
            ) from None
        self._requests = requests


def _effect(action: AnyEdit | Ack) -> AnyEdit | Ack:
    return action if isinstance(action, Ack) else structs.replace(action, key="", by="", note="")


@cache
def edits_of(folder: Folder, network: Network) -> Edits:
    """The one that the page and the duty of a service share."""
    return Edits(folder, network)


def send_edits(duty: Duty) -> Work:
    return partial(_work, duty, edits_of(duty.folder, duty.network))


def _work(duty: Duty, edits: Edits) -> None:
    while not duty.stop.is_set():
        try:
            edits.advance(duty.wait_for_change(_LOOK_EVERY_S))
            duty.problem("file", edits.problem)
        except StationError as error:
            duty.problem("file", text_of(error))
