"""Carrying commands to many stations at once, and their outcomes back."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from math import inf
from typing import Literal

from msgspec import Struct

from station_agent.errors import StationError
from station_agent.mqtt.client import Message
from station_agent.remote.protocol import (
    PART_BYTES,
    AnyAction,
    Blob,
    Outcome,
    RemoteState,
    command_id,
    parts_of,
)
from station_agent.terminal.app import note
from station_agent.uplink import topics
from station_deploy.connection import Office, decoded, station_and_topic
from station_deploy.keys import Signer
from station_deploy.outcomes import shortfall, words_of
from station_deploy.queue import clear, entries, read_queues, remote_states, update_lists

_MOST_REPLY_PARTS = 256
_FLUSH_S = 10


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
Errand = Generator[Order, Answer, str]


class Result(Struct, frozen=True):
    station: str
    subject: str  # what it was about, where a station has several errands
    state: Literal["done", "partial", "queued", "refused", "failed", "skipped"]
    message: str


def just(action: AnyAction, payload: bytes = b"") -> Errand:
    return (yield Order(action, payload)).message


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
        self._results: list[Result] = []
        self._waits: defaultdict[str, dict[str, bool]] = defaultdict(dict)  # changes for the stations' queue lists

    def open(self, stations: list[str] | None) -> dict[str, RemoteState]:
        """Listen for the stations' answers and clear their spent commands. Returns each one's `remote` message."""
        self.office.listen(stations, topics.REMOTE, topics.OUTCOMES + "+", topics.REPLIES + "#")
        found = read_queues(self.office, stations)
        for entry in entries(found):
            if entry.is_spent:
                clear(self.office, entry.topic, entry.message)
                self._waits[entry.station][entry.id] = False
        return remote_states(found)

    def run(self, errands: Mapping[tuple[str, str], Errand], at_once: float = inf) -> Iterator[Result]:
        """Run the errands, which are keyed by station and subject, and yield each one's result when it is known."""
        waiting = list(errands.items())[::-1]
        try:
            while waiting or self._trips or self._results:
                while waiting and len(self._trips) < at_once:
                    (station, subject), errand = waiting.pop()
                    self._go_on(station, subject, errand, errand.__next__)
                if self._trips:
                    self._turn()
                results, self._results = self._results, []
                yield from results
        finally:
            self._leave()

    def _leave(self) -> None:
        """Withdraw the commands that need a listener, and list those that stay on the broker."""
        for (station, key), trip in self._trips.items():
            if trip.order.reply_wanted:
                self._clear(trip)
            else:
                self._waits[station][key] = True
        try:
            update_lists(self.office, self._waits)
            self.office.flush(_FLUSH_S)
        except StationError as error:
            note(f"The list of queued commands could not be brought up to date. {error}")
        self._waits.clear()

    def _turn(self) -> None:
        arrivals = self.office.turn()
        if arrivals.opened:  # the broker may have lost the commands, and a station answers a repeat as before
            for trip in self._trips.values():
                if self.office.confirmed(trip.topic):
                    self._publish(trip)
        for message in arrivals.messages:
            self._hear(message)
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
        state = decoded(message, RemoteState) if topic == topics.REMOTE else None
        for outcome in state.outcomes if state else [decoded(message, Outcome)]:
            if outcome and (trip := self._trips.pop((station, outcome.id), None)):
                self._arrived(trip, outcome)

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

    def _go_on(self, station: str, subject: str, errand: Errand, step: Callable[[], Order]) -> None:
        try:
            order = step()
            message = order.signed or self._signer.sign(station, order.action, order.payload)
        except StopIteration as end:
            self._results.append(Result(station, subject, "done", end.value))
        except StationError as error:
            errand.close()
            self._results.append(Result(station, subject, "failed", str(error)))
        else:
            topic = topics.command(station, command_id(message))
            trip = _Trip(station, subject, errand, order, message, topic, time.monotonic() + self._timeout_s)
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
            result = Result(trip.station, trip.subject, "failed", f"{waited}. Run this again to go on from here.")
        else:
            self._waits[trip.station][command_id(trip.message)] = True
            result = Result(trip.station, trip.subject, "queued", f"{waited}. It waits on the broker for the station.")
        self._results.append(result)

    def _publish(self, trip: _Trip) -> None:
        for number, part in enumerate(parts_of(trip.order.payload)):
            self.office.publish(f"{trip.topic}/{number}", part)
        self.office.publish(trip.topic, trip.message)

    def _clear(self, trip: _Trip) -> None:
        clear(self.office, trip.topic, trip.message)
