"""Relays that stand between a client and a broker on this machine."""

import select
import socket
import threading
from contextlib import suppress

_SUBSCRIBE, _UNSUBSCRIBE = 0x82, 0xA2
_NO_RETAINED = 0x20  # the subscription option "retain handling 2"


class Relay:
    """Listens at `url`. A subclass's `_serve` runs on a thread and takes the connections."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class CloudLikeRelay(Relay):
    """Imitates the limits of AWS IoT Core, for clients that speak MQTT 5.

    A subscription with a wildcard gets no retained messages. A request with over 8 filters ends the connection, and so
    does a 51st subscription (AWS refuses that one, which a client might overlook).
    """

    def __init__(self, port):
        self.violations = []
        super().__init__(port)

    def _serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, near):
        waiting, held = bytearray(), set()
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._port)) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                if source is far:
                    near.sendall(data)
                    continue
                waiting += data
                while (found := _number(waiting, 1)) and len(waiting) >= (end := sum(found)):
                    packet, waiting = waiting[:end], waiting[end:]
                    if packet[0] in (_SUBSCRIBE, _UNSUBSCRIBE):
                        self._restrict(packet, found[1], held)
                    far.sendall(packet)

    def _restrict(self, packet, body, held):
        at, count = sum(_number(packet, body + 2)), 0  # past the packet id and the properties
        while at < len(packet):
            end = at + 2 + int.from_bytes(packet[at : at + 2])
            topic, at, count = packet[at + 2 : end].decode(), end, count + 1
            if packet[0] == _UNSUBSCRIBE:
                held.discard(topic)
                continue
            held.add(topic)
            if "+" in topic or "#" in topic:
                packet[at] |= _NO_RETAINED
            at += 1
        if count > 8 or len(held) > 50:
            self.violations.append((count, len(held)))
            raise ConnectionError


def _number(data, at):
    """An MQTT variable-length integer and where it ends, or None while it is incomplete."""
    value = 0
    for count, byte in enumerate(data[at : at + 4]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return None
