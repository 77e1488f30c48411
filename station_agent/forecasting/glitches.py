"""Leaving values that cannot be real out of a series, and saying so."""

from collections.abc import Container, Mapping, Sequence
from datetime import date

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.forecasting.datum import datum_offset
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note, note
from station_agent.forecasting.periods import first_day
from station_agent.forecasting.plausible import NO_LIMITS, Limits, driver_limits
from station_agent.forecasting.series import Days, PeriodSeries, from_days, step_days
from station_agent.models.manifest import Input, Period


class Screened(Struct, frozen=True, kw_only=True):
    """A series as a model may use it.

    A driver's glitch is always a gap. A level beyond its limits is "wild": while it lasts, it may be a great flood or
    a sensor that was moved, so it is forecast from. Once the level is back within the limits, it becomes a gap.
    """

    with_wild: PeriodSeries
    without_wild: PeriodSeries
    wild: NDArray[np.intp]  # the periods that have a wild level
    latest: PeriodSeries  # whichever of the two the forecast from the last level uses
    notes: list[Note]  # on what `latest` leaves out


def screen(model: Model, series: PeriodSeries) -> Screened:
    """Judge a series by the limits of the model's training data, which no later value can change."""
    with_wild, notes = screen_drivers(model, series, model.details.foreseen)
    offset = datum_offset(model, series)
    lowest, highest = model.level_limits()
    limits = [(lowest + offset, highest + offset), *(NO_LIMITS for _ in series.names[1:])]
    without_wild, level_notes = left_out(with_wild, limits)
    wild = np.setdiff1d(series.observed(), without_wild.observed())
    still_wild = len(wild) > 0 and wild[-1] == series.observed()[-1]
    return Screened(
        with_wild=with_wild,
        without_wild=without_wild,
        wild=wild,
        latest=with_wild if still_wild else without_wild,
        notes=notes if still_wild else [*level_notes, *notes],
    )


def screen_drivers(model: Model, series: PeriodSeries, planned: Container[str]) -> tuple[PeriodSeries, list[Note]]:
    """Leave out the drivers' glitches. A `planned` driver may always be zero: a plan can shut anything off."""
    limits = [
        (min(lowest, 0) if name in planned else lowest, highest)
        for name, (lowest, highest) in zip(series.names[1:], model.driver_limits(), strict=True)
    ]
    return left_out(series, [NO_LIMITS, *limits])


def screen_days(
    daily: Mapping[str, Days], inputs: Sequence[Input], period: Period
) -> tuple[dict[str, Days], list[Note]]:
    """Leave out the drivers' glitches before days are made into months or years, in which one could hide.

    A model of months knows nothing of single days, so each driver's days are judged by themselves.
    """
    kept, notes = dict(daily), []
    for driver in inputs[1:]:
        days = daily.get(driver.name, {})
        if period in ("hour", "day") or step_days(days) > 1:
            continue
        series = from_days(daily, [driver], "day")
        series, found = left_out(series, [driver_limits(series.values[:, 0], driver.name, driver.unit, "day")])
        kept[driver.name] = {day: days[day] for day in map(date.fromordinal, series.observed().tolist())}
        notes += found
    return kept, notes


def left_out(series: PeriodSeries, limits: Sequence[Limits]) -> tuple[PeriodSeries, list[Note]]:
    """The series with gaps for the values beyond each column's limits, and a note for each column that had any."""
    values, notes = series.values.copy(), []
    for name, column, (lowest, highest) in zip(series.names, values.T, limits, strict=True):
        rows = np.flatnonzero((column < lowest) | (column > highest))
        if len(rows):
            day = first_day(series.start + int(rows[0]), series.period)
            notes.append(note("glitches", name=name, count=len(rows), value=float(column[rows[0]]), day=day))
            column[rows] = np.nan
    return structs.replace(series, values=values), notes
