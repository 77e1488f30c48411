import json
import shutil
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.models.archive import read_manifest
from station_agent.store.daily import read_daily
from station_agent.store.state import OWNER, Owner
from station_agent.store.store import Store
from station_agent.times import to_ms
from station_agent.weather import bulletin
from station_training.fleet import retrain_fleet
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from support.bundles import make_bundle
from support.programs import run
from support.station import write_config
from support.waiting import free_port, is_listening, wait_until

FIRST = date(2022, 1, 1)


def add_station(folder, station, days, *, changes_on=None):
    """A well that rain lifts. From day `changes_on`, a pump that used to do nothing draws it down."""
    rng, level = np.random.default_rng(3), 10.0
    shutil.copy(write_config(folder.parent / "empty").parent / "data" / "station.db", folder / f"{station}.db")
    with closing(Store(folder / f"{station}.db")) as store:
        store.put(OWNER, Owner(station, "Asia/Shanghai"))
        ids = store.register_channels({"level": ("m", "mean"), "rain": ("mm", "sum"), "pumping": ("m3/d", "mean")})
        for day in range(days):
            rain, pumping = rng.exponential(6) * (rng.random() < 0.3), rng.uniform(0, 100)
            time_ms = to_ms(datetime.combine(FIRST + timedelta(day), time(), ZoneInfo("Asia/Shanghai")))
            for name, value in (("level", level), ("rain", rain), ("pumping", pumping)):
                store.add(time_ms, ids[name], float(value), 1)
            drawn = 0.004 * (pumping - 50) if changes_on is not None and day >= changes_on else 0
            level = 10 + (level - 10) * 0.9 + 0.01 * rain - drawn + rng.normal(0, 0.01)
        store.commit()


@pytest.fixture(scope="module")
def pulled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet") / "pulled"
    folder.mkdir()
    add_station(folder, "changed.1", 900, changes_on=300)
    add_station(folder, "same", 360)
    add_station(folder, "young", 310)
    (folder / "broken.db").write_bytes(b"not a database" * 100)
    deployed = folder / "young.models" / "level.bundle"
    settings = Settings(target="level", method="mlr", horizon=2, until=FIRST + timedelta(300))
    train(*load(folder / "young.db", settings, ReadOptions()), "level").save(deployed)
    for station in ("changed.1", "same"):
        shutil.copytree(deployed.parent, folder / f"{station}.models")
    make_bundle(folder / "same.models" / "quality.bundle", kind="grader")
    return folder


def retrain(folder, out, *options):
    outcomes = json.loads(run("station-train", "fleet", folder, "--out", out, "--json", *options, expect=1).stdout)
    return {(each["station"], each["model"]): each for each in outcomes}


def test_only_winners_are_written_here_and_on_a_cluster(pulled, tmp_path):
    shutil.copytree(pulled / "same.models", tmp_path / "out" / "same")
    outcomes = retrain(pulled, tmp_path / "out", "--jobs", 2)
    assert {key: each["result"] for key, each in outcomes.items()} == {
        ("broken", None): "failed",
        ("changed.1", "level"): "retrained",
        ("same", "level"): "kept",
        ("same", "quality"): "kept",
        ("young", "level"): "kept",
    }
    (winner,) = (tmp_path / "out").glob("*/*.bundle")
    assert (tmp_path / "out" / "same" / "level.earlier").exists()
    manifest, outcome = read_manifest(winner), outcomes["changed.1", "level"]
    assert winner == tmp_path / "out" / "changed.1" / "level.bundle"
    assert (manifest.method, manifest.settings["horizon"]) == ("mlr", 2)
    assert manifest.trained_until == outcome["compared_from"] == str(FIRST + timedelta(720))
    assert "only 10 days" in outcomes["young", "level"]["reason"]

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    script = (
        "import sys; from distributed import LocalCluster\n"
        f"with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, scheduler_port={port},"
        " host='127.0.0.1', protocol='tcp', dashboard_address=None): sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port), 60)
        on_cluster = retrain(pulled, tmp_path / "cluster", "--scheduler", address)
    assert on_cluster["changed.1", "level"]["new_skill"] == outcome["new_skill"]
    assert (tmp_path / "cluster" / "changed.1" / "level.bundle").read_bytes() == winner.read_bytes()


def test_a_folder_without_databases_says_how_to_get_them(tmp_path):
    with pytest.raises(InputError, match="station-deploy pull"):
        next(retrain_fleet(tmp_path, tmp_path / "out", jobs=1, scheduler=None))


def test_a_model_that_takes_weather_forecasts_is_retrained_on_those_that_were_pulled(tmp_path):
    (folder := tmp_path / "pulled").mkdir()
    add_station(folder, "s", 700, changes_on=300)
    rain, zone = read_daily(folder / "s.db", ["rain"], "00:00")[0]["rain"], ZoneInfo("Asia/Shanghai")
    coming = {day: [rain.get(day + timedelta(ahead), 0.0) for ahead in (1, 2)] for day in rain}
    rows = [f"{day},{day + timedelta(at + 1)},{mm}" for day, own in coming.items() for at, mm in enumerate(own)]
    (tmp_path / "issued.csv").write_text("\n".join(["issued,date,rain (mm)", *rows]))
    settings = Settings(target="level", method="auto", horizon=2, until=FIRST + timedelta(300))
    series, settings = load(folder / "s.db", settings, ReadOptions(), tmp_path / "issued.csv")
    train(series, settings, "level").save(folder / "s.models" / "level.bundle")
    [outcome] = retrain_fleet(folder, tmp_path / "out", jobs=1, scheduler=None)
    assert outcome.result == "kept" and "none has been pulled" in outcome.reason

    (folder / "s.weather").mkdir()
    for day, totals in list(coming.items())[300:]:
        start_ms = to_ms(datetime.combine(day + timedelta(1), time(), zone))
        issued = bulletin.Bulletin(start_ms - 1000, start_ms, {"rain": [0.0, *np.repeat(totals, 24).tolist()]})
        issued.values["rain"][:] = [mm / 24 for mm in issued.values["rain"]]
        (folder / "s.weather" / f"{issued.issued_ms}.json").write_bytes(msgspec.json.encode(issued))
    [outcome] = retrain_fleet(folder, tmp_path / "out", jobs=1, scheduler=None)
    assert outcome.result == "retrained", outcome.reason
    assert outcome.reason, "under three years of record are worth a warning"
    retrained = load_model(tmp_path / "out" / "s" / "level.bundle", "numpy")
    assert retrained.details.expected.reach == {"rain": 2}
    carried = retrained.warm_up.forecasts["rain"].between(*[(FIRST + timedelta(400 + n)).toordinal() for n in (0, 1)])
    assert carried[0] == pytest.approx(coming[FIRST + timedelta(400)], abs=0.001)
