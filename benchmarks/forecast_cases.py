"""Forecasts by the hour, with weather forecasts, and between dips, through the two installed commands.

python -m benchmarks.forecast_cases [hours] [archive] [dips]

All are scored from the printed CSV and the tables in $STATION_TEST_DATA, with one recipe for every site.
"""

import csv
import io
import json
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from pathlib import Path
from statistics import fmean

from benchmarks.forecast_skill import DATA, print_table, read_rows, timed

Row = dict[str, str]

HOURLY = DATA.parent / "hourly"
DIP_DAYS = 14
# The peers' figures for dips are of these wells. The recipe was chosen on the other four.
PEERS_WELLS = ("connecticut_bedrock", "riverbank_well", "seppe_pumped", "twente_shallow")


def starts(folder: Path) -> dict[Path, str]:
    return {folder / f"{name}.csv": start for name, start in json.loads((folder / "splits.json").read_text()).items()}


def replayed(table: Path, start: str, folder: Path, training: str = "", *both: object) -> list[Row]:
    bundle = folder / "level.bundle"
    timed(
        "station-train",
        "forecast",
        table,
        "--target=level",
        "--until",
        start,
        "--out",
        bundle,
        *training.split(),
        *both,
    )
    return list(
        csv.DictReader(
            io.StringIO(timed("station-agent", "forecast", table, "--model", bundle, "--from", start, *both)[0])
        )
    )


def levels_of(table: Path) -> dict[datetime, float]:
    return {
        datetime.fromisoformat(row.get("date") or row["time"]): float(row["level"])
        for row in read_rows(table)
        if row["level"]
    }


def scored(
    forecasts: list[Row], horizon: int, step: timedelta, naive: dict[datetime, float], levels: dict[datetime, float]
) -> tuple[float, float]:
    """Skill and coverage over the times of issue in `naive`, whose value also stands in for a missing forecast."""
    made = {datetime.fromisoformat(row["issued"]): row for row in forecasts if int(row["horizon"]) == horizon}
    errors = changes = 0.0
    inside = []
    for issued, persistence in naive.items():
        if (level := levels.get(issued + horizon * step)) is not None:
            row = made.get(issued)
            errors += (level - (float(row["value"]) if row else persistence)) ** 2
            changes += (level - persistence) ** 2
            inside.append(row is not None and float(row["lower"]) <= level <= float(row["upper"]))
    return 1 - errors / changes, fmean(inside)


def since(levels: dict[datetime, float], start: str) -> dict[datetime, float]:
    return {moment: level for moment, level in levels.items() if moment >= datetime.fromisoformat(start)}


def with_mean(rows: dict[str, list[float]], label: str = "Mean") -> Iterable[list[object]]:
    yield from ([name, *figures] for name, figures in rows.items())
    yield [label, *map(fmean, zip(*rows.values(), strict=True))]


def hours(folder: Path) -> None:
    rows = {}
    for table, start in starts(HOURLY).items():
        forecasts, levels = replayed(table, start, folder, "--period hour --horizon 24"), levels_of(table)
        scores = [scored(forecasts, ahead, timedelta(hours=1), since(levels, start), levels) for ahead in (1, 6, 24)]
        rows[table.stem] = [*(skill for skill, _ in scores), fmean(coverage for _, coverage in scores)]
    others = [["Ridge and LightGBM, recorded", 0.534, 0.311, 0.158, ""], ["Target", 0.53, 0.35, 0.18, ""]]
    print_table(["Series", "1 h", "6 h", "24 h", "Inside 90% interval"], [*with_mean(rows), *others])


def write_made_up_archive(table: Path, out: Path) -> None:
    """Forecasts of the table's rain that worsen with the lead, as real ones do.

    At each lead, a share of the days get the rain of another day in that month, and all get a log-normal factor of
    mean 1. Their correlation with the rain is then about 0.8, 0.6 and 0.25 at 1, 3 and 7 days.
    """
    rng = random.Random(0)
    rain = {date.fromisoformat(row["date"]): float(row["rain"]) for row in read_rows(table) if row["rain"]}
    by_month = defaultdict(list)
    for day, amount in rain.items():
        by_month[day.month].append(amount)
    lines = ["issued,date,rain"]
    for day, amount in rain.items():
        for lead, wrong_share in enumerate((0.10, 0.17, 0.25, 0.34, 0.44, 0.54, 0.63), 1):
            spread = 0.44 + 0.06 * lead
            guess = rng.choice(by_month[day.month]) if rng.random() < wrong_share else amount
            lines.append(f"{day - timedelta(lead)},{day},{guess * rng.lognormvariate(-(spread**2) / 2, spread):.1f}")
    out.write_text("\n".join(lines))


def archive(folder: Path) -> None:
    rows = {}
    for table, start in starts(DATA).items():
        write_made_up_archive(table, folder / "issued.csv")
        levels = levels_of(table)
        without, helped = (
            [scored(forecasts, ahead, timedelta(1), since(levels, start), levels) for ahead in (1, 3, 7)]
            for forecasts in (
                replayed(table, start, folder),
                replayed(table, start, folder, "", "--future", folder / "issued.csv"),
            )
        )
        rows[table.stem] = [*(each[0] for each in (*without, *helped)), helped[1][0] - without[1][0], helped[1][1]]
    headings = ["Series", "Without: day 1", "3", "7", "With: day 1", "3", "7", "Gain at 3", "Inside 90% interval"]
    print_table(headings, [*with_mean(rows), ["Target", *[""] * 6, 0.12, ""]])


def dips(folder: Path) -> None:
    rows, day = {}, timedelta(1)
    for table, start in starts(DATA).items():
        records, thinned = read_rows(table), folder / "dips.csv"
        for row in records:
            if (date.fromisoformat(row["date"]) - date.fromisoformat(start)).days % DIP_DAYS:
                row["level"] = ""
        thinned.write_text("\n".join(",".join(cells) for cells in (records[0], *(row.values() for row in records))))
        forecasts, levels = replayed(thinned, start, folder, f"--horizon {DIP_DAYS}"), levels_of(thinned)
        at_dips = since(levels, start)
        next_dip, coverage = scored(forecasts, DIP_DAYS, day, at_dips, levels)
        # From the day before the next dip, since on its own day the replay has the dip itself.
        eves = {moment + (DIP_DAYS - 1) * day: level for moment, level in at_dips.items()}
        rows[table.stem] = [next_dip, scored(forecasts, 1, day, eves, levels)[0], coverage]
    compared = {name: rows.pop(name) for name in PEERS_WELLS}
    others = [["Best peer on those, recorded", 0.17, 0.72, ""], ["Target", 0.17, 0.70, ""]]
    headings = ["Series", "The next dip", "Between dips", "Inside 90% interval"]
    print_table(headings, [*with_mean(compared), *others, *with_mean(rows, "Mean of the others")])


CASES: dict[str, Callable[[Path], None]] = {"hours": hours, "archive": archive, "dips": dips}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= CASES.keys():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            CASES[case](Path(scratch))
