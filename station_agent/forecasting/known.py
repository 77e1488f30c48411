"""What is known at the end of each period. Methods see nothing else, which is what keeps the future out."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats, Series
from station_agent.models.manifest import Input, Period

_HARMONICS = 2
# A filled-in driver starts from its last anomaly and returns to normal as fast as its own history does.
_SLOWEST_RETURN = 0.995


class Climate(Struct, frozen=True):
    """What a driver is normally like, from the training period."""

    harmonics: list[float]  # the mean, then a sine and a cosine for each harmonic of the year
    memory: float  # the correlation between one period's anomaly and the next's
    lowest: float
    highest: float


class Known(Struct, frozen=True, kw_only=True):
    period: Period
    index: NDArray[np.intp]  # (rows,) as periods.ordinal counts
    names: tuple[str, ...]  # of the drivers
    level: Floats  # (rows,); NaN is a gap
    held: Floats  # (rows,) the level, held across gaps
    drivers: Floats  # (rows, drivers): late ones delayed, gaps filled in
    filled: NDArray[np.bool_]  # (rows, drivers): which of those were gaps
    ahead: Floats  # (rows, horizon, drivers): the values given for foreseen drivers, else climatology
    foreseen: tuple[int, ...]  # which drivers are known ahead
    units: tuple[str | None, ...]  # of the drivers

    def __len__(self) -> int:
        return len(self.level)

    @property
    def horizon(self) -> int:
        return int(self.ahead.shape[1])

    @property
    def season(self) -> Floats:
        """The fraction of the year that has passed."""
        return self.index / PER_YEAR[self.period] % 1

    def later(self) -> Floats:
        """(rows, horizon): the levels that were observed afterwards. For fitting and scoring only."""
        return leading(self.level, self.horizon)

    def bridged(self) -> Floats:
        """The level, with straight lines across its gaps. No look-ahead in a row that has a level: none is open."""
        present = ~np.isnan(self.level)
        return np.asarray(np.interp(self.index, self.index[present], self.level[present]))

    def head(self, rows: int) -> "Known":
        arrays = ("index", "level", "held", "drivers", "filled", "ahead")
        return structs.replace(self, **{name: getattr(self, name)[:rows] for name in arrays})


def leading(values: Floats, steps: int) -> Floats:
    """(rows, steps): each row's next `steps` values, NaN past the end."""
    padded = np.concatenate([values[1:], np.full(steps, np.nan)])
    return np.lib.stride_tricks.sliding_window_view(padded, steps)[: len(values)].copy()


def lagged(values: Floats, steps: int, fill: float | Floats = np.nan) -> Floats:
    """Each row's value `steps` rows earlier."""
    earlier = np.empty_like(values)
    earlier[:steps] = fill
    earlier[steps:] = values[: max(0, len(values) - steps)]
    return earlier


def last_present(values: Floats) -> NDArray[np.intp]:
    """Per row, the latest row that has a value; -1 before the first."""
    return np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))


def seasonal_terms(index: NDArray[np.intp], period: Period, harmonics: int) -> Floats:
    angle = 2 * np.pi * (index / PER_YEAR[period] % 1)
    waves = [wave(order * angle) for order in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
    return np.column_stack([np.ones(len(index)), *waves])


def climate_of(series: Series) -> list[Climate]:
    """Each driver's climatology. Less than a year of values gives a plain mean."""
    climates = []
    for values in series.values[:, 1:].T:
        present = ~np.isnan(values)
        seasonal = series.period != "year" and present.sum() >= PER_YEAR[series.period] * 0.95
        terms = seasonal_terms(np.arange(series.start, series.end), series.period, _HARMONICS * int(seasonal))
        harmonics = np.linalg.lstsq(terms[present], values[present], rcond=1e-3)[0]
        anomaly = np.nan_to_num(values - terms @ harmonics)
        memory = anomaly[1:] @ anomaly[:-1] / max(anomaly @ anomaly, 1e-300)
        extent = values[present] if present.any() else np.zeros(1)
        climates.append(
            Climate(
                harmonics.tolist(), float(np.clip(memory, 0, _SLOWEST_RETURN)), float(extent.min()), float(extent.max())
            )
        )
    return climates


def expected(values: Floats, start: int, period: Period, climate: Climate, steps: int) -> Floats:
    """(rows, 1 + steps): a driver now and in the periods to come, judged from its values so far and its climatology."""
    rows = np.arange(len(values))
    terms = seasonal_terms(np.arange(start, start + len(values) + steps), period, len(climate.harmonics) // 2)
    normal = (terms * climate.harmonics).sum(axis=1)
    last = last_present(values)
    anomaly = np.where(last < 0, 0, values[last] - normal[last])
    later = rows[:, None] + np.arange(steps + 1)
    guess = normal[later] + anomaly[:, None] * climate.memory ** (later - last[:, None])
    guess = np.maximum(guess, 0) if climate.lowest >= 0 else guess
    guess[:, 0] = np.where(np.isnan(values), guess[:, 0], values)
    return np.asarray(guess)


def know(
    series: Series,
    inputs: Sequence[Input],
    climates: Sequence[Climate],
    horizon: int,
    foreseen: Sequence[str] = (),
) -> Known:
    """The series as a forecaster sees it, from its target's first value to its last."""
    observed = series.observed()
    start, end = int(observed[0]), int(observed[-1]) + 1
    rows, names = end - start, series.names[1:]
    level = series.between(start, end).values[:, 0]
    outlook = np.empty((rows, 1 + horizon, len(names)))
    filled = np.empty((rows, len(names)), dtype=bool)
    for column, (driver, climate) in enumerate(zip(inputs[1:], climates, strict=True)):
        first = start - driver.delay
        values = series.between(first, first + rows + horizon).values[:, 1 + column]
        guesses = expected(values, first, series.period, climate, horizon)
        outlook[:, :, column] = guesses[:rows]
        filled[:, column] = np.isnan(values[:rows])
        if driver.name in foreseen:
            outlook[:, 1:, column] = leading(guesses[:, 0], horizon)[:rows]
    return Known(
        period=series.period,
        index=np.arange(start, end),
        names=names,
        level=level,
        held=level[last_present(level)],
        drivers=outlook[:, 0],
        filled=filled,
        ahead=outlook[:, 1:],
        foreseen=tuple(column for column, name in enumerate(names) if name in foreseen),
        units=tuple(driver.unit for driver in inputs[1:]),
    )
