from datetime import date

import numpy as np
import pytest

from station_agent.forecasting.long_range.message import Month
from station_agent.forecasting.long_range.outlook import outlook
from station_agent.forecasting.long_range.standing import ranked
from support.springs import changed, long_spring

JANUARIES = np.array([10.2, 9.8, 10.5, 9.1, 10.0])


def standing(value, others, up=1):
    return ranked(Month(month="2026-01", value=value, years=1), np.array(others), up)


@pytest.mark.parametrize("up", [1, -1])
def test_the_sgi_of_five_januaries(up):
    found = [standing(up * value, up * np.delete(JANUARIES, year), up).sgi for year, value in enumerate(JANUARIES)]
    assert found == [0.5244, -0.5244, 1.2816, -1.2816, 0]


def test_ties_classes_and_short_records():
    assert standing(1, [1, 1, 1, 1]).percentile == 50
    assert standing(1, [2, 3, 4]).percentile is None
    assert standing(0, [2, 3, 4, 5, 6]).standing == "much_below"
    classes = [standing(value, range(19)).standing for value in (-1, 0.5, 3.5, 9.5, 15.5, 17.5, 19)]
    assert classes == ["record_low", "much_below", "below", "normal", "above", "much_above", "record_high"]


@pytest.mark.parametrize("days", [31, 12])
def test_a_month_is_ranked_among_the_same_days_of_the_other_years(days):
    series, trained = long_spring()
    means = [
        series.between(first := date(year, 12, 1).toordinal(), first + days).values[:, 0].mean()
        for year in range(2019, 2027)
    ]
    # The file has only this month: the other years come from the bundle.
    found = outlook(trained.model, series.between(first - 30, first + days), 2)
    assert (found.now.month, found.now.years, found.now.value) == ("2026-12", 8, pytest.approx(means[-1], abs=1e-5))
    assert found.now.percentile == pytest.approx(100 * (sorted(means).index(means[-1]) + 0.5) / 8, abs=0.06)
    assert [month.month for month in found.coming] == ["2027-01", "2027-02"]
    assert all(month.lower < month.value < month.upper for month in found.coming)


def test_a_drought_shows_in_the_next_month_and_fades():
    series, trained = long_spring()
    longer = series.between(series.start, series.end + 90)
    for name, values in (("rain", 0), ("temp", 5), ("pumping", 1500), ("level", 26.5 + 0.95 ** np.arange(90))):
        longer = changed(longer, name, slice(2922, None), values)
    found = outlook(trained.model, longer, 6)
    assert found.now.standing == "much_below" and found.coming[0].percentile < 25
    assert found.coming[0].value < found.coming[-1].value - 0.3
