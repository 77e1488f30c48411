"""Which derived channels are linear in their inputs. Such a channel follows a correction by a correction of its own."""

import math
from collections.abc import Mapping

from station_agent.quality.derived.kinds import Arithmetic, Barometric, Counter, Depth, Derivation, Elevation, Formula

_TRIAL_VALUES = (1.0, -3.7e5, -41.0, -0.013, 0.0, 0.27, 7.9, 113.0, 5.3e5)


def gradient(channel: str, kind: Derivation, units: Mapping[str, str]) -> dict[str, float] | None:
    """How far the channel moves when each input is shifted by 1. None where that depends on the values."""
    if isinstance(kind, Counter):
        return {kind.counter: 0.0}
    if not isinstance(kind, Barometric | Depth | Elevation | Arithmetic):
        return None
    formula = kind.formula([units[name] for name in kind.inputs], units[channel])
    found = {}
    for name in kind.inputs:
        if (slope := _slope(formula, [float(each == name) for each in kind.inputs])) is None:
            return None
        found[name] = slope
    return found


def _slope(formula: Formula, shifts: list[float]) -> float | None:
    """A formula is taken to be linear if it rises alike at values of every sign and size."""
    rises = []
    for stride in (0, 1, 4):
        for trial in range(len(_TRIAL_VALUES)):
            values = [_TRIAL_VALUES[(trial + stride * at) % len(_TRIAL_VALUES)] for at in range(len(shifts))]
            try:
                before, after = formula(*values), formula(*map(sum, zip(values, shifts, strict=True)))
            except OverflowError:
                return None
            if before is None or after is None:
                return None
            rises.append(after - before)
    even = all(math.isclose(rise, rises[0], rel_tol=1e-6, abs_tol=1e-9) for rise in rises)
    return rises[0] if even else None
