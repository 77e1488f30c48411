"""The office's connection to the broker."""

import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterable
from typing import Self, TypeVar

import msgspec

from station_agent.cli.app import note
from station_agent.errors import StationError
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.uplink import topics

T = TypeVar("T")

_ANSWER_WITHIN_S = 60
_QUIET_S = 0.15
TURN_S = 0.05
_MOST_BYTES_A_STATION = 4 * 2**20
_MESSAGE_BYTES = 200  # what holding one costs besides its topic and payload


def station_and_topic(message: Message) -> tuple[str, str]:
    """The station is taken from the topic, which the broker's access list vouches for. Empty if it is no id."""
    _, station, rest = [*message.topic.decode(errors="replace").split("/", 2), "", ""][:3]
    return (station, rest) if topics.STATION_ID.fullmatch(station) else ("", "")


def decoded(message: Message, kind: type[T]) -> T | None:
    """None for what is not of that kind. A station may send anything."""
    try:
        return msgspec.json.decode(message.payload, type=kind)
    except (ValueError, RecursionError):
        return None


def station_filters(stations: Iterable[str] | None, *endings: str) -> list[str]:
    """None: every station."""
    return [topics.full(station, ending) for station in stations or ["+"] for ending in endings]


class _Collection:
    """What one look at the broker finds. Each station has its share, so that none can fill the memory."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._bytes: Counter[str] = Counter()

    def add(self, messages: list[Message]) -> None:
        for message in messages:
            station, _ = station_and_topic(message)
            had_room = self._bytes[station] <= _MOST_BYTES_A_STATION
            self._bytes[station] += len(message.topic) + len(message.payload) + _MESSAGE_BYTES
            if self._bytes[station] <= _MOST_BYTES_A_STATION:
                self.messages.append(message)
            elif had_room and station:
                note(f"{station} sends more than {_MOST_BYTES_A_STATION >> 20} MiB. The rest is not read.")


class Office:
    """One short session. What is published is sent in order, and again after a reconnect until it is confirmed."""

    def __init__(self, broker: Broker) -> None:
        self.link = Link(broker, f"station-deploy-{secrets.token_hex(4)}", (), persistent=False)
        self._unsent: deque[tuple[str, bytes | memoryview]] = deque()
        self._in_flight: dict[int, tuple[str, bytes | memoryview]] = {}
        self._unconfirmed: dict[str, int] = {}
        self._round_trip_s = 0.0

    def __enter__(self) -> Self:
        # The link warns that it will try again, but a first connection that fails ends the command.
        link_log = logging.getLogger(Link.__module__)
        link_log.disabled = True
        try:
            while not (self.link.connected or self.link.problem):
                self.turn()
        finally:
            link_log.disabled = False
        if not self.link.connected:
            self.link.close()
            raise StationError(f"No connection to {self.link.broker.url}: {self.link.problem}.")
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def retained(self, filters: list[str]) -> list[Message]:
        """Subscribe, and return the retained messages with any that come meanwhile."""
        self.link.filters += tuple(filters)
        found = _Collection()
        self._until_answered(filters, found)
        if refused := self.link.refused_filters:
            topic, reason = next(iter(refused.items()))
            raise StationError(f"The broker refused to let {topic} be read ({reason}). Check its access list.")
        # MQTT marks no end of retained messages. Most brokers have sent them all before they answer a later request;
        # a short silence stands in for the rest.
        self._until_answered([topics.full("-", "none")], found)
        started_s = heard_s = time.monotonic()
        while (now_s := time.monotonic()) < min(heard_s + _QUIET_S + self._round_trip_s, started_s + _ANSWER_WITHIN_S):
            found.add(arrived := self.turn().messages)
            heard_s = now_s if any(message.retained for message in arrived) else heard_s
        return found.messages

    def look_up(self, filters: list[str]) -> list[Message]:
        """The retained messages, without going on listening."""
        found = self.retained(filters)
        self.forget(filters)
        return found

    def forget(self, filters: list[str]) -> None:
        self.link.filters = tuple(topic for topic in self.link.filters if topic not in filters)
        self.link.unsubscribe(filters)

    def publish(self, topic: str, payload: bytes | memoryview) -> None:
        """Retained. An empty payload clears the topic."""
        self._unsent.append((topic, payload))
        self._unconfirmed[topic] = self._unconfirmed.get(topic, 0) + 1

    def confirmed(self, topic: str) -> bool:
        return not self._unconfirmed.get(topic)

    def flush(self, limit_s: float) -> None:
        """Wait until the broker has everything, or has confirmed nothing for this long."""
        deadline_s = time.monotonic() + limit_s
        while (self._unsent or self._in_flight) and time.monotonic() < deadline_s:
            if self.turn().confirmed:
                deadline_s = time.monotonic() + limit_s

    def turn(self) -> Arrivals:
        link = self.link
        while link.connected and self._unsent and len(self._in_flight) < link.window:
            topic, payload = self._unsent.popleft()
            self._in_flight[link.publish(topic, bytes(payload), retain=True)] = topic, payload
        link.wait(TURN_S)
        arrivals = link.turn()
        if arrivals.opened:
            self._unsent.extendleft(reversed(self._in_flight.values()))
            self._in_flight.clear()
        for packet_id, refusal in arrivals.confirmed.items():
            if sent := self._in_flight.pop(packet_id, None):
                if refusal:
                    raise StationError(f"The broker does not take {sent[0]} ({refusal}). Check its access list.")
                self._unconfirmed[sent[0]] -= 1
        return arrivals

    def _until_answered(self, filters: list[str], found: _Collection) -> None:
        asked_s = time.monotonic()
        self.link.subscribe(filters)
        while not self.link.subscribed:
            found.add(self.turn().messages)
            if not self.link.connected or time.monotonic() > asked_s + _ANSWER_WITHIN_S:
                raise StationError(f"{self.link.broker.url} stopped answering. Check its access list, and try again.")
        self._round_trip_s = min(time.monotonic() - asked_s, self._round_trip_s or _ANSWER_WITHIN_S)
