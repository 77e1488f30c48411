"""One real daemon with a past: its page in Chromium, its metrics, and its messages against the shipped schemas."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from playwright.sync_api import expect

from support.broker import Broker
from support.page import fetch, fetch_json, give_a_past, look_again, tables
from support.programs import run
from support.schemas import MESSAGES, schema
from support.station import TOPIC, Agent, write_config
from support.waiting import free_port, wait_until

SCHEMAS = Path(__file__).parents[3] / "docs" / "schemas"
NAME = "<img src=x onerror=alert(1)> 趵突泉 & </title>"
AMMONIA = "<b>NH3</b> {count} $&"
ODD = '<script>alert(1)</script> "a\\b" &#/?=+'
BLUE_PIXELS = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((red, at, all) => at % 4 === 0 && all[at + 2] > red + 100).length"""
SCHEMA_OF_TOPIC = {
    r"stations/s1/alerts/.+": "alert",
    r"stations/s1/grades/.+": "grade",
    r"stations/s1/forecasts/.+": "forecast",
    r"stations/s1/(status|readings|remote)": r"\1",
    r"stations/s1/outcomes/.+": "outcome",
    r"stations/s1/home_assistant": "home-assistant-states",
    r"homeassistant/.+/config": "home-assistant-discovery",
}


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    run("station-deploy", "keygen", "--out", folder)
    extra = f"[remote]\ntrusted_keys = ['deploy.pub']\n[channels.'{ODD}']\nunit = '<u>m</u>'\nmeasures = 'depth'"
    with Broker(folder) as broker:
        mqtt = 'home_assistant = true\nreadings_every = "1s"'
        settings = {"broker": broker, "mqtt": mqtt, "station": f"name = '{NAME}'"}
        agent = Agent(write_config(folder, *tables(port, {"nh3n": AMMONIA}), extra, **settings))
        agent.port, agent.broker, agent.office = port, broker, broker.client("stations/#", "homeassistant/#")
        message = give_a_past(agent, days=400)
        try:
            agent.start().office.expect("/status", online=True)
            agent.office.publish(TOPIC, message)
            agent.office.expect("alerts/ammonia", state="firing")
            agent.office.expect("forecasts/level", stale=False)
            wait_until(lambda: fetch_json(port, "/api/status")["open_alerts"])
            yield agent
            agent.stop()
        finally:
            agent.kill()


@pytest.fixture
def visit(station, open_page):
    return partial(open_page, station.port)


def test_at_a_glance_with_markup_in_the_names(visit):
    page = visit()
    expect(page.locator("h1")).to_have_text(NAME)
    assert page.title().endswith(f") {NAME}")
    expect(page.locator("#alerts")).to_contain_text(f"Warning {AMMONIA} is 1.2")
    expect(page.locator("#log")).to_contain_text(AMMONIA)
    expect(page.locator(".tile", has_text=AMMONIA)).to_contain_text(re.compile(r"1\.2\d mg/L.*Past limit"))
    expect(page.locator(".tile", has_text="phosphorus")).to_contain_text(re.compile(r"<0\.01 mg/LValid · 1\d min ago"))
    expect(page.locator(".grade")).to_contain_text(re.compile("Class IV.*Decided by ammonia nitrogen"))
    expect(page.locator(".forecast")).to_contain_text(
        re.compile(r"Chance below 27\.4 m by \d{4}-\d\d-\d\d[<>]?\d+%.*Running skill−?0\.\d")
    )
    expect(page.locator(".forecast canvas")).to_be_visible()
    expect(page.locator(".forecast .key")).to_contain_text("Warning line")
    expect(page.locator("#health")).to_contain_text("Connected")

    page.locator(".tile", has_text=ODD).click()
    expect(page.locator("#history select")).to_have_value(ODD)
    expect(page.locator("#history")).to_contain_text("No readings in this period")
    assert page.locator("main :is(script, img, u), h1 *, .label *").count() == 0


def test_history_shows_its_marks_zooms_and_downloads(visit, station):
    page = visit("channel=level&last=7d")
    key, plot = page.locator("#history .key li"), page.locator("#history .u-over")
    expect(key).to_contain_text(["Missing", "Suspect", "Failed", "Manual dip", "Maintenance", "No data"])
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()

    def point_at(hours_ago):
        page.mouse.move(box["x"] + box["width"] * (1 - hours_ago / 168), box["y"] + 100, steps=2)

    for hours_ago, text in {102: "No data", 50: "Cleaned the <i>sonde</i>", 47: "Staff gauge"}.items():
        point_at(hours_ago)
        expect(page.locator("#history .tip")).to_contain_text(text)

    point_at(90)
    page.mouse.down()
    point_at(70)
    page.mouse.up()
    expect(key).to_have_text(["Readings", "Suspect"])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    lines = download.value.path().read_text(encoding="utf-8-sig").splitlines()
    expect(page.locator("#history .summary dd").last).to_have_text(str(len(lines) - 1))

    page.go_back()
    expect(page.locator("#history [aria-pressed=true]")).to_have_text("7 d")
    page.get_by_role("button", name="All", exact=True).click()
    (highest,) = station.query("SELECT max(value) FROM readings WHERE channel = 'level'")[0]
    expect(page.locator("#history .summary")).to_contain_text(f"Highest{highest:.3f} m")


