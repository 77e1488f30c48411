"""How much of a forecaster's skill each input gives."""

import numpy as np
from msgspec import structs

from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model


def importance(model: Model) -> dict[str, float]:
    """Each input's share of the model's skill, on the end of its training data.

    A driver counts for the skill that is lost when its climatology replaces it. The target counts for the skill that is
    left without any driver.
    """
    series = model.warm_up

    def skill_without(columns: list[int]) -> float:
        values = series.values.copy()
        values[:, columns] = np.nan
        forecasts = {name: each for name, each in series.forecasts.items() if series.names.index(name) not in columns}
        known = model.know(structs.replace(series, values=values, forecasts=forecasts))
        later = known.later()
        errors = np.nansum((later - forecaster(model.manifest.method).predict(model, known)) ** 2, axis=0)
        return float(np.mean(1 - errors / np.maximum(np.nansum((later - known.held[:, None]) ** 2, axis=0), 1e-300)))

    drivers, whole = list(range(1, len(series.names))), skill_without([])
    gains = np.maximum([skill_without(drivers), *(whole - skill_without([column]) for column in drivers)], 0)
    return dict(zip(series.names, (gains / (gains.sum() or 1)).tolist(), strict=True))
