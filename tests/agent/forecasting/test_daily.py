from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.forecasting.daily import daily_values, day_bounds, last_complete_day
from station_agent.times import HOUR_MS, to_ms

ZONE = ZoneInfo("Europe/Amsterdam")
MAY_1, MAY_2, MAY_3 = (date(2024, 5, number) for number in (1, 2, 3))


def hourly(start, values):
    first_ms = to_ms(datetime.fromisoformat(start).replace(tzinfo=ZONE))
    return [(first_ms + hour * HOUR_MS, value) for hour, value in enumerate(values) if value is not None]


def test_a_level_on_the_boundary_opens_a_day():
    readings = hourly("2024-05-01T00:00", range(48))
    assert daily_values(readings, "mean", ZONE) == {MAY_1: 11.5, MAY_2: 35.5}
    assert daily_values(readings, "last", ZONE) == {MAY_1: 23, MAY_2: 47}


def test_a_total_on_the_boundary_closes_a_day():
    assert daily_values(hourly("2024-05-01T01:00", [0] * 23 + [5] + [1] * 24), "sum", ZONE) == {MAY_1: 5, MAY_2: 24}


def test_the_boundary_moves_a_storm_to_the_day_before():
    readings = hourly("2024-05-01T09:00", [0] * 20 + [9] + [0] * 27)
    assert daily_values(readings, "sum", ZONE, "08:00") == {MAY_1: 9, MAY_2: 0}


@pytest.mark.parametrize("second_day", [[1] * 12 + [None] * 12, [1] * 9 + [None] * 6 + [1] * 9, [None] * 23 + [1]])
def test_a_part_days_rain_is_left_out(second_day):
    readings = hourly("2024-05-01T01:00", [1] * 24 + second_day + [1] * 24)
    assert daily_values(readings, "sum", ZONE) == {MAY_1: 24, MAY_3: 24}


def test_a_mean_needs_a_quarter_of_the_day():
    assert daily_values(hourly("2024-05-01T18:00", [2] * 8), "mean", ZONE) == {MAY_1: 2}


def test_a_tape_reading_each_day_counts_whatever_its_hour():
    readings = hourly("2024-05-01T18:00", [1, *[None] * 13, 2, *[None] * 30, 3])
    assert daily_values(readings, "mean", ZONE) == {MAY_1: 1, MAY_2: 2, MAY_3: 3}


@pytest.mark.parametrize(("day", "hours"), [(date(2024, 3, 31), 23), (date(2024, 10, 27), 25)])
def test_the_days_on_which_clocks_change_are_whole(day, hours):
    start_ms, end_ms = day_bounds(day, ZONE)
    assert end_ms - start_ms == hours * HOUR_MS
    assert daily_values(hourly(f"{day}T01:00", [1] * hours), "sum", ZONE) == {day: hours}


@given(
    st.dictionaries(st.integers(0, 400), st.floats(-1e6, 1e6), max_size=30),
    st.sampled_from(["mean", "sum", "last"]),
    st.sampled_from(["00:00", "08:00", "20:30"]),
    st.booleans(),
)
def test_a_daily_table_comes_back_as_it_was(rows, aggregate, day_starts, at_midnight):
    table = {date(2024, 1, 1) + timedelta(days=offset): value for offset, value in sorted(rows.items())}
    stamp = "00:00" if at_midnight else day_starts
    readings = [(day_bounds(day, ZONE, stamp)[0], value) for day, value in table.items()]
    assert daily_values(readings, aggregate, ZONE, day_starts) == table


def test_a_day_is_complete_once_the_next_has_started():
    boundary_ms = day_bounds(MAY_3, ZONE, "08:00")[0]
    assert [last_complete_day(boundary_ms + ms, ZONE, "08:00") for ms in (-1, 0)] == [MAY_1, MAY_2]
    with pytest.raises(InputError, match="25:00"):
        day_bounds(MAY_1, ZONE, "25:00")
