"""When each station is pulled, and what the service says of its copy."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from math import inf
from typing import TypeVar

from msgspec import Struct

from station_agent.languages import Text, clause, untranslated
from station_agent.remote.pull.messages import History
from station_agent.times import SECOND_MS, now_ms
from station_agent.uplink import topics
from station_deploy.command_client import RUN_AGAIN, Errand, Result, Steps
from station_deploy.office.folder import Folder
from station_deploy.office.hearing import Hearing, is_result
from station_deploy.office.network import Network
from station_deploy.pull import Observer, fetch
from station_deploy.replica import Applied

T = TypeVar("T")

AT_ONCE = 32  # bounds the replies held in memory, here and on the broker
# A station of version 0.1.0 writes each pull to its card, and answers it with its last ten outcomes.
RELEASED_FACTOR = 3

_FIRST_RETRY_S = 30
_MOST_REFUSED_FACTOR = 12  # each refusal is written to the station's card
_NO_ANSWER = Text("it does not answer the office's pulls", "该站不回应中心的拉取请求")


class _Plan(Struct):
    due_s: float = 0.0  # on the monotonic clock; 0: at once, before the others
    started_s: float = -inf
    failures: int = 0
    online: bool = False
    released: bool = False
    shown: dict[str, bytes] = {}  # its messages when the pull began


class Pulls(Observer):
    """Used on one thread. The copies are written on the `writer`'s."""

    def __init__(
        self, folder: Folder, network: Network, hearing: Hearing, writer: Executor, changed: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._network = network
        self._hearing = hearing
        self._writer = writer
        self._changed = changed
        self._every_s = network.pull_every_ms / SECOND_MS
        self._plans: dict[str, _Plan] = {}
        self.running: set[str] = set()

    def want(self, station: str) -> None:
        """Pull it as soon as it is online, also if a pull is under way now."""
        if plan := self._plans.get(station):
            plan.due_s = 0.0

    def take_due(self) -> list[tuple[str, Errand]]:
        """Only stations that are online are asked, so that no command waits for one on the broker."""
        now_s, due = time.monotonic(), []
        for station, online in self._network.presence().items():
            plan = self._plans.setdefault(station, _Plan(due_s=now_s))
            if online and not plan.online:
                plan.due_s = min(plan.due_s, max(now_s, plan.started_s + self._interval_s(plan)))
            plan.online = online
            if online and plan.due_s <= now_s and station not in self.running:
                due.append((plan.due_s, station))
        return [(station, self._begin(station)) for _, station in sorted(due)[: AT_ONCE - len(self.running)]]

    def ended(self, result: Result, *, office_at_fault: bool) -> None:
        station, plan = result.station, self._plans[result.station]
        self.running.discard(station)
        wait_s = self._interval_s(plan)
        if result.state == "done":
            plan.failures, due_s = 0, plan.started_s + wait_s
            self._network.set_copy(station, problem=None, failing_since_ms=None, refused=False)
        elif office_at_fault:
            due_s = time.monotonic() + min(wait_s, _FIRST_RETRY_S)
        else:
            growth = 2 ** min(plan.failures, 20)
            refused = result.state == "refused"
            wait_s = wait_s * min(growth, _MOST_REFUSED_FACTOR) if refused else min(wait_s, _FIRST_RETRY_S * growth)
            plan.failures, due_s = plan.failures + 1, time.monotonic() + wait_s
            view = self._network.station(station)
            since_ms = (view and view.copy.failing_since_ms) or now_ms()
            self._network.set_copy(station, problem=_why(result), failing_since_ms=since_ms, refused=refused)
        plan.due_s = min(plan.due_s, due_s)

    def abandon(self) -> None:
        """The connection is gone, and with it the pulls that were under way."""
        for station in self.running:
            self.want(station)
        self.running.clear()

    def work(self, job: Callable[[], T]) -> Steps[T]:
        future = self._writer.submit(job)
        yield future
        return future.result()

    def applied(self, station: str, history: History, applied: Applied, so_far: str) -> None:
        plan, more, view = self._plans[station], history.supplement, self._network.station(station)
        plan.released = more is None
        self._network.set_copy(
            station,
            current_to_ms=applied.current_to_ms,
            every_ms=round(self._interval_s(plan) * SECOND_MS),
            may_write=more is None or more.may_write,
        )
        now_shown = view.messages if view else {}
        if more is None:
            self._hearing.note_status(station, now_shown.get(topics.STATUS, b""))
        elif more.retained is not None:  # it mends what the broker did not deliver, but the broker's is newer
            for topic in filter(is_result, {*more.retained, *now_shown}):
                if now_shown.get(topic) == plan.shown.get(topic):
                    self._network.hear(station, topic, more.retained.get(topic, b""))
        if applied.restored:
            self._hearing.restored.put((station, applied.restored))
        self._changed(station)

    def _begin(self, station: str) -> Errand:
        plan, view = self._plans[station], self._network.station(station)
        plan.due_s, plan.started_s, plan.shown = inf, time.monotonic(), view.messages if view else {}
        self.running.add(station)
        return fetch(station, self._folder.path, self)

    def _interval_s(self, plan: _Plan) -> float:
        return self._every_s * (RELEASED_FACTOR if plan.released else 1)


def _why(result: Result) -> Text:
    """A reason, to stand among those of `status`."""
    if result.state == "refused":
        why = clause(result.message)
        return Text(f"it refuses the office's pulls: {why}", f"该站拒绝了中心的拉取请求。{untranslated(why)}")
    if result.message.endswith(RUN_AGAIN):
        return _NO_ANSWER
    why = clause(result.message)
    return Text(f"its copy is not being brought up to date: {why}", f"该站的副本未能更新：{why.zh}")