def test_a_phone_in_the_dark_in_chinese_and_another_zone(visit):
    page = visit(width=360, color_scheme="dark", timezone_id="America/Denver", has_touch=True)
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 21, 28)")
    expect(page.locator("#subtitle")).to_contain_text("UTC+08:00")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="中文").tap()
    page.locator("#theme").tap()
    page.reload()
    expect(page.locator(".grade")).to_contain_text(re.compile("IV 类.*定类指标：氨氮"))
    expect(page.locator("body")).to_have_css("background-color", "rgb(242, 245, 248)")
    page.locator("#history .u-over").tap()
    expect(page.locator("#history .tip")).to_contain_text(" m")

    page.get_by_label("开始日期").fill("2020-03-01")
    page.get_by_label("结束日期").fill("2020-03-01")
    expect(page).to_have_url(re.compile("from=2020-03-01&until=2020-03-02"))


def test_a_lost_connection_is_said_and_mended(visit):
    page = visit()
    page.context.set_offline(True)
    look_again(page)
    expect(page.locator("#connection")).to_contain_text("not answering. What you see is from")
    page.context.set_offline(False)
    look_again(page)
    expect(page.locator("#connection")).to_be_empty()


def test_metrics(station):
    lines = fetch(station.port, "/metrics").body.decode().splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    label = r'[a-z]+="(?:[^"\\]|\\["\\n])*"'
    assert all(re.fullmatch(rf"station_[a-z_]+(\{{{label}(,{label})*\}})?", name) for name in samples)
    samples = {name: float(value) for name, value in samples.items()}
    assert samples['station_reading{channel="level",unit="m"}'] == station.values("level")[-1]
    assert samples['station_alert_firing{rule="ammonia",severity="warning"}'] == 1
    assert samples['station_alert_firing{rule="low_level",severity="warning"}'] == 0
    assert samples['station_grade_class{grade="quality"}'] == 4
    assert samples[r'station_channel_stale{channel="<script>alert(1)</script> \"a\\b\" &#/?=+"}'] == 0
    lower, upper = (samples[f'station_forecast_{end}{{forecast="level",horizon="7"}}'] for end in ("lower", "upper"))
    assert lower < upper


def shipped(name):
    return json.loads((SCHEMAS / f"{name}.schema.json").read_text(encoding="utf-8"))


def test_the_shipped_schemas_are_those_of_the_code():
    assert {path.name for path in SCHEMAS.glob("*.json")} == {f"{name}.schema.json" for name in MESSAGES}
    for name in MESSAGES:
        Draft202012Validator.check_schema(shipped(name))
        assert shipped(name) == schema(name), "run: python tests/support/schemas.py docs/schemas"


def test_every_real_message_fits_its_schema(station):
    signed = ("--broker", station.broker.url, "--station", "s1", "--key", station.config.with_name("deploy.key"))
    run("station-deploy", "ack", "ammonia", *signed)
    for ending in ("/remote", "/readings", "/home_assistant"):
        station.office.expect(ending)
    found = {
        "api-station": [fetch_json(station.port, "/api/station")],
        "api-episode": fetch_json(station.port, "/api/episodes"),
        "api-history": [fetch_json(station.port, "/api/history", channel="level", last="7d")],
    }
    for message in list(station.office.received):
        (name,) = (
            fit.expand(to) for topic, to in SCHEMA_OF_TOPIC.items() if (fit := re.fullmatch(topic, message.topic))
        )
        found.setdefault(name, []).append(json.loads(message.payload))
    assert found.keys() == MESSAGES.keys()
    for name, messages in found.items():
        strict = shipped(name)
        for part in (strict, *strict.get("$defs", {}).values()):
            part["additionalProperties"] = False  # users' validators allow fields to come; this one does not
        for message in messages[-2:] if name == "readings" else messages:
            Draft202012Validator(strict).validate(message)


@pytest.fixture
def add_settings(station):
    """Takes a line for each table, and reloads. The settings are taken out again afterwards."""
    original = station.config.read_text(encoding="utf-8")

    def reload_with(lines):
        text, reloads = original, station.log.count("read again")
        for table, line in lines.items():
            text = text.replace(f"[{table}]", f"[{table}]\n{line}")
        station.config.write_text(text, encoding="utf-8")
        station.reload()
        wait_until(lambda: station.log.count("read again") > reloads)

    yield reload_with
    reload_with({})


def test_a_reload_brings_a_password_the_stations_language_and_a_depth(add_settings, visit, station):
    station.config.with_name("secret").write_text("趵突泉 spring\n", encoding="utf-8")
    add_settings(
        {"station": "language = 'zh'", "web": "password_file = 'secret'", "channels.level": "measures = 'depth'"}
    )
    assert fetch(station.port, "/").status == 401
    page = visit(http_credentials={"username": "", "password": "趵突泉 spring"})
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(page.locator("#health h2")).to_have_text("站点状态")
    expect(page.locator(".forecast .key")).to_contain_text("纵轴向下")
    expect(page.locator(".forecast canvas")).to_be_visible()
    assert page.locator(".forecast canvas").evaluate(BLUE_PIXELS) > 2000
