"""A model trained in the office, installed, and run by the daemon."""

import csv
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from station_agent.config.load import load_config
from station_agent.jobs.calendar import DailyTime
from station_agent.models.manifest import Input
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms, to_ms
from support.bundles import make_bundle
from support.programs import run
from support.station import Writer

ZONE = ZoneInfo("Asia/Shanghai")
CHANNELS = """
[channels.level]
unit = "m"
[channels.rain]
unit = "mm"
aggregate = "sum"
[forecasts.level]
model = "level"
"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """A table of days up to yesterday, and a bundle trained on all but its last 40."""
    folder, rng = tmp_path_factory.mktemp("office"), np.random.default_rng(1)
    today, level, days = datetime.now(ZONE).date(), 28.0, {}
    rain = np.round(rng.exponential(8, 401) * (rng.random(401) < 0.3)) * 0.5
    for number in range(400):
        level = 27 + (level - 27) * 0.95 + 0.02 * rain[number] + rng.normal(0, 0.01)
        days[today - timedelta(400 - number)] = (round(level, 3), float(rain[number + 1]))
    (folder / "days.csv").write_text("date,level,rain\n" + "".join(f"{day},{a},{b}\n" for day, (a, b) in days.items()))
    options = ("--target", "level", "--out", "level.bundle", "--until", today - timedelta(40))
    run("station-train", "forecast", "days.csv", *options, cwd=folder)
    return folder, days


def store_readings(agent, days):
    """Four readings a day, whose mean and sum are the table's."""
    writer = Writer(agent.config)
    for day, (level, rain) in days.items():
        midnight_ms = to_ms(datetime.combine(day, time(), ZONE))
        for quarter, swing in enumerate((0.25, -0.25, 0.5, -0.5)):
            writer.take(midnight_ms + (6 * quarter + 3) * HOUR_MS, level=level + swing, rain=rain / 4)
    writer.station.store.close()


def test_the_daemon_gives_the_replay_s_numbers_and_alerts_on_them(office, broker, make_agent):
    folder, days = office
    last_level = list(days.values())[-1][0]
    rules = f"""
    [alerts.dry]
    forecast = "level"
    below = {last_level + 2}
    within = "3d"
    [alerts.flood]
    forecast = "level"
    above = {last_level + 2}
    probability = 0.3
    """
    listener, agent = broker.client("stations/#"), make_agent(CHANNELS, rules, broker=broker)
    store_readings(agent, dict(list(days.items())[-45:]))
    agent.start()
    assert "not installed" in listener.expect("/status")["problems"][0]
    agent.command("models", "install", folder / "level.bundle")
    forecast = listener.expect("forecasts/level", 60)

    replayed = run("station-agent", "forecast", "days.csv", "--model", "level.bundle", cwd=folder).stdout
    rows = list(csv.DictReader(io.StringIO(replayed)))
    assert (forecast["issued"], forecast["model"], forecast["unit"]) == (str(max(days)), "level", "m")
    assert [step["target"] for step in forecast["steps"]] == [row["target"] for row in rows]
    for key in ("value", "lower", "upper"):
        assert [step[key] for step in forecast["steps"]] == pytest.approx([float(row[key]) for row in rows], abs=1e-6)
    assert forecast["skill"]["count"] == 40 and forecast["skill"]["value"] > 0.5
    assert forecast["thresholds"]["dry"]["first_likely"] == rows[0]["target"]
    assert forecast["thresholds"]["flood"]["probability"] < 0.01
    assert "level is forecast to go below" in listener.expect("alerts/dry", state="firing")["message"]
    assert not listener.messages("alerts/flood")
    assert agent.status()["models"]["level"]["skill"] == forecast["skill"]["value"]

    broken = make_bundle(folder / "broken.bundle", name="level", details={"warm_up_from": "2026-01-01"})
    assert "level" in agent.command("models", "install", broken, expect=2).stderr
    assert [model["version"] for model in json.loads(agent.command("models", "--json").stdout)] == [forecast["version"]]
    agent.stop()


def test_stale_input_is_said_and_a_model_that_fails_at_run_time_is_rolled_back(office, broker, make_agent):
    folder, days = office
    listener, agent = broker.client("stations/#"), make_agent(CHANNELS, broker=broker)
    store_readings(agent, dict(list(days.items())[-45:-5]))
    agent.command("models", "install", folder / "level.bundle")
    writer = Writer(agent.config)
    writer.station.registry.install(
        make_bundle(folder / "bad.bundle", name="level", details={"warm_up_from": "2026-01-01"})
    )
    writer.station.store.close()

    agent.start()
    forecast = listener.expect("forecasts/level", 60)
    assert (forecast["stale"], forecast["steps"]) == (True, []) and "stale" in forecast["notes"][0]
    assert f"version {forecast['version']} is active again" in listener.expect("alerts/rolled_back.level")["message"]
    agent.stop()


@pytest.mark.parametrize(
    ("wanted", "why"),
    [
        (Input(name="level", unit="cm"), "in cm"),
        (Input(name="rain", aggregate="mean"), "sum"),
        ("flow", "no such channel"),
    ],
)
def test_a_model_that_does_not_fit_the_channels_is_refused(tmp_path, make_agent, wanted, why):
    agent = make_agent(CHANNELS)
    assert (
        why
        in agent.command("models", "install", make_bundle(tmp_path / "level.bundle", inputs=[wanted]), expect=2).stderr
    )
    assert not load_config(agent.config).models_folder.exists()


@pytest.mark.parametrize("first_day", [date(2026, 3, 27), date(2026, 10, 23)])
@pytest.mark.parametrize("at", [time(0, 0), time(1, 30), time(2, 30), time(23, 59)])
def test_a_daily_time_comes_once_a_day_when_the_clocks_change(first_day, at):
    zone = ZoneInfo("Europe/Berlin")
    schedule, start_ms = DailyTime(at, zone), to_ms(datetime.combine(first_day, time(12), UTC))
    times = sorted({schedule.last_ms(start_ms + step) for step in range(0, 4 * DAY_MS + 1, 10 * MINUTE_MS)})
    first = from_ms(times[0], zone).date()
    assert [from_ms(time_ms, zone).date() for time_ms in times] == [first + timedelta(day) for day in range(5)]
