"""A snow pack and a soil bucket, in millimetres. They turn rain into the water that can reach the aquifer."""

import numpy as np

from station_agent.forecasting.series import Floats

MELT_MM_PER_DEGREE_DAY = 3.0
# Precipitation turns from snow to rain over this many degrees around the melting point.
_SLEET_DEGREES = 3.0


def snow(rain_mm: Floats, temperature_c: Floats, melts_at_c: float) -> tuple[Floats, Floats]:
    """The pack, and the rain and melt that leave it."""
    snowfall = rain_mm * np.clip((melts_at_c - temperature_c) / _SLEET_DEGREES + 0.5, 0, 1)
    balance = np.cumsum(snowfall - MELT_MM_PER_DEGREE_DAY * np.maximum(temperature_c - melts_at_c, 0))
    pack = balance - np.minimum.accumulate(np.minimum(balance, 0))
    return pack, np.maximum(rain_mm - np.diff(pack, prepend=0), 0)


def soil(water_mm: Floats, evaporation_mm: Floats, capacity_mm: float) -> tuple[Floats, Floats]:
    """How full the bucket is (0 to 1), and what overflows. Evaporation slows once it is half empty."""
    half = stored = capacity_mm / 2
    totals = []
    for water, evaporation in zip(water_mm.tolist(), evaporation_mm.tolist(), strict=True):
        stored += water - (evaporation if stored > half else evaporation * stored / half)
        totals.append(stored)
        stored = capacity_mm if stored > capacity_mm else max(stored, 0.0)
    total = np.array(totals)
    return np.clip(total / capacity_mm, 0, 1), np.maximum(total - capacity_mm, 0)
