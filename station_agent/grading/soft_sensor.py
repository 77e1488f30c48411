"""A quantity estimated from others by a fitted line. It runs for every reading, from the manifest, without NumPy.

    estimate = intercept + sum of slope x, over the inputs x
    interval = estimate ± t s sqrt(1 + v' inverse(X'X) v), where v is 1 followed by the inputs

This is ordinary least squares: X holds the fitted samples, s is their residual standard error and t is Student's for
95%. The estimate is in `unit`, and the inputs are in the units that the manifest gives them.
"""

from collections.abc import Sequence
from math import sqrt
from operator import mul

import msgspec
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.languages import Text, zh
from station_agent.models.manifest import Manifest

# A few dozen samples seldom hold the water's extremes, so a little past them is still the same water.
REACH = 0.1  # of each input's fitted range, at either end


class SoftSensor(Struct, frozen=True, kw_only=True):
    """A fitted line. Its methods take one value for each of `inputs`, in that order."""

    target: str
    unit: str | None
    inputs: tuple[str, ...]
    intercept: float
    slopes: tuple[float, ...]
    ranges: tuple[tuple[float, float], ...]  # of the inputs it was fitted on
    leverage: tuple[tuple[float, ...], ...]  # the inverse of X'X, intercept first
    margin: float  # Student's t for 95% times the residual standard error

    def __post_init__(self) -> None:
        terms = {len(self.slopes) + 1, len(self.ranges) + 1, len(self.leverage), *map(len, self.leverage)}
        if terms != {len(self.inputs) + 1}:
            raise ValueError(Text("its terms do not match its inputs", "系数与输入不符"))

    def estimate(self, values: Sequence[float]) -> float:
        estimate: float = sum(map(mul, self.slopes, values), self.intercept)
        return estimate

    def covers(self, values: Sequence[float]) -> bool:
        """Whether it was fitted on inputs like these. Elsewhere the line is a guess."""
        return all(
            low - REACH * (high - low) <= value <= high + REACH * (high - low)
            for value, (low, high) in zip(values, self.ranges, strict=True)
        )

    def interval(self, values: Sequence[float]) -> tuple[float, float]:
        """Where 95% of measurements would fall."""
        terms = (1.0, *values)
        leverage = sum(term * sum(map(mul, row, terms)) for term, row in zip(terms, self.leverage, strict=True))
        estimate, half_width = self.estimate(values), self.margin * sqrt(1 + max(leverage, 0))
        return estimate - half_width, estimate + half_width


def soft_sensor(manifest: Manifest) -> SoftSensor:
    if manifest.kind != "soft_sensor":
        raise InputError(
            Text(
                f"The model '{manifest.name}' is a {manifest.kind}, not a soft sensor. "
                "Make one with `station-train regress`.",
                f"模型“{manifest.name}”不是软测量模型。请用 `station-train regress` 拟合一个。",
            )
        )
    try:
        return msgspec.convert(manifest.details, SoftSensor)
    except msgspec.ValidationError as error:
        raise InputError(
            Text(
                f"The soft sensor '{manifest.name}' is damaged ({error}). Fit it again.",
                f"软测量模型“{manifest.name}”已损坏（{zh(error)}）。请重新拟合。",
            )
        ) from None
