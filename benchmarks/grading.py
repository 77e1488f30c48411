"""`station-agent grade` on large files, beside a pandas script that only looks the classes up.

python -m benchmarks.grading               wall time and peak memory of the installed command
python -m benchmarks.grading --agreement   its classes against the published ones, in $STATION_TEST_DATA
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
RIVER = ["--standard", "gb3838", "--water-body", "river"]
GRADED = ("ph", "do", "codmn", "nh3n", "tp")
TARGET_RATIO = 1.25  # at a million rows, without a model

# It checks no unit, reads no dates, and gives no score, deciding indicator or class at worst.
PEER = """
import sys, numpy as np, pandas as pd
frame = pd.read_csv(sys.argv[1], low_memory=False)
if "parameter" in frame:
    frame["value"] = pd.to_numeric(frame["value"], errors="coerce")
    frame = frame.pivot(index=["site", "time"], columns="parameter", values="value").reset_index()
limits = {"codmn": [2, 4, 6, 10, 15], "nh3n": [0.15, 0.5, 1, 1.5, 2], "tp": [0.02, 0.1, 0.2, 0.3, 0.4]}
classes = [np.searchsorted(limits[key], pd.to_numeric(frame[key], errors="coerce").fillna(0)) for key in limits]
classes.append(np.searchsorted([-7.5, -6, -5, -3, -2], -frame["do"].fillna(9)))
classes.append(np.where(frame["ph"].fillna(7).between(6, 9), 0, 5))
frame[["site", "time"]].assign(water_class=np.max(classes, axis=0) + 1).to_csv(sys.stdout, index=False)
"""


def write_samples(path: Path, count: int) -> None:
    """200 river stations, four-hourly, with 3% of the cells empty and some ammonia below detection."""
    generator = np.random.default_rng(0)
    medians = {"temp": 15, "ph": 7.7, "do": 8, "ec": 500, "codmn": 3.5, "nh3n": 0.15, "tp": 0.06, "tn": 2}
    with path.open("w", encoding="utf-8") as file:
        file.write(f"site,time,{','.join(medians)}\n")
        for start in range(0, count, 20_000):
            rows = np.arange(start, min(start + 20_000, count))
            columns = [[f"断面{row % 200}" for row in rows]]
            columns.append((np.datetime64("2021-01-01T00:00") + rows // 200 * 240).astype(str).tolist())
            for key, median in medians.items():
                values = median * generator.lognormal(0, {"ph": 0.05, "do": 0.25}.get(key, 0.7), len(rows))
                cells = np.where((key == "nh3n") & (values < 0.04), "<0.04", values.round(3).astype(str))
                columns.append(np.where(generator.random(len(rows)) < 0.03, "", cells).tolist())
            file.writelines(",".join(cells) + "\n" for cells in zip(*columns, strict=True))


def write_long_form(wide: Path, path: Path) -> None:
    """The same samples with a row for each result, of the five indicators that are graded."""
    with wide.open(encoding="utf-8") as samples, path.open("w", encoding="utf-8") as file:
        file.write("site,time,parameter,value\n")
        for row in csv.DictReader(samples):
            file.writelines(f"{row['site']},{row['time']},{key},{row[key]}\n" for key in GRADED)


def measure(command: list[str | Path]) -> tuple[float, float]:
    """The least wall time of three in seconds, and the peak memory in MB."""
    results = []
    for _ in range(3):
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: {command}")
        results.append((time.perf_counter() - started, usage.ru_maxrss / 1024))
    return min(results)


def speed(folder: Path) -> None:
    model = folder / "quality.bundle"
    training = ["grader", *RIVER, "--indicators", ",".join(GRADED), "--method", "kha-bp", "--out", str(model)]
    subprocess.run([BIN / "station-train", *training], check=True, capture_output=True)
    print("| Figure | station-agent | pandas script | Ratio | Target |\n|---|---|---|---|---|")
    samples, long_form = folder / "samples.csv", folder / "long.csv"

    def report(case: str, file: Path, rows: int, *options: str | Path) -> None:
        peer_s, peer_mb = measure([sys.executable, "-c", PEER, file])
        seconds, mb = measure([BIN / "station-agent", "grade", file, *RIVER, *options])
        target = f"{TARGET_RATIO}x" if rows >= 1_000_000 and not options else "none"
        print(
            f"| {case}, {rows:,} rows | {seconds:.2f} s, {mb:.0f} MB | {peer_s:.2f} s, {peer_mb:.0f} MB "
            f"| {seconds / peer_s:.2f}x the time | {target} |"
        )

    for count in (100, 100_000, 1_000_000):
        write_samples(samples, count)
        report("`grade`", samples, count)
        report("`grade --model`", samples, count, "--model", model)
    write_samples(samples, 1_000_000 // len(GRADED))
    write_long_form(samples, long_form)
    report("`grade`, a row for each result", long_form, 1_000_000)


def agreement(folder: Path) -> None:
    surface = {body: ["--standard", "gb3838", "--water-body", body] for body in ("river", "lake")}
    print("| File | Rows with a published class | Same class | Target |\n|---|---|---|---|")
    for name, choices, target in (
        ("seawater.csv", {None: ["--standard", "gb3097"]}, "99.8%"),
        ("surface_4h.csv", surface, "97%"),
        ("surface_daily.csv", surface, "none"),
    ):
        graded = {}
        for body, options in choices.items():
            command: list[str | Path] = [BIN / "station-agent", "grade", folder / name, *options]
            printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            graded[body] = list(csv.DictReader(printed.splitlines()))
        samples = csv.DictReader((folder / name).read_text(encoding="utf-8").splitlines())
        same = [
            graded[sample.get("water_body_guess")][at]["class"] == sample["official_class"]
            for at, sample in enumerate(samples)
            if sample["official_class"]
        ]
        print(f"| {name} | {len(same):,} | {sum(same) / len(same):.2%} | {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--agreement", action="store_true")
    if parser.parse_args().agreement:
        agreement(Path(os.environ.get("STATION_TEST_DATA", ROOT.parent / "shared" / "data")) / "quality")
    else:
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder))


if __name__ == "__main__":
    main()
