from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.forecasting.daily import daily_values, day_bounds, last_complete_day
from station_agent.times import HOUR_MS, MINUTE_MS, to_ms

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


def at_minutes(minutes, value=1):
    """From the start of 1 May."""
    return [(day_bounds(MAY_1, ZONE)[0] + round(minute * MINUTE_MS), value) for minute in sorted(minutes)]


@pytest.mark.parametrize("day_starts", ["08:00", "00:00"])
def test_a_daily_total_stamped_about_the_boundary_closes_the_day_before(day_starts):
    lateness_ms = {MAY_1: 3000, MAY_2: -2000, MAY_3: 0 if day_starts == "08:00" else 5 * MINUTE_MS}
    readings = [(day_bounds(day, ZONE, day_starts)[1] + late_ms, day.day) for day, late_ms in lateness_ms.items()]
    assert daily_values(readings, "sum", ZONE, day_starts) == {MAY_1: 1, MAY_2: 2, MAY_3: 3}


def test_two_daily_totals_are_not_one_days_rain():
    assert daily_values(at_minutes([30, 1410, 2820]), "sum", ZONE) == {MAY_2: 1}


@pytest.mark.parametrize("aggregate", ["mean", "sum"])
@pytest.mark.parametrize("hours", [[13.6], [8, 16], [7, 13, 19], [1.5, 7.5, 13.5, 19.5]])
def test_a_few_readings_a_day_at_odd_hours_make_whole_days(hours, aggregate):
    days = daily_values(at_minutes(1440 * day + 60 * hour for day in range(-1, 4) for hour in hours), aggregate, ZONE)
    assert [days[MAY_2], days[MAY_3]] == [len(hours) if aggregate == "sum" else 1] * 2


def test_a_level_read_in_one_short_burst_a_day_counts():
    readings = at_minutes(1440 * day + 500 + minute for day in range(3) for minute in range(5))
    assert daily_values(readings, "mean", ZONE) == {MAY_2: 1, MAY_3: 1}


def test_a_gauge_that_reports_each_tip_between_its_hourly_reports_keeps_its_storms():
    readings = sorted(at_minutes(range(60, 4321, 60), 0) + at_minutes(2000.5 + 2 * tip for tip in range(100)))
    assert daily_values(readings, "sum", ZONE) == {MAY_1: 0, MAY_2: 100, MAY_3: 0}


def test_a_gauge_with_uneven_intervals_has_whole_days():
    readings = at_minutes(np.random.default_rng(0).uniform(5, 55, 48 * 31).cumsum())
    days = daily_values(readings, "sum", ZONE)
    assert all(40 < days[date(2024, 5, number)] < 56 for number in range(1, 30))


@pytest.mark.parametrize("kept", [[60, 1380], [720, 1440], range(120, 1441, 120), [*range(60, 1441, 180), 120, 1440]])
def test_an_hourly_gauge_that_loses_reports_has_no_total(kept):
    minutes = [*range(60, 1441, 60), *(1440 + minute for minute in kept), *range(2940, 4321, 60)]
    assert daily_values(at_minutes(minutes), "sum", ZONE) == {MAY_1: 24, MAY_3: 24}


def test_a_gauge_that_reports_only_its_tips_has_no_total_for_a_storm():
    assert daily_values(at_minutes([*range(600, 700, 5), *range(2000, 2200, 7)]), "sum", ZONE) == {}


@pytest.mark.parametrize(("day", "hours"), [(date(2024, 3, 31), 23), (date(2024, 10, 27), 25)])
def test_the_days_on_which_clocks_change_are_whole(day, hours):
    start_ms, end_ms = day_bounds(day, ZONE)
    assert end_ms - start_ms == hours * HOUR_MS
    assert daily_values(hourly(f"{day}T01:00", [1] * hours), "sum", ZONE) == {day: hours}


@given(
    st.dictionaries(st.integers(0, 400), st.floats(-1e6, 1e6), max_size=30),
    st.sampled_from(["mean", "sum", "last"]),
    st.sampled_from(["00:00", "08:00", "20:30"]),
)
def test_a_daily_table_comes_back_as_it_was(rows, aggregate, day_starts):
    table = {date(2024, 1, 1) + timedelta(days=offset): value for offset, value in sorted(rows.items())}
    readings = [(day_bounds(day, ZONE)[0], value) for day, value in table.items()]
    assert daily_values(readings, aggregate, ZONE, day_starts) == table


