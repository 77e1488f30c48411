"""The history chart and the alert history in Chromium, used as a person uses them."""

import re
import socket
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from station_agent.commands.corrections import Correct
from station_agent.commands.rejections import Reject
from station_agent.records import BELOW, GOOD
from station_agent.store import maintenance
from station_agent.store.changes import PRUNED_MS
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, iso, now_ms, to_ms
from support.page import fetch, fetch_json, look_again
from support.station import LEVEL, LOW_LEVEL, SONDE
from support.waiting import wait_until

RAIN = '[channels.rain]\nunit = "mm"\naggregate = "sum"'


def at(text, zone="Asia/Shanghai"):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)))


def hourly(start, stop, value=28.0):
    return [(time_ms, value) for time_ms in range(at(start), at(stop), HOUR_MS)]


def tip_at(page, share):
    plot = page.locator("#history .u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] * share, "y": 100})
    return page.locator("#history .tip")


def type_date(page, label, keys):
    page.get_by_label(label, exact=True).click(position={"x": 20, "y": 15})
    page.keyboard.type(keys)


def download(page, name="CSV"):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    lines = started.value.path().read_text(encoding="utf-8-sig").splitlines()
    return started.value.suggested_filename, [line.split(",") for line in lines[1:]]


def test_dates_typed_key_by_key_are_the_period_and_the_download(make_site, open_page):
    site = make_site(SONDE, LEVEL, RAIN)
    site.store("level", hourly("2025-10-20", "2025-11-05"))
    page = open_page(site.port)
    type_date(page, "From", "10272025")
    type_date(page, "To", "1")
    page.keyboard.type("02")  # on the way to the 29th, and there a pause
    page.keyboard.press("Tab")
    page.keyboard.type("2025")
    expect(page.locator("#history")).to_contain_text("To is before From")
    expect(page.get_by_label("From")).to_have_value("2025-10-27")

    type_date(page, "To", "10292025")
    name, rows = download(page)
    assert name == "s1_level_2025-10-27_2025-10-29.csv"
    assert (len(rows), rows[0][0], rows[-1][0]) == (72, "2025-10-27T00:00:00+08:00", "2025-10-29T23:00:00+08:00")
    expect(page.locator("#history .summary")).to_contain_text("Readings72")
    expect(page.locator("#history .complaints")).to_have_text("")
    expect(page.get_by_label("From")).to_have_value("2025-10-27")
    assert download(page, "All channels")[0] == "s1_all_2025-10-27_2025-10-29.csv"

    type_date(page, "From", "01011900")  # when Shanghai's clocks were 8:05:43 ahead
    page.keyboard.press("Enter")
    expect(page.locator("#history .summary")).to_contain_text("Readings240")
    page.get_by_role("button", name="All", exact=True).click()
    expect(page.get_by_label("From")).to_have_value("2025-10-20")
    for _ in range(4):
        page.get_by_role("button", name="Zoom out").click()
        expect(page.locator("#history")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#history [aria-pressed=true]")).to_have_text("All")


def test_rain_is_of_the_stations_own_days(make_site, open_page):
    site = make_site(RAIN, zone="Asia/Kolkata")
    midnight_ms = at("2025-06-11", "Asia/Kolkata")
    wet = {midnight_ms - DAY_MS: 7.0, midnight_ms - HOUR_MS: 5.0, midnight_ms: 30.0, midnight_ms + 30 * MINUTE_MS: 2.0}
    times_ms = range(midnight_ms - 8 * DAY_MS, midnight_ms + 8 * DAY_MS, 30 * MINUTE_MS)
    site.store("rain", [(time_ms, wet.get(time_ms, 0.0)) for time_ms in times_ms], rolled_up=True)
    page = open_page(site.port, "channel=rain&from=2025-06-10&until=2025-06-11")
    expect(page.locator("#history .summary")).to_contain_text("Total35 mm")
    assert sum(float(row[2]) for row in download(page)[1]) == 35

    page.goto(page.url.replace("from=2025-06-10", "from=2024-06-11"))
    expect(page.locator("#history .key")).to_contain_text("Total of each 1 d")
    expect(tip_at(page, 364.5 / 365)).to_have_text("2025-06-1035 mm total of 48 readings")
    page.goto(page.url.replace("from=2024-06-11", "from=2010-06-11"))
    expect(page.locator("#history .key")).to_contain_text("Total of each 7 d")
    expect(tip_at(page, 0.9995)).to_contain_text("2025-06-05 – 2025-06-1042 mm total of")


def test_non_detects_corrections_and_rejections_are_marked(make_site, open_page):
    site = make_site('[channels.tp]\nunit = "mg/L"')
    readings = dict(hourly("2025-05-01", "2025-05-05", 0.02)) | {at("2025-05-01T06:00"): 0.04}
    readings |= {at("2025-05-04T12:00"): 9.0}
    del readings[at("2025-05-02")]
    site.store("tp", [*readings.items(), (at("2025-05-02"), 0.5, GOOD | BELOW)])
    site.writer.run(Correct("tp", at("2025-05-03"), at("2025-05-03T12:00"), offset=0.01, note="new reagent"))
    wrong = at("2025-05-04T12:00"), at("2025-05-04T13:00")
    site.writer.run(Reject("tp", *wrong, "a leaf"))
    site.tell()
    page = open_page(site.port, "from=2025-05-01&until=2025-05-05")
    summary, key = page.locator("#history .summary"), page.locator("#history .key li")
    expect(summary).to_have_text("Lowest0.02 mg/LMean of detected0.02 mg/LHighest0.04 mg/LReadings95Not detected1")
    expect(key).to_have_text(["Readings", "Below the detection limit", "Rejected", "Corrected"])
    expect(tip_at(page, 1 / 4)).to_contain_text("<0.5 mg/L")
    expect(tip_at(page, 2.25 / 4)).to_contain_text("0.03 mg/LCorrected +0.01 mg/L: new reagent")
    expect(tip_at(page, 3.5 / 4)).to_contain_text("Rejected: a leaf")


def test_gaps_and_maintenance_do_not_depend_on_where_a_view_ends(make_site, open_page):
    site = make_site(SONDE, LEVEL, '[channels.daily]\nunit = "m"')
    site.store("level", hourly("2025-05-01", "2025-05-03") + hourly("2025-05-06", "2025-05-08"), rolled_up=True)
    site.store("daily", hourly("2025-05-01", "2025-05-20")[::24])
    outage = [{"start": "2025-05-02T23:00:00+08:00", "stop": "2025-05-06T00:00:00+08:00"}]

    def gaps(channel, start, stop):
        return fetch_json(site.port, "/api/history", channel=channel, until=stop, **{"from": start})["gaps"]

    assert gaps("level", "2025-05-04", "2025-05-07") == outage
    assert gaps("level", "2025-05-02", "2025-05-03T01:00") == outage
    assert gaps("level", "2025-05-04", "2025-05-05") == outage
    assert gaps("level", "2025-05-02T22:30", "2025-05-06T00:30") == outage
    assert gaps("level", "2025-05-06", "2025-05-06T01:50") == gaps("level", "2025-05-02", "2025-05-03") == []
    assert gaps("daily", "2025-05-05", "2025-05-06") == gaps("daily", "2025-05-05T06:00", "2025-05-05T18:00") == []

    maintenance.add(site.station.store, at("2025-05-03"), at("2025-05-06"), [], "sent for repair")
    site.tell()
    page = open_page(site.port, "from=2025-05-04&until=2025-05-05")
    expect(page.locator("#history .summary")).to_have_text("No readings in this period")
    expect(tip_at(page, 0.5)).to_have_text("2025-05-02 23:00 – 2025-05-06 00:00No dataMaintenance: sent for repair")


def test_a_tapped_chart_with_chosen_dates_goes_on_following_the_station(make_site, open_page):
    site = make_site(SONDE, LEVEL)
    site.store("level", [(now_ms() - minutes * MINUTE_MS, 28.0) for minutes in range(600, 0, -10)])
    start, stop = (iso(now_ms() + days * DAY_MS, site.station.zone)[:10] for days in (-1, 2))
    page = open_page(site.port, f"from={start}&until={stop}", phone=True)
    tip = page.locator("#history .tip")
    page.locator("#history .u-over").tap(position={"x": 20, "y": 60})
    expect(tip).to_contain_text("28 m")

    site.store("level", [(now_ms(), 29.0)])
    site.tell(ahead_ms=15_000)
    look_again(page)
    expect(page.locator("#history .summary")).to_contain_text("Highest29 m")
    expect(tip).to_be_visible()

    box, finger = page.locator("#history .u-over").bounding_box(), page.context.new_cdp_session(page)
    for kind, share in (("touchStart", 0.1), ("touchMove", 0.5), ("touchMove", 1.0)):
        place = {"x": box["x"] + share * box["width"], "y": box["y"] + 60}
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [place]})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(tip).to_contain_text("29 m")
    page.locator("#history h2").tap()
    expect(tip).to_be_hidden()


