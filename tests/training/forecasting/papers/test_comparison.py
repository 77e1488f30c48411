import json
import re
from datetime import date

import numpy as np
import pytest
from msgspec import structs
from typer.testing import CliRunner

from station_agent.errors import InputError
from station_agent.forecasting.replay import replay
from station_training.cli.compare import compare as command
from station_training.forecasting.papers.comparison import compare
from station_training.forecasting.papers.measures import measure
from station_training.forecasting.papers.significance import leads_clearly
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from support.papers import well
from support.springs import write_table

SIX = [f"{start} ({each})" for start in ("BP", "GA-BP") for each in ("GD", "GDM", "LM")]
FIVE = ["MLR", "GM(1,1)", "Markov-GM", "BP", "GA-BP"]


def compared(series, only=None, runs=1, jobs=1, **chosen):
    settings = Settings(**{"target": "level", "horizon": 1, "hidden": 3} | chosen)
    return compare(series, settings, only=only, runs=runs, jobs=jobs, progress=lambda *_: None)


def invoke(*arguments):
    return CliRunner().invoke(command, ["forecast", *map(str, arguments)], catch_exceptions=False)


def test_measures_by_hand():
    found = measure(np.array([2.0, 1, -4]), observed=np.array([1.0, 0, -2]), persistence=np.array([3.0, 2, 0]))
    assert (found.mse, found.mae, found.bias, found.skill) == pytest.approx((2, 4 / 3, 0, 0.5))
    assert (found.rmse, found.mape, found.nse) == pytest.approx((2**0.5, 100, 1 - 18 / 14))


def test_measures_that_a_still_level_leaves_undefined():
    found = measure(np.ones(3), observed=np.zeros(3), persistence=np.zeros(3))
    assert (found.rmse, found.mape, found.nse, found.skill) == (1, None, None, None)


def test_both_papers_as_json_with_thirty_years_to_train_and_ten_to_test(tmp_path):
    series = well("year", 40)
    table = write_table(tmp_path / "well.csv", series)

    done = invoke(table, "--target", "level", "--recipe", "paper", "--runs", 3, "--json")

    document = json.loads(done.stdout)
    assert (document["test_from"], document["observed"]) == ("2010-01-01", series.values[30:, 0].tolist())
    models = {model["name"]: model for model in document["models"]}
    assert list(models) == ["persistence", "auto", *SIX, *FIVE]
    assert models["persistence"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.diff(series.values[29:, 0]) ** 2)))
    forecasts = [name for name, model in models.items() if model["kind"] == "forecast"]
    assert forecasts == ["persistence", "auto", "GM(1,1)", "Markov-GM"]
    assert models["BP (LM)"]["scenario"] == ["evap", "pumping"]
    assert models["BP"]["scenario"] == ["rain", "evap", "pumping"]
    errors = sorted(run["rmse"] for run in models["GA-BP (GD)"]["runs"])
    assert errors[0] < errors[1] == models["GA-BP (GD)"]["rmse"] < errors[2]
    assert models["BP (LM)"]["iterations"] < models["BP (GD)"]["iterations"]
    assert "run 3 of 3" in done.stderr
    assert "MAPE says little" in done.stderr


def test_the_table_and_the_page_show_every_model_and_keep_names_as_text(tmp_path):
    series = structs.replace(well("year", 40), names=("level", "rain", "<b>$x$", "pumping"))
    table, page = write_table(tmp_path / "well.csv", series), tmp_path / "methods.html"

    done = invoke(table, "--target", "level", "--recipe", "paper", "--only", "depth", "--runs", 2, "--report", page)

    rows = [line.split()[0] for line in done.stdout.splitlines() if re.search(r" (forecast|scenario)  ", line)]
    assert rows == ["persistence", "auto", *FIVE]
    assert "Best scenario:" in done.stdout
    html = page.read_text(encoding="utf-8")
    assert html.count("<figure") == 4
    assert html.count('<tr class="marked">') == 2  # a forecast and a scenario
    assert "rests on only 10 years" in done.stderr
    assert "rests on only 10 years" in html
    assert all(text in html for text in ("Relative error, RE %", "Transition probabilities", "&lt;b&gt;$x$"))
    assert "<b>" not in html


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_row_is_what_the_trained_bundle_would_forecast(recipe):
    series, until = well("month", 120), date(1987, 1, 1)
    series.values[[90, 100], 0] = np.nan
    chosen = {"until": until, "horizon": 2, "late": {"evap": 31}, "hidden": 3}

    comparison = compared(series, "depth", recipe=recipe, **chosen)

    for entry in comparison.models[1:]:
        settings = Settings(target="level", method=entry.method, recipe=entry.recipe or "default", **chosen)
        replayed = replay(train(series, settings, "well").model, series, date(1986, 12, 1))
        assert entry.forecast == pytest.approx(replayed.value[~np.isnan(replayed.observed[:, 1]), 1], abs=1e-4)


@pytest.mark.parametrize("row", [0, 50, -9])
def test_a_glitch_that_training_leaves_out_changes_no_model_s_score(row):
    clean, glitched = well(datum=400.0), well(datum=400.0)
    clean.values[row, 0], glitched.values[row, 0] = np.nan, 0
    expected, found = (compared(series, "depth", until=date(1980, 11, 1)) for series in (clean, glitched))
    assert [model.measures for model in found.models] == [model.measures for model in expected.models]
    assert found.dates == expected.dates
    assert any("Left out 1 " in note for note in found.notes)


def test_a_networks_scores_are_those_of_the_run_that_is_drawn():
    comparison = compared(well("year", 40), "depth", runs=4)
    for model in comparison.models:
        errors = np.subtract(model.forecast, comparison.observed)
        assert (model.measures.mse, model.measures.mae) == pytest.approx((np.mean(errors**2), np.mean(abs(errors))))


@pytest.mark.parametrize("horizon", [1, 7])
def test_a_lead_that_is_luck_is_seldom_called_clear_and_a_real_one_is(horizon):
    rng, observed = np.random.default_rng(0), np.zeros(400)

    def errors():
        return np.convolve(rng.normal(size=399 + horizon), np.ones(horizon), "valid")

    assert sum(leads_clearly(errors(), errors(), observed, horizon) for _ in range(300)) < 20
    assert sum(leads_clearly(errors() / 2, errors(), observed, horizon) for _ in range(20)) == 20


def test_several_processes_give_the_same_result():
    series = well(rows=900)
    alone, shared = (compared(series, "depth", runs=2, jobs=jobs) for jobs in (1, 2))
    assert [model.measures.rmse for model in shared.models] == pytest.approx([m.measures.rmse for m in alone.models])


def test_models_that_cannot_be_fitted_are_named_and_the_rest_are_compared():
    series = well("year", 40)
    comparison = compared(structs.replace(series, names=("level",), values=series.values[:, :1]), recipe="paper")
    assert [model.name for model in comparison.models] == ["persistence", "auto", *FIVE]
    assert "Left out the spring paper's networks" in comparison.notes[0]


def test_a_split_after_the_last_row_is_refused():
    with pytest.raises(InputError, match=r"Nothing to test on.*earlier --until"):
        compared(well("year", 40), until=date(2030, 1, 1))


def test_the_report_never_replaces_the_data(tmp_path):
    table = write_table(tmp_path / "well.csv", well("year", 40))
    with pytest.raises(InputError, match="would overwrite"):
        invoke(table, "--target", "level", "--report", table)
