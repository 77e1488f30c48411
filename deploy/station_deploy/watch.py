"""The watcher's loop: hear, print, commit, and only then acknowledge and forward.

Alerts come by a lasting subscription, which the broker queues while the watcher is away. A survey of the retained
messages, at each connection and now and then, finds what that subscription missed.
"""

import json
import secrets
import time
from collections.abc import Callable, Container
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Link
from station_agent.terminal.app import note
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_deploy.alert_news import AlertNews
from station_deploy.connection import TURN_S, station_and_topic
from station_deploy.fleet import ALL_ALERTS, TOO_MANY_STATIONS, alert_topics, no_station
from station_deploy.health import read_report
from station_deploy.journal import Journal
from station_deploy.notices import BROKER, LOST, OFFLINE, Notice, as_letter, as_line, own_notice
from station_deploy.retained import (
    MOST_FILTERS,
    NEARLY_FULL,
    USUAL_QUEUE,
    NoAnswer,
    RetainedReader,
    Turns,
    station_filters,
)
from station_deploy.silence import Silence

if TYPE_CHECKING:
    from station_deploy.forwarding import Target

_SURVEY_EVERY_S = 3600
_MOST_NAMED = 20  # stations in one notice
_WHAT_IS_LEFT = "Only each rule's latest message can be fetched. `station-agent alerts --history 50` lists the rest."


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    stations: list[str] | None
    grace_s: float
    as_json: bool
    lasting: bool  # the journal is on disk, so the broker may keep alerts for it between runs
    can_name: bool = True  # the command takes --station


class Companion:
    """What goes on beside the watch, on its thread. `serve` has one that does more than print."""

    def hear(self, station: str, topic: str, message: Message) -> None:
        """Gets every status and alert, before the commit that lets it be acknowledged."""

    def surveyed(self, station: str, retained: Container[str]) -> None:
        """`retained` has the whole topic of each of the station's alerts that the broker holds."""

    def turn(self, watcher: "Watcher") -> list[Notice]:
        """Called before each commit. Its notices are printed and forwarded with the watcher's."""
        return []

    def show(self, line: str) -> None:
        print(line, flush=True)


def keep_watch(
    broker: Broker,
    journal: Journal,
    targets: "list[Target]",
    settings: Settings,
    stopped: Callable[[], bool],
    companion: Companion | None = None,
) -> None:
    companion = companion or Companion()
    watcher = Watcher(broker, journal, settings, companion)
    keys = [target.key for target in targets]
    if targets:
        journal.readdress(keys)
    journal.commit()
    try:
        while not stopped():
            messages, notices = watcher.turn()
            for notice in notices + companion.turn(watcher):
                companion.show(json.dumps(msgspec.to_builtins(notice)) if settings.as_json else as_line(notice))
                if notice.state != OFFLINE:
                    journal.post(as_letter(notice), keys)
            for target in targets:
                target.collect(journal)
            journal.commit()
            watcher.link.acknowledge(messages)
            for target in targets:
                target.send(journal)
    finally:
        watcher.close()


