"""Where the level stands for the season, and its likely range in the coming months."""

from collections.abc import Sequence

import numpy as np

from station_agent.errors import InputError
from station_agent.forecasting.glitches import screen
from station_agent.forecasting.long_range.fitted import long_range_of, whole_record
from station_agent.forecasting.long_range.message import MOST_MONTHS, Month, Outlook
from station_agent.forecasting.long_range.standing import AMPLE_YEARS, FEWEST_YEARS, ranked
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import note
from station_agent.forecasting.periods import first_day, ordinal
from station_agent.forecasting.scenario import Projection, measured_after
from station_agent.forecasting.series import Floats, PeriodSeries

_LONGEST_BRIDGE_DAYS = 45  # between two dips, of which a straight line gives the days in between


def outlook(model: Model, series: PeriodSeries, months: int, language: str = "en") -> Outlook:
    """The outlook from the series' last level. Drivers that the series has after that are used."""
    fitted = long_range_of(model)
    if model.period == "year":
        raise InputError("an outlook is of months, and this model steps by the year. Train one on days or months.")
    issued, up = int(series.observed()[-1]), fitted.hydrology.up
    today = first_day(issued, model.period)
    this_month = ordinal(today, "month")
    record = whole_record(model, screen(model, series).latest)
    record = record.between(record.start, issued + 1)

    def start_of(month: int) -> int:
        return ordinal(first_day(month, "month"), model.period)

    def placed(month: int, value: float, periods: int | None = None, ends: Sequence[float] = ()) -> Month:
        """Among the means of the other years, over the whole month or its first `periods`."""
        earlier = range(month - 12, ordinal(first_day(record.start, model.period), "month") - 1, -12)
        spans = [(start_of(each), min(start_of(each + 1), start_of(each) + (periods or 31))) for each in earlier]
        others = model.rounded(np.array([_mean(record, *span) for span in spans]))
        value = float(model.rounded(np.array(value)))
        lower, upper = ends or (None, None)
        unranked = Month(month=f"{first_day(month, 'month'):%Y-%m}", value=value, years=1, lower=lower, upper=upper)
        return ranked(unranked, others[~np.isnan(others)], up)

    # A month that has only begun is compared with the same days of the other years.
    so_far = None if issued + 1 == start_of(this_month + 1) else issued + 1 - start_of(this_month)
    now = placed(this_month, _mean(record, start_of(this_month), issued + 1), so_far)
    # Always the longest, so that a month's figures do not depend on how many were asked for.
    steps = max(start_of(this_month + MOST_MONTHS + 1) - 1 - issued, model.horizon)
    projection = Projection(model, series, issued, steps)
    outcome, coming = projection.under(measured_after(model, series, issued, steps, until=series.end)), []
    for month in range(this_month + 1, this_month + months + 1):
        rows = slice(start_of(month) - issued - 1, start_of(month + 1) - issued - 1)
        ends = model.rounded(np.quantile(outcome.paths[rows].mean(axis=0), (0.05, 0.95))).tolist()
        coming.append(placed(month, float(outcome.value[rows].mean()), ends=ends))
    notes = projection.doubts()
    if now.years < FEWEST_YEARS:
        notes.append(note("unranked", years=now.years, fewest=FEWEST_YEARS))
    elif now.years < AMPLE_YEARS:
        notes.append(note("few_years", years=now.years))
    return Outlook(
        as_of=str(today),
        target_is="height" if up > 0 else "depth",
        now=now,
        coming=coming,
        explained=fitted.explains,
        notes=[each.text(language) for each in notes],
    )


def _mean(record: PeriodSeries, start: int, end: int) -> float:
    """The mean of the levels in these periods. Without any, it is read off the line between the dips on each side."""
    levels: Floats = record.between(start, end).values[:, 0]
    if not np.isnan(levels).all():
        return float(np.nanmean(levels))
    observed = record.observed()
    around = np.concatenate([observed[observed < start][-1:], observed[observed >= end][:1]])
    if record.period != "day" or len(around) < 2 or around[1] - around[0] > _LONGEST_BRIDGE_DAYS:
        return np.nan
    return float(np.interp((start + end - 1) / 2, around, record.values[around - record.start, 0]))
