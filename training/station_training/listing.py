"""Small tables of results and their numbers, the same in the terminal and in a report."""

import math
import numbers
from collections.abc import Sequence

from msgspec import Struct

from station_agent.terminal.tables import print_table

MISSING = "–"


class Listing(Struct, frozen=True):
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def show(self) -> None:
        print(f"\n{self.caption}")
        print_table(self.headings, (list(map(number, row)) for row in self.rows), right=self.headings[1:])


def number(value: object) -> object:
    """A number as a reader wants it, and a dash where there is none. Anything else is left as it is."""
    if value is None:
        return MISSING
    if not isinstance(value, numbers.Real) or isinstance(value, numbers.Integral):
        return value
    real = float(value) + 0.0  # no negative zero
    if math.isnan(real):
        return MISSING
    if 100 <= abs(real) < 1e12:  # a level high above the sea keeps its centimetres
        return f"{real:.2f}".removesuffix(".00") if abs(real) < 10_000 else f"{real:.0f}"
    return f"{real:.4g}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"
