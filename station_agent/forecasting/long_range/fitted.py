"""The hydrological model's place in a bundle.

The manifest's `details.long_range` is a `LongRange`. The array `record` holds the level and the drivers of the whole
training period, and `errors` holds validation's errors, a period apart.
"""

import msgspec
import numpy as np
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.forecasting.datum import datum_offset, over_warm_up
from station_agent.forecasting.known import expected
from station_agent.forecasting.long_range.hydrology import Hydrology, simulate
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.roles import Role
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Period

LONGEST_RECORD_YEARS = 60  # older rows are not used
_LEAST_NSE = 0.3  # below this, the drivers are said not to explain the site


class LongRange(Struct, frozen=True, kw_only=True):
    hydrology: Hydrology
    roles: list[Role | None]  # per driver; None for one that the model does not read
    without_effect: list[str]  # the drivers of which no effect could be learnt
    nse: float  # 1 - MSE / variance, of the levels that validation simulated from the drivers alone
    coverage: float  # of its 90% intervals
    years: float  # from the first level to the last

    @property
    def explains(self) -> bool:
        return self.nse >= _LEAST_NSE


def may_have_long_range(method: str, period: Period) -> bool:
    return method == "auto" and period != "hour"


def long_range_of(model: Model) -> LongRange:
    """The model's long-range part. Without one, the error says why and how to get it."""
    if model.details.long_range:
        return msgspec.convert(model.details.long_range, LongRange, str_keys=True)
    if not may_have_long_range(model.manifest.method, model.period):
        raise InputError("this takes a model of days, months or years that was trained with --method auto.")
    raise InputError(model.details.no_long_range or "the model has no hydrological part. Train it again.")


def whole_record(model: Model, series: PeriodSeries) -> PeriodSeries:
    """The series, with the periods that it lacks taken from the training data, on the series' datum."""
    values = model.bundle.arrays["record"]
    record = PeriodSeries(model.period, model.trained_until - len(values), series.names, values)
    joined = over_warm_up(model, series).over(record.raised(datum_offset(model, series)))
    return joined.between(
        max(joined.start, series.end - round(LONGEST_RECORD_YEARS * PER_YEAR[model.period])), joined.end
    )


def without_gaps(model: Model, series: PeriodSeries) -> Floats:
    """The drivers, as (rows, drivers), with their climatology in the gaps."""
    drivers = np.empty((len(series), len(series.names) - 1))
    for column, climate in enumerate(model.details.climates):
        drivers[:, column] = expected(series.values[:, 1 + column], series.start, series.period, climate, 0)[:, 0]
    return drivers


def check_long_range(model: Model) -> None:
    """Raises an error unless the long-range part, if there is one, fits the rest of the bundle and runs."""
    if not model.details.long_range:
        return
    fitted, record, errors = long_range_of(model), model.bundle.arrays["record"], model.bundle.arrays["errors"]
    drivers = len(model.manifest.inputs) - 1
    if record.shape[1:] != (1 + drivers,) or len(fitted.roles) != drivers or errors.ndim != 1 or len(errors) < 2:
        raise ValueError("its hydrological part does not match its inputs")
    trial = simulate(fitted.hydrology, model.period, model.trained_until, np.ones((3, drivers)))
    if not np.isfinite(trial).all() or not np.isfinite(errors).all():
        raise ValueError("its hydrological part gives no numbers")
