"""Many samples' results, in a standard's units and placed among its limits."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.grading import rule
from station_agent.grading.standards import Indicator, Standard
from station_agent.records import ABOVE, BELOW, NOT_DETECTED

_BLOCK_ROWS = 8000  # the rule makes some thirty temporary arrays


class Results(Struct, kw_only=True):
    """The arrays are rows x indicators, with NaN where a value is missing, unreadable or impossible."""

    standard: Standard
    indicators: tuple[Indicator, ...]
    values: NDArray[np.float64]  # a result such as <x counts as the best value it allows
    qualifiers: NDArray[np.uint8]
    positions: NDArray[np.float64]
    worst_positions: NDArray[np.float64]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(indicator.key for indicator in self.indicators)

    @property
    def unofficial(self) -> tuple[str, ...]:
        """What is counted here although the official assessment leaves it out."""
        return tuple(indicator.key for indicator in self.indicators if not indicator.official)

    def by_key(self) -> dict[str, NDArray[np.float64]]:
        """The values as a grader takes them."""
        return dict(zip(self.keys, self.values.T, strict=True))

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        """Only these rows of the arrays."""
        return structs.replace(
            self,
            values=self.values[rows],
            qualifiers=self.qualifiers[rows],
            positions=self.positions[rows],
            worst_positions=self.worst_positions[rows],
        )


def place(results: Results, at: int, stated: NDArray[np.float64], qualifiers: NDArray[np.uint8]) -> None:
    """Fill in the column of indicator `at` from the values as they were stated."""
    indicator = results.indicators[at]
    results.qualifiers[:, at] = qualifiers
    for qualifier in (0, BELOW, ABOVE, NOT_DETECTED):
        alike = np.flatnonzero(qualifiers == qualifier)
        for start in range(0, len(alike), _BLOCK_ROWS):
            rows = alike[start : start + _BLOCK_ROWS]
            results.values[rows, at] = rule.best_value(indicator, stated[rows], qualifier)
            results.positions[rows, at], results.worst_positions[rows, at] = rule.position_range(
                indicator, stated[rows], qualifier, results.standard.worst_class
            )


def place_sum(results: Results, at: int, parts: Sequence[tuple[NDArray[np.float64], NDArray[np.uint8]]]) -> None:
    """Fill in a column with the sum of `parts`. Where one was not measured, the sum is "at least" the others'."""
    stated, qualifiers = map(np.array, zip(*parts, strict=True))
    absent = np.isnan(stated)
    open_ended = np.where((absent | (qualifiers == ABOVE)).any(axis=0), ABOVE, 0).astype(np.uint8)
    at_limits = np.where(absent.all(axis=0), np.nan, np.nansum(stated, axis=0))
    place(results, at, at_limits, open_ended)
    worst = results.worst_positions[:, at].copy()
    place(results, at, at_limits - (stated * (qualifiers == BELOW)).sum(axis=0, where=~absent), open_ended)
    results.worst_positions[:, at] = worst
