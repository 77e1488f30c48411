"""The default forecaster on the real series in $STATION_TEST_DATA, through the two installed commands.

python -m benchmarks.forecast_skill          skill and intervals beside the peers' recorded ones, and the times
python -m benchmarks.forecast_skill --short  also: trained on 90 days, then left to run
python -m benchmarks.forecast_skill --peers  also: five peers fitted in this run, in their own environment
"""

import argparse
import csv
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks.peers import python_with
from station_agent.files.table import ReadOptions
from station_training.forecasting.data import load
from station_training.forecasting.methods import trainer
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import fit_once, usable

DATA = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")) / "levels"
ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ["pastas==2.0.0", "tqdm", "statsmodels==0.15.*", "lightgbm==4.*", "scikit-learn==1.*"]
PEER_TITLES = {
    "pastas": "Pastas with AR(1) noise",
    "sarimax": "SARIMAX",
    "lightgbm": "LightGBM on changes",
    "arx": "Ridge ARX on changes",
    "avg_arx_mlp": "Mean of ARX and five small nets",
}
HORIZONS = (1, 3, 7)
HEAVY_RAIN_MM = 10
SHORT_DAYS = 90


@dataclass
class Outcome:
    skill: dict[int, float]  # by horizon
    coverage: float  # at one day
    coverage_after_rain: float
    training_s: float
    replay_s: float


def timed(program: str, *arguments: object) -> tuple[str, float]:
    """What it printed, and its CPU seconds."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def read_rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(table.read_text())))


def measure(table: Path, start: str, folder: Path) -> Outcome:
    """Scored from the printed CSV and the table alone, so that none of the product's own scoring is trusted."""
    bundle = folder / "level.bundle"
    _, training_s = timed("station-train", "forecast", table, "--target", "level", "--until", start, "--out", bundle)
    output, replay_s = timed("station-agent", "forecast", table, "--model", bundle, "--from", start)
    rows = read_rows(table)
    level = {row["date"]: float(row["level"]) for row in rows if row["level"]}
    wet = {row["date"] for row in rows if float(row["rain"] or 0) >= HEAVY_RAIN_MM}
    errors: dict[int, float] = defaultdict(float)
    changes: dict[int, float] = defaultdict(float)
    inside = {}
    for step in csv.DictReader(io.StringIO(output)):
        if (observed := level.get(step["target"])) is not None:
            errors[int(step["horizon"])] += (observed - float(step["value"])) ** 2
            changes[int(step["horizon"])] += (observed - level[step["issued"]]) ** 2
            if step["horizon"] == "1":
                inside[step["issued"]] = float(step["lower"]) <= observed <= float(step["upper"])
    skill = {horizon: 1 - errors[horizon] / changes[horizon] for horizon in errors}
    after_rain = fmean(hit for issued, hit in inside.items() if issued in wet)
    return Outcome(skill, fmean(inside.values()), after_rain, training_s, replay_s)


