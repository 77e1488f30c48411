"""The coming levels under each of the record's own weather years, and the model's errors around them.

    level[k] = simulated[k] + memory[k] * (last level - simulated[0])

Run 1 replays the record's weather from this date of its first year on, run 2 from its second year, and so on, going
back to the start when the record runs out. So droughts keep their length, and rain keeps its temperature. Average
weather would not do: the same drizzle every day never fills the soil.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from station_agent.forecasting.datum import datum_offset
from station_agent.forecasting.known import expected
from station_agent.forecasting.long_range.doubts import doubts_about
from station_agent.forecasting.long_range.fitted import long_range_of, whole_record, without_gaps
from station_agent.forecasting.long_range.hydrology import simulate
from station_agent.forecasting.long_range.way_up import MEANINGS, TargetIs
from station_agent.forecasting.model import Model
from station_agent.forecasting.notes import Note, note
from station_agent.forecasting.periods import PER_YEAR, counted
from station_agent.forecasting.roles import WEATHER, is_operated
from station_agent.forecasting.series import Floats, PeriodSeries

_FEW_YEARS, _MOST_YEARS = 5, 30
_WARM_UP_YEARS = 10  # five times the longest delay
_RECENT_YEARS = 0.25  # over which a steady error is judged
_LEAST_MEASURED = 0.7  # the share of a year's weather that must have been measured


class WeatherYears:
    """Projects `steps` periods from the end of `past`, whose last row has a level."""

    def __init__(self, model: Model, past: PeriodSeries, steps: int) -> None:
        self._model, self._steps, self._fitted = model, steps, long_range_of(model)
        record = whole_record(model, past)
        record = record.between(record.start, past.end)
        drivers = without_gaps(model, record)
        self._warm_up = drivers[-round(_WARM_UP_YEARS * PER_YEAR[model.period]) :]
        self._start = past.end - len(self._warm_up)
        self._recent = record.values[-max(3, round(_RECENT_YEARS * PER_YEAR[model.period])) :, 0]
        self._offset = datum_offset(model, past)
        # Pumping follows no weather year. It is what a plan decides, and otherwise goes on as usual.
        operated = map(is_operated, past.names[1:], self._fitted.roles)
        self._not_operated = [column for column, is_so in enumerate(operated) if not is_so]
        self._last: tuple[Floats, Floats] | None = None  # see `_simulated`
        natural = [
            column
            for column in self._not_operated
            if self._fitted.roles[column] and past.names[1 + column] not in self._fitted.without_effect
        ]
        years = _measured_years(record, natural)
        self._count = len(years)
        self.without_effect, self._names, self._drift = self._fitted.without_effect, past.names, 0.0
        self._missing = np.isnan(record.values[-round(PER_YEAR[model.period]) :, 1:]).mean(axis=0)  # of the last year
        self._has_weather = bool(natural)
        self._usual = np.empty((steps, max(1, self._count), drivers.shape[1]))
        rows = _replayed_rows(years, steps, PER_YEAR[model.period]) if years else None
        for column, climate in enumerate(model.details.climates):
            values = drivers[:, column]
            if rows is None or column not in natural:
                self._usual[:, :, column] = expected(values[-1:], past.end - 1, model.period, climate, steps)[
                    0, 1:, None
                ]
                continue
            self._usual[:, :, column] = values[rows]
            if self._fitted.roles[column] not in WEATHER:  # a river goes on from where it stands
                fading = climate.memory ** np.arange(1, steps + 1)[:, None]
                self._usual[:, :, column] += (values[-1] - values[np.maximum(rows[0] - 1, 0)]) * fading
        self._errors = model.bundle.arrays["errors"] - model.bundle.arrays["errors"].mean()
        self._large_error = float(np.quantile(abs(model.bundle.arrays["errors"]), 0.99))
        self._memory = _memory(self._errors, steps)

    def levels(self, given: Floats) -> Floats:
        """The levels as (steps, runs), if the drivers take these (steps, drivers) values. NaN is the usual."""
        coming = np.where(np.isnan(given[:, None]), self._usual, given[:, None])
        if (coming == coming[:, :1]).all():
            coming = coming[:, :1]
        simulated, before = self._simulated(coming), len(self._warm_up)
        recent = self._recent - simulated[before - len(self._recent) : before, 0] - self._offset
        # Today's error fades. One that has stayed beyond validation's is taken as a change of the site, and lasts.
        steady = float(np.nanmedian(recent))
        self._drift = steady if abs(steady) > self._large_error else 0.0
        error = self._drift + self._memory[:, None] * (recent[-1] - self._drift)
        return np.asarray(simulated[before:] + self._offset + error)

    def _simulated(self, coming: Floats) -> Floats:
        """The levels of the warm-up and the coming steps, as (rows, runs).

        The model adds the effect of pumping to the rest, whatever the weather. So if nothing else has changed since the
        last time, as when a rate is solved for, one run shows how far they all move.
        """

        def run(drivers: Floats) -> Floats:
            whole = np.concatenate([np.repeat(self._warm_up[:, None], drivers.shape[1], axis=1), drivers])
            return simulate(self._fitted.hydrology, self._model.period, self._start, whole)

        weather = coming[:, :, self._not_operated]
        if self._last and np.array_equal(weather, self._last[0]):
            return self._last[1] + (run(coming[:, :1]) - self._last[1][:, :1])
        self._last = weather, run(coming)
        return self._last[1]

    def errors(self, paths: int) -> Floats:
        """How far off such a projection was in validation, from each of so many starts, as (steps, paths)."""
        starts = np.linspace(0, len(self._errors), paths, endpoint=False).astype(int)
        later = self._errors.take(starts + np.arange(1, self._steps + 1)[:, None], mode="wrap")
        return np.asarray(later - self._memory[:, None] * self._errors[starts])

    def doubts(self) -> Iterator[Note]:
        """What to know before trusting the levels that were last asked for."""
        yield from doubts_about(self._fitted)
        if self._drift:
            yield note("drifted", name=self._names[0], error=self._drift)
        if self._has_weather and self._count < _FEW_YEARS:
            yield note("few_weather_years", years=self._count)
        for name, role, share in zip(self._names[1:], self._fitted.roles, self._missing.tolist(), strict=True):
            if role and name not in self.without_effect and share > 1 - _LEAST_MEASURED:
                yield note("year_of_gaps", name=name, share=share)

    def account(self) -> str:
        fitted = self._fitted
        meaning: TargetIs = "height" if fitted.hydrology.up > 0 else "depth"
        weather = f"the record's {counted(self._count, 'year')}" if self._count else "its climatology"
        return (
            f"A scenario, not a forecast. '{self._names[0]}' is taken as a {meaning}: {MEANINGS[meaning]}. In the "
            f"baseline the weather follows {weather}, and pumping returns to its usual rate. In validation the model "
            f"had an NSE of {fitted.nse:.2f}, and {fitted.coverage:.0%} of the levels lay in its 90% interval."
        )


def _measured_years(record: PeriodSeries, natural: list[int]) -> list[int]:
    """The first rows of the whole years, counted back from the record's end, whose weather was measured."""
    year = PER_YEAR[record.period]
    measured = ~np.isnan(record.values[:, 1:][:, natural])
    firsts = [len(record) - round(back * year) for back in range(int((len(record) + 0.5) / year), 0, -1)]
    shares = {first: measured[first : first + round(year)].mean(axis=0) for first in firsts}
    whole = [first for first in firsts if (shares[first] >= _LEAST_MEASURED).all()]
    return whole[-_MOST_YEARS:]


def _replayed_rows(years: list[int], steps: int, year: float) -> NDArray[np.intp]:
    """The row of the record that each run replays at each step, as (steps, runs)."""
    passed, within = np.divmod(np.arange(steps), year)
    firsts = np.take(years, passed.astype(int)[:, None] + np.arange(len(years)), mode="wrap")
    return np.asarray(firsts + np.minimum(within.astype(int), int(year) - 1)[:, None])


def _memory(errors: Floats, steps: int) -> Floats:
    """The share of today's error that is left at each step: the errors' autocorrelation, made to fall steadily."""
    products = np.fft.irfft(abs(np.fft.rfft(errors, 2 * len(errors))) ** 2)[: len(errors)]
    correlation = np.pad(products[1:] / (products[0] or 1), (0, steps))[:steps]
    return np.minimum.accumulate(np.clip(correlation, 0, 1))
