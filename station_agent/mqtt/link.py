"""One broker, kept connected. The owner's thread drives the socket; only the blocking connect runs elsewhere."""

import logging
import random
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, Literal

from msgspec import Struct, field, structs
from paho.mqtt.client import ConnectFlags, DisconnectFlags, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import BulkClient, Message
from station_agent.mqtt.endings import (
    NO_QOS,
    NO_RETAIN,
    UNSUPPORTED_VERSION,
    WILL_NOT_TAKEN,
    DismissedError,
    RefusedError,
    TryAgainError,
    refusal,
)
from station_agent.mqtt.filters import unshared
from station_agent.mqtt.limits import NEVER_EXPIRES, Limits
from station_agent.mqtt.queue import Backlog
from station_agent.mqtt.reasons import explained, named
from station_agent.mqtt.versions import Versions
from station_agent.tasks import in_background

log = logging.getLogger(__name__)

# The broker's window of unacknowledged messages caps a group commit; MQTT 5 lets the receiver widen it.
_RECEIVE_MAXIMUM = 1000
_CONNECT_LIMIT_S = 15
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 60.0
_STEADY_S = 30  # a connection that lasted this long resets the back-off
_RESUBSCRIBE_S = 300
_LOOK_WHILE_CONNECTING_S = 0.01
_FILTERS_A_PACKET = 8  # AWS IoT Core hangs up on more
_WILL_BYTES = 4096  # a broker hangs up on a larger CONNECT than it takes, before it has said how large that is
_CONNECT_BYTES = 512  # allowed for the rest of that packet

Will = Callable[[int], tuple[str, bytes]]  # the bytes that its payload should fit in -> its topic and payload


class Arrivals(Struct):
    """What one turn brought."""

    messages: list[Message] = field(default_factory=list)
    opened: bool = False  # a connection began: nothing published earlier is still in flight
    session_kept: bool = False
    confirmed: dict[int, Text | None] = field(default_factory=dict)  # packet id -> why the broker refused it, or None
    refused: dict[str, str] = field(default_factory=dict)  # filter -> why the broker would not subscribe to it
    # "taken over": the broker said that another client has our id. "hung up": it closed a sound connection without a
    # word, which is all that Mosquitto 2.0.11, and any broker over MQTT 3.1.1, does in that case.
    ended: Literal["taken over", "hung up"] | None = None


