"""Reading a broker's retained messages in portions that it delivers whole.

A broker answers a subscription with all the retained messages that match, and silently drops those that do not fit in
the client's queue. So a fleet is read a few stations at a time, and a portion that may have been cut is read again in
halves. The methods are generators which yield whenever the link needs a turn, so that `watch` can go on meanwhile.
"""

import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from station_agent.errors import StationError
from station_agent.mqtt.link import Arrivals, Link
from station_agent.uplink import topics

T = TypeVar("T")
Turns = Generator[None, None, T]

USUAL_QUEUE = 1000  # messages: the default of Mosquitto and of EMQX
NEARLY_FULL = 900  # live messages take up room in the queue too
# AWS IoT Core allows a connection 50 subscriptions: this many that stay, this many for a portion, and the probe.
MOST_FILTERS = 24

_ANSWER_WITHIN_S = 60
_QUIET_S = 0.15
_PROBE = topics.full("-", topics.STATUS)  # no station has this id


class NoAnswer(StationError):
    """The connection ended, or the broker left a subscription unanswered."""


class Refused(StationError):
    """The broker does not allow a subscription."""


def station_filters(stations: Iterable[str] | None, *endings: str) -> list[str]:
    """Each of these topics of each station, or with None of every station."""
    return [topics.full(station, end) for station in (["+"] if stations is None else stations) for end in endings]


class RetainedReader:
    """Asks for the messages and tells when they have all come. The link's owner receives them."""

    def __init__(self, link: Link) -> None:
        self.standing: set[str] = set()  # subscriptions that are to stay
        self.held: set[str] = set()  # all that the session may hold
        self.cut_short: set[str] = set()  # filters that match more than a usual queue holds
        self._link = link
        self._refused: dict[str, str] = {}
        self._retained = self._queued = 0  # how many such messages have come
        self._round_trip_s = 0.0

    def hear(self, arrivals: Arrivals) -> None:
        self._refused |= arrivals.refused
        self._retained += sum(message.retained for message in arrivals.messages)
        self._queued += sum(bool(message.packet_id) and not message.retained for message in arrivals.messages)

    def drain(self) -> Turns[int]:
        """Wait for what the broker has kept for this session, and return how many messages that was."""
        self._queued = 0
        yield
        yield from self._until_quiet(lambda: self._queued)
        return self._queued

    def listen(self, stations: list[str] | None, *endings: str, most: int = MOST_FILTERS) -> Turns[None]:
        """Subscribe for good to these topics of the stations, with a wildcard if that takes over `most` filters."""
        named, every = station_filters(stations, *endings), station_filters(None, *endings)
        filters = every if len(named) > most else named
        try:
            yield from self._portion(filters)
        except Refused:
            if filters == named:
                raise
            self.release(filters)
            yield from self._portion(filters := named)
        self.standing.update(filters)

    def read(self, filters: list[str]) -> Turns[None]:
        """Have the retained messages sent, without going on listening."""
        waiting = [filters[at : at + MOST_FILTERS] for at in range(0, len(filters), MOST_FILTERS)]
        while waiting:
            portion = waiting.pop(0)
            whole = yield from self._portion(portion)
            self.release(portion)
            if not whole and (half := len(portion) // 2):
                waiting[:0] = portion[:half], portion[half:]

    def release(self, filters: Iterable[str]) -> None:
        """End these subscriptions, except the standing ones."""
        ended = sorted(set(filters) - self.standing)
        self._link.unsubscribe(ended)
        self.held.difference_update(ended)

    def _portion(self, filters: list[str]) -> Turns[bool]:
        """Subscribe and wait for the retained messages. Returns whether they were too few to fill a queue."""
        before = self._retained
        self.held.update(filters)
        yield from self._subscribe(filters)
        if refused := [topic for topic in filters if topic in self._refused]:
            why = self._refused[refused[0]]
            raise Refused(f"The broker refused to let {refused[0]} be read ({why}). Check its access list.")
        yield from self._until_quiet(lambda: self._retained)
        whole = self._retained - before < NEARLY_FULL
        if not whole and len(filters) == 1:
            self.cut_short.update(filters)
        return whole

    def _until_quiet(self, count: Callable[[], int]) -> Turns[None]:
        """Wait until `count` has stopped growing.

        MQTT marks no end of the messages that waited. The end is taken to be a short silence, followed by an answer to
        one more request, which shows that the silence was not the network's.
        """
        heard_s = time.monotonic()
        seen, deadline_s = count(), heard_s + _ANSWER_WITHIN_S
        while (now_s := time.monotonic()) < deadline_s:
            if count() != seen:
                seen, heard_s = count(), now_s
            if now_s < heard_s + _QUIET_S + self._round_trip_s:
                yield
                continue
            yield from self._subscribe([_PROBE])
            if count() == seen:
                return

    def _subscribe(self, filters: list[str]) -> Turns[None]:
        """Statuses are never queued for a session that is away: they would leave no room for alerts."""
        asked_s = time.monotonic()
        for topic in filters:
            self._refused.pop(topic, None)
        self._link.subscribe([topic for topic in filters if _is_status(topic)], queued=False)
        self._link.subscribe([topic for topic in filters if not _is_status(topic)])
        while not self._link.subscribed:
            if not self._link.connected or time.monotonic() > asked_s + _ANSWER_WITHIN_S:
                raise NoAnswer(f"{self._link.broker.url} stopped answering. Check its access list, and try again.")
            yield
        self._round_trip_s = min(time.monotonic() - asked_s, self._round_trip_s or _ANSWER_WITHIN_S)


def _is_status(topic: str) -> bool:
    return topic.split("/")[2:] == [topics.STATUS]
