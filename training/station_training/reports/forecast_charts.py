"""What the forecaster's page and the comparison's page draw alike."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from station_agent.forecasting.periods import first_day
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period

_DATE_LENGTH: dict[Period, int] = {"hour": 16, "day": 10, "month": 7, "year": 4}


def period_label(day: date, period: Period) -> str:
    return str(day)[: _DATE_LENGTH[period]]


def broken_at_gaps(periods: NDArray[np.intp], values: Floats, period: Period) -> tuple[NDArray[np.datetime64], Floats]:
    """Dates and values with a row of NaN in each gap, so that no line is drawn where nothing is known."""
    after_gaps = np.flatnonzero(np.diff(periods) > 1) + 1
    numbers = np.insert(periods, after_gaps, periods[after_gaps] - 1)
    dates = np.array([first_day(int(number), period) for number in numbers], dtype="datetime64[h]")
    return dates, np.insert(values, after_gaps, np.nan, axis=0)
