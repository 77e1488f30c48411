"""The inputs of `auto`: the level's recent course, the season, and each driver as its role suggests.

Each function below yields some columns. The numbers in them are lags and half-lives in periods, unless they name a
unit. They were chosen on the series in docs/accuracy.md. A bundle's nets depend on the columns and their order, so
any change here breaks the bundles that users have. Two columns are used in several places:

    change = level[t] - level[t-1]
    height = tanh((level - median) / (2 * standard deviation)), from -1 in a drought to 1 in a flood
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from station_agent.forecasting import hourly_features, snow_and_soil
from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.roles import WEATHER, Role, infer_roles, is_operated
from station_agent.forecasting.running_ridge import fading_mean
from station_agent.forecasting.series import Floats

# The snow pack and the soil are sized for a temperate climate. Rain and evaporation are rescaled to these daily means,
# so their units do not matter.
_RAIN_MM, _EVAPORATION_MM = 2.7, 1.7
_MELTING_POINTS_C = (3, 0)  # at the thermometer. The first is for the higher, colder part of the catchment
_SOIL_CAPACITIES_MM = (25, 120)  # a thin soil and a deep one
_HEAVY_WATER_MM = 12  # a day's rain and melt above this is a feature of its own, for quick runoff
_SQUASH, _LIMIT = 4.0, 10.0  # in standard deviations; see `features`
_SQUASH_OF_HOURS, _LIMIT_OF_HOURS = 10.0, 30.0  # most hours are dry and calm, so an ordinary storm lies far out

Columns = Iterator[Floats]


class Layout(Struct, frozen=True, kw_only=True):
    """What training fixes about the features, so that the station computes the same ones."""

    roles: list[Role]
    means: list[float]  # per driver
    level_median: float
    level_spread: float
    change: float  # the root mean square of one period's change
    seasons: bool  # whether training saw the whole year
    own: int = 0  # how many leading columns describe only the level's recent course
    planned: list[int] = []  # the drivers whose coming values are left to `planned`
    centres: list[float] = []  # per column
    spreads: list[float] = []


def lay_out(known: Known) -> Layout:
    """The layout for a training record: the drivers' roles, and each column's mean and standard deviation."""
    level = known.level[~np.isnan(known.level)]
    changes = np.diff(known.bridged())[~np.isnan(known.level[1:])]
    roles = infer_roles(known)
    layout = Layout(
        roles=roles,
        planned=[column for column in known.foreseen if is_operated(known.names[column], roles[column])],
        means=known.drivers.mean(axis=0).tolist(),
        level_median=float(np.median(level)),
        level_spread=float(level.std()) or 1.0,
        change=float(np.sqrt(np.mean(changes**2))) or 1.0,
        seasons=len(known) >= {"hour": np.inf, "day": 330, "month": 12, "year": np.inf}[known.period],
    )
    own, others = _columns(known, layout)
    raw = np.column_stack(own + others)[~np.isnan(known.level)]
    centres, spreads = raw.mean(axis=0), raw.std(axis=0)
    # A column that never moved in training has no known scale, and stays at zero.
    spreads[spreads <= 1e-9 * np.maximum(abs(centres), 1e-3)] = 0
    return structs.replace(layout, own=len(own), centres=centres.tolist(), spreads=spreads.tolist())


def features(known: Known, layout: Layout) -> Floats:
    """The features, as (rows, features). They mean nothing in a row that has no level.

    A column is standardised to z, and then becomes clip(s * asinh(z / s), -limit, limit). That changes little within s
    standard deviations, and keeps a storm beyond any in training near the others.
    """
    own, others = _columns(known, layout)
    spreads = np.array(layout.spreads)
    standard = (np.column_stack(own + others) - layout.centres) / np.where(spreads > 0, spreads, np.inf)
    squash, limit = (_SQUASH_OF_HOURS, _LIMIT_OF_HOURS) if known.period == "hour" else (_SQUASH, _LIMIT)
    return np.clip(squash * np.arcsinh(standard / squash), -limit, limit)


def _columns(known: Known, layout: Layout) -> tuple[list[Floats], list[Floats]]:
    """The columns before scaling: those of the level's own recent course, and all the others."""
    level = known.bridged()
    change = np.diff(level, prepend=level[0])
    if known.period in ("month", "year"):
        own = [change, level] if known.period == "year" else [change, _lag(change, 1), _above_mean(level, 3), level]
        return own, [*_coarse(known, layout, level), *_foreseen(known, layout)]
    height = np.tanh((level - layout.level_median) / (2 * layout.level_spread))
    if known.period == "hour":
        surroundings = hourly_features.surroundings(known, level, change, height, layout.roles, layout.means)
        return list(hourly_features.course(level, change, layout.change)), list(surroundings)
    others = [level, change * height, *(_above_mean(level, half_life) for half_life in (60, 180))]
    others += [*_week(change, layout.change), *_seasons(known, layout, change)]
    for driver, role, mean in zip(known.drivers.T, layout.roles, layout.means, strict=True):
        others += _daily_driver(driver, role, mean, height)
    others += [*_water_balance(known, layout, change, height), *_foreseen(known, layout)]
    others += _weather_forecasts(known, layout, height)
    return list(_course(level, change, layout.change)), others


