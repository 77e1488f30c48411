"""The office's connection to the broker."""

import secrets
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Self, TypeVar

import msgspec

from station_agent.errors import StationError
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.terminal.app import note
from station_agent.uplink import topics
from station_deploy.retained import RetainedReader, Turns

T = TypeVar("T")

TURN_S = 0.05
_MOST_BYTES_A_STATION = 4 * 2**20
_MESSAGE_BYTES = 200  # what holding one costs besides its topic and payload


def station_and_topic(message: Message) -> tuple[str, str]:
    """The station's id and the rest of the topic, or two empty strings if it holds no valid id.

    The id is never taken from the payload: the broker's access list vouches only for the topic.
    """
    _, station, rest = [*message.topic.decode(errors="replace").split("/", 2), "", ""][:3]
    return (station, rest) if topics.STATION_ID.fullmatch(station) else ("", "")


def decoded(message: Message, kind: type[T]) -> T | None:
    return parsed(message.payload, kind)


def parsed(payload: bytes, kind: type[T]) -> T | None:
    """The JSON as that type, or None if it is anything else."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except (ValueError, RecursionError):
        return None


class _Collection:
    """What one look at the broker finds. Each station has its share, so that none can fill the memory."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.over_share: set[str] = set()
        self._bytes: Counter[str] = Counter()

    def add(self, messages: list[Message]) -> None:
        for message in messages:
            station, _ = station_and_topic(message)
            self._bytes[station] += len(message.topic) + len(message.payload) + _MESSAGE_BYTES
            if self._bytes[station] <= _MOST_BYTES_A_STATION:
                self.messages.append(message)
            elif station and station not in self.over_share:
                self.over_share.add(station)
                note(f"{station} sends more than {_MOST_BYTES_A_STATION >> 20} MiB. The rest is not read.")


def _give_up(_topic: str, why: str) -> None:
    raise StationError(why)


class Office:
    """One short session. What is published is sent in order, and again after a reconnect until it is confirmed."""

    def __init__(self, broker: Broker) -> None:
        self.link = Link(broker, f"station-deploy-{secrets.token_hex(4)}", (), persistent=False, quiet=True)
        self._unsent: deque[tuple[str, bytes | memoryview]] = deque()
        self._in_flight: dict[int, tuple[str, bytes | memoryview]] = {}
        self._unconfirmed: dict[str, int] = {}
        self._reader = RetainedReader(self.link)
        self.overhear: Callable[[Arrivals], None] = lambda _: None  # gets every turn, also those of a look-up
        self.refused: Callable[[str, str], None] = _give_up  # gets a topic that the broker does not take, and why
        self.partly_read: set[str] = set()  # stations with more retained messages than were read; "+" is the fleet

    def __enter__(self) -> Self:
        while not (self.link.connected or self.link.problem):
            self.turn()
        if not self.link.connected:
            self.link.close()
            raise StationError(f"No connection to {self.link.broker.url}: {self.link.problem}.")
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def look_up(self, filters: list[str]) -> list[Message]:
        """The retained messages, with any others that come meanwhile. Some may come twice."""
        return self._collect(self._reader.read(filters))

    def listen(self, stations: list[str] | None, *endings: str) -> None:
        """From now on `turn` brings these topics of the stations, and perhaps those of other stations too."""
        self._collect(self._reader.listen(stations, *endings))
        self.link.filters = tuple(self._reader.standing)

    def publish(self, topic: str, payload: bytes | memoryview) -> None:
        """Queue a retained message. An empty payload clears the topic."""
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
        self._reader.hear(arrivals)
        self.overhear(arrivals)
        if arrivals.opened:
            self._unsent.extendleft(reversed(self._in_flight.values()))
            self._in_flight.clear()
        for packet_id, refusal in arrivals.confirmed.items():
            if sent := self._in_flight.pop(packet_id, None):
                if refusal:
                    self.refused(sent[0], f"The broker does not take {sent[0]} ({refusal}). Check its access list.")
                if left := self._unconfirmed.pop(sent[0]) - 1:
                    self._unconfirmed[sent[0]] = left
        return arrivals

    def _collect(self, reading: Turns[None]) -> list[Message]:
        found = _Collection()
        for _ in reading:
            found.add(self.turn().messages)
        self.partly_read |= found.over_share | {topic.split("/")[1] for topic in self._reader.cut_short}
        return found.messages