class Link:
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        filters: Iterable[str],
        *,
        persistent: bool = True,
        will: Will | None = None,
        wake: Callable[[], None] = lambda: None,
        quiet: bool = False,
    ) -> None:
        """A link that is not `persistent` only listens: at QoS 0, in a session that the broker does not keep.

        `wake` is called, from any thread, when a turn has become due. A `quiet` link logs nothing.
        """
        self.broker = broker
        self.client_id = client_id
        self.filters = tuple(filters)
        self.persistent = persistent
        self.connected = False
        self.problem: Text | None = None
        self.refused_filters: dict[str, Text] = {}
        self.limits = Limits()
        self.window = self.limits.window  # how many messages the owner may have in flight
        self.will = will
        self.backlog: Backlog | None = None  # of this connection, if the broker had kept the session
        self._quiet = quiet
        self._dismissal: DismissedError | None = None
        self._wake = wake
        self._client: BulkClient | None = None
        self._connecting: Future[BulkClient] | None = None
        self._arrivals = Arrivals()
        self._versions = Versions(broker.protocol)
        self._wait_s = FIRST_WAIT_S
        self._unanswered: set[str] = set()  # the protocols of the attempts that got no answer since the last connection
        self._trial_s: float | None = None  # how long the broker took to answer a trial, which carries no will
        self._trial_found_no_session = False
        self._due_s = self._opened_s = self._subscribed_s = self._patience_s = 0.0
        self._asked: dict[int | None, list[str]] = {}  # by packet id, until the broker answers
        self._unconfirmed: dict[int, int | None] = {}  # id -> the ping whose answer confirms it, if not a PUBACK
        self._unsent_id = 0  # counts down, so that it is never a packet's
        self._bytes_sent = 0

    @property
    def socket(self) -> Any:
        return self._client.socket() if self._client else None

    @property
    def wants_write(self) -> bool:
        return bool(self._client and self._client.want_write())

    @property
    def has_more(self) -> bool:
        """Whether the next turn brings something that `select` may not report, such as input that TLS has taken."""
        return bool((self._client and not self._client.drained) or self._arrivals.confirmed)

    def take_bytes_sent(self) -> int:
        sent, self._bytes_sent = self._bytes_sent, 0
        if self._client:
            sent, self._client.bytes_sent = sent + self._client.bytes_sent, 0
        return sent

    def wait(self, limit_s: float) -> None:
        """Wait until the next turn has something to do, or less long. For an owner with no other sockets."""
        if self.socket is None:
            time.sleep(min(limit_s, _LOOK_WHILE_CONNECTING_S))
        elif not self.has_more:
            select.select([self.socket], [self.socket] if self.wants_write else [], [], limit_s)

    def turn(self) -> Arrivals:
        """Connect if that is due, write what is waiting, and read what has come. Never waits."""
        if self._client is None:
            self._connect()
        if client := self._client:
            try:
                if client.want_write():
                    client.loop_write()
                self._arrivals.messages = client.receive()
                if self.backlog:
                    self.backlog.mark(self._arrivals.messages)
                if self._unconfirmed:
                    self._confirm_by_ping(client)
                self._keep_alive(client)
            except OSError as error:
                self._lose(error)
        arrivals, self._arrivals = self._arrivals, Arrivals()
        return arrivals

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Acknowledge the messages of the latest turn. An earlier turn's packet ids may be another connection's."""
        if self._client:
            self._client.acknowledge(message.packet_id for message in messages if message.packet_id)
            if self.backlog:
                self.backlog.acknowledged()

    def publish(self, topic: str, payload: bytes, *, retain: bool) -> int:
        """Publish on a connected link, and return the id that `Arrivals.confirmed` will name.

        A message that the broker's limits rule out is not sent, and comes back as refused. Where the broker takes only
        QoS 0, a message counts as confirmed once a ping sent after it has been answered.
        """
        assert self._client
        if len(payload) > self.limits.room(topic):
            return self._refuse(
                Text(
                    f"it is larger than the broker's maximum packet size, {self.limits.packet_bytes} bytes",
                    f"超过了消息服务器的报文上限 {self.limits.packet_bytes} 字节",
                )
            )
        if retain and not self.limits.retains:
            return self._refuse(Text("the broker keeps no retained messages", "消息服务器不保存保留消息"))
        packet_id = self._client.publish(topic, payload, qos=self.limits.qos, retain=retain).mid
        self._unconfirmed[packet_id] = None if self.limits.qos else self._client.ping()
        return packet_id

    def ping(self) -> int:
        """Ping on a connected link, and return the id that `Arrivals.confirmed` will name once the broker answers."""
        assert self._client
        self._unsent_id -= 1
        self._unconfirmed[self._unsent_id] = self._client.ping()
        return self._unsent_id

    @property
    def protocol(self) -> Literal["5", "3.1.1"]:
        return "5" if self._versions.use_5 else "3.1.1"

    @property
    def caught_up(self) -> bool:
        """Whether the link is subscribed, and all that the broker had queued has come."""
        return self.subscribed and (self.backlog is None or self.backlog.over)

    @property
    def idle(self) -> bool:
        return self.caught_up and not self._unconfirmed

    @property
    def subscribed(self) -> bool:
        return self.connected and not self._asked

    def subscribe(self, filters: list[str], *, queued: bool = True) -> None:
        """Subscribe on this connection. Only the link's own `filters` are asked for again on the next one.

        Unless `queued`, it is at QoS 0, so the broker keeps none of these messages while the link is away.
        """
        if self._client and self.connected:
            qos = int(self.persistent and queued)
            for some in _in_packets(filters):
                self._asked[self._client.subscribe([(self._on_wire(topic), qos) for topic in some])[1]] = some

    def reconfigure(self, broker: Broker, filters: Iterable[str]) -> None:
        """Take settings that need no new connection. Subscribing anew brings the retained messages again."""
        self.broker, self.filters, self.refused_filters = broker, tuple(filters), {}
        self._due_s = 0
        self._subscribe_to_own()

    def unsubscribe(self, filters: list[str]) -> None:
        if self._client:
            for some in _in_packets(filters):
                self._client.unsubscribe([self._on_wire(topic) for topic in some])

    def close(self, *, politely: bool = True) -> None:
        """End the connection. The broker keeps the session, and publishes the will unless we leave `politely`."""
        if self._connecting:
            self._connecting.add_done_callback(lambda late: None if late.exception() else _hang_up(late.result()))
        if self._client:
            if self.connected and politely:
                self._client.disconnect()
            self._bytes_sent += self._client.bytes_sent
            _hang_up(self._client)
        if self.connected:
            self._versions.start_over()
        self._client = self._connecting = self.backlog = None
        self.connected, self._unconfirmed, self._dismissal = False, {}, None

    def _on_wire(self, topic_filter: str) -> str:
        """A link that only listens stays out of a shared subscription: it would take messages from the session."""
        return topic_filter if self.persistent else unshared(topic_filter)

    def _refuse(self, why: Text) -> int:
        self._unsent_id -= 1
        self._arrivals.confirmed[self._unsent_id] = why
        return self._unsent_id

    def _confirm_by_ping(self, client: BulkClient) -> None:
        for packet_id, ping in list(self._unconfirmed.items()):
            if ping is not None and client.answer_to(ping) is not None:
                del self._unconfirmed[packet_id]
                self._arrivals.confirmed[packet_id] = None

    def _connect(self) -> None:
        if self._connecting is None:
            if time.monotonic() >= self._due_s:
                will = self.will(self._room_for_will()) if self.will and not self._versions.on_trial else None
                self._opened_s = time.monotonic()
                self._connecting = in_background(lambda: self._dial(will))
                self._connecting.add_done_callback(lambda _: self._wake())
        elif self._connecting.done():
            attempt, self._connecting = self._connecting, None
            dial_s, self._opened_s = time.monotonic() - self._opened_s, time.monotonic()
            # Some brokers that speak only 3.1.1 say nothing to 5. The link's speed tells how long to wait for them.
            guess_s = min(_CONNECT_LIMIT_S, 1 + 10 * max(dial_s, self._trial_s or 0))
            self._patience_s = guess_s if self._versions.guessing else _CONNECT_LIMIT_S
            try:
                self._client = attempt.result()
            except Exception as error:  # paho raises what it runs into, and logging must go on
                self._versions.start_over()
                self._retry_later(explained(error))

    def _room_for_will(self) -> int:
        """After an attempt that got no answer there is none, in case the will's size was the cause."""
        if self.protocol in self._unanswered:
            return 0
        return max(1, min(_WILL_BYTES, self.limits.packet_bytes - _CONNECT_BYTES))

    def _dial(self, will: tuple[str, bytes] | None) -> BulkClient:
        version_5 = self._versions.use_5
        client = BulkClient(self.client_id, MQTTv5 if version_5 else MQTTv311, persistent=self.persistent)
        client.connect_timeout = _CONNECT_LIMIT_S
        client.username_pw_set(self.broker.username, self.broker.password())
        if context := self.broker.tls_context():
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=self.limits.qos, retain=self.limits.retains)
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_publish = self._on_publish
        client.on_socket_open = _send_at_once
        options: dict[str, Any] = {}
        if version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = NEVER_EXPIRES if self.persistent else 0
            options = {"clean_start": not self.persistent, "properties": properties}
        client.connect(*self.broker.address, keepalive=round(self.broker.keepalive.seconds), **options)
        return client

    def _keep_alive(self, client: BulkClient) -> None:
        if self._dismissal:
            raise self._dismissal
        if client.socket() is None:
            raise ConnectionError(Text("the broker closed the connection", "消息服务器关闭了连接"))
        client.loop_misc()
        now_s = time.monotonic()
        if client.socket() is None or (not self.connected and now_s > self._opened_s + self._patience_s):
            raise TimeoutError(Text("the broker stopped answering", "消息服务器不再应答"))
        if self.connected and self.refused_filters and now_s > self._subscribed_s + _RESUBSCRIBE_S:
            self._subscribed_s = now_s
            self.subscribe(list(self.refused_filters))

    def _on_connect(
        self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.is_failure:
            raise self._refusal(reason)
        on_trial = self._versions.on_trial
        self._versions.answered()
        if on_trial:
            self._trial_s = time.monotonic() - self._opened_s
            self._trial_found_no_session = self._trial_found_no_session or not flags.session_present
            self._versions.start_over()
            raise TryAgainError
        if not self._quiet:
            log.info("Connected to %s (MQTT %s)", self.broker.url, self.protocol)
        self.connected, self.problem = True, None
        self.limits = Limits.announced(properties)
        self.window = self.limits.window
        self._arrivals.opened = True
        self._arrivals.session_kept = flags.session_present and not self._trial_found_no_session
        self._unanswered, self._trial_s, self._trial_found_no_session = set(), None, False
        if self.persistent and flags.session_present:
            self.backlog = Backlog(client)
        self._asked = {}
        self._subscribe_to_own()  # every time: the broker may have lost the session, or the filters may have changed

    def _subscribe_to_own(self) -> None:
        self._subscribed_s = time.monotonic()
        self.subscribe(list(self.filters))

    def _refusal(self, reason: ReasonCode) -> ConnectionError:
        """Adapt the next attempt to why the broker refused this one, or else put the reason into words."""
        if reason.value == UNSUPPORTED_VERSION:
            lacks = RefusedError(
                Text(f"the broker does not speak MQTT {self.protocol}", f"消息服务器不支持 MQTT {self.protocol}")
            )
            return TryAgainError() if self._versions.refused_5() else lacks
        self._versions.answered()
        if reason.value == NO_RETAIN and self.limits.retains:
            self.limits = structs.replace(self.limits, retains=False)
            return TryAgainError()
        if reason.value == NO_QOS and self.limits.qos:
            self.limits = structs.replace(self.limits, qos=0)
            return TryAgainError()
        return refusal(reason, self.client_id)

    def _on_disconnect(
        self, _client: Any, _: Any, flags: DisconnectFlags, reason: ReasonCode, _properties: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._dismissal = DismissedError(reason)

    def _on_subscribe(self, _client: Any, _: Any, packet_id: int, reasons: list[ReasonCode], _properties: Any) -> None:
        for topic, reason in zip(self._asked.pop(packet_id, ()), reasons, strict=False):
            self.refused_filters.pop(topic, None)
            if reason.is_failure:
                self._arrivals.refused[topic] = named(reason)
                if topic in self.filters:
                    self.refused_filters[topic] = named(reason)

    def _on_publish(self, _client: Any, _: Any, packet_id: int, reason: ReasonCode, _properties: Any) -> None:
        if self.limits.qos:  # at QoS 0 paho calls this as soon as it has written the message
            self._unconfirmed.pop(packet_id, None)
            self._arrivals.confirmed[packet_id] = named(reason) if reason.is_failure else None

    def _lose(self, error: OSError) -> None:
        was_connected, was_sound = self.connected, self.subscribed and not self._unconfirmed
        self.close(politely=False)
        problem = explained(error)
        if isinstance(error, DismissedError):
            self._arrivals.ended = "taken over" if error.taken_over else None
        elif was_sound and isinstance(error, ConnectionError | ssl.SSLEOFError):
            self._arrivals.ended = "hung up"

        at_once = isinstance(error, TryAgainError)
        if isinstance(error, RefusedError):
            self._versions.start_over()
        elif not (was_connected or at_once):
            self._unanswered.add(self.protocol)
            at_once = self._versions.unanswered()
            if not at_once:
                problem = WILL_NOT_TAKEN if self.will and self._trial_s is not None else problem
                self._trial_s = None
        if was_connected and time.monotonic() > self._opened_s + _STEADY_S:
            self._wait_s = FIRST_WAIT_S
        if at_once:
            self._due_s = 0
            self._wake()
        else:
            self._retry_later(problem)

    def _retry_later(self, problem: Text) -> None:
        if problem != self.problem and not self._quiet:
            log.warning("No connection to %s: %s. Trying again.", self.broker.url, problem)
        self.problem = problem
        # Jitter, so that a fleet does not return all at once.
        self._due_s = time.monotonic() + self._wait_s * random.uniform(0.5, 1)
        self._wait_s = min(self._wait_s * 1.5, LONGEST_WAIT_S)


def _in_packets(filters: list[str]) -> list[list[str]]:
    return [filters[at : at + _FILTERS_A_PACKET] for at in range(0, len(filters), _FILTERS_A_PACKET)]


def _send_at_once(_client: Any, _: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _hang_up(client: BulkClient) -> None:
    if connection := client.socket():
        connection.close()
