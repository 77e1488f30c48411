"""Fitting a soft sensor: one quantity as a straight-line function of others, by least squares."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct
from scipy.special import stdtrit

from station_agent.errors import InputError
from station_agent.grading.model import Booleans
from station_agent.grading.soft_sensor import SoftSensor
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Input, Manifest
from station_agent.models.program import Floats
from station_training.grading.holdout import hold_out, site_keys
from station_training.grading.regression_bands import Band, bands_of
from station_training.grading.regression_data import Pairs
from station_training.grading.settings import Split
from station_training.least_squares import Regression, select_inputs

CONFIDENCE = 0.95
_SPARE_ROWS = 2  # beyond the number of terms: with fewer, the intervals mean nothing
_ROWS_FOR_A_SITE = 8  # the fewest for which a site's own line is fitted, for comparison


class Validation(Struct, frozen=True):
    """How a line fitted without the held-out samples does on them."""

    description: str
    samples: int
    rmse: float
    rmse_of_mean: float  # from always answering the mean of the other samples
    coverage: float  # the share inside the interval


class FittedSensor(Struct, frozen=True):
    pairs: Pairs
    sensor: SoftSensor
    regression: Regression
    t_quantile: float
    rmse: float
    validation: Validation | None  # None when there are too few samples to spare any
    site_r2: list[float]  # of a line fitted to each well-sampled site alone
    bands: list[Band]  # from the lowest estimates to the highest
    bundle: Bundle


def fit_soft_sensor(pairs: Pairs, name: str, validate: Split | None = None, seed: int = 0) -> FittedSensor:
    if problem := _why_unfit(pairs, pairs.x, pairs.y):
        raise InputError(f"{pairs.table.path}: {problem}")
    sensor, regression, t_quantile = _fit(pairs, pairs.x, pairs.y)
    estimated = estimates(sensor, pairs.x)
    rmse = _rms(pairs.y - estimated)
    bands = bands_of(estimated, pairs.y, _inside(sensor, pairs.x, pairs.y), CONFIDENCE)
    validation = _validate(pairs, validate, seed)
    manifest = Manifest(
        kind="soft_sensor",
        name=name,
        method="least-squares",
        inputs=tuple(Input(name=each.name, unit=each.unit) for each in pairs.inputs),
        settings={"target": sensor.target, "inputs": list(sensor.inputs), "only_site": pairs.only_site, "seed": seed},
        backtest={
            "samples": len(pairs.y),
            "r2": regression.r2,
            "rmse": rmse,
            "held_out": msgspec.to_builtins(validation),
        },
        details=msgspec.to_builtins(sensor),
    )
    return FittedSensor(
        pairs, sensor, regression, t_quantile, rmse, validation, _site_r2(pairs), bands, Bundle(manifest, {})
    )


def estimates(sensor: SoftSensor, x: Floats) -> Floats:
    return np.array([sensor.estimate(row) for row in x.tolist()])


def intervals(sensor: SoftSensor, x: Floats) -> Floats:
    """The prediction interval of each row of `x`, as an array of lower ends and one of upper ends."""
    return np.array([sensor.interval(row) for row in x.tolist()]).T


def _inside(sensor: SoftSensor, x: Floats, y: Floats) -> Booleans:
    lower, upper = intervals(sensor, x)
    inside: Booleans = (lower <= y) & (y <= upper) | np.isclose(lower, y)
    return inside


def _why_unfit(pairs: Pairs, x: Floats, y: Floats) -> str | None:
    names, needed = _names(pairs), x.shape[1] + 1 + _SPARE_ROWS
    if len(y) < needed:
        return (
            f"the fit needs {needed} rows or more with a number for each of {pairs.target.name}, {', '.join(names)}, "
            f"and there are {len(y)}. Add samples, or use fewer --inputs."
        )
    if not np.ptp(y):
        return f"{pairs.target.name} is the same in every row, so there is nothing to fit. Check --target."
    if redundant := select_inputs(x, y, names).redundant:
        return f"{redundant[0]} is constant, or follows exactly from the other inputs. Leave it out of --inputs."
    return None


def _fit(pairs: Pairs, x: Floats, y: Floats) -> tuple[SoftSensor, Regression, float]:
    names = _names(pairs)
    regression = select_inputs(x, y, names).full
    slopes, freedom = regression.coefficients(names), len(y) - len(names) - 1
    residuals = y - regression.intercept.coefficient - x @ slopes
    t_quantile = float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
    root = np.linalg.inv(np.linalg.qr(np.column_stack([np.ones(len(y)), x]), mode="r"))
    sensor = SoftSensor(
        target=pairs.target.name,
        unit=pairs.target.unit,
        inputs=tuple(names),
        intercept=regression.intercept.coefficient,
        slopes=tuple(slopes.tolist()),
        ranges=tuple(zip(x.min(axis=0).tolist(), x.max(axis=0).tolist(), strict=True)),
        leverage=tuple(map(tuple, (root @ root.T).tolist())),
        margin=t_quantile * float(np.sqrt(residuals @ residuals / freedom)),
    )
    return sensor, regression, t_quantile


def _validate(pairs: Pairs, by: Split | None, seed: int) -> Validation | None:
    split = hold_out(pairs.table, pairs.rows, by, seed)
    seen_x, seen_y, x, y = pairs.x[~split.held], pairs.y[~split.held], pairs.x[split.held], pairs.y[split.held]
    if _why_unfit(pairs, seen_x, seen_y):
        return None
    sensor = _fit(pairs, seen_x, seen_y)[0]
    coverage = float(_inside(sensor, x, y).mean())
    return Validation(split.description, len(y), _rms(y - estimates(sensor, x)), _rms(y - seen_y.mean()), coverage)


def _site_r2(pairs: Pairs) -> list[float]:
    sites: dict[str, list[int]] = {}
    for at, site in enumerate(site_keys(pairs.table)[pairs.rows]):
        if site:
            sites.setdefault(site, []).append(at)
    enough = max(_ROWS_FOR_A_SITE, 3 * len(pairs.inputs))
    usable = [rows for rows in sites.values() if len(rows) >= enough and np.ptp(pairs.y[rows])]
    return [select_inputs(pairs.x[rows], pairs.y[rows], _names(pairs)).full.r2 for rows in usable]


def _names(pairs: Pairs) -> Sequence[str]:
    return [each.name for each in pairs.inputs]


def _rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))
