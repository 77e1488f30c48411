"""Which values of each input a hypersphere grader has seen, so that it can tell when one is far from them all.

The spheres alone miss this. They read class positions, in which pH 6.1 and pH 8.9 are the same, and a sphere that is
wide enough for the inputs that vary is too wide for a steady one. So each training value v makes a span familiar:

    v ± max(reach, _TAIL_SHARE |v - median|)
    reach = max(_SPREAD_SHARE (95th - 5th percentile), _CLASS_SHARE of the indicator's narrowest class)

A lone glitch among the samples makes only its own surroundings familiar, not everything up to it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from station_agent.grading.model_details import FamiliarValues
from station_agent.grading.rule import class_spans
from station_agent.grading.standards import Indicator
from station_agent.models.program import Floats

_SPREAD_SHARE = 1 / 3  # about one standard deviation
_CLASS_SHARE = 0.25  # so that an input which never moved, such as a steady non-detect, may move a little
_TAIL_SHARE = 0.25  # samples are sparse far from the median, so each stands for a wider span


def familiar_values(indicators: Sequence[Indicator], values: Floats) -> dict[str, FamiliarValues]:
    """The familiar values of each indicator that was measured. `values` has a column for each indicator."""
    empty = {}
    for indicator, column in zip(indicators, values.T, strict=True):
        if not np.isnan(column).all():
            low, middle, high = np.nanpercentile(column, [5, 50, 95]).tolist()
            reach = max(_SPREAD_SHARE * (high - low), _CLASS_SHARE * _narrowest_class(indicator))
            empty[indicator.key] = FamiliarValues(spans=(), middle=middle, reach=reach)
    return widened(empty, indicators, values)


def widened(
    known: Mapping[str, FamiliarValues], indicators: Sequence[Indicator], values: Floats
) -> dict[str, FamiliarValues]:
    """`known`, with the surroundings of these further samples made familiar too."""
    return {
        indicator.key: _with(known[indicator.key], column[~np.isnan(column)], indicator.possible)
        for indicator, column in zip(indicators, values.T, strict=True)
        if indicator.key in known
    }


def _with(familiar: FamiliarValues, seen: Floats, possible: tuple[float, float]) -> FamiliarValues:
    seen = np.unique(seen)
    reach = np.maximum(familiar.reach, _TAIL_SHARE * abs(seen - familiar.middle))
    added = np.clip(np.column_stack([seen - reach, seen + reach]), *possible).tolist()
    spans: list[tuple[float, float]] = []
    for low, high in sorted([*familiar.spans, *map(tuple, added)]):
        if spans and low <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(high, spans[-1][1])
        else:
            spans.append((low, high))
    return structs.replace(familiar, spans=tuple(spans))


def _narrowest_class(indicator: Indicator) -> float:
    spans = [span for k in range(1, indicator.limit_count + 1) for span in class_spans(indicator, k)]
    return min((abs(worse - better) for better, worse in spans if worse != better), default=0.0)
