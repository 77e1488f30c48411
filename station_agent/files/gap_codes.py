"""Figures that stand for "no value" in a file that does not say so."""

import math
from array import array
from collections.abc import Sequence, Set
from itertools import compress, count, groupby, pairwise
from operator import eq, itemgetter
from typing import TYPE_CHECKING

from station_agent.files.cells import is_packed

if TYPE_CHECKING:
    from station_agent.files.table import Column

Span = tuple[float, float]

_ALWAYS = {-999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -99999.0, -999999.0, -999999999.0, 999999999.0}
_NINES = {float(f"{'9' * whole}.{'9' * decimals}") for whole in range(2, 11) for decimals in range(5)} - {99}
_REGISTER_ENDS = {end / 10**decimals for end in (32767, 32768, 65535, 2**31 - 1, 2**31) for decimals in range(4)}
_FILL_VALUES = {2.0**32 - 1, 1e20, 1e30, 9.96921e36, 9.969209968386869e36, 3.402823e38, 3.4028235e38}
# These may also be true, so they are judged by the other values of their column.
_SOMETIMES = {sign * code for code in _NINES | _REGISTER_ENDS | _FILL_VALUES for sign in (1, -1)} | {
    *(-9.99, -99.0, -777.0, -888.0, -6999.0, -7777.0, -7999.0, -8888.0, -9998.0, 88888.0)
}
_BY_TEXT = {repr(code).removesuffix(".0"): code for code in _SOMETIMES}
_TEXTS = {code: text for text, code in _BY_TEXT.items()}
_CODES = frozenset(_ALWAYS | _SOMETIMES)
_GREATEST_ALONE = 1000  # in a column with no other value, 99.99 and 999.9 are believed
_SAMPLED = 30
_FEWEST_STEPS = 10  # that show how a series moves
_LEAP = 4  # times a large step


def suspected(text: str) -> float | None:
    """The figure of an unreadable cell, if it was set aside only for looking like a code."""
    return _BY_TEXT.get(text)


def take_out(column: "Column", cells: Sequence[str], declared: Sequence[float], earlier: Span | None) -> Span | None:
    """Empty the cells that are surely codes, and make those unreadable that look like one and stand apart.

    `earlier` is the span of the column's ordinary values in earlier blocks. Returns it widened by this block's.
    """
    codes = _CODES.union(declared) if declared else _CODES
    found = codes.intersection(cells.possibly_among(column.values, codes) if is_packed(cells) else column.values)
    sure = found & {*_ALWAYS, *declared}
    sample = column.values if found - sure else column.values[:: -(len(cells) // _SAMPLED + 1)]
    ordinary = [value for value in sample if value == value and value not in found] + list(earlier or ())
    span = (min(ordinary), max(ordinary)) if ordinary else None
    if sure:
        column.values = array("d", [math.nan if value in sure else value for value in column.values])
    apart = {code for code in found - sure if _stands_apart(code, span)}
    rows = [row for row, value in enumerate(column.values) if value in apart] if apart else []
    for row in rows + _out_of_step(column.values, found - sure - apart, found):
        if not column.qualifiers[row] and "*" not in cells[row]:
            column.values[row], column.unreadable[row] = math.nan, _TEXTS[column.values[row]]
    return span


def _out_of_step(values: Sequence[float], near: Set[float], codes: Set[float]) -> list[int]:
    """The rows of codes that are of the others' size, but that a smooth series leaps to and back from.

    A series that passes through 999.9, or levels off at 99.9, gets there by its usual steps.
    """
    if not near:
        return []
    is_present = list(map(eq, values, values))
    runs = list(map(itemgetter(0), groupby(compress(values, is_present))))  # the value of each run of equal ones
    steps = sorted([abs(b - a) for a, b in pairwise(runs) if a not in codes and b not in codes])
    if len(steps) < _FEWEST_STEPS:
        return []
    leap = _LEAP * steps[len(steps) * 95 // 100]
    found: set[int] = set()
    for code in near:
        own = [at for at, value in enumerate(runs) if value == code]
        leaping = [
            at
            for at in own
            if all(abs(runs[beside] - code) > leap for beside in (at - 1, at + 1) if 0 <= beside < len(runs))
        ]
        if 2 * len(leaping) > len(own):
            found.update(leaping)
    rows_of_runs = groupby(compress(count(), is_present), values.__getitem__) if found else ()
    return [row for at, (_, rows) in enumerate(rows_of_runs) if at in found for row in rows]


def _stands_apart(code: float, span: Span | None) -> bool:
    """Whether a code has another sign than the other values, over three times their size, or far from a tight band."""
    if span is None:
        return not 0 < code < _GREATEST_ALONE
    low, high = span
    nearest = min(max(code, low), high)
    reach = min(2 * abs(nearest), max(abs(nearest) / 2, 10 * (high - low)))
    return code * nearest <= 0 or abs(code - nearest) > reach
