from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.forecasting.replay import replay
from station_agent.forecasting.scenario import compare
from station_agent.forecasting.series import PeriodSeries
from support.springs import METRES_PER_PUMPED, UNTIL, changed, day, far_sighted, long_spring, spring

SERIES = spring()


@cache
def model_of(**choices):
    return far_sighted(SERIES, until=UNTIL, **choices)[0].model


def pumping(rate, rows=range(1000, 1120)):
    return {"pumping": {day(row): rate for row in rows}}


def test_a_plan_recovers_the_known_drawdown():
    model = model_of()
    less, more = (compare(model, SERIES, pumping(rate)) for rate in (700, 1200))
    assert len(more.value) == 120
    assert (np.diff(more.value - less.value) <= 1e-5).all()
    assert more.value[-1] - less.value[-1] == pytest.approx(500 * METRES_PER_PUMPED, rel=0.25)
    assert np.array_equal(more.baseline, less.baseline)
    assert np.array_equal(more.baseline[:7], replay(model, SERIES).value[0])
    assert (more.lower < more.value).all() and (more.value < more.upper).all()
    assert "The plan leaves out 'rain' for 120 days: it is as in the baseline." in more.notes
    assert not any("outside" in note for note in more.notes)


def test_more_pumping_deepens_a_depth():
    depths = changed(SERIES, "level", slice(None), 30 - SERIES.values[:, 0])
    model = far_sighted(depths, until=UNTIL, target_is="depth")[0].model
    less, more = (compare(model, depths, pumping(rate)).value[-1] for rate in (700, 1200))
    assert more - less == pytest.approx(-500 * METRES_PER_PUMPED, rel=0.25)


def test_a_plan_on_another_datum_keeps_that_datum():
    here, there = (compare(model_of(), each, pumping(700)) for each in (SERIES, SERIES.raised(100)))
    assert there.value == pytest.approx(here.value + 100, abs=1e-4)


def test_a_plan_outside_the_training_data_is_warned_of():
    notes = compare(model_of(), SERIES, pumping(4000)).notes
    assert any("'pumping' (4000 to 4000) lies outside the training data" in note for note in notes)


def test_a_plan_for_the_past_starts_the_day_before_it_and_ignores_what_followed():
    plan = pumping(900, range(900, 930))
    result = compare(model_of(), SERIES, plan)
    assert result.issued == day(899).toordinal()
    assert np.array_equal(result.value, compare(model_of(), SERIES.until(day(900)), plan).value)


def test_a_plan_too_far_ahead_is_refused():
    with pytest.raises(InputError, match="limit is 50 years"):
        compare(model_of(), SERIES, pumping(900, [20000]))


@pytest.mark.parametrize(("method", "recipe"), [("auto", "default"), ("mlr", "paper")])
def test_annual_data_project_ten_years(method, recipe):
    rng = np.random.default_rng(0)
    rain, pumped, level = rng.normal(700, 90, 40), rng.normal(100, 15, 40), [0.0]
    for wet, taken in zip(rain, pumped, strict=True):
        level.append(0.5 * level[-1] + 0.004 * (wet - 700) - 0.03 * (taken - 100) + rng.normal(0, 0.05))
    series = PeriodSeries("year", 1981, ("level", "rain", "pumping"), np.column_stack([level[1:], rain, pumped]))
    model = far_sighted(series, method=method, recipe=recipe, horizon=1)[0].model
    less, more = (
        compare(model, series, {"pumping": {date(year, 1, 1): rate for year in range(2021, 2027)}})
        for rate in (90, 110)
    )
    assert len(more.value) == 10
    assert (more.value - less.value)[[0, 5]] == pytest.approx([-0.6, -1.18], abs=0.15)


@pytest.mark.parametrize("known", [(), ("pumping",)])
def test_more_rain_never_lowers_the_water_and_more_pumping_never_raises_it(known):
    rng, rows = np.random.default_rng(1), range(1000, 1200)
    usual = {"rain": SERIES.values[:200, 1], "pumping": rng.uniform(500, 1500, 200)}

    def level(**more):
        plan = {
            name: dict(zip(map(day, rows), values + more.get(name, 0), strict=True)) for name, values in usual.items()
        }
        return compare(model_of(known=known), SERIES, plan).value

    before = level()
    for days in (slice(0, 1), slice(2, 7), slice(6, 9), rng.random(200) < 0.2):
        extra = np.zeros(200)
        extra[days] = 1
        wetter, pumped = level(rain=30 * extra) - before, level(pumping=900 * extra) - before
        assert wetter.min() >= 0 and wetter.max() > 0.1
        assert pumped.max() <= 0 and pumped.min() < -0.02


