"""One peer on one series: `python -m benchmarks.forecast_peers PEER TABLE START`, in the peers' own environment.

None is tuned per site, and none sees the future: parameters come from the rows before START. Each imports its own
library, so that the time of its whole script includes no other's.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module

import numpy as np
import pandas as pd

HORIZONS = range(1, 8)
STRESSES = ("river", "pumping")
HELD = (*STRESSES, "temp")  # expected to stay as they are; other weather is expected to be usual
RIDGE_PENALTY = 200

Forecaster = Callable[[int], pd.Series]  # for a horizon, the level forecast on each day


def filled(table: pd.DataFrame, start: str) -> pd.DataFrame:
    """The drivers without gaps: weather takes its training mean, and the rest its last value."""
    drivers = table.drop(columns="level")
    held = [name for name in drivers if name in HELD]
    return drivers.assign(**drivers[held].ffill()).fillna(drivers[drivers.index < start].mean())


def usual(values: pd.Series, start: str) -> pd.Series:
    """Each month's mean in training."""
    past = values[values.index < start]
    return pd.Series(past.groupby(past.index.month).mean()[values.index.month].to_numpy(), values.index)


def pastas(table: pd.DataFrame, start: str) -> Forecaster:
    """The simulation under usual weather and unchanged stresses, plus today's residual as AR(1) fades it."""
    import pastas as ps

    ps.set_log_level("ERROR")
    drivers, level = filled(table, start), table.level.dropna()
    # Where it was not measured, warmth stands in. Pastas fits its factor.
    evaporation = (drivers.evap if "evap" in drivers else 0.15 * (drivers.temp + 3)).clip(lower=0)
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

    def forecast(horizon: int) -> pd.Series:
        optimal = model.parameters.optimal
        simulated = model.simulate(tmin=table.index[0], tmax=table.index[-1])
        stresses = {name: drivers[name] for name in STRESSES if name in drivers}
        stresses["recharge"] = (drivers.rain + optimal["recharge_f"] * evaporation) / 1000
        levels = simulated.shift(-horizon) + (table.level - simulated) * np.exp(-horizon / optimal["noise_alpha"])
        # The model is linear, so what the coming days really brought can be swapped for what was expected of them.
        for name, stress in stresses.items():
            for lag, response in enumerate(model.get_block_response(name, add_0=False).to_numpy()[:horizon]):
                expected = usual(stress, start).shift(lag - horizon) if name == "recharge" else stress
                levels += response * (expected - stress.shift(lag - horizon))
        return levels

    return forecast


