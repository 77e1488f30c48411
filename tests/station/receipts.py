"""A sensor that counts, and a record, kept outside the station, of the counts that the station has acknowledged."""

import re
import select
import socket
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from support.relay import Relay, _number

_PUBLISH, _PUBACK = 3, 4
_EVERY_S = 0.1


class Receipts(Relay):
    """The station's only way to its broker. While it is not `open`, nothing can be delivered, or delivered again."""

    def __init__(self, port):
        self.open = True
        self.acknowledged = set()
        super().__init__(port)
        self.port = self._listener.getsockname()[1]

    def _serve(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, station):
        with suppress(OSError), station, socket.create_connection(("127.0.0.1", self._port)) as broker:
            waiting, counts = {station: bytearray(), broker: bytearray()}, {}
            while self.open and (data := (source := select.select([station, broker], [], [])[0][0]).recv(65536)):
                waiting[source] += data
                for kind, body in _take_packets(waiting[source]):
                    if source is broker and kind == _PUBLISH and (count := re.search(rb'"count": (\d+)', body)):
                        after_topic = 2 + int.from_bytes(body[:2])
                        counts[body[after_topic : after_topic + 2]] = int(count[1])
                    elif source is station and kind == _PUBACK and body[:2] in counts:
                        self.acknowledged.add(counts.pop(body[:2]))
                (broker if source is station else station).sendall(data)


def _take_packets(waiting):
    while (found := _number(waiting, 1)) and len(waiting) >= (end := sum(found)):
        yield waiting[0] >> 4, bytes(waiting[found[1] : end])
        del waiting[:end]


class Counter:
    def __init__(self, client):
        self.sent = 0
        self._client = client

    @contextmanager
    def counting(self, every_s=_EVERY_S):
        def count():
            while not done.wait(every_s):
                self.sent += 1
                self._client.publish("sensors/counter", {"ts": datetime.now(UTC).isoformat(), "count": self.sent})

        done = threading.Event()
        thread = threading.Thread(target=count)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