@pytest.mark.parametrize(("driver", "rate"), [("pumping", 1500), ("rain", 6)])
def test_a_plan_has_one_answer_and_no_jump_at_the_horizon(driver, rate):
    model = model_of(known=(driver,))
    with_future = changed(SERIES.between(SERIES.start, SERIES.end + 7), driver, slice(1000, None), rate)
    forecast, result = (
        replay(model, with_future),
        compare(model, SERIES, {driver: dict.fromkeys(map(day, range(1000, 1060)), rate)}),
    )
    for end in ("value", "lower", "upper"):
        assert getattr(result, end)[:7] == pytest.approx(getattr(forecast, end)[0], abs=2e-6)
        steps = abs(np.diff(getattr(result, end)))
        assert steps[6] < 1.5 * np.delete(steps, 6).max()
    assert abs(result.value - result.baseline)[6] > 0.05


def test_fifty_years_settle_at_the_true_level_and_give_a_chance():
    series, trained = long_spring()
    result = compare(trained.model, series, pumping(1400, range(2922, 2922 + 18262)))
    settled = 28 + 1400 * METRES_PER_PUMPED + series.values[:, 1].mean() * 0.012 / 0.05
    assert result.value[365:].mean() == pytest.approx(settled, abs=0.05)
    inside = (result.lower[:, None] <= result.paths) & (result.paths <= result.upper[:, None])
    assert inside.mean() == pytest.approx(0.9, abs=2 / result.paths.shape[1])
    chances = result.chances(settled - 0.3, below=True)
    assert chances[0] == 0 < chances[200] < chances[-1]
    assert result.chances(settled + 5, below=False)[-1] == 0


def test_a_level_that_has_left_its_drivers_is_said_to_have():
    result = compare(model_of(), changed(SERIES, "level", slice(900, None), SERIES.values[900:, 0] - 1.5), pumping(900))
    assert any("from what its drivers give" in note for note in result.notes)
    assert result.value[-1] < compare(model_of(), SERIES, pumping(900)).value[-1] - 1


def test_a_released_bundle_compares_plans_unless_it_took_the_wrong_way_for_up():
    released = load_model(Path(__file__).parents[2] / "released" / "forecaster-1.bundle")
    rainy = {"rain": {date.fromordinal(released.trained_until + row): 9 for row in range(60)}}
    response = released.details.method["response"]

    def with_gains_times(factor):
        *gains, constant = response["coefficients"]
        method = released.details.method | {
            "response": response | {"coefficients": [*np.multiply(gains, factor).tolist(), constant]}
        }
        model = structs.replace(released, details=structs.replace(released.details, method=method))
        return compare(model, model.warm_up, rainy)

    for factor, fault in ((1, "'rain' moves the water the wrong way"), (0, "rain has no effect")):
        with pytest.raises(InputError, match=f"{fault}.*Train it again"):
            with_gains_times(factor)
    result = with_gains_times(-1)
    assert (result.value > result.baseline).all() and 0.4 < result.chances(result.value[-1], below=False)[-1] <= 1


def test_a_plan_of_rain_takes_the_place_of_the_weather_forecast():
    series = SERIES.until(day(400))
    issues = [(day(row), {day(row + lead): SERIES.values[row + lead, 1] for lead in range(1, 8)}) for row in range(390)]
    model = far_sighted(structs.replace(series, forecasts={"rain": Archive.of(issues, "day", 7)}))[0].model
    wet = dict.fromkeys(map(day, range(400, 407)), 8.0)
    forecast = replay(model, structs.replace(series, forecasts={"rain": Archive.of([(day(399), wet)], "day", 7)}))
    result = compare(model, series, {"rain": wet})
    assert result.value == pytest.approx(forecast.value[0], abs=2e-6)
    assert result.value[-1] > result.baseline[-1] + 0.1


@pytest.mark.parametrize(("name", "value", "sign"), [("rain", 0, -1), ("rain", 15, 1), ("pumping", 2000, -1)])
def test_a_papers_method_refuses_a_plan_that_it_answers_the_wrong_way(name, value, sign):
    plan = {name: {day(row): value for row in range(1000, 1030)}}
    answer = compare(model_of(method="mlr"), SERIES, plan)
    assert sign * (answer.value - answer.baseline)[-1] > 0.1
    with pytest.raises(InputError, match=f"'{name}' moves the water the wrong way.*--method auto"):
        compare(model_of(method="mlr", target_is="depth"), SERIES, plan)
