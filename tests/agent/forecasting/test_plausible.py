import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.forecasting.plausible import driver_limits
from support.springs import spring

_, RAIN, TEMP, PUMPING = spring().values.T
RNG = np.random.default_rng(0)
FLOW = np.exp(np.convolve(RNG.normal(size=1009), np.full(10, 0.3), "valid"))
STAGE = 412 + np.log(FLOW) / 3


def is_kept(values, name, value, times=1, unit=None, period="day"):
    lowest, highest = driver_limits(np.append(values, [value] * times), name, unit, period)
    assert lowest <= values.min() and values.max() <= highest
    return lowest <= value <= highest


@pytest.mark.parametrize("times", [1, 200])
@pytest.mark.parametrize(
    ("values", "name", "codes"),
    [
        (RAIN, "rain", [-3276.8, -99.9, -1, 999.9, 3276.7, 1e30]),
        (RAIN, "N24", [-3276.8, -99.9, 6553.5]),
        (TEMP, "temp", [-3276.8, -127, -99.9, 99.9, 850]),
        (PUMPING, "pumping", [-9999, 65535]),
        (STAGE, "river", [-9999, 9999]),
        (FLOW, "q", [-999, 99999]),
    ],
)
def test_a_loggers_error_code_is_not_plausible_however_often_it_comes(values, name, codes, times):
    assert [code for code in codes if is_kept(values, name, code, times)] == []


@pytest.mark.parametrize(
    ("values", "name", "value"),
    [
        (RAIN, "rain", 450),
        (RAIN, "rain", -0.1),
        (np.array([0.0] * 87 + [0.2, 0.2, 0.4]), "rain", 120),
        (RAIN - 2.5, "rain", -9),  # net of evaporation
        (TEMP[150:240], "temp", -35),
        (27 + TEMP / 20, "temp", 12),
        (10_000 + PUMPING / 100, "pumping", 0),
        (np.zeros(400), "pumping", 500),
        (np.array([0.0, 1.0] * 200), "gate", 2),
        (FLOW, "q", 10 * FLOW.max()),
        (STAGE, "river", 424),
    ],
)
def test_a_real_extreme_is_plausible(values, name, value):
    assert is_kept(values, name, value)


def test_zero_is_a_dropout_when_rare_and_a_pump_at_rest_when_common():
    assert [is_kept(10_000 + PUMPING / 100, "well_3", 0, times) for times in (2, 200)] == [False, True]


def test_a_months_rain_and_a_short_records():
    assert not is_kept(RAIN[:990].reshape(-1, 30).sum(axis=1), "rain", -3200, period="month")
    assert not is_kept(RAIN[:90], "rain", 3276.7, unit="mm")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e12, 1e12) | st.sampled_from([0.0, 1.0, np.nan]), max_size=40),
    st.sampled_from(["rain", "temp", "pumping", "evap", "x"]),
    st.sampled_from(["day", "month", "year"]),
)
def test_any_record_has_limits_in_order(values, name, period):
    lowest, highest = driver_limits(np.array(values, dtype=float), name, None, period)
    assert lowest <= highest
