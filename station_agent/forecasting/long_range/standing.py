"""Where a level stands among those of the same season.

The Standardised Groundwater Index (Bloomfield and Marchant 2013) ranks a calendar month's n years from the lowest
water. Rank i has the percentile 100 (i - 0.5) / n, and the SGI is that percentile's standard normal quantile. Equal
values share their mean rank. The classes are those of the USGS's Groundwater Watch.
"""

from statistics import NormalDist

import numpy as np
from msgspec import structs

from station_agent.forecasting.long_range.message import Class, Month
from station_agent.forecasting.series import Floats

FEWEST_YEARS = 5
AMPLE_YEARS = 10  # with fewer, no month is called a record


def ranked(month: Month, others: Floats, up: int) -> Month:
    """The month with its standing among the `others`, which are the other years' values. `up` is -1 for a depth."""
    years = len(others) + 1
    if years < FEWEST_YEARS:
        return structs.replace(month, years=years)
    rank = 1 + np.count_nonzero(up * others < up * month.value) + np.count_nonzero(others == month.value) / 2
    share = float(rank - 0.5) / years
    lower, upper = np.quantile(others, (0.25, 0.75)).tolist()
    return structs.replace(
        month,
        percentile=round(100 * share, 1),
        sgi=round(NormalDist().inv_cdf(share), 4) + 0.0,
        standing=_class(100 * share, is_record=years >= AMPLE_YEARS and rank in (1, years)),
        years=years,
        normal_lower=float(f"{lower:.9g}"),
        normal_upper=float(f"{upper:.9g}"),
    )


def _class(percentile: float, *, is_record: bool) -> Class:
    if percentile < 25:
        return "record_low" if is_record else "much_below" if percentile < 10 else "below"
    if percentile > 75:
        return "record_high" if is_record else "much_above" if percentile > 90 else "above"
    return "normal"
