"""Going from a lasting link to the one that only listens, at a disk failure, with no moment in which neither hears.

1. The lasting link is read, and nothing is acknowledged, until the listener has subscribed.
2. It is pinged. With the answer it has brought all that the listener has missed, and is closed.
3. The listener's messages, held back until now, go on without those that both links have brought. Once a ping of its
   own is answered, no more of those can come.
"""

import time
from collections import Counter

from msgspec import structs

from station_agent.daemon.intake import Intake
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import Sample

_ANSWER_WITHIN_S = 5


class _Ping:
    def __init__(self, link: Link) -> None:
        self._id = link.ping()
        self._until_s = time.monotonic() + _ANSWER_WITHIN_S

    def is_over(self, arrivals: Arrivals) -> bool:
        return self._id in arrivals.confirmed or time.monotonic() > self._until_s


class Handover:
    def __init__(self, intake: Intake, listener: Link) -> None:
        """`intake` is that of the lasting link, which is connected."""
        self.intake = intake
        self.is_over = False
        self._listener = listener
        self._ping: _Ping | None = None
        self._held: list[Message] = []
        self._in_both: Counter[tuple[bytes, bytes]] = Counter()  # by topic and payload: what the listener may bring too

    def turn(self, heard: Arrivals) -> tuple[list[Sample], Arrivals]:
        """Take the listener's arrivals. Returns the lasting link's samples, and the arrivals that follow those."""
        lasting, samples = self.intake.link, []
        self._held += heard.messages
        if lasting.connected:
            samples = self._read(lasting)
            if lasting.connected:
                return samples, structs.replace(heard, messages=[])
            self._ping = _Ping(self._listener) if self._listener.connected else None
        self.is_over = self._ping is None or self._ping.is_over(heard)
        held, self._held = self._held, []
        return samples, structs.replace(heard, messages=[message for message in held if self._is_new(message)])

    def _read(self, lasting: Link) -> list[Sample]:
        arrivals = lasting.turn()
        if self._listener.connected:
            self._in_both.update((message.topic, message.payload) for message in arrivals.messages)
        if self._ping and self._ping.is_over(arrivals):
            lasting.close()
        elif not self._ping and lasting.connected and self._listener.subscribed:
            self._ping = _Ping(lasting)
        return self.intake.samples(Arrivals(arrivals.messages))

    def _is_new(self, message: Message) -> bool:
        self._in_both[message.topic, message.payload] -= 1
        return self._in_both[message.topic, message.payload] < 0
