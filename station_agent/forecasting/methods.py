"""The forecasting methods a station can run. A new one is a module and a line in METHODS."""

from collections.abc import Callable
from pkgutil import resolve_name

from msgspec import Struct

from station_agent.errors import InputError, suggestion
from station_agent.forecasting.known import Known
from station_agent.forecasting.model import Model
from station_agent.forecasting.series import Floats

METHODS = {
    "auto": "station_agent.forecasting.auto:AUTO",
    "bp": "station_agent.forecasting.papers:PAPERS",
    "ga-bp": "station_agent.forecasting.papers:PAPERS",
    "mlr": "station_agent.forecasting.papers:PAPERS",
    "gm11": "station_agent.forecasting.papers:PAPERS",
    "markov-gm11": "station_agent.forecasting.papers:PAPERS",
}


class Forecaster(Struct, frozen=True):
    """The functions that run one method. Row t of every result may depend on rows up to t only."""

    # (rows, horizon) levels from the trained weights; NaN where the method cannot say.
    predict: Callable[[Model, Known], Floats]
    # Improves those forecasts with what the verified ones have shown.
    correct: Callable[[Model, Known, Floats], Floats] | None = None
    # The levels of the last `steps` rows, whose drivers are a plan. By default `predict` is fed its own levels.
    project: Callable[[Model, Known, int], Floats] | None = None


def forecaster(method: str) -> Forecaster:
    if method not in METHODS:
        raise InputError(f"Unknown forecasting method '{method}'. {suggestion(method, METHODS)}")
    found: Forecaster = resolve_name(METHODS[method])
    return found
