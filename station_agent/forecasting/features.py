"""The standard inputs of a forecaster: the level's recent course, the season, and each driver as its role suggests."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from station_agent.forecasting import stores
from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.memory import fading_mean
from station_agent.forecasting.roles import WEATHER, Role, infer_roles
from station_agent.forecasting.series import Floats

# The stores are sized for a temperate climate. Rain and evaporation are rescaled to it, so their units do not matter.
_RAIN_MM, _EVAPORATION_MM = 2.7, 1.7
_SQUASH, _LIMIT = 4.0, 10.0

Columns = Iterator[Floats]


class Layout(Struct, frozen=True, kw_only=True):
    """What training fixes about the features."""

    roles: list[Role]
    means: list[float]  # per driver
    level_median: float
    level_spread: float
    change: float  # the root mean square of one period's change
    seasons: bool  # whether training saw the whole year
    own: int = 0  # how many leading columns describe only the level's recent course
    centres: list[float] = []  # per column
    spreads: list[float] = []


def lay_out(known: Known) -> Layout:
    level = known.level[~np.isnan(known.level)]
    changes = np.diff(known.bridged())[~np.isnan(known.level[1:])]
    layout = Layout(
        roles=infer_roles(known),
        means=known.drivers.mean(axis=0).tolist(),
        level_median=float(np.median(level)),
        level_spread=float(level.std()) or 1.0,
        change=float(np.sqrt(np.mean(changes**2))) or 1.0,
        seasons=len(known) >= {"day": 330, "month": 12, "year": np.inf}[known.period],
    )
    own, others = _columns(known, layout)
    raw = np.column_stack(own + others)[~np.isnan(known.level)]
    centres, spreads = raw.mean(axis=0), raw.std(axis=0)
    # A column that never moved in training has no known scale, and stays at zero.
    spreads[spreads <= 1e-9 * np.maximum(abs(centres), 1e-3)] = 0
    return structs.replace(layout, own=len(own), centres=centres.tolist(), spreads=spreads.tolist())


def features(known: Known, layout: Layout) -> Floats:
    """(rows, features), standardised, with the tails pulled in. Meaningless in the rows that have no level."""
    own, others = _columns(known, layout)
    spreads = np.array(layout.spreads)
    standard = (np.column_stack(own + others) - layout.centres) / np.where(spreads > 0, spreads, np.inf)
    return np.clip(_SQUASH * np.arcsinh(standard / _SQUASH), -_LIMIT, _LIMIT)


def _columns(known: Known, layout: Layout) -> tuple[list[Floats], list[Floats]]:
    level = known.bridged()
    change = np.diff(level, prepend=level[0])
    if known.period != "day":
        own = [change, level] if known.period == "year" else [change, _lag(change, 1), _above_mean(level, 3), level]
        return own, [*_coarse(known, layout, level), *_foreseen(known, layout)]
    height = np.tanh((level - layout.level_median) / (2 * layout.level_spread))
    others = [level, change * height, *(_above_mean(level, half_life) for half_life in (60, 180))]
    others += [*_week(change, layout.change), *_seasons(known, layout, change)]
    for driver, role, mean in zip(known.drivers.T, layout.roles, layout.means, strict=True):
        others += _daily_driver(driver, role, mean, height)
    others += [*_water_balance(known, layout, change, height), *_foreseen(known, layout)]
    return list(_course(level, change, layout.change)), others


def _lag(values: Floats, steps: int) -> Floats:
    return lagged(values, steps, values[0])


def _above_mean(values: Floats, half_life: float) -> Floats:
    return values - fading_mean(values, half_life, values[0])


def _course(level: Floats, change: Floats, usual_change: float) -> Columns:
    yield from (_lag(change, steps) for steps in range(7))
    yield from (_above_mean(level, half_life) for half_life in (1, 3, 7, 20))
    # What the last fortnight's own autocorrelation expects: it tells a noisy spell from a smooth one.
    energy = fading_mean(change**2, 15) + 0.1 * usual_change**2
    yield change * np.tanh(2 * fading_mean(change * _lag(change, 1), 15) / energy)
    yield _lag(change, 1) * fading_mean(change * _lag(change, 2), 15) / energy
    fortnights = np.lib.stride_tricks.sliding_window_view(np.concatenate([np.full(14, level[0]), level]), 15)
    yield level - np.median(fortnights, axis=1)


def _week(change: Floats, usual_change: float) -> Columns:
    """The usual change on today's weekday and on the next ones. Pumps and weirs keep office hours."""
    rows = len(change)
    unusual = np.clip(change - fading_mean(change, 3), -2 * usual_change, 2 * usual_change)
    weeks = np.concatenate([np.zeros(7), unusual, np.zeros(-rows % 7)]).reshape(-1, 7)
    usual = fading_mean(weeks, 10).ravel()
    yield from (usual[:rows], usual[1 : rows + 1], usual[2 : rows + 2] + usual[3 : rows + 3])


