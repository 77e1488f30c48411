"""Which columns a detector should watch, and what it must know of each."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.events.detector import Readings, thinned
from station_agent.events.from_files.tables import History, Remark
from station_agent.events.model import MOST_CHANNELS, Gauge, Watched
from station_agent.files.table import Column
from station_agent.forecasting.roles import named_role
from station_agent.models.manifest import Input
from station_agent.models.program import Floats
from station_agent.times import BEGINNING_MS, DAY_MS, HOUR_MS, MINUTE_MS, rough_age
from station_agent.units import conversion

FEWEST_DAYS = 7
_LONGEST_INTERVAL_MS = 12 * HOUR_MS
_RISES_IN_STORMS = re.compile(r"level|stage|flow|discharge|ga[u]?ge.?h|pegel|水位|流量", re.IGNORECASE)
_HOUSEKEEPING = re.compile(r"batt|volt|rssi|signal|^record$|^rec(ord)?[ _]?n|电池|电压", re.IGNORECASE)


class Chosen(Struct):
    channels: list[Watched] = []
    gauges: list[Gauge] = []
    record: dict[str, Readings] = {}
    units: dict[str, str | None] = {}

    @property
    def inputs(self) -> tuple[Input, ...]:
        names = [each.name for each in self.channels] + [each.name for each in self.gauges]
        return tuple(Input(name=name, unit=self.units[name]) for name in names)


def choose(history: History, named: Sequence[str], until_ms: int, warn: Remark) -> Chosen:
    """The named columns, each of which must be fit; or, with none named, all that are, and a warning of the others."""
    chosen, unfit = Chosen(), []
    for name in dict.fromkeys(named or [each.name for each in history.table.columns]):
        column = history.column(name)
        readings = history.readings(column).between(BEGINNING_MS, until_ms)
        if column.name in chosen.record:
            continue
        if named_role(column.name) == "rain":
            chosen.gauges.append(_gauge(column, readings))
        elif reason := _why_unfit(column.name, readings, by_default=not named):
            unfit.append(f"'{column.name}' {reason}")
            continue
        else:
            chosen.channels.append(_watched(column.name, readings))
        chosen.record[column.name], chosen.units[column.name] = readings, column.unit
    if named and unfit:
        raise InputError(f"{history.path}: {'; '.join(unfit)}. Leave it out of --channels, or give a longer history.")
    if not chosen.channels:
        reasons = "; ".join(unfit) or "it has no numeric column besides rain"
        raise InputError(f"{history.path}: there is nothing to learn from: {reasons}.")
    if len(chosen.channels) > MOST_CHANNELS:
        raise InputError(
            f"{history.path}: a detector watches up to {MOST_CHANNELS} channels, and this has "
            f"{len(chosen.channels)}. Name the water's own with --channels."
        )
    for reason in unfit:
        warn(f"{reason}, so it is left out.")
    return chosen


def _known(readings: Readings) -> tuple[Floats, Floats]:
    times, values = map(np.array, thinned(readings))
    return times[~np.isnan(values)], values[~np.isnan(values)]


def _why_unfit(name: str, readings: Readings, *, by_default: bool) -> str | None:
    times, values = _known(readings)
    if not len(times):
        return "has no values"
    if len(times) > 2 and (interval_ms := np.median(np.diff(times))) > _LONGEST_INTERVAL_MS:
        return f"has a value only every {rough_age(interval_ms)}, and needs one at least every 12h"
    if (days := len(np.unique(times // DAY_MS))) < FEWEST_DAYS:
        return f"has too little history: values on {days} of the {FEWEST_DAYS} days that it needs"
    distinct = np.unique(values)
    if len(distinct) == 1:
        return f"is constant at {values[0]:g}"
    if by_default and distinct.tolist() == [0, 1]:
        return "is only ever 0 or 1, like a label or a switch"
    if by_default and _HOUSEKEEPING.search(name):
        return "seems to be about the logger, not the water (--channels overrules this)"
    return None


def _watched(name: str, readings: Readings) -> Watched:
    times, values = _known(readings)
    steps = np.abs(np.diff(values))
    least = float(np.quantile(steps[steps > 1e-9 * steps.max()], 0.05, method="lower"))
    # What a day's largest misses would be if nothing were known of its shape.
    before = values[np.maximum(np.searchsorted(times, times - 10 * MINUTE_MS, side="right") - 1, 0)]
    days = np.flatnonzero(np.diff(times // DAY_MS, prepend=np.nan))
    quick = np.maximum.reduceat(np.abs(values - before), days)
    slow = (np.maximum.reduceat(values, days) - np.minimum.reduceat(values, days)) / 2
    return Watched(
        name=name,
        interval_ms=int(np.median(np.diff(times))),
        least=least,
        cautious=(max(least, float(np.median(quick))), max(least, float(np.median(slow)))),
        rises_in_storms=bool(_RISES_IN_STORMS.search(name)) and named_role(name) != "pumping",
    )


def _gauge(column: Column, readings: Readings) -> Gauge:
    """A gauge may give the rain since its last reading, a rate, or a total that grows and is sometimes reset."""
    times, values = _known(readings)
    length, _, period = (column.unit or "mm").partition("/")
    to_mm = 1.0
    with suppress(InputError):  # a unit that is no length, such as tips: each is taken for a millimetre
        to_mm = conversion(length, "mm")[0]
    if period and len(times) > 1:
        to_mm *= float(np.median(np.diff(times))) / {"min": MINUTE_MS, "d": DAY_MS}.get(period, HOUR_MS)
    steps = np.diff(values)
    stays_up = np.sum((steps == 0) & (values[1:] > 0)) > np.sum(steps < 0)
    total = bool(not period and stays_up and np.sum(steps < 0) < np.sum(steps > 0) / 2)
    return Gauge(name=column.name, to_mm=to_mm, running_total=total)
