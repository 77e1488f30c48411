import math
import random

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ioos_qc import qartod as oracle

from station_agent.quality.qartod import Checker, Checks
from station_agent.times import HOUR_MS, Duration

STEP_S = 900
STEP_MS = STEP_S * 1000

# Quarters are exact in binary, so that both sides see the same ties.
series = st.lists(st.none() | st.integers(0, 12).map(lambda n: n / 4), min_size=3, max_size=40)
sizes = st.integers(1, 8).map(lambda n: n / 4)


def flags(values, times_ms=None, valid=None, totals=False, **checks):
    """The flags as they end up in the store."""
    checker = Checker(Checks(**checks), valid, totals)
    times_ms = times_ms or [at * STEP_MS for at in range(len(values))]
    result = []
    for time_ms, value in zip(times_ms, values, strict=True):
        flag, spike_ms = checker.check(time_ms, value)
        if spike_ms is not None:
            result[times_ms.index(spike_ms)] = 3
        result.append(flag)
    return result


def as_arrays(values):
    return np.array(values, dtype=float), np.arange(len(values)) * STEP_S


def noise(count, seed=1):
    chance = random.Random(seed)
    return [10 + chance.gauss(0, 0.01) for _ in range(count)]


def test_known_vectors():
    assert flags([7, 6, 5.9, 14, 14.1, math.nan], valid=(0, 14), suspect=(6, 9)) == [1, 1, 3, 3, 4, 9]
    assert flags([10, 10, 12, 10, 10], spike=0.5) == [1, 1, 3, 1, 1]
    assert flags([10, 10, 12, 12, 12], spike=0.5) == [1] * 5
    assert flags([10, 10.05, 10.5, 10.55], rate=0.0002, rate_per=Duration(1000)) == [1, 1, 3, 1]
    assert flags([5] * 6 + [5.2], flat_for=Duration(2 * STEP_MS), flat_within=0.01) == [1, 1, 3, 3, 3, 3, 1]
    assert flags([1, math.inf, None, -3.2, 0]) == [1, 9, 9, 1, 1]


@given(series)
def test_range_agrees_with_ioos_qc(values):
    expected = oracle.gross_range_test(as_arrays(values)[0], (0.5, 2.5), (1, 2))
    assert flags(values, valid=(0.5, 2.5), suspect=(1, 2), spike="off") == list(expected)


@given(series, sizes, sizes, st.integers(2, 6), sizes)
def test_each_check_and_all_together_agree_with_ioos_qc(values, spike, change, steps, tolerance):
    numbers, seconds = as_arrays(values)
    # Combined with a range test that passes, as a lone test that cannot be made would give 2.
    in_range = oracle.gross_range_test(numbers, (0, 3))
    cases = [
        ({"spike": spike}, oracle.spike_test(numbers, spike, method="differential")),
        (
            {"rate": change, "rate_per": Duration(STEP_MS)},
            oracle.rate_of_change_test(numbers, seconds, change / STEP_S),
        ),
    ]
    if None not in values:  # ioos_qc calls a window flat even if it holds one reading
        flat = oracle.flat_line_test(numbers, seconds, steps * STEP_S, 100 * STEP_S, tolerance)
        cases.append(({"flat_for": Duration(steps * STEP_MS), "flat_within": tolerance}, flat))
    for chosen in [[case] for case in cases] + [cases]:
        checks = {"spike": "off"} | {key: setting for keys, _ in chosen for key, setting in keys.items()}
        expected = oracle.qartod_compare([in_range, *(result for _, result in chosen)])
        assert flags(values, valid=(0, 3), **checks) == list(expected)


@given(st.lists(st.integers(0, 4), min_size=3, max_size=60), st.integers(2, 8), st.integers(1, 4))
def test_flat_line_agrees_with_ioos_qc(values, steps, tolerance):
    expected = oracle.flat_line_test(*as_arrays(values), steps * STEP_S, 100 * STEP_S, tolerance)
    assert flags(values, spike="off", flat_for=Duration(steps * STEP_MS), flat_within=tolerance) == list(expected)


def test_too_little_data_is_not_called_flat():
    hours = [0, 2, 4, 4, 6]
    times_ms = [hour * HOUR_MS for hour in hours]
    assert flags([5.0, None, 5.0, 5.0, None], times_ms, flat_for=Duration(3 * HOUR_MS)) == [1, 9, 2, 1, 9]


