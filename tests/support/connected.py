"""A station's links driven in this process, and a relay that makes Mosquitto answer as other brokers do."""

import time

from station_agent.daemon.connections import Connections
from station_agent.records import TIME_GUESSED
from station_agent.tasks import Tasks
from support.faults import Proxy
from support.station import Writer

LIMIT_S = 40


class Connected(Writer):
    """The writer and its connections, with the daemon's turn but none of its pauses."""

    connections = None

    def start(self):
        self.restart()
        self.station.begin_running()
        self.connections = Connections(self.station, Tasks(lambda: None), lambda: None, lambda: None)
        return self

    def catch_up(self):
        return self.until(lambda: all(link.idle for link in self.connections.links))

    def stop(self):
        self.connections.say_goodbye(3)
        self.station.commit()
        self.connections.close()

    def turn(self):
        self.connections.receive()
        self.station.take(self.connections.samples())
        self.connections.tick()
        self.station.commit()
        self.connections.committed()

    def until(self, condition, *others):
        deadline_s = time.monotonic() + LIMIT_S
        while True:
            for each in (self, *others):
                each.turn()
            if condition():
                return self
            assert time.monotonic() < deadline_s, (self.alerts(), self.station.links)
            time.sleep(0.02)

    def stored(self, count):
        return self.until(lambda: len(self.guesses()) >= count)

    def guesses(self):
        """Each value in time order, and whether its time is marked as a guess."""
        rows = self.query("SELECT value, status FROM raw_readings ORDER BY time")
        return [(value, bool(status & TIME_GUESSED)) for value, status in rows]


def publish_all(client, topic, payloads, **options):
    """Returns once the broker has taken them all."""
    for payload in payloads:
        client.publish(topic, payload, wait=False, **options)
    client.publish("elsewhere", b"")


class Interpreter(Proxy):
    """`rewrite` changes what the broker sends, one read at a time; `tell` adds to it."""

    def __init__(self, broker, rewrite=lambda data: data):
        super().__init__(broker)
        self.rewrite = rewrite

    def tell(self, data):
        with self._lock:
            for station in self._budgets.keys() & self._peers.keys():
                station.sendall(data)

    def cut(self):
        with self._lock:
            while self._peers:
                self._cut(next(iter(self._peers)))

    def _pass_on(self, connection):
        if connection in self._budgets:
            return super()._pass_on(connection)
        try:
            if data := connection.recv(65536):
                return self._peers[connection].sendall(self.rewrite(data))
        except OSError:
            pass
        return self._cut(connection)


def granting_expiry(seconds):
    """A `rewrite` that adds a Session Expiry Interval to each MQTT 5 CONNACK."""

    def rewrite(data):
        if data[0] != 0x20:
            return data
        end = 2 + data[1]
        added = b"\x11" + seconds.to_bytes(4)
        return bytes([0x20, data[1] + 5, *data[2:4], data[4] + 5]) + data[5:end] + added + data[end:]

    return rewrite
