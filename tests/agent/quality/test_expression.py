import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.quality.expression import Expression


@pytest.mark.parametrize(
    ("text", "names", "values", "result"),
    [
        ("(b - a) * 0.5 + b", ("b", "a"), (6, 2), 8),
        ("-a ** 2 / +4", ("a",), (3,), -2.25),
        ("ec / (1 + 0.02 * (temp - 25))", ("ec", "temp"), (450, 20), 500),
        ("max(a, 0, min(1, 2)) + abs(a) + sqrt(4) + log10(100) + ln(exp(1))", ("a",), (-3,), 9),
        ("'as' * 1000\n + 'no3-n' + 水位", ("as", "no3-n", "水位"), (0.01, 1, 2), 13),
    ],
)
def test_arithmetic(text, names, values, result):
    expression = Expression(text)
    assert expression.names == names
    assert expression(*values) == pytest.approx(result)


@pytest.mark.parametrize(
    "text",
    ["1 / (a - 2)", "sqrt(-a)", "(-a) ** 0.5", "ln(a - 2)", "a + 9**9**9**9", "exp(1000 * a)", "1 / (a*9e307*9)"],
)
def test_no_result_is_none(text):
    assert Expression(text)(2.0) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.real", "may hold only"),
        ("a[0]", "may hold only"),
        ("a if a else True", "may hold only"),
        ("max(*a, 1)", "may hold only"),
        ("print(a)", "no function 'print'"),
        ("log(a)", "ln or log10"),
        ("sqrt(a, a)", "one value"),
        ("max(a)", "two values"),
        ("a ^ 2", r"as \*\*"),
        ("a * 0,5", "with a point"),
        ("a * 1e999", "too large"),
        ("a *", "cannot be read"),
        ("", "cannot be read"),
        ("a # metres\n * 2", "comment"),
        ("a+" * 1000 + "a", "longer than"),
        ("-" * 1999 + "a", "deep"),
        ("a+" * 200 + "a", "deep"),
        ("(" * 900 + "a" + ")" * 900, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        Expression(text)


formulas = st.recursive(
    st.sampled_from(["a", "b", "0", "2.5", "1e300"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner).map(lambda parts: f"({' '.join(parts)})")
        | st.tuples(st.sampled_from(["-", "exp", "ln", "sqrt"]), inner).map(lambda parts: "{}({})".format(*parts))
    ),
)


@given(formulas | st.text("ab1.+-*/()', \0e", max_size=12), st.floats(allow_nan=False, allow_infinity=False))
def test_the_result_is_a_finite_number_or_none(text, value):
    expression = None
    with suppress(ValueError):
        expression = Expression(text)
    result = expression and expression(*[value] * len(expression.names))
    assert result is None or math.isfinite(result)
