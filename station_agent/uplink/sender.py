"""Sends the outbox, alerts first, and then the readings. Nothing is let go of until the broker has confirmed it."""

import logging
import time
from datetime import tzinfo

import msgspec

from station_agent.languages import Text
from station_agent.mqtt.link import Arrivals, Link
from station_agent.store import outbox
from station_agent.store.changes import UPLINKED, Cursor, next_span
from station_agent.store.outbox import Queued
from station_agent.store.store import Store
from station_agent.uplink import readings, topics
from station_agent.uplink.settings import Mqtt

log = logging.getLogger(__name__)


_BATCH_READINGS = 1000  # about 30 KB: an alert never waits long behind one, even on a slow link
_SMALLEST_BATCH = 10
_WIDEN_AFTER = 100  # batches in a row that were taken
FIRST_RETRY_S, LONGEST_RETRY_S = 2, 60
CONFIRM_WITHIN_S = 300
_STRIKES = 3


class Sender:
    def __init__(self, link: Link, store: Store, settings: Mqtt, station: str, zone: tzinfo) -> None:
        self.link = link
        self.refused: dict[str, Text] = {}  # topic -> why the broker would not take it
        self._store = store
        self._settings = settings
        self._station = station
        self._zone = zone
        self._in_flight: dict[int, Queued] = {}
        self._delivered: list[int] = []
        self._outbox_changed = True
        self._set_aside: dict[str, float] = {}  # topic -> when to try it again
        self._strikes: dict[str, int] = {}
        self._retry_s: dict[str, float] = {}  # topic -> how long it was last set aside
        self._batch_size, self._batches_taken = _BATCH_READINGS, 0
        self._progress_s = 0.0
        self._cursor = UPLINKED.read(store.db)
        self._batch: tuple[int, Cursor] | None = None  # the packet in flight, and the cursor once it is confirmed
        self._send_until_ms: int | None = None
        self._readings_due_s = time.monotonic() + settings.readings_every.seconds

    def reconfigure(self, settings: Mqtt, zone: tzinfo) -> None:
        """Carry on with new settings on the same connection."""
        self._settings, self._zone, self._outbox_changed = settings, zone, True
        self._readings_due_s = min(self._readings_due_s, time.monotonic() + settings.readings_every.seconds)
        if not settings.send_readings:
            self.stop_readings()

    def outbox_changed(self) -> None:
        self._outbox_changed = True

    @property
    def has_more(self) -> bool:
        return self._may_send_readings()

    def hear(self, arrivals: Arrivals) -> None:
        """Take in the broker's answers. A new connection puts the retained topics into the outbox again."""
        if arrivals.opened:
            self._begin_connection()
        for packet_id, refusal in arrivals.confirmed.items():
            self._progress_s = time.monotonic()
            if self._batch and self._batch[0] == packet_id:
                if self._accepted(topics.READINGS, refusal):
                    self._cursor = self._batch[1]
                self._fit_batch(taken=refusal is None)
                self._batch = None
            elif queued := self._in_flight.pop(packet_id, None):
                self._outbox_changed = True
                if self._accepted(queued.topic, refusal):
                    self._delivered.append(queued.id)

    def tick(self) -> None:
        """Retry refused topics and send readings when that is due, and leave a broker that confirms nothing."""
        now_s = time.monotonic()
        self.save()
        for topic in [topic for topic, until_s in self._set_aside.items() if until_s <= now_s]:
            del self._set_aside[topic]
            self._outbox_changed = True
        if self._settings.send_readings and now_s >= self._readings_due_s and self.link.connected:
            self._readings_due_s = now_s + self._settings.readings_every.seconds
            self._send_until_ms = self._store.settle()
        if self.link.connected and (self._in_flight or self._batch) and now_s > self._progress_s + CONFIRM_WITHIN_S:
            log.warning("The broker has confirmed nothing for %d s. Connecting again.", CONFIRM_WITHIN_S)
            self.link.close()

    def save(self) -> None:
        """Write what has been confirmed. That needs no commit of its own: losing it only repeats a message."""
        if self._delivered:
            outbox.delivered(self._store, self._delivered)
            self._delivered = []
        if self._cursor != Cursor():
            self._store.put(UPLINKED, self._cursor)

    def send(self) -> None:
        """Publish what waits. Nothing leaves during a transaction, which a crash could still take back."""
        if not self.link.connected or self._store.dirty:
            return
        room = self.link.window - len(self._in_flight) - bool(self._batch)
        if self._outbox_changed and room > 0:
            self._outbox_changed = False
            skip = [queued.id for queued in self._in_flight.values()] + self._delivered
            for queued in outbox.waiting(self._store.db, room, skip_ids=skip, skip_topics=self._set_aside):
                if not self._must_wait(queued.topic):
                    self._in_flight[self._publish(queued.topic, queued.payload, retain=queued.retain)] = queued
        if self._may_send_readings():
            self._send_readings()

    def room(self, topic: str) -> int:
        """The largest payload that the broker takes on one of the station's topics, in bytes."""
        return self.link.limits.room(topics.full(self._station, topic))

    def stop_readings(self) -> None:
        self._send_until_ms = None

    @property
    def idle(self) -> bool:
        return not (self._in_flight or self._outbox_changed)

    def _must_wait(self, topic: str) -> bool:
        """Whether a topic that has been refused has a message in flight. One at a time keeps its order."""
        return topic in self._strikes and any(sent.topic == topic for sent in self._in_flight.values())

    def _may_send_readings(self) -> bool:
        waiting = self._send_until_ms is not None and topics.READINGS not in self._set_aside
        return waiting and self.link.connected and not (self._batch or self._in_flight)

    def _send_readings(self) -> None:
        assert self._send_until_ms is not None
        step = next_span(self._store.db, self._cursor, self._send_until_ms, self._batch_size)
        if step is None:
            self._send_until_ms = None
            return
        message = readings.batch(self._store.db, step[0], self._station, self._zone)
        payload = msgspec.json.encode(message)
        if not message.readings:
            self._cursor = step[1]
        elif len(payload) > self.room(topics.READINGS) and self._batch_size > 1:
            self._batch_size, self._batches_taken = self._batch_size // 2, 0
        else:
            self._batch = (self._publish(topics.READINGS, payload, retain=False), step[1])

    def _fit_batch(self, *, taken: bool) -> None:
        """Halve the batches after one that failed: a broker may have an unstated limit, or the link may be brief."""
        self._batches_taken = self._batches_taken + 1 if taken else 0
        if not taken:
            self._batch_size = max(min(_SMALLEST_BATCH, self._batch_size), self._batch_size // 2)
        elif self._batches_taken % _WIDEN_AFTER == 0:
            self._batch_size = min(_BATCH_READINGS, self._batch_size * 2)

    def _publish(self, topic: str, payload: bytes, *, retain: bool) -> int:
        if not (self._in_flight or self._batch):
            self._progress_s = time.monotonic()
        return self.link.publish(topics.full(self._station, topic), payload, retain=retain and self.link.limits.retains)

    def _begin_connection(self) -> None:
        # Brokers that cannot refuse a message hang up instead. If that keeps happening, let the others pass it.
        unconfirmed = [queued.topic for queued in self._in_flight.values()]
        if self._batch:
            unconfirmed.append(topics.READINGS)
            self._fit_batch(taken=False)
        if unconfirmed:
            first = unconfirmed[0]
            self._strikes[first] = self._strikes.get(first, 0) + 1
            if self._strikes[first] >= _STRIKES:
                self._accepted(first, Text("the connection ends whenever it is sent", "每次发送都会导致连接断开"))
        self._in_flight, self._batch, self._outbox_changed = {}, None, True
        if self._cursor != Cursor():
            self._readings_due_s = min(self._readings_due_s, time.monotonic())
        # The broker may have lost its retained messages.
        self.save()
        waiting = outbox.waiting_topics(self._store.db)
        for topic, payload in outbox.retained(self._store.db).items():
            if topic not in waiting:
                outbox.enqueue(self._store, topic, payload, urgent=topics.is_alert(topic), retain=True)

    def _accepted(self, topic: str, refusal: Text | None) -> bool:
        if refusal is None:
            # A later message that slips through while an earlier one is set aside is sent again after it.
            if topic in self._set_aside:
                return False
            self.refused.pop(topic, None)
            self._strikes.pop(topic, None)
            self._retry_s.pop(topic, None)
            return True
        if self.refused.get(topic) != refusal:
            log.warning("The broker does not take %s: %s. It is kept and tried again.", topic, refusal)
        self.refused[topic] = refusal
        self._strikes.setdefault(topic, 0)
        if topic not in self._set_aside:
            self._retry_s[topic] = min(2 * self._retry_s.get(topic, 0) or FIRST_RETRY_S, LONGEST_RETRY_S)
            self._set_aside[topic] = time.monotonic() + self._retry_s[topic]
        return False
