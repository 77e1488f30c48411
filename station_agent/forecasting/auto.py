"""The default method: small nets on the level's change, corrected on the station from verified days."""

import msgspec
import numpy as np
from msgspec import Struct

from station_agent.forecasting import response
from station_agent.forecasting.correction import corrected
from station_agent.forecasting.features import Layout, features
from station_agent.forecasting.known import Known
from station_agent.forecasting.methods import Forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.response import Response
from station_agent.forecasting.series import Floats

PROGRAM = "nets"


class Auto(Struct, frozen=True, kw_only=True):
    layout: Layout
    change_scales: list[float]  # per horizon: the unit of the program's output
    relevance: list[float]  # per feature: how freely the station's regressions may use it
    trained_on: int  # periods with a level
    response: Response


def _predict(model: Model, known: Known) -> Floats:
    auto = msgspec.convert(model.details.method, Auto)
    changes = model.bundle.run(PROGRAM, features(known, auto.layout)) * auto.change_scales
    return np.asarray(known.level[:, None] + changes)


def _correct(model: Model, known: Known, levels: Floats) -> Floats:
    auto = msgspec.convert(model.details.method, Auto)
    x, now = features(known, auto.layout), known.level[:, None]
    return now + corrected(known, x, levels - now, auto.layout, np.array(auto.relevance), auto.trained_on)


def _project(model: Model, known: Known, steps: int) -> Floats:
    auto = msgspec.convert(model.details.method, Auto)
    return response.project(auto.response, known, auto.layout.means, auto.layout.seasons, steps)


AUTO = Forecaster(_predict, _correct, _project)
