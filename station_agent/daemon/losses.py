"""Tells the operator when a broker has forgotten or dropped sensors' messages, and when it is bound to."""

import logging
import time
from collections.abc import Iterable
from itertools import combinations

from msgspec import Struct

from station_agent.alerts import cadence
from station_agent.alerts.builtin import MESSAGES_LOST
from station_agent.mqtt.client import Message
from station_agent.mqtt.filters import overlap
from station_agent.mqtt.link import Arrivals, Link
from station_agent.mqtt.queue import SHORTEST_QUEUE, Numbering
from station_agent.records import Sample
from station_agent.store import queries, sessions
from station_agent.times import HOUR_MS, SECOND_MS, iso, now_ms, rough_age
from station_agent.uplink import shortcomings
from station_agent.uplink.shortcomings import Shortcoming
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

TELL_AGAIN_AFTER_S = 600  # further losses of one kind at one broker are gathered for this long
SHORTEST_QOS_0_GAP_MS = 10 * SECOND_MS
ANSWER_WITHIN_S = 2

# Mosquitto keeps its version here, retained. Subscribing tells whether skipped packet ids mean dropped messages, and
# brings a message with the next id at once, where a sensor's might take an hour.
VERSION_TOPIC = "$SYS/broker/version"
_CONVINCING_RUN = 100  # ids in order, after which a gap counts on a broker that has not given its name
_FULL_DEFAULT_QUEUE = range(1000, 1041)  # Mosquitto, EMQX, HiveMQ and VerneMQ keep 1,000, and some a window besides
_PACED_QUEUE_PAUSE_S = 0.3  # AWS IoT Core sends a queue at ten messages a second


class _Loss(Struct):
    since_ms: int
    until_ms: int
    sources: list[str]
    count: int


