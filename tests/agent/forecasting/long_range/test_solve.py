import numpy as np
import pytest

from station_agent.errors import InputError, StationError
from station_agent.forecasting.long_range import weather_years
from station_agent.forecasting.long_range.hydrology import simulate
from station_agent.forecasting.long_range.solve import Goal, solve
from station_agent.forecasting.long_range.weather_years import WeatherYears
from station_agent.forecasting.scenario import compare
from station_agent.forecasting.series import PeriodSeries
from support.springs import METRES_PER_PUMPED, changed, day, far_sighted, long_spring, spring


def solved(level, probability=0.9, driver="pumping", **more):
    series, trained = long_spring()
    return solve(trained.model, series, driver, Goal(level=level, above=True, probability=probability), **more)


def test_the_rate_holds_in_the_true_spring_under_weather_that_the_record_never_had():
    series, trained = long_spring()
    found, rng = solved(27.0), np.random.default_rng(5)

    def true_chance(rate):
        level, kept = np.full(2000, series.values[-1, 0]), True
        for _ in range(365):
            rain = rng.exponential(7, 2000) * (rng.random(2000) < 0.35)
            level += (
                0.05 * (28 + METRES_PER_PUMPED * rate - level)
                + rain * rng.normal(0.012, 0.003, 2000)
                + rng.normal(0, 0.01, 2000)
            )
            kept &= level >= 27.0
        return kept.mean()

    assert found.is_most and true_chance(found.rate) > 0.8 > true_chance(1.2 * found.rate)
    chances = [
        compare(trained.model, series, {"pumping": dict.fromkeys(map(day, range(2922, 3287)), rate)}).chances(
            27, below=True
        )[-1]
        for rate in (found.rate, 1.01 * found.rate)
    ]
    assert chances[0] == pytest.approx(1 - found.probability) and chances[0] <= 0.1 + 1e-9 < chances[1]


def test_a_dry_plan_allows_less():
    drought = {"rain": dict.fromkeys(map(day, range(2922, 3100)), 0)}
    # Without rain the spring settles at 27 under a rate of 1000. The model's own errors take a margin off that.
    assert 500 < solved(27.0, plan_days=drought).rate < 1000 < solved(27.0).rate


def test_the_recharge_that_keeps_a_depth_shallow():
    wet = spring(1500)
    level, rain, _, pumping = wet.values.T
    series = PeriodSeries(
        "day", wet.start, ("level", "rain", "recharge"), np.column_stack([40 - level, rain, 1500 - pumping])
    )
    model, last = far_sighted(series, target_is="depth")[0].model, 40 - level[-1]
    needed, none = (
        solve(model, series, "recharge", Goal(level=last + room, above=False, probability=0.9)) for room in (0.3, 3)
    )
    assert not needed.is_most and needed.rate == pytest.approx(
        1500 + (28 + 0.15 - level[-1] + 0.3) / METRES_PER_PUMPED, abs=700
    )
    assert needed.rate > none.rate == 0


@pytest.mark.parametrize(
    ("level", "driver", "error", "message"),
    [
        (29.5, "pumping", StationError, "No rate of 'pumping' keeps 'level' above 29.5"),
        (-500, "pumping", InputError, "Check the limit and its unit"),
        (27, "pumpng", InputError, "Did you mean 'pumping'"),
        (27, "rain", InputError, "not a rate that anyone sets"),
    ],
)
def test_a_question_without_an_answer_says_why(level, driver, error, message):
    with pytest.raises(error, match=message):
        solved(level, driver=driver)


def test_pumping_that_showed_no_effect_gets_no_rate():
    series = spring(1500)
    idle = changed(
        series,
        "level",
        slice(None),
        27
        + np.convolve(series.values[:, 1], 0.012 * 0.95 ** np.arange(200))[:1500]
        + np.random.default_rng(0).normal(0, 0.02, 1500),
    )
    trained, _ = far_sighted(idle)
    assert trained.fit.tables[-1].rows[-1][::2] == ("pumping", "none could be learnt")
    with pytest.raises(InputError, match="no effect of 'pumping' could be learnt"):
        solve(trained.model, idle, "pumping", Goal(level=26, above=True, probability=0.9))
    assert any(
        "no effect of 'pumping'" in note for note in compare(trained.model, idle, {"pumping": {day(1510): 900}}).notes
    )


def test_a_rate_that_follows_another_gives_the_levels_of_a_whole_simulation(monkeypatch):
    series, trained = long_spring()
    given = np.full((400, len(series.names) - 1), np.nan)
    given[30:, series.names.index("pumping") - 1] = 3000
    whole = WeatherYears(trained.model, series, 400).levels(given)
    engine, runs = WeatherYears(trained.model, series, 400), []
    usual = engine.levels(given * np.nan)
    monkeypatch.setattr(weather_years, "simulate", lambda *each: runs.append(each[-1].shape[1]) or simulate(*each))
    assert engine.levels(given) == pytest.approx(whole, abs=1e-9)
    assert runs == [1] and whole.shape[1] > 5 and (usual - whole).max() > 1