class Watcher:
    """Turns what a broker delivers, and what it fails to deliver, into notices."""

    def __init__(
        self, broker: Broker, journal: Journal, settings: Settings, companion: Companion | None = None
    ) -> None:
        self._journal = journal
        self._companion = companion or Companion()
        self._settings = settings
        self._named = set(settings.stations or ())
        self._zone = datetime.now().astimezone().tzinfo or UTC
        # A state file that names a session but not its subscriptions has these, and was watching when last written.
        inherited = journal.find("client_id") is not None and journal.find("subscriptions") is None
        filters = station_filters(settings.stations, ALL_ALERTS, topics.STATUS) if inherited else []
        self._held = set(journal.settled("subscriptions", " ".join(filters)).split())
        since_ms = journal.settled(f"since {sorted(self._named)}", str(journal.written_ms if inherited else now_ms()))
        client_id = journal.settled("client_id", f"station-watch-{secrets.token_hex(4)}")
        self.link = Link(broker, client_id, (), persistent=settings.lasting)
        self._reader = RetainedReader(self.link)
        self._reader.held = set(self._held)
        self._news = AlertNews(journal, int(since_ms))
        self._silence = Silence(journal, settings.grace_s, self._zone)
        self._attending: Turns[None] | None = None
        self._found: list[Notice] = []
        self.is_up_to_date = False  # it is subscribed, and no survey is under way
        self.has_surveyed = False  # every station, once
        self._draining = False
        self._with_status: set[str] = set()  # on this connection
        self._to_survey: set[str] = set()
        self._fetched: set[str] = set()  # the alert topics that this survey has brought
        self._came_live: set[str] = set()  # and those that have come meanwhile
        self._live_alerts = 0  # since the last survey of all stations

    def turn(self) -> tuple[list[Message], list[Notice]]:
        """Wait briefly. Returns the messages that are to be acknowledged after the commit, and the notices."""
        self.link.wait(TURN_S)
        arrivals = self.link.turn()
        now = time.monotonic(), now_ms()
        self._found = self._silence.link_is(self.link.connected, *now)
        if arrivals.opened:
            self._attending = self._attend(session_kept=arrivals.session_kept)
            self._go_on()
        self._reader.hear(arrivals)
        for message in arrivals.messages:
            self._hear(message, *now)
        self._go_on()
        if self._reader.held != self._held:
            self._held = set(self._reader.held)
            self._journal.put("subscriptions", " ".join(sorted(self._held)))
        return arrivals.messages, self._found + self._silence.overdue(*now)

    def close(self) -> None:
        """Leave, with only the alerts subscribed to: some brokers queue statuses even at QoS 0."""
        self.link.unsubscribe([topic for topic in self._reader.standing if topic.endswith(topics.STATUS)])
        self.link.close()

    def _go_on(self) -> None:
        self.is_up_to_date = False
        if self._attending and self.link.connected:
            try:
                next(self._attending)
            except NoAnswer:
                self._lost("The broker does not answer a subscription, so alerts may be missed. Connecting again.")
                self.link.close()

    def _hear(self, message: Message, now_s: float, now_ms: int) -> None:
        station, topic = station_and_topic(message)
        unwanted = bool(self._named) and station not in self._named
        queued_status = self._draining and topic == topics.STATUS and not message.retained
        if station and self._draining and (unwanted or queued_status):  # an earlier run's subscription brought it
            self._reader.held.update(station_filters([station], ALL_ALERTS, topics.STATUS))
        if unwanted or queued_status:
            return
        if station and (topic == topics.STATUS or topics.is_alert(topic)):
            self._companion.hear(station, topic, message)
        if topic == topics.STATUS:
            self._hear_status(station, message, now_s, now_ms)
        elif topic.startswith(topics.ALERTS) and message.payload:
            self._found += self._news.hear(station, topic, message, now_ms)
            if message.retained:
                self._fetched.add(topics.full(station, topic))
            else:
                self._came_live.add(topics.full(station, topic))
                self._live_alerts += 1

    def _hear_status(self, station: str, message: Message, now_s: float, now_ms: int) -> None:
        if not message.payload:
            self._silence.retire(station)
            self._journal.set_surveyed(station, False)
            self._with_status.discard(station)
            return
        report = read_report(message.payload)
        self._found += self._silence.hear(station, report, now_s, now_ms, retained=message.retained)
        if self._news.hear_status(station, report, retained=message.retained) or station not in self._with_status:
            self._to_survey.add(station)
        self._with_status.add(station)

    def _attend(self, *, session_kept: bool) -> Turns[None]:
        """The life of one connection: take what was queued, subscribe, and survey whenever there is cause."""
        reader, stations = self._reader, self._settings.stations
        self._with_status, self._draining, reader.standing = set(), session_kept, set()
        if session_kept:
            # Subscribing first would add the retained messages to a queue that may be full.
            queued = yield from reader.drain()
            if (
                USUAL_QUEUE <= queued <= 2 * USUAL_QUEUE
            ):  # as many again may have been in flight; more shows a larger queue
                self._lost(
                    f"{queued:,} messages were waiting. A broker usually keeps {USUAL_QUEUE:,} and drops the rest: if "
                    f"this one does, raise its max_queued_messages. {_WHAT_IS_LEFT}"
                )
        elif reader.held and self._settings.lasting:
            self._lost(
                "The broker has forgotten this watcher's session, and the alerts that it held. Turn on its "
                f"persistence, and let sessions last longer. {_WHAT_IS_LEFT}"
            )
        self._draining = False
        for ending in (topics.STATUS, ALL_ALERTS):
            yield from reader.listen(stations, ending, most=MOST_FILTERS // 2)
        reader.release(reader.held | {*station_filters(None, ALL_ALERTS, topics.STATUS)})
        # Stations that are known are asked for by name, so only at first can any be overlooked.
        if not (stations or self._journal.surveyed()) and reader.cut_short & {*station_filters(None, topics.STATUS)}:
            self._lost(TOO_MANY_STATIONS)
        reader.cut_short.clear()
        note(f"Watching {self.link.broker.url}.")
        yield from self._survey_all()
        self.has_surveyed = True
        if not (stations or self._with_status):
            note(no_station(self.link.broker, can_name=self._settings.can_name))
        while True:
            due_s, self._live_alerts = time.monotonic() + _SURVEY_EVERY_S, 0
            # A queue can have overflowed only if about as many messages as it holds have come.
            while time.monotonic() < due_s and self._live_alerts < NEARLY_FULL:
                if self._to_survey or self._news.has_missed:
                    yield from self._survey()
                self.is_up_to_date = not self._to_survey
                yield
            yield from self._survey_all()

    def _survey_all(self) -> Turns[None]:
        expected = self._named or self._journal.surveyed()
        yield from self._reader.read(station_filters(sorted(expected - self._with_status), topics.STATUS))
        for station in expected - self._with_status:
            self._silence.has_no_status(station, time.monotonic())
        self._to_survey |= expected | self._with_status
        yield from self._survey()

    def _survey(self) -> Turns[None]:
        """Read the retained alerts of the stations that are due, and say what that shows to have been lost."""
        stations, self._to_survey, self._fetched = sorted(self._to_survey), set(), set()
        self._came_live = set()
        yield from self._reader.read(station_filters(stations, ALL_ALERTS))
        expected = [topic for each in stations for topic in alert_topics(each, self._news.open_rules(each))]
        yield from self._reader.read([topic for topic in expected if topic not in self._fetched])
        retained = self._fetched | self._came_live
        for station in stations:
            self._companion.surveyed(station, retained)
            if station not in self._to_survey:  # otherwise its status is newer than this survey
                self._found += self._news.only_in_status(station)
            if station in self._with_status:
                self._journal.set_surveyed(station, True)
        if missed := self._news.take_missed():
            more = f" and {len(missed) - _MOST_NAMED} more" if len(missed) > _MOST_NAMED else ""
            names = ", ".join(missed[:_MOST_NAMED]) + more
            self._lost(f"The broker did not deliver some alert messages of {names}. {_WHAT_IS_LEFT}")
        for topic in sorted(self._reader.cut_short):
            note(f"{topic} has so many retained messages that the broker may have dropped some.")
        self._reader.cut_short.clear()

    def _lost(self, message: str) -> None:
        self._found.append(own_notice(BROKER, LOST, "firing", message, now_ms(), self._zone))