def test_a_flat_line_is_measured_in_time_not_in_readings():
    six_hours = Duration(6 * HOUR_MS)
    assert set(flags([5.0] * 100, [0] * 50 + list(range(1, 51)), flat_for=six_hours)) == {1}
    after_a_gap = [0, *range(24 * HOUR_MS, 32 * HOUR_MS, HOUR_MS)]
    assert flags([5.0] * 9, after_a_gap, flat_for=six_hours) == [1, 2, 2, 2, 2, 2, 2, 3, 3]
    assert flags([5.0, None] * 14, flat_for=six_hours)[-6:] == [1, 9, 3, 9, 3, 9]


def test_rate_uses_the_time_that_passed():
    assert flags([10, 12, 14], [0, 10 * HOUR_MS, 11 * HOUR_MS], rate=1) == [1, 1, 3]


@pytest.mark.parametrize("hours", [[0, 1, 50, 51], [0, 1, 2, 50], [0, 1, 50, 100]])
def test_a_reading_beside_a_gap_is_no_spike(hours):
    assert flags([10, 10, 12, 10], [hour * HOUR_MS for hour in hours], spike=1) == [1] * 4


def test_a_failed_reading_does_not_taint_its_neighbours():
    assert flags([7.1, -9999, 7.3, -9999, 7.2], valid=(0, 14), spike=1, rate=1) == [1, 4, 1, 4, 1]


def test_repeated_and_late_times_do_not_disturb_the_series():
    assert flags([10, 50, 10, 70, 10], [1000, 1000, 2000, 500, 3000], spike=1, rate=1) == [1] * 5


def test_checks_resume_after_the_clock_is_set_back():
    times_ms = [10**12, *range(0, 6 * STEP_MS, STEP_MS)]
    assert flags([10, 10, 10, 10, 10, 15, 10], times_ms, spike=1) == [1, 1, 1, 1, 1, 3, 1]


def test_by_default_glitches_are_found_and_nothing_else():
    values = noise(5000)
    values[100], values[110], values[3000] = -9999, 0, 10.6
    assert [at for at, flag in enumerate(flags(values)) if flag != 1] == [100, 110, 3000]


@pytest.mark.parametrize(
    "event",
    [[13, 12, 11.3, 10.8, 10.5], [11, 14, 18, 15, 12], [15] * 5, [15, 15, 10, 10]],
    ids=["flash flood", "flood", "step", "short spill"],
)
def test_by_default_real_events_pass(event):
    assert set(flags(noise(200) + event)) == {1}


def test_by_default_a_calm_aquifer_passes():
    chance = random.Random(2)
    assert set(flags([27.61 + 0.01 * (chance.random() < 0.01) for _ in range(20_000)])) == {1}


@pytest.mark.parametrize(("before", "after", "totals"), [(0, 0.2, False), (0.2, 0, False), (0.2, 0.2, True)])
def test_by_default_a_lone_downpour_passes(before, after, totals):
    assert set(flags([0, 0.2] * 50 + [before, 40, after] + [0] * 5000, totals=totals)) == {1}


@pytest.mark.parametrize("checks", [Checks(), Checks(spike=0.03, rate=0.1, flat_for=Duration(HOUR_MS))])
def test_a_primed_checker_carries_on(checks):
    values = noise(1000) + [10.0] * 6 + [14] + noise(50, seed=2)
    running, primed = Checker(checks), Checker(checks)
    count, span_ms = primed.history
    restart = 1003
    for at, value in enumerate(values):
        result = running.check(at * STEP_MS, value)
        if at >= restart - max(count, span_ms // STEP_MS):
            primed_result = primed.check(at * STEP_MS, value)
            assert at < restart or primed_result == result


@given(st.lists(st.tuples(st.integers(0, 20), st.none() | st.floats()), max_size=80))
def test_only_the_span_fails_a_reading_whatever_comes(readings):
    for checks in (Checks(), Checks(suspect=(0, 1), spike=1, rate=1, flat_for=Duration(HOUR_MS))):
        checker = Checker(checks)
        for at, value in readings:
            expected = {1, 2, 3} if value is not None and math.isfinite(value) else {9}
            assert checker.check(at * STEP_MS, value)[0] in expected


@pytest.mark.parametrize("keys", [{"suspect": [9, 6]}, {"spike": 0}, {"rate": -1}, {"flat_within": 1}, {"spikes": 1}])
def test_bad_settings_are_refused(keys):
    with pytest.raises(msgspec.ValidationError, match=next(iter(keys))):
        msgspec.convert(keys, Checks)
