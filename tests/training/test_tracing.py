import numpy as np
import pytest

from station_training.tracing import trace


def test_distances_keep_their_digits_far_from_the_origin():
    points = 1e8 + np.array([[0.0, 0.0], [3.0, 4.0]])
    np.testing.assert_allclose(trace(2, lambda x: x.squared_distances(points)).run(points), [[0, 25], [25, 0]])


@pytest.mark.parametrize(
    "function",
    [lambda x: x + np.ones(3), lambda x: x @ np.ones((3, 1)), lambda x: x.largest(3), lambda x: x * np.nan],
)
def test_a_mistake_is_caught_while_tracing(function):
    with pytest.raises(ValueError):
        trace(2, function)
