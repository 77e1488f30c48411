import csv
import io
import json
from datetime import date

import msgspec
import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import PeriodSeries
from station_agent.models.archive import read_manifest
from station_training.forecasting.data import load
from station_training.forecasting.importance import importance
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from support.programs import run
from support.springs import UNTIL, changed, day, fitted, spring, trained, write_rows, write_table

SERIES = spring()


def test_validation_is_by_rolling_origin_inside_the_training_period():
    result = trained()
    assert result.validation.dates()[-1] < UNTIL
    assert result.model.manifest.backtest["horizons"][0]["skill"] == result.validation.scores()[0].skill
    shares = importance(result.model)
    assert max(shares, key=shares.get) == "rain"


def test_validation_finds_no_skill_in_a_random_walk():
    walk = changed(SERIES, "level", slice(None), np.random.default_rng(3).normal(size=1000).cumsum())
    scores = train(walk, Settings(target="level", horizon=14), "walk").validation.scores()
    assert len(scores) == 14
    assert -0.05 < scores[0].skill < 0.02
    assert -0.15 < scores[-1].skill < 0.1


def test_rows_from_until_on_do_not_reach_the_bundle_and_the_seed_repeats(tmp_path):
    versions = []
    for days, seed in ((120, 0), (45, 0), (45, 1)):
        table = write_table(tmp_path / "well.csv", SERIES.until(day(days)))
        settings = Settings(target="level", until=day(45), seed=seed)
        versions.append(train(*load(table, settings, ReadOptions()), "level").save(tmp_path / "level.bundle").version)
    assert versions[0] == versions[1] != versions[2]


def test_ninety_days_without_drivers_are_enough_to_start():
    alone = PeriodSeries("day", SERIES.start, ("level",), SERIES.values[:, :1])
    model = train(alone, Settings(target="level", until=day(90), horizon=1), "level").model
    assert replay(model, alone, day(90)).scores()[0].skill > -0.05


def test_a_dropout_to_zero_is_not_learnt_from():
    told = []
    result = train(
        changed(SERIES, "level", [50, 51], 0), Settings(target="level", until=day(200), horizon=1), "level", told.append
    )
    assert "Left out 2 of the values of 'level' as glitches; the first is 0 on 2019-02-20." in told
    assert replay(result.model, SERIES, day(200)).scores()[0].skill > 0.7


@pytest.mark.parametrize("dries_up", [True, False])
def test_a_flow_stops_at_zero_but_a_level_does_not(dries_up):
    level = SERIES.values[:300, 0] - SERIES.values[:300, 0].min()
    series = changed(SERIES.until(day(300)), "level", slice(None), np.maximum(level - 0.4, 0) if dries_up else level)
    lowest = replay(fitted(series), series, day(0)).lower.min()
    assert lowest == 0 if dries_up else lowest < 0


def test_the_manifest_holds_enough_to_train_again(tmp_path):
    table = write_table(tmp_path / "well.csv", SERIES.until(day(100)))
    settings = Settings(target="level", until=day(60), method="mlr", horizon=2, drivers=("rain",), late={"rain": 1})
    before = train(*load(table, settings, ReadOptions()), "level").save(tmp_path / "level.bundle")
    again = msgspec.convert(read_manifest(tmp_path / "level.bundle").settings | {"until": None}, Settings)
    after = train(*load(table, again, ReadOptions()), "level").model
    assert (after.manifest.inputs, after.horizon, after.manifest.trained_until) == (before.inputs, 2, str(day(100)))


@pytest.mark.parametrize(
    ("series", "until", "message"),
    [
        (SERIES, day(20), "too little data: 'level' has 19 days .* needs 28"),
        (SERIES, date(2001, 1, 1), "too little data: 'level' has 0 days before 2001-01-01"),
        (changed(SERIES, "level", slice(None), 3), None, "'level' is constant at 3"),
    ],
)
def test_unusable_records_name_the_cause(series, until, message):
    with pytest.raises(InputError, match=message):
        train(series, Settings(target="level", until=until), "level")


def test_the_two_commands(tmp_path):
    table, bundle = write_table(tmp_path / "well.csv", SERIES.until(day(300))), tmp_path / "spring.bundle"
    options = ["--until", day(250), "--horizon", 3, "--unit", "m", "--late", "pumping=1d", "--day-starts", "8:00"]
    training = run("station-train", "forecast", table, "--target", "level", "--out", bundle, *options)
    assert "Skill against persistence" in training.stdout
    assert "[4/4]" in training.stderr
    manifest = read_manifest(bundle)
    assert (manifest.name, manifest.day_starts, manifest.trained_until) == ("spring", "08:00", str(day(250)))
    assert (manifest.inputs[0].unit, manifest.inputs[3].delay) == ("m", 1)

    replayed = run("station-agent", "forecast", table, "--model", bundle, "--from", day(250)).stdout.splitlines()
    assert (replayed[0], len(replayed)) == ("issued,horizon,target,value,lower,upper", 1 + 50 * 3)
    assert replayed[1].startswith(f"{day(250)},1,{day(251)},")
    latest = run("station-agent", "forecast", table, "--model", bundle, "--below", 99)
    assert latest.stdout.splitlines()[1:] == replayed[-3:]
    assert f"100%, first likely on {day(300)}" in latest.stderr

    plan = write_rows(tmp_path / "plan.csv", [["date", "pumping"], *([day(row), 3000] for row in range(300, 330))])
    scenario = run("station-agent", "forecast", table, "--model", bundle, "--scenario", plan)
    last = list(csv.DictReader(io.StringIO(scenario.stdout)))[-1]
    assert (last["target"], float(last["difference"]) < -0.5) == (str(day(329)), True)
    assert "outside the training data" in scenario.stderr

    refused = run("station-agent", "forecast", plan, "--model", bundle, expect=2)
    assert "plan.csv: there is no numeric column 'level'" in refused.stderr


def test_skill_on_real_series(shared_data):
    skills = []
    for name, start in json.loads((shared_data / "levels" / "splits.json").read_text()).items():
        settings = Settings(target="level", until=date.fromisoformat(start))
        series, settings = load(shared_data / "levels" / f"{name}.csv", settings, ReadOptions())
        first, *_, last = replay(train(series, settings, name).model, series, settings.until).scores()
        assert 0.87 <= first.coverage <= 0.93, name
        skills.append((first.skill, last.skill))
    assert np.min(skills) > 0
    assert (np.mean(skills, axis=0) > [0.47, 0.375]).all()
