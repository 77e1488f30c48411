"""Turns each sample's readings into those of the derived channels."""

import math
from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import msgspec

from station_agent.errors import InputError, suggestion
from station_agent.quality.derived.counter import CounterState, Tally
from station_agent.quality.derived.gradient import gradient
from station_agent.quality.derived.kinds import Counter, Derivation, Formula, Model, Rating, Table
from station_agent.records import (
    ESTIMATED,
    FAIL,
    FLAG_BITS,
    GOOD,
    MAINTENANCE,
    MISSING,
    QUALIFIER_BITS,
    SUSPECT,
    TIME_GUESSED,
    TIME_UNVERIFIED,
    WHOLE_DAY,
)

ChannelReading = tuple[str, float | None, int]  # channel, value, status
Flagged = tuple[float, int]  # a value and its own flag
# Takes a model's name, its inputs by channel, and the channel to estimate. None when it cannot say.
Estimate = Callable[[str, dict[str, float], str], Flagged | None]
Offset = Callable[[str, int], float]  # what the corrections add to a channel at a time

Known = tuple[int, float | None, int]  # an input's time, raw value and status
# Takes a channel and a range of times, both ends included, and gives its last stored reading in there.
LookUp = Callable[[str, int, int], Known | None]

_INHERITED_BITS = ESTIMATED | TIME_GUESSED | TIME_UNVERIFIED | MAINTENANCE
_NEVER_HEARD = (0, None, MISSING)


class _SoftSensor(NamedTuple):
    estimate: Callable[[list[float]], Flagged | None]


class _Derivation(NamedTuple):
    channel: str
    inputs: tuple[str, ...]
    max_age_ms: int
    compute: Formula | Tally | _SoftSensor
    linear: bool
    rated_to: float
    marks: int
    valid: tuple[float, float]


