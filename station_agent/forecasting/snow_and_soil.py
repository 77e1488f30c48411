"""A snow pack and a soil bucket, which turn daily rain into the water that can reach the aquifer.

Amounts are in millimetres of water and temperatures in degrees Celsius. Nothing here is fitted to a site: the results
are features, and the forecaster learns how much each matters.
"""

import numpy as np

from station_agent.forecasting.series import Floats

MELT_MM_PER_DEGREE_DAY = 3.0  # the melt factor k
# Precipitation turns from snow to rain over this many degrees around the melting point.
_SLEET_DEGREES = 3.0


def snow(rain_mm: Floats, temperature_c: Floats, melts_at_c: float) -> tuple[Floats, Floats]:
    """Each day's snow pack, and the rain and melt that leave it, by the degree-day (temperature-index) method.

        snowfall = rain * clip(0.5 + (T0 - T) / sleet, 0, 1)
        pack[t]  = max(0, pack[t-1] + snowfall - k * max(T - T0, 0))
        water    = rain - (pack[t] - pack[t-1])

    T0 is `melts_at_c` and k is the melt factor. The recursion is solved at once: the pack is the running balance less
    its lowest value so far.
    """
    snowfall = rain_mm * np.clip((melts_at_c - temperature_c) / _SLEET_DEGREES + 0.5, 0, 1)
    balance = np.cumsum(snowfall - MELT_MM_PER_DEGREE_DAY * np.maximum(temperature_c - melts_at_c, 0))
    pack = balance - np.minimum.accumulate(np.minimum(balance, 0))
    return pack, np.maximum(rain_mm - np.diff(pack, prepend=0), 0)


def melt_ahead(rain_mm: Floats, temperature_c: Floats) -> Floats:
    """The water that leaves `snow` at 0 degrees, for (rows, 1 + horizon) weather of today and as expected after it."""
    pack, water = snow(rain_mm[:, 0], temperature_c[:, 0], 0)
    days = [water]
    for rain, degrees in zip(rain_mm.T[1:], temperature_c.T[1:], strict=True):
        snowfall = rain * np.clip(0.5 - degrees / _SLEET_DEGREES, 0, 1)
        before, pack = pack, np.maximum(pack + snowfall - MELT_MM_PER_DEGREE_DAY * np.maximum(degrees, 0), 0)
        days.append(rain - (pack - before))
    return np.column_stack(days)


def soil(water_mm: Floats, evaporation_mm: Floats, capacity_mm: float) -> tuple[Floats, Floats]:
    """How full a bucket of capacity C is each day (0 to 1), and what overflows from it as recharge.

        S[t]     = S[t-1] + water - evaporation * min(1, S[t-1] / (C / 2))
        recharge = max(S[t] - C, 0), after which S[t] is held between 0 and C

    So evaporation slows once the bucket is half empty. It starts half full.
    """
    half = stored = capacity_mm / 2
    totals = []
    for water, evaporation in zip(water_mm.tolist(), evaporation_mm.tolist(), strict=True):
        stored += water - (evaporation if stored > half else evaporation * stored / half)
        totals.append(stored)
        stored = capacity_mm if stored > capacity_mm else max(stored, 0.0)
    total = np.array(totals)
    return np.clip(total / capacity_mm, 0, 1), np.maximum(total - capacity_mm, 0)
