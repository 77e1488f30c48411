"""The guides work when they are followed word for word."""

import csv
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from openpyxl import load_workbook

from station_agent.times import DAY_MS
from support import sondes
from support.broker import needs_mosquitto
from support.guides import Reader
from support.modbus import RtuBus, words
from support.springs import spring, write_rows
from support.station import Agent
from support.waiting import wait_until

pytestmark = needs_mosquitto


@pytest.fixture
def reader(broker, tmp_path):
    agent = Agent(tmp_path / "station.toml")
    with closing(Reader(agent, broker)) as reader:
        try:
            yield reader
            agent.stop()
        finally:
            agent.kill()


def table(path):
    with path.open() as stream:
        return list(csv.DictReader(stream))


def test_a_well_and_its_forecast(reader):
    today, days = datetime.now(ZoneInfo("Asia/Shanghai")).date(), 1900
    history = [
        (today - timedelta(days - row), level, rain, pumping)
        for row, (level, rain, _, pumping) in enumerate(spring(days).values.tolist())
    ]
    write_rows(reader.folder / "well.csv", [("date", "level", "rain", "pumping"), *history])
    plan = [(today + timedelta(day), 1400) for day in range(90)]
    write_rows(reader.folder / "plan.csv", [("date", "pumping"), *plan])
    port = reader.folder / "adapter"
    reader.here |= {"/dev/serial/by-id/usb-YOUR-ADAPTER": str(port), 'every = "5m"': 'every = "500ms"'}
    with RtuBus(port, {1: {2: words(7.25 * 9.80665 / 100)}}):
        reader.follow("well")
        reader.follow("forecast")

    assert reader.agent.values("level")[0] == pytest.approx(52.3 - 12.75, abs=1e-4)
    assert f'"issued":"{today - timedelta(1)}"' in reader.printed and '"stale":false' in reader.printed
    assert ",most," in reader.printed
    assert float(table(reader.folder / "planned.csv")[-1]["difference"]) == pytest.approx(-0.4, abs=0.15)


def test_a_river_station_its_detector_and_the_phone(reader, webhook):
    spill_ms = sondes.BEGIN_MS + 19 * DAY_MS  # the guide's 08:00 on 20 January, in Shanghai
    sondes.write(reader.folder / "sonde.csv", sondes.add(sondes.rows(28), spill_ms, 3), ("ec", "ph", "do"))
    reader.here["mailtos://user:password@example.org?to=duty@example.org"] = f"json://127.0.0.1:{webhook.server_port}/"
    webhook.up = True
    for guide in ("river", "phone", "spill"):
        reader.follow(guide)

    assert reader.agent.values("nh3n") == [0.21, 0.02, 1.7, 0.3]
    told = reader.agent.query("SELECT json_extract(message, '$.state') FROM alert_log WHERE rule = 'bad_water'")
    assert told == [("firing",), ("firing",), ("resolved",)]
    wait_until(lambda: any("test" in message.lower() for message in webhook.taken), what=lambda: webhook.taken)
    alarms = [row for row in table(reader.folder / "replay.csv") if row["alarm"] == "1"]
    assert any(row["time"].startswith("2026-01-20T") and row["kind"] == "water" for row in alarms)
    assert "water" in reader.agent.status()["models"]


def test_a_month_is_reviewed_and_reported(reader):
    hours = [datetime(2026, 5, 1, 0, 30) + timedelta(hours=hour) for hour in range(31 * 24)]
    rows = [(time, 4 if time.day in (10, 11) else 7.6, 8) for time in hours]
    write_rows(reader.folder / "logger.csv", [("time", "ph", "do"), *rows])
    reader.follow("river")
    reader.agent.command("import", reader.folder / "logger.csv")
    reader.follow("month")

    headings, *lines = load_workbook(reader.folder / "may.xlsx")["Summary"].values
    summary = {row["channel"]: row for row in (dict(zip(headings, line, strict=True)) for line in lines)}
    assert [summary["ph"][figure] for figure in ("valid", "min", "max")] == [29 * 24 + 1, 7.6, 7.6]  # one is the lab's
    assert summary["do"]["max"] == pytest.approx(8.3, abs=0.001)
    assert "Duty hydrologist" in (reader.folder / "may.html").read_text()
    assert len(table(reader.folder / "days.csv")) == 31
