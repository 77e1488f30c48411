"""Alerts, tiles, the grade and the forecast in Chromium, and that /metrics and /healthz say the same."""

import re
from datetime import date, timedelta
from pathlib import Path
from statistics import NormalDist

import msgspec
import pytest
from playwright.sync_api import expect

from station_agent.alerts import builtin
from station_agent.forecasting.message import (
    PROBABILITIES,
    Forecast,
    ForecastStep,
    Skill,
    Threshold,
    ValidatedSkill,
    crossing,
)
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.records import MARKS
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms, now_ms
from station_agent.web import assets
from support.bundles import install, make_bundle
from support.page import fetch, look_again
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import free_port, wait_until

WATER = """
[channels.tp]
source = "sonde"
field = "tp"
unit = "mg/L"
label = "总磷"
[channels.nh3n]
source = "sonde"
field = "nh3n"
unit = "mg/L"
label = "氨氮"
[grading.quality]
standard = "gb3838"
water_body = "river"
every = "1s"
[alerts.poor]
grade = "quality"
worse_than = "III"
[alerts.surge]
channel = "level"
rises = 0.5
within = "1h"
severity = "critical"
"""
WELL = """
[channels.depth]
unit = "m"
measures = "depth"
[forecasts.well]
model = "well"
[alerts.soon]
forecast = "well"
above = 8.61
within = "3d"
[alerts.this_week]
forecast = "well"
above = 8.6
within = "7d"
probability = 0.25
[alerts.dry]
forecast = "well"
above = 30
"""


def metrics(port):
    lines = fetch(port, "/metrics").body.decode().splitlines()
    return {
        name.removeprefix("station_"): float(value) for name, value in (n.rsplit(" ", 1) for n in lines if n[0] != "#")
    }


def test_a_tick_is_given_only_to_water_that_is_known_to_be_good_now(make_agent, broker, open_page):
    port = free_port()
    agent = make_agent(f'[web]\nlisten = "127.0.0.1:{port}"', SONDE, LEVEL, WATER, broker=broker)
    office = broker.client("stations/#")
    agent.start()
    office.expect("/status", online=True)

    def send(verdict, **values):
        office.publish(TOPIC, {"ts": now_ms(), "level": 28.0, "tp": 0.12, "nh3n": 0.2} | values)
        wait_until(lambda: verdict.items() <= metrics(port).items())

    send({'grade_meets{grade="quality"}': 1, "needs_attention": 0})
    page = open_page(port)
    verdict, tiles = page.locator(".verdict"), page.locator(".tile")
    expect(verdict).to_have_text("Class III Meets class III")
    expect(page.locator("#alerts .notice.good")).to_be_visible()
    assert fetch(port, "/healthz?strict").body == b"ok\n"

    send({'grade_meets{grade="quality"}': 0, 'grade_complete{grade="quality"}': 0, "needs_attention": 1}, tp=">0.15")
    look_again(page)
    expect(verdict).to_have_text("Class III or worseNot certain")
    expect(page.locator(".grade")).to_contain_text(re.compile("Only a bound is known for total phos.*Worse than V"))
    expect(page.locator(":is(#alerts, .tile, .grade) .good")).to_have_count(0)
    assert [(each.status, each.body) for each in (fetch(port, "/healthz"), fetch(port, "/healthz?strict"))] == [
        (200, b"attention\n"),
        (503, b"attention\n"),
    ]

    send({"alerts_open": 2}, level=28.7, nh3n=1.0004)
    look_again(page)
    expect(tiles).to_have_text(
        [re.compile("28.7 mRising fast"), re.compile("0.12 mg/LValid"), re.compile("Poor class")]
    )
    expect(tiles.last).to_contain_text("1.0004 mg/L")
    expect(page.locator(".grade tbody")).to_contain_text("1.0004 mg/L as NIV")

    page.get_by_role("button", name="中文").click()
    expect(tiles.first).to_contain_text("上升过快读数有效")
    own_words = " ".join(page.locator(":is(header, .tile, .grade, #history, .rows, .steps dt)").all_inner_texts())
    names = {"English", "UTC", "level", "quality", "CSV", "MQTT", "III"}
    assert set(re.findall("[A-Za-z]{3,}", own_words)) <= names

    send({'grade_meets{grade="quality"}': 1}, level=28.7)
    page.get_by_role("button", name="English").click()
    look_again(page)
    expect(verdict).to_contain_text("Meets")
    agent.stop()
    look_again(page)
    expect(verdict).to_have_text("Class III or worseOut of date")
    expect(tiles).to_have_text([re.compile(r"\d s ago$")] * 3)
    expect(page.locator("main .good")).to_have_count(0)


