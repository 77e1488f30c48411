"""The default quality checks: their cost beside ioos_qc, how often they flag real series, and what they catch."""

import os
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import isnan
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.quality.qartod import Checker, Checks
from station_agent.times import MINUTE_MS, to_ms

DATA = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
READINGS = 500_000
SHORTEST_SERIES = 100
GLITCH_EVERY = 97

Series = list[tuple[int, float | None]]


def cost() -> None:
    import numpy as np
    from ioos_qc import qartod

    chance = random.Random(1)
    series = [(1_800_000_000_000 + at * MINUTE_MS, 10 + chance.gauss(0, 0.01)) for at in range(READINGS)]
    check = Checker(Checks(), valid=(0, 500)).check
    began_s = time.process_time()
    for time_ms, value in series:
        check(time_ms, value)
    ours_us = (time.process_time() - began_s) / READINGS * 1e6
    began_s = time.process_time()
    values = np.array([value for _, value in series])
    qartod.qartod_compare(
        [qartod.gross_range_test(values, (0, 500)), qartod.spike_test(values, 0.2, method="differential")]
    )
    peer_us = (time.process_time() - began_s) / READINGS * 1e6
    print("| Figure | station-agent | ioos_qc, whole array | Ratio | Target |\n|---|---|---|---|---|")
    print(f"| Range and spike, µs a reading | {ours_us:.2f} | {peer_us:.2f} | {ours_us / peer_us:.2f} | 0.5 µs |")


def series_in(pattern: str) -> Iterator[Series]:
    for path in sorted(path for path in DATA.glob(pattern) if path.is_file()):
        try:
            table = read_table(path, ReadOptions(default_zone="UTC"))
        except InputError:
            continue  # not readings, or not readable without options
        for column in table.columns:
            rows = zip(table.times, column.values, strict=True)
            readings = {to_ms(moment): None if isnan(value) else value for moment, value in rows if moment}
            if sum(value is not None for value in readings.values()) >= SHORTEST_SERIES:
                yield sorted(readings.items())


def spikes(series: Series) -> set[int]:
    checker = Checker(Checks())
    return {spike_ms for time_ms, value in series if (spike_ms := checker.check(time_ms, value)[1]) is not None}


def with_glitches(series: Series) -> tuple[Series, set[int]]:
    """Single readings moved by 50 times the series' mean step."""
    values = [value for _, value in series if value is not None]
    steps = [abs(after - before) for before, after in pairwise(values) if after != before]
    spoilt, times_ms = list(series), set()
    for at in range(GLITCH_EVERY, len(series) - 1, GLITCH_EVERY):
        time_ms, value = series[at]
        if steps and value is not None:
            spoilt[at] = (time_ms, value + 50 * statistics.fmean(steps))
            times_ms.add(time_ms)
    return spoilt, times_ms


def flag_rates() -> None:
    print("\n| Series | Readings | Flagged as they are | Added glitches found |\n|---|---|---|---|")
    for name, pattern in (("Daily", "levels/*.csv"), ("Logger files", "files/*")):
        count: Counter[str] = Counter()
        for series in series_in(pattern):
            spoilt, glitches = with_glitches(series)
            count.update(
                readings=sum(value is not None for _, value in series),
                flagged=len(spikes(series)),
                glitches=len(glitches),
                found=len(spikes(spoilt) & glitches),
            )
        print(
            f"| {name} | {count['readings']:,} | {count['flagged']} ({count['flagged'] / count['readings']:.3%}) "
            f"| {count['found'] / count['glitches']:.0%} |"
        )


if __name__ == "__main__":
    cost()
    if DATA.is_dir():
        flag_rates()
