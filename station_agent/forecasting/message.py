"""The published forecast, and what alert rules ask of it. No NumPy: the resident process imports this."""

from bisect import bisect_left, bisect_right
from datetime import date
from statistics import NormalDist

from msgspec import Struct

from station_agent.forecasting.periods import first_day, ordinal
from station_agent.models.manifest import Manifest, Period

PROBABILITIES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
LOWER, UPPER = PROBABILITIES.index(0.05), PROBABILITIES.index(0.95)

_NORMAL = NormalDist()
_SCORES = [_NORMAL.inv_cdf(probability) for probability in PROBABILITIES]
# The share of a step's chance that is new, not shared with the step before; see `crossing`.
_FRESH_CHANCE = 0.15


class Step(Struct, frozen=True, kw_only=True):
    horizon: int
    target: str  # ISO date
    value: float
    lower: float  # of the 90% interval
    upper: float
    quantiles: list[float]  # at PROBABILITIES


class Skill(Struct, frozen=True, kw_only=True):
    """How the latest one-step forecasts, made since training, turned out."""

    value: float | None  # 1 - MSE / MSE of "tomorrow equals today"; None while the level has not moved
    count: int
    coverage: float  # the share that fell inside the 90% interval
    worse_than_persistence: bool  # by more than chance explains


class Crossing(Struct, frozen=True, kw_only=True):
    probability: float  # that at least one step in the window is past the threshold
    first_likely: str | None  # the first date by which that has become likely
    likeliest: str  # the date with the highest chance of its own
    extreme: float  # the forecast value that goes furthest toward the threshold, or past it
    crosses: bool  # whether that value is past it


class Threshold(Crossing, frozen=True, kw_only=True):
    below: float | None
    above: float | None


class Forecast(Struct, frozen=True, kw_only=True):
    issued: str  # ISO date of the last period used
    model: str
    version: str = ""
    target: str = ""
    unit: str | None = None
    period: Period = "day"
    level: float | None = None  # the target's value in that period
    steps: list[Step] = []  # none when stale
    skill: Skill | None = None
    stale: bool = False  # the first note then says why
    degraded: list[str] = []  # inputs with recent gaps
    notes: list[str] = []
    thresholds: dict[str, Threshold] = {}  # by alert rule; the daemon fills it in


def first_day_needed(manifest: Manifest) -> date:
    """Stored days before this one do not change a forecast."""
    return date.fromisoformat(manifest.details["warm_up_from"])


def crossing(
    forecast: Forecast,
    *,
    below: float | None = None,
    above: float | None = None,
    within_days: float | None = None,
    likely: float = 0.5,
) -> Crossing | None:
    """The outlook for a threshold, or None when no step lies in the window.

    `below` and `above` speak of the number, not the water: a falling table is `below` an elevation and `above` a depth.
    A forecast's errors mostly carry over from step to step, so the chance of crossing at all is a little more than
    the highest single step's, and far less than independent steps would give.
    """
    threshold, sign = (below, -1) if below is not None else (above, 1)
    if threshold is None:
        raise ValueError("give below or above")
    known_until = first_day(ordinal(date.fromisoformat(forecast.issued), forecast.period) + 1, forecast.period)
    steps = [
        step
        for step in forecast.steps
        if within_days is None or (date.fromisoformat(step.target) - known_until).days < within_days
    ]
    if not steps:
        return None
    chances = [_chance_past(step.quantiles, threshold, sign) for step in steps]
    probability, highest, spared, first_likely = 0.0, 0.0, 1.0, None
    for step, chance in zip(steps, chances, strict=True):
        spared *= 1 - _FRESH_CHANCE * min(chance, highest)
        highest = max(highest, chance)
        probability = 1 - (1 - highest) * spared
        if first_likely is None and probability >= likely:
            first_likely = step.target
    extreme = max((step.value for step in steps), key=lambda value: sign * value)
    return Crossing(
        probability=round(probability, 4),
        first_likely=first_likely,
        likeliest=steps[chances.index(highest)].target,
        extreme=extreme,
        crosses=sign * extreme > sign * threshold,
    )


def _chance_past(quantiles: list[float], threshold: float, sign: int) -> float:
    """Interpolates between the quantiles in normal scores, which also gives the tails beyond them."""
    found = bisect_left(quantiles, threshold) if sign < 0 else bisect_right(quantiles, threshold)
    right = min(max(found, 1), len(quantiles) - 1)
    low, high = quantiles[right - 1], quantiles[right]
    if low == high:
        under = float(found > 0)
    else:
        share = (threshold - low) / (high - low)
        under = _NORMAL.cdf(_SCORES[right - 1] + share * (_SCORES[right] - _SCORES[right - 1]))
    return under if sign < 0 else 1 - under
