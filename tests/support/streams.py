"""A simulated stream, hour by hour: rain raises it over the next few hours, and it falls back within a day."""

from datetime import datetime, timedelta

import numpy as np

from support.springs import write_rows


def stream(end, hours=1500, seed=0):
    """The level and the rain of each hour, up to the one that ends at `end`."""
    rng = np.random.default_rng(seed)
    rain = np.round(rng.exponential(3, hours) * (rng.random(hours) < 0.06)) * 0.5
    wave = np.convolve(rain, np.arange(60) * np.exp(-np.arange(60) / 4))[:hours]
    level = np.round(2 + 0.03 * wave + rng.normal(0, 0.001, hours), 3)
    times = [end - timedelta(hours=hours - 1 - hour) for hour in range(hours)]
    return dict(zip(times, zip(level.tolist(), rain.tolist(), strict=True), strict=True))


def write_stream(path, hours, stamp=datetime.isoformat):
    return write_rows(path, [["time", "level", "rain"], *([stamp(hour), *values] for hour, values in hours.items())])
