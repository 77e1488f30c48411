"""Fitting the gains of station_agent.forecasting.planned."""

import numpy as np
from msgspec import structs
from scipy.optimize import nnls

from station_agent.forecasting.known import Known
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.forecasting.planned import Planned, departures
from station_agent.forecasting.roles import is_recharge
from station_agent.forecasting.series import Floats

_RIDGE = 0.003  # times the mean of the diagonal of the Gram matrix


def fit_plans(known: Known, columns: list[int], errors: Floats, target_is: TargetIs | None) -> list[Planned]:
    """The gains of these drivers that best explain the nets' (rows, horizon) `errors`, in which NaN is unknown.

    If it is not known which way is up, a driver's gains still share a sign: the one that fits better.
    """
    plans, known_rows = [], ~np.isnan(errors)
    left = errors[known_rows]
    for column in columns:
        values = known.drivers[:, column]
        anomaly = values - values.mean()
        memory = float(np.clip(anomaly[1:] @ anomaly[:-1] / (anomaly @ anomaly or 1), 0, 1))
        planned = Planned(column=column, mean=float(values.mean()), memory=memory)
        x = departures(known, planned)[known_rows]
        gram = x.T @ x
        root = np.linalg.cholesky(gram + (_RIDGE * gram.diagonal().mean() or 1) * np.eye(len(gram)))
        moments = np.linalg.solve(root, x.T @ left)
        adds_water = is_recharge(known.names[column]) or values.mean() < 0
        signs = (1, -1) if target_is is None else (1 if adds_water == (target_is == "height") else -1,)
        fits = {sign: nnls(root.T, sign * moments) for sign in signs}
        _, sign = min((misfit, sign) for sign, (_, misfit) in fits.items())
        plans.append(structs.replace(planned, gains=(sign * fits[sign][0]).tolist()))
        left = left - x @ plans[-1].gains
    return plans
