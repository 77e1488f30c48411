import numpy as np
import pytest

from station_agent.forecasting import snow_and_soil
from station_agent.forecasting.features import features, lay_out
from station_agent.forecasting.known import climate_of, know
from station_agent.forecasting.roles import infer_roles, named_role
from station_agent.forecasting.running_ridge import fading_mean, running_ridge
from station_agent.forecasting.series import PeriodSeries
from station_agent.models.manifest import Input
from support.springs import changed, spring


def known_of(series):
    return know(series, [Input(name=name) for name in series.names], climate_of(series), 3)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("Precipitation_mm", "rain"),
        ("dailyRain", "rain"),
        ("降雨量", "rain"),
        ("ET0", "evaporation"),
        ("air_temp", "temperature"),
        ("开采量", "pumping"),
        ("recharge_pump", "other"),
        ("drain", None),
        ("net_load", None),
    ],
)
def test_roles_from_names(name, role):
    assert named_role(name) == role


def test_roles_from_values_when_names_say_nothing():
    series = spring()
    assert infer_roles(known_of(PeriodSeries("day", series.start, tuple("wxyz"), series.values))) == [
        "rain",
        "temperature",
        "other",
    ]


def test_features_do_not_depend_on_units():
    metric = spring()
    imperial = PeriodSeries(
        "day", metric.start, metric.names, metric.values * [3.28, 1 / 25.4, 1.8, 35.3] + [0, 0, 32, 0]
    )
    one, other = (features(known, lay_out(known)) for known in (known_of(metric), known_of(imperial)))
    assert one == pytest.approx(other, abs=1e-6)


def test_a_gap_in_a_driver_starts_from_its_last_value():
    series = spring()
    known = known_of(changed(series, "pumping", slice(505, 510), np.nan))
    assert known.filled[:, 2].nonzero()[0].tolist() == [505, 506, 507, 508, 509]
    assert known.drivers[505, 2] == pytest.approx(series.values[504, 3], abs=40)


def test_fading_mean_is_the_recursion():
    values, expected = np.random.default_rng(0).normal(size=300), [2.0]
    for value in values:
        expected.append(expected[-1] + (1 - 0.5 ** (1 / 9)) * (value - expected[-1]))
    assert fading_mean(values, 9, 2.0) == pytest.approx(expected[1:])


def test_snow_waits_for_the_thaw():
    pack, water = snow_and_soil.snow(np.array([10.0, 5, 0, 0, 1]), np.array([-5.0, -5, 2, 10, 10]), 0)
    assert (pack.tolist(), water.tolist()) == ([10, 15, 9, 0, 0], [0, 0, 6, 9, 1])


def test_soil_overflows_only_when_full():
    wetness, recharge = snow_and_soil.soil(np.array([5.0, 10, 0]), np.array([0.0, 0, 2]), 20)
    assert (wetness.tolist(), recharge.tolist()) == ([0.75, 1, 0.9], [0, 5, 0])


@pytest.mark.parametrize("refit_every", [1, 7])
def test_running_ridge_learns_from_an_outcome_only_once_it_has_arrived(refit_every):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, 3)), rng.normal(size=(120, 7))
    options = {"penalty": np.ones(3), "half_life": 50, "refit_every": refit_every}
    whole = running_ridge(x, y, **options)
    for today in range(60, 76):
        arrived = np.where(np.arange(120)[:, None] + np.arange(1, 8) <= today, y, 99)
        assert np.array_equal(running_ridge(x, arrived, **options)[: today + 1], whole[: today + 1])
    assert whole[60].all()
