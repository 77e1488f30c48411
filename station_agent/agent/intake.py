"""One broker's messages: which source each is for, and whether it has been stored before."""

import logging
import time
import zlib

from paho.mqtt.client import topic_matches_sub

from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import TIME_UNVERIFIED, Sample
from station_agent.sources.mqtt import Feed
from station_agent.sources.payload import BadPayload
from station_agent.station.station import Station
from station_agent.store import receipts
from station_agent.store.state import Entry
from station_agent.times import SECOND_MS, now_ms

log = logging.getLogger(__name__)

# What the broker kept while the disk was out has all come once it pauses this long, or has had this long.
_BACKLOG_PAUSE_S, _BACKLOG_LIMIT_S = 10, 600


class Intake:
    def __init__(self, link: Link, feeds: list[Feed], station: Station) -> None:
        self.link = link
        self.feeds = feeds
        self._station = station
        self._broker = zlib.crc32(f"{link.broker.url} {link.client_id}".encode())
        self._address = zlib.crc32(link.broker.url.encode())  # the same for the link that only listens
        self._receipts: set[int] | None = None
        self._in_backlog = False  # messages that were overheard may still come
        self._opened_s = self._heard_s = 0.0
        self._queued = False  # what comes before the subscription is confirmed has waited at the broker
        self._guessed_ms = 0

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
                except Exception as error:  # the broker would deliver it again after every restart
                    log.exception("Source %s could not read a message", feed.name)
                    station.complain(feed.name, "bad_messages", repr(error))
            # A device's own time shows a repeat by itself.
            if not all(sample.device_time for sample in samples) and self._seen_before(message, marks, arrived_ms):
                station.counters["duplicates"] += 1
                samples = [sample for sample in samples if sample.device_time]
            elif self._queued and self._in_backlog and message.packet_id:
                self._date_back(samples)
            taken += samples
        self._queued = self._queued and not self.link.subscribed
        if arrivals.messages:
            station.counters["messages"] += len(arrivals.messages)
            self._heard_s = time.monotonic()
        receipts.keep(station.store, self._broker, marks)
        return taken

    def tick(self) -> None:
        """The broker drops what it has no room for, and a later message that is equal to one of those is news."""
        now_s = time.monotonic()
        over = now_s > self._heard_s + _BACKLOG_PAUSE_S or now_s > self._opened_s + _BACKLOG_LIMIT_S
        if self._in_backlog and over and self.link.subscribed:
            self._end_backlog()

    def _seen_before(self, message: Message, marks: list[int], arrived_ms: int) -> bool:
        store = self._station.store
        digest = zlib.crc32(message.payload, zlib.crc32(message.topic))
        mark = message.packet_id << 32 | digest
        if message.redelivered:
            if self._receipts is None:
                self._receipts = receipts.kept(store.db, self._broker)
            if mark in self._receipts:
                return True
        seen = self._in_backlog and message.packet_id > 0 and receipts.take_overheard(store, self._address, digest)
        if store.path is None:
            receipts.overhear(store, self._address, digest, arrived_ms)
        elif message.packet_id:
            marks.append(mark)
        return seen

    def _date_back(self, samples: list[Sample]) -> None:
        """What the broker queued ahead of an overheard message is older than that, and must not pass for the latest."""
        next_ms = receipts.first_overheard_ms(self._station.store.db, self._address)
        for sample in samples:
            if next_ms is not None and not sample.device_time:
                self._guessed_ms = max(self._guessed_ms + 1, next_ms - SECOND_MS)
                sample.time_ms, sample.device_time, sample.status = self._guessed_ms, True, TIME_UNVERIFIED

    def _end_backlog(self) -> None:
        receipts.forget_overheard(self._station.store, self._address)
        self._in_backlog = False

    def _begin_connection(self, *, session_kept: bool) -> None:
        store = self._station.store
        self._receipts, self._queued = None, True
        self._in_backlog = receipts.first_overheard_ms(store.db, self._address) is not None
        self._opened_s = self._heard_s = time.monotonic()
        if not session_kept:  # packet ids start again, and nothing will be redelivered
            receipts.forget(store, self._broker)
            if self._in_backlog:
                self._end_backlog()
        subscribed = Entry(f"subscriptions.{self._broker}", tuple[str, ...], ())
        self.link.unsubscribe([topic for topic in subscribed.read(store.db) if topic not in self.link.filters])
        store.put(subscribed, self.link.filters)


def covering(filters: list[str]) -> list[str]:
    """Leave out each filter that another one covers: a broker may send a message once for every match."""
    unique = list(dict.fromkeys(filters))

    def covers(wide: str, narrow: str) -> bool:
        return wide != narrow and topic_matches_sub(wide, narrow) and (wide.endswith("#") or not narrow.endswith("#"))

    return [
        narrow for narrow in unique if not any(covers(wide, narrow) and not covers(narrow, wide) for wide in unique)
    ]
