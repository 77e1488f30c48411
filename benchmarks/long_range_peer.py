"""Nonlinear Pastas on one series: `python -m benchmarks.long_range_peer TABLE START`, in the peer's own environment.

One untuned set-up: a Gamma response to FlexModel's recharge, with snow where there is a temperature, and the river and
pumping as stresses. Its 90% interval is 1.645 training residuals to each side.
"""

import json
import sys
import time
import warnings

import pandas as pd
import pastas as ps

from benchmarks.forecast_peers import filled


def main(path: str, start: str) -> None:
    warnings.simplefilter("ignore")
    ps.set_log_level("ERROR")
    table = pd.read_csv(path, index_col="date", parse_dates=True).asfreq("D")
    drivers, level = filled(table, start), table.level.dropna()
    evaporation = (drivers.evap if "evap" in drivers else 0.15 * (drivers.temp + 3)).clip(lower=0)
    model = ps.Model(level[level.index < start])
    recharge = ps.rch.FlexModel(snow="temp" in drivers)
    ps.RechargeModel(
        model, drivers.rain, evaporation, ps.Gamma(), name="recharge", recharge=recharge, temp=drivers.get("temp")
    )
    if "pumping" in drivers:
        ps.StressModel(model, drivers.pumping, ps.Hantush(), name="pumping", up=False, settings="well")
    if "river" in drivers:
        river = drivers.river - drivers.river[drivers.index < start].mean()
        ps.StressModel(model, river, ps.Exponential(), name="river", settings="waterlevel")
    model.solve(report=False)
    whole_s = time.process_time()
    test = level[level.index >= start]
    errors = model.simulate(tmin=table.index[0], tmax=table.index[-1])[test.index] - test
    coverage = (errors.abs() <= 1.645 * model.residuals().std()).mean()
    print(json.dumps({"nse": 1 - (errors**2).mean() / test.var(ddof=0), "coverage": coverage, "whole_s": whole_s}))


if __name__ == "__main__":
    main(*sys.argv[1:])
