"""What can be learnt of the queue that a broker keeps for a session: where it ends, and what was dropped from it."""

import time
from collections.abc import Iterable

from station_agent.mqtt.client import BulkClient, Message

SHORTEST_QUEUE = 10  # a broker is not expected to be set to keep fewer messages
_PACKET_IDS = 65_535
_RECENT_IDS = 2048  # more than are ever in flight


class Backlog:
    """Sets `waited` on the messages that the broker had queued before one connection began.

    MQTT does not mark the end of the queue, and a broker sends only a window of it until that is acknowledged. So the
    queue is taken in rounds: acknowledge all that has come, ping, and count what comes before the answer. The first
    round shows the window's size. A round that brings less has emptied the queue.

    Some brokers answer a ping at once and send the queue at their own pace. For those, messages also count as having
    waited for as long as each follows the last within `pause_s`.
    """

    def __init__(self, client: BulkClient) -> None:
        self.pause_s = 0.0
        self.count = 0  # of the messages that have waited at QoS 1
        self._client = client
        self._ping: int | None = client.ping()
        self._emptied = False
        self._window: int | None = None
        self._in_round = 0
        self._heard_s = time.monotonic()

    @property
    def over(self) -> bool:
        return self._emptied and time.monotonic() >= self._heard_s + self.pause_s

    def mark(self, messages: list[Message]) -> None:
        """Take the messages of the client's latest `receive`."""
        if self.over:
            self.pause_s = 0
            return
        waited = messages
        if self._ping is not None:
            answer_at = self._client.answer_to(self._ping)
            self._in_round += _at_qos_1(messages[:answer_at])
            if answer_at is not None:
                self._window = self._window or self._in_round
                self._emptied = self._in_round < max(1, self._window)
                self._ping, self._in_round = None, 0
                if self._emptied and not self.pause_s:
                    waited = messages[:answer_at]
        for message in waited:
            message.waited = True
        if waited:
            self.count += _at_qos_1(waited)
            self._heard_s = time.monotonic()

    def acknowledged(self) -> None:
        """All that has come is acknowledged, so the next round can begin."""
        if self._ping is None and not self._emptied:
            self._ping = self._client.ping()


class Numbering:
    """Counts the packet ids that a broker skips on one connection.

    Mosquitto numbers each message before it looks for room in the queue, so every id that it skips is a message that it
    dropped. Other brokers number messages as they send them and skip none, or use low ids again, which shows nothing.
    """

    def __init__(self) -> None:
        self.skipped = 0
        self.run = 0  # how many ids came in order before the first gap
        self.in_order = True  # False once the ids have gone back, or have jumped before a queue can have been full
        self._last: int | None = None

    def follow(self, messages: Iterable[Message]) -> None:
        """Also sets `after_drop` on the messages that follow a gap."""
        last = self._last
        for message in messages:
            if not (packet_id := message.packet_id):
                continue
            if last is not None and (gap := (packet_id - last - 1) % _PACKET_IDS):
                if gap > _PACKET_IDS - _RECENT_IDS or self.run < SHORTEST_QUEUE:
                    self.in_order = False
                self.skipped += gap
            elif not self.skipped:
                self.run += 1
            if self.skipped:
                message.after_drop = self.in_order
            last = packet_id
        self._last = last


def _at_qos_1(messages: list[Message]) -> int:
    return sum(1 for message in messages if message.packet_id)