def _lag(values: Floats, steps: int) -> Floats:
    return lagged(values, steps, values[0])


def _above_mean(values: Floats, half_life: float) -> Floats:
    """How far each value lies above the exponential mean up to it."""
    return values - fading_mean(values, half_life, values[0])


def _course(level: Floats, change: Floats, usual_change: float) -> Columns:
    """The level's recent course: a week of changes, and its height over its short means and its 15-day median."""
    yield from (_lag(change, steps) for steps in range(7))
    yield from (_above_mean(level, half_life) for half_life in (1, 3, 7, 20))
    # The next change as the recent autocorrelation at lags 1 and 2 predicts it: a trend goes on, and noise reverses.
    energy = fading_mean(change**2, 15) + 0.1 * usual_change**2
    yield change * np.tanh(2 * fading_mean(change * _lag(change, 1), 15) / energy)
    yield _lag(change, 1) * fading_mean(change * _lag(change, 2), 15) / energy
    fortnights = np.lib.stride_tricks.sliding_window_view(np.concatenate([np.full(14, level[0]), level]), 15)
    yield level - np.median(fortnights, axis=1)


def _week(change: Floats, usual_change: float) -> Columns:
    """The usual change on today's weekday, tomorrow's, and the two after. Pumps and weirs keep office hours."""
    rows = len(change)
    unusual = np.clip(change - fading_mean(change, 3), -2 * usual_change, 2 * usual_change)
    weeks = np.concatenate([np.zeros(7), unusual, np.zeros(-rows % 7)]).reshape(-1, 7)
    usual = fading_mean(weeks, 10).ravel()
    yield from (usual[:rows], usual[1 : rows + 1], usual[2 : rows + 2] + usual[3 : rows + 3])


def _seasons(known: Known, layout: Layout, change: Floats) -> Columns:
    """The first two harmonics of the year, and the last change times the first, as momentum varies by season."""
    if layout.seasons:
        angle = 2 * np.pi * known.season
        yield from (wave(order * angle) for order in (1, 2) for wave in (np.sin, np.cos))
        yield from (change * np.sin(angle), change * np.cos(angle))


def _daily_driver(values: Floats, role: Role, mean: float, height: Floats) -> Columns:
    """One driver's columns.

    Rain acts by its amount, with roots and logarithms because the tenth millimetre does less than the first. Other
    weather acts by its value and its means. Pumping, a river and the rest act by their changes.
    """
    step = np.diff(values, prepend=values[0])
    if role == "rain":
        rain = np.maximum(values, 0) / (mean or 1)
        yield from (_lag(rain, steps) for steps in range(4))
        yield from (np.sqrt(rain), np.log1p(5 * rain), _lag(np.log1p(5 * rain), 1), np.sqrt(rain * _lag(rain, 1)))
        yield from (fading_mean(rain, half_life, 1) for half_life in (1, 3, 10, 30, 90))
    elif role in WEATHER:
        yield from (values, step, _lag(step, 1))
        yield from (fading_mean(values, half_life, mean) for half_life in (3, 15, 60))
    else:
        yield from (values, step, _lag(step, 1), _lag(step, 2), np.maximum(step, 0), step * height)
        yield from (_above_mean(values, half_life) for half_life in (3, 10, 30, 90))


def _water_balance(known: Known, layout: Layout, change: Floats, height: Floats) -> Columns:
    """The state of two snow packs and two soil buckets, if there is rain, and the water that leaves them."""
    if not (inputs := water_inputs(known, layout, known.drivers)):
        return
    rain, evaporation, temperature = inputs
    water = rain
    if temperature is not None:
        for melts_at_c in _MELTING_POINTS_C:
            pack, water = snow_and_soil.snow(rain, temperature, melts_at_c)
            # What would melt on a day that is 2 degrees warmer than this one.
            ready = np.minimum(pack, snow_and_soil.MELT_MM_PER_DEGREE_DAY * np.maximum(temperature - melts_at_c + 2, 0))
            yield from (np.log1p(pack / 10), water, ready, fading_mean(water, 5, _RAIN_MM))
    for capacity_mm in _SOIL_CAPACITIES_MM:
        wetness, recharge = snow_and_soil.soil(water, evaporation, capacity_mm)
        yield from (wetness, recharge, _lag(recharge, 1))
        yield from (fading_mean(recharge, half_life, _RAIN_MM - _EVAPORATION_MM) for half_life in (3, 15, 60))
    yield from (water * height, water * wetness, np.sqrt(water) * change, np.maximum(water - _HEAVY_WATER_MM, 0))
    if layout.seasons:
        yield rain * np.cos(2 * np.pi * known.season)
    for column in known.foreseen:
        if layout.roles[column] == "rain":
            yield from (known.ahead[:, 0, column] * wetness, known.ahead[:, :, column].sum(axis=1) * wetness)


