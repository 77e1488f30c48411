"""Payloads in and replies out, a part at a time, across any number of dropped connections."""

import os
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from msgspec import Struct

from station_agent.errors import StationError
from station_agent.mqtt.link import Arrivals, Link
from station_agent.remote.protocol import PART_BYTES, Blob, parts_of
from station_agent.store.space import free_bytes
from station_agent.tasks import Task, awaiting
from station_agent.uplink import topics

PART_WAIT_S = 120.0
_TRIES = 3
_WITHDRAWN = "The office withdrew it."
_ROOM_FACTOR = 3  # the payload, what is made from it, and as much again for the readings


class _Wanted(Struct):
    command_id: str
    answer: Future[bytes]
    asked_s: float | None = None
    tries: int = 0


class _Offered(Struct):
    topic: str
    content: bytes
    answer: Future[None]
    packet_id: int | None = None


class Transfers:
    def __init__(self, link: Link, station_id: str) -> None:
        self._link = link
        self._station_id = station_id
        self._wanted: dict[str, _Wanted] = {}
        self._offered: list[_Offered] = []
        self.withdrawn: set[str] = set()  # running commands whose transfer is to end

    def download(self, command_id: str, blob: Blob, path: Path) -> Task[None]:
        """Fetch a payload into `path`, going on from what is there. Each retained part is subscribed to in its turn."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if free_bytes(path) < _ROOM_FACTOR * blob.size:
            raise StationError(f"The disk has no room for {blob.size // 1024} KiB more. Free some space.")
        path.touch()
        # The last part on disk may have been torn by a power cut.
        for number in range(max(0, path.stat().st_size - 1) // PART_BYTES, blob.part_count):
            wanted = self._wanted[topics.command(self._station_id, command_id, number)] = _Wanted(command_id, Future())
            yield wanted.answer
            yield from awaiting(partial(_write_part, path, number, wanted.answer.result()))

    def upload(self, command_id: str, content: bytes) -> Task[None]:
        for number, part in enumerate(parts_of(content)):
            if command_id in self.withdrawn:
                raise StationError(_WITHDRAWN)
            yield from self.deliver(f"{topics.REPLIES}{command_id}/{number}", bytes(part))

    def deliver(self, topic: str, content: bytes) -> Task[None]:
        """Publish on one of the station's topics without storing anything, and wait until the broker has it."""
        offered = _Offered(topics.full(self._station_id, topic), content, Future())
        self._offered.append(offered)
        yield offered.answer
        offered.answer.result()

    def take_part(self, topic: str, content: bytes) -> None:
        if content and topic in self._wanted:
            self._link.unsubscribe([topic])
            self._wanted.pop(topic).answer.set_result(content)

    def hear(self, arrivals: Arrivals) -> None:
        if arrivals.opened:
            for wanted in self._wanted.values():
                wanted.asked_s = None
            for offered in self._offered:
                offered.packet_id = None
        if self._offered and (packet_id := self._offered[0].packet_id or 0) in arrivals.confirmed:
            answer = self._offered.pop(0).answer
            if refusal := arrivals.confirmed[packet_id]:
                answer.set_exception(StationError(f"The broker refused the reply ({refusal}). Check its access list."))
            else:
                answer.set_result(None)

    def send(self, *, may_upload: bool) -> None:
        if not self._link.connected:
            return
        now_s = time.monotonic()
        for topic, wanted in list(self._wanted.items()):
            if wanted.asked_s is not None and now_s > wanted.asked_s + PART_WAIT_S:
                wanted.asked_s, wanted.tries = None, wanted.tries + 1
            if wanted.command_id in self.withdrawn:
                self._give_up(topic, _WITHDRAWN)
            elif wanted.tries == _TRIES:
                self._give_up(topic, f"The broker does not deliver {topic}. Check its access list and size limits.")
            elif wanted.asked_s is None:
                wanted.asked_s = now_s
                self._link.subscribe([topic])
        if may_upload and self._offered and (offered := self._offered[0]).packet_id is None:
            offered.packet_id = self._link.publish(offered.topic, offered.content, retain=False)

    def _give_up(self, topic: str, why: str) -> None:
        self._link.unsubscribe([topic])
        self._wanted.pop(topic).answer.set_exception(StationError(why))


def _write_part(path: Path, number: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(number * PART_BYTES)
        file.write(content[:PART_BYTES])
        file.flush()
        os.fsync(file.fileno())
