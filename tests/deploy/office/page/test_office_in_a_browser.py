import re
from datetime import date, timedelta

from playwright.sync_api import expect

from station_agent.languages import Text
from station_agent.times import HOUR_MS, now_ms
from support.office_folder import alert_message, write_copy
from support.page import look_again
from support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)>"
TABLE, CHART = ".network tbody tr", "#compare[aria-busy=false]"


def ids(page):
    return page.locator(TABLE).evaluate_all("rows => rows.map(row => row.dataset.key)")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_monday_morning(folder, serve, open_page):
    write_copy(folder, "old", days=1, described=False)
    write_copy(folder, "well-003", days=1, name=MARKUP)
    office = serve(folder)
    office.rows()
    page = open_page(office.port, ready=TABLE)
    expect(page.locator("#visits .notice.good")).to_have_text("No station needs a visit.")

    office.change("well-002", online=False)
    alert = alert_message(office.folder.copy("river-001").config, "ammonia", now_ms(), message=MARKUP)
    office.network.hear("river-001", "alerts/ammonia", alert)
    office.duty.problem("disk", Text("The office's disk is full.", "中心磁盘已满。"))
    expect(page.locator("#open-alerts li")).to_contain_text(MARKUP)  # by itself, with no reload
    expect(page.locator("#visits li :is(a, p)")).to_have_text(["Well 002", "offline"])
    expect(page.locator("#problems")).to_have_text("The office's disk is full.")
    expect(page).to_have_title("(1) Network")
    assert ids(page)[:2] == ["well-002", "river-001"]
    expect(page.locator("[data-key=well-001] .level")).to_contain_text("Record too short: 1 of 5 years")
    expect(page.locator(".dot")).to_have_count(4)
    expect(page.locator(".unplaced")).to_have_text("Without a place (1):old")

    page.get_by_role("button", name="Station", exact=True).click()
    page.get_by_role("button", name="Station", exact=True).click()
    page.get_by_role("searchbox").press_sequentially("ＷELL 00")
    assert ids(page) == ["well-002", "well-001", "well-003"]
    page.reload()
    expect(page.locator(TABLE)).to_have_count(3)
    page.get_by_role("button", name="Need a visit").click()
    assert ids(page) == ["well-002"]
    expect(page.locator("#map .key")).to_contain_text("Filtered: 1 of 5")

    page.get_by_role("button", name="中文").click()
    expect(page.locator("#visits li p")).to_have_text("离线")
    page.locator(".dot").click()
    expect(page.locator("#copy")).to_contain_text("该站已离线")
    expect(page.locator("#history .summary")).to_contain_text("最深")
    expect(page.locator("main .good")).to_have_count(0)
    page.get_by_role("link", name="月报").click()
    expect(page.locator("#reports select").first).to_have_value("well-002")
    page.get_by_label("月份").select_option(index=0)
    with page.expect_download() as download:
        page.get_by_role("link", name="Excel").click()
    assert re.fullmatch(r"well-002_\d{4}-\d\d\.xlsx", download.value.suggested_filename)


def test_on_a_phone_nothing_stays_green_without_the_broker_or_the_service(folder, serve, open_page):
    write_copy(folder, "well-003", days=1, name="A" * 60)
    office = serve(folder)
    office.rows()
    page = open_page(office.port, phone=True, ready=TABLE)
    green = page.locator("main .good")
    expect(page.locator("td.grade .badge.good")).to_have_text("Meets class III")
    assert fits(page)

    office.network.set_connected(False)
    look_again(page)
    expect(page.locator("#problems .critical").first).to_contain_text("cannot be reached")
    expect(green).to_have_count(0)
    office.network.set_connected(True)
    look_again(page)
    expect(page.locator("td.grade .badge.good")).to_have_count(1)

    office.close()
    look_again(page)
    expect(page.locator("#connection")).to_contain_text("The office's service is not answering.")
    expect(green).to_have_count(0)
    expect(page).to_have_title("(?) Network")


def test_channels_of_several_stations_on_one_chart(folder, serve, open_page):
    tables = '[channels]\nlevel = {unit = "m", measures = "depth"}'
    write_copy(folder, "west", tables, days=6, every_ms=6 * HOUR_MS, zone="America/Denver",
               until_ms=now_ms() - 72 * HOUR_MS, values=lambda _, times: times * 0 + 3.25)  # fmt: skip
    office = serve(folder)
    office.rows()
    page = open_page(office.port, ready=TABLE)
    page.get_by_role("link", name="Compare").click()
    for count, (station, channel) in enumerate((("west", "level"), ("well-001", "level"), ("river-001", "nh3n")), 1):
        page.get_by_label("Station", exact=True).select_option(station)
        page.get_by_label("Channel", exact=True).select_option(channel)
        page.get_by_role("button", name="Add").click()
        expect(page.locator(".chips li")).to_have_count(count)
    page.get_by_role("button", name="7 d").click()
    expect(page.locator(".panels h3")).to_have_text([re.compile(r"\(m\) · A depth"), "Ammonia (mg/L)"])
    expect(page.locator("#compare .notice")).to_contain_text("West")
    expect(page.locator("#compare")).to_contain_text("Times are in Asia/Shanghai. A daily mean or total is of the")

    bookmark = open_page(office.port, page.url.partition("#")[2] + "&series=gone/level", path="compare", ready=CHART)
    expect(bookmark.locator("#compare")).to_contain_text("The office has no copy of a station 'gone'.")
    plot = bookmark.locator(".u-over").first
    width, tips = plot.bounding_box()["width"], bookmark.locator(".tip:visible")
    plot.hover(position={"x": 0.3 * width, "y": 100})
    expect(tips).to_contain_text(["West · level 3.25 m", "Ammonia"])
    plot.hover(position={"x": 0.9 * width, "y": 100})
    expect(tips.first).to_contain_text("West · level No data")
    bookmark.mouse.down()
    plot.hover(position={"x": 0.5 * width, "y": 100})
    bookmark.mouse.up()
    expect(bookmark).to_have_url(re.compile("from="))
    bookmark.go_back()
    bookmark.get_by_role("button", name="Remove gone/level").click()
    expect(bookmark.locator(".chips li")).to_have_count(3)

    day = str(date.today() - timedelta(5))
    bookmark.get_by_label("From").fill(day)
    bookmark.get_by_label("To", exact=True).fill(day)
    with bookmark.expect_download() as download:
        bookmark.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == f"stations_{day}_{day}.csv"
    assert len(download.value.path().read_text().splitlines()) == 1 + 4 + 96 + 96
    bookmark.get_by_role("button", name="Change").click()
    expect(bookmark.locator(".panels h3").first).to_contain_text("up is more water")
    bookmark.set_viewport_size({"width": 360, "height": 700})
    wait_until(lambda: fits(bookmark))  # the charts follow the window a frame later
