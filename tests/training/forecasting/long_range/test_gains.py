import numpy as np
import pytest
from scipy.signal import lfilter

from station_training.forecasting.long_range.gains import delayed


@pytest.mark.parametrize("rows", [[0], [0, 1, 2, 3], [5, 6, 40, 41, 1900], range(0, 2000, 7)])
def test_reservoirs_that_are_stepped_from_row_to_row_give_what_a_filter_of_every_period_does(rows):
    signals, rows = np.random.default_rng(0).normal(size=(2, 3, 2000)), np.array(rows)
    delays = [(constant, count) for constant in (0, 1, 20, 700) for count in (1, 2)]
    found = delayed(signals, delays, rows)
    for position, (constant, count) in enumerate(delays):
        kept = np.exp(-1 / constant) if constant else 0
        flow = lfilter([1 - kept], [1, -kept], signals)
        if count == 2:
            flow = lfilter([0, 1 - kept], [1, -kept], flow)
        assert found[:, :, position] == pytest.approx(flow[:, :, rows], abs=1e-12)