def publish_forecast(site, period="day", enough=False, **changes):
    """A depth that grows by 4 cm a step from 8.4 m, with the chances that the daemon would add."""
    station = site.station
    issued = ordinal(from_ms(now_ms(), station.zone).date(), period) - 1

    def step(ahead):
        quantiles = [NormalDist(8.4 + 0.04011 * ahead, 0.035 * ahead**0.5).inv_cdf(each) for each in PROBABILITIES]
        target, (lower, value, upper) = str(first_day(issued + ahead, period)), quantiles[1::3]
        return ForecastStep(horizon=ahead, target=target, value=value, lower=lower, upper=upper, quantiles=quantiles)

    forecast = Forecast(
        issued=str(first_day(issued, period)),
        model="well",
        version=station.registry.active("well").version,
        target="depth",
        unit="m",
        period=period,
        level=8.4,
        steps=[step(ahead) for ahead in range(1, 8)],
        skill=Skill(
            value=1.0 if not enough else 0.52, count=1, coverage=1, worse_than_persistence=False, enough=enough
        ),
        validated_skill=ValidatedSkill(value=0.41, count=200, coverage=0.9),
    )
    for name, rule in station.config.alerts.items():
        if not rule.forecast:
            continue
        days = rule.within and rule.within.ms / DAY_MS
        outlook = crossing(forecast, above=rule.above, within_days=days, likely=rule.probability or 0.5)
        forecast.thresholds[name] = Threshold(below=None, above=rule.above, **msgspec.structs.asdict(outlook))
    station.publish("forecasts/well", msgspec.json.encode(msgspec.structs.replace(forecast, **changes)))
    site.tell()
    return date.fromisoformat(forecast.issued)


def test_a_forecast_dates_its_chances_and_goes_with_its_model(make_site, open_page, tmp_path):
    site = make_site(WELL)
    site.store("depth", [(now_ms() - hours * HOUR_MS, round(8.4 - hours / 2000, 2)) for hours in range(300, 0, -3)])
    install(site.station.registry, make_bundle(tmp_path / "well.bundle", inputs=["depth"]))
    issued = publish_forecast(site)
    page = open_page(site.port)
    card = page.locator(".forecast")
    day = [str(issued + timedelta(days)) for days in range(8)]
    expect(card.locator(".summary > div")).to_have_text(
        [
            f"{day[1]} · daily mean8.44 m8.38 – 8.50",
            f"The water, by {day[7]}Fallingdepth 8.40 to 8.68 m",
            f"Chance deeper than 8.61 m by {day[3]}7%expected past it later: {day[6]}",
            re.compile(rf"Chance deeper than 8.6 m by {day[7]}85%30% by {day[4]}likely by {day[5]}"),
            f"Chance deeper than 30 m by {day[7]}<1%",
            "Validated skill0.41beats “tomorrow equals today”",
        ]
    )
    expect(card.locator(".key")).to_contain_text("Warning line at 30 m, far below the chart")
    assert 'forecast_skill{forecast="well"}' not in metrics(site.port)

    publish_forecast(site, "month", enough=True)
    look_again(page)
    expect(card).to_contain_text(re.compile(r"\d{4}-\d\d · monthly mean.*Running skill0.52beats “next month equals"))
    assert metrics(site.port)['forecast_value{forecast="well",horizon="1"}'] == pytest.approx(8.44011)

    def withdrawn(reason):
        site.tell()
        look_again(page)
        expect(card).to_contain_text(reason)
        expect(card.locator("canvas, .summary")).to_have_count(0)
        found = metrics(site.port)
        assert found['forecast_stale{forecast="well"}'] == found['alert_blind{rule="soon"}'] == 1
        assert not any(name.startswith("forecast_value") for name in found)

    publish_forecast(site, issued=str(issued - timedelta(5)))
    withdrawn("the last one is out of date")
    install(site.station.registry, make_bundle(tmp_path / "well.bundle", inputs=["depth"], seed=1))
    withdrawn("its model has changed")
    site.station.config.models_folder.rename(tmp_path / "gone")
    withdrawn("its model is not installed")


