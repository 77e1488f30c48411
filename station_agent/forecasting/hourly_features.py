"""The inputs of `auto` for a model of hours. Lags and half-lives are in hours; `features` has the conventions."""

from collections.abc import Iterator, Sequence

import numpy as np

from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.roles import WEATHER, Role
from station_agent.forecasting.running_ridge import fading_mean
from station_agent.forecasting.series import Floats

Columns = Iterator[Floats]

# The hours ahead at which a driver's coming values are cut into spans.
_SPAN_ENDS = (1, 2, 3, 6, 9, 12, 18, 24, 36, 48, 72)


def course(level: Floats, change: Floats, usual_change: float) -> Columns:
    """The level's recent course: its last changes, its rises alone, and its height over its short means."""
    yield from (lagged(change, steps, 0) for steps in range(4))
    yield from (_above_mean(level, half_life) for half_life in (1, 3, 8, 24))
    rise = np.maximum(change, 0)
    yield from (rise, lagged(rise, 1, 0), fading_mean(rise, 4))
    # The next change as the recent autocorrelation predicts it: a wave goes on, and a sensor's noise reverses.
    energy = fading_mean(change**2, 12) + 0.01 * usual_change**2
    yield change * np.tanh(2 * fading_mean(change * lagged(change, 1, 0), 12) / energy)


def surroundings(
    known: Known, level: Floats, change: Floats, height: Floats, roles: Sequence[Role], means: Sequence[float]
) -> Columns:
    """The level's slow course, the time of day, and the drivers."""
    yield from (level, height, change * height, _above_mean(level, 100), _above_mean(level, 400))
    yield from _wave(level, change)
    yield from _daily_cycle(known, change)
    for column, (values, role, mean) in enumerate(zip(known.drivers.T, roles, means, strict=True)):
        if role == "rain":
            yield from _rain(np.maximum(values, 0) / (mean or 1), change, height)
        else:
            step = np.diff(values, prepend=values[0])
            yield from (step, lagged(step, 1, 0), *(_above_mean(values, half_life) for half_life in (3, 24)))
            if role in WEATHER:
                yield fading_mean(values, 72, mean)
        if column in known.foreseen:
            yield from _coming(known.ahead[:, :, column] - (0 if role == "rain" else values[:, None]), role, height)


def _above_mean(values: Floats, half_life: float) -> Floats:
    return values - fading_mean(values, half_life, values[0])


def _wave(level: Floats, change: Floats) -> Columns:
    """How far the level is above its lowest of 1, 3 and 10 days, which is what a flood wave has left to fall."""
    falling = fading_mean(change, 1) < 0
    for hours in (24, 72, 240):
        windows = np.lib.stride_tricks.sliding_window_view(np.concatenate([np.full(hours, level[0]), level]), hours + 1)
        yield (above := level - windows.min(axis=1))
        if hours <= 72:
            yield from (windows.max(axis=1) - level, np.where(falling, above, 0))


def _daily_cycle(known: Known, change: Floats) -> Columns:
    """The time of day, and what the level did over the next 1, 3, 6 and 12 hours on the last few days.

    Pumps keep a timetable, snow melts by day, and trees draw water in the sun.
    """
    angle = 2 * np.pi * (known.index % 24) / 24
    yield from (np.sin(angle), np.cos(angle))
    rows = len(change)
    reach = 3 * fading_mean(abs(change), 100)  # keeps a storm from passing for a habit
    days = np.concatenate([np.zeros(24), np.clip(change, -reach, reach), np.zeros(-rows % 24)]).reshape(-1, 24)
    usual = np.cumsum(fading_mean(days, 4).ravel())
    yield from (usual[hours : rows + hours] - usual[:rows] for hours in (1, 3, 6, 12))


def _rain(rain: Floats, change: Floats, height: Floats) -> Columns:
    """The last hours' rain, over its mean. It runs off more when the ground is wet and the water high."""
    yield from (lagged(rain, steps, 0) for steps in range(4))
    yield from (np.sqrt(rain), lagged(np.sqrt(rain), 1, 0))
    means = {half_life: fading_mean(rain, half_life, 1) for half_life in (1, 3, 8, 24, 100, 400)}
    yield from means.values()
    for wetness in (height, np.tanh(means[24] / 4), np.tanh(means[400] / 2)):
        yield from (recent * wetness for recent in (rain, means[1], means[3], means[8]))
    yield change * np.tanh(means[1] / 10)
    # How long it has rained says more of the rain to come than how hard.
    wet = (rain > 0.5).astype(np.float64)
    spells = [fading_mean(wet, half_life) for half_life in (3, 12)]
    yield from (wet, *spells, *(spell * height for spell in spells))


def _coming(coming: Floats, role: Role, height: Floats) -> Columns:
    """A driver's coming values, as means over spans that lengthen with the lead."""
    for start, end in zip((0, *_SPAN_ENDS), _SPAN_ENDS, strict=False):
        if start < coming.shape[1]:
            mean = coming[:, start:end].mean(axis=1)
            yield from (mean, mean * height) if role == "rain" else (mean,)
