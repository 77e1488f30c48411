"""The station's brokers: sensors' messages and the office's commands in, and the uplink out."""

import logging
import time
from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from station_agent.alerts.builtin import TAKEN_OVER
from station_agent.daemon import client_ids
from station_agent.daemon.handover import Handover
from station_agent.daemon.intake import Intake, covering
from station_agent.daemon.losses import Losses
from station_agent.daemon.takeover import Takeover
from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import Sample
from station_agent.remote.dispatcher import Dispatcher, commands_filter
from station_agent.sources.mqtt import Feed
from station_agent.store import outbox
from station_agent.tasks import Tasks
from station_agent.uplink import shortcomings, topics
from station_agent.uplink.sender import Sender
from station_agent.uplink.shortcomings import SHORTCOMINGS, Shortcoming
from station_agent.uplink.status import as_will, encoded
from station_agent.writer import health
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

STATUS_AT_MOST_EVERY_S = 2
RENEW_WILL_AFTER_S = 300
_LISTENING = "-listening"  # ends the client id of a link that only listens


class _Connection(Struct):
    """One link, and all that follows its messages. It lasts through a reload that leaves its settings alone."""

    link: Link
    intake: Intake
    takeover: Takeover
    losses: Losses | None  # None for a link that only listens
    is_uplink: bool
    handover: Handover | None = None  # of a link that only listens, until it has taken the lasting one's place

    def close(self) -> None:
        if self.handover:
            self.handover.intake.link.close()
        self.takeover.close()
        self.link.close()


class _Verdicts(Struct):
    open_alerts: list[tuple[str, bool]] = []  # each one's episode, and whether it is acknowledged
    message_ids: set[str] = set()  # of the open alerts' latest messages
    grades: dict[str, str] = {}


