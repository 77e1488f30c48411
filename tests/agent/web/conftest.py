import threading
from concurrent.futures import Future

import pytest

from station_agent.records import GOOD
from station_agent.store.rollups import roll_up
from station_agent.times import iso, now_ms
from station_agent.web import api, server
from support.browser import browser, open_page  # noqa: F401
from support.waiting import free_port


class Site:
    """The real server, beside a writer that the test drives. The page sees the writer as it was at the last `tell`."""

    def __init__(self, writer, port):
        self.writer, self.station, self.port, self.page = writer, writer.station, port, None
        self.station.begin_running()
        self.tell()
        self.serve()

    def serve(self):
        rests = threading.Event()
        rests.set()
        self.page = server.serve(self.station.config, lambda _: self._answer, rests)

    def tell(self, ahead_ms=0):
        """`ahead_ms` moves the status's time on, in place of waiting."""
        self.station.commit()
        standing, last_alert = self.writer.run(api.Look())
        standing.status.time = iso((now_ms() + ahead_ms) // 1000 * 1000, self.station.zone)
        answer = Future()
        answer.set_result((standing, last_alert))
        self._answer = answer

    def store(self, channel, readings, rolled_up=False):
        """Each reading is a time, a value and perhaps a status."""
        for time_ms, value, *status in readings:
            self.station.store.add(time_ms, self.station.ids[channel], value, *(status or [GOOD]))
        self.station.commit()
        if rolled_up:
            self.writer.run(roll_up(self.station.store))
        self.tell()


@pytest.fixture
def make_site(make_writer, monkeypatch):
    monkeypatch.setattr(api, "STATUS_KEPT_S", 0)
    sites = []

    def make(*tables, web="", **options):
        port = free_port()
        sites.append(Site(make_writer(f'[web]\nlisten = "127.0.0.1:{port}"\n{web}', *tables, **options), port))
        return sites[-1]

    yield make
    for site in sites:
        site.page.close()
