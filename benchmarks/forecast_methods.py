"""The papers' forecasting methods on real series, from $STATION_TEST_DATA.

python -m benchmarks.forecast_methods           skill against persistence, by recipe
python -m benchmarks.forecast_methods --speed   the time of `station-train compare forecast` on 16 years of days
"""

import argparse
import json
import os
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from station_agent.files.table import ReadOptions
from station_agent.forecasting.replay import replay
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import fit_once, usable

DATA = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")) / "levels"
METHODS = ("mlr", "gm11", "markov-gm11", "bp", "ga-bp")
COARSE = {"seppe_monthly": "2007-01-01", "seppe_annual": "2007-01-01", "wellfields_annual": "2005-01-01"}
TARGET_S = 90


def skills(path, test_from, **chosen):
    until = date.fromisoformat(test_from)
    series, settings = load(path, Settings(target="level", until=until, **chosen), ReadOptions())
    model, _ = fit_once(usable(series, settings), settings, "level")
    return [score.skill for score in replay(model, series, until).scores()]


def accuracy():
    splits = json.loads((DATA / "splits.json").read_text())
    print("| Method | Recipe | Days: median, 1 day | worst, 1 day | median, 7 days |", " | ".join(COARSE), "|")
    print("|---|---|" + "--:|" * (3 + len(COARSE)))
    for recipe in ("default", "paper"):
        for method in METHODS:
            chosen = {"method": method, "recipe": recipe}
            days = np.array([skills(DATA / f"{name}.csv", start, **chosen) for name, start in splits.items()])
            cells = [np.median(days[:, 0]), days[:, 0].min(), np.median(days[:, 6])]
            for name, start in COARSE.items():
                cells += skills(DATA / "coarse" / f"{name}.csv", start, horizon=1, **chosen)
            shown = (f"{cell:z.2f}" if cell > -10 else f"{cell:,.0f}" for cell in cells)
            print(f"| `{method}` | {recipe} |", " | ".join(shown), "|", flush=True)


def speed():
    command = [Path(sys.executable).with_name("station-train"), "compare", "forecast", DATA / "sihl_river.csv"]
    print(f"| compare forecast, 16 years, 20 runs, {os.cpu_count()} cores | Seconds | Target |\n|---|--:|--:|")
    for recipe in ("default", "paper"):
        started = time.perf_counter()
        options = ["--target", "level", "--until", "2016-01-01", "--recipe", recipe]
        subprocess.run([*command, *options], check=True, capture_output=True)
        print(f"| --recipe {recipe} | {time.perf_counter() - started:.0f} | {TARGET_S} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speed", action="store_true")
    (speed if parser.parse_args().speed else accuracy)()