def test_what_cannot_be_shown_or_downloaded_is_said(make_site, make_writer, open_page):
    earlier = make_writer(SONDE, LEVEL, '[channels.old]\nsource = "sonde"\nfield = "old"\nunit = "cm"')
    earlier.take(at("2025-04-01"), old=12.5)
    earlier.station.store.close()
    site = make_site(SONDE, LEVEL, station='language = "zh"')
    site.store("level", hourly("2025-05-01", "2025-05-05"), rolled_up=True)
    page = open_page(site.port, "channel=old&last=all")
    card = page.locator("#history")
    expect(card).to_contain_text(re.compile("最高12.5 cm.*通道“old”已从站点移除"))
    page.goto(page.url.replace("old", "never"))
    expect(card).to_contain_text("站点没有通道“never”，请选择其他通道。")
    page.get_by_label("通道", exact=True).select_option("level")
    expect(card).to_contain_text("读数96")
    page.goto(page.url.replace("all", "soon"))
    expect(card).to_contain_text("“soon”不是有效的时长")

    page.get_by_role("button", name="7天").click()
    page.get_by_role("link", name="CSV").click()
    expect(card).to_contain_text("该时段没有可下载的读数")

    site.station.store.write("DELETE FROM raw_readings WHERE time < ?", (at("2025-05-03"),))
    site.station.store.put(PRUNED_MS, at("2025-05-03"))
    site.tell()
    page.goto(page.url.replace("last=7d", "from=2025-05-01&until=2025-05-02"))
    expect(card).to_contain_text(re.compile("读数24.*2025-05-03 00:00 之前的读数已删除"))
    page.get_by_role("link", name="CSV").click()
    expect(card.locator(".complaints")).to_contain_text("已按 `keep_readings` 删除")
    assert fetch(site.port, "/api/readings.csv?from=2025-05-01&until=2025-05-02").status == 410

    site.station.store.write(
        """WITH RECURSIVE n(at) AS (SELECT 1 UNION ALL SELECT at + 1 FROM n WHERE at < 200000)
        INSERT INTO raw_readings SELECT ? + at * 1000, ?, 1, 1 FROM n""",
        (at("2025-06-01"), site.station.ids["level"]),
    )
    site.tell()
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.connect(("127.0.0.1", site.port))
        slow.sendall(b"GET /api/readings.csv?last=all HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert slow.recv(12) == b"HTTP/1.1 200"
        page.goto(page.url.replace("until=2025-05-02", "until=2025-05-04"))
        page.get_by_role("link", name="CSV").click()
        expect(card).to_contain_text("另一个下载正在进行")
    wait_until(lambda: fetch(site.port, "/api/download?last=all").status == 200)
    assert len(download(page)[1]) == 24


def test_a_refused_login_is_said(make_site, open_page, tmp_path):
    (tmp_path / "password").write_text("first password\n")
    site = make_site(SONDE, LEVEL, web='password_file = "../password"')
    page = open_page(site.port, http_credentials={"username": "", "password": "first password"})
    site.page.close()
    (tmp_path / "password").write_text("second password\n")
    site.serve()
    look_again(page)
    expect(page.locator("#connection")).to_contain_text("The station has refused the password. What you see is from")
    page.get_by_role("button", name="Log in again").click()
    expect(page.locator("p").first).to_have_text("This page needs its password. Any user name will do.")


def test_the_alert_history_shows_episodes_filters_them_and_holds_still(make_site, open_page):
    site = make_site(SONDE, LEVEL, LOW_LEVEL)
    alerts, first_ms = site.station.alerts, now_ms() - DAY_MS

    def episode(number):
        site.writer.take(first_ms + number * HOUR_MS, level=27.0 + number / 100)
        alerts.acknowledge("low_level")
        site.writer.take(first_ms + number * HOUR_MS + 30 * MINUTE_MS, level=28.0)

    alerts.fire("system.disk_low", "The disk is nearly full.", severity="critical")
    for number in range(18):
        episode(number)
    site.tell()
    page = open_page(site.port)
    entries = page.locator("#log li")
    expect(entries).to_have_count(5)
    time = r"\d{4}-\d\d-\d\d \d\d:\d\d"
    expect(entries.first).to_have_text(
        re.compile(f"Warninglow_levellasted 30 min.*27.17 m.*Started{time} Acknowledged{time} Ended{time} .*28 m")
    )
    page.get_by_role("button", name="Show more").click()
    expect(entries).to_have_count(19)
    expect(entries.last).to_contain_text("Disk nearly fullOpen for")

    read = entries.filter(has_text="27.05 m")
    read.scroll_into_view_if_needed()
    place = read.bounding_box()["y"]
    episode(18)
    site.tell()
    look_again(page)
    expect(entries).to_have_count(20)
    assert abs(read.bounding_box()["y"] - place) < 2

    page.get_by_label("Search alerts").press_sequentially("27.12")
    expect(entries).to_have_text([re.compile("27.12 m.*Ended")])
    page.get_by_label("Kind of alert").select_option("Still open")
    expect(page.locator("#log")).to_contain_text("No alert matches.")
    page.get_by_label("Search alerts").clear()
    expect(entries).to_have_text([re.compile("The disk is nearly full")])
