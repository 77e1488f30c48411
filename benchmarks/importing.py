"""The whole `import` command on a million readings, beside pandas writing the same rows to the same kind of table.

python -m benchmarks.importing
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

READINGS = 1_000_000
TARGET_RATIO = 1.25
STATION = '[station]\nid = "bench"\ntimezone = "Asia/Shanghai"\n'
COMPENSATED = """
[channels.level]
unit = "m"
derive = {kind = "barometric", pressure = "c0", barometer = "c1"}
"""
PEER = """
import sqlite3, sys
import pandas as pd
table = pd.read_csv(sys.argv[1])
if "channel" not in table:
    table = table.melt("time", var_name="channel")
table["time"] = pd.to_datetime(table["time"]).astype("int64")
with sqlite3.connect(sys.argv[2]) as db:
    db.execute("CREATE TABLE r (time, channel, value, PRIMARY KEY (time, channel)) WITHOUT ROWID")
    table[["time", "channel", "value"]].sort_values("time").to_sql("r", db, if_exists="append", index=False)
"""


def wide(columns: int) -> Iterator[str]:
    generator, levels = random.Random(0), [10.0] * columns
    yield ",".join(["time", *(f"c{at}" for at in range(columns))])
    for row in range(READINGS // columns):
        levels = [level + generator.gauss(0, 0.01) for level in levels]
        yield ",".join([f"{datetime(2020, 1, 1) + timedelta(minutes=row)}", *(f"{level:.3f}" for level in levels)])


def measure(*command: object, folder: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    start_s = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def best_of_three(*command: object, folder: Path) -> tuple[float, float, float]:
    """Each run has a copy of the folder to itself."""
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as scratch:
            runs.append(measure(*command, folder=shutil.copytree(folder, Path(scratch, "copy"))))
    return min(runs)


def station(folder: Path, columns: int, more: str = "") -> Path:
    folder.mkdir()
    channels = "".join(f'[channels.c{at}]\nunit = "m"\n' for at in range(columns))
    (folder / "station.toml").write_text(STATION + channels + more)
    return folder


def main() -> None:
    agent = Path(sys.executable).with_name("station-agent")
    print("| A million readings | Seconds | CPU seconds | Peak MB | pandas seconds | pandas MB | Ratio | Target |")
    print("|---|---|---|---|---|---|---|---|")

    def report(case: str, file: Path, folder: Path) -> None:
        seconds, cpu_s, peak_mb = best_of_three(agent, "import", file, folder=folder)
        peer_s, _, peer_mb = best_of_three(sys.executable, "-c", PEER, file, "peer.db", folder=folder)
        figures = f"{seconds:.1f} | {cpu_s:.1f} | {peak_mb:.0f} | {peer_s:.1f} | {peer_mb:.0f} | {seconds / peer_s:.2f}"
        print(f"| {case} | {figures} | {TARGET_RATIO} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        for columns in (10, 1):
            with (top / f"{columns}.csv").open("w") as file:
                file.writelines(f"{line}\n" for line in wide(columns))
        report("Ten columns", top / "10.csv", first := station(top / "ten", 10))
        measure(agent, "import", top / "10.csv", folder=first)
        report("The same again", top / "10.csv", first)
        report("Ten columns and a derived channel", top / "10.csv", station(top / "derived", 10, COMPENSATED))
        report("One column", top / "1.csv", station(top / "one", 1))
        measure(agent, "export", "--out", top / "export.csv", folder=first)
        report("An export", top / "export.csv", station(top / "export", 10))


if __name__ == "__main__":
    main()
