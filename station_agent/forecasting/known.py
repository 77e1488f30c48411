"""What is known at the end of each period. Methods see nothing else, which is what keeps the future out."""

from collections.abc import Container, Sequence

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.forecasting.archive import Archive
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Input, Period

_HARMONICS = 2  # of the year, in a climatology
_SLOWEST_RETURN = 0.995  # the highest `memory`, so that a dead driver does return to normal


class Climate(Struct, frozen=True):
    """What a driver is normally like, from the training period."""

    harmonics: list[float]  # the mean, then a sine and a cosine for each harmonic of the year
    memory: float  # the correlation between one period's anomaly and the next's
    lowest: float
    highest: float


class Known(Struct, frozen=True, kw_only=True):
    """A series as a method sees it, from the target's first value to its last."""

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
    forecast: dict[int, NDArray[np.bool_]] = {}  # by driver with an archive, (rows, horizon): where `ahead` is from it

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
        """The levels that were observed 1 to `horizon` periods after each row. For fitting and scoring only."""
        return leading(self.level, self.horizon)

    def bridged(self) -> Floats:
        """The level, with straight lines across its gaps.

        A row inside a gap thus depends on a later level. That is no look-ahead, because forecasts are issued only from
        rows that have a level, and every gap before such a row has ended by then.
        """
        present = ~np.isnan(self.level)
        return np.asarray(np.interp(self.index, self.index[present], self.level[present]))

    def head(self, rows: int) -> "Known":
        """Only the first `rows` rows."""
        arrays = ("index", "level", "held", "drivers", "filled", "ahead")
        forecast = {column: given[:rows] for column, given in self.forecast.items()}
        return structs.replace(self, forecast=forecast, **{name: getattr(self, name)[:rows] for name in arrays})


def leading(values: Floats, steps: int) -> Floats:
    """Each row's next `steps` values, as (rows, steps), with NaN past the end."""
    padded = np.concatenate([values[1:], np.full(steps, np.nan)])
    return np.lib.stride_tricks.sliding_window_view(padded, steps)[: len(values)].copy()


def lagged(values: Floats, steps: int, fill: float | Floats = np.nan) -> Floats:
    """Each row's value `steps` rows earlier."""
    earlier = np.empty_like(values)
    earlier[:steps] = fill
    earlier[steps:] = values[: max(0, len(values) - steps)]
    return earlier


def last_present(values: Floats) -> NDArray[np.intp]:
    """For each row, the latest row up to it that has a value; -1 before the first."""
    return np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))


def seasonal_terms(index: NDArray[np.intp], period: Period, harmonics: int) -> Floats:
    """A column of ones, then the sine and cosine of each harmonic of the year."""
    angle = 2 * np.pi * (index / PER_YEAR[period] % 1)
    waves = [wave(order * angle) for order in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
    return np.column_stack([np.ones(len(index)), *waves])


def climate_of(series: PeriodSeries) -> list[Climate]:
    """Fits each driver's climatology by least squares. Less than a year of values gives a plain mean."""
    climates = []
    for values in series.values[:, 1:].T:
        present = ~np.isnan(values)
        seasonal = series.period != "year" and present.sum() >= PER_YEAR[series.period] * 0.95
        terms = seasonal_terms(np.arange(series.start, series.end), series.period, _HARMONICS if seasonal else 0)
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
    """A driver's value in each row, with gaps filled, and its expected values after it, as (rows, 1 + steps).

        guess[t + k] = normal[t + k] + (values[s] - normal[s]) * memory ** (t + k - s)

    s is the latest row up to t that has a value, and `normal` is the climatology. A driver that was never negative in
    training is not guessed negative.
    """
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


def believed(archive: Archive | None, climate: Climate, start: int, end: int, horizon: int) -> Floats:
    """An archive's rows, without values that no weather takes, such as a service's error code."""
    if archive is None:
        return np.full((end - start, horizon), np.nan)
    values, span = archive.between(start, end), climate.highest - climate.lowest
    lowest = -0.01 * span if climate.lowest == 0 else climate.lowest - span
    return np.where((lowest <= values) & (values <= climate.highest + 5 * span), values, np.nan)


def know(
    series: PeriodSeries,
    inputs: Sequence[Input],
    climates: Sequence[Climate],
    horizon: int,
    foreseen: Sequence[str] = (),
    last: int | None = None,
    archived: Container[str] = (),
) -> Known:
    """Prepares a series for a method: delays the late drivers, fills their gaps, and adds their expected values.

    It runs to period `last`, by default that of the last level. The `archived` drivers take the series' forecasts.
    """
    observed = series.observed()
    start, end = int(observed[0]), int(last or observed[-1]) + 1
    rows, names = end - start, series.names[1:]
    level = series.between(start, end).values[:, 0]
    outlook = np.empty((rows, 1 + horizon, len(names)))
    filled = np.empty((rows, len(names)), dtype=bool)
    forecast = {}
    for column, (driver, climate) in enumerate(zip(inputs[1:], climates, strict=True)):
        first = start - driver.delay
        values = series.between(first, first + rows + horizon).values[:, 1 + column]
        guesses = expected(values, first, series.period, climate, horizon)
        outlook[:, :, column] = guesses[:rows]
        filled[:, column] = np.isnan(values[:rows])
        if driver.name in foreseen:
            outlook[:, 1:, column] = leading(guesses[:, 0], horizon)[:rows]
        if driver.name in archived:
            issued = believed(series.forecasts.get(driver.name), climate, start, end, horizon)
            forecast[column] = ~np.isnan(issued)
            np.copyto(outlook[:, 1:, column], issued, where=forecast[column])
    return Known(
        period=series.period,
        index=np.arange(start, end),
        names=names,
        level=level,
        held=level[last_present(level)],
        drivers=outlook[:, 0],
        filled=filled,
        ahead=outlook[:, 1:],
        foreseen=tuple(column for column, name in enumerate(names) if name in foreseen or name in archived),
        forecast=forecast,
        units=tuple(driver.unit for driver in inputs[1:]),
    )