def sarimax(table: pd.DataFrame, start: str) -> Forecaster:
    """ARIMA(2, 1, 2) errors on two days' values of each driver, and two of its exponential means."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    drivers, training = filled(table, start), table.index < start

    def regressors(ahead: int) -> pd.DataFrame:
        """As each day expects them so many days later."""
        columns = []
        for name, driver in drivers.items():
            coming = driver if name in HELD else usual(driver, start)
            # A river's coming change is not nothing, and a model that leaned on it would be badly misled.
            steps = ahead - (name in STRESSES)
            columns += [driver.shift(lag - steps) if lag >= steps else coming for lag in (0, 1)]
            for days in (3, 30):
                mean = driver.ewm(halflife=days).mean()
                columns.append(mean.shift(1) if steps < 0 else coming + (mean - coming) * 0.5 ** (steps / days))
        return pd.concat(columns, axis=1, ignore_index=True).bfill()

    x = regressors(0)
    spreads, centre, scale = x[training].diff().std(), table.level[training].mean(), table.level[training].diff().std()
    x, y = x / spreads, (table.level - centre) / scale
    fitted = SARIMAX(y[training], x[training], order=(2, 1, 2)).fit(disp=False, cov_type="none")

    def forecast(horizon: int) -> pd.Series:
        filtered = fitted.apply(y, x).filter_results
        states = np.linalg.matrix_power(filtered.transition[:, :, 0], horizon) @ filtered.filtered_state
        explained = (regressors(horizon) / spreads) @ fitted.params.to_numpy()[: x.shape[1]]
        return centre + scale * (explained + filtered.design[0, :, 0] @ states)

    return forecast


def on_changes(table: pd.DataFrame, start: str, *learners: Callable) -> Forecaster:
    """The mean of the learners, each fitted to the change at each horizon.

    They see recent changes, the level against its means, the season, and each driver's lags and means.
    """
    # Interpolation is no look-ahead here: a day that has a level has every gap behind it closed.
    level, angle = table.level.interpolate(), pd.Series(2 * np.pi * table.index.day_of_year / 365.25, table.index)
    columns = [np.sin(angle), np.cos(angle), *(level.diff().shift(lag) for lag in range(5))]
    columns += [level - level.ewm(halflife=days).mean() for days in (7, 30, 90)]
    drivers = filled(table, start)
    rain = drivers.rain.clip(lower=0)
    columns += [rain**0.5, rain.shift(1) ** 0.5, rain * np.sin(angle), rain * np.cos(angle)]
    for name, driver in drivers.items():
        columns += [(driver.diff() if name in STRESSES else driver).shift(lag) for lag in range(4)]
        means = [driver.ewm(halflife=days).mean() for days in (3, 10, 30, 90)]
        columns += [driver - mean for mean in means] if name in STRESSES else means
    x = pd.concat(columns, axis=1, ignore_index=True)
    x = ((x - x[x.index < start].mean()) / x[x.index < start].std()).fillna(0).to_numpy()
    fitted = {}
    for horizon in HORIZONS:
        change = table.level.shift(-horizon) - table.level
        rows = (change.notna() & (table.index + pd.Timedelta(days=horizon) < start)).to_numpy()
        scale = change[rows].std()
        fitted[horizon] = scale, [learn(x[rows], change[rows].to_numpy() / scale) for learn in learners]

    def forecast(horizon: int) -> pd.Series:
        scale, predictors = fitted[horizon]
        return table.level + scale * np.mean([predict(x) for predict in predictors], axis=0)

    return forecast


def ridge(x: np.ndarray, y: np.ndarray) -> Callable:
    weights = np.linalg.solve(x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1]), x.T @ (y - y.mean()))
    return lambda rows: y.mean() + (rows - x.mean(axis=0)) @ weights


def trees(x: np.ndarray, y: np.ndarray) -> Callable:
    import lightgbm

    options = {"learning_rate": 0.03, "num_leaves": 15, "min_data_in_leaf": 40, "feature_fraction": 0.5, "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(x, y), num_boost_round=250).predict


def five_nets(x: np.ndarray, y: np.ndarray) -> Callable:
    from sklearn.neural_network import MLPRegressor

    options = {"hidden_layer_sizes": (16,), "alpha": 2.0, "learning_rate_init": 0.01, "max_iter": 30}
    nets = [MLPRegressor(**options, random_state=seed).fit(x, y) for seed in range(5)]
    return lambda rows: np.mean([net.predict(rows) for net in nets], axis=0)


# By their names in the recorded figures: the library, which is loaded before the fit is timed, and the fit.
PEERS: dict[str, tuple[str, Callable[[pd.DataFrame, str], Forecaster]]] = {
    "pastas": ("pastas", pastas),
    "sarimax": ("statsmodels.tsa.statespace.sarimax", sarimax),
    "lightgbm": ("lightgbm", lambda table, start: on_changes(table, start, trees)),
    "arx": ("numpy", lambda table, start: on_changes(table, start, ridge)),
    "avg_arx_mlp": ("sklearn.neural_network", lambda table, start: on_changes(table, start, ridge, five_nets)),
}


def skill(level: pd.Series, forecast: pd.Series, horizon: int, start: str) -> float:
    observed = level.shift(-horizon)
    days = level.index[(level.index >= start) & level.notna() & observed.notna()]
    return 1 - ((observed - forecast)[days] ** 2).sum(skipna=False) / ((observed - level)[days] ** 2).sum()


def main(peer: str, path: str, start: str) -> None:
    library, fit = PEERS[peer]
    import_module(library)
    warnings.simplefilter("ignore")
    table = pd.read_csv(path, index_col="date", parse_dates=True).asfreq("D")
    started_s = time.process_time()
    forecast = fit(table, start)
    whole_s = time.process_time()  # since the interpreter started
    skills = {horizon: skill(table.level, forecast(horizon), horizon, start) for horizon in HORIZONS}
    print(json.dumps({"skill": skills, "fit_s": whole_s - started_s, "whole_s": whole_s}))


if __name__ == "__main__":
    main(*sys.argv[1:])