@pytest.mark.parametrize("aggregate", ["mean", "sum"])
@pytest.mark.parametrize(
    ("first_minute", "every"), [(0.05, 60), (30, 60), (5, 15), (480, 1440), (120, 360), (480, 720)]
)
@pytest.mark.parametrize("planned_days", [[1], range(5)])
def test_a_plan_s_rows_are_not_mixed_with_what_was_then_measured(planned_days, first_minute, every, aggregate):
    measured = at_minutes(np.arange(first_minute - 1440, 3 * 1440 + 1, every))
    plan = at_minutes([1440 * day for day in planned_days], 500)
    mixed = daily_values(sorted(measured + plan), aggregate, ZONE, whole_days_ms=dict(plan))
    alone = daily_values(measured, aggregate, ZONE)
    assert [mixed[day] for day in (MAY_1, MAY_2, MAY_3)] == [alone[day] for day in (MAY_1, MAY_2, MAY_3)]
    assert mixed.get(date(2024, 5, 5)) == (500 if 4 in planned_days else None)


def test_a_daily_table_s_last_row_keeps_its_date_when_the_sensor_starts_that_day():
    table = [(day_bounds(day, ZONE)[0], 10 * day.day) for day in (MAY_1, MAY_2)]
    readings = table + hourly("2024-05-02T14:00", [1] * 35)
    assert daily_values(readings, "sum", ZONE) == {MAY_1: 10, MAY_2: 20, MAY_3: 24}


def test_a_plan_s_first_row_is_not_the_last_hour_of_the_day_before():
    readings = hourly("2024-05-01T01:00", [1] * 23) + at_minutes([1440, 2880], 500)
    assert daily_values(readings, "sum", ZONE) == {MAY_1: 23, MAY_2: 500, MAY_3: 500}


@pytest.mark.parametrize("hours", [[0, 12], [0, 8, 16], [0, 6.001, 12.001, 17.999], [0, 7, 13, 18], [0, 8], [0, 8, 20]])
def test_a_sensor_s_own_reading_at_midnight_counts(hours):
    days = daily_values(at_minutes(1440 * day + 60 * hour for day in range(-1, 4) for hour in hours), "sum", ZONE)
    assert days[MAY_2] == len(hours)


def test_a_reading_at_midnight_counts_though_stamps_are_seconds_out_and_a_neighbour_is_lost():
    minutes = [minute + (minute != 1440) * 0.05 for minute in range(180, 4321, 180) if minute != 1620]
    assert daily_values(at_minutes(minutes), "sum", ZONE) == {MAY_1: 8, MAY_3: 8}


def test_the_last_reading_before_an_outage_is_not_the_next_day_s_total():
    minutes = [minute + 0.05 for minute in range(15, 1440, 15)] + [1440]
    assert daily_values(at_minutes(minutes), "sum", ZONE) == {MAY_1: 96}


@pytest.mark.parametrize(
    ("hours", "late_s"), [(range(15), 3), ([*range(18), *range(30, 40)], 3), ([*range(24), *range(26, 40)], 0.25)]
)
def test_a_plan_s_only_row_is_not_a_reading_that_the_sensor_has_not_given(hours, late_s):
    plan = at_minutes([1440], 500)
    readings = sorted(at_minutes(60 * hour + late_s / 60 for hour in hours) + plan)
    assert daily_values(readings, "mean", ZONE, whole_days_ms=dict(plan))[MAY_2] == (1 if 30 in hours else 500)


def test_a_sensor_s_last_reading_at_midnight_is_not_the_first_row_of_the_plan_after_it():
    plan = at_minutes([2880, 4320], 500)
    readings = hourly("2024-05-01T01:00", [1] * 24) + plan
    assert daily_values(readings, "sum", ZONE, whole_days_ms=dict(plan))[MAY_1] == 24


def test_a_day_is_complete_once_the_next_has_started():
    boundary_ms = day_bounds(MAY_3, ZONE, "08:00")[0]
    assert [last_complete_day(boundary_ms + ms, ZONE, "08:00") for ms in (-1, 0)] == [MAY_1, MAY_2]
    with pytest.raises(InputError, match="25:00"):
        day_bounds(MAY_1, ZONE, "25:00")
