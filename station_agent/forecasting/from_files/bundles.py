"""Opening a forecaster's bundle, and refusing one whose parts do not fit together."""

from pathlib import Path

import msgspec
import numpy as np

from station_agent.errors import InputError
from station_agent.forecasting.daily import parse_day_starts
from station_agent.forecasting.long_range.fitted import check_long_range
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Details, Model
from station_agent.forecasting.periods import LONGEST_RECORD_YEARS, PER_YEAR, first_day
from station_agent.languages import Text, untranslated
from station_agent.models.bundle import Runtime, load

_TRIAL_ROWS = 3


def load_model(path: Path, runtime: Runtime | None = None) -> Model:
    bundle = load(path, runtime)
    if bundle.manifest.kind != "forecaster":
        kind = bundle.manifest.kind.replace("_", " ")
        raise InputError(
            Text(
                f"{path} is a {kind}, not a forecaster. Make one with: station-train forecast",
                f"{path} 不是预报模型。请用 station-train forecast 训练一个。",
            )
        )
    try:
        model = Model(bundle, msgspec.convert(bundle.manifest.details, Details))
        _check_parts(model)
        with np.errstate(all="ignore"):
            _try_method(model)
            check_long_range(model)
    except (InputError, ValueError, LookupError, ArithmeticError, msgspec.ValidationError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            Text(
                f"{path} is not a forecaster that this version can run ({cause}). Train it again.",
                f"本版本无法运行预报模型 {path}，请重新训练。{untranslated(cause)}",
            )
        ) from None
    return model


def _check_parts(model: Model) -> None:
    history, hindcasts = (model.bundle.arrays[name] for name in ("history", "hindcasts"))
    inputs, details = model.manifest.inputs, model.details
    if history.shape[1:] != (len(inputs),) or hindcasts.shape != (len(history), model.horizon):
        raise ValueError("its arrays do not match its inputs and horizon")
    if not 0 < len(history) <= LONGEST_RECORD_YEARS * PER_YEAR[model.period] or np.isnan(history[-1, 0]):
        raise ValueError("its history is too long, or does not end with a level")
    if not {*details.foreseen, *details.rain} <= {each.name for each in inputs[1:]} or 0 in details.rain.values():
        raise ValueError("its drivers do not match its inputs")
    if details.expected and (
        model.bundle.arrays["forecasts"].shape != (len(model.archived), *hindcasts.shape)
        or len(details.expected.widening) != model.horizon
        or not set(model.archived) <= {each.name for each in inputs[1:]}
    ):
        raise ValueError("its weather forecasts do not match its inputs and horizon")
    # Called only for the error that each raises on a bad value.
    parse_day_starts(model.manifest.day_starts)
    first_day(model.trained_until + model.horizon, model.period)


def _try_method(model: Model) -> None:
    """Runs the method on a few rows, which reads every part of the bundle that it needs."""
    method, end = forecaster(model.manifest.method), model.trained_until
    series = model.warm_up.between(end - _TRIAL_ROWS, end)
    series.values[:, 0] = series.values[-1, 0]
    known = model.know(series)
    levels = method.predict(model, known)
    if levels.shape != (_TRIAL_ROWS, model.horizon):
        raise ValueError("its program does not match its horizon")
    if model.details.dip_days:
        return
    if method.correct:
        method.correct(model, known, levels)
    if method.project and model.details.method.get("response"):
        method.project(model, known, 1)
