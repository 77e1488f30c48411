"""The class of a month, against the worked values of the Chinese rules."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.records import ABOVE, BELOW, GOOD, NOT_DETECTED, SPIKE, SUSPECT, WHOLE_DAY
from station_agent.remote.pull.description import DESCRIPTION
from station_agent.store.database import snapshot
from station_agent.times import DAY_MS, HOUR_MS
from station_deploy.office.report import words
from station_deploy.office.report.assessment import rounded
from station_deploy.office.report.figures import Graded
from support.office_folder import writing
from support.reports import MAY, SITE, at, figures, named, put, reject, rendered, sheets, site

MONTH = ("2026-05-01", "2026-06-01")
HOURS = range(at(MONTH[0]), at(MONTH[1]), HOUR_MS)


def assessed(path):
    return figures(path).assessments[0]


@pytest.mark.parametrize(
    ("value", "decimals", "expected"),
    [
        (0.125, 2, 0.12),
        (0.135, 2, 0.14),
        (0.004, 2, 0.004),
        (0.00449, 2, 0.004),
        (9.4, 0, 9),
        (1.004, 2, 1),
        (2.675, 2, 2.68),  # as a float it is a little under
        (12.345, 2, 12.3),
        (12.3499, 2, 12.3),  # not 12.35 and then 12.4
        (1234.5, 1, 1230),
        (0.0000512345, None, 0.0000512),
        (0.0, 2, 0),
    ],
)
def test_rounding(value, decimals, expected):
    assert rounded(value, decimals, 3) == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(1e-12, 1e15), st.none() | st.integers(0, 12))
def test_rounding_keeps_three_digits_and_never_gives_zero(value, decimals):
    result = rounded(value, decimals, 3)
    assert value / 2 <= result <= 2 * value
    assert len(Decimal(repr(result)).normalize().as_tuple().digits) <= 3


def test_clean_water_meets_and_says_on_how_many_indicators(tmp_path):
    site(tmp_path)
    grade = assessed(tmp_path)
    assert (grade.grade, grade.verdict, grade.pollutants) == (Graded(2), "meets", [])
    assert (words.basis(grade), words.condition(grade).zh) == ("4 of 21 indicators", "优")
    assert named(grade.indicators, "tp").value == 0.05  # in the standard's unit
    assert grade.daily == [Graded(2)] * 31
    assert (grade.last_month, grade.last_year) == (Graded(), Graded())


@pytest.mark.parametrize(("rule", "expected"), [("", 7.43), ('ph_mean = "plain"', 8)])
def test_ph_is_averaged_as_ions(tmp_path, rule, expected):
    put(site(tmp_path), "ph", [(time, 7 + number % 3) for number, time in enumerate(HOURS)])
    (tmp_path / "office.toml").write_text(f"[report]\ndecimals = {{ph = 2}}\n{rule}")
    assert named(assessed(tmp_path).indicators, "ph").value == expected


def test_a_class_that_rounding_gave_says_so(tmp_path):
    site(tmp_path, steady={"ph": 9.4, "nh3n": 1.004})
    grade = assessed(tmp_path)
    assert (grade.grade, words.verdict(grade)) == (Graded(3), "monthly values meet; single readings fail")
    assert "pH: without rounding its class would be worse than V." in rendered(tmp_path, "html").decode()
    (tmp_path / "office.toml").write_text("[report]\nrounded = false")
    assert assessed(tmp_path).grade == Graded(6)


def test_groundwater_keeps_the_decimals_of_its_ph(tmp_path):
    site(tmp_path, tables='[channels]\nph = {}\n[grading.water]\nstandard = "gbt14848"', steady={"ph": 6.5})
    assert assessed(tmp_path).grade == Graded(1)  # a whole 6 would be class IV


def test_main_pollutants(tmp_path):
    tables = SITE.replace("ph = {}", 'pb = {unit = "mg/L"}\ncodmn = {unit = "mg/L"}')
    site(tmp_path, tables=tables, steady={"nh3n": 2.3, "tp": 900, "pb": 0.06, "codmn": 7, "do": 4})
    grade = assessed(tmp_path)
    assert words.with_multiples(grade, grade.pollutants).zh == "铅(0.2)、总磷(3.5)、氨氮(1.3)"
    assert words.exceedances(grade).zh == "溶解氧、高锰酸盐指数(0.17)、氨氮(1.3)、总磷(3.5)、铅(0.2)"
    assert (words.grade(grade.labels, grade.grade).zh, grade.verdict) == ("劣V类", "fails")


def test_a_stricter_target_has_exceedances_but_no_main_pollutants(tmp_path):
    site(tmp_path, steady={"nh3n": 0.8})
    (tmp_path / "office.toml").write_text('[report]\ntargets = {site = "Ⅱ类"}')
    grade = assessed(tmp_path)
    assert (grade.verdict, words.exceedances(grade), grade.pollutants) == ("fails", "ammonia nitrogen (0.6)", [])


def test_the_month_is_the_mean_of_readings_not_of_days(tmp_path):
    put(site(tmp_path), "nh3n", [(at("2026-05-10") + step * 60_000, 0.9) for step in range(1440)])
    assert named(assessed(tmp_path).indicators, "nh3n").value == 0.7


@pytest.mark.parametrize(("rule", "value"), [("half", 0.2), ("limit", 0.4), ("zero", 0)])
def test_non_detects(tmp_path, rule, value):
    put(site(tmp_path), "nh3n", [(time, 0.4, GOOD | BELOW) for time in HOURS])
    (tmp_path / "office.toml").write_text(f'[report]\nnon_detect = "{rule}"')
    assert named(assessed(tmp_path).indicators, "nh3n").value == value


def test_nd_without_a_limit_is_a_valid_zero(tmp_path):
    put(site(tmp_path), "nh3n", [(time, None, GOOD | NOT_DETECTED) for time in HOURS])
    row = sheets(rendered(tmp_path, "xlsx"))["Summary"][2]
    assert [row[key] for key in ("valid", "non_detects", "mean", "assessed", "class")] == [744, 744, None, 0, "I"]


@pytest.mark.parametrize("readings", [[(time, 1.6, GOOD | BELOW) for time in HOURS], [(HOURS[9], 0.9, GOOD | ABOVE)]])
def test_a_result_that_may_hide_a_failure_does_not_meet(tmp_path, readings):
    put(site(tmp_path), "nh3n", readings)
    grade = assessed(tmp_path)
    assert (grade.grade.or_worse, grade.verdict, words.condition(grade)) == (True, "unknown", "")


@pytest.mark.parametrize(
    ("dead_from", "days", "grade"), [("05-19T15:00", 19, "II"), ("05-19T14:00", 18, "II or worse")]
)
def test_too_few_data_are_never_a_clean_class(tmp_path, dead_from, days, grade):
    put(site(tmp_path), "nh3n", [], instead=(f"2026-{dead_from}", MONTH[1]))
    found = assessed(tmp_path)
    assert (named(found.indicators, "nh3n").days, words.grade(found.labels, found.grade)) == (days, grade)
    assert found.verdict == ("meets" if grade == "II" else "unknown")
    assert found.daily[-1] == Graded(2, or_worse=True)


def test_a_required_indicator_that_is_not_measured(tmp_path):
    site(tmp_path)
    (tmp_path / "office.toml").write_text('[report]\nrequired = ["codmn", "ph"]')
    grade = assessed(tmp_path)
    assert (grade.missing, grade.verdict) == (["codmn"], "unknown")
    assert b"permanganate index: required, and not measured" in rendered(tmp_path, "html")


def test_removing_a_probe_cleans_no_past_month(tmp_path):
    copy = site(tmp_path, until="2026-07-02", days=63, steady={"nh3n": 1.8})
    put(copy, "nh3n", [], instead=("2026-06-01", "2026-07-02"))
    june = MAY.plus(1)
    assert figures(tmp_path, month=june).assessments[0].grade == Graded(2, or_worse=True)
    without = site(tmp_path / "other", tables=SITE.replace('nh3n = {unit = "mg/L"}', ""), days=0)
    with snapshot(without) as db, writing(copy) as store:
        store.put(DESCRIPTION, DESCRIPTION.read(db))
    found = figures(tmp_path, month=june)
    assert (found.assessments[0].grade, found.assessments[0].last_month, found.outages) == (Graded(2), Graded(5), [])
    assert b"Not in service in this month: nh3n." in rendered(tmp_path, "html", month=june)


@pytest.mark.parametrize(("first", "missing"), [("2026-06-20", []), ("2026-06-01", ["nh3n"]), ("2026-07-02", ["nh3n"])])
def test_a_probe_is_not_missed_long_before_it_was_installed(tmp_path, first, missing):
    put(site(tmp_path, until="2026-07-02", days=63), "nh3n", [], instead=("2026-04-01", first))
    assert assessed(tmp_path).missing == missing


def test_a_burst_of_readings_is_not_a_month(tmp_path):
    put(site(tmp_path), "nh3n", [(HOURS[0] + step * 60_000, 0.1) for step in range(1440)], instead=MONTH)
    found = figures(tmp_path)
    channel = named(found.channels, "nh3n")
    assert (channel.valid, channel.due, channel.due_valid) == (1440, 744, 24)
    assert found.assessments[0].missing == ["nh3n"]


def test_a_spill_shows_though_the_mean_hides_it(tmp_path):
    copy = site(tmp_path)
    put(
        copy, "nh3n", [("2026-05-14T03:00", 4.0), ("2026-05-14T04:00", 6.5), ("2026-05-20T09:00", 3.0, SUSPECT | SPIKE)]
    )
    grade = assessed(tmp_path)
    ammonia = named(grade.indicators, "nh3n")
    assert (grade.grade, ammonia.readings_over, ammonia.days_over) == (Graded(2), 3, 2)
    assert (ammonia.worst, ammonia.worst_class, ammonia.worst_ms) == (6.5, 6, at("2026-05-14T04:00"))
    assert (ammonia.daily[13], ammonia.daily[19]) == (0.71, 0.3)  # the spike is no part of its day
    assert words.verdict(grade) == "monthly values meet; single readings fail"

    reject(copy, "nh3n", "2026-05-14", "2026-05-21")
    assert b"3 readings beyond the limit left out" in rendered(tmp_path, "html")


def test_a_value_on_the_limit_in_a_32_bit_register_and_zero_drift(tmp_path):
    site(tmp_path, steady={"tp": float(np.float32(0.2)) * 1000, "nh3n": -0.01})
    grade = assessed(tmp_path)
    assert (grade.grade, words.verdict(grade), named(grade.indicators, "nh3n").value) == (
        Graded(3),
        "meets, on the indicators measured",
        0,
    )


def test_a_daily_table_fills_the_days_that_no_sensor_measured(tmp_path):
    rows = [(time, 0.9, GOOD | WHOLE_DAY) for time in range(HOURS[0], at("2026-05-22"), DAY_MS)]
    put(site(tmp_path), "nh3n", rows, instead=(MONTH[0], "2026-05-21T00:30"))
    found = figures(tmp_path)
    ammonia = named(found.assessments[0].indicators, "nh3n")
    assert (ammonia.days, ammonia.daily[19], ammonia.daily[20], ammonia.value) == (31, 0.9, 0.3, 0.69)
    assert (named(found.channels, "nh3n").due_valid, found.outages) == (744, [])


def test_last_month_and_last_year(tmp_path):
    def values(name, times):
        ammonia = np.select([times < at("2025-06-01"), times < at("2026-05-01")], [1.8, 1.2], 0.3)
        return ammonia if name == "nh3n" else np.full(len(times), 8.0)

    site(tmp_path, days=400, every_ms=6 * HOUR_MS, values=values)
    grade = assessed(tmp_path)
    assert (grade.grade, grade.last_month, grade.last_year) == (Graded(2), Graded(4), Graded(5))
