"""The default method: small nets on the level's change, corrected on the station from verified periods.

    level[t + h] = level[t] + change_scales[h] * nets(features[t])[h]

`correction` then improves that change. Pumping that is known ahead is added last, by `planned`.
"""

import msgspec
import numpy as np
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.forecasting import between_dips, response
from station_agent.forecasting.correction import corrected
from station_agent.forecasting.features import Layout, features
from station_agent.forecasting.known import Known
from station_agent.forecasting.long_range.way_up import from_heading
from station_agent.forecasting.methods import Forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.planned import Planned, effect
from station_agent.forecasting.response import Response
from station_agent.forecasting.series import Floats

PROGRAM = "nets"


class Auto(Struct, frozen=True, kw_only=True):
    """What `auto` keeps in a bundle beside its program."""

    layout: Layout
    change_scales: list[float]  # per horizon: the unit of the program's output
    relevance: list[float]  # per feature: how freely the station's regressions may use it
    trained_on: int  # periods with a level
    plans: list[Planned] = []
    response: Response | None = None  # only in older bundles


def dip_levels(model: Model, known: Known) -> tuple[Floats, Floats]:
    return between_dips.levels(msgspec.convert(model.details.method, between_dips.DipModel), known)


def _predict(model: Model, known: Known) -> Floats:
    if model.details.dip_days:
        return dip_levels(model, known)[0][:, 1:]
    auto = msgspec.convert(model.details.method, Auto)
    changes = model.bundle.run(PROGRAM, features(known, auto.layout)) * auto.change_scales
    return np.asarray(known.level[:, None] + changes)


def _correct(model: Model, known: Known, levels: Floats) -> Floats:
    auto = msgspec.convert(model.details.method, Auto)
    x, now = features(known, auto.layout), known.level[:, None]
    change = corrected(known, x, levels - now, auto.layout, np.array(auto.relevance), auto.trained_on)
    return now + change + effect(known, auto.plans)


def _project(model: Model, known: Known, steps: int) -> Floats:
    auto = msgspec.convert(model.details.method, Auto)
    assert auto.response is not None
    return response.project(auto.response, known, auto.layout.means, auto.layout.seasons, steps)


def check_response(model: Model) -> None:
    """Raises an error unless the model has a response model whose scenarios can be used."""
    auto, target = msgspec.convert(model.details.method, Auto), model.manifest.inputs[0]
    if auto.response is None:
        raise InputError("the model has no hydrological part. Train it again.")
    names, target_is = model.warm_up.names[1:], from_heading(f"{target.name} {target.unit or ''}")
    if fault := response.fault(
        auto.response, model.period, dict(zip(names, auto.layout.roles, strict=True)), target_is
    ):
        raise InputError(
            f"the model is from an older version, and its scenarios would be wrong: {fault}. Its forecasts are sound. "
            "Train it again to compare plans."
        )


AUTO = Forecaster(_predict, _correct, _project)
