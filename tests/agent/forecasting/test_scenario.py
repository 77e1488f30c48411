from datetime import date

import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.forecasting.replay import replay
from station_agent.forecasting.scenario import compare
from station_agent.forecasting.series import Series
from support.springs import METRES_PER_PUMPED, UNTIL, changed, day, fitted, spring, trained

SERIES = spring()


def pumping(rate, rows=range(1000, 1120)):
    return {"pumping": {day(row): rate for row in rows}}


def test_a_plan_recovers_the_known_drawdown():
    model = trained().model
    less, more = (compare(model, SERIES, pumping(rate)) for rate in (700, 1200))
    assert len(more.value) == 120
    assert (np.diff(more.value - less.value) <= 1e-5).all()
    assert more.value[-1] - less.value[-1] == pytest.approx(500 * METRES_PER_PUMPED, rel=0.25)
    assert np.array_equal(more.baseline, less.baseline)
    assert np.array_equal(more.baseline[:7], replay(model, SERIES).value[0])
    assert (more.lower < more.value).all() and (more.value < more.upper).all()
    assert "The plan leaves out 'rain' for 120 days: climatology stands in." in more.notes
    assert not any("outside" in note for note in more.notes)


def test_more_pumping_deepens_a_depth():
    depths = changed(SERIES, "level", slice(None), 30 - SERIES.values[:, 0])
    model = fitted(depths, until=UNTIL)
    less, more = (compare(model, depths, pumping(rate)).value[-1] for rate in (700, 1200))
    assert more - less == pytest.approx(-500 * METRES_PER_PUMPED, rel=0.25)


def test_a_plan_on_another_datum_keeps_that_datum():
    here, there = (compare(trained().model, each, pumping(700)) for each in (SERIES, SERIES.raised(100)))
    assert there.value == pytest.approx(here.value + 100, abs=1e-4)


def test_a_plan_outside_the_training_data_is_warned_of():
    notes = compare(trained().model, SERIES, pumping(4000)).notes
    assert any("'pumping' (4000 to 4000) lies outside the training data" in note for note in notes)


def test_a_plan_for_the_past_starts_the_day_before_it_and_ignores_what_followed():
    plan = pumping(900, range(900, 930))
    result = compare(trained().model, SERIES, plan)
    assert result.issued == day(899).toordinal()
    assert np.array_equal(result.value, compare(trained().model, SERIES.until(day(900)), plan).value)


def test_a_plan_too_far_ahead_is_refused():
    with pytest.raises(InputError, match="limit is 1,100"):
        compare(trained().model, SERIES, pumping(900, [9000]))


@pytest.mark.parametrize(("method", "recipe"), [("auto", "default"), ("mlr", "paper")])
def test_annual_data_project_ten_years(method, recipe):
    rng = np.random.default_rng(0)
    rain, pumped, level = rng.normal(700, 90, 40), rng.normal(100, 15, 40), [0.0]
    for wet, taken in zip(rain, pumped, strict=True):
        level.append(0.5 * level[-1] + 0.004 * (wet - 700) - 0.03 * (taken - 100) + rng.normal(0, 0.05))
    series = Series("year", 1981, ("level", "rain", "pumping"), np.column_stack([level[1:], rain, pumped]))
    model = fitted(series, method=method, recipe=recipe, horizon=1)
    less, more = (
        compare(model, series, {"pumping": {date(year, 1, 1): rate for year in range(2021, 2027)}})
        for rate in (90, 110)
    )
    assert len(more.value) == 10
    assert (more.value - less.value)[[0, 5]] == pytest.approx([-0.6, -1.18], abs=0.15)
