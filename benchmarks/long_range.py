"""Levels simulated from the drivers alone, on the real series in $STATION_TEST_DATA, through the installed commands.

python -m benchmarks.long_range           NSE, coverage and training time, with one recipe for all sites
python -m benchmarks.long_range --peers   also: nonlinear Pastas fitted in this run, in its own environment
python -m benchmarks.long_range --swarms  instead: our optimisers beside SciPy's differential evolution
python -m benchmarks.long_range --folder F  instead of those series: the tables that F/splits.json names
"""

import argparse
import csv
import io
import json
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import fmean

from benchmarks.forecast_skill import DATA, ROOT, print_table, read_rows, timed  # isort: skip; it limits NumPy's threads

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.peers import python_with
from station_agent.files.table import ReadOptions
from station_training.forecasting.data import load
from station_training.forecasting.long_range import search
from station_training.forecasting.long_range.calibration import delays_for
from station_training.forecasting.long_range.fitting import site_of
from station_training.forecasting.long_range.forcing import choose_forcing
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from station_training.optimizers import OPTIMIZERS, minimize

CHALLENGE = ("usa", "sweden_2")  # the level of the challenge's sweden_1 shifts in its test period
SEEDS = range(3)


@dataclass
class Outcome:
    nse: float
    coverage: float
    dry_effect: float  # of halving the rain, in standard deviations of the level
    training_s: float


def starts_in(folder: Path) -> dict[Path, str]:
    return {folder / f"{name}.csv": start for name, start in json.loads((folder / "splits.json").read_text()).items()}


def write(path: Path, rows: list[dict[str, str]], columns: list[str]) -> Path:
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def measure(table: Path, start: str, folder: Path) -> Outcome:
    """Neither command is given a level of the test period. The plan is that period's drivers."""
    rows, bundle = read_rows(table), folder / "level.bundle"
    later, drivers = [row for row in rows if row["date"] >= start], [name for name in rows[0] if name != "level"]
    past = write(folder / "past.csv", rows[: -len(later)], list(rows[0]))
    _, training_s = timed("station-train", "forecast", past, "--target", "level", "--out", bundle)
    observed = {row["date"]: float(row["level"]) for row in later if row["level"]}

    def scenario(plan: list[dict[str, str]]) -> np.ndarray:
        path = write(folder / "plan.csv", plan, drivers)
        output, _ = timed("station-agent", "forecast", past, "--model", bundle, "--scenario", path)
        steps = {step["target"]: step for step in csv.DictReader(io.StringIO(output))}
        return np.array([[float(steps[day][end]) for day in observed] for end in ("value", "lower", "upper")])

    value, lower, upper = scenario(later)
    dry = scenario([row | {"rain": row["rain"] and str(float(row["rain"]) / 2)} for row in later])[0]
    level = np.array(list(observed.values()))
    nse, inside = 1 - np.mean((value - level) ** 2) / level.var(), (lower <= level) & (level <= upper)
    return Outcome(float(nse), float(inside.mean()), float(np.mean(dry - value) / level.std()), training_s)


def pastas(starts: dict[Path, str]) -> dict[Path, dict[str, float]]:
    script = [python_with("long_range", "pastas==2.0.1", "tqdm"), "-m", "benchmarks.long_range_peer"]
    return {table: json.loads(subprocess.check_output([*script, table, at], cwd=ROOT)) for table, at in starts.items()}


def searched(table: Path, start: str) -> dict[str, float]:
    """Each optimiser's mean error on the training period, as a share above the lowest that any run found."""
    series, settings = load(table, Settings(target="level", until=date.fromisoformat(start)), ReadOptions())
    site = site_of(train(series, settings, "level"), series)
    height, delays = site.series.values[:, 0], delays_for(site, fewer=True)
    errors = search.misfit(choose_forcing(site, height, delays)[0], site.drivers, delays, height, site.rows)
    size, iterations, bounds = search.POPULATION, search.ITERATIONS, (search.LOWER, search.UPPER)
    found = {
        optimizer.title: [
            minimize(name, errors, *bounds, seed=seed, population=size, iterations=iterations).fitness for seed in SEEDS
        ]
        for name, optimizer in OPTIMIZERS.items()
    }
    found["SciPy's differential evolution"] = [
        differential_evolution(
            lambda points: errors(points.T),
            list(zip(*bounds, strict=True)),
            init=np.random.default_rng(seed).uniform(*bounds, (size, len(search.LOWER))),
            maxiter=iterations,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            seed=seed,
        ).fun
        for seed in SEEDS
    ]
    return {name: fmean(runs) / min(map(min, found.values())) - 1 for name, runs in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--swarms", action="store_true")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    wells = {table: at for table, at in starts_in(DATA.parent / "simulation").items() if table.stem in CHALLENGE}
    groups = {"usa and sweden_2": (wells, "0.73"), "the eight daily series": (starts_in(DATA), "0.79")}
    groups = {options.folder.name: (starts_in(options.folder), "")} if options.folder else groups
    starts = {table: start for its, _ in groups.values() for table, start in its.items()}
    if options.swarms:
        runs = [searched(*each) for each in starts.items()]
        print(
            f"{search.POPULATION * (search.ITERATIONS + 1)} evaluations each, {len(SEEDS)} seeds, {len(runs)} series.\n"
        )
        excess = (
            [name, f"{fmean(run[name] for run in runs):.1%}", f"{max(run[name] for run in runs):.1%}"]
            for name in runs[0]
        )
        print_table(["Optimiser", "Mean squared error above the best found", "On its worst series"], excess)
        return
    with tempfile.TemporaryDirectory() as folder:
        ours = {table: measure(table, start, Path(folder)) for table, start in starts.items()}
    peer = pastas(starts) if options.peers else {}

    def peer_mean(key: str, tables: dict[Path, str]) -> float | str:
        return fmean(peer[table][key] for table in tables) if peer else ""

    print_table(
        [
            "Series",
            "NSE",
            "Pastas",
            "Inside the 90% interval",
            "Half the rain, in standard deviations",
            "Training, CPU s",
        ],
        (
            [table.stem, each.nse, peer_mean("nse", {table: ""}), each.coverage, each.dry_effect, each.training_s]
            for table, each in ours.items()
        ),
    )
    coverage, times = fmean(each.coverage for each in ours.values()), [each.training_s for each in ours.values()]
    print_table(
        ["Figure", "station-agent", "Pastas", "Target"],
        [
            *(
                [f"Mean NSE on {name}", fmean(ours[table].nse for table in its), peer_mean("nse", its), target]
                for name, (its, target) in groups.items()
            ),
            ["Mean coverage of the 90% intervals", coverage, peer_mean("coverage", starts), "0.80 to 0.97"],
            ["Mean training, whole command, CPU s", fmean(times), peer_mean("whole_s", starts), ""],
            ["Slowest training, CPU s", max(times), "", "10"],
        ],
    )


if __name__ == "__main__":
    main()
