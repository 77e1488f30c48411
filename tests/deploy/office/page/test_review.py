"""Review as a person does it: a browser, `serve`, a broker and a running station."""

import json
import os
import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from station_agent.times import DAY_MS, HOUR_MS, from_ms, now_ms, parse_zone, to_ms
from support.broker import needs_mosquitto
from support.office import store_levels, trusted
from support.page import look_again
from support.serving import Serve
from support.station import LEVEL, SONDE, TOPIC

ZONE = parse_zone("Asia/Shanghai")
LOW = '[alerts.low]\nchannel = "level"\nbelow = 20\n'
LAST_MONTH = (from_ms(now_ms(), ZONE).replace(day=1) - timedelta(days=1)).replace(
    day=10, hour=8, minute=0, second=0, microsecond=0
)
PASSWORD = "long enough"


def shot(page, name):
    if folder := os.environ.get("STATION_SCREENSHOTS"):
        page.wait_for_timeout(700)
        page.screenshot(path=f"{folder}/{name}.png", full_page=not page.locator("dialog").count())


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).first.click()


def answer(page, verb, **fields):
    for label, text in fields.items():
        page.locator("dialog").get_by_label(label).fill(text)
    press(page, verb, "dialog")
    expect(page.locator("dialog")).to_have_count(0)


def type_edit(page, kind, start, hours, amount=None):
    press(page, "Reject or correct")
    form = page.locator("form.edit")
    form.get_by_label("From").fill(f"{start:%Y-%m-%dT%H:%M}")
    form.get_by_label("Until").fill(f"{start + timedelta(hours=hours):%Y-%m-%dT%H:%M}")
    press(page, kind, "form.edit .segments")
    if amount:
        form.get_by_label("Add").fill(amount)
    form.get_by_label("Reason").fill("<b>cable</b> 滑动")


@pytest.fixture
def office(tmp_path, broker, make_agent):
    key, remote = trusted(tmp_path / "keys")
    agent = make_agent(SONDE, LEVEL, LOW, remote, broker=broker)
    store_levels(agent.database, 63, per_day=24)
    agent.start()
    (folder := tmp_path / "office").mkdir()
    (folder / "duty.password").write_text(PASSWORD)
    (folder / "office.toml").write_text('[editors.duty]\npassword_file = "duty.password"\n')
    with Serve(folder, broker, key, "--every", "1h") as serve:  # so whatever comes sooner was pulled for an edit
        serve.wait(lambda: (serve.query("s1", "SELECT count(*) FROM readings") or [[0]])[0][0] >= 63 * 24)
        yield agent, serve


