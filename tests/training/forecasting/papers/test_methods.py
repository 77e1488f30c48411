"""Each of the papers' models, from training through a saved bundle to the station's replay."""

from datetime import date

import numpy as np
import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.forecasting.known import climate_of, know
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import PeriodSeries
from station_agent.models.bundle import self_test
from station_agent.models.manifest import Input
from station_training.forecasting.methods import trainer
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from support.papers import well

METHODS = ["bp", "ga-bp", "mlr", "gm11", "markov-gm11"]
ROWS = {"day": 400, "month": 160, "year": 40}


def split(series):
    return series.dates()[len(series) * 3 // 4]


def trained_on(series, **chosen):
    return train(series, Settings(**{"target": "level", "horizon": 2, "until": split(series)} | chosen), "well")


def fitted(series, **chosen):
    settings = Settings(**{"target": "level", "horizon": 1} | chosen)
    method = trainer(settings.method)
    foreseen = method.foreseen(settings, series)
    inputs = [Input(name=name) for name in series.names]
    return method.fit(know(series, inputs, climate_of(series), settings.horizon, foreseen), settings)


def skill(series, **chosen):
    return replay(trained_on(series, **chosen).model, series, split(series)).scores()[0].skill


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("period", ROWS)
@pytest.mark.parametrize("method", METHODS)
def test_runs_from_its_bundle_around_zero_and_never_looks_ahead(method, period, recipe, tmp_path):
    series = well(period, ROWS[period])
    series.values[[5, 6, -4], 0] = series.values[9, 1] = np.nan
    trained = trained_on(series, method=method, recipe=recipe, hidden=3)
    trained.save(tmp_path / "well.bundle")
    self_test(tmp_path / "well.bundle")
    model = load_model(tmp_path / "well.bundle")

    forecasts = replay(model, series, split(series))

    assert np.abs(forecasts.value).max() < 2
    assert forecasts.value == pytest.approx(replay(trained.model, series, split(series)).value, abs=1e-4)
    assert bool(model.details.foreseen) == (recipe == "paper" and "gm11" not in method)
    changed = series.values.copy()
    changed[-3:, [name not in model.details.foreseen for name in series.names]] += 50
    again = replay(model, structs.replace(series, values=changed), split(series))
    assert again.value[:-3].tolist() == forecasts.value[:-3].tolist()


@pytest.mark.parametrize("method", ["bp", "ga-bp"])
@pytest.mark.parametrize("each", ["gd", "momentum", "lm"])
def test_every_trainer_learns_the_wells_response_to_rain(method, each):
    assert skill(well(rows=1000), method=method, trainer=each, hidden=4, horizon=1) > 0.7


def test_grey_models_follow_a_drift_and_the_chain_adds_to_it():
    series = well(rows=1000)
    rng = np.random.default_rng(1)
    spells = np.repeat(rng.choice([-1.0, 1.0], 200), 5)
    series.values[:, 0] = np.cumsum(0.02 * spells + rng.normal(0, 0.002, 1000))
    assert 0.1 < skill(series, method="gm11") < skill(series, method="markov-gm11")


@pytest.mark.parametrize("method", METHODS)
def test_the_default_recipe_does_not_depend_on_the_datum(method):
    low, high = (skill(well("month", 160, datum), method=method, hidden=3) for datum in (-3.0, 1700.0))
    assert low == pytest.approx(high, abs=0.01)


def test_the_depth_recipe_recovers_the_equation_and_drops_what_does_not_matter():
    series = well("year", 60)
    series.values[1:, 1] = series.values[:-1, 1].copy()  # the rain of the year in which the level answers
    fit = fitted(series, method="mlr", recipe="paper")
    equation = {row[0]: row[1] for row in fit.tables[0].rows[1:]}
    assert equation == pytest.approx({"rain[t+1]": 0.01, "pumping[t+1]": -1e-4, "level[t]": 0.85}, rel=0.1)
    assert "evap[t+1]" in fit.notes[0]


def test_the_spring_recipe_is_the_papers_network():
    series = structs.replace(well(), names=("level", "rain", "recharge", "pumping"))
    series = structs.replace(
        series, names=(*series.names, "lake"), values=np.column_stack([series.values, np.arange(400) % 9])
    )
    fit = fitted(series, method="ga-bp", recipe="paper")
    assert fit.notes[0].startswith("A 6-11-1 sigmoid network")
    assert fit.notes[0].endswith("rain[t], rain[t-1], rain[t-2], recharge[t+1], pumping[t+1], lake[t+1].")
    assert len(fit.convergence["Genetic algorithm, best MAE"]) in (20, 21)


def test_the_depth_recipe_is_the_papers_network():
    fit = fitted(well("year", 30), method="ga-bp", recipe="paper")
    assert fit.notes[0].startswith("A 4-9-1 tanh network, trained by LM")
    assert len(fit.convergence["Genetic algorithm, best MAE"]) in (100, 101)


def test_the_hidden_size_search_keeps_the_best_of_ten():
    (search,) = fitted(well("month", 100), method="bp", recipe="paper", hidden=0).tables
    assert [row[0] for row in search.rows] == list(range(3, 13))
    assert min(search.rows, key=lambda row: row[1])[2] == "chosen"


def test_a_driver_known_ahead_is_used():
    series = well(rows=1000)
    assert skill(series, method="mlr", known=("pumping",)) > skill(series, method="mlr") + 0.05


def test_the_seed_repeats_a_run():
    series = well("month", 100)
    first, same, other = (fitted(series, method="ga-bp", hidden=3, seed=seed).convergence for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("method", ["gm11", "markov-gm11"])
def test_grey_models_need_only_four_values(method, recipe):
    series = well("year", 4, datum=5.0)
    model = train(series, Settings(target="level", method=method, recipe=recipe), "well").model
    assert replay(model, series).value == pytest.approx(5, abs=1.5)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_textbooks_grey_forecast_through_a_bundle(recipe):
    series = PeriodSeries("year", 2000, ("level",), np.array([[2.874], [3.278], [3.337], [3.390], [3.679]]))
    trained = train(series, Settings(target="level", method="gm11", recipe=recipe), "well")
    assert replay(trained.model, series).value[0, 0] == pytest.approx(3.750656, abs=1e-5)
    assert trained.fit.tables[0].rows[0][:2] == pytest.approx((-0.037204, 3.065363), abs=1e-6)


def test_too_little_data_says_how_much_is_needed():
    with pytest.raises(InputError, match="needs 15 years in a row"):
        train(well("year", 12), Settings(target="level", method="mlr", horizon=7), "well")


def test_the_spring_recipe_needs_a_driver():
    series = well()
    alone = structs.replace(series, names=("level",), values=series.values[:, :1])
    with pytest.raises(InputError, match="from its drivers alone"):
        train(alone, Settings(target="level", method="bp", recipe="paper", until=date(1981, 1, 1)), "well")
