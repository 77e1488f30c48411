"""One broker, kept connected. The owner's thread drives the socket; only the blocking connect runs elsewhere."""

import logging
import random
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from msgspec import Struct, field
from paho.mqtt.client import ConnectFlags, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import BulkClient, Message
from station_agent.tasks import in_background

log = logging.getLogger(__name__)

# The broker's window of unacknowledged messages caps a group commit; MQTT 5 lets the receiver widen it.
_RECEIVE_MAXIMUM = 1000
_NEVER_EXPIRES = 0xFFFFFFFF
_CONNECT_LIMIT_S = 15
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60.0
_STEADY_S = 30  # a connection that lasted this long resets the back-off
_RESUBSCRIBE_S = 300
_LOOK_WHILE_CONNECTING_S = 0.01
_UNSUPPORTED_VERSION = 132


class Arrivals(Struct):
    """What one turn brought."""

    messages: list[Message] = field(default_factory=list)
    opened: bool = False  # a connection began: nothing published earlier is still in flight
    session_kept: bool = False
    confirmed: dict[int, str | None] = field(default_factory=dict)  # packet id -> why the broker refused it, or None


class Link:
    def __init__(
        self,
        broker: Broker,
        client_id: str,
        filters: Iterable[str],
        *,
        persistent: bool = True,
        will: Callable[[], tuple[str, bytes]] | None = None,
        wake: Callable[[], None] = lambda: None,
    ) -> None:
        """A link that is not `persistent` only listens: at QoS 0, in a session that the broker does not keep."""
        self.broker = broker
        self.client_id = client_id
        self.filters = tuple(filters)
        self.persistent = persistent
        self.connected = False
        self.problem: str | None = None
        self.refused_filters: dict[str, str] = {}
        self.window = 20  # how many of our messages the broker takes at once
        self._will = will
        self._wake = wake
        self._client: BulkClient | None = None
        self._connecting: Future[BulkClient] | None = None
        self._arrivals = Arrivals()
        self._version_5 = broker.protocol != "3.1.1"
        self._wait_s = _FIRST_WAIT_S
        self._spoke_5 = False
        self._due_s = self._opened_s = self._subscribed_s = self._patience_s = 0.0
        self._asked: dict[int | None, list[str]] = {}  # by packet id, until the broker answers
        self._bytes_sent = 0

    @property
    def socket(self) -> Any:
        return self._client.socket() if self._client else None

    @property
    def wants_write(self) -> bool:
        return bool(self._client and self._client.want_write())

    @property
    def has_more(self) -> bool:
        """Input is left that `select` may not report, because TLS has already taken it from the socket."""
        return bool(self._client and not self._client.drained)

    def take_bytes_sent(self) -> int:
        sent, self._bytes_sent = self._bytes_sent, 0
        if self._client:
            sent, self._client.bytes_sent = sent + self._client.bytes_sent, 0
        return sent

    def wait(self, limit_s: float) -> None:
        """Until the next turn has something to do, for an owner with no other sockets. It may return sooner."""
        if self.socket is None:
            time.sleep(min(limit_s, _LOOK_WHILE_CONNECTING_S))
        elif not self.has_more:
            select.select([self.socket], [self.socket] * self.wants_write, [], limit_s)

    def turn(self) -> Arrivals:
        """Connect if that is due, write what is waiting, and read what has come. Never waits."""
        if self._client is None:
            self._connect()
        if client := self._client:
            try:
                if client.want_write():
                    client.loop_write()
                self._arrivals.messages = client.receive()
                self._keep_alive(client)
            except OSError as error:
                self._lose(error)
        arrivals, self._arrivals = self._arrivals, Arrivals()
        return arrivals

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Call before the next turn: a packet id means nothing on another connection."""
        if self._client:
            self._client.acknowledge(message.packet_id for message in messages if message.packet_id)

    def publish(self, topic: str, payload: bytes, *, retain: bool) -> int:
        """At QoS 1, while connected. Returns the packet id that `Arrivals.confirmed` will name."""
        assert self._client
        return self._client.publish(topic, payload, qos=1, retain=retain).mid

    @property
    def subscribed(self) -> bool:
        return self.connected and not self._asked

    def subscribe(self, filters: list[str]) -> None:
        """Only the link's own `filters` are asked for again on the next connection."""
        if self._client and self.connected and filters:
            self._asked[self._client.subscribe([(topic, int(self.persistent)) for topic in filters])[1]] = filters

    def unsubscribe(self, filters: list[str]) -> None:
        if self._client and filters:
            self._client.unsubscribe(filters)

    def close(self, *, politely: bool = True) -> None:
        """The broker keeps the session either way, and publishes the will unless we leave `politely`."""
        if self._connecting:
            self._connecting.add_done_callback(lambda late: None if late.exception() else _hang_up(late.result()))
        if self._client:
            if self.connected and politely:
                self._client.disconnect()
            self._bytes_sent += self._client.bytes_sent
            _hang_up(self._client)
        self._client = self._connecting = None
        self.connected = False

    def _connect(self) -> None:
        if self._connecting is None:
            if time.monotonic() >= self._due_s:
                will, self._opened_s = self._will() if self._will else None, time.monotonic()
                self._connecting = in_background(lambda: self._dial(will))
                self._connecting.add_done_callback(lambda _: self._wake())
        elif self._connecting.done():
            attempt, self._connecting = self._connecting, None
            dial_s, self._opened_s = time.monotonic() - self._opened_s, time.monotonic()
            # Some brokers that speak only 3.1.1 say nothing to 5. The time to connect tells how long to wait.
            guessing = self._version_5 and self.broker.protocol == "auto" and not self._spoke_5
            self._patience_s = min(_CONNECT_LIMIT_S, 1 + 10 * dial_s) if guessing else _CONNECT_LIMIT_S
            try:
                self._client = attempt.result()
            except Exception as error:  # paho raises what it runs into, and logging must go on
                self._retry_later(_explain(error))

    def _dial(self, will: tuple[str, bytes] | None) -> BulkClient:
        client = BulkClient(self.client_id, MQTTv5 if self._version_5 else MQTTv311, persistent=self.persistent)
        client.connect_timeout = _CONNECT_LIMIT_S
        client.username_pw_set(self.broker.username, self.broker.password())
        if context := self.broker.tls_context():
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_publish = self._on_publish
        client.on_socket_open = _send_at_once
        options: dict[str, Any] = {}
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = _NEVER_EXPIRES if self.persistent else 0
            options = {"clean_start": not self.persistent, "properties": properties}
        client.connect(*self.broker.address, keepalive=round(self.broker.keepalive.seconds), **options)
        return client

    def _keep_alive(self, client: BulkClient) -> None:
        if client.socket() is None:
            raise ConnectionError("the broker closed the connection")
        client.loop_misc()
        now_s = time.monotonic()
        if client.socket() is None or (not self.connected and now_s > self._opened_s + self._patience_s):
            raise TimeoutError("the broker stopped answering")
        if self.connected and self.refused_filters and now_s > self._subscribed_s + _RESUBSCRIBE_S:
            self._subscribed_s = now_s
            self.subscribe(list(self.refused_filters))

    def _on_connect(
        self, _client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.value == _UNSUPPORTED_VERSION:
            raise ConnectionError(f"the broker does not speak MQTT {'5' if self._version_5 else '3.1.1'}")
        if reason.is_failure:
            raise _LoginRefused(
                f"the broker refused the login ({str(reason).lower()}); check the user name and password"
            )
        log.info("Connected to %s (MQTT %s)", self.broker.url, "5" if self._version_5 else "3.1.1")
        self.connected, self.problem = True, None
        self._spoke_5 = self._spoke_5 or self._version_5
        self.window = min(20, getattr(properties, "ReceiveMaximum", 20))
        self._arrivals.opened, self._arrivals.session_kept = True, flags.session_present
        # Every time: the broker may have lost the session, or the configuration may have changed.
        self._asked, self._subscribed_s = {}, time.monotonic()
        self.subscribe(list(self.filters))

    def _on_subscribe(self, _client: Any, _: Any, packet_id: int, reasons: list[ReasonCode], _properties: Any) -> None:
        for topic, reason in zip(self._asked.pop(packet_id, ()), reasons, strict=False):
            self.refused_filters.pop(topic, None)
            if reason.is_failure and topic in self.filters:
                self.refused_filters[topic] = str(reason).lower()

    def _on_publish(self, _client: Any, _: Any, packet_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._arrivals.confirmed[packet_id] = str(reason).lower() if reason.is_failure else None

    def _lose(self, error: OSError) -> None:
        was_connected = self.connected
        self.close(politely=False)
        if was_connected and time.monotonic() > self._opened_s + _STEADY_S:
            self._wait_s = _FIRST_WAIT_S
        # A broker that speaks only 3.1.1 may hang up on 5 or not answer. Try that at once, and 5 again afterwards.
        if self.broker.protocol == "auto":
            self._version_5 = was_connected or not self._version_5 or isinstance(error, _LoginRefused)
            if not self._version_5:
                self._due_s = 0
                self._wake()
                return
        self._retry_later(_explain(error))

    def _retry_later(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("No connection to %s: %s. Trying again.", self.broker.url, problem)
        self.problem = problem
        # Jitter, so that a fleet does not return all at once.
        self._due_s = time.monotonic() + self._wait_s * random.uniform(0.5, 1)
        self._wait_s = min(self._wait_s * 1.5, _LONGEST_WAIT_S)


class _LoginRefused(ConnectionError):
    pass


def _send_at_once(_client: Any, _: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _hang_up(client: BulkClient) -> None:
    if connection := client.socket():
        connection.close()


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not accepted ({error.verify_message}); check ca_file and the station's clock"
    text = str(getattr(error, "strerror", None) or error).rstrip(".")
    return text[:1].lower() + text[1:]
