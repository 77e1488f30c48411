import numpy as np
import pytest

from station_agent.forecasting.known import climate_of, know
from station_agent.forecasting.papers import Predictor, Wiring, forecast_levels, predictor_values
from station_agent.forecasting.series import PeriodSeries
from station_agent.models.manifest import Input

LEVEL = [10, 11, 13, np.nan, 20, 25]
PUMPING = [1, 2, 3, 4, 5, 6]


@pytest.fixture
def known():
    series = PeriodSeries("year", 2000, ("level", "pumping"), np.array([LEVEL, PUMPING], dtype=float).T)
    return know(series, [Input(name=name) for name in series.names], climate_of(series), 2, ["pumping"])


@pytest.mark.parametrize(
    ("predictor", "expected"),
    [
        (Predictor(), [10, 11, 13, 13, 20]),
        (Predictor(offset=-2), [10, 10, 10, 11, 13]),
        (Predictor("change"), [0, 1, 2, 0, 7]),
        (Predictor("anomaly", span=2), [0, 0.5, 1, 0, 3.5]),
        (Predictor("mean", driver=0, span=3), [1, 1.5, 2, 3, 4]),
        (Predictor(driver=0, offset=1), [2, 3, 4, 5, 6]),
        (Predictor("period", offset=1), [2001, 2002, 2003, 2004, 2005]),
    ],
)
def test_predictors(known, predictor, expected):
    assert predictor_values([predictor], known)[:5, 0] == pytest.approx(expected)


def test_a_stepwise_model_is_fed_its_own_levels_and_each_steps_drivers(known):
    wiring = Wiring([Predictor(), Predictor(driver=0, offset=1)], stepwise=True)
    levels = forecast_levels(wiring, lambda values: values @ [[1.0], [-1.0]], known)
    assert levels[:2].tolist() == [[10 - 2, 10 - 2 - 3], [11 - 3, 11 - 3 - 4]]