def _seasons(known: Known, layout: Layout, change: Floats) -> Columns:
    if layout.seasons:
        angle = 2 * np.pi * known.season
        yield from (wave(order * angle) for order in (1, 2) for wave in (np.sin, np.cos))
        yield from (change * np.sin(angle), change * np.cos(angle))


def _daily_driver(values: Floats, role: Role, mean: float, height: Floats) -> Columns:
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
    rain = _rescaled(known, layout, "rain", _RAIN_MM)
    if rain is None:
        return
    water, temperature = rain, _celsius(known, layout)
    if temperature is not None:
        # A catchment reaches above its thermometer, where it is colder.
        for melts_at_c in (3, 0):
            pack, water = stores.snow(rain, temperature, melts_at_c)
            ready = np.minimum(pack, stores.MELT_MM_PER_DEGREE_DAY * np.maximum(temperature - melts_at_c + 2, 0))
            yield from (np.log1p(pack / 10), water, ready, fading_mean(water, 5, _RAIN_MM))
    evaporation = _rescaled(known, layout, "evaporation", _EVAPORATION_MM)
    if evaporation is None:
        evaporation = np.full(len(known), _EVAPORATION_MM) if temperature is None else _from_warmth(temperature)
    for capacity_mm in (25, 120):
        wetness, recharge = stores.soil(water, evaporation, capacity_mm)
        yield from (wetness, recharge, _lag(recharge, 1))
        yield from (fading_mean(recharge, half_life, _RAIN_MM - _EVAPORATION_MM) for half_life in (3, 15, 60))
    yield from (water * height, water * wetness, np.sqrt(water) * change, np.maximum(water - 12, 0))
    if layout.seasons:
        yield rain * np.cos(2 * np.pi * known.season)
    for column in known.foreseen:
        if layout.roles[column] == "rain":
            yield from (known.ahead[:, 0, column] * wetness, known.ahead[:, :, column].sum(axis=1) * wetness)


def _rescaled(known: Known, layout: Layout, role: Role, mean_mm: float) -> Floats | None:
    """The mean of the drivers that have this role, at a temperate climate's daily amount."""
    columns = [column for column, its in enumerate(layout.roles) if its == role and layout.means[column]]
    # A forecast of the rain is a poorer record of it than a gauge.
    columns = [column for column in columns if column not in known.foreseen] or columns
    if not columns:
        return None
    return np.asarray(mean_mm * np.maximum(known.drivers[:, columns] / np.take(layout.means, columns), 0).mean(axis=1))


def _celsius(known: Known, layout: Layout) -> Floats | None:
    columns = [column for column, role in enumerate(layout.roles) if role == "temperature"]
    if not columns:
        return None
    degrees, mean = known.drivers[:, columns].mean(axis=1), float(np.take(layout.means, columns).mean())
    if mean > 200:
        return np.asarray(degrees - 273.15)
    return np.asarray((degrees - 32) / 1.8 if known.units[columns[0]] == "degF" or mean > 35 else degrees)


def _from_warmth(temperature_c: Floats) -> Floats:
    return np.clip(0.15 * (temperature_c + 3), 0, 4)


def _coarse(known: Known, layout: Layout, level: Floats) -> Columns:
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
    for column in known.foreseen:
        coming = known.ahead[:, :, column]
        if layout.roles[column] not in WEATHER:
            coming = coming - known.drivers[:, column, None]
        yield from coming.T
