"""A real daemon with `language = "zh"` and many faults at once: its page, status, alerts, command line and log."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from station_agent.models.registry import Registry
from station_agent.remote.protocol import command_id
from station_agent.uplink import topics
from support.broker import Broker
from support.bundles import install, make_bundle
from support.modbus import ModbusServer
from support.page import fetch_json
from support.programs import run
from support.station import SONDE, TOPIC, Agent, write_config
from support.waiting import free_port, wait_until

TABLES = """
[web]
listen = "127.0.0.1:{port}"

[remote]
trusted_keys = ["deploy.pub"]

[sources.probe]
type = "modbus"
url = "{modbus}"
device_id = 7
every = "1s"
timeout = "100ms"
retries = 0

[channels.level]
source = "probe"
register = 0
type = "float32"
unit = "m"
label = "水位"

[sources.gateway]
type = "mqtt"
topic = "rain"
url = "{dead}"

[channels.rain]
source = "gateway"
unit = "mm"
label = "雨量"

[channels.nh3n]
source = "sonde"
field = "nh3n"
unit = "mg/L"
label = "氨氮"

[channels.tp]
source = "sonde"
field = "tp"
unit = "mg/L"
label = "总磷"

[sources.ctd]
type = "sdi12"
url = "./unplugged"

[channels.temp]
source = "ctd"
position = 1
unit = "degC"
label = "水温"

[sources.power]
type = "command"
run = ["./read-battery"]

[channels.battery]
source = "power"
unit = "V"
label = "电池"

[sources.lab]
type = "file"
path = "lab.csv"

[channels.fe]
source = "lab"
unit = "mg/L"
label = "铁"

[grading.quality]
standard = "gb3838"
water_body = "river"

[forecasts.level]
model = "level"

[forecasts.spring]
model = "spring"
"""


def english_in(text):
    """Two English words in a row, apart from commands and from words that are quoted as English."""
    return re.findall(r"[A-Za-z]{2,} [a-z]{2,}", re.sub(r"`[^`]*`|station-agent [a-z ]+|详情（英文）.*", "", text))


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("zh"), free_port()
    run("station-deploy", "keygen", "--out", folder)
    (folder / "lab.csv").write_text("time,zinc\n2026-05-01 08:00,1\n")
    with Broker(folder) as broker, ModbusServer({1: {0: [0, 0]}}) as modbus:
        words = {"port": port, "modbus": modbus.url, "dead": f"mqtt://127.0.0.1:{free_port()}"}
        mqtt = 'home_assistant = true\nstatus_every = "1s"\nreadings_every = "1s"'
        settings = {"broker": broker, "mqtt": mqtt, "station": 'language = "zh"\nname = "趵突泉"'}
        agent = Agent(write_config(folder, SONDE, TABLES.format(**words), **settings))
        registry = Registry(folder / "data" / "models")
        install(registry, make_bundle(folder / "spring.bundle"))
        registry.active_path("spring").write_bytes(b"spoilt")
        (folder / "data" / "remote").mkdir()
        change = {"alerts.low": {"channel": "gone", "below": 1}}
        (folder / "data" / "remote" / "overlay.json").write_text(json.dumps({"changes": change}))
        agent.port, agent.words, agent.office = port, words, broker.client("stations/#")
        try:
            agent.start().office.expect("/status", online=True)
            agent.office.publish(TOPIC, {"nh3n": 1.2})
            agent.office.expect("grades/quality", label="IV")
            agent.office.publish(TOPIC, b'{"nh3n": 1.2,')
            agent.office.publish(topics.command("s1", command_id(b"{}")), b"{}")
            agent.office.expect("alerts/job.spring", state="firing")
            agent.office.expect("alerts/silent.probe", 90, state="firing")
            wait_until(lambda: len(fetch_json(port, "/api/status")["problems"]) >= 11, what=lambda: agent.log)
            yield agent
            agent.stop()
        finally:
            agent.kill()


@pytest.mark.parametrize("phone", [False, True])
def test_the_page_names_each_fault_in_chinese(station, open_page, phone):
    page = open_page(station.port, phone=phone)
    dead_probe = f"{station.words['modbus']} 上的设备 7 在 100 毫秒内"
    expect(page.locator("#alerts")).to_contain_text(dead_probe)
    health = page.locator("#health")
    expect(health).to_contain_text(f"数据源 probe：读取保持寄存器 0 至 1 时，{dead_probe}")
    expect(health).to_contain_text(f"无法连接消息服务器 {station.words['dead']}：连接被拒绝。")
    expect(health).to_contain_text("[forecasts.level] 所需的模型“level”尚未安装。")
    assert english_in(page.locator("main").inner_text()) == []
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_what_it_publishes_is_chinese(station):
    office = station.office
    problems = fetch_json(station.port, "/api/status")["problems"]
    status = wait_until(lambda: [each for each in office.messages("/status") if each["problems"] == problems])[0]
    summary = "水质为 IV 类或更差，定类指标：氨氮 1.2 mg/L（以 N 计）。总磷尚无有效读数。"
    assert status["grades"] == {"quality": summary}
    assert office.messages("grades/quality")[-1]["summary"] == summary
    assert "不是可用的模型包：文件不完整" in office.expect("alerts/job.spring")["message"]
    texts = [*problems, *(alert["message"] for alert in status["open_alerts"])]
    assert [text for text in texts if english_in(text) or not re.search("[\u4e00-\u9fff]", text)] == []
    wait_until(
        lambda: office.messages("home_assistant")[-1]["entities"]["attention"]["attributes"]["problems"] == problems
    )


def test_the_command_line_doctor_and_log_stay_in_english(station):
    status = station.status()
    assert len(status["problems"]) >= 11
    assert all(problem.isascii() for problem in status["problems"])
    assert status["grades"]["quality"].startswith("Class IV or worse")
    assert "Source probe: Device 7" in station.log
    findings = station.command("doctor", expect=1).stdout
    assert "Source probe: Device 7" in findings
    assert f"No connection to {station.words['dead']}" in findings


def test_a_locked_database_is_told_in_chinese(station):
    with closing(sqlite3.connect(station.database, timeout=10)) as db:
        db.execute("BEGIN IMMEDIATE")
        alert = station.office.expect("system.unwritable", state="firing")
    assert alert["message"].startswith("数据库被其他程序占用（数据库被锁定）。")
    station.office.expect("system.unwritable", 90, state="resolved")