def test_many_channels_and_alerts_leave_the_grade_near_the_top_of_a_phone(make_site, open_page):
    channels = [f'[channels.c{number}]\nsource = "sonde"\nfield = "c{number}"' for number in range(40)]
    rules = [f'[alerts.high{number}]\nchannel = "c{number}"\nabove = 1' for number in range(30, 40)]
    site = make_site(SONDE, LEVEL, WATER, *channels, *rules)
    site.writer.take(now_ms(), **{f"c{number}": 2.0 for number in range(40)})
    site.tell()
    page = open_page(site.port, phone=True)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    tiles = page.locator(".tile")
    expect(tiles).to_have_text([re.compile("Past limit")] * 6)
    assert page.locator(".grade").bounding_box()["y"] < 800
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.get_by_role("button", name="Show all 10 open alerts").tap()
    expect(page.locator("#alerts .notice")).to_have_count(10)
    page.get_by_role("button", name="Show all 43 channels").tap()
    expect(tiles).to_have_count(43)
    assert not any("history" in url for url in asked), "a tile costs no request of its own"
    tiles.last.tap()
    expect(page.locator("#history select")).to_have_value("c39")


def test_values_have_the_sensors_decimals_and_keep_to_their_side_of_a_limit(make_site, open_page):
    site = make_site(SONDE, LEVEL, LOW_LEVEL)
    levels = [(now_ms() - count * 20 * MINUTE_MS, 28 + count % 7 / 100) for count in range(60, 0, -1)]
    site.store("level", [*levels, (now_ms(), 28.10011)], rolled_up=True)
    page = open_page(site.port)
    expect(page.locator(".tile .figure")).to_have_text("28.10 m")
    site.store("level", [(now_ms(), 27.59996)])
    look_again(page)
    expect(page.locator(".tile .figure")).to_have_text("27.59996 m")

    written = page.evaluate("""async () => {
        const { Quantity, chance } = await import("./static/numbers.js");
        const { spread } = await import("./static/pen.js");
        const [tenths, unknown] = [new Quantity("", 1, [0.2, 14.3]), new Quantity("")];
        return [
            [14.2371, 14.2996, 14.3, -0.01, 0.20000000298].map((value) => tenths.rounded(value)),
            [7.199999809, 27.47011, 0.000123456, 123456.78, 0, 1200].map((value) => unknown.reading(value)),
            [chance(0.497), chance(0.297, 0.3), chance(0.304, 0.3), chance(0.999)],
            [spread([100, 102], 15, 0, 200), spread([0, 1, 100, 200], 10, 0, 200)],
        ];
    }""")
    assert written == [
        ["14.2", "14.2996", "14.3", "0.0", "0.2"],
        ["7.2", "27.47", "0.0001235", "123456.8", "0", "1200"],
        ["49.7%", "29.7%", "30%", ">99%"],
        [[93.5, 108.5], [5, 15, 100, 195]],
    ]


def test_every_mark_and_alert_of_the_agent_has_its_words():
    words = Path(assets.__file__).with_name("static").joinpath("words.js").read_text(encoding="utf-8")
    keys = set(re.findall(r'^  "?([^\s"]+)"?: \[', words, re.MULTILINE))
    alerts = {
        f"alert.{name.rstrip('.')}" for key, name in vars(builtin).items() if key.isupper() and isinstance(name, str)
    }
    assert {*MARKS.values(), *alerts} <= keys
