import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS

from station_training.least_squares import overall_test, select_inputs


def oracle(inputs, target):
    return OLS(target, np.column_stack([np.ones(len(target)), inputs])).fit()


def assert_matches(regression, expected):
    terms = [regression.intercept, *regression.terms]
    assert [term.coefficient for term in terms] == pytest.approx(expected.params, rel=1e-5)
    assert [term.standard_error for term in terms] == pytest.approx(expected.bse, rel=1e-5)
    assert [term.t for term in terms] == pytest.approx(expected.tvalues, rel=1e-5)
    assert [term.p for term in terms] == pytest.approx(expected.pvalues, abs=1e-7)
    assert (regression.r2, regression.adjusted_r2) == pytest.approx((expected.rsquared, expected.rsquared_adj))
    assert (regression.f, regression.f_p) == pytest.approx((expected.fvalue, expected.f_pvalue), rel=1e-5)


def test_the_depth_papers_statistics_follow_from_its_r2():
    adjusted, f, p = overall_test(0.797, rows=30, inputs=4)
    assert adjusted == pytest.approx(0.764, abs=1e-3)
    assert f == pytest.approx(24.5, abs=0.05)
    assert p < 0.01


@given(seed=st.integers(0, 10_000), rows=st.integers(12, 200), count=st.integers(1, 6))
def test_every_statistic_and_the_selection_agree_with_statsmodels(seed, rows, count):
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(rows, count)) + rng.normal(size=(rows, 1))
    target = 430 + plain @ (rng.normal(size=count) * rng.integers(2, size=count)) + rng.normal(size=rows)
    inputs = (plain + 5) * 10.0 ** rng.integers(-2, 4, count)  # metres beside cubic metres a day
    names = list("abcdef"[:count])

    selection = select_inputs(inputs, target, names)

    assert_matches(selection.full, oracle(inputs, target))
    kept = list(range(count))
    while kept and (p := oracle(inputs[:, kept], target).pvalues[1:]).max() > 0.05:
        del kept[p.argmax()]
    assert [term.name for term in selection.chosen.terms] == [names[column] for column in kept]
    if kept:
        assert_matches(selection.chosen, oracle(inputs[:, kept], target))
    else:
        assert selection.chosen.intercept.coefficient == pytest.approx(target.mean())


def test_constant_and_repeated_inputs_are_left_out():
    rng = np.random.default_rng(0)
    rain = rng.uniform(0, 9, 40)
    inputs = np.column_stack([np.full(40, 0.1), rain, rain / 25.4])
    selection = select_inputs(inputs, 2 * rain + rng.normal(0, 0.1, 40), ["pump", "mm", "inches"])
    assert selection.redundant == ("pump", "inches")
    assert selection.chosen.coefficients(["pump", "mm", "inches"]) == pytest.approx([0, 2, 0], abs=0.02)


def test_more_inputs_than_rows_leave_a_degree_of_freedom():
    rng = np.random.default_rng(0)
    selection = select_inputs(rng.normal(size=(8, 12)), rng.normal(size=8), list("abcdefghijkl"))
    assert len(selection.full.terms) == 6
    assert np.isfinite(selection.full.f)


@pytest.mark.parametrize("slope", [0, 3])
def test_a_target_without_noise_is_recovered(slope):
    x = np.arange(10.0)
    chosen = select_inputs(x[:, None], 7 + slope * x, ["x"]).chosen
    assert (chosen.intercept.coefficient, *chosen.coefficients(["x"])) == pytest.approx((7, slope))