def last_ninety_days(table: Path, start: str, folder: Path) -> Outcome:
    """Trains on the 90 days that end with the last level before the test period."""
    rows = read_rows(table)
    end = date.fromisoformat(max(row["date"] for row in rows if row["level"] and row["date"] < start))
    first = str(end - timedelta(days=SHORT_DAYS - 1))
    with (folder / "short.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(row for row in rows if row["date"] >= first)
    return measure(folder / "short.csv", start, folder)


def recorded_skills(horizon: int) -> dict[str, float]:
    """Each peer's mean skill, from its recorded errors on the same days."""
    rmse: dict[str, dict[str, float]] = defaultdict(dict)
    for row in read_rows(DATA / "peers.csv"):
        if row["horizon"] == str(horizon) and row["future_weather"] == "0":
            rmse[row["model"]][row["series"]] = float(row["rmse"])
    persistence = rmse.pop("persistence")
    return {peer: fmean(1 - (its[name] / persistence[name]) ** 2 for name in its) for peer, its in rmse.items()}


def fitted_peers(starts: dict[Path, str]) -> dict[str, list[dict[str, Any]]]:
    """For each peer and series, its `skill` by horizon, `fit_s` and `whole_s`."""
    python = python_with("forecast", *PACKAGES)
    script = [python, "-m", "benchmarks.forecast_peers"]
    return {
        peer: [json.loads(subprocess.check_output([*script, peer, *each], cwd=ROOT)) for each in starts.items()]
        for peer in PEER_TITLES
    }


def one_fit_s(table: Path, start: str) -> float:
    """As a peer's fit is timed: from the table in memory to a model, features included."""
    series, settings = load(table, Settings(target="level", until=date.fromisoformat(start)), ReadOptions())
    trainer(settings.method)  # imports it
    started_s = time.process_time()
    fit_once(usable(series, settings), settings, "level")
    return time.process_time() - started_s


def skill_beside_peers(outcomes: list[Outcome], peers: dict[str, list[dict[str, Any]]]) -> Iterable[list[object]]:
    yield ["station-agent", *(fmean(each.skill[day] for each in outcomes) for day in HORIZONS), ""]
    for peer, runs in peers.items():
        skills = {day: [run["skill"][str(day)] for run in runs] for day in HORIZONS}
        means = [f"{fmean(skills[day]):.3f} ({recorded_skills(day)[peer]:.3f})" for day in HORIZONS]
        wins = [sum(ours.skill[day] > its for ours, its in zip(outcomes, skills[day], strict=True)) for day in HORIZONS]
        yield [PEER_TITLES[peer], *means, f"{', '.join(map(str, wins))} of {len(runs)}"]


def time_beside_peers(
    outcomes: list[Outcome], fits_s: list[float], peers: dict[str, list[dict[str, Any]]]
) -> Iterable[list[object]]:
    """A ratio is the peer's time over ours."""
    our_fit_s, our_whole_s = fmean(fits_s), fmean(each.training_s for each in outcomes)
    yield ["station-agent", f"{our_fit_s:.2f}", "", f"{our_whole_s:.2f}", "", ""]
    for peer, runs in peers.items():
        fit_s, whole_s = (fmean(run[key] for run in runs) for key in ("fit_s", "whole_s"))
        figures = (fit_s, fit_s / our_fit_s, whole_s, whole_s / our_whole_s)
        yield [PEER_TITLES[peer], *(f"{figure:.2f}" for figure in figures), "2 or more"]


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print()


def summary(outcomes: list[Outcome], short: list[Outcome]) -> Iterable[list[object]]:
    for horizon, target in ((1, "0.47"), (3, ""), (7, "0.375")):
        mean, peers = fmean(each.skill[horizon] for each in outcomes), recorded_skills(horizon)
        for peer in ("pastas", max(peers, key=peers.__getitem__)):
            yield [f"Mean skill, day {horizon}", mean, f"{peer} {peers[peer]:.3f}", mean / peers[peer], target]
    for horizon in (1, 7):
        yield [f"Worst skill, day {horizon}", min(each.skill[horizon] for each in outcomes), "", "", "above -0.05"]
    coverages = [each.coverage for each in outcomes]
    yield ["90% interval, day 1", f"{min(coverages):.1%} to {max(coverages):.1%}", "", "", "87% to 93%"]
    yield ["After 10 mm of rain", f"{fmean(each.coverage_after_rain for each in outcomes):.1%}", "", "", "85%"]
    if short:
        yield ["Worst skill from 90 days, day 1", min(each.skill[1] for each in short), "", "", "above -0.10"]
        yield ["Mean skill from 90 days, day 1", fmean(each.skill[1] for each in short), "", "", ""]
    yield ["Slowest training, CPU", f"{max(each.training_s for each in outcomes):.1f} s", "", "", "10 s"]
    yield ["Slowest replay (2 to 5 years), CPU", f"{max(each.replay_s for each in outcomes):.1f} s", "", "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    starts = {DATA / f"{name}.csv": start for name, start in json.loads((DATA / "splits.json").read_text()).items()}
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [measure(table, start, Path(folder)) for table, start in starts.items()]
        short = [last_ninety_days(table, start, Path(folder)) for table, start in starts.items() if options.short]
    print_table(
        ["Series", "Day 1", "Day 3", "Day 7", "Inside 90% interval", "After rain"],
        (
            [table.stem, *(each.skill[day] for day in HORIZONS), each.coverage, each.coverage_after_rain]
            for table, each in zip(starts, outcomes, strict=True)
        ),
    )
    print_table(["Figure", "station-agent", "Peer, recorded", "Ratio", "Target"], summary(outcomes, short))
    if options.peers:
        peers = fitted_peers(starts)
        headings = ["Mean skill in this run (recorded)", *(f"Day {day}" for day in HORIZONS), "Series we win, by day"]
        print_table(headings, skill_beside_peers(outcomes, peers))
        headings = ["Mean CPU seconds for 7 horizons", "One fit", "Ratio", "Start, read and fit", "Ratio", "Target"]
        print_table(headings, time_beside_peers(outcomes, [one_fit_s(*each) for each in starts.items()], peers))
        print("Our command also makes three validation fits, replays them, and writes and tests the bundle.")


if __name__ == "__main__":
    main()