class Losses:
    """Watches one persistent link for losses. What it finds is written in the turn's transaction, with the messages."""

    def __init__(self, link: Link, station: Station, sources: list[str]) -> None:
        self._link = link
        self._station = station
        self._key = sessions.key(link.broker.url, link.client_id)
        self._session = sessions.session(self._key).read(station.store.db)
        self._saved_ms = self._session.connected_ms
        self._numbering = Numbering()
        self._skipped_told = 0
        self._is_mosquitto: bool | None = None  # None: it has not been asked
        self._asked_s: float | None = None
        self._backlog_unjudged = False
        self._since_ms = 0  # all that was sent before this has come
        self._heard_live = self._heard_since_tick = False
        self._missed_at_qos_0: set[str] = set()  # channels, unless the backlog turns out to hold their messages
        self._untold: dict[str, _Loss] = {}  # by sentence
        self._told_s: dict[str, float] = {}
        self.watch(sources)

    def watch(self, sources: list[str]) -> None:
        """Take the names of the sources that this link now serves."""
        self._sources = sources
        configured = self._station.config.sources
        self._source_of = {channel: name for name in sources for channel in configured[name].points}
        self._session.qos_0 &= self._source_of.keys()

    def overheard(self, count: int) -> None:
        """The last `count` messages were heard while the disk was out, so they are not lost if they were dropped."""
        self._session.overheard += count
        self.save()

    @property
    def shortcomings(self) -> list[Shortcoming]:
        broker = self._link.broker
        if broker.accept_loss or not self._sources:
            return []
        return [
            *shortcomings.short_session(broker.url, self._link.limits.session_s),
            *shortcomings.at_qos_0(broker.url, self._sources_of(self._session.qos_0)),
        ]

    @property
    def reconnecting_is_free(self) -> bool:
        """Whether the broker can be counted on to keep all that sensors send during a brief reconnection."""
        return not self._sources or (self._session.kept and not self._session.qos_0 and self._link.limits.qos > 0)

    def hear(self, arrivals: Arrivals) -> list[Message]:
        """Take all that a turn brought. Returns the messages that are for others to read."""
        if arrivals.opened:
            self._begin_connection(session_kept=arrivals.session_kept)
        messages = arrivals.messages
        if not messages:
            return messages
        self._numbering.follow(messages)
        self._heard_since_tick = True
        if self._is_mosquitto is not None:
            topic = VERSION_TOPIC.encode()
            if answers := [message for message in messages if message.topic == topic and message.retained]:
                self._is_mosquitto = answers[0].payload.startswith(b"mosquitto") and answers[0].packet_id > 0
                messages = [message for message in messages if message not in answers]
        self._judge_numbering()
        last = arrivals.messages[-1]
        if last.packet_id and not last.waited and not self._heard_live:  # it is past any gap at the queue's end
            self._heard_live = True
            if self._session.overheard:
                self._skipped_told, self._session.overheard = min(self._skipped_told, self._numbering.skipped), 0
                self.save()
        return messages

    def note_qos(self, message: Message, samples: list[Sample]) -> None:
        """Remember which channels get their readings at QoS 0."""
        if (message.packet_id and not self._session.qos_0) or message.retained:
            return
        channels = {name for sample in samples for name in sample.values} & self._source_of.keys()
        if message.waited:
            self._missed_at_qos_0 -= channels
        qos_0 = self._session.qos_0 - channels if message.packet_id else self._session.qos_0 | channels
        if qos_0 != self._session.qos_0:
            self._session.qos_0 = qos_0
            self.save()

    def tick(self) -> None:
        link = self._link
        if link.connected:
            self._session.connected_ms = now_ms()
            if link.caught_up:
                self._judge_backlog()
                if self._heard_live and not self._heard_since_tick and not self._backlog_unjudged:
                    self._since_ms = now_ms()
        self._heard_since_tick = False
        unsaved_ms = abs(self._session.connected_ms - self._saved_ms)
        if unsaved_ms > (HOUR_MS if link.connected else 0):
            self.save()
        self._tell()

    def save(self) -> None:
        self._saved_ms = self._session.connected_ms
        self._station.store.put(sessions.session(self._key), self._session)

    def _begin_connection(self, *, session_kept: bool) -> None:
        link, now = self._link, now_ms()
        self._numbering, self._skipped_told, self._asked_s = Numbering(), self._session.overheard, None
        self._since_ms, self._heard_live, self._backlog_unjudged = now, False, session_kept
        self._missed_at_qos_0 = set()
        if sessions.subscriptions(self._key).find(self._station.store.db) is not None:  # not the first connection
            self._session.kept = session_kept
            self._look_back(now)
            if not session_kept:
                log.warning("%s has forgotten the session of %s", link.broker.url, link.client_id)
                expired = now - self._since_ms > link.limits.session_s * SECOND_MS > 0
                self._found("session_expired" if expired else "session_lost", self._sources)
        self._session.connected_ms = now
        self.save()

    def _look_back(self, now: int) -> None:
        """Work out since when the station has been away, and what its sensors' usual pace would have brought."""
        station, newest_ms, every_ms = self._station, 0, {}
        for name in self._source_of.keys() & station.ids.keys():
            recent = queries.latest(station.store.db, station.ids[name], cadence.TIMES_KEPT, before_ms=now, raw=True)
            times = [reading.time_ms for reading in recent]
            newest_ms = max([newest_ms, *times])
            every_ms[name] = station.config.expected_ms(name) or cadence.usual_interval_ms(times) or HOUR_MS
        # A dead link passes for connected until two keep-alives have gone unanswered.
        noticed_ms = self._session.connected_ms
        self._since_ms = min(now, max(newest_ms, noticed_ms - 2 * self._link.broker.keepalive.ms, 0) or now)
        away_ms = now - max(newest_ms, noticed_ms)
        self._missed_at_qos_0 = {
            name for name in self._session.qos_0 if away_ms > max(every_ms.get(name, HOUR_MS), SHORTEST_QOS_0_GAP_MS)
        }
        # Live messages that come this close together could not be told from a queue that is sent at a set pace.
        a_second = sum(SECOND_MS / each for each in every_ms.values())
        if self._link.backlog and not self._is_mosquitto and 0 < a_second * _PACED_QUEUE_PAUSE_S < 0.1:
            self._link.backlog.pause_s = _PACED_QUEUE_PAUSE_S

    def _judge_backlog(self) -> None:
        """Once the queue has all come, see whether it was complete."""
        backlog = self._link.backlog
        if not (self._backlog_unjudged and backlog):
            return
        if backlog.count >= SHORTEST_QUEUE and self._asked_s is None and self._ask_version():
            return
        if self._asked_s is not None and time.monotonic() < self._asked_s + ANSWER_WITHIN_S:
            return
        self._backlog_unjudged = False
        settled = self._is_mosquitto or self._skipped_told or self._numbering.skipped
        if backlog.count in _FULL_DEFAULT_QUEUE and not settled:
            self._found("queue_looks_full", self._sources, backlog.count)
        self._found("qos_0_missed", self._sources_of(self._missed_at_qos_0))

    def _judge_numbering(self) -> None:
        numbering = self._numbering
        if numbering.skipped > self._skipped_told and self._numbering_is_telling():
            if self._is_mosquitto or numbering.run >= _CONVINCING_RUN:
                self._found("queue_overflowed", self._sources, numbering.skipped - self._skipped_told)
                self._skipped_told = numbering.skipped
            elif self._asked_s is None:
                self._ask_version()

    def _numbering_is_telling(self) -> bool:
        # Over MQTT 3.1.1 Mosquitto also skips an id when it sends one copy of a message that matches two filters.
        copies = self._link.protocol != "5" and any(overlap(*pair) for pair in combinations(self._link.filters, 2))
        return self._numbering.in_order and not copies

    def _ask_version(self) -> bool:
        """Ask, unless the broker has failed to answer before: some hang up on a topic that they do not allow."""
        if self._is_mosquitto is False or not (self._sources and self._numbering_is_telling()):
            return False
        self._is_mosquitto, self._asked_s = bool(self._is_mosquitto), time.monotonic()
        self._link.subscribe([VERSION_TOPIC])
        self._link.unsubscribe([VERSION_TOPIC])
        return True

    def _found(self, sentence: str, sources: list[str], count: int = 0) -> None:
        if sources and not self._link.broker.accept_loss:
            loss = self._untold.setdefault(sentence, _Loss(self._since_ms, 0, [], 0))
            loss.until_ms, loss.sources = now_ms(), sorted({*loss.sources, *sources})
            loss.count += count
            self._tell()

    def _tell(self) -> None:
        """Give each loss an episode of its own, so that acknowledging one never hides the next."""
        alerts, now_s = self._station.alerts, time.monotonic()
        for sentence, loss in list(self._untold.items()):
            told_s = self._told_s.get(sentence)
            if told_s is not None and now_s < told_s + TELL_AGAIN_AFTER_S and MESSAGES_LOST in alerts.firing:
                continue
            del self._untold[sentence]
            self._told_s[sentence] = now_s
            message = alerts.say(
                sentence,
                url=self._link.broker.url,
                sources=", ".join(loss.sources),
                since=iso(loss.since_ms // SECOND_MS * SECOND_MS, self._station.zone),
                until=iso(loss.until_ms // SECOND_MS * SECOND_MS, self._station.zone),
                count=loss.count,
                expiry=rough_age(self._link.limits.session_s * SECOND_MS),
            )
            dropped = loss.count if sentence == "queue_overflowed" else None
            alerts.resolve(MESSAGES_LOST, alerts.say("lost_again"))
            alerts.fire(MESSAGES_LOST, f"{message} {alerts.say('after_loss')}", time_ms=loss.since_ms, value=dropped)

    def _sources_of(self, channels: Iterable[str]) -> list[str]:
        return sorted({self._source_of[name] for name in channels if name in self._source_of})