@needs_mosquitto
@pytest.mark.parametrize("forgets", [False, True] if os.environ.get("STATION_SOAK") else [False])
def test_a_review_from_the_first_login_to_a_changed_month(office, broker, open_page, forgets):
    agent, serve = office
    page = open_page(serve.port, path="stations/s1/", timezone_id="America/Denver")
    sent, form = page.locator("#review .review-list").first.locator("li").first, page.locator("form.edit")

    press(page, "Reject or correct")
    page.get_by_label("Name").fill("duty")
    page.get_by_label("Password").fill("wrong")
    press(page, "Log in", "dialog")
    expect(page.locator("dialog")).to_contain_text("The name or the password is wrong.")
    shot(page, "login")
    answer(page, "Log in", Password=PASSWORD)

    press(page, f"Approve {LAST_MONTH:%Y-%m}")
    answer(page, f"Approve {LAST_MONTH:%Y-%m}")
    expect(page.locator("#approval .badge.good")).to_have_text("Approved")

    # Two of the seven days, by the mouse.
    page.locator("#history > .plot").scroll_into_view_if_needed()
    box = page.locator("#history > .plot .u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 2 / 7, box["y"] + 90)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 4 / 7, box["y"] + 90, steps=4)
    page.mouse.up()
    expect(form).to_contain_text(re.compile(r"Usable readings in this stretch: 4[789]\."))
    form.get_by_label("Reason").fill("ice")
    shot(page, "reject")
    press(page, "Reject level")
    expect(sent).to_contain_text("Readings of level in that time")
    expect(page.locator("#history > .key")).to_contain_text("Rejected")
    [(start_ms, stop_ms)] = agent.query("SELECT start, stop FROM maintenance")
    assert (now_ms() - start_ms, stop_ms - start_ms) == pytest.approx((5 * DAY_MS, 2 * DAY_MS), abs=HOUR_MS)
    press(page, "Undo")
    answer(page, "Undo", Reason="it was not ice")
    expect(page.locator("#history > .key")).not_to_contain_text("Rejected")
    expect(page.locator("#review")).to_contain_text(re.compile("Undone · duty · .* · it was not ice"))

    # While the station is away: one edit that waits, and one that is withdrawn.
    agent.stop()
    for waiting, amount in enumerate(("−0.25", "9"), 1):
        type_edit(page, "Drift", LAST_MONTH, 48, amount)
        expect(form).to_contain_text("This reaches into an approved month")
        shot(page, f"drift{waiting}")
        press(page, "Correct level")
        expect(page.get_by_text("Waiting: the station is offline")).to_have_count(waiting)
    press(page, "Withdraw")
    expect(page.locator("#review")).to_contain_text("Withdrawn")
    shot(page, "waiting")
    serve.kill()
    if forgets:
        broker.stop(forget=True)
        broker.start()
    serve.start()
    agent.start()
    serve.wait(lambda: serve.query("s1", "SELECT * FROM corrections"))
    start_ms = to_ms(LAST_MONTH)
    assert agent.query("SELECT start, stop, drift, note FROM corrections") == [
        (start_ms, start_ms + 2 * DAY_MS, -0.25, "<b>cable</b> 滑动")
    ]
    look_again(page)
    expect(page.locator("#approval")).to_contain_text("Changes since approval")
    press(page, "Log in to edit")
    answer(page, "Log in", Name="duty", Password=PASSWORD)
    type_edit(page, "Drift", LAST_MONTH, 48, "-0.25")
    press(page, "Correct level")
    expect(sent).to_contain_text("Correction 1 already does this")
    shot(page, "changed")

    broker.client().publish(TOPIC, json.dumps({"ts": now_ms(), "level": 19}))
    phone = open_page(serve.port, phone=True, ready="#review li")
    phone.locator("#language").click()
    expect(phone.locator("#review")).to_contain_text("修正 1 与此相同")
    expect(phone.locator("#reports")).to_contain_text("审核后有变动")
    shot(phone, "phone-overview")
    press(phone, "确认", "#open-alerts li:has-text('19 m')")
    answer(phone, "登录", 用户名="duty", 密码=PASSWORD)
    expect(phone.locator("#open-alerts")).to_contain_text("已确认")
    press(phone, "关闭", "#review")
    expect(phone.locator("#review")).to_be_hidden()

    phone.goto(f"{phone.url.partition('#')[0]}stations/s1/")
    press(phone, "剔除或修正")
    press(phone, "偏移")
    phone.locator("#history > .plot").scroll_into_view_if_needed()
    box, finger = phone.locator("#history > .plot .u-over").bounding_box(), phone.context.new_cdp_session(phone)
    for kind, shares in (("touchStart", [5]), ("touchMove", [4]), ("touchMove", [3]), ("touchEnd", [])):
        points = [{"x": box["x"] + box["width"] * share / 7, "y": box["y"] + 90} for share in shares]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(phone.locator("form.edit")).to_contain_text(re.compile("该时段内有 4[789] 个可用读数"))
    phone.get_by_label("加上").fill("０。１")
    phone.get_by_label("原因").fill("校准")
    shot(phone, "phone-offset")
    assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(phone, "修正level")
    expect(phone.locator("#history > .key")).to_contain_text("已修正")
    assert agent.query("SELECT shift FROM corrections WHERE note = '校准'") == [(0.1,)]
    press(phone, "撤回审核")
    answer(phone, "撤回审核", 原因="重新审核")
    expect(phone.locator("#approval .month .badge")).to_have_text("未审核")
    serve.stop()
