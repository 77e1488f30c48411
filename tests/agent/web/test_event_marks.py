"""A detector's episodes and expected band on the chart, in Chromium."""

from playwright.sync_api import expect

from station_agent.jobs.events import EventsJob
from station_agent.records import Sample
from station_agent.store import maintenance
from station_agent.tasks import Tasks
from station_agent.times import DAY_MS, HOUR_MS, iso, now_ms
from support import sondes
from support.bundles import install
from support.page import fetch_json
from support.station import SONDE


def test_an_episode_is_marked_on_the_channels_that_moved_beside_the_expected_band(make_site, open_page, tmp_path):
    site = make_site(SONDE, sondes.CHANNELS, sondes.EVENTS)
    sondes.trained().save(tmp_path / "water.bundle")
    install(site.station.registry, tmp_path / "water.bundle")
    last_ms = now_ms() // sondes.STEP_MS * sondes.STEP_MS
    table = sondes.add(sondes.rows(9, last_ms - 9 * DAY_MS), last_ms - 13 * HOUR_MS, 2.5)
    kept = {time_ms: row for time_ms, row in table.items() if not 18 < (last_ms - time_ms) / HOUR_MS < 20}
    site.station.take([Sample("sonde", time_ms, row, True) for time_ms, row in kept.items()])
    EventsJob("water", site.station, tasks := Tasks(lambda: None), lambda: None).tick()
    while tasks.ready:
        tasks.step()
    site.tell()

    history = fetch_json(site.port, "/api/history?channel=ec")
    assert [(each["start"], each["kind"]) for each in history["events"]] == [
        (iso(last_ms - 13 * HOUR_MS, site.station.zone), "water")
    ]
    assert [each["low"] for each in history["expected"]].count(None) == 1  # the gap
    assert fetch_json(site.port, "/api/history?channel=level")["events"] == []
    assert fetch_json(site.port, "/api/history?channel=ec&last=90d")["expected"] == []

    assert fetch_json(site.port, "/api/history?channel=ec")["expected"][-40:] == history["expected"][-40:]
    maintenance.add_rejection(site.station.store, 0, {site.station.ids["ec"]: last_ms - 2 * DAY_MS}, "fouled")
    site.tell()
    assert fetch_json(site.port, "/api/history?channel=ec")["expected"][-40:] != history["expected"][-40:]

    page = open_page(site.port, "channel=ec&last=1d")
    expect(page.locator("#history .key")).to_contain_text("ExpectedUnusual")
    plot = page.locator("#history .u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] / 2, "y": 100})
    expect(page.locator("#history .tip")).to_contain_text("Unusual water")
    expect(page.locator("#history .tip")).to_contain_text("Expected")
