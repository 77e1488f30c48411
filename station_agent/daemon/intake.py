"""One broker's messages: which source each is for, whether it has been stored before, and what time to give it."""

import logging
import time
import zlib

from paho.mqtt.client import topic_matches_sub

from station_agent.daemon.losses import Losses
from station_agent.languages import Text, text_of
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import TIME_GUESSED, TIME_UNVERIFIED, Sample
from station_agent.sources.mqtt import Feed
from station_agent.sources.payload import BadPayload
from station_agent.store import queries, receipts, sessions
from station_agent.times import SECOND_MS, now_ms
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

# The broker's copies of overheard messages are awaited until it has been quiet for the first, and at most the second.
_COPIES_PAUSE_S, _COPIES_LIMIT_S = 10, 600
_ROOM_AHEAD_MS = 100 * SECOND_MS  # at a millisecond each, for the messages that were queued ahead of an overheard one
_TELL_UNUSED_EVERY_S = 3600


class Intake:
    """Turns one link's messages into samples. Its receipts go into the transaction that stores those samples."""

    def __init__(self, link: Link, feeds: list[Feed], station: Station, losses: Losses | None = None) -> None:
        self.link = link
        self.feeds = feeds
        self.heard = 0  # messages on the present connection
        self._station = station
        self._losses = losses
        self._session = sessions.key(link.broker.url, link.client_id)
        self._address = zlib.crc32(link.broker.url.encode())  # the same for the link that only listens
        self._receipts: set[int] | None = None
        self._awaiting_copies = False  # the broker has yet to deliver its copies of overheard messages
        self._next_overheard_ms: dict[bytes, int | None] = {}  # by topic
        self._dated_back_ms: dict[bytes, int] = {}  # by topic: the last time given to a message ahead of those
        self._timed_ms: dict[str, int] = {}  # by source: the last time in the backlog that a device gave
        self._opened_s = self._heard_s = 0.0
        self._unused_told_s: dict[str, float] = {}  # by source

    def samples(self, arrivals: Arrivals) -> list[Sample]:
        station = self._station
        self.heard = len(arrivals.messages) + (0 if arrivals.opened else self.heard)
        if arrivals.opened and self.link.persistent:
            self._begin_connection(session_kept=arrivals.session_kept)
        arrived_ms = now_ms()
        taken: list[Sample] = []
        marks: list[int] = []
        for message in arrivals.messages:
            samples: list[Sample] = []
            sound = True
            for feed in self.feeds:
                try:
                    samples += feed.samples(message, arrived_ms)
                except BadPayload as problem:
                    samples += problem.samples
                    sound = False
                    station.complain(feed.name, "bad_messages", text_of(problem))
                except Exception:  # the broker would deliver it again after every restart
                    log.exception("Source %s could not read a message", feed.name)
                    sound = False
                    station.complain(
                        feed.name,
                        "bad_messages",
                        Text("reading it failed unexpectedly; the log has the details", "解析时发生意外错误，详见日志"),
                    )
            if sound and not samples:
                self._count_unused(message)
            if self._losses:
                self._losses.note_qos(message, samples)
            for sample in samples:
                if not sample.device_time:  # the repeat of a timed sample is recognised later, by its time
                    samples = self._take_untimed(message, samples, marks, arrived_ms)
                    break
            taken += samples
        if arrivals.messages:
            station.counters["messages"] += len(arrivals.messages)
            self._heard_s = time.monotonic()
            if arrivals.messages[0].waited:
                self._keep_among_timed(taken)
        receipts.keep(station.store, self._session, marks)
        return taken

    def tick(self) -> None:
        """Stop awaiting copies of overheard messages once the backlog is over.

        The broker may have dropped some of them, and a new message with the same payload must not pass for one.
        """
        now_s = time.monotonic()
        over = now_s > self._heard_s + _COPIES_PAUSE_S or now_s > self._opened_s + _COPIES_LIMIT_S
        if self._awaiting_copies and over and self.link.caught_up:
            self._stop_awaiting_copies()

    def drop_old_filters(self) -> None:
        """Unsubscribe from what the session holds and the configuration no longer names."""
        store, subscriptions = self._station.store, sessions.subscriptions(self._session)
        self.link.unsubscribe([topic for topic in subscriptions.read(store.db) if topic not in self.link.filters])
        store.put(subscriptions, self.link.filters)

    def _count_unused(self, message: Message) -> None:
        """A sound message that gave no reading: another device's, or ours with a slip in `device` or `where`."""
        self._station.counters["unused_messages"] += 1
        now_s = time.monotonic()
        for feed in self.feeds:
            told_s = self._unused_told_s.get(feed.name)
            if (told_s is None or now_s > told_s + _TELL_UNUSED_EVERY_S) and (why := feed.why_unused(message)):
                self._unused_told_s[feed.name] = now_s
                log.warning("Source %s took nothing from a message: %s. More of this is only counted.", feed.name, why)

    def _take_untimed(self, message: Message, samples: list[Sample], marks: list[int], arrived_ms: int) -> list[Sample]:
        """The samples to store of a message that lacks a time."""
        if self._seen_before(message, marks, arrived_ms):
            self._station.counters["duplicates"] += 1
            return [sample for sample in samples if sample.device_time]
        if message.waited:
            self._guess_times(message, samples)
        return samples

    def _seen_before(self, message: Message, marks: list[int], arrived_ms: int) -> bool:
        """Whether this is a redelivery, or the copy of an overheard message. Adds its receipt to `marks`."""
        store, topic, payload = self._station.store, message.topic, message.payload
        mark = message.packet_id << 32 | receipts.checksum(topic, payload)
        if message.redelivered:
            if self._receipts is None:
                self._receipts = receipts.kept(store.db, self._session)
            if mark in self._receipts:
                return True
        seen = False
        if self._awaiting_copies and message.packet_id:
            seen = receipts.take_overheard(store, self._address, topic, payload)
            if seen:
                self._next_overheard_ms.pop(topic, None)
        if store.in_memory:
            receipts.overhear(store, self._address, topic, payload, arrived_ms)
        elif message.packet_id:
            marks.append(mark)
        return seen

    def _guess_times(self, message: Message, samples: list[Sample]) -> None:
        """Mark the samples that waited at the broker without a time.

        They keep the time of their arrival, unless they were queued ahead of an overheard message. That one is newer
        and already stored, so they are dated just before it. After a drop, the overheard ones that are still awaited
        are what was dropped, and older.
        """
        may_be_ahead = self._awaiting_copies and message.packet_id and not message.after_drop
        next_ms = self._overheard_after(message) if may_be_ahead else None
        for sample in samples:
            if not sample.device_time:
                sample.status |= TIME_GUESSED
                if next_ms is not None:
                    self._date_before(next_ms, message.topic, sample)

    def _overheard_after(self, message: Message) -> int | None:
        if message.topic not in self._next_overheard_ms:
            db = self._station.store.db
            self._next_overheard_ms[message.topic] = receipts.first_overheard_ms(db, self._address, message.topic)
        return self._next_overheard_ms[message.topic]

    def _date_before(self, next_ms: int, topic: bytes, sample: Sample) -> None:
        station = self._station
        after_ms = max(self._dated_back_ms.get(topic, 0), next_ms - _ROOM_AHEAD_MS)
        for name in sample.values.keys() & station.ids.keys():
            between = queries.latest(station.store.db, station.ids[name], 1, since_ms=after_ms, before_ms=next_ms)
            after_ms = between[0].time_ms if between else after_ms
        if after_ms + 1 < next_ms:  # or else it would conflict with a stored reading
            self._dated_back_ms[topic] = after_ms + 1
            _date(sample, after_ms + 1)

    def _keep_among_timed(self, samples: list[Sample]) -> None:
        """Date a sample that lacks its time beside the timed ones that its source queued around it.

        With the time of its arrival it would pass for newer than those that follow it.
        """
        leading: dict[str, list[Sample]] = {}
        for sample in samples:
            if not sample.status & TIME_GUESSED:
                if sample.device_time:
                    self._timed_ms[sample.source] = max(sample.time_ms, self._timed_ms.get(sample.source, 0))
                    for places, earlier in enumerate(reversed(leading.pop(sample.source, [])), 1):
                        _date(earlier, sample.time_ms - places)
            elif sample.status & TIME_UNVERIFIED and not sample.device_time:  # its source normally gives a time
                if sample.source in self._timed_ms:
                    self._timed_ms[sample.source] += 1
                    _date(sample, self._timed_ms[sample.source])
                else:
                    leading.setdefault(sample.source, []).append(sample)

    def _stop_awaiting_copies(self) -> None:
        receipts.forget_overheard(self._station.store, self._address)
        self._awaiting_copies = False

    def _begin_connection(self, *, session_kept: bool) -> None:
        store = self._station.store
        self._receipts, self._next_overheard_ms, self._timed_ms = None, {}, {}
        self._awaiting_copies = receipts.first_overheard_ms(store.db, self._address) is not None
        self._opened_s = self._heard_s = time.monotonic()
        if not session_kept:  # packet ids start again, and nothing will be redelivered
            receipts.forget(store, self._session)
            if self._awaiting_copies:
                self._stop_awaiting_copies()
        self.drop_old_filters()


def _date(sample: Sample, time_ms: int) -> None:
    """Give a sample a time in the past. `device_time` keeps the writer from moving it after the newest reading."""
    sample.time_ms, sample.device_time = time_ms, True
    sample.status |= TIME_UNVERIFIED


def covering(filters: list[str]) -> list[str]:
    """Leave out each filter that another one covers: a broker may send a message once for every match."""
    unique = list(dict.fromkeys(filters))

    def covers(wide: str, narrow: str) -> bool:
        return wide != narrow and topic_matches_sub(wide, narrow) and (wide.endswith("#") or not narrow.endswith("#"))

    return [
        narrow for narrow in unique if not any(covers(wide, narrow) and not covers(narrow, wide) for wide in unique)
    ]
