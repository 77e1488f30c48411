"""Samples made from a standard's limits."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from station_agent.grading.model import Integers
from station_agent.grading.model_features import FAMILIAR_WIDTHS, positions
from station_agent.grading.rule import class_at, class_spans
from station_agent.grading.standards import Indicator
from station_agent.models.program import Floats

_JUST_INSIDE = 1e-6  # how far from a limit a value is put to be surely in its class, as a share of the class's width


class Examples(Struct, frozen=True):
    values: Floats  # a row a sample, a column an indicator, NaN where not measured
    classes: Integers

    def __len__(self) -> int:
        return len(self.classes)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(np.vstack([self.values, other.values]), np.concatenate([self.classes, other.classes]))

    def take(self, rows: Integers) -> "Examples":
        return Examples(self.values[rows], self.classes[rows])


def by_the_rule(indicators: Sequence[Indicator], values: Floats) -> Examples:
    """Each row with the class of its worst indicator."""
    return Examples(values, class_at(np.nan_to_num(positions(indicators, values)).max(axis=1)).astype(np.int64))


def reachable_classes(indicators: Sequence[Indicator]) -> list[int]:
    """The classes that these indicators can give. Shared limits skip some: fluoride alone is never II or III."""
    return sorted({water_class for indicator in indicators for water_class in _own_classes(indicator)})


def mixed_samples(indicators: Sequence[Indicator], per_class: int, rng: np.random.Generator) -> Examples:
    """Draw samples like real water: one indicator decides the class, and the rest are anywhere from absent to as bad.

    A tenth of the values lie on each end of their class, because real results are often rounded onto a limit.
    """
    blocks = []
    for water_class in reachable_classes(indicators):
        able = [at for at, indicator in enumerate(indicators) if water_class in _own_classes(indicator)]
        deciding = rng.choice(able, per_class)
        # Drawn per sample, or with many indicators every sample would be averagely dirty and averagely complete.
        cleanness = np.exp(rng.uniform(-2, 3, per_class))
        gaps = rng.uniform(-1, 1, per_class)
        block = np.empty((per_class, len(indicators)))
        for at, indicator in enumerate(indicators):
            decides = deciding == at
            places = water_class * rng.random(per_class) ** cleanness
            classes = np.where(decides, water_class, np.floor(places) + 1).astype(np.int64)
            shares = np.where(decides, rng.random(per_class), places % 1)
            shares = np.select([rng.random(per_class) < 0.1, rng.random(per_class) < 0.1], [1, 0], shares)
            block[:, at] = _values_at(indicator, classes, shares, rng)
            block[~decides & (rng.random(per_class) < gaps), at] = np.nan
        blocks.append(block)
    return by_the_rule(indicators, np.vstack(blocks))


def limit_samples(indicators: Sequence[Indicator], rng: np.random.Generator) -> Examples:
    """The extremes of each class: one indicator, two or all of them, just inside it and at its far end."""
    blocks = []
    alone = np.eye(len(indicators), dtype=bool)
    for water_class in reachable_classes(indicators):
        for share in (0.0, 1 - _JUST_INSIDE):
            row = [_values_at(each, np.array([water_class]), np.array([share]), rng)[0] for each in indicators]
            able = np.flatnonzero([water_class in _own_classes(indicator) for indicator in indicators])
            present = np.vstack([alone[able], alone[able[:2]].any(axis=0), alone.any(axis=0)])
            blocks.append(np.where(present, row, np.nan))
    return by_the_rule(indicators, np.vstack(blocks))


def same_class_samples(
    indicators: Sequence[Indicator], classes: Sequence[int], per_class: int, rng: np.random.Generator
) -> Examples:
    """As the papers draw them: every indicator of a sample uniform between the same two limits."""
    blocks = [np.column_stack([_between_limits(each, k, per_class, rng) for each in indicators]) for k in classes]
    return Examples(np.vstack(blocks), np.repeat(classes, per_class))


def table_column(indicators: Sequence[Indicator], water_class: int) -> Floats:
    """Every indicator on its limit for this class. Class 0 is the ideal."""
    return np.array(
        [
            class_spans(each, _own_class_up_to(each, water_class))[0][1] if water_class else each.sides[0].ideal
            for each in indicators
        ]
    )


def _own_classes(indicator: Indicator) -> list[int]:
    return [k for k in range(1, indicator.limit_count + 2) if class_spans(indicator, k)]


def _own_class_up_to(indicator: Indicator, water_class: int) -> int:
    return max(k for k in _own_classes(indicator) if k <= water_class)


def _span_ends(indicator: Indicator, water_class: int, count: int, rng: np.random.Generator) -> Floats:
    """Draw `count` of the class's spans, as their better ends and their worse ends. Only pH has two to draw from."""
    spans = np.array(class_spans(indicator, water_class), dtype=np.float64)
    return spans[rng.integers(len(spans), size=count)].T


def _values_at(indicator: Indicator, classes: Integers, shares: Floats, rng: np.random.Generator) -> Floats:
    """Values that share of the way through their classes, or through the next better class that the indicator has."""
    values = np.empty(len(classes))
    for water_class in np.unique(classes).tolist():
        rows = classes == water_class
        own = _own_class_up_to(indicator, water_class)
        better, worse = _span_ends(indicator, own, int(rows.sum()), rng)
        share = np.maximum(shares[rows], _JUST_INSIDE)
        if own > indicator.limit_count:
            share = (1 + FAMILIAR_WIDTHS) ** (share**2) - 1 + _JUST_INSIDE
        values[rows] = better + share * (worse - better)
    return np.clip(values, *indicator.possible)


def _between_limits(indicator: Indicator, water_class: int, count: int, rng: np.random.Generator) -> Floats:
    own = _own_class_up_to(indicator, water_class)
    better, worse = _span_ends(indicator, own, count, rng)
    # Where this class shares its limit with a better one, the value is that limit. A shared pH range stays a range.
    shared = own < water_class and len(indicator.sides) == 1
    values: Floats = worse if shared else worse + rng.random(count) * (better - worse)
    return values
