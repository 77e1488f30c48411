"""What each recipe gives a regression or a network to learn from, for a forecast issued at the end of period t.

    default   the change in level at every horizon, from recent changes, rain, evaporation, running means and the season
    spring    the level at t + 1, from rain at t, t - 1 and t - 2 and every other driver at t + 1; it reads no level
    depth     the level at t + 1, from every driver at t + 1 and the level at t

For later steps, a paper's model is run again on its own last level.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.forecasting.known import Known, climate_of, know, leading
from station_agent.forecasting.papers import PROGRAM, Predictor, Wiring, predictor_values
from station_agent.forecasting.periods import PER_YEAR, counted
from station_agent.forecasting.roles import infer_roles
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Input, Period
from station_training.forecasting.methods import Fit
from station_training.forecasting.settings import Settings
from station_training.tracing import Value, trace

Recipe = Literal["default", "spring", "depth"]

FEWEST_EXAMPLES = 8
# Offering a model more inputs than its examples can judge only lets chance pick among them.
EXAMPLES_PER_INPUT = 5
_SPANS: dict[Period, tuple[int, ...]] = {"day": (7, 30, 90), "month": (6, 24), "year": ()}  # of running means
_LAGS: dict[Period, int] = {"day": 3, "month": 2, "year": 1}  # how many of the latest values or changes are inputs
# A record of this many periods has its forecast changes halved. One four times as long keeps them whole.
_HALF_TRUSTED: dict[Period, int] = {"day": 180, "month": 15, "year": 15}
_SELF_TEST_ROWS = 64


class Examples(Struct, frozen=True):
    """The rows that a regression or a network learns from."""

    wiring: Wiring
    names: list[str]
    inputs: Floats  # (examples, predictors)
    targets: Floats  # stepwise: (examples, 1) levels. Otherwise (examples, horizon) changes, NaN past the last row
    trust: float  # see `trust_in`

    def keeping(self, columns: list[int]) -> "Examples":
        wiring = Wiring([self.wiring.predictors[column] for column in columns], self.wiring.stepwise)
        names = [self.names[column] for column in columns]
        return Examples(wiring, names, self.inputs[:, columns], self.targets, self.trust)


def recipe_for(settings: Settings, period: Period) -> Recipe:
    """The recipe to use. `paper` means that of the paper which used this method on data most like these."""
    if settings.recipe != "paper":
        return settings.recipe
    return "spring" if period == "day" and settings.method in ("bp", "ga-bp") else "depth"


def same_period_drivers(settings: Settings, series: PeriodSeries) -> list[str]:
    """The drivers that the recipe reads in the very period it forecasts, which makes its output a scenario."""
    recipe, drivers = recipe_for(settings, series.period), series.names[1:]
    if recipe != "spring":
        return list(drivers) if recipe == "depth" else []
    known = know(series, [Input(name=name) for name in series.names], climate_of(series), horizon=1)
    return [name for name, role in zip(drivers, infer_roles(known), strict=True) if role != "rain"]


def examples_for(known: Known, settings: Settings) -> Examples:
    recipe = recipe_for(settings, known.period)
    observed = ~np.isnan(known.level)
    if recipe == "default":
        rows, targets = observed_changes(known)
        predictors = list(_default_predictors(known))[: max(2, int(rows.sum()) // EXAMPLES_PER_INPUT)]
    else:
        predictors = list(_spring_predictors(known, settings) if recipe == "spring" else _depth_predictors(known))
        targets = known.later()[:, :1]
        rows = ~np.isnan(targets[:, 0]) & (observed | (recipe == "spring"))
    needed = FEWEST_EXAMPLES + targets.shape[1] - 1
    usable = int((rows & ~np.isnan(targets[:, -1])).sum())
    if usable < FEWEST_EXAMPLES:
        raise InputError(
            f"Too little data for {settings.method}: it needs {counted(needed + 1, known.period)} in a row with a "
            f"value of {settings.target}, and only {usable} of its {FEWEST_EXAMPLES} examples can be formed. "
            "Give a longer or more complete record, or a shorter --horizon."
        )
    names = [describe(predictor, known, settings.target) for predictor in predictors]
    wiring = Wiring(predictors, stepwise=recipe != "default")
    return Examples(wiring, names, predictor_values(predictors, known)[rows], targets[rows], trust_in(known, settings))


def observed_changes(known: Known) -> tuple[NDArray[np.bool_], Floats]:
    """The rows to learn from, and every row's later changes. A gap that a reading soon closes is bridged."""
    observed = ~np.isnan(known.level)
    soon = ~np.isnan(leading(known.level, max(known.horizon, _LAGS[known.period] ** 2))).all(axis=1)
    return observed & soon, leading(known.bridged(), known.horizon) - known.held[:, None]


