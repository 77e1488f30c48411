"""Projections by a forecaster that has no hydrological model: a paper's method, or `auto` with a response model."""

import numpy as np
from msgspec import structs

from station_agent.errors import InputError
from station_agent.forecasting.auto import check_response
from station_agent.forecasting.datum import datum_offset, over_warm_up
from station_agent.forecasting.known import know
from station_agent.forecasting.long_range.way_up import QUESTION, from_heading
from station_agent.forecasting.methods import forecaster
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note
from station_agent.forecasting.replay import Replay
from station_agent.forecasting.roles import infer_roles, water_sign
from station_agent.forecasting.series import Floats, PeriodSeries

_MOST_FED_STEPS = 1100  # a method that is fed its own levels reads the whole series again at each step
_MOST_WRONG_SHARE = 0.1  # of a driver's largest effect the right way, by which the level may overshoot the other way


class Stepwise:
    """Projects `steps` periods from the end of `past`, whose last row has a level, as WeatherYears does."""

    without_effect: tuple[str, ...] = ()

    def __init__(self, model: Model, past: PeriodSeries, steps: int, forecast: Replay) -> None:
        self._model, self._steps, self._forecast, self._offset = model, steps, forecast, 0.0
        self._method = forecaster(model.manifest.method)
        target = model.manifest.inputs[0]
        self._target_is = model.manifest.settings.get("target_is") or from_heading(f"{target.name} {target.unit or ''}")
        if model.manifest.method == "auto":
            check_response(model)
        if steps > _MOST_FED_STEPS and not self._method.project:
            raise InputError(
                f"the plan has {steps:,} steps, and {model.manifest.method} projects {_MOST_FED_STEPS:,} at most. "
                "Shorten it, or train with --method auto."
            )
        if past.end >= model.trained_until:
            self._offset = datum_offset(model, past)
            past = over_warm_up(model, past).between(model.warm_up.start, past.end).raised(-self._offset)
        self._past = past
        inputs = [structs.replace(each, delay=0) for each in model.manifest.inputs]
        latest = past.between(past.start, past.end)
        latest.values[:-1, 0] = np.nan  # only the last row's expectations are wanted
        latest.values[-1, 1:] = know(past, inputs, model.details.climates, 1).drivers[-1]
        self._usual = know(latest, inputs, model.details.climates, steps).ahead[-1]

    def levels(self, given: Floats) -> Floats:
        past, model, steps = self._past, self._model, self._steps
        coming = np.column_stack([np.full(steps, past.values[-1, 0]), np.where(np.isnan(given), self._usual, given)])
        known = model.know(structs.replace(past, values=np.vstack([past.values, coming])))
        if self._method.project:
            return self._method.project(model, known, steps)[:, None] + self._offset
        for row in range(len(known) - steps, len(known)):
            level = self._method.predict(model, known.head(row))[-1, 0]
            known.level[row] = known.held[row] = level if np.isfinite(level) else known.held[row - 1]
        return known.level[-steps:, None] + self._offset

    def check_directions(self, planned: Floats) -> None:
        """Refuses a plan that a paper's method answers the wrong way. Nothing holds its coefficients to a sign.

        Each driver is tried alone: where the plan has more of it than usual, and then where it has less.
        """
        if self._method.project or not self._target_is:
            return
        known, up = self._model.know(self._past), 1 if self._target_is == "height" else -1
        usual = self.levels(self._usual)
        for column, (name, role) in enumerate(zip(known.names, infer_roles(known), strict=True)):
            adds_water = water_sign(name, role, float(known.drivers[:, column].mean()))
            for more, bound in ((1, np.fmax), (-1, np.fmin)):
                trial = self._usual.copy()
                trial[:, column] = bound(trial[:, column], planned[:, column])
                if not adds_water or np.array_equal(trial, self._usual):
                    continue
                effect = self._model.rounded(self.levels(trial) - usual) * up * adds_water * more
                if -effect.min() > _MOST_WRONG_SHARE * effect.max():
                    raise InputError(
                        f"{self._model.manifest.method} cannot answer this plan: '{name}' moves the water the wrong "
                        "way in it, since it was fitted to forecast a few steps. Train with --method auto to compare "
                        "plans."
                    )

    def errors(self, paths: int) -> Floats:
        """The level's own past changes, up and down, sized so that they carry the forecast's interval on."""
        level, horizon, forecast = self._past.values[:, 0], self._model.horizon, self._forecast
        present = level[~np.isnan(level)]
        there_and_back = np.concatenate([present, present[::-1]])
        starts = np.linspace(0, len(there_and_back), paths, endpoint=False).astype(int)
        changes = (
            there_and_back.take(starts + np.arange(1, self._steps + 1)[:, None], mode="wrap") - there_and_back[starts]
        )
        changes[:, ::2] *= -1
        own = np.maximum(np.quantile(changes, (0.05, 0.95), axis=1) * [[-1], [1]], 1e-12)
        near = np.array([forecast.value[-1] - forecast.lower[-1], forecast.upper[-1] - forecast.value[-1]])
        reach = np.hstack([near, near.max(axis=1, keepdims=True) * _widening(level, horizon, self._steps)])
        return np.asarray(changes * np.where(changes < 0, *(reach / own)[:, :, None]))

    def doubts(self) -> list[Note]:
        return []

    def account(self) -> str:
        unchecked = f" Nor is the way in which the plan moves the water. {QUESTION}"
        return (
            "A scenario, not a forecast. In the baseline every driver returns from its last value to its climatology. "
            "Intervals and chances beyond the horizon are not validated."
        ) + ("" if self._target_is else unchecked)


def _widening(level: Floats, horizon: int, steps: int) -> Floats:
    """How many times wider than at the horizon the interval is at each later step.

    There are no verified errors that far ahead, so it grows as the root mean square of the level's own changes over
    that many periods does. With too short a record it grows as a random walk's.
    """
    spreads = np.zeros(steps - horizon + 1)
    for position, lag in enumerate(range(horizon, min(steps, len(level) // 2) + 1)):
        changes = level[lag:] - level[:-lag]
        changes = changes[~np.isnan(changes)]
        spreads[position] = np.sqrt(np.mean(changes**2)) if len(changes) else 0
    if not spreads[0]:
        return np.sqrt(np.arange(horizon + 1, steps + 1) / horizon)
    return np.asarray(np.maximum.accumulate(spreads)[1:] / spreads[0])
