"""Calibrating the hydrological model, with one recipe for every site.

The record is cut into three stretches. For each, a swarm calibrates the stores on the other two, and gains and a net
that are fitted on those two simulate it. That is the validation. The three sets of stores, with gains and nets fitted
again on the whole record, are the model's members.
"""

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.forecasting.long_range.hydrology import (
    SOIL_SIGNALS,
    Delay,
    Forcing,
    Hydrology,
    Member,
    Sign,
    plain_signals,
    simulate,
    store_signals,
)
from station_agent.forecasting.long_range.stores import Stores
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.roles import is_operated
from station_agent.forecasting.series import Floats
from station_agent.models.manifest import Period
from station_training.forecasting.long_range.forcing import Site, choose_forcing
from station_training.forecasting.long_range.gains import Rows, centred, delayed, fit_gains, spreads, thinned
from station_training.forecasting.long_range.rising_net import fit_net
from station_training.forecasting.long_range.search import misfit, search

Mask = NDArray[np.bool_]

STRETCHES = 3
# Time constants, in periods, of single reservoirs and of two in a row.
_DELAYS: dict[Period, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "day": ((0, 1, 3, 8, 20, 50, 120, 300, 700), (1, 3, 8, 20, 50, 120)),
    "month": ((0, 1, 3, 9, 24), (0, 1, 4)),
    "year": ((0, 0.7, 1.5, 4), (0,)),
}
_FEWER_DAILY_DELAYS = ((1, 5, 20, 80, 400), (15, 80))  # enough to compare candidates by
_TEMPERATURE_DELAYS = ((3, 1), (20, 1))
_MOST_ROWS = 1500
_TOLL = 2  # standard errors; see `_fit_member`
_LONGEST_IN_NET = 120  # periods; the net sees slower delays only through the linear part
_FEWEST_ROWS_FOR_A_NET = 150
_HALF_LIFE_YEARS = 8  # a level this much older counts half in the net, because sites change


class Calibrated(Struct, frozen=True):
    hydrology: Hydrology
    held_out: Floats  # each level, as simulated by a model that did not see its stretch; NaN where there is none


def calibrate(site: Site, up: Sign, seed: int = 0) -> Calibrated:
    """`up` is 1 if a higher number is more water, and -1 for a depth."""
    height, rng = up * site.series.values[:, 0], np.random.default_rng(seed)
    delays, fewer = delays_for(site), delays_for(site, fewer=True)
    forcing, _ = choose_forcing(site, height, fewer)
    model = Hydrology(up=up, forcing=forcing, delays=delays, members=[])
    held_out, members = np.full(len(height), np.nan), []
    for stretch in np.array_split(site.rows, STRETCHES):
        others = np.setdiff1d(site.rows, stretch)
        stores = search(misfit(forcing, site.drivers, fewer, height, others), rng) if forcing.rain_mm else None
        signals = _signals(site, forcing, stores)
        trial, member = (_fit_member(site, model, stores, signals, rows, rng) for rows in (others, site.rows))
        alone = structs.replace(model, members=[trial])
        held_out[stretch] = simulate(alone, site.series.period, site.series.start, site.drivers)[stretch]
        members.append(member)
    return Calibrated(structs.replace(model, members=members), held_out)


def linear_error(site: Site, up: Sign) -> float:
    """The cross-validated error of a quick fit, which is enough to tell a depth from a height."""
    return choose_forcing(site, up * site.series.values[:, 0], delays_for(site, fewer=True))[1]


def delays_for(site: Site, *, fewer: bool = False) -> list[Delay]:
    """The delays that the record is long enough to show: up to a third of it."""
    period, longest = site.series.period, (site.rows[-1] - site.rows[0]) / 3
    single, double = _FEWER_DAILY_DELAYS if fewer and period == "day" else _DELAYS[period]
    delays: list[Delay] = [(constant, 1) for constant in single]
    delays += [(constant, 2) for constant in double]
    return [delay for delay in delays if delay[0] * delay[1] <= longest]


