"""paho's client, with incoming messages read and acknowledged in bulk.

paho makes three system calls and a dozen objects for each message, which costs more than checking and storing it, and
it holds a message of any size in memory. So the stream is cut into packets here: PUBLISH is unpacked on the spot, and
every other packet is handed to paho as if it had read it from the socket.
"""

import socket
import time
from collections.abc import Iterable

from msgspec import Struct
from paho.mqtt.client import PINGRESP, PUBACK, PUBLISH, Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from station_agent.languages import Text

LARGEST_PACKET_BYTES = 1024 * 1024
_READ_BYTES = 64 * 1024
_BATCH_BYTES = 192 * 1024  # past this the rest waits in the socket, which slows the broker down


class Message(Struct, gc=False):
    topic: bytes
    payload: bytes  # cut short past LARGEST_PACKET_BYTES, which is more than any receiver accepts
    packet_id: int  # 0 at QoS 0
    redelivered: bool
    retained: bool
    waited: bool = False  # the broker had queued it before this connection began
    after_drop: bool = False  # the broker has dropped an earlier one, so this came after its queue had been full


class Unpacker:
    """Cuts a byte stream into messages and other packets."""

    def __init__(self, *, version_5: bool) -> None:
        self.pongs_at: list[int] = []  # for each answer to a ping in the last `feed`, how many messages came before it
        self._version_5 = version_5
        self._rest = b""
        self._skip = 0

    def feed(self, data: bytes) -> tuple[list[Message], bytes]:
        """The whole messages so far, and the other packets' bytes. Raises ConnectionError if it is not MQTT."""
        skipped = min(self._skip, len(data))
        self._skip -= skipped
        data = self._rest + data[skipped:]
        messages: list[Message] = []
        others, self.pongs_at = b"", []
        at, size = 0, len(data)
        while at + 2 <= size:
            length, body = _variable_integer(data, at + 1)
            end = body + min(length, LARGEST_PACKET_BYTES)
            if end > size:
                break
            if data[at] & 0xF0 == PUBLISH:
                messages.append(self._message(data, data[at], body, end))
            elif length > LARGEST_PACKET_BYTES:
                raise ConnectionError(
                    Text("the broker sent something that is not MQTT", "消息服务器发来的内容不是 MQTT")
                )
            else:
                others += data[at:end]
                if data[at] == PINGRESP:
                    self.pongs_at.append(len(messages))
            at = body + length
        self._skip += max(0, at - size)
        self._rest = data[at:]
        return messages, others

    def _message(self, data: bytes, flags: int, at: int, end: int) -> Message:
        topic_end = at + 2 + (data[at] * 256 + data[at + 1] if at + 2 <= end else 0)
        start = topic_end + 2 if flags & 0x06 else topic_end
        if start > end:
            raise ConnectionError(Text("the broker sent a malformed message", "消息服务器发来的消息格式有误"))
        packet_id = data[topic_end] * 256 + data[topic_end + 1] if start > topic_end else 0
        if self._version_5:  # skip the properties, of which there are seldom any
            start = start + 1 if start < end and not data[start] else sum(_variable_integer(data, start))
        return Message(data[at + 2 : topic_end], data[start:end], packet_id, flags & 0x08 != 0, flags & 0x01 != 0)


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """The value and where it ends, which is past the data while it is incomplete."""
    if at + 1 < len(data):  # a sensor's message is under 16 KiB, and its length has one byte or two
        if data[at] < 0x80:
            return data[at], at + 1
        if data[at + 1] < 0x80:
            return data[at] - 0x80 + data[at + 1] * 0x80, at + 2
    value = shift = 0
    for byte in data[at : at + 4]:
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    if shift == 28:
        raise ConnectionError(Text("the broker sent something that is not MQTT", "消息服务器发来的内容不是 MQTT"))
    return 0, len(data) + 1


class BulkClient(Client):
    """A client for a single connection, so that paho's queues and packet ids do not outlive it."""

    def __init__(self, client_id: str, protocol: MQTTProtocolVersion, *, persistent: bool) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if protocol == MQTTv5 else not persistent,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        self.max_inflight_messages = 0
        self.bytes_sent = 0
        self.drained = True
        self._unpacker = Unpacker(version_5=protocol == MQTTv5)
        self._for_paho = b""
        self._pings = self._pongs = 0

    def receive(self) -> list[Message]:
        """What has arrived, without waiting. Raises OSError when the connection has ended."""
        data = self._read()
        messages, self._for_paho = self._unpacker.feed(data)
        self._pongs += len(self._unpacker.pongs_at)
        if data:
            self._last_bytes_received = time.monotonic()
        try:
            while self._for_paho and self.socket():
                self.loop_read()
        except OSError:
            raise
        except Exception as error:  # paho's parser raises whatever it runs into
            raise ConnectionError(Text("the broker sent a malformed packet", "消息服务器发来的报文格式有误")) from error
        return messages

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        if packets := b"".join([b"\x40\x02" + packet_id.to_bytes(2) for packet_id in packet_ids]):
            self._packet_queue(PUBACK, packets, 0, 1)

    def ping(self) -> int:
        """Send a ping, and return its number. The broker answers it after all that was sent before."""
        self._send_pingreq()
        return self._pings

    def answer_to(self, ping: int) -> int | None:
        """How many messages of the last `receive` came before this ping's answer. None: it has not come."""
        later, pongs_at = self._pongs - ping, self._unpacker.pongs_at
        if later < 0:
            return None
        return pongs_at[-1 - later] if later < len(pongs_at) else 0

    def hang_up(self) -> None:
        if connection := self.socket():
            connection.close()

    def _send_pingreq(self) -> MQTTErrorCode:
        self._pings += 1
        return super()._send_pingreq()

    def _read(self) -> bytes:
        data = b""
        self.drained = False
        while len(data) < _BATCH_BYTES:
            try:
                chunk = super()._sock_recv(_READ_BYTES)
                if not chunk:
                    raise ConnectionError(Text("the broker closed the connection", "消息服务器关闭了连接"))
            except BlockingIOError:
                self.drained = True
                break
            except OSError:
                if data:
                    break  # what came first may say why; the next read fails again
                raise
            data += chunk
        # A broker that uses Nagle's algorithm holds its next message until this one is confirmed, 40 ms by default.
        if isinstance(connection := self.socket(), socket.socket) and hasattr(socket, "TCP_QUICKACK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return data

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        data, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return data

    def _sock_send(self, buf: bytes | bytearray) -> int:
        sent = super()._sock_send(buf)
        self.bytes_sent += sent
        return sent
