"""Carrying commands to many stations at once, and their outcomes back."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from math import inf
from typing import Any, Literal, TypeVar

from msgspec import Struct, structs

from station_agent.errors import StationError
from station_agent.languages import text_of
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals
from station_agent.remote.protocol import (
    PART_BYTES,
    AnyAction,
    Blob,
    Outcome,
    RemoteState,
    command_id,
    parts_of,
    read_command,
)
from station_agent.terminal.app import note
from station_agent.uplink import topics
from station_deploy.connection import Office, decoded, station_and_topic
from station_deploy.keys import Signer
from station_deploy.outcomes import shortfall, words_of
from station_deploy.queue import Entry, clear, entries, read_queues, remote_states, update_lists

T = TypeVar("T")

_MOST_REPLY_PARTS = 256
_FLUSH_S = 10
RUN_AGAIN = "Run this again to go on from here."


class Order(Struct, frozen=True):
    action: AnyAction
    payload: bytes = b""
    reply_wanted: bool = False  # such an order is never left queued, since nobody would hear the reply
    signed: bytes | None = None  # the command, if it has been signed before


class Answer(Struct, frozen=True):
    outcome: Outcome
    reply: bytes | None  # None: some of it was lost

    @property
    def message(self) -> str:
        return self.outcome.message


# An errand yields a station's orders one after another, and returns what to report. StationError ends it as failed.
# It may also yield a Future, and then goes on once that is done.
Steps = Generator[Order | Future[Any], Answer, T]
Errand = Steps[str]


class Result(Struct, frozen=True):
    station: str
    subject: str  # what it was about, where a station has several errands
    state: Literal["done", "partial", "queued", "refused", "failed", "skipped"]
    message: str


def just(action: AnyAction, payload: bytes = b"") -> Errand:
    return (yield Order(action, payload)).message


def outcomes_in(topic: str, message: Message) -> list[Outcome]:
    if topic == topics.REMOTE:
        return (decoded(message, RemoteState) or RemoteState()).outcomes
    return [outcome] if topic.startswith(topics.OUTCOMES) and (outcome := decoded(message, Outcome)) else []


class _Trip(Struct):
    """A command that has been sent and has no outcome yet."""

    station: str
    subject: str
    errand: Errand
    order: Order
    message: bytes
    topic: str
    deadline_s: float
    parts: dict[int, bytes] = {}  # of the reply


class CommandClient:
    def __init__(self, office: Office, signer: Signer, timeout_s: float) -> None:
        self.office = office
        self._signer = signer
        self._timeout_s = timeout_s
        self._trips: dict[tuple[str, str], _Trip] = {}  # by station and command id
        self._resting: list[tuple[str, str, Errand, Future[Any]]] = []  # with station and subject
        self._queued: dict[tuple[str, str], Entry] = {}  # on the broker, with no errand waiting for them
        self._results: list[Result] = []
        self._waits: defaultdict[str, dict[str, bool]] = defaultdict(dict)  # changes for the stations' queue lists

    def open(self, stations: list[str] | None) -> dict[str, RemoteState]:
        """Listen for the stations' answers and clear their spent commands. Returns each one's `remote` message."""
        self.office.listen(stations, topics.REMOTE, topics.OUTCOMES + "+", topics.REPLIES + "#")
        found = read_queues(self.office, stations)
        for entry in entries(found):
            self._queued[entry.station, command_id(entry.message)] = entry
        self.clear_spent()
        return remote_states(found)

    def clear_spent(self) -> None:
        for entry in [entry for entry in self._queued.values() if entry.is_spent]:
            self.withdraw(entry.station, entry.message)

    def withdraw(self, station: str, message: bytes) -> None:
        """Take a command off the broker. An errand that waits for it ends as skipped."""
        key = station, command_id(message)
        entry = self._queued.pop(key, None)
        clear(self.office, entry.topic if entry else topics.command(*key), message)
        self._waits[station][entry.id if entry else key[1]] = False
        if trip := self._trips.pop(key, None):
            trip.errand.close()
            self._results.append(Result(station, trip.subject, "skipped", "It was withdrawn."))

    def fail(self, topic: str, why: str) -> None:
        """End the errand whose command or payload has this topic."""
        _, station, key, *_ = topic.split("/")
        if trip := self._trips.pop((station, key), None):
            trip.errand.close()
            self._clear(trip)
            self._results.append(Result(trip.station, trip.subject, "failed", why))

    def start(self, station: str, subject: str, errand: Errand) -> None:
        self._go_on(station, subject, errand, errand.__next__)

    def take_results(self) -> list[Result]:
        results, self._results = self._results, []
        return results

    def list_queued(self) -> None:
        """Bring the stations' lists of queued commands up to date."""
        if self._waits:
            update_lists(self.office, self._waits)
            self._waits.clear()

    def run(self, errands: Mapping[tuple[str, str], Errand], at_once: float = inf) -> Iterator[Result]:
        """Run the errands, which are keyed by station and subject, and yield each one's result when it is known."""
        waiting = list(errands.items())[::-1]
        try:
            while waiting or self._trips or self._resting or self._results:
                while waiting and len(self._trips) < at_once:
                    (station, subject), errand = waiting.pop()
                    self.start(station, subject, errand)
                if self._trips or self._resting:
                    self.hear(self.office.turn())
                yield from self.take_results()
        finally:
            self.leave()

    def leave(self) -> None:
        """Withdraw the commands that need a listener, and list those that stay on the broker."""
        for (station, key), trip in self._trips.items():
            if trip.order.reply_wanted:
                self._clear(trip)
            else:
                self._waits[station][key] = True
        try:
            self.list_queued()
            self.office.flush(_FLUSH_S)
        except StationError as error:
            note(f"The list of queued commands could not be brought up to date. {error}")
        self._waits.clear()

    def hear(self, arrivals: Arrivals) -> None:
        """Go on with the errands, after each turn of the connection."""
        if arrivals.opened:  # the broker may have lost the commands, and a station answers a repeat as before
            for trip in self._trips.values():
                if self.office.confirmed(trip.topic):
                    self._publish(trip)
        for message in arrivals.messages:
            self._hear(message)
        for rest in [rest for rest in self._resting if rest[3].done()]:
            self._resting.remove(rest)
            self.start(*rest[:3])
        now_s = time.monotonic()
        for key, trip in list(self._trips.items()):
            if not self.office.confirmed(trip.topic) and arrivals.confirmed:
                trip.deadline_s = now_s + self._timeout_s  # still being uploaded
            if now_s > trip.deadline_s:
                self._time_out(self._trips.pop(key))

    def _hear(self, message: Message) -> None:
        station, topic = station_and_topic(message)
        if part := re.fullmatch(topics.REPLIES + r"(\w+)/([0-9]{1,3})", topic):
            trip, number = self._trips.get((station, part[1])), int(part[2])
            if trip and trip.order.reply_wanted and number < _MOST_REPLY_PARTS and number not in trip.parts:
                trip.parts[number] = message.payload[:PART_BYTES]
                trip.deadline_s = time.monotonic() + self._timeout_s
            return
        for outcome in outcomes_in(topic, message):
            if trip := self._trips.pop((station, outcome.id), None):
                self._arrived(trip, outcome)
            elif entry := self._queued.get((station, outcome.id)):
                self._queued[station, outcome.id] = structs.replace(entry, outcome=outcome)

    def _arrived(self, trip: _Trip, outcome: Outcome) -> None:
        self._clear(trip)
        if outcome.state == "refused":
            trip.errand.close()
            self._results.append(Result(trip.station, trip.subject, "refused", str(words_of(outcome))))
            return
        if problem := shortfall(outcome):
            trip.errand.close()
            self._results.append(Result(trip.station, trip.subject, "partial", problem))
            return
        reply = b"".join(part for _, part in sorted(trip.parts.items()))
        answer = Answer(outcome, reply if outcome.reply == Blob.of(reply) else None)
        self._go_on(trip.station, trip.subject, trip.errand, lambda: trip.errand.send(answer))

    def _go_on(self, station: str, subject: str, errand: Errand, step: Callable[[], Order | Future[Any]]) -> None:
        try:
            if isinstance(order := step(), Future):
                self._resting.append((station, subject, errand, order))
                return
            message = order.signed or self._signer.sign(station, order.action, order.payload)
        except StopIteration as end:
            self._results.append(Result(station, subject, "done", end.value))
        except StationError as error:
            errand.close()
            self._results.append(Result(station, subject, "failed", text_of(error)))
        else:
            topic = topics.command(station, command_id(message))
            trip = _Trip(station, subject, errand, order, message, topic, time.monotonic() + self._timeout_s)
            if sent_before := self._trips.get((station, command_id(message))):
                sent_before.errand.close()
                self._results.append(Result(station, sent_before.subject, "skipped", "It was sent again."))
            self._trips[station, command_id(message)] = trip
            self._publish(trip)

    def _time_out(self, trip: _Trip) -> None:
        trip.errand.close()
        waited = f"No answer in {self._timeout_s:g} s"
        if not self.office.confirmed(trip.topic):
            self._clear(trip)
            result = Result(trip.station, trip.subject, "failed", "The broker has not taken it. Run this again.")
        elif trip.order.reply_wanted:
            self._clear(trip)
            result = Result(trip.station, trip.subject, "failed", f"{waited}. {RUN_AGAIN}")
        else:
            entry = Entry(trip.station, trip.topic, trip.message, read_command(trip.message), None)
            self._queued[trip.station, entry.id], self._waits[trip.station][entry.id] = entry, True
            result = Result(trip.station, trip.subject, "queued", f"{waited}. It waits on the broker for the station.")
        self._results.append(result)

    def _publish(self, trip: _Trip) -> None:
        for number, part in enumerate(parts_of(trip.order.payload)):
            self.office.publish(f"{trip.topic}/{number}", part)
        self.office.publish(trip.topic, trip.message)

    def _clear(self, trip: _Trip) -> None:
        clear(self.office, trip.topic, trip.message)
