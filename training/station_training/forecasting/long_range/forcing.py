"""Which drivers enter the hydrological model, and with which sign."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from station_agent.forecasting.long_range.hydrology import (
    EVAPORATION_MM,
    Blend,
    Delay,
    Forcing,
    plain_signals,
    store_signals,
)
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.roles import WEATHER, Role, water_sign
from station_agent.forecasting.series import Floats, PeriodSeries
from station_training.forecasting.long_range.gains import Rows, centred, cross_validated_error, delayed, thinned
from station_training.forecasting.long_range.search import TYPICAL

_RAIN_MM = 2.7  # rain is rescaled to this daily mean, so its unit does not matter
# A driver stays if it lowers the cross-validated error by this share. More is asked where the data choose its sign too.
_LEAST_GAIN, _LEAST_GAIN_UNSIGNED = 0.01, 0.05
_MOST_ROWS = 800
_WARM_UP_YEARS = 2  # or an eighth of the levels, if that is less


class Site(Struct, frozen=True, kw_only=True):
    """What a calibration is given."""

    series: PeriodSeries  # the level may be known in any few of its periods
    drivers: Floats  # (rows, drivers), without gaps
    roles: list[Role | None]  # None leaves a driver out
    units: Sequence[str | None]  # of the drivers

    @property
    def rows(self) -> Rows:
        """Those that have a level, after a warm-up: nothing says how full the stores were when the record began."""
        rows = self.series.observed() - self.series.start
        return rows[rows >= min(_WARM_UP_YEARS * PER_YEAR[self.series.period], rows[len(rows) // 8])]


def choose_forcing(site: Site, height: Floats, delays: Sequence[Delay]) -> tuple[Forcing, float]:
    """The drivers that help to explain `height` in stretches that were not fitted, and the error that they leave.

    The trials use the linear part alone, with typical stores. A driver whose direction is not known from its name is
    tried both ways.
    """
    forcing, unsigned = _candidates(site)
    rows, drivers = thinned(site.rows, _MOST_ROWS), site.drivers[:, None]

    def columns(signals: Sequence[Floats], its_delays: Sequence[Delay] = delays) -> Floats:
        return delayed(centred(np.reshape(signals, (-1, len(drivers)))), its_delays, rows).reshape(-1, len(rows))

    season = columns(
        plain_signals(Forcing(seasons=forcing.seasons), site.series.period, site.series.start, drivers), [(0, 1)]
    )

    def error(parts: Sequence[Floats]) -> float:
        return cross_validated_error(np.vstack([season, -season, *parts]), height[rows])

    signed = [*forcing.direct, *([forcing.rain_mm] if forcing.rain_mm else [])]
    parts = [columns([blend.of(drivers)]) for blend in forcing.direct]
    if forcing.rain_mm:
        parts.append(columns(store_signals(forcing, TYPICAL, drivers)))
    least = error(parts)
    for position in reversed(range(len(signed))):
        # Evaporation is mostly the season again, so it cannot prove itself beside it.
        if site.roles[next(iter(signed[position].factors))] != "evaporation":
            without = error(parts[:position] + parts[position + 1 :])
            if least > (1 - _LEAST_GAIN) * without:
                del signed[position], parts[position]
                least = without
    for column in unsigned:
        trials = {sign: columns([sign * drivers[:, :, column]]) for sign in (1, -1)}
        found, sign = min((error([*parts, trial]), sign) for sign, trial in trials.items())
        if found < (1 - _LEAST_GAIN_UNSIGNED) * least:
            signed.append(Blend({column: sign}))
            parts.append(trials[sign])
            least = found
    direct = [blend for blend in signed if blend is not forcing.rain_mm]
    rain_mm = forcing.rain_mm if len(direct) < len(signed) else None
    return structs.replace(forcing, rain_mm=rain_mm, direct=direct), least


def _candidates(site: Site) -> tuple[Forcing, list[int]]:
    """The forcing with every driver whose direction is known, and the columns of the others."""
    means, daily = site.drivers.mean(axis=0), site.series.period == "day"
    rain, evaporation, temperature = (
        [column for column, role in enumerate(site.roles) if role == wanted] for wanted in WEATHER
    )

    def rescaled(columns: list[int], mean_mm: float) -> Blend | None:
        columns = [column for column in columns if daily and means[column]]
        return Blend({column: float(mean_mm / means[column] / len(columns)) for column in columns}) if columns else None

    direct, unsigned, rain_mm = [], [], rescaled(rain, _RAIN_MM)
    for column, (name, role) in enumerate(zip(site.series.names[1:], site.roles, strict=True)):
        if role in (None, "temperature") or (rain_mm and column in rain):
            continue
        if sign := water_sign(name, role, float(means[column])):
            direct.append(Blend({column: sign}))
        else:
            unsigned.append(column)
    rows = site.rows
    forcing = Forcing(
        rain_mm=rain_mm,
        evaporation_mm=rescaled(evaporation, EVAPORATION_MM),
        temperature_c=_celsius(temperature, float(means[temperature].mean()), site.units) if temperature else None,
        direct=direct,
        seasons=site.series.period != "year" and bool(rows[-1] - rows[0] >= 1.5 * PER_YEAR[site.series.period]),
    )
    return forcing, unsigned


def _celsius(columns: list[int], mean: float, units: Sequence[str | None]) -> Blend:
    """The mean of the temperatures. A mean above 200 is in kelvin, and one above 35 in Fahrenheit."""
    scale, zero = 1.0, 0.0
    if mean > 200:
        zero = 273.15
    elif units[columns[0]] == "degF" or mean > 35:
        scale, zero = 1 / 1.8, 32
    return Blend(dict.fromkeys(columns, scale / len(columns)), -scale * zero)