class Connections:
    """All the station's links. A turn takes them through `receive`, `samples`, the commit, and `committed`.

    While the store is in memory the links only listen, so that the broker keeps what cannot be saved.
    """

    def __init__(
        self,
        station: Station,
        tasks: Tasks,
        wake: Callable[[], None],
        reload: Callable[[], None],
        previous: "Connections | None" = None,
    ) -> None:
        """Of the `previous` connections, those whose settings and store are the same are kept, and the rest closed."""
        self._station = station
        self._store = station.store
        self._wake = wake
        self._connections: list[_Connection] = []
        self.sender: Sender | None = None
        self._dispatcher: Dispatcher | None = None
        self._arrivals: list[Arrivals] = []
        self._messages_seen = 0
        self._status_s = 0.0
        self._status_of: object = None
        self._verdicts = _Verdicts()
        self._verdicts_at = -1  # the station's count of stored messages when they were read
        self._will_alerts: list[tuple[str, bool]] = previous._will_alerts if previous else []
        self._will_right_s = time.monotonic()  # when the will last listed the alerts that are open
        self._shortcomings = SHORTCOMINGS.read(station.store.db)

        config = station.config
        self._id: str = config.station.id
        self._commands_prefix = topics.command(self._id, "").encode()
        keepable = previous and previous._store is station.store and previous._id == self._id
        self._spare: list[_Connection] = list(previous._connections) if previous and keepable else []
        own_ids, shared = client_ids.source_ids(config, station.store), []
        for key, source in config.sources.items():
            if source.is_subscribed:
                feed = Feed(key, source.settings, source.points, station.zone, station.clock)
                if source.broker:
                    self._add(source.broker, source.broker.client_id or own_ids[key], [feed])
                else:
                    shared.append(feed)
        if config.mqtt:
            client_id = config.mqtt.client_id or client_ids.uplink_id(config)
            link = self._add(config.mqtt, client_id, shared, [commands_filter(self._id)], is_uplink=True)
            link.will = self._will
            self._dispatcher = Dispatcher(station, tasks, link, reload)
            settings = structs.replace(config.mqtt, send_readings=config.mqtt.send_readings and link.persistent)
            if previous and previous.sender and previous.sender.link is link:
                self.sender = previous.sender
                self.sender.reconfigure(settings, station.zone)
            else:
                self.sender = Sender(link, station.store, settings, self._id, station.zone)
        for connection in previous._connections if previous else ():
            if connection.link not in self.links:
                self._take_over_from(connection)

    @property
    def links(self) -> list[Link]:
        leaving = [connection.handover.intake.link for connection in self._connections if connection.handover]
        return [connection.link for connection in self._connections] + leaving

    @property
    def intakes(self) -> list[Intake]:
        return [connection.intake for connection in self._connections]

    @property
    def has_more(self) -> bool:
        return any(link.has_more for link in self.links) or bool(self.sender and self.sender.has_more)

    def receive(self) -> None:
        self._arrivals = [connection.link.turn() for connection in self._connections]

    def samples(self) -> list[Sample]:
        """The samples that `receive` brought. Their receipts, and the office's commands, join the open transaction."""
        samples = []
        for connection, arrivals in zip(self._connections, self._arrivals, strict=True):
            connection.takeover.hear(arrivals)
            wanted = arrivals
            if connection.losses:
                wanted = structs.replace(arrivals, messages=connection.losses.hear(arrivals))
            elif connection.handover:
                earlier, wanted = connection.handover.turn(arrivals)
                samples += earlier
                if connection.handover.is_over:
                    connection.handover = None
            if self.sender and self._dispatcher and connection.is_uplink:
                from_office, from_sensors = _part(wanted, self._commands_prefix)
                self._dispatcher.hear(from_office)
                samples += connection.intake.samples(from_sensors)
                self.sender.hear(arrivals)
                if arrivals.opened:
                    self._publish_status()
            else:
                samples += connection.intake.samples(wanted)
        return samples

    def committed(self) -> None:
        """Send what the turn has stored, alerts first, and then acknowledge its messages."""
        self._send()
        for connection, arrivals in zip(self._connections, self._arrivals, strict=True):
            connection.link.acknowledge(arrivals.messages)
        self._arrivals = []
        if time.monotonic() > self._will_right_s + RENEW_WILL_AFTER_S:
            self._renew_will()

    def unsaved_samples(self) -> list[Sample]:
        """The samples of a turn whose commit failed. Their messages stay unacknowledged."""
        pairs = zip(self.intakes, self._arrivals, strict=False)
        return [sample for intake, arrivals in pairs for sample in intake.samples(Arrivals(arrivals.messages))]

    def _send(self) -> None:
        if self.sender:
            if self._messages_seen != self._station.messages_stored:
                self._messages_seen = self._station.messages_stored
                self.sender.outbox_changed()
            self.sender.send()
            if self._dispatcher:
                self._dispatcher.send(may_upload=self.sender.idle)

    def tick(self) -> None:
        station = self._station
        for connection in self._connections:
            connection.takeover.tick()
            if connection.losses:
                connection.losses.tick()
        self._judge_takeovers()
        self._review()
        self._keep_shortcomings()
        if self.sender and station.config.mqtt:
            self.sender.tick()
            if self._will_alerts == self._stored_verdicts().open_alerts:
                self._will_right_s = time.monotonic()
            waited_s = time.monotonic() - self._status_s
            changed = waited_s >= STATUS_AT_MOST_EVERY_S and self._status_of != self._headlines()
            if self.sender.link.connected and (changed or waited_s >= station.config.mqtt.status_every.seconds):
                self._publish_status()

    def _publish_status(self, *, online: bool = True) -> None:
        self.save()
        self._keep_shortcomings()
        self._status_s, self._status_of = time.monotonic(), self._headlines()
        if self.sender:
            status = structs.replace(health.live_status(self._station), online=online)
            payload = encoded(status, self.sender.room(topics.STATUS))
            outbox.enqueue(self._station.store, topics.STATUS, payload, urgent=False, retain=True)
            self.sender.outbox_changed()

    def save(self) -> None:
        """Add to the open transaction what is not worth a commit of its own."""
        self._review()
        if self.sender:
            self.sender.save()

    def say_goodbye(self, wait_s: float) -> None:
        """Send what is waiting and an offline status. Messages that arrive meanwhile stay with the broker."""
        sender, deadline_s = self.sender, time.monotonic() + wait_s
        if sender and sender.link.connected:
            self._publish_status(online=False)
            self._station.commit()
            sender.stop_readings()
            sender.send()
            while sender.link.connected and not sender.idle and (left_s := deadline_s - time.monotonic()) > 0:
                sender.link.wait(left_s)
                sender.hear(sender.link.turn())
                sender.send()
            if not sender.idle:
                sender.link.close(politely=False)  # the will then says offline
        for connection in self._connections:
            if connection.losses:
                connection.losses.save()
        self.save()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _add(
        self,
        broker: Broker,
        client_id: str,
        feeds: list[Feed],
        other_filters: Iterable[str] = (),
        *,
        is_uplink: bool = False,
    ) -> Link:
        station, sources = self._station, [feed.name for feed in feeds]
        persistent = not station.store.in_memory
        client_id += "" if persistent else _LISTENING
        filters = covering([feed.topic for feed in feeds] + [*other_filters])
        for kept in self._spare:
            link = kept.link
            if (link.client_id, kept.is_uplink) == (client_id, is_uplink) and link.broker.connects_like(broker):
                self._spare.remove(kept)
                link.reconfigure(broker, filters)
                kept.intake.feeds = feeds
                if kept.handover:
                    kept.handover.intake.feeds = feeds
                if kept.losses:
                    kept.losses.watch(sources)
                    if link.connected:
                        kept.intake.drop_old_filters()
                self._connections.append(kept)
                return link
        link = Link(broker, client_id, filters, persistent=persistent, wake=self._wake)
        losses = Losses(link, station, sources) if persistent else None
        intake = Intake(link, feeds, station, losses)
        self._connections.append(_Connection(link, intake, Takeover(link), losses, is_uplink))
        return link

    def _take_over_from(self, old: _Connection) -> None:
        for new in self._connections if old.link.connected else ():
            if new.losses and _listens_for(old.link, new.link):
                new.losses.overheard(old.intake.heard)
            elif _listens_for(new.link, old.link):
                old.takeover.close()
                new.handover = Handover(old.intake, new.link)
                return
        old.close()

    def _will(self, room_bytes: int) -> tuple[str, bytes]:
        self._will_alerts = self._stored_verdicts().open_alerts if room_bytes else []
        self._will_right_s = time.monotonic()
        return topics.full(self._id, topics.STATUS), as_will(health.live_status(self._station), room_bytes)

    def _renew_will(self) -> None:
        """Connect again, which is the only way to change a will, provided that this costs no message."""
        for connection in self._connections:
            free = connection.losses and connection.losses.reconnecting_is_free
            if connection.is_uplink and free and connection.link.idle and self.sender and self.sender.idle:
                log.info("Connecting again, so that the last will lists the alerts that are open now")
                connection.link.close()
                self._wake()

    def _stored_verdicts(self) -> _Verdicts:
        """The alerts and grades as the store has them, which is where a status takes them from."""
        station = self._station
        if self._verdicts_at != station.messages_stored:
            firing = [alert for alert in health.alerts(station.store.db) if alert.state == "firing"]
            self._verdicts_at = station.messages_stored
            self._verdicts = _Verdicts(
                sorted((alert.episode, alert.acknowledged) for alert in firing),
                {alert.id for alert in firing},
                {name: grade.summary for name, grade in health.grades(station.config, station.store.db).items()},
            )
        return self._verdicts

    def _headlines(self) -> object:
        """What is worth a new status as soon as it changes."""
        station = self._station
        troubles = station.links.problems, self._shortcomings
        return self._stored_verdicts(), troubles, station.revision, station.clock.verified, station.sensors.any_heard

    def _judge_takeovers(self) -> None:
        alerts = self._station.alerts
        if taken := [each.link for each in self._connections if each.takeover.found_s is not None]:
            message = alerts.say("taken_over", url=taken[0].broker.url, client_id=taken[0].client_id)
            alerts.fire(TAKEN_OVER, message, severity="critical")
        elif all(each.takeover.calm for each in self._connections):
            alerts.resolve(TAKEN_OVER, alerts.say("session_own"))

    def _keep_shortcomings(self) -> None:
        """Store them, so that `status` and `doctor` show them while the agent is stopped too."""
        found: list[Shortcoming] = []
        for connection in self._connections:
            link = connection.link
            if connection.is_uplink:
                found += shortcomings.for_publishing(link.broker.url, link.limits)
            found += connection.takeover.shortcomings + (connection.losses.shortcomings if connection.losses else [])
        if found != self._shortcomings:
            self._shortcomings = found
            self._station.store.put(SHORTCOMINGS, found)

    def _review(self) -> None:
        station, problems = self._station, []
        for link in self.links:
            station.counters["bytes_sent"] += link.take_bytes_sent()
            if link.problem:
                problems.append(
                    Text(
                        f"No connection to {link.broker.url}: {link.problem}.",
                        f"无法连接消息服务器 {link.broker.url}：{link.problem.zh}。",
                    )
                )
            problems += [
                Text(
                    f"The broker refused the subscription to {topic} ({reason}). Check its access list.",
                    f"消息服务器拒绝订阅 {topic}（{reason.zh}）。请检查其访问控制列表。",
                )
                for topic, reason in link.refused_filters.items()
            ]
        if self.sender:
            problems += [
                Text(
                    f"The broker does not take {topic} ({reason}). Check its access list and limits.",
                    f"消息服务器不接收 {topic}（{reason.zh}）。请检查其访问控制列表和各项限制。",
                )
                for topic, reason in self.sender.refused.items()
            ]
        problems += self._dispatcher.problems if self._dispatcher else []
        station.report_links(self.sender.link.connected if self.sender else None, problems)


def _listens_for(listener: Link, lasting: Link) -> bool:
    return (listener.broker.url, listener.client_id) == (lasting.broker.url, lasting.client_id + _LISTENING)


def _part(arrivals: Arrivals, prefix: bytes) -> tuple[Arrivals, Arrivals]:
    """The arrivals with only the messages under this topic, and with only the others."""
    under = [message for message in arrivals.messages if message.topic.startswith(prefix)]
    others = (
        [message for message in arrivals.messages if not message.topic.startswith(prefix)]
        if under
        else arrivals.messages
    )
    return structs.replace(arrivals, messages=under), structs.replace(arrivals, messages=others)
