"""What the forecaster's page and the comparison's page draw alike."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from station_agent.forecasting.periods import first_day
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period
from station_training.reports.page import PALETTE, chart, svg

_DATE_LENGTH: dict[Period, int] = {"day": 10, "month": 7, "year": 4}


def axis_label(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def period_label(day: date, period: Period) -> str:
    return day.isoformat()[: _DATE_LENGTH[period]]


def broken_at_gaps(periods: NDArray[np.intp], values: Floats, period: Period) -> tuple[NDArray[np.datetime64], Floats]:
    """Dates and values with a row of NaN in each gap, so that no line is drawn where nothing is known."""
    after_gaps = np.flatnonzero(np.diff(periods) > 1) + 1
    numbers = np.insert(periods, after_gaps, periods[after_gaps] - 1)
    dates = np.array([first_day(int(number), period) for number in numbers], dtype="datetime64[D]")
    return dates, np.insert(values, after_gaps, np.nan, axis=0)


def convergence_chart(models: Mapping[str, Mapping[str, Sequence[float]]]) -> Markup:
    """A panel for each kind of curve, with a line for each model that has one."""
    kinds = list(dict.fromkeys(kind for curves in models.values() for kind in curves))
    columns = min(2, len(kinds))
    rows = -(-len(kinds) // columns)
    with chart(height_in=0.3 + 2.3 * rows) as figure:
        for place, kind in enumerate(kinds, 1):
            axes = figure.add_subplot(rows, columns, place)
            drawn = {name: curves[kind] for name, curves in models.items() if kind in curves}
            for colour, (name, curve) in zip(PALETTE, drawn.items(), strict=False):
                axes.plot(curve, color=colour, label=name, marker="." if len(curve) < 15 else "")
            values = np.concatenate(list(drawn.values()))
            if 0 < 20 * values.min() < values.max():
                axes.set_yscale("log")
            axes.set(title=kind, xlabel="Iteration")
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            if len(models) > 1:
                axes.legend()
        return svg(figure)