class Deriver:
    """A channel is derived whenever its first input arrives, with the latest values of its other inputs.

    It is fed raw values. A linear channel has corrections of its own; any other is derived from corrected inputs.
    """

    def __init__(
        self,
        derivations: Mapping[str, Derivation],
        units: Mapping[str, str],
        valid: Mapping[str, tuple[float, float]] | None = None,
        estimate: Estimate | None = None,
        state: Mapping[str, Any] | None = None,
        offset: Offset | None = None,
        look_up: LookUp | None = None,
    ) -> None:
        """`units` names every channel. `state` is what the property of that name gave before a restart."""
        counters = msgspec.convert(state or {}, dict[str, CounterState])
        self._offset = offset
        self._look_up = look_up
        self.lacked: dict[str, tuple[str, ...]] = {}  # by channel: the inputs that its last missing value lacked
        self._steps: list[_Derivation] = []
        for channel in _dependency_order(derivations, units):
            kind = derivations[channel]
            try:
                compute = _computation(channel, kind, units, estimate, counters.get(channel))
            except InputError as error:
                given = ", ".join(f"'{name}' in {units[name] or 'no unit'}" for name in kind.inputs)
                raise InputError(f"channels.{channel}.derive: {error} Check its unit and those of {given}.") from None
            self._steps.append(
                _Derivation(
                    channel,
                    kind.inputs,
                    kind.max_age.ms,
                    compute,
                    linear=gradient(channel, kind, units) is not None,
                    rated_to=kind.rated_to if isinstance(kind, Rating | Table) else math.inf,
                    marks=ESTIMATED if isinstance(kind, Model) else 0,
                    valid=(valid or {}).get(channel, (-math.inf, math.inf)),
                )
            )
        self.inputs = frozenset(name for step in self._steps for name in step.inputs)
        self._latest: dict[str, Known] = dict.fromkeys(self.inputs, _NEVER_HEARD)

    @property
    def state(self) -> dict[str, Any]:
        """The counters' last totals, ready for JSON. Store it in the same commit as the readings."""
        tallies = ((step.channel, step.compute) for step in self._steps if isinstance(step.compute, Tally))
        return {channel: msgspec.to_builtins(tally.state) for channel, tally in tallies if tally.state}

    def remember(self, channel: str, time_ms: int, value: float | None, status: int) -> None:
        """Take note of an input's reading without deriving anything."""
        self._latest[channel] = (time_ms, value, status)

    def feed(self, time_ms: int, readings: Iterable[ChannelReading], *, late: bool = False) -> list[ChannelReading]:
        """The derived readings for this moment, each after those it depends on.

        `late` readings are paired with the stored inputs of their own time, and change nothing for the present ones.
        A counter gives no amount for them: what it counted is in the amount of the reading after.
        """
        known, arrived = dict(self._latest) if late else self._latest, set()
        for channel, value, status in readings:
            if channel in self.inputs:
                known[channel] = (time_ms, value, status)
                arrived.add(channel)
        derived: list[ChannelReading] = []
        for step in self._steps:
            due = step.inputs[0] in arrived and not (late and isinstance(step.compute, Tally))
            if due and (result := self._derive(step, time_ms, known, late)):
                known[step.channel] = (time_ms, *result)
                arrived.add(step.channel)
                derived.append((step.channel, *result))
        return derived

    def _derive(
        self, step: _Derivation, time_ms: int, known: Mapping[str, Known], late: bool
    ) -> tuple[float | None, int] | None:
        values, flag, marks = [], GOOD, step.marks | known[step.inputs[0]][2] & WHOLE_DAY
        lacked: tuple[str, ...] = ()
        for name in step.inputs:
            heard_ms, value, status = known[name]
            too_new = heard_ms - time_ms > step.max_age_ms
            if self._look_up and (too_new or (late and heard_ms != time_ms)):
                heard_ms, value, status = self._look_up(name, time_ms - step.max_age_ms, time_ms) or known[name]
            if abs(time_ms - heard_ms) > step.max_age_ms:
                lacked += (name,)
                continue
            marks |= status & _INHERITED_BITS
            if value is not None and status & FLAG_BITS <= SUSPECT:
                if self._offset and not step.linear and (offset := self._offset(name, heard_ms)):
                    value = round(value + offset, 9)
                values.append(value)
                # A detection or range limit is not the value itself.
                if status & FLAG_BITS == SUSPECT or status & QUALIFIER_BITS:
                    flag = SUSPECT
            else:
                lacked += (name,)
        self.lacked[step.channel] = lacked
        if lacked:
            return None, MISSING | marks
        if isinstance(step.compute, Tally):
            if (counted := step.compute.add(time_ms, values[0])) is None:
                return None
            value, flag = counted[0], max(flag, counted[1])
        elif isinstance(step.compute, _SoftSensor):
            value, own_flag = step.compute.estimate(values) or (None, flag)
            flag = max(flag, own_flag)
        else:
            value = _evaluate(step.compute, values)
        if value is None or not math.isfinite(value):
            return None, MISSING | marks
        value = float(f"{value:.12g}") + 0.0  # 39.55 rather than 39.549999999999997, and never -0.0
        if not step.valid[0] <= value <= step.valid[1]:
            return value, FAIL | marks
        return value, (SUSPECT if values[0] > step.rated_to else flag) | marks


def _evaluate(formula: Formula, values: list[float]) -> float | None:
    try:
        return formula(*values)
    except OverflowError:
        return None


def _computation(
    channel: str, kind: Derivation, units: Mapping[str, str], estimate: Estimate | None, state: CounterState | None
) -> Formula | Tally | _SoftSensor:
    if isinstance(kind, Counter):
        return Tally(kind, units[kind.counter], units[channel], state)
    if isinstance(kind, Model):
        model, names = kind.model, kind.inputs
        return _SoftSensor(
            lambda values: estimate(model, dict(zip(names, values, strict=True)), channel) if estimate else None
        )
    return kind.formula([units[name] for name in kind.inputs], units[channel])


def _dependency_order(derivations: Mapping[str, Derivation], channels: Mapping[str, str]) -> list[str]:
    needs = {channel: kind.inputs for channel, kind in derivations.items()}
    for channel, inputs in needs.items():
        for name in inputs:
            if name not in channels:
                cure = suggestion(name, channels.keys() - {channel})
                raise InputError(f"channels.{channel}.derive: there is no channel '{name}'. {cure}")
    try:
        return [channel for channel in TopologicalSorter(needs).static_order() if channel in derivations]
    except CycleError as error:
        circle = error.args[1][::-1]
        raise InputError(
            f"channels.{circle[0]}.derive: it depends on itself ({' needs '.join(circle)}). "
            "Derive one of these from a measured channel."
        ) from None
