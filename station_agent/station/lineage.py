"""Which channels are derived from which, and how a shift in one shows in the others."""

import math
from collections.abc import Iterable
from graphlib import TopologicalSorter

from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.quality.channel import Channel
from station_agent.quality.derived.kinds import Arithmetic, Barometric, Depth, Elevation

_TRIAL_VALUES = (1.0, -3.7e5, -41.0, -0.013, 0.0, 0.27, 7.9, 113.0, 5.3e5)


def named_channel(config: Config, name: str) -> Channel:
    if name not in config.channels:
        raise InputError(f"{config.path} has no channel '{name}'. {suggestion(name, config.channels)}")
    return config.channels[name]


def derived_from(config: Config, names: Iterable[str]) -> list[str]:
    """The channels that depend on these, however indirectly, each after its inputs."""
    needs = {name: channel.derive.inputs for name, channel in config.channels.items() if channel.derive}
    reached, found = set(names), []
    for name in TopologicalSorter(needs).static_order():
        if reached.intersection(needs.get(name, ())):
            reached.add(name)
            found.append(name)
    return found


def slopes(config: Config, name: str) -> dict[str, float | None]:
    """How far each derived channel moves when this one moves by 1. None where that depends on the value."""
    moved: dict[str, float | None] = {name: 1.0}
    for derived in derived_from(config, [name]):
        moved[derived] = _slope(config, derived, moved)
    del moved[name]
    return moved


def _slope(config: Config, name: str, moved: dict[str, float | None]) -> float | None:
    kind, units = config.channels[name].derive, config.units
    if not isinstance(kind, Barometric | Depth | Elevation | Arithmetic):
        return None
    shifts = [shift for each in kind.inputs if (shift := moved.get(each, 0.0)) is not None]
    if len(shifts) < len(kind.inputs):
        return None
    formula = kind.formula([units[each] for each in kind.inputs], units[name])
    rises = []
    # A formula is taken to be linear if it rises alike at values of every sign and size.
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
    return float(f"{rises[0]:.10g}") if even else None
