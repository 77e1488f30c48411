import numpy as np
import pytest

from station_agent.forecasting.long_range.stores import Stores, melt_and_rain, through_soil
from station_training.forecasting.long_range.search import LOWER, UPPER, stores_at


def test_snow_waits_for_the_thaw():
    stores = Stores(*np.array([0, 3, 1.5, 0, 100, 1, 2]))
    water = melt_and_rain(stores, np.array([10.0, 0, 0, 0, 4]), np.array([-5.0, -5, 2, 10, 10]))
    assert water == pytest.approx([0, 0, 6, 9, 4])


def test_a_day_in_the_soil_by_hand():
    recharge, unmet = through_soil(
        Stores(*np.array([0, 3, 1, 0, 100, 2, 2])), np.array([[10.0], [0], [0]]), np.array([[1.0], [21.55], [3]])
    )
    assert recharge[:, 0] == pytest.approx([10 * 0.7**2, 0, 0])
    assert unmet[:, 0] == pytest.approx([0, 0, -3])  # 30 mm are left, which meets half of a demand of 6


def test_with_any_parameters_more_rain_never_gives_less_of_anything():
    rng = np.random.default_rng(0)
    stores = stores_at(rng.uniform(LOWER, UPPER, (200, len(LOWER))))
    rain = rng.exponential(25, (400, 1)) * (rng.random((400, 1)) < 0.3)
    temperature, evaporation = rng.normal(2, 8, (400, 1)), rng.uniform(0, 9, (400, 1))

    def results(rain):
        water = melt_and_rain(stores, rain, temperature)
        return np.array([water, *through_soil(stores, water, evaporation)])

    more = results(rain + rng.exponential(20, (400, 200)) * (rng.random((400, 200)) < 0.05)) - results(rain)
    assert more.min() > -1e-9 and more.max() > 1


def test_soils_give_the_same_alone_as_side_by_side():
    rng = np.random.default_rng(1)
    points = rng.uniform(LOWER, UPPER, (40, len(LOWER)))
    rain, evaporation = rng.exponential(25, (300, 1)) * (rng.random((300, 1)) < 0.3), rng.uniform(0, 9, (300, 1))
    together = np.array(through_soil(stores_at(points), rain, evaporation))
    in_pairs = [through_soil(stores_at(pair), rain, evaporation) for pair in np.split(points, 20)]
    assert np.concatenate(in_pairs, axis=2) == pytest.approx(together, abs=1e-9)
