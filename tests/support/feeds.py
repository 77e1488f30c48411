"""A feed that a test drives step by step, over a folder of copies."""

import threading
from fractions import Fraction

from msgspec.structs import replace

from station_agent.remote.pull.messages import PULLED
from station_agent.store import corrections, queries
from station_agent.times import HOUR_MS, MINUTE_MS
from station_deploy.office.feeds import duty, standing
from station_deploy.office.feeds.worker import Worker
from station_deploy.office.folder import Folder
from support.office_folder import write_copy, writing

MAY_MS = 1_777_564_800_000  # 2026-05-01 00:00 in Beijing
TWO_CHANNELS = '[channels]\nlevel = {unit = "m", label = "水位"}\nnh3n = {unit = "mg/L"}'


def small_copy(folder, station="river", tables=TWO_CHANNELS, hours=4, **options):
    """From MAY_MS, a reading every 15 minutes of 1, 2, 3 and so on, in each channel."""
    options.setdefault("values", lambda _, times_ms: range(1, len(times_ms) + 1))
    path = write_copy(folder, station, tables, days=Fraction(hours, 24), until_ms=MAY_MS + hours * HOUR_MS, **options)
    current_to(path, MAY_MS + hours * HOUR_MS + 5 * MINUTE_MS)
    return path


def current_to(copy, time_ms):
    with writing(copy) as store:
        store.put(PULLED, replace(PULLED.read(store.db), current_to_ms=time_ms))


def correct(store, channel, start_ms, stop_ms, offset, drift=0.0):
    [(number,)] = store.db.execute("SELECT max(0, coalesce(max(id), 0)) + 1 FROM corrections")
    correction = corrections.Correction(number, channel, start_ms, stop_ms, offset, drift, "", undone=False)
    corrections.add(store, correction, {queries.channels(store.db)[channel].id: 1.0})
    return number


class Running:
    """The feed `out` of this table, without threads, pauses or grace."""

    def __init__(self, path, table):
        self.path = path
        (path / "office.toml").write_text(f"[feeds.out]\n{table}")
        self._start()

    def _start(self):
        self.folder = Folder(self.path)
        self.ledger = duty.open_ledger(self.folder, "out")
        feeds = duty.connections(self.folder.settings.feeds["out"], self.folder, self.ledger)
        self.workers = [Worker(feed, self.folder, threading.Event()) for feed in feeds]

    def run(self, most_steps=10_000):
        """Until nothing is due. A track that fails is tried once. Returns the problems."""
        for worker in self.workers:
            worker.wake(self.folder.stations())
            for health in [worker.connection, worker.pause, *(turn.health for turn in worker.all_turns())]:
                health.due_s = 0.0
            for _ in range(most_steps):
                if not worker.work():
                    break
        return dict(standing.problems("out", self.workers))

    def restart(self):
        self.close()
        self._start()

    def close(self):
        for worker in self.workers:
            worker.feed.close()
        self.ledger.close()
