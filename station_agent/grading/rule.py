"""The single-factor rule: a value takes the best class whose limit it meets, and the worst indicator decides.

The functions of values use only arithmetic and comparison, so the same lines serve one float in the resident process,
which has no NumPy, and a million-row array in the office.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

from msgspec import Struct

from station_agent.grading.standards import Indicator, Limits
from station_agent.records import BELOW, NOT_DETECTED

Values = TypeVar("Values")  # a float, or a NumPy array of them

# Converting 0.07 g/L to mg/L gives 70.00000000000001. Anything this close to a limit is on it.
_ON_THE_LIMIT = 1e-12
# Scores are published to this step, so a position is never nearer than this to the class before its own.
SCORE_STEP = 1e-4


class Verdict(Struct, frozen=True):
    water_class: int  # 0 when there is nothing to grade
    decided_by: tuple[str, ...]
    missing: tuple[str, ...]


def verdict(keys: Sequence[str], classes: Sequence[int]) -> Verdict:
    """A sample's class from its indicators' classes, in which 0 stands for no value."""
    worst = max(classes)
    return Verdict(
        worst,
        tuple([key for key, found in zip(keys, classes, strict=True) if found == worst]) if worst else (),
        tuple([key for key, found in zip(keys, classes, strict=True) if not found]),
    )


def position(indicator: Indicator, value: Values) -> Values:
    """A value's place among its limits: class k covers (k - 1, k], and 0 is ideal. NaN stays NaN.

    It is linear between limits and jumps over classes that share one. Past the last limit it nears the end of that
    class without reaching it, so worse water always has a higher position.
    """
    first, *others = (_side_position(limits, value) for limits in indicator.sides)
    result: Values = sum(others, first)  # the sides meet at the ideal, so at most one is not 0
    return result


def class_at(place: Any) -> Any:
    """The class that a position lies in, as a float: NaN stays NaN."""
    return -(-place // 1) + (place == 0)


def possible(indicator: Indicator, value: Any) -> Any:
    """Whether water can have this value. NaN cannot."""
    lowest, highest = indicator.possible
    return (value >= lowest) & (value <= highest)


def without_drift(indicator: Indicator, value: Values) -> Values:
    """Zero for a value that is a little under zero; any other as it is."""
    number: Any = value
    drifted = (number < 0) & (number >= -indicator.zero_drift)
    result: Values = number * (1 - drifted) + 0.0
    return result


def gradable(indicator: Indicator, value: Any, qualifier: Any) -> Any:
    """Whether a result can be true. A pH cannot go undetected."""
    return possible(indicator, value) & ((qualifier != NOT_DETECTED) | (len(indicator.sides) == 1))


def best_value(indicator: Indicator, value: Values, qualifier: int) -> Values:
    """The value that a result counts as: the best it allows. That is 0 for a pollutant's <x, but x for oxygen's."""
    if not qualifier:
        return value
    low, high = _allowed_values(indicator, value, qualifier)
    best: Values = _smaller(_larger(indicator.sides[0].ideal, low), high)
    return best


def position_range(indicator: Indicator, value: Values, qualifier: int, worst_class: int) -> tuple[Values, Values]:
    """The best and the worst position that a result allows. They differ for <x, >x and past an open-ended table."""
    best = position(indicator, best_value(indicator, value, qualifier))
    worst: Any = best
    if qualifier:
        worst = _larger(*(position(indicator, end) for end in _allowed_values(indicator, value, qualifier)))
    unlimited_classes = worst_class - 1 - indicator.limit_count
    return best, worst + unlimited_classes * (worst > indicator.limit_count)


def class_spans(indicator: Indicator, water_class: int) -> list[tuple[float, float]]:
    """The (better end, worse end) of each stretch of values in a class: two for pH, none where limits are shared.

    The class past the last limit has no worse end, so it is given the width of the class before it.
    """
    spans = []
    for limits in indicator.sides:
        edges = (limits.ideal, *limits.values, limits.values[-1] + limits.sign * _last_width(limits))
        if water_class < len(edges) and (water_class == 1 or edges[water_class - 1] != edges[water_class]):
            lowest, highest = indicator.possible
            spans.append((edges[water_class - 1], min(max(edges[water_class], lowest), highest)))
    return spans


def _allowed_values(indicator: Indicator, value: Any, qualifier: int) -> tuple[Any, Any]:
    lowest, highest = indicator.possible
    if qualifier == NOT_DETECTED:  # it states no limit to be pessimistic about
        zero = (value != value) * 0.0
        return zero, zero
    just_past = 1e3 * _ON_THE_LIMIT * abs(value) + 1e-30
    return (lowest, _larger(value - just_past, lowest)) if qualifier == BELOW else (value + just_past, highest)


def _side_position(limits: Limits, value: Any) -> Any:
    badness = limits.sign * value
    edges = [limits.sign * edge for edge in (limits.ideal, *limits.values)]
    failed = [badness > edges[0]]
    for edge in edges[1:]:
        slack = _ON_THE_LIMIT * abs(edge)
        failed.append(badness >= edge - slack if limits.strict else badness > edge + slack)
    excess = abs(badness - edges[-1])
    place = failed[-1] * (len(limits.values) + _inside(excess / (excess + _last_width(limits))))
    for number, (better, worse) in enumerate(pairwise(edges)):
        if worse > better:
            within = failed[number] > failed[number + 1]
            place = place + within * (number + _inside((badness - better) / (worse - better)))
    return place


def _last_width(limits: Limits) -> float:
    widths = [abs(worse - better) for better, worse in pairwise((limits.ideal, *limits.values)) if worse != better]
    return widths[-1] if widths else 1.0


def _inside(share: Any) -> Any:
    return _smaller(_larger(share, SCORE_STEP), 1.0)


def _larger(a: Any, b: Any) -> Any:
    return a * (a >= b) + b * (a < b)


def _smaller(a: Any, b: Any) -> Any:
    return a * (a <= b) + b * (a > b)
