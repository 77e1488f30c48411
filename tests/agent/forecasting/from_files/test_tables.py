from datetime import date, datetime, timedelta

import numpy as np
import pytest

from station_agent.files.table import ReadOptions
from station_agent.forecasting.from_files.tables import open_table
from support.springs import write_rows

HOURS = np.arange(120)
LEVEL = (12 + np.sin(HOURS / 9) / 20).round(4)
THIRD = date(2024, 5, 3)


def days_of(tmp_path, name, values, aggregate, step=timedelta(hours=1)):
    rows = [[datetime(2024, 5, 1) + at * step, value] for at, value in enumerate(values.tolist())]
    told = []
    table = open_table(write_rows(tmp_path / "well.csv", [["time", name], *rows]), ReadOptions(), told.append)
    return table.days(table.column(name), None, aggregate, "00:00"), [each for each in told if "left out" in each]


def test_a_lone_spike_is_no_part_of_its_days_mean(tmp_path):
    days, told = days_of(tmp_path, "level", np.where(HOURS == 60, 0, LEVEL), "mean")
    assert days[THIRD] == pytest.approx(np.delete(LEVEL[48:72], 12).mean())
    assert "left out 1 of the readings of 'level' as lone spikes; the first is 0 at 2024-05-03 12:00." in told[0]


def test_a_flood_stays_and_so_does_a_peak_in_a_daily_table(tmp_path):
    flood = LEVEL + np.where(HOURS >= 60, 3 * 0.8 ** (HOURS - 60.0), 0).round(4)
    days, told = days_of(tmp_path, "level", flood, "mean")
    assert (days[THIRD], told) == (pytest.approx(flood[48:72].mean()), [])
    days, told = days_of(tmp_path, "level", np.where(HOURS == 60, 15, LEVEL), "mean", timedelta(days=1))
    assert (max(days.values()), told) == (15, [])


def test_a_cloudburst_counts_and_negative_rain_does_not(tmp_path):
    days, told = days_of(tmp_path, "rain", np.select([HOURS == 55, HOURS == 60], [40, -9], 0), "sum")
    assert days[THIRD] == 40
    assert "being negative; the first is -9" in told[0]
