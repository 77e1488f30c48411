"""One broker's messages, in and out. The owner's thread drives the socket, and `dialer.py` keeps it connected."""

import select
import ssl
import time
from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct, field
from paho.mqtt.client import ConnectFlags, DisconnectFlags
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import BulkClient, Message
from station_agent.mqtt.dialer import Dialer, Will
from station_agent.mqtt.endings import DismissedError
from station_agent.mqtt.filters import unshared
from station_agent.mqtt.limits import Limits
from station_agent.mqtt.queue import Backlog
from station_agent.mqtt.reasons import named

_RESUBSCRIBE_S = 300
_LOOK_WHILE_CONNECTING_S = 0.01
_FILTERS_A_PACKET = 8  # AWS IoT Core hangs up on more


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
        self.will = will
        self._dialer = Dialer(client_id, broker.protocol, persistent=persistent, wake=wake, quiet=quiet)
        self.connected = False
        self.refused_filters: dict[str, Text] = {}
        self.window = self.limits.window  # how many messages the owner may have in flight
        self.backlog: Backlog | None = None  # of this connection, if the broker had kept the session
        self._dismissal: DismissedError | None = None
        self._client: BulkClient | None = None
        self._arrivals = Arrivals()
        self._subscribed_s = 0.0
        self._asked: dict[int | None, list[str]] = {}  # by packet id, until the broker answers
        self._unconfirmed: dict[int, int | None] = {}  # id -> the ping whose answer confirms it, if not a PUBACK
        self._unsent_id = 0  # counts down, so that it is never a packet's
        self._bytes_sent = 0

    @property
    def problem(self) -> Text | None:
        return self._dialer.problem

    @property
    def limits(self) -> Limits:
        return self._dialer.limits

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
        return self._dialer.protocol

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
        self._dialer.hurry()
        self._subscribe_to_own()

    def unsubscribe(self, filters: list[str]) -> None:
        if self._client:
            for some in _in_packets(filters):
                self._client.unsubscribe([self._on_wire(topic) for topic in some])

    def close(self, *, politely: bool = True) -> None:
        """End the connection. The broker keeps the session, and publishes the will unless we leave `politely`."""
        self._dialer.closed(was_connected=self.connected)
        if self._client:
            if self.connected and politely:
                self._client.disconnect()
            self._bytes_sent += self._client.bytes_sent
            self._client.hang_up()
        self._client = self.backlog = None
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
        self._client = client = self._dialer.dial(self.broker, self.will)
        if client:
            client.on_connect = self._on_connect
            client.on_disconnect = self._on_disconnect
            client.on_subscribe = self._on_subscribe
            client.on_publish = self._on_publish

    def _keep_alive(self, client: BulkClient) -> None:
        if self._dismissal:
            raise self._dismissal
        if client.socket() is None:
            raise ConnectionError(Text("the broker closed the connection", "消息服务器关闭了连接"))
        client.loop_misc()
        now_s = time.monotonic()
        if client.socket() is None or (not self.connected and self._dialer.answer_is_overdue):
            raise TimeoutError(Text("the broker stopped answering", "消息服务器不再应答"))
        if self.connected and self.refused_filters and now_s > self._subscribed_s + _RESUBSCRIBE_S:
            self._subscribed_s = now_s
            self.subscribe(list(self.refused_filters))

    def _on_connect(
        self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        self._arrivals.session_kept = self._dialer.answered(reason, properties, session_present=flags.session_present)
        self.connected = self._arrivals.opened = True
        self.window = self.limits.window
        if self.persistent and flags.session_present:
            self.backlog = Backlog(client)
        self._asked = {}
        self._subscribe_to_own()  # every time: the broker may have lost the session, or the filters may have changed

    def _subscribe_to_own(self) -> None:
        self._subscribed_s = time.monotonic()
        self.subscribe(list(self.filters))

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
        if isinstance(error, DismissedError):
            self._arrivals.ended = "taken over" if error.taken_over else None
        elif was_sound and isinstance(error, ConnectionError | ssl.SSLEOFError):
            self._arrivals.ended = "hung up"
        self._dialer.failed(error, was_connected=was_connected)


def _in_packets(filters: list[str]) -> list[list[str]]:
    return [filters[at : at + _FILTERS_A_PACKET] for at in range(0, len(filters), _FILTERS_A_PACKET)]