def _signals(site: Site, forcing: Forcing, stores: Stores | None) -> Floats:
    """As (signals, rows), in the order of a member's weights."""
    drivers = site.drivers[:, None]
    stored = store_signals(forcing, stores, drivers) if stores else []
    plain = plain_signals(forcing, site.series.period, site.series.start, drivers)
    return np.reshape([*stored, *plain], (-1, len(drivers)))


def _fit_member(
    site: Site, model: Hydrology, stores: Stores | None, signals: Floats, rows: Rows, rng: np.random.Generator
) -> Member:
    """The gains and the net that give the levels in `rows`."""
    rows = thinned(rows, _MOST_ROWS)
    height = model.up * site.series.values[rows, 0]
    columns = delayed(centred(signals), model.delays, rows).reshape(-1, len(rows))
    signed, operated, free = _kinds(site, model)
    gains = np.zeros(len(columns))
    gains[signed], constant = fit_gains(columns[signed], height)
    # A slow delay barely moves in a record, so chance alone would give it a gain, which a long drought would magnify.
    # Each pays a toll by the standard error of its covariance, given how few times the record turns it over.
    lengths = np.tile([constant * count for constant, count in model.delays], len(signals))
    tolls = _TOLL * np.std(gains @ columns - height) * np.sqrt(lengths / (rows[-1] - rows[0]))
    tolls[operated] = 0  # too small a drawdown would allow too much pumping
    gains[signed], constant = fit_gains(columns[signed], height, tolls[signed])
    weights, biases, outputs = gains[None], np.array([constant]), np.zeros(0)
    seen = (signed & ~operated & (lengths <= _LONGEST_IN_NET)) | free
    if len(rows) >= _FEWEST_ROWS_FOR_A_NET and seen.any() and np.ptp(height):
        # Pumping stays outside the net. Drawdowns add up, and must not level off beyond the rates of the record.
        added, natural = gains * operated, gains * ~operated
        height = height - added @ columns
        scale, means, spread = float(height.std()) or 1.0, columns.mean(axis=1), spreads(columns)
        standard = centred(columns[seen]) / spread[seen, None]
        shares = 0.5 ** ((rows[-1] - rows) / (_HALF_LIFE_YEARS * PER_YEAR[site.series.period]))
        linear = centred(natural @ columns) / scale
        net = fit_net(linear, standard, signed[seen], centred(height) / scale, shares / shares.sum(), rng)
        weights = np.vstack([net.straight * natural, net.slopes[:, None] * natural / scale])
        weights[1:, seen] += net.weights / spread[seen]
        biases = np.concatenate([height.mean() + scale * net.constant, net.biases]) - weights @ means
        weights[0] += added
        outputs = scale * net.outputs
    return Member(
        stores=[float(value) for value in stores or ()],
        centres=signals.mean(axis=1).tolist(),
        weights=weights.reshape(len(biases), len(signals), len(model.delays)).tolist(),
        biases=biases.tolist(),
        outputs=outputs.tolist(),
    )


def _kinds(site: Site, model: Hydrology) -> tuple[Mask, Mask, Mask]:
    """Which columns have a sign, which of those are pumped in or out, and which the net may use either way."""
    forcing, count = model.forcing, len(model.delays)
    none, every = [False] * count, [True] * count
    kinds = [(every, none, none)] * (SOIL_SIGNALS if forcing.rain_mm else 0)
    for (column,) in (blend.factors for blend in forcing.direct):
        is_pumped = is_operated(site.series.names[1 + column], site.roles[column])
        kinds.append((every, every if is_pumped else none, none))
    if forcing.temperature_c:
        kinds.append((none, none, [delay in _TEMPERATURE_DELAYS for delay in model.delays]))
    kinds += [(none, none, [True, *none[1:]])] * (2 if forcing.seasons else 0)
    signed, operated, free = np.array(kinds, dtype=bool).reshape(-1, 3, count).swapaxes(0, 1).reshape(3, -1)
    return signed, operated, free
