"""Pastas and a ridge ARX on one series. `forecast_skill --peers` runs this in the peers' own environment.

Neither is tuned per site, and neither sees the future: parameters come from the rows before the test period.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import pastas as ps

HORIZONS = (1, 3, 7)
RIDGE_PENALTY = 30


def filled(table: pd.DataFrame, start: str) -> pd.DataFrame:
    """The drivers without gaps: weather takes its training mean, and the rest its last value."""
    drivers = table.drop(columns="level")
    held = [name for name in drivers if name in ("river", "pumping", "temp")]
    return drivers.assign(**drivers[held].ffill()).fillna(drivers[drivers.index < start].mean())


def pastas_forecasts(table: pd.DataFrame, start: str) -> tuple[dict[int, pd.Series], float]:
    """The simulation under usual weather and unchanged stresses, plus today's residual as AR(1) fades it."""
    drivers, level = filled(table, start), table.level.dropna()
    # Where it was not measured, warmth stands in. Pastas fits its factor.
    evaporation = (drivers.evap if "evap" in drivers else 0.15 * (drivers.temp + 3)).clip(lower=0)
    started = time.process_time()
    model = ps.Model(level[level.index < start])
    ps.RechargeModel(model, drivers.rain / 1000, evaporation / 1000, ps.Gamma(), name="recharge")
    if "pumping" in drivers:
        ps.StressModel(model, drivers.pumping, ps.Hantush(), name="pumping", up=False, settings="well")
    if "river" in drivers:
        river = drivers.river - drivers.river[drivers.index < start].mean()
        ps.StressModel(model, river, ps.Exponential(), name="river", settings="waterlevel")
    model.solve(report=False)  # first without noise, for good starting values
    ps.ArNoiseModel(model)
    model.solve(report=False, initial=False)
    fit_s = time.process_time() - started

    optimal = model.parameters.optimal
    simulated = model.simulate(tmin=table.index[0], tmax=table.index[-1])
    stresses = {name: drivers[name] for name in ("pumping", "river") if name in drivers}
    stresses["recharge"] = (drivers.rain + optimal["recharge_f"] * evaporation) / 1000
    past = stresses["recharge"][drivers.index < start]
    usual = pd.Series(past.groupby(past.index.month).mean()[drivers.index.month].to_numpy(), drivers.index)
    forecasts = {}
    for horizon in HORIZONS:
        forecast = simulated.shift(-horizon) + (table.level - simulated) * np.exp(-horizon / optimal["noise_alpha"])
        # The model is linear, so what the coming days really brought can be swapped for what was expected of them.
        for name, stress in stresses.items():
            for lag, response in enumerate(model.get_block_response(name, add_0=False).to_numpy()[:horizon]):
                expected = usual.shift(lag - horizon) if name == "recharge" else stress
                forecast += response * (expected - stress.shift(lag - horizon))
        forecasts[horizon] = forecast
    return forecasts, fit_s


def ridge_forecasts(table: pd.DataFrame, start: str) -> tuple[dict[int, pd.Series], float]:
    """The change, from recent changes, the level against its means, the season and each driver's lags and means."""
    started = time.process_time()
    # Interpolation is no look-ahead here: a day that has a level has every gap behind it closed.
    level, angle = table.level.interpolate(), pd.Series(2 * np.pi * table.index.day_of_year / 365.25, table.index)
    columns = [level, np.sin(angle), np.cos(angle), *(level.diff().shift(lag) for lag in range(5))]
    columns += [level - level.ewm(halflife=days).mean() for days in (7, 30, 90)]
    for _, driver in filled(table, start).items():
        columns += [driver.shift(lag) for lag in range(4)]
        columns += [driver.ewm(halflife=days).mean() for days in (3, 10, 30, 90)]
    x = pd.concat(columns, axis=1, ignore_index=True)
    x = ((x - x[x.index < start].mean()) / x[x.index < start].std()).fillna(0).assign(constant=1.0).to_numpy()
    forecasts = {}
    for horizon in HORIZONS:
        change = table.level.shift(-horizon) - table.level
        rows = (change.notna() & (table.index + pd.Timedelta(days=horizon) < start)).to_numpy()
        weights = np.linalg.solve(x[rows].T @ x[rows] + RIDGE_PENALTY * np.eye(x.shape[1]), x[rows].T @ change[rows])
        forecasts[horizon] = table.level + x @ weights
    return forecasts, time.process_time() - started


def skill(level: pd.Series, forecast: pd.Series, horizon: int, start: str) -> float:
    observed = level.shift(-horizon)
    days = level.index[(level.index >= start) & level.notna() & observed.notna()]
    return 1 - ((observed - forecast)[days] ** 2).sum(skipna=False) / ((observed - level)[days] ** 2).sum()


def main(path: str, start: str) -> None:
    ps.set_log_level("ERROR")
    table = pd.read_csv(path, index_col="date", parse_dates=True).asfreq("D")
    results = {}
    for name, peer in (("Pastas", pastas_forecasts), ("Ridge ARX", ridge_forecasts)):
        forecasts, fit_s = peer(table, start)
        skills = {horizon: skill(table.level, forecast, horizon, start) for horizon, forecast in forecasts.items()}
        results[name] = {"skill": skills, "fit_s": fit_s}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
