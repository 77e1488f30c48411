"""A model trained in the office, installed, and run by the daemon."""

import csv
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from station_agent.config.load import load_config
from station_agent.files.table import ReadOptions
from station_agent.forecasting.methods import METHODS
from station_agent.forecasting.replay import replay
from station_agent.jobs.calendar import DailyTime
from station_agent.models.manifest import Input
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, from_ms, to_ms
from station_training.export import write_bundle
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import fit_once, train, usable
from support.bundles import install, make_bundle
from support.programs import run
from support.springs import write_rows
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
    settings = Settings(target="level", until=today - timedelta(40))
    train(*load(folder / "days.csv", settings, ReadOptions()), "level").save(folder / "level.bundle")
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


def test_every_method_runs_in_a_daemon_that_has_no_onnxruntime(office, broker, make_agent, tmp_path):
    """The `curve` is one grey curve for the whole record, which loses to persistence. The level is a depth here."""
    folder, days = office
    chosen = {name: {"method": name, "hidden": 3} for name in METHODS if name != "auto"} | {
        "ahead": {"drivers": ()},
        "curve": {"method": "gm11", "recipe": "paper"},
        "monthly": {"method": "gm11", "period": "month"},
    }
    tables = "".join(f'[forecasts.{name}]\nmodel = "{name}"\n' for name in chosen)
    rule = f'[alerts.deep]\nforecast = "ahead"\nabove = {days[max(days)][0] + 0.2}\nwithin = "2d"\nprobability = 0.3'
    channels = CHANNELS.partition("[forecasts")[0].replace('unit = "m"', 'unit = "m"\nmeasures = "depth"')
    channels += '[channels.coming_rain]\nunit = "mm"\naggregate = "sum"\n'
    coming = {day: rain for day, (_, rain) in days.items()} | {max(days) + timedelta(ahead): 25.0 for ahead in (1, 2)}
    future = write_rows(tmp_path / "coming.csv", [("date", "coming_rain"), *coming.items()])
    listener, agent = broker.client("stations/#"), make_agent(channels, tables, rule, broker=broker)
    store_readings(agent, dict(list(days.items())[-45:]))
    agent.command("import", future)
    writer, models = Writer(agent.config), {}
    for name, choices in chosen.items():
        settings = Settings(target="level", horizon=2, until=max(days) - timedelta(39), **choices)
        series, settings = load(folder / "days.csv", settings, ReadOptions(), future if name == "ahead" else None)
        models[name], fit = fit_once(usable(series, settings), settings, name)
        write_bundle(tmp_path / "model.bundle", models[name].bundle, fit.samples)
        install(writer.station.registry, tmp_path / "model.bundle")
    writer.station.store.close()
    (tmp_path / "onnxruntime.py").write_text("raise ModuleNotFoundError(name='onnxruntime')")
    agent.start(env={"PYTHONPATH": str(tmp_path)})

    series, _ = load(folder / "days.csv", Settings(target="level"), ReadOptions())
    for name in chosen.keys() - {"ahead", "monthly"}:
        steps = listener.expect(f"forecasts/{name}", 90)["steps"]
        assert [step["value"] for step in steps] == pytest.approx(replay(models[name], series).value[0], abs=1e-4)
    assert listener.expect("forecasts/monthly", 90)["steps"][0]["target"] == str(
        datetime.now(ZONE).date().replace(day=1)
    )
    ahead = listener.expect("forecasts/ahead", 90)
    assert ahead["degraded"] == [] and ahead["thresholds"]["deep"]["probability"] > 0.5
    message = listener.expect("alerts/deep", state="firing")["message"]
    assert "forecast to go above" in message and "so the water is low" in message
    assert listener.expect("alerts/unskilled.curve", state="firing")["value"] < -0.1
    assert not listener.messages("alerts/unskilled.mlr")
    agent.stop()


def test_stale_input_is_said_and_a_model_that_fails_at_run_time_is_rolled_back(office, broker, make_agent):
    folder, days = office
    listener, agent = broker.client("stations/#"), make_agent(CHANNELS, broker=broker)
    store_readings(agent, dict(list(days.items())[-45:-5]))
    agent.command("models", "install", folder / "level.bundle")
    writer = Writer(agent.config)
    install(
        writer.station.registry,
        make_bundle(folder / "bad.bundle", name="level", details={"warm_up_from": "2026-01-01"}),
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
