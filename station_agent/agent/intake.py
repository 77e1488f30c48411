"""One broker's messages: which source each is for, and whether it has been stored before."""

import zlib
from collections import Counter

from paho.mqtt.client import topic_matches_sub

from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import Sample
from station_agent.sources.mqtt import Feed
from station_agent.sources.payload import BadPayload
from station_agent.station.station import Station
from station_agent.store import messages
from station_agent.times import now_ms


class Intake:
    def __init__(self, link: Link, feeds: list[Feed], station: Station, overheard: Counter[int]) -> None:
        """`overheard` counts, by digest, messages stored from a listening connection that the broker still holds."""
        self.link = link
        self.feeds = feeds
        self._station = station
        self._overheard = overheard
        self._broker = zlib.crc32(f"{link.broker.url} {link.client_id}".encode())
        self._receipts: set[int] | None = None

    def samples(self, arrivals: Arrivals) -> list[Sample]:
        """Call inside the transaction that will store them: it also takes their receipts."""
        station = self._station
        if arrivals.opened and self.link.persistent:
            self._begin_connection(session_kept=arrivals.session_kept)
        arrived_ms = now_ms()
        taken: list[Sample] = []
        marks: list[int] = []
        for message in arrivals.messages:
            samples: list[Sample] = []
            for feed in self.feeds:
                try:
                    samples += feed.samples(message, arrived_ms)
                except BadPayload as problem:
                    station.complain(feed.name, "bad_messages", str(problem))
            # A device's own time shows a repeat by itself.
            if not all(sample.device_time for sample in samples) and self._seen_before(message, marks):
                station.counters["duplicates"] += 1
                samples = [sample for sample in samples if sample.device_time]
            taken += samples
        if arrivals.messages:
            station.counters["messages"] += len(arrivals.messages)
        messages.keep_receipts(station.store, self._broker, marks)
        return taken

    def _seen_before(self, message: Message, marks: list[int]) -> bool:
        digest = zlib.crc32(message.payload, zlib.crc32(message.topic))
        if self._station.store.path is None:
            self._overheard[digest] += 1
            return False
        if not message.packet_id:
            return False
        mark = message.packet_id << 32 | digest
        if message.redelivered:
            if self._receipts is None:
                self._receipts = messages.receipts(self._station.store.db, self._broker)
            if mark in self._receipts:
                return True
        marks.append(mark)
        if self._overheard[digest] > 0:
            self._overheard[digest] -= 1
            return True
        return False

    def _begin_connection(self, *, session_kept: bool) -> None:
        store = self._station.store
        self._receipts = None
        if not session_kept:  # packet ids start again, and nothing will be redelivered
            messages.forget_receipts(store, self._broker)
            self._overheard.clear()
        key = f"subscriptions.{self._broker}"
        self.link.unsubscribe([topic for topic in store.get(key, list[str], []) if topic not in self.link.filters])
        store.put(key, self.link.filters)


def covering(filters: list[str]) -> list[str]:
    """Leave out each filter that another one covers: a broker may send a message once for every match."""
    unique = list(dict.fromkeys(filters))

    def covers(wide: str, narrow: str) -> bool:
        return wide != narrow and topic_matches_sub(wide, narrow) and (wide.endswith("#") or not narrow.endswith("#"))

    return [
        narrow for narrow in unique if not any(covers(wide, narrow) and not covers(narrow, wide) for wide in unique)
    ]