def water_inputs(known: Known, layout: Layout, drivers: Floats) -> tuple[Floats, Floats, Floats | None] | None:
    """Rain and evaporation in mm and the temperature in Celsius, if there is rain. The drivers are on the last axis.

    Without a temperature there is no snow. Without evaporation it is estimated from temperature, or else is constant.
    """
    rain, temperature = _rescaled(known, layout, drivers, "rain", _RAIN_MM), _celsius(known, layout, drivers)
    if rain is None:
        return None
    evaporation = _rescaled(known, layout, drivers, "evaporation", _EVAPORATION_MM)
    if evaporation is None:
        evaporation = np.full(rain.shape, _EVAPORATION_MM) if temperature is None else _from_warmth(temperature)
    return rain, evaporation, temperature


def _rescaled(known: Known, layout: Layout, drivers: Floats, role: Role, mean_mm: float) -> Floats | None:
    """The mean of the drivers that have this role, each scaled so that its own mean is `mean_mm`."""
    columns = [column for column, its in enumerate(layout.roles) if its == role and layout.means[column]]
    # Prefer measured drivers: one that is known ahead may be a weather forecast, which is a poorer record.
    columns = [column for column in columns if column not in known.foreseen] or columns
    if not columns:
        return None
    return np.asarray(mean_mm * np.maximum(drivers[..., columns] / np.take(layout.means, columns), 0).mean(axis=-1))


def _celsius(known: Known, layout: Layout, drivers: Floats) -> Floats | None:
    """The temperature drivers' mean in Celsius. A training mean above 200 is kelvin, and above 35 Fahrenheit."""
    columns = [column for column, role in enumerate(layout.roles) if role == "temperature"]
    if not columns:
        return None
    degrees, mean = drivers[..., columns].mean(axis=-1), float(np.take(layout.means, columns).mean())
    if mean > 200:
        return np.asarray(degrees - 273.15)
    return np.asarray((degrees - 32) / 1.8 if known.units[columns[0]] == "degF" or mean > 35 else degrees)


def _from_warmth(temperature_c: Floats) -> Floats:
    """A rough evaporation in mm a day: none at -3 degrees, 0.15 more for each degree, and 4 at most."""
    return np.clip(0.15 * (temperature_c + 3), 0, 4)


def _weather_forecasts(known: Known, layout: Layout, height: Floats) -> Columns:
    """For rain with an archive: whether a forecast is there, and the rain to come, which does more to high water."""
    for column, given in known.forecast.items():
        if layout.roles[column] == "rain":
            yield given[:, 0].astype(np.float64)
            totals = np.cumsum(np.maximum(known.ahead[:, :, column], 0), axis=1)
            for total in totals.T[[step for step in (0, 1, 2, 4, 6, 13) if step < known.horizon]]:
                yield from (np.sqrt(total), total * height)


def _coarse(known: Known, layout: Layout, level: Floats) -> Columns:
    """The short list of columns for monthly and annual data, which have too few rows for more."""
    monthly = known.period == "month"
    if layout.seasons:
        angle = 2 * np.pi * known.season
        yield from (wave(order * angle) for order in (1, 2) for wave in (np.sin, np.cos))
        yield _above_mean(level, 12)
    for values, role, mean in zip(known.drivers.T, layout.roles, layout.means, strict=True):
        weather = role in WEATHER
        yield values if weather else np.diff(values, prepend=values[0])
        if monthly:
            yield from (_lag(values, 1), fading_mean(values, 4, mean)) if weather else (_above_mean(values, 4),)


def _foreseen(known: Known, layout: Layout) -> Columns:
    """The coming values of each driver that is known ahead: weather as it is, the others as changes from today."""
    for column in known.foreseen:
        if column in layout.planned:
            continue
        coming = known.ahead[:, :, column]
        if layout.roles[column] not in WEATHER:
            coming = coming - known.drivers[:, column, None]
        yield from coming.T
