"""The event detector on real labelled records, from $STATION_TEST_DATA.

python -m benchmarks.events             events, faults and plumes found, and false alarms, through the two commands
python -m benchmarks.events --parts     what the hypersphere, a swarm and a BP net add, at equal false alarms
python -m benchmarks.events --speed     training on 100,000 rows, replaying 250,000, and the daemon's work
"""

import argparse
import csv
import importlib.util
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from station_agent.events.from_files.bundles import load_model
from station_agent.events.monitor import READ_MS, Monitor
from station_agent.files.table import ReadOptions
from station_agent.store.event_history import open_history
from station_agent.times import DAY_MS, MINUTE_MS
from station_training.events.channels import choose
from station_training.events.sphere import as_program, fit_sphere, squeezed
from station_training.events.train import Missed
from station_training.grading.svdd import fit_spheres, similarities
from station_training.networks.network import Network
from station_training.networks.training import train
from station_training.optimizers import minimize

DATA = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")) / "events"
PLUME = 0.5 - 0.5 * np.cos(np.linspace(0, 2 * np.pi, 33))  # 15-minute rows: it rises for four hours and falls for four


def scorer():
    spec = importlib.util.spec_from_file_location("score", DATA / "score.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def cases(folder):
    """Each record without its labels, and each Logan River record again with a plume every ten days."""
    for name, kind, test_from in list(csv.reader((DATA / "sets.csv").open()))[1:]:
        heading, *rows = csv.reader((DATA / f"{name}.csv").open())
        labels, first = [row.pop() == "1" for row in rows], sum(row[0] < test_from for row in rows)
        yield name, kind, test_from, write(folder / "in.csv", heading[:-1], rows), labels, None
        if name.startswith("logan"):
            starts = [at for at in range(first + 200, len(rows) - 200, 967) if not any(labels[at - 8 : at + 72])]
            for row, share in ((rows[start + at], share) for start in starts for at, share in enumerate(PLUME)):
                for column, factor, offset in (("cond", 0.1, 0), ("do", -0.1, 0), ("ph", 0, -0.15)):
                    if cell := row[at := heading.index(column)]:
                        row[at] = round(float(cell) * (1 + factor * share) + offset * share, 3)
            labels = labels.copy()
            for start in starts:
                labels[start : start + len(PLUME)] = [True] * len(PLUME)
            yield name, f"plume in {kind}", test_from, write(folder / "in.csv", heading[:-1], rows), labels, starts


def write(path, heading, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([heading, *rows])
    return path


def command(program, *arguments):
    line = [str(Path(sys.executable).with_name(program)), "events", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def counts(score, times, labels, alarms, test_from, starts):
    """Found, of how many, false alarms, weeks; and the median delay in minutes."""
    result = score.score(times, labels, alarms, score.seconds(test_from))
    found = result["detected"], result["events"]
    if starts:
        found = sum(any(alarms[start : start + len(PLUME)]) for start in starts), len(starts)
    return np.array([*found, result["false_alarms"], result["weeks"]]), result["median_delay_min"]


def shown(total):
    return f"{total[0]:3.0f} of {total[1]:3.0f} found, {total[2] / total[3]:.2f} false a week"


def accuracy(folder, rate):
    score, pooled = scorer(), defaultdict(int)
    for name, kind, test_from, path, labels, starts in cases(folder):
        command("station-train", path, "--out", folder / "water.bundle", "--until", test_from)
        printed = command("station-agent", path, "--model", folder / "water.bundle", "--alarms-per-month", rate)
        rows = list(csv.DictReader(io.StringIO(printed)))
        times, alarms = [score.seconds(row["time"]) for row in rows], [row["alarm"] == "1" for row in rows]
        total, delay = counts(score, times, labels, alarms, test_from, starts)
        pooled[kind] += total
        print(f"{name:26}{kind:20}{shown(total)}" + (f", median delay {delay:g} min" if delay is not None else ""))
    for kind, total in pooled.items():
        print(f"{'pooled':26}{kind:20}{shown(total)}")


def swarm_tuned(misses, normal):
    """A particle swarm picks the kernel's width and the penalty, to part normal rows from uniform ones round them."""
    chance, axes = np.random.default_rng(0), np.array(fit_sphere(normal).axes)
    calm = chance.permutation(squeezed(normal[np.abs(normal).max(axis=1) < 2]) @ axes.T)
    points, others = calm[:200], calm[200:400]
    uniform = chance.uniform(calm.min(axis=0), calm.max(axis=0), others.shape)

    def errors(settings):
        spheres = fit_spheres([points], 10 ** settings[:, 0], 10 ** settings[:, 1], 1e-2, 300)
        inside = [
            similarities(spheres, 10 ** settings[:, 1], each) >= spheres.surface[:, None] for each in (others, uniform)
        ]
        return (~inside[0]).mean(axis=(1, 2)) + inside[1].mean(axis=(1, 2))

    penalty, width = 10 ** minimize("pso", errors, [-2, -0.7], [0, 0.7], seed=0, population=12, iterations=12).best
    sphere = fit_spheres([points], np.array([penalty]), np.array([width]), 1e-3, 5000)
    kept, places = sphere.alphas[0, 0] > 1e-9, squeezed(misses) @ axes.T
    support = points[kept]
    exponents = ((places**2).sum(axis=1)[:, None] - 2 * places @ support.T + (support**2).sum(axis=1)) / (2 * width**2)
    nearest = exponents.min(axis=1)
    similarity = np.exp(nearest[:, None] - exponents) @ sphere.alphas[0, 0, kept]
    return width * np.sqrt(2 * np.maximum(0, nearest + np.log(sphere.surface[0, 0] / similarity)))


def with_bp(missed, training):
    """The misses less what a BP net foresees of them from their own past and the time of day."""
    misses, count = missed.misses.copy(), missed.misses.shape[1] // 2
    step_ms, angle = np.median(np.diff(missed.times)), 2 * np.pi * (missed.times % DAY_MS) / DAY_MS
    for column in range(2 * count):
        ahead = max(1, round((10 if column < count else 180) * MINUTE_MS / step_ms))
        own = np.clip(missed.misses[:, [column % count, count + column % count]], -2, 2)
        past = [np.vstack([np.zeros((lag * ahead, 2)), own[: -lag * ahead]]) for lag in (1, 2, 3)]
        inputs, net = np.column_stack([*past, np.sin(angle), np.cos(angle)]), Network(8, 6)
        chance = np.random.default_rng(0)
        rows = chance.permutation(np.flatnonzero(training))[:3000]
        targets = np.clip(misses[rows, column : column + 1], -2, 2)
        fit = train(net, net.random_weights(chance), inputs[rows], targets, iterations=30, weight_decay=1e-4)
        misses[:, column] -= net.predict(fit.weights, inputs)[:, 0]
    return misses


def parts(folder):
    """Each score against one threshold for all records, the lowest that gives one false alarm a week over them."""
    score, scores = scorer(), defaultdict(list)
    score.SHIFTS = 1
    for _, kind, test_from, path, labels, starts in cases(folder):
        if "unlabelled" in kind:
            continue
        history = open_history(path, ReadOptions(), lambda _: None)
        chosen = choose(history, [], until_ms := history.instant(test_from), print)
        missed = Missed(chosen.channels, history.record(chosen.inputs))
        misses, training = missed.misses, (missed.times < until_ms) & (missed.times > missed.times[0] + 4 * DAY_MS)
        sphere, foreseen = fit_sphere(misses[training]), with_bp(missed, training)
        rows, times = np.searchsorted(missed.times, history.times_ms), (history.times_ms / 1000).tolist()
        for method, values in {
            "the largest miss": np.abs(misses).max(axis=1),
            "plain distance": np.linalg.norm(squeezed(misses), axis=1),
            "PCA, plain distance": np.linalg.norm(squeezed(misses) @ np.array(sphere.axes).T, axis=1),
            "PCA, hypersphere (shipped)": as_program(sphere).run(misses)[:, 0],
            "the same, tuned by a swarm": swarm_tuned(misses, misses[training]),
            "the same, after a BP net": as_program(fit_sphere(foreseen[training])).run(foreseen)[:, 0],
        }.items():
            scores[method].append((kind, values[rows], times, labels, test_from, starts))
    for method, records in scores.items():
        low, high = 1.5, 12
        for _ in range(8):
            limit, pooled = (low * high) ** 0.5, defaultdict(int)
            for kind, values, times, labels, test_from, starts in records:
                pooled[kind] += counts(score, times, labels, (values > limit).tolist(), test_from, starts)[0]
            if (total := sum(pooled.values()))[2] <= total[3]:
                high, best = limit, pooled
            else:
                low = limit
        print(f"{method:28}", *(f"{kind}: {shown(total)}." for kind, total in best.items()))


def speed(folder):
    heading, *rows = (row[:-1] for row in csv.reader((DATA / "gecco-autumn.csv").open()))
    for minutes, columns in ((1, 8), (15, 5), (15, 8)):
        moments = (datetime(2016, 1, 1) + timedelta(minutes=minutes * at) for at in range(250_000))
        table = [[f"{moment:%Y-%m-%d %H:%M}", *row[1:columns]] for moment, row in zip(moments, rows * 2, strict=False)]
        bundle = folder / f"every{minutes}.bundle"
        for program, count, option in (("station-train", 100_000, "--out"), ("station-agent", 250_000, "--model")):
            path = write(folder / f"every{minutes}.csv", heading[:columns], table[:count])
            began_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            command(program, path, option, bundle)
            cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
            took = f"{time.perf_counter() - began_s:.1f} s, {cpu_s:.1f} s of CPU"
            print(f"{program}: {count:,} rows of {columns - 1} channels every {minutes} min in {took}")

    model = load_model(folder / "every1.bundle", "numpy")
    record = open_history(folder / "every1.csv", ReadOptions(), print).record(model.bundle.manifest.inputs)
    monitor, start_ms = Monitor(model.details, 4, UTC), record["ph"].times[0] + READ_MS + DAY_MS

    def judge(now_ms):
        began_s = time.process_time()
        list(monitor.judge(lambda *span: {name: each.between(*span) for name, each in record.items()}, now_ms, now_ms))
        return time.process_time() - began_s

    print(
        f"The daemon, 7 channels a minute, without reading the store: {judge(start_ms):.1f} s of CPU at a start, then"
    )
    print(f"{1000 * np.mean([judge(start_ms + at * MINUTE_MS) for at in range(1, 361)]):.1f} ms for each pass")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--alarms-per-month", default="4")
    options = parser.parse_args()
    if not DATA.is_dir():
        sys.exit(f"{DATA} is missing. Set STATION_TEST_DATA.")
    with tempfile.TemporaryDirectory() as temporary:
        if options.parts or options.speed:
            (parts if options.parts else speed)(Path(temporary))
        else:
            accuracy(Path(temporary), options.alarms_per_month)
