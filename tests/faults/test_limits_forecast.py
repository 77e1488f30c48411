"""The largest records, plans and horizons that forecasting allows, and one past each."""

from datetime import date, timedelta

import numpy as np
import pytest

from support.faults import SOAK
from support.memory_cap import run_capped
from support.springs import day, long_spring, write_rows, write_table


def record(path, days, drivers):
    values = np.random.default_rng(0).normal(size=(days, 1 + drivers)).cumsum(axis=0).round(3).tolist()
    first = date(2024, 12, 31) - timedelta(days - 1)
    headings = ["date", "level", *(f"well{number}" for number in range(drivers))]
    return write_rows(path, [headings, *([first + timedelta(row), *cells] for row, cells in enumerate(values))])


def train(table, *options, **expected):
    arguments = ("forecast", table, "--target", "level", "--out", table.with_suffix(".bundle"), *options)
    return run_capped(1500, "station-train", *arguments, **expected)


def test_the_most_drivers_and_the_longest_horizon_run_on_a_small_station(tmp_path):
    table = record(tmp_path / "well.csv", 200 * 365 if SOAK else 150, 24)
    train(table, "--horizon", 30)
    printed = run_capped(400, "station-agent", "forecast", table, "--model", table.with_suffix(".bundle")).stdout
    assert len(printed.splitlines()) == 1 + 30


def test_one_past_each_limit_of_training_is_refused(tmp_path):
    assert "more than 24" in train(record(tmp_path / "wide.csv", 50, 25), expect=2).stderr
    assert "--horizon" in train(record(tmp_path / "narrow.csv", 50, 1), "--horizon", 31, expect=2).stderr
    table = record(tmp_path / "long.csv", 50, 1)
    table.write_text(table.read_text() + "1823-12-31,1,1\n")
    assert "line 52 is dated 1823" in train(table, expect=2).stderr


@pytest.mark.parametrize(("steps", "status"), [(18263, 0), (18700, 2)])
def test_the_longest_plan(tmp_path, steps, status):
    series, trained = long_spring()
    trained.save(tmp_path / "level.bundle")
    write_table(tmp_path / "well.csv", series)
    write_rows(tmp_path / "plan.csv", [("date", "pumping"), *((day(len(series) + row), 900) for row in range(steps))])
    arguments = ("forecast", "well.csv", "--model", "level.bundle", "--scenario", "plan.csv")
    done = run_capped(400, "station-agent", *arguments, cwd=tmp_path, expect=status)
    assert "limit is 50 years" in done.stderr if status else len(done.stdout.splitlines()) == 1 + steps