def trust_in(known: Known, settings: Settings) -> float:
    """The share of a forecast change to keep: n / (n + half) for a short record of n periods, and otherwise all.

    A short record has not shown a model all that can happen. A paper's recipe keeps all, as the paper does.
    """
    half = _HALF_TRUSTED[known.period]
    return len(known) / (len(known) + half) if settings.recipe == "default" and len(known) < 4 * half else 1.0


def packaged(
    wiring: Wiring, formula: Callable[[Value], Value], inputs: Floats, trust: float, notes: list[str], **findings: Any
) -> Fit:
    """Traces `formula` into a program, scaled by `trust`, in the form that station_agent.forecasting.papers runs."""
    if trust < 1:
        notes = [*notes, f"The record is short, so forecast changes are cut to {trust:.0%} of the model's."]
    return Fit(
        programs={PROGRAM: trace(inputs.shape[1], lambda values: formula(values) * trust)},
        notes=notes,
        samples={PROGRAM: inputs[:: max(1, len(inputs) // _SELF_TEST_ROWS)]},
        details=msgspec.to_builtins(wiring),
        **findings,
    )


def evaluate(formula: Callable[[Value], Value], inputs: Floats) -> Floats:
    """Runs a formula that is written for tracing on an array."""
    return trace(inputs.shape[1], formula).run(inputs)


def describe(predictor: Predictor, known: Known, target: str) -> str:
    """A predictor's name in a printed equation, whose forecast is issued in period t."""
    name = target if predictor.driver is None else known.names[predictor.driver]
    time = f"t{predictor.offset:+d}" if predictor.offset else "t"
    return {
        "value": f"{name}[{time}]",
        "change": f"change in {name}[{time}]",
        "mean": f"{predictor.span}-{known.period} mean of {name}",
        "anomaly": f"{name} less its {predictor.span}-{known.period} mean",
    }.get(predictor.kind, f"season ({predictor.kind})")


def _spring_predictors(known: Known, settings: Settings) -> Iterator[Predictor]:
    """The spring paper's inputs: rain on the three days before the forecast day, and the other drivers on it."""
    if not known.names:
        raise InputError(
            f"The spring paper's recipe forecasts {settings.target} from its drivers alone, and there are none. "
            "Add rain or pumping columns, or leave out --recipe."
        )
    for driver, role in enumerate(infer_roles(known)):
        is_rain = role == "rain" or driver not in known.foreseen
        yield from (Predictor("value", driver, offset) for offset in ((0, -1, -2) if is_rain else (1,)))


def _depth_predictors(known: Known) -> Iterator[Predictor]:
    """The depth paper's inputs: every driver in the forecast period, and the level before it."""
    yield from (Predictor("value", driver, offset=1) for driver in range(len(known.names)))
    yield Predictor()


def _default_predictors(known: Known) -> Iterator[Predictor]:
    """The default recipe's inputs, the most useful first, because a short record is offered only the first few."""
    roles = infer_roles(known)
    fluxes = [driver for driver, role in enumerate(roles) if role in ("rain", "evaporation")]
    states = [None, *(driver for driver in range(len(roles)) if driver not in fluxes)]
    # The level and the season mislead until the record has been through its cycle twice.
    cycled = len(known) >= 2 * PER_YEAR[known.period]

    def coming(offset: int) -> Iterator[Predictor]:
        return (Predictor("value" if driver in fluxes else "change", driver, offset) for driver in known.foreseen)

    # From day to day the level itself adds little, and a drought takes it where no training example was.
    if cycled and known.period != "day":
        yield Predictor()
    yield from coming(1)
    for lag in range(_LAGS[known.period]):
        yield from (Predictor("value", driver, -lag) for driver in fluxes)
        yield from (Predictor("change", driver, -lag) for driver in states)
    if cycled and known.period != "year":
        yield from (Predictor("sine"), Predictor("cosine"))
    for span in _SPANS[known.period]:
        if 4 * span <= len(known):
            yield from (Predictor("anomaly", driver, span=span) for driver in states)
            yield from (Predictor("mean", driver, span=span) for driver in fluxes)
    if cycled:
        yield from (Predictor("value", driver) for driver in states[1:])
    for offset in range(2, known.horizon + 1):
        yield from coming(offset)
