"""Fetching queued commands by their ids, from a broker that gives no retained message to a wildcard.

The office keeps the ids in one retained list. It is not signed and need not be: it only says which of the station's own
command topics to read, and each command's signature is checked as usual.
"""

import time
from collections.abc import Callable

from station_agent.mqtt.link import Link
from station_agent.remote.protocol import listed_ids, queue_list_topic
from station_agent.uplink import topics

_AT_ONCE = 8  # such brokers also limit a connection's subscriptions
_PATIENCE_S = 30  # an id may be listed after its command has gone


class QueueList:
    def __init__(self, link: Link, station_id: str) -> None:
        self.topic = queue_list_topic(station_id)
        self.ids: list[str] = []  # oldest first
        self._link = link
        self._station_id = station_id
        self._subscribed = False
        self._done: set[str] = set()  # the listed ids that need no asking for on this connection
        self._asked: set[str] = set()
        self._until_s = 0.0

    def connection_opened(self) -> None:
        self._subscribed = False
        self._done.clear()
        self._until_s = 0.0

    def take(self, payload: bytes) -> None:
        self.ids = listed_ids(payload)
        self._done.intersection_update(self.ids)

    def ask(self, is_known: Callable[[str], bool]) -> None:
        """Subscribe to the next few listed commands that have not come by themselves."""
        if not self._link.connected:
            return
        if not self._subscribed:
            self._subscribed = True
            self._link.subscribe([self.topic], queued=False)
        if self._asked and (time.monotonic() > self._until_s or all(map(is_known, self._asked))):
            self._link.unsubscribe(self._topics(self._asked))
            self._asked = set()
        if self._asked or len(self._done) == len(self.ids):
            return
        self._done.update(filter(is_known, self.ids))
        wanted = [key for key in self.ids if key not in self._done][:_AT_ONCE]
        self._done.update(wanted)
        self._asked, self._until_s = set(wanted), time.monotonic() + _PATIENCE_S
        self._link.subscribe(self._topics(wanted))

    def _topics(self, ids: set[str] | list[str]) -> list[str]:
        return [topics.command(self._station_id, key) for key in ids]
