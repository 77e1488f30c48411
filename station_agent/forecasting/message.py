"""The published forecast, and what alert rules ask of it. No NumPy: the resident process imports this."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime
from statistics import NormalDist

from msgspec import Struct

from station_agent.forecasting.long_range.message import Outlook
from station_agent.forecasting.periods import first_day, last_day, ordinal
from station_agent.models.manifest import Manifest, Period

PROBABILITIES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
LOWER, UPPER = PROBABILITIES.index(0.05), PROBABILITIES.index(0.95)

_NORMAL = NormalDist()
_SCORES = [_NORMAL.inv_cdf(probability) for probability in PROBABILITIES]
_FRESH_CHANCE, _FRESH_CHANCE_OF_AN_HOUR = 0.15, 0.03  # f in `_running_chances`
_LIKELY = 0.5


class ForecastStep(Struct, frozen=True, kw_only=True):
    horizon: int
    target: str  # ISO date; in a forecast of hours, here and below, the time at which the hour ends
    value: float
    lower: float  # of the 90% interval
    upper: float
    quantiles: list[float]  # at the probabilities 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95 and 0.99


class Skill(Struct, frozen=True, kw_only=True):
    """How the latest one-step forecasts, made since training, turned out."""

    value: float | None  # 1 - MSE / MSE of "tomorrow equals today"; None while the level has not moved
    count: int
    coverage: float  # the share that fell inside the 90% interval
    worse_than_persistence: bool  # by more than chance explains
    enough: bool = False  # whether `count` is enough to judge by; until then, show the validated skill


class ValidatedSkill(Struct, frozen=True, kw_only=True):
    """How the one-step forecasts turned out in the trainer's validation. The fields are those of `Skill`."""

    value: float
    count: int
    coverage: float


class Chance(Struct, frozen=True, kw_only=True):
    """The chance that a threshold has been crossed by the end of a date."""

    by: str  # ISO date; the last day of a month or year, for a forecast in such steps
    probability: float


class Crossing(Struct, frozen=True, kw_only=True):
    """The outlook for a threshold over a window of steps."""

    probability: float  # that at least one step up to `until` is past the threshold
    until: str | None = None  # the last date that the window covers; None only in a message of an older agent
    first_likely: str | None  # the target of the first step by which the chance is one half or more
    reached: Chance | None = None  # the first date by which the chance is the rule's own probability or more
    likeliest: str  # the target of the step with the highest chance of its own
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
    day_starts: str = "00:00"  # the station time at which the model's days begin
    level: float | None = None  # the target's value in that period
    last_measured: str | None = None  # ISO date, if the level is not measured daily; after it, `level` is an estimate
    steps: list[ForecastStep] = []  # none when stale
    skill: Skill | None = None
    validated_skill: ValidatedSkill | None = None  # None when the record was too short to validate on
    stale: bool = False  # the first note then says why
    degraded: list[str] = []  # inputs with recent gaps, and the target if `levels_disagree`
    levels_disagree: bool = False  # the target does not fit the training data; the first note says how, and the cure
    notes: list[str] = []  # what was assumed or left out, in the station's language
    outlook: Outlook | None = None  # None when stale, or if the model has no hydrological part
    thresholds: dict[str, Threshold] = {}  # by alert rule; the daemon fills it in


def first_day_needed(manifest: Manifest) -> date:
    """The first day that a model reads from the store. Earlier days do not change its forecast."""
    return datetime.fromisoformat(manifest.details["warm_up_from"]).date()


def dipped_channel(manifest: Manifest) -> str | None:
    """The channel whose manual dips count as levels: the target, if it was not measured daily in training."""
    return manifest.inputs[0].name if manifest.details.get("dip_days") else None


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
    The window holds the steps that begin in the `within_days` after the issued period, or else all of them.
    `likely` is a rule's own probability. It decides `reached` and nothing else.
    """
    threshold, sign = (below, -1) if below is not None else (above, 1)
    if threshold is None:
        raise ValueError("give below or above")
    if within_days is not None and within_days < 1 and forecast.period != "hour":
        return None  # a day's mean says nothing of a few hours
    steps = [step for step in forecast.steps if within_days is None or _days_before(step, forecast) < within_days]
    if not steps:
        return None
    chances = [_chance_past(step.quantiles, threshold, sign) for step in steps]
    running = [
        Chance(by=_end_of(step, forecast), probability=chance)
        for step, chance in zip(steps, _running_chances(chances, forecast.period), strict=True)
    ]
    likely_steps = (step for step, chance in zip(steps, running, strict=True) if chance.probability >= _LIKELY)
    extreme = max((step.value for step in steps), key=lambda value: sign * value)
    return Crossing(
        probability=running[-1].probability,
        until=running[-1].by,
        first_likely=next((step.target for step in likely_steps), None),
        reached=next((chance for chance in running if chance.probability >= likely), None),
        likeliest=steps[chances.index(max(chances))].target,
        extreme=extreme,
        crosses=sign * extreme > sign * threshold,
    )


def _days_before(step: ForecastStep, forecast: Forecast) -> float:
    """The days from the end of the issued period to the start of the step."""
    if forecast.period == "hour":
        return (step.horizon - 1) / 24
    known_until = first_day(ordinal(date.fromisoformat(forecast.issued), forecast.period) + 1, forecast.period)
    return (date.fromisoformat(step.target) - known_until).days


def _end_of(step: ForecastStep, forecast: Forecast) -> str:
    if forecast.period == "hour":
        return step.target
    return str(last_day(date.fromisoformat(step.target), forecast.period))


def _running_chances(chances: list[float], period: Period) -> list[float]:
    """The chance of a crossing by each step, from the chance p[k] that step k itself is past the threshold.

        P[n] = 1 - (1 - m[n]) * product over k <= n of (1 - f * min(p[k], m[k-1])),    m[n] = max(p[1..n])

    A forecast's errors mostly carry over from step to step, so P is a little more than the highest single chance,
    and far less than independent steps would give. f is the share of each other step's chance that counts as new.
    """
    running, highest, spared = [], 0.0, 1.0
    for chance in chances:
        spared *= 1 - (_FRESH_CHANCE_OF_AN_HOUR if period == "hour" else _FRESH_CHANCE) * min(chance, highest)
        highest = max(highest, chance)
        running.append(round(1 - (1 - highest) * spared, 4))
    return running


def _chance_past(quantiles: list[float], threshold: float, sign: int) -> float:
    """The chance that one step is below the threshold (sign -1) or above it (+1).

    It interpolates between the quantiles in normal scores, which also gives the tails beyond them.
    """
    found = bisect_left(quantiles, threshold) if sign < 0 else bisect_right(quantiles, threshold)
    right = min(max(found, 1), len(quantiles) - 1)
    low, high = quantiles[right - 1], quantiles[right]
    if low == high:
        under = float(found > 0)
    else:
        share = (threshold - low) / (high - low)
        under = _NORMAL.cdf(_SCORES[right - 1] + share * (_SCORES[right] - _SCORES[right - 1]))
    return under if sign < 0 else 1 - under
