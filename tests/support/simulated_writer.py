"""The real writer on a simulated clock, with the ways in and the mishaps that the daemon would bring it."""

import json
import pickle
import time

import msgspec

from station_agent import clock
from station_agent.child import Child
from station_agent.config.load import load_config
from station_agent.importing.watching import WatchJob
from station_agent.mqtt.client import Message
from station_agent.records import Sample
from station_agent.sources.mqtt import Feed
from station_agent.store.recovery.memory_store import MemoryStore
from station_agent.store.store import Store
from station_agent.tasks import Tasks
from station_agent.writer.rule_memory import RuleMemory
from support.station import Writer

START_MS = 1_790_000_040_000  # a round minute in September 2026


def in_this_process(_child, function, *arguments):
    """What Child.run does, less the half second that a process costs."""
    found = function(*pickle.loads(pickle.dumps(arguments)))
    return msgspec.msgpack.decode(msgspec.msgpack.encode(found), type=type(found))


class SimulatedWriter(Writer):
    def __init__(self, config, patch):
        self.now_ms = START_MS
        self.memory = None  # while the disk is out
        patch.setattr(time, "time_ns", lambda: self.now_ms * 10**6)
        patch.setattr(time, "monotonic_ns", lambda: (self.now_ms - START_MS + 10**9) * 10**6)
        patch.setattr(clock, "boot_ms", lambda: 0)
        patch.setattr(clock, "kernel_synchronised", lambda: True)
        patch.setattr(Child, "run", in_this_process)
        super().__init__(config)

    def restart(self):
        """As after a kill: what was not committed is lost."""
        super().restart()
        self._assemble()

    def reload(self):
        self.station.save_statistics()
        self.station.commit()
        self._use(self.station.store, load_config(self.path))

    def lose_disk(self):
        failed = self.station.store
        self.memory = MemoryStore(self.station.config.database, failed)
        failed.close()
        self._use(self.memory.store)

    def regain_disk(self):
        disk, memory, self.memory = Store(self.station.config.database), self.memory, None
        memory.hand_back(disk)
        memory.store.close()
        self._use(disk)

    def publish(self, source, *records, commit=True):
        """A message for each record, in one turn."""
        feed = self._feeds[source]
        messages = [Message(feed.topic.encode(), json.dumps(record).encode(), 0, False, False) for record in records]
        self.station.take([sample for message in messages for sample in feed.samples(message, self.now_ms)])
        if commit:
            self.station.commit()

    def send(self, minutes_ago=0, source="sonde", **values):
        self.publish(source, {"ts": self.now_ms / 1000 - 60 * minutes_ago} | values)

    def live(self, channel, values, **others):
        """A reading a minute."""
        for value in values:
            self.send(**{channel: value}, **others)
            self.wait(60)

    def backlog(self, channel, values, first_minutes_ago):
        """A reading a minute, in one burst, and the time that the writer waits for more."""
        self.publish(
            "sonde",
            *(
                {"ts": self.now_ms / 1000 - 60 * (first_minutes_ago - at), channel: value}
                for at, value in enumerate(values)
            ),
        )
        self.wait(0, ticks=2)

    def edit(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))
        self.reload()

    def retained(self, topic):
        return json.loads(self.query("SELECT payload FROM retained WHERE topic = ?", topic)[0][0])

    def poll(self, source, **values):
        self.station.sensors.report(source, None if values else "it does not answer")
        self.station.take([Sample(source, self.now_ms, values)] if values else [])
        self.station.commit()

    def look_at_files(self):
        for job in self._watchers:
            self.run(job.round())

    def wait(self, seconds, ticks=3):
        for _ in range(ticks):
            self.now_ms += round(seconds * 1000 / ticks)
            self.tick()
            self.station.commit()

    def tick(self):
        self.station.tick()
        while self.station.rules.review.busy:
            self.station.rules.review.step()

    @property
    def firing(self):
        return self.station.alerts.firing

    def withholds(self):
        return any(quota.withheld for quota in RuleMemory(self.station.store).quotas.values())

    def story(self, *prefixes):
        return [(each["rule"], each["state"]) for each in self.alerts() if each["rule"].startswith(prefixes or "")]

    def _use(self, store, config=None):
        self.station.use(config or self.station.config, store)
        self.station.commit()
        self._assemble()

    def _assemble(self):
        station, sources = self.station, self.station.config.sources.items()
        station.store.db.execute("PRAGMA synchronous = OFF")
        self._feeds = {
            name: Feed(name, source.settings, source.points, station.zone, station.clock)
            for name, source in sources
            if source.type == "mqtt"
        }
        self._watchers = [
            WatchJob(name, station, Tasks(lambda: None)) for name, source in sources if source.type == "file"
        ]
