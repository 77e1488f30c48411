import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_training.forecasting.papers.grey import fit_curve, posterior_check, rise_and_gap
from station_training.forecasting.papers.markov import PAPER_EDGES, Chain, count_transitions, likeliest_corrections
from station_training.forecasting.papers.recipes import evaluate
from station_training.tracing import concat

TEXTBOOK = np.array([2.874, 3.278, 3.337, 3.390, 3.679])


def test_dengs_worked_example():
    curve = fit_curve(TEXTBOOK)
    assert (curve.a, curve.u, curve.shift) == pytest.approx((-0.037204, 3.065363, 0), abs=1e-6)
    assert curve.at(np.array([5.0])) == pytest.approx([3.750656], abs=1e-6)


@pytest.mark.parametrize("values", [TEXTBOOK - 2.874, TEXTBOOK - 3.3, TEXTBOOK - 50])
def test_levels_at_or_below_zero_continue_their_trend_on_any_datum(values):
    rise = fit_curve(values).at(np.array([5.0]))[0] - values[-1]
    assert rise == pytest.approx(0.08, abs=0.02)


def test_a_flat_series_stays_flat():
    assert fit_curve(np.full(6, 4.0)).at(np.array([6.0, 60.0])) == pytest.approx([4, 4])


@given(st.lists(st.floats(-50, 50), min_size=4, max_size=30))
def test_the_exported_rolling_fit_is_the_same_model(values):
    window, lift = np.array(values), 100.0
    lifted = window - window.min() + lift
    expected = fit_curve(lifted).at(len(window) - 1 + np.arange(3.0))
    found = evaluate(lambda levels: concat(rise_and_gap(levels, lift, 2)), window[None])[0]
    assert found == pytest.approx([*(expected[1:] - expected[0]), expected[0] - lifted[-1]], abs=1e-5)


@pytest.mark.parametrize(
    ("size", "p", "grade"),
    [
        (0.3, 1, "good"),
        (0.45, 1, "qualified"),
        (0.6, 1, "barely qualified"),
        (0.66, 1, "unqualified"),
        (1, 0, "unqualified"),
    ],
)
def test_posterior_error_grades(size, p, grade):
    swings = np.tile([-1.0, 1.0], 10)
    check = posterior_check(10 + swings, 5 + size * swings)
    assert (check.c, check.p, check.grade) == (pytest.approx(size), p, grade)


def test_transitions_are_counted_between_neighbours_only():
    errors = np.array([-0.3, -0.01, -0.02, np.nan, 0.07, 0.5, -0.01])
    chain = count_transitions(errors, PAPER_EDGES[1:-1])
    assert [tuple(pair) for pair in np.argwhere(chain.counts)] == [(0, 1), (1, 1), (3, 4), (4, 1)]
    assert chain.transitions.sum(axis=1) == pytest.approx(np.ones(5))


def test_the_correction_is_the_middle_of_the_likeliest_state_at_each_step():
    counts = np.zeros((5, 5))
    counts[1] = [0, 3, 0, 1, 1]  # the row that the paper prints
    counts[3, 4] = counts[4, 4] = 2
    factors = likeliest_corrections(Chain(counts), horizon=2)
    assert factors[1] == pytest.approx([1 / 1.025, 1 / 0.85])
