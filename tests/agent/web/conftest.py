import shutil
import threading
from concurrent.futures import Future

import pytest
from playwright.sync_api import expect, sync_playwright

from station_agent.records import GOOD
from station_agent.store.rollups import roll_up
from station_agent.times import iso, now_ms
from station_agent.web import api, server
from support.waiting import free_port

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Any error in the console, which a breach of the security policy is too, or any dialog fails the test."""
    contexts, trouble = [], []

    def opened(port, fragment="", width=1280, phone=False, **options):
        home = f"http://127.0.0.1:{port}/"
        screen = {"viewport": {"width": width, "height": 900}, "locale": "en-US"}
        if phone:
            screen |= {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}
        contexts.append(browser.new_context(reduced_motion="reduce", **screen | options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: "Failed to load resource" in message.text or trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda request: request.url.startswith(home) or trouble.append(request.url))
        page.goto(f"{home}#{fragment}")
        expect(page.locator("#history")).to_have_attribute("aria-busy", "false")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not trouble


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
