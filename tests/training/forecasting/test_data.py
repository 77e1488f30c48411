from datetime import date, datetime, timedelta

import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.springs import changed, day, spring, write_rows, write_table

SERIES = spring(120)


def loaded(path, future=None, **settings):
    return load(path, Settings(**{"target": "level", **settings}), ReadOptions(), future)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "well.csv", SERIES)


def test_other_numeric_columns_are_drivers(table):
    series, settings = loaded(table)
    assert np.array_equal(series.values, SERIES.values)
    assert (settings.drivers, settings.period, settings.units) == (("rain", "temp", "pumping"), "day", {})
    assert settings.aggregates == {"level": "mean", "rain": "sum"}
    assert loaded(table, drivers=("Pumping",))[0].names == ("level", "Pumping")


def test_capitals_in_the_headings_give_the_same_model(table, tmp_path):
    capitals = write_table(tmp_path / "capitals.csv", SERIES, ["Level", "RAIN", "Temp", "pumping"])
    assert loaded(capitals)[1] == loaded(table)[1]


def test_order_and_repeated_rows_do_not_matter(table):
    heading, *rows = table.read_text().splitlines()
    table.write_text("\n".join([heading, *reversed(rows), *rows[:5]]))
    assert np.array_equal(loaded(table)[0].values, SERIES.values)


def test_two_values_for_a_date_are_refused(table):
    table.write_text(table.read_text() + "2019-01-02,99,0,1,2\n")
    with pytest.raises(InputError, match=r"well.csv: lines 3 and 122 have the same date, 2019-01-02"):
        loaded(table)


def test_training_does_not_read_the_rows_from_until_on(table):
    settings = Settings(target="level", until=day(120))
    before, decided = load(table, settings, ReadOptions(), training_only=True)
    hourly = "".join(f"{day(120 + hour // 24)} {hour % 24}:00,1,2,3,4\n" for hour in range(500))
    table.write_text(table.read_text() + hourly + f"{day(150)},1,2,3,4\n{day(150)},5,6,7,8\n")
    after, decided_after = load(table, settings, ReadOptions(), training_only=True)
    assert np.array_equal(after.values, before.values) and decided_after == decided


def test_a_driver_with_many_gaps_is_told_of(tmp_path):
    told, path = [], write_table(tmp_path / "well.csv", changed(SERIES, "rain", slice(30), np.nan))
    load(path, Settings(target="level"), ReadOptions(), remark=told.append)
    assert "'rain' has no value on 30 of 120 days" in told[0]


def test_units_come_from_headings_and_convert(tmp_path):
    path = write_table(tmp_path / "well.csv", SERIES, ["Level (cm)", "rain (mm)", "temp", "pumping"])
    series, settings = loaded(path, units={"level": "m", "temp": "°C"})
    assert settings.units == {"level": "m", "rain": "mm", "temp": "degC"}
    assert series.values[:, 0] == pytest.approx(SERIES.values[:, 0] / 100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "levle"}, "no numeric column 'levle'. Did you mean 'level'"),
        ({"drivers": ("rian",)}, "Did you mean 'rain'"),
        ({"late": {"pumpin": 1}}, "--late names 'pumpin'"),
        ({"late": {"level": 1}}, "--late names 'level'"),
        ({"units": {"depth": "m"}}, "--unit names 'depth'"),
        ({"late": {"rain": 1}, "known": ("rain",)}, "both late and known"),
    ],
)
def test_unknown_names_are_refused(table, settings, message):
    with pytest.raises(InputError, match=message):
        loaded(table, **settings)


def test_hourly_rows_become_days_by_the_stations_rule(tmp_path):
    start = datetime(2024, 5, 1, 8)
    rows = [[start + timedelta(hours=hour), hour // 24, 3 * (hour in (24, 25, 26))] for hour in range(73)]
    series, settings = loaded(write_rows(tmp_path / "h.csv", [["time", "level", "rain"], *rows]), day_starts="08:00")
    assert (series.dates()[0], series.values.tolist()) == (date(2024, 5, 1), [[0, 3], [1, 6], [2, 0]])
    assert settings.aggregates == {"level": "mean", "rain": "sum"}


def test_irregular_sampling_needs_daily_drivers_or_a_longer_period(tmp_path):
    values = SERIES.values.tolist()
    rows = [[day(row), "" if row % 14 else values[row][0], 1 + row // 59] for row in range(100)]
    path = write_rows(tmp_path / "dips.csv", [["date", "level", "rain"], *rows])
    with pytest.raises(InputError, match=r"irregular.*every 14 days.*--period month"):
        loaded(path, drivers=())
    assert loaded(path)[1].dip_days == 14
    series, settings = loaded(path, period="month", until=date(2019, 3, 10))
    assert series.values[:3, 1].tolist() == [31, 28, 62]
    assert series.values[0, 0] == pytest.approx(SERIES.values[[0, 14, 28], 0].mean())
    assert settings.until == date(2019, 3, 1)


@pytest.mark.parametrize(
    ("dates", "period"),
    [([date(2000 + n // 12, n % 12 + 1, 28) for n in range(30)], "month"), (range(1990, 2020), "year")],
)
def test_monthly_and_annual_tables_keep_their_step(tmp_path, dates, period):
    rows = [[when, number % 5, 50 + number] for number, when in enumerate(dates)]
    series, _ = loaded(write_rows(tmp_path / "c.csv", [[period, "level", "rain"], *rows]))
    assert (series.period, series.values.tolist()) == (period, [row[1:] for row in rows])


def test_a_future_table_adds_drivers_known_ahead(table, tmp_path):
    future = write_rows(tmp_path / "f.csv", [["date", "rain"], *([day(row), row % 3] for row in range(130))])
    series, settings = loaded(table, future)
    assert (series.names[-1], settings.known, len(series)) == ("rain_ahead", ("rain_ahead",), 130)


def test_several_sites_are_refused(tmp_path):
    rows = [[site, day(row), row] for site in "AB" for row in range(5)]
    with pytest.raises(InputError, match="2 sites"):
        loaded(write_rows(tmp_path / "s.csv", [["site", "date", "level"], *rows]))
