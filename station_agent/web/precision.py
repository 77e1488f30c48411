"""How many decimals a sensor reports, learnt from its readings."""

from collections.abc import Iterable
from decimal import Decimal
from statistics import median_high

_DIGITS = 7  # more are the noise of a 32-bit register


def decimals(readings: Iterable[float | None]) -> int | None:
    """The median over the different readings, so that neither round ones nor a corrected stretch decide it."""
    exponents = [Decimal(f"{value:.{_DIGITS}g}").as_tuple().exponent for value in set(readings) if value]
    return median_high(max(0, -int(exponent)) for exponent in exponents) if exponents else None
