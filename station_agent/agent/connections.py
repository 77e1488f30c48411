"""The station's brokers: sensors' messages and the office's commands in, and the uplink out."""

import time
from collections.abc import Callable, Iterable

import msgspec

from station_agent.agent.intake import Intake, covering
from station_agent.commands.remote.desk import Desk, commands_filter
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.link import Arrivals, Link
from station_agent.records import Sample
from station_agent.sources.mqtt import Feed
from station_agent.station import health
from station_agent.station.station import Station
from station_agent.store import outbox
from station_agent.tasks import Tasks
from station_agent.uplink import topics
from station_agent.uplink.sender import Sender
from station_agent.uplink.status import Status, as_will

_STATUS_AT_MOST_EVERY_S = 2


class Connections:
    """While the store is in memory the links only listen, so that the broker keeps what cannot be saved."""

    def __init__(self, station: Station, tasks: Tasks, wake: Callable[[], None]) -> None:
        self._station = station
        self._wake = wake
        self.intakes: list[Intake] = []
        self.sender: Sender | None = None
        self._desk: Desk | None = None
        self._arrivals: list[Arrivals] = []
        self._status_s = 0.0
        self._status_of: object = None

        config = station.config
        name = f"station-agent-{config.station.id}"
        shared = []
        for key, source in config.sources.items():
            if source.type == "mqtt":
                feed = Feed(key, source.settings, source.points, station.zone, station.clock)
                if source.broker:
                    self._add(source.broker, f"{name}-{key}", [feed])
                else:
                    shared.append(feed)
        if config.mqtt:
            link = self._add(config.mqtt, name, shared, [commands_filter(config.station.id)], will=self._will)
            self._desk = Desk(station, tasks, link)
            settings = msgspec.structs.replace(config.mqtt, send_readings=config.mqtt.send_readings and link.persistent)
            self.sender = Sender(link, station.store, settings, config.station.id, station.zone)

    @property
    def links(self) -> list[Link]:
        return [intake.link for intake in self.intakes]

    @property
    def has_more(self) -> bool:
        return any(link.has_more for link in self.links) or bool(self.sender and self.sender.has_more)

    def receive(self) -> None:
        self._arrivals = [link.turn() for link in self.links]

    def samples(self) -> list[Sample]:
        """What `receive` brought. Call inside the turn's transaction."""
        samples = []
        for intake, arrivals in zip(self.intakes, self._arrivals, strict=True):
            if self.sender and self._desk and intake.link is self.sender.link:
                samples += intake.samples(self._desk.hear(arrivals))
                self.sender.hear(arrivals)
                if arrivals.opened:
                    self._publish_status()
            else:
                samples += intake.samples(arrivals)
        return samples

    def committed(self) -> None:
        """Alerts leave first, and only now are the messages acknowledged."""
        self._send()
        for link, arrivals in zip(self.links, self._arrivals, strict=True):
            link.acknowledge(arrivals.messages)
        self._arrivals = []

    def unsaved_samples(self) -> list[Sample]:
        """The samples of a turn whose commit failed. Their messages stay unacknowledged."""
        pairs = zip(self.intakes, self._arrivals, strict=False)
        return [sample for intake, arrivals in pairs for sample in intake.samples(Arrivals(arrivals.messages))]

    def _send(self) -> None:
        published, self._station.published = self._station.published, False
        if self.sender:
            if published:
                self.sender.outbox_changed()
            self.sender.send()
            if self._desk:
                self._desk.send(may_upload=self.sender.idle)

    def tick(self) -> None:
        station = self._station
        self._review()
        if self.sender and station.config.mqtt:
            self.sender.tick()
            waited_s = time.monotonic() - self._status_s
            changed = self._status_of != self._headlines() and waited_s >= _STATUS_AT_MOST_EVERY_S
            if self.sender.link.connected and (changed or waited_s >= station.config.mqtt.status_every.seconds):
                self._publish_status()

    def _publish_status(self, *, online: bool = True) -> None:
        self.save()
        self._status_s, self._status_of = time.monotonic(), self._headlines()
        if self.sender:
            payload = msgspec.json.encode(self._status(online=online))
            outbox.enqueue(self._station.store, topics.STATUS, payload, urgent=False, retain=True)
            self.sender.outbox_changed()

    def save(self) -> None:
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
        self.save()

    def close(self) -> None:
        for link in self.links:
            link.close()

    def _add(
        self,
        broker: Broker,
        name: str,
        feeds: list[Feed],
        other_filters: Iterable[str] = (),
        will: Callable[[], tuple[str, bytes]] | None = None,
    ) -> Link:
        persistent = self._station.store.path is not None
        client_id = (broker.client_id or name) + ("" if persistent else "-listening")
        filters = covering([feed.topic for feed in feeds] + [*other_filters])
        link = Link(broker, client_id, filters, persistent=persistent, will=will, wake=self._wake)
        self.intakes.append(Intake(link, feeds, self._station))
        return link

    def _will(self) -> tuple[str, bytes]:
        return topics.full(self._station.config.station.id, topics.STATUS), as_will(self._status(online=False))

    def _status(self, *, online: bool) -> Status:
        self._station.store.flush()
        return msgspec.structs.replace(health.live_status(self._station), online=online)

    def _headlines(self) -> object:
        """A change in any of this is worth a status at once."""
        station = self._station
        board = station.board
        alerts = {rule: (board.current[rule].episode, board.current[rule].acknowledged) for rule in board.firing}
        return alerts, station.revision, station.links.problems, station.clock.verified, station.sensors.any_heard

    def _review(self) -> None:
        station, problems = self._station, []
        for intake in self.intakes:
            link = intake.link
            station.counters["bytes_sent"] += link.take_bytes_sent()
            if link.problem:
                problems.append(f"No connection to {link.broker.url}: {link.problem}.")
            problems += [
                f"The broker refused the subscription to {topic} ({reason}). Check its access list."
                for topic, reason in link.refused_filters.items()
            ]
        if self.sender:
            station.links.broker_connected = self.sender.link.connected
            problems += [
                f"The broker does not take {topic} ({reason}). Check its access list."
                for topic, reason in self.sender.refused.items()
            ]
        station.links.problems = problems + (self._desk.problems if self._desk else [])
