"""The file reader on large files, beside pandas told each file's separator, decimal mark and date format.

python -m benchmarks.files
"""

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from station_agent.files.reader import read_blocks
from station_agent.files.table import ReadOptions

COLUMNS = 10
TARGET_SECONDS_PER_MILLION = 2
NAMES = [f"sensor{n}" for n in range(COLUMNS)]


def samples(count: int) -> Iterator[tuple[datetime, list[str]]]:
    generator = random.Random(0)
    for row in range(count):
        yield datetime(2020, 1, 1) + timedelta(minutes=row), [f"{generator.uniform(0, 50):.2f}" for _ in NAMES]


def plain(count: int) -> Iterator[str]:
    yield ",".join(["time", *NAMES])
    yield from (",".join([f"{moment}", *values]) for moment, values in samples(count))


def european(count: int) -> Iterator[str]:
    yield ";".join(["time", *NAMES])
    yield from (f"{moment:%d/%m/%Y %H:%M};{';'.join(values).replace('.', ',')}" for moment, values in samples(count))


def with_gaps(count: int) -> Iterator[str]:
    yield ",".join(["time", *NAMES])
    for moment, values in samples(count):
        yield ",".join([f'"{moment}"', *({"0.": "<1", "1.": ""}.get(value[:2], value) for value in values)])


def long(count: int) -> Iterator[str]:
    yield "time,parameter,value,unit"
    for moment, values in samples(count):
        yield from (f"{moment},{name},{value},m" for name, value in zip(NAMES, values, strict=True))


CASES: list[tuple[str, Callable[[int], Iterator[str]], int, dict[str, Any]]] = [
    ("Plain CSV", plain, 100_000, {}),
    ("Plain CSV", plain, 500_000, {}),
    ("Semicolons, day first", european, 100_000, {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M"}),
    ("Quoted times, gaps, non-detects", with_gaps, 100_000, {"na_values": "<1"}),
    ("A reading to a line", long, 100_000, {}),
]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def read(path: Path) -> int:
    return sum(len(block.lines) for block in read_blocks(path, ReadOptions(timezone="Asia/Shanghai")))


def main() -> None:
    print("| File | Readings | Reader, CPU | pandas, CPU | Ratio | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "readings.csv"
        for name, lines, rows, layout in CASES:
            with path.open("w") as file:
                file.writelines(f"{line}\n" for line in lines(rows))
            own = cpu_seconds(partial(read, path))
            peer = cpu_seconds(partial(pd.read_csv, path, parse_dates=["time"], **layout))
            target = TARGET_SECONDS_PER_MILLION * rows * COLUMNS / 1e6
            print(f"| {name} | {rows * COLUMNS:,} | {own:.2f} s | {peer:.2f} s | {own / peer:.1f} | {target:g} s |")


if __name__ == "__main__":
    main()
